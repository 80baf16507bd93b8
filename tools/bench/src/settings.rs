//! How a run is made.

use std::path::PathBuf;
use std::time::Duration;

pub struct Settings {
    pub rounds: u32,
    pub rounds_per_launch: u32,
    pub slice: Duration,
    pub timeout: Duration,
    /// How many PEs the collective rows have.
    pub pes: usize,
    pub reads_results: bool,
    pub cpus: Vec<usize>,
    pub bin_dir: PathBuf,
    pub cache: PathBuf,
    pub plugins: Option<PathBuf>,
}

impl Settings {
    /// The seconds after which a PE ends itself: later than we would notice.
    pub fn alarm(&self) -> String {
        (self.timeout.as_secs() + 2).to_string()
    }
}
