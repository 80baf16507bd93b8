//! The checks of form: rustfmt, clippy, shellcheck, ruff and mypy.

use std::fs;
use std::process::Command;

use anyhow::Result;

use crate::command::{cargo, output, run};
use crate::packages::place_of;
use crate::workspace::buildable;

const WORKSPACES_APART: [&str; 2] = ["examples/plugin", "fuzz"];
/// They are in no package. Their tests compile them with clippy.
const KEPT: [&str; 2] = ["tests/released/program.rs", "tests/released/names.rs"];

/// Runs every check, so that one pass shows all that is wrong.
pub fn lint() -> Result<()> {
    let format = run(cargo("fmt").args(["--all", "--check"]));
    let shell = shell_scripts().and_then(|scripts| run(Command::new("shellcheck").args(scripts)));
    let strict = ["--all-targets", "--", "-D", "warnings"];
    let clippy = run(cargo("clippy").args(buildable()).args(strict));
    let kept = run(Command::new("rustfmt")
        .args(["--edition=2024", "--check"])
        .args(KEPT));
    let apart = WORKSPACES_APART.map(|folder| lint_apart(folder, &strict));
    Result::from_iter(
        [format, shell, clippy, kept, lint_python()]
            .into_iter()
            .chain(apart),
    )
}

fn lint_python() -> Result<()> {
    let tools = place_of("python").join("bin");
    if !tools.exists() {
        eprintln!(
            "xtask: ruff and mypy are skipped; `cargo xtask setup` installs them by micromamba"
        );
        return Ok(());
    }
    let lint = |tool, arguments: &[&str]| run(Command::new(tools.join(tool)).args(arguments));
    Result::from_iter([
        lint("ruff", &["format", "--check"]),
        lint("ruff", &["check"]),
        lint("mypy", &[]),
    ])
}

fn lint_apart(folder: &str, strict: &[&str]) -> Result<()> {
    let manifest = ["--manifest-path", &format!("{folder}/Cargo.toml")];
    let apart = ["--locked", "--target-dir", "target/example-plugin"];
    let format = run(cargo("fmt").args(manifest).args(["--all", "--check"]));
    format.and(run(cargo("clippy").args(manifest).args(apart).args(strict)))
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
