//! Whether a container's composite indexes serve a query, after Microsoft's "Indexing policies".
//!
//! A composite index serves equality filters and then one range filter. So in a query that has both
//! kinds, each range filter needs an index of its own.

use serde_json::Value;

pub fn serve(policy: &Value, query: &str) -> bool {
    let words: Vec<_> = query.split(' ').collect();
    let paths_tested_with = |operators: &[&str]| -> Vec<String> {
        let tests = words.windows(2).filter(|pair| operators.contains(&pair[1]));
        tests.filter_map(|pair| Some(format!("/{}", pair[0].strip_prefix("c.")?))).collect()
    };
    let (equal, ranged) = (paths_tested_with(&["="]), paths_tested_with(&["<", "<=", ">", ">="]));
    let serves = |index: &Value, range: &String| {
        index.as_array().and_then(|paths| paths.split_last()).is_some_and(|(last, first)| {
            let is_fixed = |it: &Value| equal.iter().any(|path| it["path"] == *path);
            last["path"] == *range && first.iter().all(is_fixed)
        })
    };
    let indexes = || policy["compositeIndexes"].as_array().into_iter().flatten();
    equal.is_empty() || ranged.iter().all(|range| indexes().any(|index| serves(index, range)))
}
