//! `qferry backup` and `qferry restore`, for the embedded stores.

use super::{BadUsage, ConfigFile};
use crate::config::{self, Config, Sources};
use anyhow::{Context, ensure};
use aws_lc_rs::digest::{self, SHA256};
use qferry_control::Passive;
use qferry_engine::routes::LOCAL_BACKEND;
use qferry_sqlite::FolderLock;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File};
use std::io::{Read, Write, stdout};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

/// Written last, so a folder without it is no backup.
const MANIFEST: &str = "backup.json";
const FORMAT: u32 = 1;

#[derive(clap::Args)]
pub struct Arguments {
    /// The folder of the backup.
    #[arg(value_name = "BACKUP")]
    backup: PathBuf,
    #[command(flatten)]
    file: ConfigFile,
    /// The folder of the embedded stores [default: qferry-data]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
}

#[derive(Serialize, Deserialize)]
struct Manifest {
    format: u32,
    taken_at: jiff::Timestamp,
    /// By the name of each file.
    sha256: BTreeMap<String, String>,
}

struct Store {
    folder: PathBuf,
    /// `control` or `messages`: the stem of its file and of its lock.
    stem: &'static str,
    name_in_backup: String,
}

impl Store {
    fn file(&self, extension: &str) -> PathBuf {
        self.folder.join(self.stem).with_extension(extension)
    }
}

impl Arguments {
    /// The control store comes first.
    fn stores(&self) -> anyhow::Result<Vec<Store>> {
        let sources = Sources { data_dir: self.data_dir.clone(), ..self.file.sources() };
        let config: Config = config::load(&sources)?.config;
        if config.control.is_some() {
            let why = "the control store is in PostgreSQL; use that database's own backups";
            return Err(BadUsage(why.into()).into());
        }
        let further = config
            .backends
            .iter()
            .filter_map(|(name, backend)| Some((name.as_str(), backend.settings().data_folder()?)));
        let messages = further.chain([(LOCAL_BACKEND, config.data_dir())]).map(|(name, folder)| {
            let name_in_backup = format!("messages.{name}.db");
            Store { folder: folder.into(), stem: "messages", name_in_backup }
        });
        let name_in_backup = "control.db".into();
        let control = Store { folder: config.data_dir().into(), stem: "control", name_in_backup };
        Ok([control].into_iter().chain(messages).collect())
    }
}

pub fn back_up(arguments: &Arguments) -> anyhow::Result<()> {
    let (mut stores, backup) = (arguments.stores()?, &arguments.backup);
    if let Some(control) = stores.first().map(|it| it.file("db")).filter(|file| !file.exists()) {
        return Err(BadUsage(format!("there is no store at {}", control.display())).into());
    }
    stores.retain(|store| store.file("db").exists());
    DirBuilder::new().mode(0o700).create(backup).map_err(|error| {
        BadUsage(format!("the backup needs a new folder, {}: {error}", backup.display()))
    })?;
    let (taken_at, mut sha256) = (jiff::Timestamp::now(), BTreeMap::new());
    let pair = |store: &Store| (store.file("db"), backup.join(&store.name_in_backup));
    qferry_sqlite::snapshot(&stores.iter().map(pair).collect::<Vec<_>>())
        .with_context(|| format!("the backup in {} is incomplete", backup.display()))?;
    for Store { name_in_backup, .. } in stores {
        sha256.insert(name_in_backup.clone(), sha256_of(&backup.join(name_in_backup))?);
    }
    let manifest = serde_json::to_vec_pretty(&Manifest { format: FORMAT, taken_at, sha256 })?;
    fs::write(backup.join(MANIFEST), manifest)?;
    sync(&backup.join(MANIFEST)).and_then(|()| sync(backup))?;
    Ok(writeln!(stdout(), "backed up to {} as of {taken_at:.0}", backup.display())?)
}

pub fn restore(arguments: &Arguments) -> anyhow::Result<()> {
    let (stores, backup) = (arguments.stores()?, &arguments.backup);
    let manifest = read_manifest(backup).map_err(|error| {
        BadUsage(format!("{} is not a complete backup: {MANIFEST}: {error}", backup.display()))
    })?;
    for (name, expected) in &manifest.sha256 {
        let has_place = stores.iter().any(|store| store.name_in_backup == *name);
        ensure!(has_place, "the configuration has no sqlite backend for {name:?}");
        ensure!(sha256_of(&backup.join(name))? == *expected, "{name} is damaged");
    }
    let mut locks = Vec::new();
    for store in &stores {
        locks.push(FolderLock::take(&store.folder, &format!("{}.lock", store.stem))?);
        // SQLite would play a log that was left behind into the restored file.
        for file in ["db", "db-wal"].map(|extension| store.file(extension)) {
            ensure!(!file.exists(), "{} exists; move its folder aside first", file.display());
        }
    }
    // The control store is restored last. If this is interrupted, a gateway refuses the other
    // stores without it, and nothing is lost.
    for store in stores.iter().rev().filter(|it| manifest.sha256.contains_key(&it.name_in_backup)) {
        let partial = store.file("partial");
        let mut original = fs::File::open(backup.join(&store.name_in_backup))?;
        let copy = qferry_sqlite::private_file().create(true).truncate(true).open(&partial);
        copy.and_then(|mut copy| std::io::copy(&mut original, &mut copy))
            .with_context(|| format!("cannot write {}", partial.display()))?;
        if store.stem == "control" {
            Passive::mark_file(&partial).context("cannot mark the copy as passive")?;
        }
        sync(&partial)?;
        fs::rename(&partial, store.file("db"))?;
        sync(&store.folder)?;
    }
    eprintln!(
        "The copy is passive. Start it, and run `qferry activate` once the original has stopped."
    );
    Ok(writeln!(stdout(), "restored the state of {:.0}", manifest.taken_at)?)
}

fn read_manifest(backup: &Path) -> anyhow::Result<Manifest> {
    let text = qferry_profiles::input::read_text(&backup.join(MANIFEST)).map_err(|it| it.cause)?;
    let manifest: Manifest = serde_json::from_str(&text)?;
    ensure!(manifest.format == FORMAT, "it was written by a newer qferry");
    Ok(manifest)
}

fn sync(path: &Path) -> anyhow::Result<()> {
    let synced = File::open(path).and_then(|file| file.sync_all());
    synced.with_context(|| format!("cannot sync {}", path.display()))
}

fn sha256_of(path: &Path) -> anyhow::Result<String> {
    let unreadable = || format!("cannot read {}", path.display());
    let mut file = File::open(path).with_context(unreadable)?;
    let (mut sum, mut buffer) = (digest::Context::new(&SHA256), vec![0; 1 << 16]);
    loop {
        match file.read(&mut buffer).with_context(unreadable)? {
            0 => return Ok(hex::encode(sum.finish())),
            length => sum.update(&buffer[..length]),
        }
    }
}
