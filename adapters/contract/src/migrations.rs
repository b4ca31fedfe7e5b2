//! Bringing a store's schema up to date.

use crate::{Error, ErrorKind, Result};
use std::fmt::Display;

/// A store, inside a transaction that keeps other gateways from migrating it at the same time.
pub trait Versioned {
    /// How many migrations it has had.
    fn version(&mut self) -> impl Future<Output = Result<usize>>;

    /// Runs `script`, and records that the store is now at `version`.
    fn upgrade(&mut self, version: usize, script: &'static str)
    -> impl Future<Output = Result<()>>;
}

/// A store's scripts, the oldest first. One that was released never changes.
pub struct Migrations(pub &'static [&'static str]);

impl Migrations {
    /// The store's version. It fails for a newer one than this release knows, and names `place`.
    pub async fn check(&self, store: &mut impl Versioned, place: impl Display) -> Result<usize> {
        let (version, latest) = (store.version().await?, self.0.len());
        if version > latest {
            let message = format!(
                "{place} was written by a newer qferry (schema {version}; this one reads up to \
                 {latest}); run that release or a later one"
            );
            return Err(Error::new(ErrorKind::Unusable, message));
        }
        Ok(version)
    }

    /// Runs the scripts that the store lacks. It returns the version from before, 0 for a new store.
    pub async fn apply(&self, store: &mut impl Versioned, place: impl Display) -> Result<usize> {
        let found = self.check(store, place).await?;
        for (index, script) in self.0.iter().enumerate().skip(found) {
            store.upgrade(index + 1, script).await?;
        }
        Ok(found)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Versioned for Vec<(usize, &'static str)> {
        async fn version(&mut self) -> Result<usize> {
            Ok(self.len())
        }

        async fn upgrade(&mut self, version: usize, script: &'static str) -> Result<()> {
            self.push((version, script));
            Ok(())
        }
    }

    #[tokio::test]
    async fn a_store_gets_each_missing_script_once_and_a_newer_store_is_refused() {
        let (old, new, mut store) = (Migrations(&["a"]), Migrations(&["a", "b", "c"]), Vec::new());
        for (migrations, found) in [(&old, 0), (&new, 1), (&new, 3)] {
            assert_eq!(migrations.apply(&mut store, "it").await.unwrap(), found);
        }
        let refusal = old.apply(&mut store, "the file").await.unwrap_err().message;
        assert!(refusal.starts_with("the file was written by a newer qferry (schema 3;"));
        assert_eq!(store, [(1, "a"), (2, "b"), (3, "c")]);
    }
}
