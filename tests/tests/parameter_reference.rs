//! Keeps `docs/parameter-reference.md` true to the declarations.

use std::collections::BTreeMap;
use std::{env, fs};

use oxshmem_tests::{Process, built, repository};
use serde_json::Value;

const UPDATE: &str = "UPDATE_REFERENCE=1 cargo xtask test --test parameter_reference";

const COLUMNS: &str =
    "\n| parameter | default | takes | level | meaning |\n|---|---|---|---|---|\n";

fn introduction() -> String {
    format!(
        "# Parameter reference\n\n\
         [Parameters](parameters.md) says how to set these, and `oshinfo --all` shows their \
         current values.\n\n\
         This page is generated from the declarations. After `cargo xtask build`, \
         `{UPDATE}` rewrites it.\n"
    )
}

fn row(parameter: &Value) -> String {
    let text = |field| parameter[field].as_str().unwrap().replace('|', "\\|");
    let mut meaning = text("help");
    for (label, field) in [
        ("Synonym", "synonyms"),
        ("Deprecated name", "deprecated_names"),
    ] {
        for name in parameter[field].as_array().unwrap() {
            meaning += &format!(" {label}: `{}`.", name.as_str().unwrap());
        }
    }
    let default = match text("default").as_str() {
        "" => "empty".to_owned(),
        default => format!("`{default}`"),
    };
    // The page on parameters gives each type's syntax once.
    let takes = match text("type").as_str() {
        "int" | "enum" => text("expects"),
        name => name.to_owned(),
    };
    let (name, level) = (text("name"), &parameter["level"]);
    format!("| `{name}` | {default} | {takes} | {level} | {meaning} |\n")
}

#[test]
fn the_reference_is_current() {
    let oshinfo = Process::new(built("oshinfo")).args(["--all", "--json"]);
    let report: Value = serde_json::from_str(&oshinfo.run().assert_success().stdout).unwrap();
    let mut sections = BTreeMap::new();
    for parameter in report["parameters"].as_array().unwrap() {
        let title = ["framework", "component"].map(|field| parameter[field].as_str().unwrap());
        let title = title.join(" ").replace(" base", "");
        let section = sections.entry(title).or_insert_with(|| COLUMNS.to_owned());
        *section += &row(parameter);
    }

    // A plugin that is not built on this machine keeps its section.
    let path = repository().join("docs/parameter-reference.md");
    let page = fs::read_to_string(&path).unwrap_or_default();
    for (title, table) in page
        .split("\n## ")
        .skip(1)
        .filter_map(|s| s.split_once('\n'))
    {
        sections.entry(title.to_owned()).or_insert(table.to_owned());
    }
    let mut current = introduction();
    current.extend(
        sections
            .iter()
            .map(|(title, table)| format!("\n## {title}\n{table}")),
    );

    if env::var_os("UPDATE_REFERENCE").is_some() {
        fs::write(path, current).unwrap();
    } else {
        let stale = current.lines().find(|line| !page.contains(line));
        assert!(
            page == current,
            "the reference is out of date ({stale:?}): run\n{UPDATE}"
        );
    }
}
