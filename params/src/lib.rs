//! Typed run-time parameters that know where each value came from.
//!
//! A parameter is declared once, with [`params!`]. oxshmem gathers values from files, the
//! environment and a command line, and fills the declared structure from the winners. A field is a
//! `bool`, [`Ranged`], [`ByteSize`], `Duration`, `String`, `PathBuf`, a `Vec` of either of the last
//! two, or an [`enumeration!`].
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

#![forbid(unsafe_code)]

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

pub use declare::Params;
pub use error::Error;
pub use value::{ByteSize, Ranged};
// What the macros expand to, and the reading of sources, which is oxshmem's own business.
#[doc(hidden)]
pub use {
    check::Report,
    declare::{Declaration, Parameter},
    file::{MAX_FILE_BYTES, MAX_NESTING},
    settings::{Naming, PARAM_FILES, Resolved, Settings, Sources},
    source::{Layer, Source},
    value::{Kind, Value},
};
