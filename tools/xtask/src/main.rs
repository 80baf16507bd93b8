//! `cargo xtask`: sets up, builds, tests, lints and packages the workspace.
//!
//! Everything uses the release profile: the tests run the release build, and a second profile would
//! compile every dependency again.

#[cfg(feature = "bindings")]
mod bindings;
mod copyright;
mod debian;
mod dist;
mod install;
mod packages;
mod parts;
mod tree;
mod workspace;

use std::path::Path;
use std::process::{Command, ExitCode};
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};

const USAGE: &str = "\
usage: cargo xtask COMMAND
  setup                 install the missing Debian packages that plugins and tests need
  build                 build everything whose packages are there
  example NAME          build that, and run examples/NAME.c on 4 PEs
  install --prefix DIR  build that, and install it in DIR
  dist [--partial]      make a tarball and Debian packages in target/dist; with --partial, even
                        if some plugins cannot be built
  test [ARG...]         set up, build and run the tests; the arguments go to `cargo test`
  lint                  run rustfmt, clippy and shellcheck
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
    let install = |prefix: &str| {
        ensure!(!prefix.is_empty(), "--prefix needs a directory");
        // As in `--prefix=~/oxshmem`.
        let is_unexpanded = prefix.starts_with('~');
        ensure!(!is_unexpanded, "the shell left ~ in {prefix}; write $HOME");
        install::install(&started_in.join(prefix))
    };
    match arguments {
        ["setup"] => packages::install_missing(),
        ["build"] => build(),
        ["example", name] => example(name),
        ["install", "--prefix", prefix] => install(prefix),
        ["install", option] if let Some(prefix) = option.strip_prefix("--prefix=") => {
            install(prefix)
        }
        ["dist"] => dist::dist(false),
        ["dist", "--partial"] => dist::dist(true),
        ["test", rest @ ..] => test(rest),
        ["lint"] => lint(),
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

fn build() -> Result<()> {
    run(cargo("build").args(buildable()))
}

fn example(name: &str) -> Result<()> {
    let source = format!("examples/{name}.c");
    ensure!(
        Path::new(&source).exists(),
        "there is no {source}: try heat"
    );
    build()?;
    let workspace = workspace::Workspace::read()?;
    let (tool, program) = (
        |name| Command::new(workspace.built(name)),
        workspace.built("example"),
    );
    run(tool("oshcc")
        .args(["-O2", &source, "-lm", "-o"])
        .arg(&program))?;
    run(tool("oshrun").args(["-n", "4"]).arg(&program))
}

/// Cargo's arguments for all that can be built here. Says what cannot.
fn buildable() -> Vec<&'static str> {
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

fn test(arguments: &[&str]) -> Result<()> {
    if let Err(error) = packages::install_missing() {
        eprintln!("xtask: {error:#}\nxtask: going on; the tests that need them will fail");
    }
    let buildable = buildable();
    run(cargo("build").args(&buildable))?;
    run(cargo("test")
        .args(&buildable)
        .arg("--no-fail-fast")
        .args(arguments))
}

/// Runs every check, so that one pass shows all that is wrong.
fn lint() -> Result<()> {
    let format = run(cargo("fmt").args(["--all", "--check"]));
    let shell = shell_scripts().and_then(|scripts| run(Command::new("shellcheck").args(scripts)));
    let strict = ["--all-targets", "--", "-D", "warnings"];
    let clippy = run(cargo("clippy").args(buildable()).args(strict));
    let example = lint_example(&strict);
    format.and(shell).and(clippy).and(example)
}

/// The example plugin is a workspace of its own.
fn lint_example(strict: &[&str]) -> Result<()> {
    let example = ["--manifest-path", "examples/plugin/Cargo.toml"];
    let apart = ["--locked", "--target-dir", "target/example-plugin"];
    let format = run(cargo("fmt").args(example).arg("--check"));
    format.and(run(cargo("clippy").args(example).args(apart).args(strict)))
}

fn shell_scripts() -> Result<Vec<String>> {
    let files = [
        "ls-files",
        "-z",
        "--cached",
        "--others",
        "--exclude-standard",
    ];
    let files = output(Command::new("git").args(files))?;
    let is_script = |path: &&str| {
        let text = fs::read_to_string(path).unwrap_or_default();
        let first_line = text.lines().next().unwrap_or_default();
        path.ends_with(".sh") || first_line.starts_with("#!") && first_line.ends_with("sh")
    };
    Ok(files
        .split('\0')
        .filter(is_script)
        .map(String::from)
        .collect())
}

fn cargo(subcommand: &str) -> Command {
    let mut command = Command::new(env!("CARGO"));
    command.arg(subcommand);
    // `cargo run` describes xtask in these. Build scripts that watch them would see a change from
    // a plain `cargo build`, and run again.
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            command.env_remove(&name);
        }
    }
    command
}

fn run(command: &mut Command) -> Result<()> {
    let status = command.status().with_context(|| cannot_run(command))?;
    ensure!(status.success(), "`{}` failed ({status})", words(command));
    Ok(())
}

fn output(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| cannot_run(command))?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success(),
        "`{}` failed: {complaint}",
        words(command)
    );
    Ok(String::from_utf8(output.stdout)?)
}

fn cannot_run(command: &Command) -> String {
    format!("cannot run {}", command.get_program().display())
}

fn words(command: &Command) -> String {
    let words = std::iter::once(command.get_program()).chain(command.get_args());
    Vec::from_iter(words.map(|word| word.to_string_lossy())).join(" ")
}
