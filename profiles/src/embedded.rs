//! The text of the built-in cards, which `build.rs` finds in `cards/`.

use serde::Deserialize;
use serde::de::DeserializeOwned;

/// Each file's name and text.
const FILES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/cards.rs"));

/// Reads every built-in card as a `T`, in the order of their ranks and then of their names.
pub fn read_all<T: DeserializeOwned>() -> Vec<T> {
    #[derive(Deserialize)]
    struct Ranked {
        rank: Option<u32>,
        name: String,
    }
    let mut files = FILES.to_vec();
    files.sort_by_cached_key(|file| {
        let Ranked { rank, name } = read(file);
        (rank.unwrap_or(u32::MAX), name)
    });
    files.iter().map(read).collect()
}

#[expect(clippy::panic, reason = "the text is compiled in, and a test reads it")]
fn read<T: DeserializeOwned>((name, text): &(&str, &str)) -> T {
    toml::from_str(text).unwrap_or_else(|error| panic!("profiles/cards/{name}: {error}"))
}
