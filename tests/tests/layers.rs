//! The structure of `runtime/src` that docs/architecture.md describes.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use oxshmem_tests::repository;
use proc_macro2::{TokenStream, TokenTree};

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

/// Each file of a layer, with what it imports from outside that.
fn imports_of(layer: &str) -> impl Iterator<Item = (PathBuf, String)> {
    let root = repository().join("runtime/src");
    sources(&root.join(layer))
        .into_iter()
        .flat_map(move |file| {
            let parts = file.strip_prefix(&root).unwrap().iter().count();
            let (depth, mut found) = (
                parts - usize::from(file.ends_with("mod.rs")),
                BTreeSet::new(),
            );
            imports(tokens(&file), depth, &mut found);
            found.remove(layer);
            found.into_iter().map(move |name| (file.clone(), name))
        })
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
