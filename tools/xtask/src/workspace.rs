//! Building the workspace, and what Cargo knows of it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::command::{cargo, output, run};
use crate::packages;

pub struct Workspace {
    pub target: PathBuf,
    /// The crates from a registry, by `NAME vVERSION`.
    foreign: BTreeMap<String, Crate>,
}

pub struct Crate {
    pub name: String,
    pub version: String,
    pub licence: String,
    pub directory: PathBuf,
}

impl Workspace {
    pub fn read() -> Result<Self> {
        let options = ["--format-version=1", "--filter-platform=host-tuple"];
        let metadata: Value = serde_json::from_str(&output(cargo("metadata").args(options))?)?;
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let packages = metadata["packages"].as_array();
        let foreign = packages
            .context("`cargo metadata` lists no packages")?
            .iter()
            .filter(|package| !package["source"].is_null())
            .map(|package| Crate {
                name: text(&package["name"]),
                version: text(&package["version"]),
                licence: text(&package["license"]),
                directory: PathBuf::from(text(&package["manifest_path"])).with_file_name(""),
            })
            .map(|it| (format!("{} v{}", it.name, it.version), it));
        Ok(Self {
            target: text(&metadata["target_directory"]).into(),
            foreign: foreign.collect(),
        })
    }

    /// A product of the release build.
    pub fn built(&self, name: &str) -> PathBuf {
        self.target.join("release").join(name)
    }

    /// Other people's crates that are compiled into these of ours.
    pub fn linked_into(&self, crates: &[&str]) -> Result<Vec<&Crate>> {
        let mut tree = cargo("tree");
        tree.args(["--edges=normal,no-proc-macro", "--prefix=none"]);
        tree.args(crates.iter().map(|name| format!("--package={name}")));
        let tree = output(&mut tree)?;
        let is_linked = |label: &str| tree.lines().any(|line| line == label);
        let linked = self.foreign.iter().filter(|(label, _)| is_linked(label));
        Ok(linked.map(|(_, it)| it).collect())
    }
}

pub fn build() -> Result<()> {
    run(cargo("build").args(buildable()))
}

/// Cargo's arguments for all that can be built here. Says what cannot.
pub fn buildable() -> Vec<&'static str> {
    let mut arguments = vec!["--release", "--workspace"];
    for (plugin, missing) in packages::unbuildable() {
        let missing = missing.join(", ");
        eprintln!(
            "xtask: leaving out {plugin}, which needs Debian's {missing}; if their equivalents \
             are here, name it in {}",
            packages::BUILD_ALSO
        );
        arguments.extend(["--exclude", plugin]);
    }
    arguments
}
