//! Reads `--host` and `--hostfile`, and places PEs on the hosts.

use std::collections::HashMap;
use std::net::IpAddr;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

#[derive(Debug, PartialEq)]
pub struct Host {
    pub name: String,
    pub slots: usize,
}

/// In the order of first mention. The slots of a host that is named again add up.
#[derive(Default)]
pub struct Hosts {
    list: Vec<Host>,
    index: HashMap<String, usize>,
}

impl Hosts {
    pub fn from_lists(lists: &[String]) -> Result<Self> {
        let mut hosts = Self::default();
        for list in lists {
            hosts.add_line(list).context("--host")?;
        }
        ensure!(
            lists.is_empty() || !hosts.list.is_empty(),
            "--host names no host"
        );
        Ok(hosts)
    }

    pub fn from_file(path: &Path) -> Result<Self> {
        let bytes =
            std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        Self::from_text(&encoding_rs::UTF_8.decode(&bytes).0)
            .with_context(|| path.display().to_string())
    }

    fn from_text(text: &str) -> Result<Self> {
        let mut hosts = Self::default();
        for (line, number) in text.replace("\r\n", "\n").split(['\n', '\r']).zip(1..) {
            let line = line.split('#').next().unwrap_or_default();
            hosts
                .add_line(line)
                .with_context(|| format!("line {number}"))?;
        }
        ensure!(!hosts.list.is_empty(), "the file names no host");
        Ok(hosts)
    }

    /// Entries are `NAME`, Hydra's `NAME:N` or Open MPI's `NAME slots=N`, with commas between.
    fn add_line(&mut self, line: &str) -> Result<()> {
        for entry in line.split(',') {
            let spaced = entry
                .to_lowercase()
                .replace(['"', '\''], "")
                .replace('=', " = ");
            let spaced = spaced.replace(':', " slots = ");
            let words: Vec<_> = spaced.split_whitespace().collect();
            let Some((name, settings)) = words.split_first() else {
                continue;
            };
            let entry = entry.trim();
            let slots = slots(settings).with_context(|| format!("in {entry:?}"))?;
            // The name goes to a remote shell's command line.
            let is_name = name.starts_with(|c: char| c.is_ascii_alphanumeric())
                && name
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || "._-@".contains(c));
            ensure!(is_name, "{name:?} is not a host name");
            // Case does not tell hosts apart, but it matters to Slurm and in a user's name.
            let written = entry
                .trim_start_matches(|c: char| c.is_whitespace() || "\"'".contains(c))
                .get(..name.len())
                .filter(|written| written.eq_ignore_ascii_case(name))
                .with_context(|| format!("{entry:?} is not a host name"))?;
            let position = *self
                .index
                .entry((*name).to_owned())
                .or_insert(self.list.len());
            match self.list.get_mut(position) {
                Some(host) => host.slots += slots,
                None => self.list.push(Host {
                    name: written.to_owned(),
                    slots,
                }),
            }
        }
        Ok(())
    }

    pub fn slots(&self) -> Option<usize> {
        Some(self.list.iter().map(|host| host.slots).sum()).filter(|slots| *slots > 0)
    }

    /// The hosts that get PEs, each with their number as its slots. Slots are filled in order, and
    /// PEs beyond them are shared out evenly.
    pub fn place(self, pes: usize) -> Vec<Host> {
        let extra = pes.saturating_sub(self.slots().unwrap_or(0));
        let (count, mut left) = (self.list.len(), pes);
        let placed = self.list.into_iter().enumerate().map(|(nth, host)| {
            let slots = left.min(host.slots + extra / count + usize::from(nth < extra % count));
            left -= slots;
            Host { slots, ..host }
        });
        placed.filter(|host| host.slots > 0).collect()
    }
}

fn slots(settings: &[&str]) -> Result<usize> {
    let (mut slots, mut most) = (None, None);
    for setting in settings.chunks(3) {
        let (place, value) = match setting {
            ["slots" | "cpu" | "count", "=", value] => (&mut slots, value),
            ["max_slots" | "max-slots", "=", value] => (&mut most, value),
            _ => bail!("expected HOST, HOST:N or HOST slots=N, one to a line"),
        };
        let Ok(number @ 1..) = value.parse::<u32>() else {
            bail!("{value:?} is not a number of slots, which is 1 or more");
        };
        ensure!(place.replace(number).is_none(), "the slots are given twice");
    }
    Ok(slots.or(most).unwrap_or(1) as usize)
}

impl Host {
    /// Goes by the name alone: asking a name server could take seconds.
    pub fn is_this_machine(&self) -> bool {
        let system = rustix::system::uname();
        let full = system.nodename().to_string_lossy();
        let short = full.split('.').next().unwrap_or_default();
        ["localhost", &full, short]
            .iter()
            .any(|name| name.eq_ignore_ascii_case(&self.name))
            || self
                .name
                .parse::<IpAddr>()
                .is_ok_and(|address| address.is_loopback())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn placed(text: &str, pes: usize) -> String {
        let hosts = Hosts::from_text(text).unwrap().place(pes);
        Vec::from_iter(
            hosts
                .iter()
                .map(|host| format!("{}:{}", host.name, host.slots)),
        )
        .join(",")
    }

    #[test]
    fn every_spelling_of_a_hostfile_gives_the_same_hosts() {
        for text in [
            "a slots=2\nb\n",
            "a:2\nb:1",
            "a\nb\nA\n",
            "a:2, b,",
            "# rack 1\r\n\r\n  a\tSLOTS = 2 max_slots=4 # old\r\n\"b\" slots='1'\r\n",
            "a : 2\rb\r",
            "'\ta':2,b",
        ] {
            assert_eq!(placed(text, 3), "a:2,b:1", "{text:?}");
        }
    }

    #[test]
    fn slots_are_filled_in_order_and_the_rest_is_spread() {
        assert_eq!(placed("a:4,b:4", 3), "a:3");
        assert_eq!(placed("a:4,b:4", 5), "a:4,b:1");
        assert_eq!(placed("a,b,c", 8), "a:3,b:3,c:2");
    }

    #[test]
    fn a_wrong_line_is_named() {
        for (line, cause) in [
            ("b slots=x", "\"x\" is not a number of slots"),
            ("b:0", "\"0\" is not a number of slots"),
            ("b c", "expected HOST"),
            ("b:2 slots=3", "given twice"),
            ("-b", "not a host name"),
            ("b;c", "not a host name"),
            ("b\"c", "not a host name"),
            ("\u{212a}bc", "not a host name"),
        ] {
            let error = format!(
                "{:#}",
                Hosts::from_text(&format!("a\r\n{line}")).err().unwrap()
            );
            assert!(
                error.starts_with("line 2") && error.contains(cause),
                "{error}"
            );
        }
    }
}
