//! Who is calling, and what they may do: keys, roles, sessions and the decision on each call.

mod decision;
mod identities;
pub mod issuer;
pub mod origin;
mod roles;
mod sessions;
mod settings;

pub use decision::Grant;
pub use identities::Access;
pub use sessions::{Session, Sessions};
pub use settings::{AllowRule, Credential, Network, Role};
