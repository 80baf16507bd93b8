//! `cargo xtask`: sets up, builds, tests, lints and packages the workspace.
//!
//! Everything uses the release profile: the tests run the release build, and a second profile would
//! compile every dependency again.

#[cfg(feature = "bindings")]
mod bindings;
mod command;
mod copyright;
mod debian;
mod dist;
mod install;
mod kernels;
mod lint;
mod packages;
mod parts;
mod tree;
mod wheel;
mod workspace;

use std::env;
use std::path::Path;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, bail, ensure};

use crate::command::{cargo, run};
use crate::workspace::{Workspace, build, buildable};

const USAGE: &str = "\
usage: cargo xtask COMMAND
  setup                 install the missing Debian packages that plugins and tests need
  build                 build everything whose packages are there
  example NAME          build that, and run examples/NAME.c on 4 PEs
  install --prefix DIR [--libdir DIR] [--without PLUGIN,...]
                        build that, and install it in DIR, under $DESTDIR if that is set
  dist [--partial]      make a tarball and Debian packages in target/dist; with --partial, even
                        if some plugins cannot be built
  wheel                 make the Python wheel in target/dist
  test [ARG...]         set up, build and run the tests; the arguments go to `cargo test`
  lint                  run the formatters, linters and mypy, and check that the PTX is current
  kernels               regenerate the checked-in PTX, after a change to the device headers
  bindings [NAME...]    regenerate the checked-in bindings to C libraries";

fn main() -> ExitCode {
    let arguments: Vec<_> = env::args().skip(1).collect();
    let arguments: Vec<_> = arguments.iter().map(String::as_str).collect();
    match task(&arguments) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("xtask: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn task(arguments: &[&str]) -> Result<()> {
    let started_in = env::current_dir()?;
    env::set_current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("../.."))?;
    match arguments {
        ["setup"] => packages::install_missing(),
        ["build"] => build(),
        ["example", name] => example(name),
        ["install", options @ ..] => install(&started_in, options),
        ["dist"] => dist::dist(false),
        ["dist", "--partial"] => dist::dist(true),
        ["wheel"] => wheel::wheel(),
        ["wheel", "--stage", directory] => wheel::stage(&started_in.join(directory)),
        ["test", rest @ ..] => test(rest),
        ["lint"] => lint::lint().and(kernels::check()),
        ["kernels"] => kernels::regenerate(),
        #[cfg(feature = "bindings")]
        ["bindings", names @ ..] => bindings::regenerate(names),
        // bindgen is compiled only for those who need it.
        #[cfg(not(feature = "bindings"))]
        ["bindings", ..] => run(cargo("run")
            .args(["--package", "xtask", "--features", "bindings", "--"])
            .args(arguments)),
        ["help" | "--help" | "-h"] => {
            println!("{USAGE}");
            Ok(())
        }
        _ => bail!("{USAGE}"),
    }
}

fn install(started_in: &Path, options: &[&str]) -> Result<()> {
    let (mut prefix, mut without, mut words) = (None, Vec::new(), options.iter().copied());
    let mut libdir = "lib";
    while let Some(word) = words.next() {
        match word.split_once('=').or_else(|| Some((word, words.next()?))) {
            Some(("--prefix", value)) => prefix = Some(value),
            Some(("--libdir", value)) => libdir = value,
            Some(("--without", names)) => without.extend(names.split(',')),
            _ => bail!("{USAGE}"),
        }
    }
    let prefix = prefix.context(USAGE)?;
    ensure!(!prefix.is_empty(), "--prefix needs a directory");
    // As in `--prefix=~/oxshmem`.
    ensure!(
        !prefix.starts_with('~'),
        "the shell left ~ in {prefix}; write $HOME"
    );
    install::install(started_in, prefix, libdir, &without)
}

fn example(name: &str) -> Result<()> {
    let source = format!("examples/{name}.c");
    ensure!(
        Path::new(&source).exists(),
        "there is no {source}: try heat"
    );
    build()?;
    let workspace = Workspace::read()?;
    let (tool, program) = (
        |name| Command::new(workspace.built(name)),
        workspace.built("example"),
    );
    run(tool("oshcc")
        .args(["-O2", &source, "-lm", "-o"])
        .arg(&program))?;
    run(tool("oshrun").args(["-n", "4"]).arg(&program))
}

fn test(arguments: &[&str]) -> Result<()> {
    if let Err(error) = packages::install_missing() {
        eprintln!("xtask: {error:#}\nxtask: going on; the tests that need them will fail");
    }
    let buildable = buildable();
    // The tests' plugins are examples, which `cargo test --test NAME` would leave as they are.
    run(cargo("build")
        .args(&buildable)
        .args(["--lib", "--bins", "--examples"]))?;
    run(cargo("test")
        .args(&buildable)
        .arg("--no-fail-fast")
        .args(arguments))
}
