//! Finds the collectives' switch points: each value is a contender, and the default is one too.

mod destination;
mod switch_points;
mod verdict;

use std::io::{self, Write};
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, anyhow, bail};

use crate::contender::Contender;
use crate::measure::{self, Cell};
use crate::process::Process;
use crate::rows::{Probe, Row, Shape, Transport, sized};
use crate::settings::Settings;
use destination::Destination;
use switch_points::SwitchPoint;
use verdict::{Contest, LEAST_GAIN, clear_gain, merit, wins_needed};

/// Writes `file`, and prints the same. `mca` holds the user's names and values in turn.
pub fn tune(file: &Path, transport: Transport, mca: &[String], settings: &Settings) -> Result<()> {
    let destination = Destination::new(file)?;
    let unchanged = || format!("cannot tune, so {} is not written", file.display());
    let mut tuner = Tuner {
        transport,
        mca: mca.to_vec(),
        settings,
        parameters: parameters(settings).with_context(unchanged)?,
    };
    let mut text = tuner.heading();
    for point in switch_points::ALL
        .iter()
        .filter(|point| point.is_for_networks == transport.spml().is_some())
    {
        text += "\n";
        text += &tuner.settle(point).with_context(unchanged)?;
    }
    // Either failure leaves the user the results.
    let printed = write!(io::stdout(), "{text}");
    destination.replace(&text)?;
    Ok(printed?)
}

fn parameters(settings: &Settings) -> Result<String> {
    let mut oshinfo = Command::new(settings.bin_dir.join("oshinfo"));
    let run = Process::spawn(oshinfo.args(["--all", "--parsable"]))
        .and_then(|process| process.finish(settings.timeout));
    Ok(run.map_err(|fault| anyhow!("oshinfo {fault}"))?.1)
}

struct Tuner<'a> {
    transport: Transport,
    /// The user's settings, and then those found so far.
    mca: Vec<String>,
    settings: &'a Settings,
    /// What `oshinfo` printed.
    parameters: String,
}

impl Tuner<'_> {
    fn heading(&self) -> String {
        let Settings {
            pes,
            cpus,
            rounds,
            slice,
            ..
        } = self.settings;
        let host = rustix::system::uname();
        let way = match self.transport {
            Transport::Shm => "shared memory",
            Transport::Ucx | Transport::Ofi => {
                "TCP on the loopback device, which is not your network"
            }
        };
        let read = if self.settings.reads_results {
            "read"
        } else {
            "not read"
        };
        let wins = wins_needed(*rounds as usize);
        let mut text = format!(
            "# For `oshrun --tune FILE`. Measured by oshbench {} on {:?}:\n\
             # {pes} PEs on {} CPU(s), over {way};\n\
             # {rounds} round(s) of {slice:?}, each with new jobs; sources written, results {read}.\n\
             # A value is set if on some call it beat the default in {wins} rounds, by {:.0}% at the\n\
             # median, and on none lost so.\n",
            env!("CARGO_PKG_VERSION"),
            host.nodename(),
            cpus.len(),
            (LEAST_GAIN - 1.0) * 100.0,
        );
        if wins > *rounds as usize {
            text += "# So few rounds cannot tell any gain from noise: give more --rounds.\n";
        }
        for setting in self.mca.chunks(2) {
            text += &format!("# The jobs had {:?} set to {:?}.\n", setting[0], setting[1]);
        }
        text
    }

    /// Measures one parameter, and gives its lines of the file.
    fn settle(&mut self, point: &SwitchPoint) -> Result<String> {
        let (name, pes) = (point.name, self.settings.pes as u64);
        if pes < point.least_pes {
            let least = point.least_pes;
            return Ok(format!(
                "# {name} is not measured: it matters from {least} PEs.\n"
            ));
        }
        if self.mca.iter().step_by(2).any(|given| given == name) {
            return Ok(format!("# {name} is not measured: --mca set it.\n"));
        }
        // Given by name, or an earlier tuning in the user's own files would stand in for it.
        let mut values = vec![self.fact(name, "default")?];
        let is_size = self.fact(name, "type")? == "size";
        for value in (point.values)(pes) {
            let value = written(value, is_size);
            if value != values[0] {
                values.push(value);
            }
        }
        eprintln!("{name}: {}", values.join(", "));
        let rows = rows(point, pes);
        let cells = self.measure(name, &values, &rows)?;
        let (lines, chosen) = choose(name, &values, &rows, &cells);
        self.mca.extend([name.into(), values[chosen].clone()]);
        Ok(lines)
    }

    /// A job only warns of a name that it does not know.
    fn fact(&self, name: &str, which: &str) -> Result<String> {
        let key = format!(":param:{name}:{which}:");
        let mut lines = self.parameters.lines();
        let fact = lines.find_map(|line| Some(line.split_once(&key)?.1.into()));
        fact.with_context(|| {
            let place = self.settings.bin_dir.display();
            format!("the oxshmem in {place} has no parameter {name}: use its own oshbench")
        })
    }

    fn measure(&self, name: &str, values: &[String], rows: &[Row]) -> Result<Vec<Vec<Cell>>> {
        let with = |value: &String| {
            let mca = [&self.mca[..], &[name.into(), value.clone()]].concat();
            Contender::ours(&self.settings.bin_dir, self.transport, &mca)
        };
        let cells = measure::measure(
            rows,
            &Vec::from_iter(values.iter().map(with)),
            self.settings,
        );
        for (row, cells) in rows.iter().zip(&cells) {
            for (value, cell) in values.iter().zip(cells) {
                if let Some(fault) = &cell.fault {
                    bail!("with {name} at {value}, {} {fault}", row.name);
                }
            }
        }
        Ok(cells)
    }
}

fn rows(point: &SwitchPoint, pes: u64) -> Vec<Row> {
    let values = (point.values)(pes).into_iter();
    let mut calls = Vec::from_iter(values.flat_map(|value| (point.calls)(value, pes)));
    calls.sort_unstable();
    calls.dedup();
    let row = |(kernel, bytes)| Row {
        name: if kernel == "barrier" {
            "barrier".into()
        } else {
            sized(kernel, bytes)
        },
        probe: Probe::Kernel(Shape::Team(pes as usize), kernel, bytes),
        floors: &[],
    };
    calls.into_iter().map(row).collect()
}

/// A parameter's lines, which suit both formats of file, and its value's index. The default is first.
fn choose(name: &str, values: &[String], rows: &[Row], cells: &[Vec<Cell>]) -> (String, usize) {
    let contests = |value: usize| -> Vec<Contest> {
        let of_rows = cells
            .iter()
            .map(|row| (&row[value].samples, &row[0].samples));
        of_rows.collect()
    };
    let merits = (1..values.len()).filter_map(|value| Some((value, merit(&contests(value))?)));
    let best = merits.max_by(|one, other| one.1.total_cmp(&other.1));
    let calls = Vec::from_iter(rows.iter().map(|row| row.name.as_str())).join(", ");
    let (default, tried) = (&values[0], values[1..].join(", "));
    let mut lines = format!("# Tried {tried} against the default, {default}.\n# Calls: {calls}.\n");
    let Some((best, _)) = best else {
        return (
            lines + &format!("# None was clearly better.\n# {name} = \"{default}\"\n"),
            0,
        );
    };
    for (row, contest) in rows.iter().zip(contests(best)) {
        if let Some(gain) = clear_gain(contest) {
            lines += &format!("# {} is {gain:.2} times as fast.\n", row.name);
        }
    }
    (lines + &format!("{name} = \"{}\"\n", values[best]), best)
}

/// As `oshinfo` would show it.
fn written(value: u64, is_size: bool) -> String {
    match value.trailing_zeros() {
        _ if !is_size => value.to_string(),
        20.. => format!("{}M", value >> 20),
        10.. => format!("{}K", value >> 10),
        _ => value.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_best_value_is_set_and_a_kept_default_is_a_comment() {
        let values = ["16K", "8K", "4K"].map(String::from);
        let rows = &rows(&switch_points::ALL[0], 4)[..1];
        for (times, set) in [([4.0, 1.0, 2.0], Some(1)), ([4.0, 4.0, 5.0], None)] {
            let cells = times.map(|time| {
                let mut cell = Cell::default();
                cell.samples.extend((0..30).map(|round| (round, time)));
                cell
            });
            let (lines, chosen) = choose("limit", &values, rows, &[cells.into()]);
            let file: std::collections::BTreeMap<String, String> = toml::from_str(&lines).unwrap();
            assert_eq!(
                file.get("limit"),
                set.map(|index| &values[index]),
                "{lines}"
            );
            assert_eq!(chosen, set.unwrap_or(0));
            assert_eq!(
                lines.contains("barrier is 4.00 times"),
                set.is_some(),
                "{lines}"
            );
        }
    }
}
