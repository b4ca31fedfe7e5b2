//! The operator's configuration: defaults, then the file, then `QFERRY_*` variables, then flags.

mod backends;
mod checks;
mod declared;
mod declared_topics;
mod declared_triggers;
mod files;
mod further_checks;
mod layers;
mod load;
mod model;
mod prepare;
mod reload;
mod routes;
mod schema;
mod trial;
mod unreachable_routes;
mod values;

pub use backends::*;
pub use files::Files;
pub use layers::{Layers, Sources};
pub use load::{Inspection, Loaded, admin_access, inspect, load};
pub use model::*;
pub use reload::Reload;
pub use values::Values;
