//! The latest calls that check mode has held back, to explain a program that then fails.

use std::collections::BTreeSet;

use crate::pe;

const MOST: usize = 6;

#[derive(Default)]
pub struct Reorderings {
    /// The oldest first, each with its PEs.
    latest: Vec<(String, BTreeSet<usize>)>,
    is_dismissed: bool,
}

impl Reorderings {
    pub fn note(&mut self, rank: usize, text: &str) {
        let known = self.latest.iter().position(|it| it.0 == text);
        let mut entry = known.map_or_else(
            || (text.into(), BTreeSet::new()),
            |at| self.latest.remove(at),
        );
        entry.1.insert(rank);
        self.latest.push(entry);
        self.latest.drain(..self.latest.len().saturating_sub(MOST));
    }

    pub fn dismiss(&mut self) {
        self.is_dismissed = true;
    }

    pub fn describe(&self) -> Option<String> {
        let line = |(text, ranks): &(String, BTreeSet<usize>)| {
            format!(
                "\n  {}: {text}",
                pe::names(&Vec::from_iter(ranks.iter().copied()))
            )
        };
        let lines = String::from_iter(self.latest.iter().rev().map(line));
        (!self.is_dismissed && !lines.is_empty()).then(|| {
            format!("oshrun: check mode had held calls back, as a network may. If the program passes without it, see these, the latest first{lines}")
        })
    }
}
