//! The public crates, as the `public-api` crate lists them from rustdoc's JSON.

use std::path::Path;

use oxshmem_tests::Shell;
use serde_json::Value;

use crate::BUILD;
use crate::list::{Facts, assert_as_listed};

/// Auto traits that follow from private fields, and that we do not promise.
const INCIDENTAL: [&str; 4] = ["Freeze for ", "Unpin for ", "UnwindSafe for ", "Structural"];

/// The artifact of a package's library that the build linked, not one that a build script used.
fn library_of(package: &Value) -> &'static Value {
    let is_it = |message: &&Value| match message["target"]["kind"][0].as_str() {
        _ if message["package_id"] != *package => false,
        Some("lib") => message["profile"]["opt_level"] != "0",
        kind => kind == Some("proc-macro"),
    };
    BUILD.iter().find(is_it).expect("a built library")
}

fn text(value: &Value) -> &str {
    value.as_str().expect("a string from Cargo")
}

fn find<'a>(list: &'a Value, field: &str, wanted: &Value) -> &'a Value {
    let mut items = list.as_array().into_iter().flatten();
    items.find(|it| it[field] == *wanted).expect("a package")
}

/// Runs rustdoc on the libraries that are already built. Under `cargo doc`, the variable that lets a
/// stable rustdoc write JSON would have every dependency compiled again.
fn document(shell: &Shell, metadata: &Value, name: &str) {
    let package = find(&metadata["packages"], "name", &name.into());
    let own = library_of(&package["id"]);
    let mut arguments = vec![
        text(&own["target"]["src_path"]).to_owned(),
        format!("--crate-name={}", text(&own["target"]["name"])),
        format!("--edition={}", text(&package["edition"])),
    ];
    let node = find(&metadata["resolve"]["nodes"], "id", &package["id"]);
    for dependency in node["deps"].as_array().unwrap() {
        let mut kinds = dependency["dep_kinds"].as_array().into_iter().flatten();
        if kinds.any(|it| it["kind"].is_null()) {
            let file = text(&library_of(&dependency["pkg"])["filenames"][0]);
            arguments.push(format!("--extern={}={file}", text(&dependency["name"])));
        }
    }
    let libraries = Path::new(text(&metadata["target_directory"])).join("release/deps");
    arguments.push(format!("-Ldependency={}", libraries.display()));
    let script = r#"rustdoc -D warnings -Z unstable-options --output-format json -o "$HOME" "$@""#;
    let process = shell.script_with_cargo(script).args(["rustdoc"]);
    let process = process.args(arguments).env("RUSTC_BOOTSTRAP", "1");
    let process = process.env("CARGO_PKG_NAME", name);
    let process = process.env("CARGO_PKG_VERSION", text(&package["version"]));
    let folder = Path::new(text(&package["manifest_path"])).parent().unwrap();
    let process = process.env("CARGO_MANIFEST_DIR", folder);
    process.run().assert_success();
}

#[test]
fn public_crates() {
    let shell = Shell::default();
    let script = "cargo metadata --format-version 1 --filter-platform host-tuple";
    let metadata = shell.script_with_cargo(script).run().assert_success();
    let metadata = serde_json::from_str(&metadata.stdout).unwrap();
    let mut facts = Facts::new();
    for name in [
        "oxshmem",
        "oxshmem-framework",
        "oxshmem-params",
        "oxshmem-abi",
    ] {
        document(&shell, &metadata, name);
        let json = shell.path(format!("{}.json", name.replace('-', "_")));
        let api = public_api::Builder::from_rustdoc_json(json)
            .omit_blanket_impls(true)
            .include_function_parameter_names(false)
            .build()
            .expect("JSON that this release of public-api reads");
        facts.extend(api.items().map(ToString::to_string));
    }
    facts.retain(|fact| !fact.contains(" !") && !INCIDENTAL.iter().any(|it| fact.contains(it)));
    assert_as_listed("rust", &facts);
}
