//! A part as a Debian package.
//!
//! Open MPI owns `/usr/bin/oshrun` and more, so the prefix is a directory of our own, and the
//! system's directories get only names that are free.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::command::{output, run};
use crate::install::{SONAME, VERSION, WRAPPERS, add_manual, commands, pkg_config};
use crate::parts::{BASE, Part};
use crate::tree::{Node, Tree};
use crate::workspace::Workspace;

const PREFIX: &str = "usr/lib/oxshmem";

pub fn package(
    part: &Part,
    files: Tree,
    workspace: &Workspace,
    staging: &Path,
    out: &Path,
) -> Result<()> {
    let root = staging.join(part.name);
    let mut tree = Tree::default();
    for (path, node) in files.0 {
        tree.add(place_of(&path), node);
    }
    if part.name == BASE.name {
        add_to_system(&mut tree, workspace)?;
    }
    tree.write(&root)?;
    if part.name == BASE.name {
        let pages = root.join("usr/share/man");
        run(Command::new("gzip").arg("-9nr").arg(pages))?;
    }
    control(part, &tree, &root)?.write(&root.join("DEBIAN"))?;
    let options = ["--root-owner-group", "-Zgzip", "--build"];
    output(Command::new("dpkg-deb").args(options).args([&root, out])).map(drop)
}

fn place_of(path: &Path) -> PathBuf {
    if path.starts_with("etc") {
        path.to_owned()
    } else if path.starts_with("share/doc") {
        Path::new("usr").join(path)
    } else {
        Path::new(PREFIX).join(path)
    }
}

/// What lets the prefix be used with no variable set.
fn add_to_system(tree: &mut Tree, workspace: &Workspace) -> Result<()> {
    let link = |target: &str| Node::Link(target.into());
    tree.add(format!("{PREFIX}/etc/oxshmem"), link("/etc/oxshmem"));
    let cmake = link("../oxshmem/lib/cmake/oxshmem");
    tree.add("usr/lib/cmake/oxshmem", cmake);
    // For programs that have no run path, such as those that CMake has installed.
    let library = link(&format!("oxshmem/lib/{SONAME}"));
    tree.add(format!("usr/lib/{SONAME}"), library);
    let flags = pkg_config(&format!("/{PREFIX}"), "lib");
    tree.add("usr/lib/pkgconfig/oxshmem.pc", flags);

    let mut manual = Tree::default();
    for command in commands() {
        // Open MPI has these, so they get a suffix, as Debian's `mpicc.mpich` has.
        let name = match WRAPPERS.contains(&command) || command == "oshrun" {
            true => format!("{command}.oxshmem"),
            false => command.to_owned(),
        };
        let program = link(&format!("../lib/oxshmem/bin/{command}"));
        tree.add(format!("usr/bin/{name}"), program);
        add_manual(&mut manual, workspace, command, &name)?;
    }
    for (path, node) in manual.0 {
        let path = match path.strip_prefix("share/zsh/site-functions") {
            Ok(name) => Path::new("usr/share/zsh/vendor-completions").join(name),
            Err(_) => Path::new("usr").join(path),
        };
        tree.add(path, node);
    }
    Ok(())
}

fn control(part: &Part, tree: &Tree, root: &Path) -> Result<Tree> {
    let Part {
        name,
        summary,
        relations,
        ..
    } = part;
    let architecture = output(Command::new("dpkg").arg("--print-architecture"))?;
    let (architecture, size) = (architecture.trim(), tree.bytes().div_ceil(1024));
    let ours = part.needs.iter().map(|it| format!("{it} (= {VERSION})"));
    let depends = Vec::from_iter(ours.chain([libraries(tree, root)?])).join(", ");
    let fields = format!(
        "Package: {name}\n\
         Version: {VERSION}\n\
         Architecture: {architecture}\n\
         Maintainer: The oxshmem developers\n\
         Installed-Size: {size}\n\
         Depends: {depends}\n\
         {relations}\
         Section: devel\n\
         Priority: optional\n\
         Description: OpenSHMEM 1.6 runtime: {summary}\n \
         oxshmem is installed in /{PREFIX}. Put its bin directory first on\n \
         PATH, or run oshcc.oxshmem and oshrun.oxshmem.\n"
    );
    let mut control = Tree::default();
    control.add("control", Node::Data(fields.into()));
    let is_setting = |(_, node): &&(_, Node)| matches!(node, Node::Setting(_));
    let settings = tree.0.iter().filter(is_setting);
    let settings = String::from_iter(settings.map(|(path, _)| format!("/{}\n", path.display())));
    if !settings.is_empty() {
        control.add("conffiles", Node::Data(settings.into()));
    }
    Ok(control)
}

/// The packages of the libraries that the tree is linked to.
fn libraries(tree: &Tree, root: &Path) -> Result<String> {
    let linked = tree.0.iter().filter(|(_, node)| {
        matches!(node, Node::Program(bytes) | Node::Data(bytes) if bytes.starts_with(b"\x7fELF"))
    });
    // The tool runs only in a source package, but needs nothing from it.
    let (source, mut stub) = (root.with_file_name("source"), Tree::default());
    stub.add("debian/control", Node::Data(Vec::new()));
    stub.write(&source)?;
    let mut tool = Command::new("dpkg-shlibdeps");
    tool.current_dir(source).arg("-O");
    let field = output(tool.args(linked.map(|(path, _)| root.join(path))))
        .context("dpkg-dev's tool did not list its libraries")?;
    Ok(field.trim().trim_start_matches("shlibs:Depends=").into())
}
