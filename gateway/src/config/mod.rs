//! The operator's configuration: defaults, then the file, then `QFERRY_*` variables, then flags.

mod audit;
mod backends;
mod checks;
mod declared;
mod declared_topics;
mod layers;
mod load;
mod model;
mod prepare;

mod routes;
mod schema;
mod unreachable_routes;

pub use backends::*;
pub use layers::{Layers, Sources};
pub use load::{Inspection, Loaded, admin_access, inspect, load};
pub use model::*;
