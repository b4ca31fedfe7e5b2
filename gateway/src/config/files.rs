//! The files that a configuration was read from, and what they held.

use qferry_profiles::input::{Unreadable, read_text};
use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::{Path, PathBuf};

/// Files are compared by content. That also sees a swapped symlink, as in a Kubernetes volume.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Files(BTreeMap<PathBuf, Content>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Content {
    Hashed(u64),
    Unreadable,
    /// A pipe or a device. Reading it again could block, or give nothing.
    ReadableOnce,
}

impl Files {
    pub fn read(&mut self, path: &Path) -> Result<String, Unreadable> {
        let text = read_text(path);
        let content = match &text {
            _ if is_readable_once(path) => Content::ReadableOnce,
            Ok(text) => Content::Hashed(BuildHasherDefault::<DefaultHasher>::new().hash_one(text)),
            Err(_) => Content::Unreadable,
        };
        self.0.insert(path.into(), content);
        text
    }

    /// The same files as they are now. It blocks.
    pub fn read_again(&self) -> Self {
        let mut now = Self::default();
        for (path, content) in &self.0 {
            if *content == Content::ReadableOnce || is_readable_once(path) {
                now.0.insert(path.clone(), Content::ReadableOnce);
            } else {
                // That it cannot be read is noted too.
                let _ = now.read(path);
            }
        }
        now
    }

    pub fn can_be_read_again(&self) -> bool {
        self.0.values().all(|content| *content != Content::ReadableOnce)
    }

    pub fn agree_on(&self, other: &Self, path: &Path) -> bool {
        self.0.get(path) == other.0.get(path)
    }
}

fn is_readable_once(path: &Path) -> bool {
    path.metadata().is_ok_and(|it| !it.is_file() && !it.is_dir())
}
