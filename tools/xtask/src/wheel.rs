//! The Python wheel. pip builds it by `pyproject.toml`, whose hook comes back here for the compiled files.

use std::path::Path;
use std::process::Command;

use anyhow::Result;

use crate::command::run;
use crate::copyright;
use crate::install::build_parts;
use crate::packages::place_of;
use crate::parts::{BASE, Part};
use crate::tree::{Node, read};
use crate::workspace::Workspace;

pub fn wheel() -> Result<()> {
    let pip = "-m pip wheel --quiet --no-deps . --wheel-dir".split(' ');
    run(Command::new("python3").args(pip).arg(place_of("dist")))?;
    eprintln!("xtask: the wheel is in {}", place_of("dist").display());
    Ok(())
}

/// Lays out what goes beside the package's Python files. That directory then serves as a prefix.
pub fn stage(directory: &Path) -> Result<()> {
    let workspace = Workspace::read()?;
    for (part, mut tree) in build_parts(&workspace, "lib")? {
        if part.name == BASE.name {
            tree.0.clear();
            tree.copy("_native.abi3.so", workspace.built("liboxshmem_python.so"))?;
            for command in ["oshrun", "oshinfo", "oshtrace"] {
                tree.add(
                    format!("bin/{command}"),
                    Node::Program(read(&workspace.built(command))?),
                );
            }
            let terms = copyright::of(
                &Part {
                    crates: &["oxshmem-python", "oxshmem-tools"],
                    ..BASE
                },
                &workspace,
            )?;
            tree.add("share/doc/oxshmem/copyright", Node::Data(terms.into()));
        }
        tree.write(directory)?;
    }
    Ok(())
}
