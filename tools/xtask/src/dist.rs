//! A tarball of a whole prefix, and a Debian package of each part.

use std::env::consts::ARCH;
use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail};

use crate::command::run;
use crate::install::{VERSION, build_parts};
use crate::parts::Part;
use crate::tree::{Node, Tree};
use crate::workspace::Workspace;
use crate::{debian, packages};

pub fn dist(may_be_partial: bool) -> Result<()> {
    let left_out = packages::unbuildable().into_iter();
    let lack = |(name, missing): (_, Vec<_>)| format!("{name} needs {}", missing.join(", "));
    let lacks = Vec::from_iter(left_out.map(lack)).join("; ");
    if !may_be_partial && !lacks.is_empty() {
        bail!("{lacks}: install those Debian packages, or give --partial to go without");
    }
    let workspace = Workspace::read()?;
    let parts = build_parts(&workspace, "lib")?;

    let [staging, out] = ["staging", "dist"].map(|name| workspace.target.join(name));
    for directory in [&staging, &out] {
        empty(directory).with_context(|| format!("cannot empty {}", directory.display()))?;
    }
    tarball(&parts, &staging, &out)?;
    for (part, tree) in parts {
        debian::package(part, tree, &workspace, &staging, &out).with_context(|| {
            let (out, name) = (out.display(), part.name);
            format!("the tarball is in {out}, but the Debian package {name} cannot be made")
        })?;
    }
    fs::remove_dir_all(staging)?;
    eprintln!("xtask: the tarball and packages are in {}", out.display());
    if !lacks.is_empty() {
        eprintln!("xtask: they are incomplete: {lacks}");
    }
    Ok(())
}

fn empty(directory: &Path) -> std::io::Result<()> {
    if directory.exists() {
        fs::remove_dir_all(directory)?;
    }
    fs::create_dir_all(directory)
}

fn tarball(parts: &[(&Part, Tree)], staging: &Path, out: &Path) -> Result<()> {
    let top = format!("oxshmem-{VERSION}");
    let nodes = parts.iter().flat_map(|(_, tree)| &tree.0);
    // Unpacking again would replace the admin's.
    let nodes = nodes.filter(|(_, node)| !matches!(node, Node::Setting(_)));
    Tree(nodes.cloned().collect()).write(&staging.join(&top))?;
    run(Command::new("tar")
        .args(["--create", "--gzip", "--sort=name"])
        .args(["--owner=0", "--group=0", "--file"])
        .arg(out.join(format!("{top}-{ARCH}-linux.tar.gz")))
        .arg(top)
        .current_dir(staging))
}
