//! The workspace's shape: which crates may import which, and that imports within a crate point one
//! way. `docs/architecture.md` has the picture.
#![cfg(test)]

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use syn::visit::Visit;
use syn::{Item, UseTree};

/// A crate may import from earlier rows only.
const LAYERS: [&[&str]; 9] = [
    &["profiles", "contract"],
    &["rules"],
    &["access", "control"],
    &["engine"],
    &["delivery", "cloudwatch"],
    &["sqs", "sns", "moves"],
    &["triggers"],
    &["replica"],
    &["api"],
];

type ModulePath = Vec<String>;

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

fn manifest(folder: &Path) -> toml::Table {
    fs::read_to_string(folder.join("Cargo.toml")).unwrap().parse().unwrap()
}

fn folders_in(parent: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(parent).unwrap().map(|it| it.unwrap().path());
    entries.filter(|it| it.is_dir()).collect()
}

/// The folders of the workspace's crates.
fn members() -> Vec<PathBuf> {
    let workspace = manifest(&root());
    let expand = |member: &toml::Value| match member.as_str().unwrap().strip_suffix("/*") {
        Some(parent) => folders_in(&root().join(parent)),
        None => vec![root().join(member.as_str().unwrap())],
    };
    workspace["workspace"]["members"].as_array().unwrap().iter().flat_map(expand).collect()
}

#[test]
fn a_layer_imports_only_the_layers_below_it_and_no_adapter() {
    let row_of = |name: &str| LAYERS.iter().position(|row| row.contains(&name));
    for folder in folders_in(&root().join("gateway/crates")) {
        let name = folder.file_name().unwrap().to_str().unwrap();
        if name == "sim" {
            continue;
        }
        let row = row_of(name).unwrap_or_else(|| panic!("{name} is in no layer"));
        for dependency in manifest(&folder)["dependencies"].as_table().unwrap().keys() {
            if let Some(ours) = dependency.strip_prefix("qferry-") {
                assert!(row_of(ours).is_some_and(|it| it < row), "{name} imports {dependency}");
            }
        }
    }
}

/// The paths that one file names, and the names that it imports.
#[derive(Default)]
struct Module {
    paths: Vec<ModulePath>,
    imports: BTreeMap<String, ModulePath>,
    /// The modules of which it imports every name.
    globs: Vec<ModulePath>,
    items: BTreeSet<String>,
}

impl Module {
    fn add_use(&mut self, mut path: ModulePath, tree: &UseTree) {
        let (name, known_as) = match tree {
            UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.add_use(path, &step.tree);
            }
            UseTree::Group(group) => {
                return group.items.iter().for_each(|tree| self.add_use(path.clone(), tree));
            }
            UseTree::Glob(_) => return self.globs.push(path),
            UseTree::Name(it) => (&it.ident, &it.ident),
            UseTree::Rename(it) => (&it.ident, &it.rename),
        };
        path.push(name.to_string());
        self.paths.push(path.clone());
        self.imports.insert(known_as.to_string(), path);
    }
}

impl Visit<'_> for Module {
    fn visit_item(&mut self, item: &Item) {
        let name = match item {
            // The only inline modules are tests, which may import what they like.
            Item::Mod(_) => return,
            Item::Use(it) => return self.add_use(Vec::new(), &it.tree),
            Item::Const(it) => Some(&it.ident),
            Item::Enum(it) => Some(&it.ident),
            Item::Fn(it) => Some(&it.sig.ident),
            Item::Struct(it) => Some(&it.ident),
            Item::Trait(it) => Some(&it.ident),
            Item::Type(it) => Some(&it.ident),
            _ => None,
        };
        self.items.extend(name.map(ToString::to_string));
        syn::visit::visit_item(self, item);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        let steps: ModulePath = path.segments.iter().map(|it| it.ident.to_string()).collect();
        if steps.len() > 1 && ["crate", "super"].contains(&steps[0].as_str()) {
            self.paths.push(steps);
        }
        syn::visit::visit_path(self, path);
    }
}

#[derive(Default)]
struct Crate(BTreeMap<ModulePath, Module>);

impl Crate {
    fn add(&mut self, at: ModulePath, source: &str) {
        self.0.entry(at).or_default().visit_file(&syn::parse_file(source).unwrap());
    }

    fn add_folder(&mut self, folder: &Path, at: &[String]) {
        for entry in fs::read_dir(folder).unwrap() {
            let path = entry.unwrap().path();
            let stem = path.file_stem().unwrap().to_str().unwrap();
            let inner = [at, &[stem.to_owned()]].concat();
            match stem {
                "bin" | "tests" => {}
                _ if path.is_dir() => self.add_folder(&path, &inner),
                _ if path.extension().is_none_or(|it| it != "rs") => {}
                "lib" | "main" | "mod" => self.add(at.into(), &fs::read_to_string(path).unwrap()),
                _ => self.add(inner, &fs::read_to_string(path).unwrap()),
            }
        }
    }

    /// The module that defines what `path` names, through any re-exports. `None` for another crate.
    fn resolve(&self, from: &[String], path: &[String]) -> Option<ModulePath> {
        let mut at = from.to_vec();
        for (position, step) in path.iter().enumerate() {
            let inner = [&at[..], std::slice::from_ref(step)].concat();
            match step.as_str() {
                "self" => {}
                "crate" => at.clear(),
                "super" => drop(at.pop()),
                _ if self.0.contains_key(&inner) => at = inner,
                _ if position == 0 => return None,
                _ => return self.definition(at, step),
            }
        }
        Some(at)
    }

    fn definition(&self, at: ModulePath, name: &str) -> Option<ModulePath> {
        let module = &self.0[&at];
        if let Some(path) = module.imports.get(name) {
            return self.resolve(&at, path);
        }
        let mut globbed = module.globs.iter().filter_map(|glob| self.resolve(&at, glob));
        Some(globbed.find(|other| self.0[other].items.contains(name)).unwrap_or(at))
    }

    /// Imports between siblings, each with all that it contains. A module may use the items of the
    /// module that it is part of.
    fn edges(&self) -> BTreeSet<(String, String)> {
        let mut edges = BTreeSet::new();
        for (from, module) in &self.0 {
            let paths = module.paths.iter().chain(&module.globs);
            for to in paths.filter_map(|path| self.resolve(from, path)) {
                if let Some(depth) = from.iter().zip(&to).position(|(a, b)| a != b) {
                    edges.insert((from[..=depth].join("::"), to[..=depth].join("::")));
                }
            }
        }
        edges
    }

    /// The imports that lie on a cycle, or between two.
    fn cycles(&self) -> Vec<String> {
        let mut edges = self.edges();
        loop {
            let (sources, targets): (BTreeSet<_>, BTreeSet<_>) = edges.iter().cloned().unzip();
            let before = edges.len();
            edges.retain(|(from, to)| targets.contains(from) && sources.contains(to));
            if edges.len() == before {
                return edges.iter().map(|(from, to)| format!("{from} imports {to}")).collect();
            }
        }
    }
}

#[test]
fn no_modules_of_a_crate_import_each_other() {
    let mut found = Vec::new();
    for folder in members() {
        let mut modules = Crate::default();
        modules.add_folder(&folder.join("src"), &[]);
        let name = folder.strip_prefix(root()).unwrap().display();
        found.extend(modules.cycles().iter().map(|import| format!("{name}: {import}")));
    }
    assert!(found.is_empty(), "these imports form cycles:\n{}", found.join("\n"));
}

#[test]
fn a_cycle_is_found_behind_a_re_export() {
    let mut modules = Crate::default();
    modules.add(Vec::new(), "pub use a::A; pub struct Shared;");
    modules.add(vec!["a".into()], "pub struct A(crate::b::B, crate::Shared);");
    modules.add(vec!["b".into()], "use crate::Shared; pub struct B;");
    assert_eq!(modules.cycles(), [""; 0]);
    modules.add(vec!["b".into()], "use crate::A;");
    assert_eq!(modules.cycles(), ["a imports b", "b imports a"]);
}
