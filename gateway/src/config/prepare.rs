//! Turns what was written into what the model holds. The schema says which step a key needs, so a
//! new secret or path needs no code here.

use super::backends::Backend;
use super::files::Files;
use super::layers::Layers;
use super::schema::secrets_of;
use ipnet::IpNet;
use qferry_contract::Secret;
use qferry_profiles::BackendKind;
use qferry_profiles::input::{Fault, Key, parse_value, schema};
use serde::Deserialize;
use serde_json::{Map, Value};
use std::net::{IpAddr, SocketAddr};

pub fn prepare(
    layers: &Layers,
    files: &mut Files,
    key: &Key,
    value: &mut Value,
    schema: &Value,
) -> Vec<Fault> {
    let wanted = schema::json_type(schema);
    let is_override = layers.rank(key).is_some();
    if is_override
        && wanted.is_some_and(|wanted| wanted != "string")
        && let Some(parsed) = value.as_str().and_then(parse_value)
    {
        *value = parsed;
    }
    let rewritten = match value {
        Value::String(text) => in_format(layers, key, text, schema),
        Value::Object(table) if wanted == Some("array") => as_list(table),
        Value::Object(table) => match unbuilt_kind(table, schema) {
            Some(kind) => Err(format!("backend kind `{kind}` {}", Backend::not_built(kind))),
            None => return read_secret_files(layers, files, key, table, schema),
        },
        _ => return Vec::new(),
    };
    match rewritten {
        Ok(rewritten) => {
            *value = rewritten;
            Vec::new()
        }
        Err(message) => vec![Fault::error(key.clone(), message)],
    }
}

fn in_format(layers: &Layers, key: &Key, text: &str, schema: &Value) -> Result<Value, String> {
    match schema["format"].as_str() {
        Some("path") if !text.is_empty() => Ok(layers.resolve(key, text).to_string_lossy().into()),
        Some("socket-address") if text.parse::<SocketAddr>().is_err() => {
            Err(format!("must be an IP address and a port, as in 127.0.0.1:9324; found {text:?}"))
        }
        Some("network") => {
            let network = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
            network.map(|network| network.to_string().into()).map_err(|_| {
                format!("must be an IP address, or a range such as 10.0.0.0/8; found {text:?}")
            })
        }
        _ => Ok(text.into()),
    }
}

/// Makes a list of a table that is keyed by position.
fn as_list(table: &mut Map<String, Value>) -> Result<Value, String> {
    if table.is_empty() || table.keys().any(|name| name.parse::<usize>().is_err()) {
        return Err("must be a list; found a table (a list of tables has [[two brackets]])".into());
    }
    let items = (0..table.len()).map(|index| {
        let item = table.remove(&index.to_string());
        item.ok_or_else(|| format!("has no item {index}; items count from 0, with no gaps"))
    });
    items.collect()
}

fn unbuilt_kind(table: &Map<String, Value>, schema: &Value) -> Option<BackendKind> {
    schema::kinds(schema).next()?;
    let kind = BackendKind::deserialize(table.get("kind")?).ok()?;
    (!Backend::BUILT.contains(&kind)).then_some(kind)
}

/// Replaces each `<secret>_file` by `<secret>`. Where both are set, the higher layer wins.
fn read_secret_files(
    layers: &Layers,
    files: &mut Files,
    at: &Key,
    table: &mut Map<String, Value>,
    schema: &Value,
) -> Vec<Fault> {
    let mut faults = Vec::new();
    for name in &secrets_of(schema) {
        let twin = format!("{name}_file");
        let Some(path) = table.remove(&twin) else { continue };
        let (key, twin) = (at.join(name), at.join(twin));
        let overridden = |key| layers.rank(key).is_some();
        if table.contains_key(name) && overridden(&key) >= overridden(&twin) {
            if overridden(&key) == overridden(&twin) {
                faults.push(Fault::error(twin, format!("cannot be set together with `{name}`")));
            }
            continue;
        }
        let secret = read_secret(layers, files, &twin, &path).unwrap_or_else(|message| {
            faults.push(Fault::error(twin, message));
            Secret::UNREAD.into()
        });
        table.insert(name.into(), secret.into());
    }
    faults
}

/// The path is never shown, since a secret is easily pasted into the `_file` key by mistake.
fn read_secret(
    layers: &Layers,
    files: &mut Files,
    key: &Key,
    path: &Value,
) -> Result<String, String> {
    let path = layers.resolve(key, path.as_str().ok_or("must be a path in quotes")?);
    let text = files.read(&path).map_err(|error| format!("cannot be read: {}", error.cause))?;
    Ok(Secret::text_with_file(Secret::value_in(&text).ok_or("names an empty file")?, &path))
}
