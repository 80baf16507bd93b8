//! The structure that docs/architecture.md describes.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use oxshmem_tests::{Shell, repository};
use proc_macro2::{TokenStream, TokenTree};
use serde_json::Value;

/// From the lowest.
const LAYERS: [&str; 11] = [
    "base", "job", "wait", "memory", "rma", "coll", "team", "comm", "world", "observe", "routines",
];

fn sources(directory: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(directory).unwrap();
    let paths = entries.map(|entry| entry.unwrap().path());
    let each = |path: PathBuf| {
        if path.is_dir() {
            sources(&path)
        } else {
            vec![path]
        }
    };
    paths.flat_map(each).collect()
}

fn tokens(file: &Path) -> TokenStream {
    fs::read_to_string(file).unwrap().parse().unwrap()
}

/// What `code` names at the crate's root, if it is in a module `depth` below that.
fn imports(code: TokenStream, depth: usize, found: &mut BTreeSet<String>) {
    let code = Vec::from_iter(code);
    let is = |at: usize, text: &str| match code.get(at) {
        Some(TokenTree::Ident(word)) => word == text,
        Some(TokenTree::Punct(mark)) => text.starts_with(mark.as_char()),
        _ => false,
    };
    for (at, token) in code.iter().enumerate() {
        if let TokenTree::Group(group) = token {
            let is_module = at >= 2 && is(at - 2, "mod");
            imports(group.stream(), depth + usize::from(is_module), found);
        }
        let ups = (0..).take_while(|up| is(at + 3 * up, "super")).count();
        let steps = match is(at, "crate") {
            true => 1,
            false if ups == depth => ups,
            false => continue,
        };
        match code.get(at + 3 * steps).filter(|_| is(at + 1, ":")) {
            Some(TokenTree::Group(list)) => {
                let list = Vec::from_iter(list.stream());
                let paths = list.split(|token| token.to_string() == ",");
                found.extend(paths.filter_map(|path| path.first().map(TokenTree::to_string)));
            }
            Some(name) => _ = found.insert(name.to_string()),
            None => {}
        }
    }
}

/// Each file of a module that is in `root`, with what it imports from outside that module.
fn imports_in(root: &Path, module: &str) -> Vec<(PathBuf, String)> {
    let folder = Some(root.join(module)).filter(|it| it.is_dir());
    let file = Some(root.join(format!("{module}.rs"))).filter(|it| it.exists());
    let each = |file: PathBuf| {
        let parts = file.strip_prefix(root).unwrap().iter().count();
        let (depth, mut found) = (
            parts - usize::from(file.ends_with("mod.rs")),
            BTreeSet::new(),
        );
        imports(tokens(&file), depth, &mut found);
        found.remove(module);
        found.into_iter().map(move |name| (file.clone(), name))
    };
    let files = folder.iter().flat_map(|it| sources(it)).chain(file);
    files.flat_map(each).collect()
}

fn imports_of(layer: &str) -> Vec<(PathBuf, String)> {
    imports_in(&repository().join("runtime/src"), layer)
}

/// The workspace's packages, each with its folder.
fn packages() -> Vec<(PathBuf, Value)> {
    let shell = Shell::default();
    let metadata = shell.script_with_cargo("cargo metadata --format-version 1 --no-deps");
    let metadata: Value = serde_json::from_str(&metadata.run().assert_success().stdout).unwrap();
    let placed = |package: &Value| {
        (
            path(&package["manifest_path"]).with_file_name(""),
            package.clone(),
        )
    };
    metadata["packages"]
        .as_array()
        .unwrap()
        .iter()
        .map(placed)
        .collect()
}

/// From the root of the repository.
fn path(absolute: &Value) -> PathBuf {
    let absolute = fs::canonicalize(absolute.as_str().unwrap()).unwrap();
    let root = fs::canonicalize(repository()).unwrap();
    absolute.strip_prefix(root).unwrap().into()
}

/// What is left once every module that is in no cycle, and between none, has been taken away.
fn tangle(mut uses: BTreeMap<String, BTreeSet<String>>) -> BTreeMap<String, BTreeSet<String>> {
    loop {
        let before = uses.clone();
        uses.values_mut()
            .for_each(|it| it.retain(|name| before.contains_key(name)));
        uses.retain(|name, used| !used.is_empty() && before.values().any(|it| it.contains(name)));
        if uses == before {
            return uses;
        }
    }
}

#[test]
fn a_cycle_is_seen() {
    let uses = [("a", "b"), ("b", "c"), ("c", "b"), ("d", "e")];
    let uses = uses.map(|(from, to)| (from.into(), [to.into()].into()));
    assert_eq!(Vec::from_iter(tangle(uses.into()).into_keys()), ["b", "c"]);
}

#[test]
fn each_folder_depends_only_on_those_that_it_may() {
    for (folder, package) in packages() {
        let own = folder.iter().next().unwrap().to_str().unwrap();
        let allowed: &[&str] = match own {
            "params" => &[],
            "framework" => &["params"],
            "components" | "plugins" => &["framework"],
            "runtime" => &["components", "framework"],
            "python" | "tools" => &["runtime", "framework"],
            "tests" => continue,
            _ => panic!("{folder:?} has no place in the layout"),
        };
        let dependencies = package["dependencies"].as_array().unwrap().iter();
        for used in dependencies.filter(|it| it["path"].is_string() && it["kind"] != "dev") {
            let used = path(&used["path"]);
            let may = allowed.iter().chain([&own]).any(|it| used.starts_with(it));
            assert!(may, "{folder:?} depends on {used:?}");
        }
    }
}

#[test]
fn the_modules_of_a_plugin_or_a_tool_import_one_way() {
    let (mut roots, mut tangles) = (BTreeSet::new(), BTreeMap::new());
    for (folder, package) in packages() {
        let targets = package["targets"].as_array().unwrap().iter();
        let mains = targets.map(|it| path(&it["src_path"]));
        let mains = mains.filter(|it| it.ends_with("lib.rs") || it.ends_with("main.rs"));
        if ["plugins", "tools", "components", "python"]
            .iter()
            .any(|it| folder.starts_with(it))
        {
            roots.extend(mains.map(|it| repository().join(it).with_file_name("")));
        }
    }
    assert!(roots.len() > 15, "{roots:?}");
    for root in roots {
        let modules = fs::read_dir(&root).unwrap().map(|it| it.unwrap().path());
        let modules = modules.map(|it| it.file_stem().unwrap().to_str().unwrap().to_owned());
        let uses = modules.map(|module| {
            let used = imports_in(&root, &module).into_iter().map(|it| it.1);
            (module, used.collect())
        });
        tangles.insert(
            root.clone(),
            Vec::from_iter(tangle(uses.collect()).into_keys()).join(" "),
        );
    }
    tangles.retain(|_, it| !it.is_empty());
    assert!(tangles.is_empty(), "{tangles:?}");
}

#[test]
fn every_way_to_name_another_layer_is_seen() {
    let code = "use crate::{a::B, c}; use super::super::d; use super::near; pub(crate) fn f() { \
                crate::e::g() } mod tests { use super::super::near; use super::super::super::h; }";
    let mut found = BTreeSet::new();
    imports(code.parse().unwrap(), 2, &mut found);
    assert_eq!(Vec::from_iter(found), ["a", "c", "d", "e", "h"]);
}

#[test]
fn all_code_is_in_a_layer() {
    let entries = fs::read_dir(repository().join("runtime/src")).unwrap();
    let found = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let expected = LAYERS
        .into_iter()
        .chain(["api", "lib.rs"])
        .map(String::from);
    assert_eq!(BTreeSet::from_iter(found), BTreeSet::from_iter(expected));
}

#[test]
fn each_layer_imports_only_those_below_it() {
    for (height, layer) in LAYERS.into_iter().enumerate() {
        for (file, name) in imports_of(layer) {
            assert!(
                LAYERS[..height].contains(&&*name),
                "{file:?} imports {name}"
            );
        }
    }
}

#[test]
fn the_safe_api_stands_on_the_routines_alone() {
    for (file, name) in imports_of("api") {
        assert_eq!(name, "routines", "in {file:?}");
    }
}

#[test]
fn unsafe_is_in_under_a_third_of_the_files() {
    fn is_unsafe(token: TokenTree) -> bool {
        match token {
            TokenTree::Group(group) => group.stream().into_iter().any(is_unsafe),
            token => token.to_string() == "unsafe",
        }
    }
    let mut files = sources(&repository().join("runtime/src"));
    let all = files.len();
    files.retain(|file| tokens(file).into_iter().any(is_unsafe));
    assert!(3 * files.len() < all, "of {all}: {files:#?}");
}
