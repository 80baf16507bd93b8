//! What goes where in a prefix. No file names the prefix, so that it can be moved.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

use crate::command::output;
use crate::parts::{BASE, PLUGINS, Part};
use crate::tree::{Node, Tree, check_writable, names_in, read};
use crate::workspace::{Workspace, build};
use crate::{copyright, packages};

pub const VERSION: &str = env!("CARGO_PKG_VERSION");
/// As `runtime/c/build.rs` has it.
pub const SONAME: &str = "liboxshmem.so.1";
include!("../../../framework/src/discovery/library_dirs.rs");
/// They are one program, under its own name first.
pub const WRAPPERS: [&str; 5] = ["oshcc", "oshc++", "oshcxx", "oshCC", "oshfort"];

pub fn commands() -> impl Iterator<Item = &'static str> {
    WRAPPERS
        .into_iter()
        .chain(["oshrun", "oshinfo", "oshtrace", "oshbench"])
}

/// `without` names plugins' parts, as in `ucx`.
pub fn install(started_in: &Path, prefix: &str, libdir: &str, without: &[&str]) -> Result<()> {
    let short = |part: &Part| part.name.trim_start_matches("oxshmem-");
    let known = Vec::from_iter(PLUGINS.iter().map(short));
    for name in without {
        ensure!(
            known.contains(name),
            "--without: {name:?} is not one of {}",
            known.join(", ")
        );
    }
    let prefix = started_in.join(prefix);
    let libdir = Path::new(libdir)
        .strip_prefix(&prefix)
        .unwrap_or(libdir.as_ref());
    let Some(&libdir) = LIBRARY_DIRS.iter().find(|it| Path::new(it) == libdir) else {
        bail!(
            "--libdir: {} is none of the prefix's {}, where the commands look",
            libdir.display(),
            LIBRARY_DIRS.join(", ")
        );
    };
    // As packagers stage an installation.
    let prefix = &match std::env::var_os("DESTDIR").filter(|it| !it.is_empty()) {
        Some(stage) => started_in.join(stage).join(prefix.strip_prefix("/")?),
        None => prefix,
    };
    let is_ours = prefix.join(libdir).join(SONAME).exists();
    for file in ["bin/oshcc", "bin/oshrun", "include/shmem.h"].map(|file| prefix.join(file)) {
        ensure!(
            is_ours || file.symlink_metadata().is_err(),
            "{} belongs to another installation; remove that, or choose another prefix",
            file.display()
        );
    }
    // Before the build, which takes minutes.
    check_writable(prefix).with_context(|| {
        let prefix = prefix.display();
        format!("cannot write to {prefix}; make it yours, or install elsewhere and move that")
    })?;
    for (part, tree) in build_parts(&Workspace::read()?, libdir)? {
        if !without.contains(&short(part)) {
            tree.write(prefix)?;
        }
    }
    let bin = prefix.join("bin");
    eprintln!("xtask: installed; put {} on PATH", bin.display());
    Ok(())
}

/// Builds every part that can be built here, and gives the files of each.
pub fn build_parts(workspace: &Workspace, libdir: &str) -> Result<Vec<(&'static Part, Tree)>> {
    build()?;
    let mut parts = vec![(&BASE, base(workspace, libdir)?)];
    // What an earlier build left of the others may be out of date.
    let left_out = packages::unbuildable();
    let is_built = |part: &&Part| !left_out.iter().any(|(name, _)| part.crates.contains(name));
    for part in PLUGINS.iter().filter(is_built) {
        let mut tree = Tree::default();
        for name in part.crates {
            let file = format!("lib{}.so", name.replace('-', "_"));
            tree.copy(format!("{libdir}/oxshmem/{file}"), workspace.built(&file))?;
        }
        parts.push((part, tree));
    }
    for (part, tree) in &mut parts {
        let text = Node::Data(copyright::of(part, workspace)?.into());
        tree.add(format!("share/doc/{}/copyright", part.name), text);
    }
    Ok(parts)
}

fn base(workspace: &Workspace, libdir: &str) -> Result<Tree> {
    let mut tree = Tree::default();
    let up = Vec::from_iter(libdir.split('/').map(|_| "..")).join("/");
    let placed =
        |template: &str| filled(&template.replace("@LIBDIR@", libdir).replace("@UP@", &up));
    // First, since it marks the prefix as ours should the rest fail.
    tree.copy(
        format!("{libdir}/{SONAME}"),
        workspace.built("liboxshmem.so"),
    )?;
    // Build systems look for the other two, and would go on to find another library's.
    for name in ["oxshmem", "oshmem", "sma"] {
        tree.add(format!("{libdir}/lib{name}.so"), Node::Link(SONAME.into()));
    }
    tree.add(format!("{libdir}/oxshmem"), Node::Directory);
    tree.copy("include", "runtime/include")?;
    for command in commands() {
        let node = match command {
            _ if WRAPPERS[1..].contains(&command) => Node::Link("oshcc".into()),
            _ => Node::Program(read(&workspace.built(command))?),
        };
        tree.add(format!("bin/{command}"), node);
        add_manual(&mut tree, workspace, command, command)?;
    }
    // `oshbench` runs it; users do not.
    let rust_kernels = Node::Program(read(&workspace.built("oshbench-rust"))?);
    tree.add("bin/oshbench-rust", rust_kernels);

    tree.add("etc/oxshmem", Node::Directory);
    let settings = Node::Setting(include_bytes!("../files/mca-params.toml").into());
    tree.add("etc/oxshmem/mca-params.toml", settings);

    tree.add(
        format!("{libdir}/pkgconfig/oxshmem.pc"),
        pkg_config(&format!("${{pcfiledir}}/../{up}"), libdir),
    );
    let config = placed(include_str!("../files/oxshmem-config.cmake"));
    tree.add(
        format!("{libdir}/cmake/oxshmem/oxshmem-config.cmake"),
        config,
    );
    let version = filled(include_str!("../files/oxshmem-config-version.cmake"));
    tree.add(
        format!("{libdir}/cmake/oxshmem/oxshmem-config-version.cmake"),
        version,
    );

    tree.add(
        "share/modulefiles/oxshmem",
        placed(include_str!("../files/modulefile")),
    );

    add_nvshmem(&mut tree, libdir)?;
    add_framework(&mut tree)?;

    // As in the checkout, so that the manual's links hold wherever a package puts it.
    let manual = Path::new("share/doc/oxshmem");
    for name in [
        "README.md",
        "CHANGELOG.md",
        "LICENSE-APACHE",
        "LICENSE-MIT",
        "docs",
    ] {
        tree.copy(manual.join(name), name)?;
    }
    tree.copy("share/oxshmem/examples/c-plugin", "examples/c-plugin")?;
    for name in names_in("examples".as_ref())? {
        let example = Path::new("examples").join(name);
        let is_shipped = |ending: &_| ["c", "h", "cu", "py"].iter().any(|it| ending == *it);
        if example.extension().is_some_and(is_shipped) {
            tree.copy(Path::new("share/oxshmem").join(&example), &example)?;
            tree.copy(manual.join(&example), &example)?;
        }
    }
    Ok(tree)
}

/// What serves as `NVSHMEM_HOME`. Its libraries are other names for ours, whose SONAME programs get.
fn add_nvshmem(tree: &mut Tree, libdir: &str) -> Result<()> {
    tree.copy("nvshmem/include", "runtime/nvshmem/include")?;
    for name in ["libnvshmem.so", "libnvshmem_host.so", SONAME] {
        tree.add(
            format!("nvshmem/lib/{name}"),
            Node::Link(format!("../../{libdir}/{SONAME}").into()),
        );
    }
    // The device code is all in the headers.
    tree.add(
        "nvshmem/lib/libnvshmem_device.a",
        Node::Data(b"!<arch>\n".into()),
    );
    for (name, text) in [
        (
            "NVSHMEMConfig",
            include_str!("../files/nvshmem-config.cmake"),
        ),
        (
            "NVSHMEMConfigVersion",
            include_str!("../files/nvshmem-config-version.cmake"),
        ),
    ] {
        tree.add(
            format!("nvshmem/lib/cmake/nvshmem/{name}.cmake"),
            filled(text),
        );
    }
    Ok(())
}

/// The sources that a plugin in Rust is built on, as a workspace.
fn add_framework(tree: &mut Tree) -> Result<()> {
    let root = Path::new("share/oxshmem/rust");
    let members = ["framework", "framework/abi", "params"];
    for path in members
        .iter()
        .flat_map(|it| ["Cargo.toml", "src"].map(|name| Path::new(it).join(name)))
    {
        tree.copy(root.join(&path), &path)?;
    }
    let ours = include_str!("../../../Cargo.toml");
    let inherited = ours.find("[workspace.package]").zip(ours.find("[profile."));
    let (start, end) = inherited.context("Cargo.toml has changed its order")?;
    let manifest = format!(
        "[workspace]\nresolver = \"3\"\nmembers = {members:?}\n\n{}",
        &ours[start..end]
    );
    tree.add(root.join("Cargo.toml"), Node::Data(manifest.into()));
    Ok(())
}

pub fn pkg_config(prefix: &str, libdir: &str) -> Node {
    filled(
        &include_str!("../files/oxshmem.pc")
            .replace("@PREFIX@", prefix)
            .replace("@LIBDIR@", libdir),
    )
}

/// Adds the man page and the completions of `command`, for when it is run as `name`.
pub fn add_manual(tree: &mut Tree, workspace: &Workspace, command: &str, name: &str) -> Result<()> {
    let page = format!("share/man/man1/{name}.1");
    // Nearly all of the wrappers' options are the compiler's.
    if WRAPPERS.contains(&command) {
        tree.add(page, filled(include_str!("../files/oshcc.1")));
        return Ok(());
    }
    for (format, path) in [
        ("man", page),
        ("bash", format!("share/bash-completion/completions/{name}")),
        ("zsh", format!("share/zsh/site-functions/_{name}")),
        (
            "fish",
            format!("share/fish/vendor_completions.d/{name}.fish"),
        ),
    ] {
        let mut tool = Command::new(workspace.built(command));
        let text = output(tool.arg0(name).args(["--generate", format]))?;
        tree.add(path, Node::Data(text.into()));
    }
    Ok(())
}

fn filled(template: &str) -> Node {
    let text = template.replace("@VERSION@", VERSION);
    Node::Data(text.replace("@SONAME@", SONAME).into())
}
