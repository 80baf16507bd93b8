//! The command line.

use std::num::NonZeroU32;
use std::path::PathBuf;

use clap::{ArgGroup, Parser};

/// Shows oxshmem's components and parameters as a PE would get them.
///
/// With no option, lists the components and says which can run here.
#[derive(Parser)]
#[command(name = "oshinfo", version, group = ArgGroup::new("format"))]
pub struct Options {
    /// Show all paths, components and parameters, without opening a plugin
    #[arg(short, long)]
    pub all: bool,

    /// Show the parameters of these components; either word may be `all`
    #[arg(long, alias = "params", num_args = 2, value_names = ["FRAMEWORK", "COMPONENT,..."])]
    pub param: Vec<String>,

    /// Show parameters up to this level: 1-3 users, 4-6 tuners, 7-9 developers [default: 9]
    #[arg(short, long, value_parser = clap::value_parser!(u8).range(1..=9))]
    pub level: Option<u8>,

    /// Show the files and components that cannot be used, and why
    #[arg(long)]
    pub show_failed: bool,

    /// Leave out the components that a job would not use
    #[arg(short, long)]
    pub selected_only: bool,

    /// Show where the installation is and which files were read
    #[arg(long, value_name = "NAME", num_args = 0..=1, default_missing_value = "all")]
    pub path: Vec<String>,

    /// Say for each framework who wins, who loses, who declines and why
    #[arg(long)]
    pub explain: bool,

    /// Choose components for a job on this many nodes, with two PEs on each
    #[arg(long, value_name = "N", default_value = "1")]
    pub nodes: NonZeroU32,

    /// Set a parameter, as for oshrun
    #[arg(long, num_args = 2, value_names = ["NAME", "VALUE"], allow_hyphen_values = true)]
    pub mca: Vec<String>,

    /// Read parameters from a file, as for oshrun
    #[arg(long, value_name = "FILE", value_delimiter = ',')]
    pub tune: Vec<PathBuf>,

    /// Print one fact a line, as ompi_info --parsable does
    #[arg(long, alias = "parseable", group = "format")]
    pub parsable: bool,

    /// Print JSON
    #[arg(long, group = "format")]
    pub json: bool,

    /// Print a parameter file with every setting commented out
    #[arg(long, group = "format")]
    pub template: bool,

    /// Print what a parameter file sets; fail if it is malformed or has an unknown name
    #[arg(long, value_name = "FILE", group = "format")]
    pub check: Option<PathBuf>,

    /// Check what a job on --nodes would need; under a launcher, check every node and time the links
    #[arg(long, group = "format")]
    pub health: bool,

    /// Run the conformance kit on each component of a plugin, and then a job over it
    #[arg(long, value_name = "PLUGIN", group = "format")]
    pub conform: Option<PathBuf>,

    /// Be a PE of that job
    #[arg(long, hide = true)]
    pub conforming_pe: bool,
}

impl Options {
    pub fn shows_parameters(&self) -> bool {
        self.all || self.template || self.level.is_some() || !self.param.is_empty()
    }

    pub fn shows_summary(&self) -> bool {
        !(self.shows_parameters() || self.show_failed || self.explain || !self.path.is_empty())
    }

    /// Whether components have to be queried. That can take long: a GPU driver may start.
    pub fn needs_trial(&self) -> bool {
        self.shows_summary()
            || self.explain
            || self.show_failed
            || self.selected_only
            || self.health
    }
}
