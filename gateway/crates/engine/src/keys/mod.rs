//! Encryption at rest: data keys in the control store, wrapped by the operator's key.

mod cipher;
mod keyring;
mod secrets;
mod settings;
mod vault;

pub use cipher::parse_key;
pub use keyring::{Keyring, Sealer};
pub use secrets::Secrets;
pub use settings::Encryption;
pub use vault::Vault;
