//! Google's emulator of Spanner.

use super::{Launcher, google};
use qferry_google_emulators::Mishap::{self, Aborted, SessionsExpire};
use qferry_servers::Gcloud::Spanner;

const MISHAPS: &[(u64, Mishap)] = &[(23, Aborted), (97, SessionsExpire)];

pub const LAUNCHER: Launcher =
    google::launcher("spanner", Spanner, |_| Box::pin(google::start(Spanner, MISHAPS)));
