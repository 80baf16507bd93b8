//! The file in which a user describes other libraries.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, ensure};
use serde::Deserialize;

/// The names of the other columns, which no peer may have.
pub const OURS: &str = "oxshmem";
pub const RUST: &str = "rust";
pub const FLOOR: &str = "floor";

pub type Environment = BTreeMap<String, String>;

/// A command, split as a shell would split it and not expanded.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Words(pub Vec<String>);

impl TryFrom<String> for Words {
    type Error = &'static str;

    fn try_from(line: String) -> Result<Self, Self::Error> {
        let words = shlex::split(&line).filter(|words| !words.is_empty());
        words
            .map(Self)
            .ok_or("expected a command, with its quotes closed")
    }
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Peer {
    pub name: String,
    pub compiler: Words,
    pub launcher: Words,
    #[serde(default)]
    pub env: Environment,
    #[serde(default)]
    pub crowded_env: Environment,
    pub ucx_env: Option<Environment>,
    mpi: Option<bool>,
}

impl Peer {
    /// Headers cannot tell: Open MPI's two wrappers each find both `mpi.h` and `shmem.h`.
    pub fn is_mpi(&self) -> bool {
        let wrapper = Path::new(&self.compiler.0[0])
            .file_name()
            .unwrap_or_default();
        self.mpi
            .unwrap_or(wrapper.as_encoded_bytes().starts_with(b"mpi"))
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    peer: Vec<Peer>,
}

pub fn parse(text: &str) -> Result<Vec<Peer>> {
    let peers = toml::from_str::<File>(text)?.peer;
    let mut names = vec![OURS, RUST, FLOOR];
    for Peer { name, launcher, .. } in &peers {
        ensure!(
            !names.contains(&name.as_str()),
            "the name `{name}` is taken: choose another"
        );
        ensure!(
            launcher.0.iter().any(|word| word.contains("{n}")),
            "the launcher of `{name}` needs {{n}} where the number of PEs goes"
        );
        names.push(name);
    }
    Ok(peers)
}

#[cfg(test)]
mod tests {
    use super::*;

    const ONE: &str =
        "[[peer]]\r\nname = 'a'\r\ncompiler = '\"/my dir/cc\" -g'\r\nlauncher = 'run -n {n}'\r\n";

    #[test]
    fn the_example_file_is_valid() {
        let peers = parse(include_str!("../peers.example.toml")).unwrap();
        let networked: Vec<_> = peers.iter().map(|peer| peer.ucx_env.is_some()).collect();
        assert_eq!(networked, [true, true, false, true, true]);
    }

    #[test]
    fn a_peer_is_mpi_by_its_compilers_name_unless_it_says() {
        for (compiler, said, is_mpi) in [
            ("/bin/mpicc.mpich", "", true),
            ("/mpi/oshcc", "", false),
            ("cc", "mpi = true", true),
            ("mpicc", "mpi = false", false),
        ] {
            let text = ONE.replace("/my dir/cc", compiler) + said;
            assert_eq!(parse(&text).unwrap()[0].is_mpi(), is_mpi, "{text}");
        }
    }

    #[test]
    fn quoted_words_stay_whole() {
        assert_eq!(parse(ONE).unwrap()[0].compiler.0, ["/my dir/cc", "-g"]);
    }

    #[test]
    fn mistakes_are_named() {
        for (text, expected) in [
            (ONE.repeat(2), "`a` is taken"),
            (ONE.replace("'a'", "'floor'"), "`floor` is taken"),
            (ONE.replace("{n}", "2"), "needs {n}"),
            (ONE.replace("cc\"", "cc"), "quotes closed"),
            (
                ONE.replace("launcher", "lancher"),
                "unknown field `lancher`",
            ),
        ] {
            let message = parse(&text).unwrap_err().to_string();
            assert!(message.contains(expected), "{message}");
        }
    }
}
