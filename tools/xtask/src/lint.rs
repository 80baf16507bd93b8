//! The checks of form: rustfmt, clippy and shellcheck.

use std::fs;
use std::process::Command;

use anyhow::Result;

use crate::command::{cargo, output, run};
use crate::workspace::buildable;

/// Runs every check, so that one pass shows all that is wrong.
pub fn lint() -> Result<()> {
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
