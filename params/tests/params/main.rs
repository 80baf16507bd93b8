//! Parameters as a user meets them: values, files and their precedence.

mod files;
mod precedence;
mod values;

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use oxshmem_params::{
    ByteSize, Error, Naming, Parameter, Params, Ranged, Report, Settings, Sources, enumeration,
    params,
};
use proptest::test_runner::{Config, RngSeed};
use tempfile::TempDir;

const NAMING: Naming = Naming {
    env_prefix: "APP_",
    system_dir: "etc",
    user_dir: "dot",
    file_stem: "params",
    base: "base",
    foreign_owner: "Other",
    foreign_groups: &["btl"],
};

enumeration! {
    enum Mode { Auto = "auto", On = "on", Off = "off" }
}

params! {
    struct Net {
        /// Queue depth.
        depth: Ranged<1, 4096> = "256", level = 6, synonyms = ["queue"], deprecated = ["length"];
        /// A switch.
        fast: bool = "false", level = 1;
        /// A size.
        chunk: ByteSize = "1M", level = 4;
        /// A time.
        patience: Duration = "1s", level = 4;
        /// A choice.
        mode: Mode = "auto", level = 2;
        /// A list.
        devices: Vec<String> = "", level = 2;
        /// A path.
        log: PathBuf = "", level = 9;
    }
}

fn seeded() -> Config {
    Config {
        rng_seed: RngSeed::Fixed(16),
        failure_persistence: None,
        ..Config::default()
    }
}

/// A prefix and a home directory, both in one scratch directory.
struct Site {
    root: TempDir,
    sources: Sources,
}

impl Site {
    fn new() -> Self {
        let root = TempDir::new().unwrap();
        let sources = Sources {
            prefix: Some(root.path().into()),
            home: Some(root.path().into()),
            ..Sources::default()
        };
        Self { root, sources }
    }

    fn with_tune_file(name: &str, contents: impl AsRef<[u8]>) -> Self {
        let mut site = Self::new();
        site.sources.tune.push(site.write(name, contents));
        site
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.root.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        path
    }

    fn set(&mut self, name: &str, value: &str) {
        self.sources.command_line.push((name.into(), value.into()));
    }

    fn load(&self) -> Result<(Settings, Report), Error> {
        let settings = Settings::load(&NAMING, &self.sources)?;
        let net = Net::DECLARATIONS.iter().map(|d| Parameter::new("net", d));
        let files = Parameter::new(NAMING.base, &oxshmem_params::PARAM_FILES);
        let parameters: Vec<_> = net.chain([files]).collect();
        let report = settings.check(&Vec::from_iter(&parameters))?;
        Ok((settings, report))
    }

    fn net(&self) -> Net {
        self.load().unwrap().0.read("net").unwrap()
    }

    fn warnings(&self) -> Vec<String> {
        self.load().unwrap().1.warnings
    }

    #[track_caller]
    fn assert_refused(&self, words: &[&str]) {
        assert_says(&self.load().unwrap_err().to_string(), words);
    }

    #[track_caller]
    fn assert_one_warning(&self, words: &[&str]) {
        let warnings = self.warnings();
        assert_eq!(warnings.len(), 1, "{warnings:?}");
        assert_says(&warnings[0], words);
    }
}

#[track_caller]
fn assert_says(message: &str, words: &[&str]) {
    let says_all = words.iter().all(|word| message.contains(word));
    assert!(says_all, "{message:?} lacks one of {words:?}");
}
