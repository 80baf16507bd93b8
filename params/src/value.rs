//! The types that a parameter can have.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use crate::quantity::{self, BYTES, NANOSECONDS};

/// A parameter's type as plain data: enough to check a value without the Rust type.
///
/// It displays as what a value must be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kind {
    /// `bool`.
    Bool,
    /// [`Ranged`], with its least and greatest value.
    Integer(i64, i64),
    /// [`ByteSize`].
    Size,
    /// [`Duration`].
    Duration,
    /// An [`enumeration!`](crate::enumeration), with its words.
    Choice(&'static [&'static str]),
    /// `String`.
    Text,
    /// `Vec<String>`.
    List,
    /// `PathBuf`.
    Path,
    /// `Vec<PathBuf>`.
    PathList,
}

impl Kind {
    /// A one-word name.
    pub const fn name(&self) -> &'static str {
        match self {
            Self::Bool => "bool",
            Self::Integer(..) => "int",
            Self::Size => "size",
            Self::Duration => "duration",
            Self::Choice(_) => "enum",
            Self::Text => "string",
            Self::List => "list",
            Self::Path => "path",
            Self::PathList => "paths",
        }
    }

    /// The usual spelling of `text`, or `None` if it is no value of this type.
    pub fn normalize(&self, text: &str) -> Option<String> {
        let text = text.trim();
        Some(match *self {
            Self::Bool => boolean(text)?.to_string(),
            Self::Integer(min, max) => integer(text)
                .filter(|value| (min..=max).contains(value))?
                .to_string(),
            Self::Size => quantity::print(quantity::parse(text, BYTES)?, BYTES),
            Self::Duration => quantity::print(quantity::parse(text, NANOSECONDS)?, NANOSECONDS),
            Self::Choice(words) => choice(text, words)?.to_owned(),
            Self::Text | Self::Path => text.to_owned(),
            Self::List => items(text, &[',']).collect::<Vec<_>>().join(","),
            Self::PathList => items(text, PATH_SEPARATORS).collect::<Vec<_>>().join(":"),
        })
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool => f.write_str("true or false"),
            Self::Integer(min, max) => write!(f, "an integer from {min} to {max}"),
            Self::Size => f.write_str("a size such as 4096, 64K or 1.5G"),
            Self::Duration => f.write_str("a time with its unit, such as 50us, 20ms or 1.5s"),
            Self::Choice(words) => write!(f, "one of {}", words.join(", ")),
            Self::Text => f.write_str("text"),
            Self::List => f.write_str("a list separated by commas"),
            Self::Path => f.write_str("a path"),
            Self::PathList => f.write_str("paths separated by colons"),
        }
    }
}

const PATH_SEPARATORS: &[char] = &[':', ','];

fn boolean(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "1" | "t" | "true" | "y" | "yes" | "on" | "enabled" => Some(true),
        "0" | "f" | "false" | "n" | "no" | "off" | "disabled" => Some(false),
        _ => None,
    }
}

fn integer(text: &str) -> Option<i64> {
    let text = text.replace('_', "").to_ascii_lowercase();
    match text.strip_prefix("0x") {
        Some(hex) => u64::from_str_radix(hex, 16).ok()?.try_into().ok(),
        None => text.parse().ok(),
    }
}

/// Finds a word. Among `auto`, `on` and `off`, any spelling of a boolean finds its like.
fn choice(text: &str, words: &[&'static str]) -> Option<&'static str> {
    let same = words.iter().find(|word| word.eq_ignore_ascii_case(text));
    let alike = || {
        let truth = boolean(text)?;
        words.iter().find(|word| boolean(word) == Some(truth))
    };
    same.or_else(alike).copied()
}

fn items<'a>(text: &'a str, separators: &'a [char]) -> impl Iterator<Item = &'a str> {
    let items = text.split(separators).map(str::trim);
    items.filter(|item| !item.is_empty())
}

/// The type of a field of [`params!`](crate::params).
pub trait Value: Sized {
    /// What text the type takes.
    const KIND: Kind;

    /// Converts text that [`Kind::normalize`] returned.
    #[doc(hidden)]
    fn from_normal(text: &str) -> Option<Self>;

    /// Reads a value as a user would write it.
    fn parse(text: &str) -> Option<Self> {
        Self::from_normal(&Self::KIND.normalize(text)?)
    }
}

/// An integer from `MIN` to `MAX`, both included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ranged<const MIN: i64, const MAX: i64>(i64);

impl<const MIN: i64, const MAX: i64> Ranged<MIN, MAX> {
    /// The number.
    pub const fn get(self) -> i64 {
        self.0
    }
}

impl<const MIN: i64, const MAX: i64> Value for Ranged<MIN, MAX> {
    const KIND: Kind = Kind::Integer(MIN, MAX);

    fn from_normal(text: &str) -> Option<Self> {
        integer(text).map(Self)
    }
}

/// A number of bytes. `K`, `M`, `G` and `T` are powers of 1024.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ByteSize(u64);

impl ByteSize {
    /// The number of bytes.
    pub const fn get(self) -> u64 {
        self.0
    }
}

macro_rules! values {
    ($($type:ty: $kind:ident, |$text:ident| $convert:expr;)*) => {$(
        impl Value for $type {
            const KIND: Kind = Kind::$kind;

            fn from_normal($text: &str) -> Option<Self> {
                $convert
            }
        }
    )*};
}

values! {
    bool: Bool, |text| boolean(text);
    ByteSize: Size, |text| quantity::parse(text, BYTES).map(Self);
    Duration: Duration, |text| quantity::parse(text, NANOSECONDS).map(Self::from_nanos);
    String: Text, |text| Some(text.to_owned());
    Vec<String>: List, |text| Some(items(text, &[',']).map(str::to_owned).collect());
    PathBuf: Path, |text| Some(path(text));
    Vec<PathBuf>: PathList, |text| Some(items(text, PATH_SEPARATORS).map(path).collect());
}

/// No shell expands a `~/` that stands in a file.
fn path(text: &str) -> PathBuf {
    let in_home = |rest| Some(std::env::home_dir()?.join(rest));
    let expanded = text.strip_prefix("~/").and_then(in_home);
    expanded.unwrap_or_else(|| text.into())
}

/// Declares an enumeration that can be the type of a parameter.
///
/// ```
/// use oxshmem_params::{Params, enumeration, params};
///
/// enumeration! {
///     /// How to wait.
///     pub enum Wait { Spin = "spin", Sleep = "sleep" }
/// }
///
/// params! {
///     struct WaitParams {
///         /// What a PE does meanwhile.
///         wait: Wait = "spin", level = 4;
///     }
/// }
///
/// assert_eq!(WaitParams::from_pairs(&[("wait", "SLEEP")])?.wait, Wait::Sleep);
/// # Ok::<(), oxshmem_params::Error>(())
/// ```
#[macro_export]
macro_rules! enumeration {
    (
        $(#[$meta:meta])*
        $vis:vis enum $name:ident {
            $($(#[$variant_meta:meta])* $variant:ident = $word:literal),+ $(,)?
        }
    ) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        $vis enum $name {
            $($(#[$variant_meta])* $variant),+
        }

        impl $crate::Value for $name {
            const KIND: $crate::Kind = $crate::Kind::Choice(&[$($word),+]);

            fn from_normal(text: &str) -> ::core::option::Option<Self> {
                match text {
                    $($word => Some(Self::$variant),)+
                    _ => None,
                }
            }
        }
    };
}
