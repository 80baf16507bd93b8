//! Typed run-time parameters that know where each value came from.
//!
//! A parameter is declared once, with [`params!`]. [`Settings`] gathers values from files, the
//! environment and a command line, and fills the declared structure from the winners.
//!
//! ```
//! use oxshmem_params::{ByteSize, Params, Ranged, params};
//!
//! params! {
//!     pub struct QueueParams {
//!         /// Entries in each queue.
//!         depth: Ranged<1, 4096> = "256", level = 6, deprecated = ["length"];
//!         /// Largest payload that is copied into an entry.
//!         inline: ByteSize = "1K", level = 5;
//!     }
//! }
//!
//! let queue = QueueParams::from_pairs(&[("inline", "2 KiB")])?;
//! assert_eq!((queue.depth.get(), queue.inline.get()), (256, 2048));
//! # Ok::<(), oxshmem_params::Error>(())
//! ```

mod check;
mod conf;
mod declare;
mod error;
mod file;
mod quantity;
mod settings;
mod source;
mod toml_file;
mod value;

pub use check::Report;
pub use declare::{Declaration, Parameter, Params};
pub use error::Error;
pub use file::{MAX_FILE_BYTES, MAX_NESTING};
pub use settings::{Naming, PARAM_FILES, Resolved, Settings, Sources};
pub use source::{Layer, Source};
pub use value::{ByteSize, Kind, Ranged, Value};
