//! Reads `--host` and `--hostfile`.

use std::collections::HashMap;
use std::net::IpAddr;
use std::path::Path;
use std::sync::LazyLock;

use anyhow::{Context, Result, bail, ensure};

pub static OWN_NAME: LazyLock<String> =
    LazyLock::new(|| rustix::system::uname().nodename().to_string_lossy().into());

#[derive(Clone, Debug)]
pub struct Host {
    pub name: String,
    /// Who logs in there.
    pub user: Option<String>,
    pub slots: usize,
    /// It takes no more PEs than this.
    pub most: Option<usize>,
}

/// In the order of first mention. The slots of a host that is named again add up.
#[derive(Clone, Default)]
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

    pub fn from_pairs<'a>(pairs: impl Iterator<Item = Result<(&'a str, usize)>>) -> Result<Self> {
        let mut hosts = Self::default();
        for pair in pairs {
            let (name, slots) = pair?;
            hosts.add(name, (slots, None))?;
        }
        ensure!(!hosts.list.is_empty(), "it names no host");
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
            let line = line.split("//").next().unwrap_or_default();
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
            // Case does not tell hosts apart, but it matters to Slurm and in a user's name.
            let written = entry
                .trim_start_matches(|c: char| c.is_whitespace() || "\"'".contains(c))
                .get(..name.len())
                .filter(|written| written.eq_ignore_ascii_case(name))
                .with_context(|| format!("{entry:?} is not a host name"))?;
            self.add(written, slots)?;
        }
        Ok(())
    }

    fn add(&mut self, written: &str, (slots, most): (usize, Option<usize>)) -> Result<()> {
        let (user, name) = written
            .split_once('@')
            .map_or((None, written), |(user, name)| (Some(user), name));
        // Both go to a remote shell's command line.
        let is_name = |text: &str| {
            text.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
                && text
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
        };
        ensure!(
            is_name(name) && user.is_none_or(is_name),
            "{written:?} is not a host name"
        );
        let new = Host {
            name: name.into(),
            user: user.map(Into::into),
            slots,
            most,
        };
        let position = *self
            .index
            .entry(name.to_lowercase())
            .or_insert(self.list.len());
        let Some(host) = self.list.get_mut(position) else {
            self.list.push(new);
            return Ok(());
        };
        host.slots += slots;
        host.most = host.most.zip(most).map(|(a, b)| a + b);
        host.user = host.user.take().or(new.user);
        Ok(())
    }

    /// These as a choice among `all`, which comes with its name. They keep their own slots.
    pub fn among(mut self, all: Option<(Self, String)>) -> Result<Self> {
        let Some((all, whose)) = all else {
            return Ok(self);
        };
        let short = |host: &Host| host.short_name().to_lowercase();
        let by_short: HashMap<_, _> = all
            .list
            .iter()
            .rev()
            .map(|host| (short(host), host))
            .collect();
        for host in &mut self.list {
            let exact = all
                .index
                .get(&host.name.to_lowercase())
                .map(|&at| &all.list[at]);
            match exact.or(by_short.get(&short(host)).copied()) {
                Some(known) => {
                    host.name = known.name.clone();
                    host.user = host.user.take().or(known.user.clone());
                    host.most = host.most.into_iter().chain(known.most).min();
                    host.slots = host.slots.min(host.most.unwrap_or(usize::MAX));
                }
                None => ensure!(host.is_this_machine(), "{} is not in {whose}", host.name),
            }
        }
        Ok(self)
    }

    pub fn into_list(self) -> Vec<Host> {
        self.list
    }
}

/// The slots, and the most PEs if there is a limit.
fn slots(settings: &[&str]) -> Result<(usize, Option<usize>)> {
    let (mut slots, mut most) = (None, None);
    for setting in settings.chunks(3) {
        let (place, value) = match setting {
            ["slots" | "cpu" | "count", "=", value] => (&mut slots, value),
            ["max_slots" | "max-slots", "=", value] => (&mut most, value),
            _ => bail!("expected HOST, HOST:N or HOST slots=N, one to a line"),
        };
        let Ok(number) = value.parse::<u32>() else {
            bail!("{value:?} is not a number of slots");
        };
        ensure!(
            place.replace(number as usize).is_none(),
            "the slots are given twice"
        );
    }
    let slots = slots.or(most).unwrap_or(1);
    ensure!(
        most.is_none_or(|most| slots <= most),
        "slots is more than max_slots"
    );
    Ok((slots, most))
}

impl Host {
    pub fn this_machine(slots: usize) -> Self {
        Self {
            name: "localhost".into(),
            user: None,
            slots,
            most: None,
        }
    }

    /// Without its domain.
    fn short_name(&self) -> &str {
        match self.name.parse::<IpAddr>() {
            Ok(_) => &self.name,
            Err(_) => self.name.split('.').next().unwrap_or_default(),
        }
    }

    /// It is the same for all names of this machine.
    pub fn key(&self) -> String {
        if self.is_this_machine() {
            String::new()
        } else {
            self.name.to_lowercase()
        }
    }

    /// Goes by the name alone: asking a name server could take seconds.
    pub fn is_this_machine(&self) -> bool {
        static IN_SLURM: LazyLock<String> =
            LazyLock::new(|| std::env::var("SLURMD_NODENAME").unwrap_or_default());
        let (full, in_slurm) = (&*OWN_NAME, &*IN_SLURM);
        let short = full.split('.').next().unwrap_or_default();
        ["localhost", full, short, in_slurm]
            .iter()
            .any(|name| name.eq_ignore_ascii_case(&self.name))
            || full.eq_ignore_ascii_case(self.short_name())
            || self
                .name
                .parse::<IpAddr>()
                .is_ok_and(|address| address.is_loopback())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn slots_of(text: &str) -> String {
        let hosts = Hosts::from_text(text).unwrap().into_list();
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
            "// rack 1\nme@a:2// old\nb",
            "'\ta':2,b",
        ] {
            assert_eq!(slots_of(text), "a:2,b:1", "{text:?}");
        }
    }

    #[test]
    fn a_wrong_line_is_named() {
        for (line, cause) in [
            ("b slots=x", "\"x\" is not a number of slots"),
            ("b slots=3 max_slots=2", "more than max_slots"),
            ("-u@b", "not a host name"),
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
