//! Serves one empty database until it is stopped, and prints the backend's settings.
//!
//! Usage: `qferry-google-emulators firestore|spanner`

use anyhow::{Result, bail};
use qferry_google_emulators::Database;
use qferry_servers::Gcloud;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let service = match std::env::args().nth(1).as_deref() {
        Some("firestore") => Gcloud::Firestore,
        Some("spanner") => Gcloud::Spanner,
        _ => bail!("usage: qferry-google-emulators firestore|spanner"),
    };
    let database = Database::create(service).await?;
    println!("backends.main = {}", database.settings());
    Ok(tokio::signal::ctrl_c().await?)
}
