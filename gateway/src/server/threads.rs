//! How many threads serve requests.

use crate::config::{Backend, Config};

/// One for each core, less one if a store runs on this machine. With more threads than free cores,
/// the system often suspends one while it holds calls that others are waiting for.
pub fn count(config: &Config, cores: usize) -> usize {
    let is_here = |backend: &Backend| backend.settings().is_on_this_machine();
    let mut backends = config.all_backends().into_iter();
    let shared = backends.any(|(name, backend)| config.routes_to(&name) && is_here(&backend));
    config.worker_threads.map_or(cores - usize::from(shared), usize::from).max(1)
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, json};

    fn on_postgres(url: &str) -> Value {
        let backends = json!({ "main": { "kind": "postgres", "url": url } });
        json!({ "backends": backends, "routes": [{ "match": "*", "backend": "main" }] })
    }

    #[test]
    fn a_core_is_left_only_to_a_store_on_this_machine() {
        let threads = |config, cores| count(&serde_json::from_value(config).unwrap(), cores);
        assert_eq!([1, 2, 8].map(|cores| threads(json!({}), cores)), [1, 1, 7]);
        assert_eq!(threads(json!({ "worker_threads": 3 }), 2), 3);
        for host in ["localhost", "127.0.0.2:5", "[::1]", "%2Frun%2Fpostgresql"] {
            assert_eq!(threads(on_postgres(&format!("postgres://q@{host}/q")), 4), 3, "{host}");
        }
        for host in ["db", "10.0.0.1", "localhost.example"] {
            assert_eq!(threads(on_postgres(&format!("postgres://q@{host}/q")), 4), 4, "{host}");
        }
    }
}
