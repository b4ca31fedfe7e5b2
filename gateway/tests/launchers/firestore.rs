//! Google's emulator of Firestore.

use super::{Launcher, google};
use qferry_google_emulators::Mishap::{self, Aborted};
use qferry_servers::Gcloud::Firestore;

const MISHAPS: &[(u64, Mishap)] = &[(23, Aborted)];

pub const LAUNCHER: Launcher =
    google::launcher("firestore", Firestore, |_| Box::pin(google::start(Firestore, MISHAPS)));
