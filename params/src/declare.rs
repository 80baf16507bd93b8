//! Declaring parameters.

use crate::{Error, Kind, Source, Value};

/// Everything known of a parameter before anything sets it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Declaration {
    /// The name, without its prefix. An empty name stands for the prefix alone.
    pub name: &'static str,
    /// The type.
    pub kind: Kind,
    /// The default, as a user would write it.
    pub default: &'static str,
    /// The audience: 1 to 3 for users, 4 to 6 for tuners, 7 to 9 for developers.
    pub level: u8,
    /// What it does.
    pub help: &'static str,
    /// Other names, under the same prefix.
    pub synonyms: &'static [&'static str],
    /// Former names, which work but draw a warning. One that had another prefix is given in full, after a `/`.
    pub deprecated: &'static [&'static str],
}

impl Declaration {
    /// A declaration without other names.
    ///
    /// # Panics
    /// If `level` is not from 1 to 9.
    pub const fn new(
        name: &'static str,
        kind: Kind,
        default: &'static str,
        level: u8,
        help: &'static str,
    ) -> Self {
        assert!(matches!(level, 1..=9), "a level is from 1 to 9");
        Self {
            name,
            kind,
            default,
            level,
            help: help.trim_ascii(),
            synonyms: &[],
            deprecated: &[],
        }
    }

    /// The same, with synonyms and deprecated names.
    pub const fn also_named(
        self,
        synonyms: &'static [&'static str],
        deprecated: &'static [&'static str],
    ) -> Self {
        Self {
            synonyms,
            deprecated,
            ..self
        }
    }

    /// This parameter's value among `pairs`, or its default.
    #[doc(hidden)]
    pub fn field<V: Value>(&self, pairs: &[(&str, &str)]) -> Result<V, Error> {
        let (text, origin) = match pairs.iter().rfind(|pair| pair.0 == self.name) {
            Some(pair) => (pair.1, Source::CommandLine),
            None => (self.default, Source::Default),
        };
        V::parse(text).ok_or_else(|| Error::bad_value(&origin, self.name, text, self.kind))
    }
}

/// A declaration under its prefix.
#[derive(Clone, Debug)]
pub struct Parameter {
    prefix: String,
    declaration: Declaration,
}

impl Parameter {
    /// The parameter `<prefix>_<name>`.
    pub fn new(prefix: &str, declaration: &Declaration) -> Self {
        Self {
            prefix: prefix.to_owned(),
            declaration: *declaration,
        }
    }

    /// Its type, default and help.
    pub fn declaration(&self) -> &Declaration {
        &self.declaration
    }

    /// The full name.
    pub fn name(&self) -> String {
        self.qualify(self.declaration.name)
    }

    /// The full names of its synonyms.
    pub fn synonyms(&self) -> impl Iterator<Item = String> {
        let names = self.declaration.synonyms.iter();
        names.map(|name| self.qualify(name))
    }

    /// Its full deprecated names.
    pub fn deprecated(&self) -> impl Iterator<Item = String> {
        let names = self.declaration.deprecated.iter();
        names.map(|name| self.qualify(name))
    }

    /// Every name that sets it.
    pub(crate) fn spellings(&self) -> impl Iterator<Item = String> {
        let others = self.synonyms().chain(self.deprecated());
        std::iter::once(self.name()).chain(others)
    }

    fn qualify(&self, name: &str) -> String {
        match name {
            "" => self.prefix.clone(),
            _ if name.starts_with('/') => name[1..].into(),
            _ => [&self.prefix, name].join("_").to_ascii_lowercase(),
        }
    }
}

/// A structure of parameters. Only [`params!`](crate::params) implements it.
pub trait Params: Sized {
    /// One declaration for each field.
    #[doc(hidden)]
    const DECLARATIONS: &'static [Declaration];

    /// Fills the structure from (field name, value) pairs, as if given on a command line.
    /// Fields without a pair take their defaults.
    fn from_pairs(pairs: &[(&str, &str)]) -> Result<Self, Error>;
}

impl Params for () {
    const DECLARATIONS: &'static [Declaration] = &[];

    fn from_pairs(_: &[(&str, &str)]) -> Result<Self, Error> {
        Ok(())
    }
}

/// Declares a structure of parameters: each field's help, type, default, level and other names.
///
/// Names are short; a prefix is added when they are read. The structure implements [`Params`],
/// `Clone`, `Debug` and `Default`. See the [crate documentation](crate) for an example.
#[macro_export]
macro_rules! params {
    (
        $(#[$meta:meta])*
        $vis:vis struct $name:ident {$(
            $(#[doc = $help:literal])+
            $field:ident: $type:ty = $default:expr, level = $level:literal
            $(, synonyms = [$($synonym:literal),* $(,)?])?
            $(, deprecated = [$($deprecated:literal),* $(,)?])?;
        )+}
    ) => {
        $(#[$meta])*
        #[derive(Clone, Debug)]
        $vis struct $name {$(
            $(#[doc = $help])+
            pub $field: $type,
        )+}

        impl $crate::Params for $name {
            const DECLARATIONS: &'static [$crate::Declaration] = &[$(
                $crate::Declaration::new(
                    stringify!($field),
                    <$type as $crate::Value>::KIND,
                    $default,
                    $level,
                    concat!($($help),+),
                )
                .also_named(&[$($($synonym),*)?], &[$($($deprecated),*)?])
            ),+];

            fn from_pairs(pairs: &[(&str, &str)]) -> ::core::result::Result<Self, $crate::Error> {
                let [$($field),+] = <Self as $crate::Params>::DECLARATIONS else {
                    unreachable!("one declaration for each field")
                };
                ::core::result::Result::Ok(Self { $($field: $field.field(pairs)?),+ })
            }
        }

        impl ::core::default::Default for $name {
            fn default() -> Self {
                <Self as $crate::Params>::from_pairs(&[]).expect("a default must fit its type")
            }
        }
    };
}
