//! The configuration's JSON Schema: the model's, with a `_file` twin beside each secret.

use super::model::Config;
use qferry_profiles::input::schema;
use serde_json::{Value, json};

impl Config {
    /// The schema that a configuration is held to, once its secret files are read.
    pub(super) fn schema() -> Value {
        let mut root = schema::of::<Self>();
        for_each_table(&mut root, &add_twins);
        root
    }

    /// The schema for editors. A required secret may be missing from the file, since its twin or a
    /// variable can supply it.
    pub fn published_schema() -> Value {
        let mut root = Self::schema();
        for_each_table(&mut root, &|table| {
            let secrets = secrets_of(table);
            if let Some(Value::Array(required)) = table.get_mut("required") {
                required.retain(|name| !secrets.iter().any(|secret| name == secret));
            }
        });
        root
    }
}

pub fn secrets_of(table: &Value) -> Vec<String> {
    let secrets = schema::properties(table).filter(|(_, entry)| entry["writeOnly"] == true);
    secrets.map(|(name, _)| name.to_owned()).collect()
}

fn add_twins(table: &mut Value) {
    for name in secrets_of(table) {
        let description = format!("A file that holds `{name}`.");
        table["properties"][format!("{name}_file")] =
            json!({ "type": "string", "description": description });
    }
}

fn for_each_table(node: &mut Value, visit: &impl Fn(&mut Value)) {
    visit(node);
    match node {
        Value::Object(entries) => entries.values_mut().for_each(|n| for_each_table(n, visit)),
        Value::Array(items) => items.iter_mut().for_each(|n| for_each_table(n, visit)),
        _ => {}
    }
}
