//! What `--map-by` and `--bind-to` can say.

use std::ffi::OsStr;

use clap::builder::{PossibleValue, TypedValueParser};
use clap::{Arg, Command, ValueEnum};
use serde::{Deserialize, Serialize};

/// A part of a node, from the narrowest.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, ValueEnum, Serialize, Deserialize)]
pub enum Unit {
    Hwthread,
    Core,
    L3cache,
    Numa,
    #[value(alias = "package")]
    Socket,
    // All of it.
    None,
}

/// Reads `--bind-to`, and lists its values for help and completion.
#[derive(Clone)]
pub struct BindTo;

impl TypedValueParser for BindTo {
    type Value = Unit;

    fn parse_ref(
        &self,
        command: &Command,
        arg: Option<&Arg>,
        value: &OsStr,
    ) -> Result<Unit, clap::Error> {
        bind_to.parse_ref(command, arg, value)
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        Some(Box::new(
            Unit::value_variants()
                .iter()
                .filter_map(Unit::to_possible_value),
        ))
    }
}

/// Takes Open MPI's `core:overload-allowed` too, which is always so here.
pub fn bind_to(text: &str) -> Result<Unit, String> {
    let (unit, qualifiers) = text.split_once(':').unwrap_or((text, ""));
    let is_known =
        |it: &str| ["", "overload-allowed", "if-supported"].contains(&&*it.to_lowercase());
    let unit = Unit::from_str(unit, true)
        .ok()
        .filter(|_| qualifiers.split([':', ',']).all(is_known));
    unit.ok_or_else(|| "expected hwthread, core, l3cache, numa, socket or none".into())
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct MapBy {
    /// PEs take hosts in turn, in place of filling their slots.
    pub by_node: bool,
    /// A node's PEs take these in turn.
    pub unit: Option<Unit>,
    /// Instead, each unit or node gets this many.
    pub per_unit: Option<usize>,
    /// For each PE.
    pub cores: Option<usize>,
}

impl MapBy {
    pub fn parse(text: &str) -> Result<Self, String> {
        let count = |text: &str| match text.parse::<u32>() {
            Ok(count @ 1..) => Ok(count as usize),
            _ => Err(format!("{text:?} is not a count, which is 1 or more")),
        };
        let text = text.to_lowercase();
        let (mut words, mut map) = (text.split([':', ',']), Self::default());
        let mut name = words.next().unwrap_or_default();
        if name == "ppr" {
            map.per_unit = Some(count(words.next().unwrap_or_default())?);
            name = words.next().unwrap_or_default();
        }
        match (name, Unit::from_str(name, false)) {
            ("node", _) => map.by_node = map.per_unit.is_none(),
            ("slot", _) if map.per_unit.is_none() => {}
            (_, Ok(unit)) if unit != Unit::None => map.unit = Some(unit),
            _ => {
                let known = "slot, node, socket, numa, l3cache, core or hwthread";
                return Err(format!("expected {known}, or ppr:N: and one of those"));
            }
        }
        for word in words {
            match word.split_once('=') {
                Some(("pe", cores)) => map.cores = Some(count(cores)?),
                None if word == "oversubscribe" => {}
                _ => {
                    return Err(format!(
                        "{word:?} is not supported; PE=N and OVERSUBSCRIBE are"
                    ));
                }
            }
        }
        Ok(map)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wrong_part_is_named() {
        for (text, cause) in [
            ("rack", "expected slot"),
            ("ppr:2", "expected slot"),
            ("ppr:x:node", "\"x\" is not a count"),
            ("core:PE=0", "\"0\" is not a count"),
            ("socket:span", "\"span\" is not supported"),
        ] {
            assert!(MapBy::parse(text).unwrap_err().contains(cause), "{text}");
        }
    }
}
