//! The report as text.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};

use comfy_table::{CellAlignment, Table, presets};

use crate::peers::{FLOOR, OURS, RUST};
use crate::report::Report;

impl Display for Report {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let has_rust = self.rows.iter().any(|row| row.result(RUST).is_some());
        let others: Vec<_> = [FLOOR]
            .into_iter()
            .chain(has_rust.then_some(RUST))
            .chain(self.peers.iter().map(String::as_str))
            .collect();
        let ratio = |ratio: Option<f64>| {
            ratio
                .map(|ratio| format!("{ratio:.2}x"))
                .unwrap_or_default()
        };
        let mut table = Table::new();
        let headings = others.iter().flat_map(|&name| [name, "ratio"]);
        table
            .load_preset(presets::NOTHING)
            .set_header(["row", OURS, "best"].into_iter().chain(headings));
        let mut failures = BTreeMap::<_, Vec<_>>::new();
        for row in &self.rows {
            let value = |value: Option<f64>| value.map(|value| quantity(value, row.unit));
            let median = |name: &str| {
                value(row.results[name].median).unwrap_or(row.results[name].status.into())
            };
            let ours = [
                row.name.clone(),
                median(OURS),
                value(row.results[OURS].best).unwrap_or_default(),
            ];
            let theirs = others
                .iter()
                .flat_map(|&name| [median(name), ratio(row.results[name].ratio)]);
            table.add_row(ours.into_iter().chain(theirs));
            for (name, outcome) in &row.results {
                if let Some(detail) = &outcome.detail {
                    failures.entry((name, detail)).or_default().push(&row.name);
                }
            }
        }
        let means = others.iter().flat_map(|&name| {
            [
                String::new(),
                ratio(self.geometric_means.get(name).copied()),
            ]
        });
        table.add_row(
            ["geometric mean", "", ""]
                .map(String::from)
                .into_iter()
                .chain(means),
        );
        for column in table.column_iter_mut().skip(1) {
            column.set_cell_alignment(CellAlignment::Right);
        }
        writeln!(out, "{}\n", table.trim_fmt())?;
        writeln!(
            out,
            "Medians. A ratio is their value over oxshmem's: above 1, oxshmem is ahead."
        )?;
        if let Some(mean) = self.geometric_mean_to_best_peer {
            writeln!(out, "Geometric mean to each row's best peer: {mean:.2}x")?;
        }
        for ((name, detail), rows) in failures {
            writeln!(
                out,
                "\n{name} failed on {} row(s) from {}: {detail}",
                rows.len(),
                rows[0]
            )?;
        }
        Ok(())
    }
}

fn quantity(value: f64, unit: &str) -> String {
    let (value, unit) = match value {
        1e6.. if unit == "bytes" => (value / 1e6, "MB"),
        1e3.. if unit == "bytes" => (value / 1e3, "kB"),
        _ if unit == "bytes" => (value, "B"),
        1e6.. => (value / 1e6, "ms"),
        1e3.. => (value / 1e3, "us"),
        _ => (value, "ns"),
    };
    let decimals = usize::from(value < 100.0) + usize::from(value < 10.0);
    format!("{value:.decimals$} {unit}")
}
