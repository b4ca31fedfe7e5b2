//! PgBouncer before a test's PostgreSQL.

use crate::{Postgres, ReservedPort, output_of, tool};
use anyhow::{Context, Result, bail};
use std::net::TcpStream;
use std::os::unix::fs::MetadataExt;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

/// Dropping it stops it.
pub struct PgBouncer {
    process: Child,
    pub url: String,
}

impl PgBouncer {
    pub fn before(database: &Postgres, settings: &[&str]) -> Result<Self> {
        let server_port = std::fs::read_to_string(database.folder().join("port"))?;
        let reserved = ReservedPort::new()?;
        let address = reserved.address;
        let file = database.folder().join("pgbouncer.ini");
        let ini = format!(
            "[databases]\nqferry = host=127.0.0.1 port={} user=qferry password=test-only\n\
             [pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {}\nunix_socket_dir =\n\
             auth_type = any\ndefault_pool_size = 50\n{}\n",
            server_port.trim(),
            address.port(),
            settings.join("\n")
        );
        std::fs::write(&file, ini)?;
        let mut command = Command::new(tool("pgbouncer")?);
        // The new file is ours, and PgBouncer does not run as root.
        if file.metadata()?.uid() == 0 {
            command.args(["--user", "nobody"]);
        }
        let process = command.arg(file).stderr(Stdio::null()).spawn()?;
        let pooler = Self { process, url: format!("postgres://qferry@{address}/qferry") };
        for _ in 0..600 {
            if TcpStream::connect(address).is_ok() {
                return Ok(pooler);
            }
            std::thread::sleep(Duration::from_millis(50));
        }
        bail!("PgBouncer did not start with {settings:?}")
    }

    /// Whether it is 1.21 or later.
    pub fn tracks_prepared_statements() -> Result<bool> {
        let version = output_of(Command::new(tool("pgbouncer")?).arg("--version"))?;
        let minor = version.split('.').nth(1).context("PgBouncer has no version")?;
        Ok(minor.parse::<u32>()? >= 21)
    }
}

impl Drop for PgBouncer {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}
