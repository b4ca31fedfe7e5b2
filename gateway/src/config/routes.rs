//! What is wrong with each route by itself.

use super::layers::Layers;
use super::model::Config;
use qferry_engine::routes::Router;
use qferry_profiles::input::{Fault, Key};

const TIED_TO_ONE_DISK: &str = "with [control] set, replicas share their queues, but a queue in \
    SQLite is served only by the replica that has its folder";

pub(super) fn faults(config: &Config, router: &Router, layers: &Layers) -> Vec<Fault> {
    let mut faults = Vec::new();
    if config.control.is_some() && config.routes.is_empty() {
        let message =
            format!("there are no routes, so every queue goes to SQLite; {TIED_TO_ONE_DISK}");
        faults.push(Fault::warning(Key::of("control"), message));
    }
    for (index, route) in config.routes.iter().enumerate() {
        let key = Key::of("routes").join(index);
        match router.backend(&route.backend) {
            Ok(backend) if config.control.is_some() && backend.settings.data_folder().is_some() => {
                faults.push(Fault::warning(key.join("backend"), TIED_TO_ONE_DISK));
            }
            // A backend that was written wrongly has been reported already.
            Err(message) if !layers.mentions(&Key::of("backends").join(&route.backend)) => {
                faults.push(Fault::error(key.join("backend"), message));
            }
            _ => {}
        }
        if let Err(message) = router.check_profile(route) {
            faults.push(Fault::error(key.join("profile"), message));
        }
    }
    faults
}
