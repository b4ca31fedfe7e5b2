//! Lists the files in `cards/`, so that adding a card needs no change to the code.

use std::error::Error;
use std::path::Path;
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=cards");
    let mut includes = Vec::new();
    for entry in fs::read_dir("cards")? {
        let name = entry?.file_name().to_string_lossy().into_owned();
        if name.ends_with(".toml") && !name.starts_with('.') {
            let path = format!("concat!(env!(\"CARGO_MANIFEST_DIR\"), \"/cards/\", {name:?})");
            includes.push(format!("({name:?}, include_str!({path}))"));
        }
    }
    let list = format!("&[{}]", includes.join(", "));
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("cards.rs"), list)?)
}
