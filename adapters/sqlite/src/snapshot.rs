//! Copying databases that are in use, all as they were at one instant.
//!
//! It takes no lock that a writer waits for. Each file is held in a read transaction, and the
//! instant is that of the last one, provided that none of the others changed before it began.

use qferry_contract::{Error, ErrorKind, Result};
use rusqlite::{Connection, OpenFlags};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

const TIMEOUT: Duration = Duration::from_secs(30);

struct Copy {
    /// The new file, with the source attached as `live`.
    target: Connection,
    /// Outside the transaction, where it sees the source change.
    watcher: Connection,
}

/// Copies each source to its target, a new file. The busiest source should come last. Blocks.
pub fn snapshot(sources_and_targets: &[(PathBuf, PathBuf)]) -> Result<()> {
    let failed = |error: rusqlite::Error| Error::new(ErrorKind::Failed, error);
    for (_, target) in sources_and_targets {
        let created = crate::folder::private_file().create_new(true).open(target);
        created
            .map_err(|why| Error::new(ErrorKind::Failed, format!("{}: {why}", target.display())))?;
    }
    let copies = sources_and_targets.iter().map(|(source, target)| Copy::open(source, target));
    let copies = copies.collect::<rusqlite::Result<Vec<_>>>().map_err(failed)?;
    let give_up = Instant::now() + TIMEOUT;
    while !hold_at_one_instant(&copies).map_err(failed)? {
        if Instant::now() > give_up {
            let message = "the stores never stood still together; try again when they are quieter";
            return Err(Error::new(ErrorKind::Conflict, message));
        }
    }
    copies.iter().try_for_each(Copy::write).map_err(failed)
}

fn hold_at_one_instant(copies: &[Copy]) -> rusqlite::Result<bool> {
    let versions = || {
        let earlier = copies.iter().rev().skip(1);
        let version = |it: &Copy| it.watcher.pragma_query_value(None, "data_version", |r| r.get(0));
        earlier.map(version).collect::<rusqlite::Result<Vec<i64>>>()
    };
    let before = versions()?;
    for copy in copies {
        copy.target.execute_batch("BEGIN")?;
        copy.target.query_one("SELECT count(*) FROM live.sqlite_schema", [], |_| Ok(()))?;
    }
    if versions()? == before {
        return Ok(true);
    }
    copies.iter().try_for_each(|copy| copy.target.execute_batch("ROLLBACK")).map(|()| false)
}

impl Copy {
    fn open(source: &Path, target: &Path) -> rusqlite::Result<Self> {
        let name = source.to_str().ok_or_else(|| rusqlite::Error::InvalidPath(source.into()))?;
        // First, since it fails where attaching would create the file.
        let watcher = Connection::open_with_flags(source, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
        let target = Connection::open(target)?;
        target.execute("ATTACH ? AS live", [name])?;
        Ok(Self { target, watcher })
    }

    /// SQLite's own `VACUUM INTO` cannot run in a transaction, and so would choose its own instant.
    fn write(&self) -> rusqlite::Result<()> {
        let mut schema = self.target.prepare(
            "SELECT type, name, sql FROM live.sqlite_schema
             WHERE name NOT GLOB 'sqlite_*' ORDER BY type <> 'table'",
        )?;
        let objects = schema.query_map([], |row| row.try_into())?;
        let objects: Vec<(String, String, String)> = objects.collect::<rusqlite::Result<_>>()?;
        for (kind, name, create) in objects {
            self.target.execute_batch(&create)?;
            if kind == "table" {
                let name = name.replace('"', "\"\"");
                let fill = format!("INSERT INTO main.\"{name}\" SELECT * FROM live.\"{name}\"");
                self.target.execute_batch(&fill)?;
            }
        }
        let version: i64 = self.target.query_one("PRAGMA live.user_version", [], |r| r.get(0))?;
        self.target.execute_batch(&format!("PRAGMA main.user_version = {version}; COMMIT"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::sync::atomic::{AtomicBool, Ordering};

    #[test]
    fn copies_of_two_files_show_one_instant() {
        let folder = tempfile::tempdir().unwrap();
        let path = |name: &str| folder.path().join(name);
        let live = ["a", "b"].map(|name| {
            let file = Connection::open(path(name)).unwrap();
            let create = "PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF;
                          CREATE TABLE t (n); INSERT INTO t VALUES (0)";
            file.execute_batch(create).map(|()| file).unwrap()
        });
        let done = &AtomicBool::new(false);
        let copy = |round| {
            let pairs = ["a", "b"].map(|name| (path(name), path(&format!("{name}{round}"))));
            snapshot(&pairs).ok()?;
            let read =
                |file| Connection::open(file)?.query_one("SELECT n FROM t", [], |r| r.get(0));
            let [a, b]: [rusqlite::Result<i64>; 2] = pairs.map(|(_, copy)| read(copy));
            Some(a.ok()? - b.ok()?)
        };
        let leads: Vec<_> = std::thread::scope(|scope| {
            // At any instant, `a` is level with `b` or one ahead.
            scope.spawn(move || {
                while !done.load(Ordering::Relaxed) {
                    live.iter().for_each(|it| it.execute_batch("UPDATE t SET n = n + 1").unwrap());
                    std::thread::sleep(Duration::from_micros(50));
                }
            });
            let leads = (0..40).map(copy).collect();
            done.store(true, Ordering::Relaxed);
            leads
        });
        assert!(leads.iter().all(|lead| matches!(lead, Some(0 | 1))), "{leads:?}");
    }
}
