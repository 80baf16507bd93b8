//! Where a value came from.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

/// A class of sources. A greater layer beats a lesser one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Layer {
    /// The declaration.
    Default,
    /// The installation's file.
    SystemFile,
    /// The file in the home directory, or one that [`PARAM_FILES`](crate::PARAM_FILES) names.
    UserFile,
    /// A file named for this run.
    TuneFile,
    /// An environment variable.
    Environment,
    /// The command line.
    CommandLine,
    /// The installation's file that beats everything.
    OverrideFile,
}

impl fmt::Display for Layer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Default => "default",
            Self::SystemFile => "system file",
            Self::UserFile => "user file",
            Self::TuneFile => "tune file",
            Self::Environment => "environment",
            Self::CommandLine => "command line",
            Self::OverrideFile => "override file",
        })
    }
}

/// The place that set a value.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Source {
    /// Nothing set it.
    Default,
    /// A line of a file.
    File {
        /// The role of the file.
        layer: Layer,
        /// The file.
        path: Arc<Path>,
        /// The line, counted from 1.
        line: usize,
    },
    /// The environment variable of this name.
    Environment(String),
    /// The command line.
    CommandLine,
}

impl Source {
    /// The class of this source, which decides its precedence.
    pub fn layer(&self) -> Layer {
        match self {
            Self::Default => Layer::Default,
            Self::File { layer, .. } => *layer,
            Self::Environment(_) => Layer::Environment,
            Self::CommandLine => Layer::CommandLine,
        }
    }

    /// The file, if it is one.
    pub fn file(&self) -> Option<&Path> {
        match self {
            Self::File { path, .. } => Some(path),
            _ => None,
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.layer())?;
        match self {
            Self::File { path, line, .. } => write!(f, " ({}:{line})", path.display()),
            Self::Environment(variable) => write!(f, " ({variable})"),
            Self::Default | Self::CommandLine => Ok(()),
        }
    }
}

/// One assignment, not yet matched with a declaration.
#[derive(Clone, Debug)]
pub(crate) struct Setting {
    pub name: String,
    /// The variable that it sets, as spelt, if its name starts with `env_`.
    pub variable: Option<String>,
    pub value: String,
    pub source: Source,
}

impl Setting {
    pub fn new(name: &str, value: &str, source: Source) -> Self {
        let (start, rest) = name.trim().split_at_checked(4).unwrap_or_default();
        let is_variable = ["env_", "env."]
            .iter()
            .any(|it| it.eq_ignore_ascii_case(start));
        Self {
            name: name.trim().to_ascii_lowercase(),
            variable: is_variable.then(|| rest.into()),
            value: value.to_owned(),
            source,
        }
    }
}
