//! The runtime's own parameters, and the environment variables of the standard.

use std::env;
use std::path::PathBuf;
use std::time::Duration;

use oxshmem_framework::{ByteSize, Ranged, Settings, params};

use super::error::{Result, bail};

/// Active sets that a PE keeps a team for.
pub(crate) const ACTIVE_SETS: usize = 256;

params! {
    pub struct RuntimeParams {
        /// Look for mistakes in the program, and report the first with its source line.
        check: bool = "false", level = 1;
        /// Decides which operations check mode delays. With 0 it chooses a seed and prints it.
        check_seed: Ranged<0, 1_000_000_000> = "0", level = 2;
        /// The longest that check mode holds an operation back. With 0s it holds none.
        check_delay: Duration = "3ms", level = 2;
        /// Calls from each place in the program that check mode may all delay. After those, it
        /// delays the Nth with a chance of one in N.
        check_delayed_calls: Ranged<0, 1_000_000_000> = "8", level = 3;
        /// Write a timeline of the job to this file, and a report beside it.
        trace: PathBuf = "", level = 1;
        /// Room for each PE's calls in a trace, at 40 bytes each. Beyond it the oldest are dropped.
        trace_size: ByteSize = "8M", level = 2;
        /// How long a process that joins a job without a launcher waits for the other members,
        /// and an id for its first.
        join_timeout: Duration = "300s", level = 2;
        /// The network interfaces on the first of which the process that makes a job's unique id
        /// listens: starts of names, with commas between. After `=` they are whole names, and after
        /// `^` those to avoid. If empty, it listens on all.
        join_interface: String = "", level = 2;
        /// Teams that a PE can belong to at once. Each takes 2 KiB of registered memory, and a
        /// team that spans nodes 192 KiB more.
        max_teams: Ranged<2, 1_000_000> = "2048", level = 5;
        /// Limits the symmetric heap of each PE, as SHMEM_SYMMETRIC_SIZE does. With 0 it grows as needed.
        symmetric_size: ByteSize = "0", level = 2;
        /// Size of the symmetric heap's first chunk. Each later one doubles the heap.
        heap_first_chunk: ByteSize = "16M", level = 5;
        /// Move the ranges of a large heap or growing space that are wholly resident onto huge pages.
        huge_pages: bool = "true", level = 5;
        /// Times that a waiting PE polls before it starts to yield its CPU. When PEs outnumber
        /// CPUs it yields at once, with a network after a 25th as many, and otherwise under
        /// SHMEM_THREAD_MULTIPLE after a tenth.
        wait_spins: Ranged<0, 1_000_000_000> = "4000", level = 6;
        /// How long a waiting PE yields its CPU before it starts to sleep. One that has the CPU to
        /// itself goes on 40 times as long.
        wait_yield: Duration = "2ms", level = 6;
        /// Map the segments that other PEs of the node have in a space, where the driver allows.
        /// If false, their data is staged through host memory.
        space_mapping: bool = "true", level = 4;
        /// The piece in which a communicator's data passes between two members on a node. Across
        /// nodes it is four times this, and with many members less.
        comm_chunk: ByteSize = "256K", level = 6;
        /// The device memory that a communicator takes for its first long call on device buffers.
        comm_device_buffer: ByteSize = "32M", level = 5;
        /// A communicator passes device buffers that are shorter than this through host memory. Where
        /// members take turns at one device, as without MPS, the limit is 256 times this.
        comm_device_least: ByteSize = "4K", level = 6;
        /// The largest piece in which data is staged to another PE's segment. Each member of a
        /// space pins four times this if it needs staging.
        space_chunk: ByteSize = "4M", level = 6;
    }
}

impl RuntimeParams {
    /// The heap's limit, if one is set, and what sets it.
    pub fn heap_limit(&self, settings: &Settings) -> Result<Option<(usize, &'static str)>> {
        const NAME: &str = "shmem_symmetric_size";
        let variable =
            size_variable("SYMMETRIC_SIZE")?.filter(|_| !settings.beats_environment(NAME));
        let own = Some((self.symmetric_size.get() as usize, NAME)).filter(|it| it.0 > 0);
        Ok(variable.map(|size| (size, "SHMEM_SYMMETRIC_SIZE")).or(own))
    }

    /// Those of teams, and then those of active sets.
    pub fn slots(&self) -> usize {
        self.max_teams.get() as usize + ACTIVE_SETS
    }
}

/// The standard's variables, with what `SHMEM_INFO` says of each.
const VARIABLES: [(&str, &str); 5] = [
    ("VERSION", "print the library's version at start-up"),
    ("INFO", "print this text"),
    (
        "SYMMETRIC_SIZE",
        "limit the symmetric heap of each PE, as in 512M; unset, it grows as needed",
    ),
    (
        "DEVICE_SYMMETRIC_SIZE",
        "the size of a space or segment that is made with size 0; unset, 256M",
    ),
    ("DEBUG", "print each PE's components and parameters"),
];

/// The variable's name as the user spelt it, and its value. `SMA_` is the deprecated prefix.
pub(crate) fn standard_variable(name: &str) -> Option<(String, String)> {
    ["SHMEM", "SMA"].into_iter().find_map(|prefix| {
        let name = format!("{prefix}_{name}");
        let value = env::var_os(&name)?.to_string_lossy().into_owned();
        Some((name, value))
    })
}

/// What `SHMEM_VERSION` and `SHMEM_INFO` ask for.
pub(crate) fn print_requested_information() {
    let info = standard_variable("INFO").is_some();
    if info || standard_variable("VERSION").is_some() {
        println!("oxshmem {} (OpenSHMEM 1.6)", env!("CARGO_PKG_VERSION"));
    }
    for (name, meaning) in VARIABLES.into_iter().filter(|_| info) {
        let value = standard_variable(name).map_or("unset".into(), |set| format!("{:?}", set.1));
        println!("SHMEM_{name} ({value}): {meaning}");
    }
}

/// The default size of a segment.
pub(crate) fn device_size() -> Result<usize> {
    Ok(size_variable("DEVICE_SYMMETRIC_SIZE")?.map_or(256 << 20, |size| size.max(1)))
}

fn size_variable(name: &str) -> Result<Option<usize>> {
    match standard_variable(name) {
        Some((name, text)) if !text.trim().is_empty() => size_in(&name, &text).map(Some),
        _ => Ok(None),
    }
}

/// `text` is the value of the variable `name`.
pub fn size_in(name: &str, text: &str) -> Result<usize> {
    match parse_size(text) {
        Some(size) => Ok(size),
        None => bail!(
            Argument,
            "{name} is {text:?}, which is not a size: give a number that is not negative, \
             with K, M, G or T if you like, such as 512M or 1.5G"
        ),
    }
}

/// The standard's syntax, in which whatever follows the first suffix is ignored.
fn parse_size(text: &str) -> Option<usize> {
    let suffix = text.char_indices().find_map(|(at, letter)| {
        let power = "kmgt".find(letter.to_ascii_lowercase())?;
        Some((at, 1u64 << (10 * (power + 1))))
    });
    let (end, scale) = suffix.unwrap_or((text.len(), 1));
    let number: f64 = text[..end].trim().parse().ok()?;
    (number.is_finite() && number.is_sign_positive())
        .then(|| (number * scale as f64).ceil() as usize)
}

#[cfg(test)]
mod tests {
    use super::parse_size;

    #[test]
    fn sizes_follow_the_standard() {
        for (text, size) in [
            ("3.1M", 3_250_586),
            (".5m", 512 << 10),
            ("20kk", 20 << 10),
            ("20Mabc", 20 << 20),
            (" 2 GiB\r", 2 << 30),
            ("1e3", 1000),
            ("0", 0),
        ] {
            assert_eq!(parse_size(text), Some(size), "{text}");
        }
    }

    #[test]
    fn what_is_not_a_size_is_refused() {
        for text in ["abc", "-1", "-0.5M", "M", "12x", "nan", "inf", "1,5G"] {
            assert_eq!(parse_size(text), None, "{text}");
        }
    }
}
