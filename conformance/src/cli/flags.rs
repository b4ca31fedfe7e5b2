//! Flags that several commands share.

use anyhow::{Context, Result, anyhow};
use http::Uri;
use qferry_conformance::Credentials;
use qferry_conformance::fixture::{DEFAULT_QUEUE_PREFIX, LONGEST_QUEUE_PREFIX};
use qferry_conformance::report::UNKNOWN_EVIDENCE;
use qferry_profiles::{Card, Library, load_card};
use serde::de::DeserializeOwned;
use serde::de::value::{Error as NameError, StrDeserializer};
use std::env;
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub struct CardFlags {
    /// A built-in profile
    #[arg(long, value_name = "NAME")]
    profile: Option<String>,
    /// A card of your own
    #[arg(long, value_name = "FILE")]
    card: Option<PathBuf>,
}

impl CardFlags {
    pub fn load(&self) -> Result<Card> {
        if let Some(file) = &self.card {
            return Ok(load_card(file)?);
        }
        let library = Library::built_in();
        let found = library.find(self.profile.as_deref().unwrap_or_default());
        Ok(Card::clone(found.map_err(|message| anyhow!(message))?))
    }
}

#[derive(clap::Args)]
pub struct GatewayFlag {
    /// The qferry binary [default: the one beside this program, or else on the PATH]
    #[arg(long, value_name = "PATH")]
    gateway: Option<PathBuf>,
}

impl GatewayFlag {
    pub fn find(&self) -> Result<PathBuf> {
        let beside = env::current_exe().ok().map(|own| own.with_file_name("qferry"));
        let path = env::var_os("PATH").unwrap_or_default();
        let on_path = env::split_paths(&path).map(|folder| folder.join("qferry"));
        let installed = || beside.into_iter().chain(on_path).find(|file| file.is_file());
        let binary =
            self.gateway.clone().or_else(installed).context("name qferry with --gateway")?;
        binary.canonicalize().with_context(|| format!("cannot find {}", binary.display()))
    }
}

#[derive(clap::Args)]
pub struct ReportFlags {
    /// What stands behind the endpoint, such as real, vendor-emulator, third-party or own-fake
    #[arg(long, value_name = "LABEL", default_value = UNKNOWN_EVIDENCE)]
    pub evidence: String,
    /// Where the reports go [default: reports/<profile>]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

impl ReportFlags {
    /// Finds a bad `--out` before the work, not after it.
    pub fn make_folder(&self, card: &Card) -> Result<PathBuf> {
        let folder = self.out.clone().unwrap_or_else(|| Path::new("reports").join(&card.name));
        let made = std::fs::create_dir_all(&folder);
        made.with_context(|| format!("cannot make {}", folder.display()))?;
        Ok(folder)
    }
}

/// The variables have names of their own, so that a shell's AWS key is never used by accident.
#[derive(clap::Args)]
pub struct AccessFlags {
    /// Sign with this key [default: a placeholder]
    #[arg(
        long,
        value_name = "ID",
        env = "CONFORMANCE_ACCESS_KEY_ID",
        requires = "secret_access_key"
    )]
    access_key_id: Option<String>,
    /// The key's secret
    #[arg(long, value_name = "SECRET", env = "CONFORMANCE_SECRET_ACCESS_KEY")]
    #[arg(hide_env_values = true, requires = "access_key_id")]
    secret_access_key: Option<String>,
    /// The token of a temporary key
    #[arg(long, value_name = "TOKEN", env = "CONFORMANCE_SESSION_TOKEN")]
    #[arg(hide_env_values = true, requires = "access_key_id")]
    session_token: Option<String>,
    /// The region in signatures
    #[arg(long, default_value = "us-east-1")]
    pub region: String,
    /// The start of the name of each queue that is made, for a route to match
    #[arg(long, value_name = "P", default_value = DEFAULT_QUEUE_PREFIX)]
    #[arg(value_parser = queue_prefix)]
    pub queue_prefix: String,
}

impl AccessFlags {
    pub fn credentials(&self) -> Option<Credentials> {
        Some(Credentials {
            access_key_id: self.access_key_id.clone()?,
            secret_access_key: self.secret_access_key.clone()?,
            session_token: self.session_token.clone(),
            region: self.region.clone(),
        })
    }
}

fn queue_prefix(text: &str) -> Result<String, String> {
    let legal = text.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_');
    if legal && text.len() <= LONGEST_QUEUE_PREFIX {
        return Ok(text.into());
    }
    Err(format!("use at most {LONGEST_QUEUE_PREFIX} letters, digits, - and _"))
}

/// A password in the URL would end up in the reports.
pub fn endpoint(text: &str) -> Result<String, &'static str> {
    let sound = text.parse::<Uri>().is_ok_and(|url| {
        let host = url.authority().is_some_and(|authority| !authority.as_str().contains('@'));
        host && matches!(url.scheme_str(), Some("http" | "https")) && url.query().is_none()
    });
    sound
        .then(|| text.into())
        .ok_or("use a URL such as http://127.0.0.1:9324, with no user or query")
}

/// A value by the name that it has in a card or a configuration.
pub fn by_name<T: DeserializeOwned>(text: &str) -> Result<T, NameError> {
    T::deserialize(StrDeserializer::new(text))
}
