//! The results and their ratios, in the shape of the JSON format.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::contender::{Contender, Role};
use crate::measure::Cell;
use crate::peers::{FLOOR, OURS, RUST};
use crate::process::Fault;
use crate::rows::{Row, Transport};
use crate::settings::Settings;
use crate::stats::{Samples, geometric_mean, median, paired_ratio};

#[derive(Serialize)]
pub struct Report {
    format: u32,
    version: &'static str,
    transport: Transport,
    rounds: u32,
    slice_ms: u128,
    pes: usize,
    read_results: bool,
    cpus: Vec<usize>,
    pub peers: Vec<String>,
    pub rows: Vec<ReportRow>,
    pub geometric_means: BTreeMap<String, f64>,
    pub geometric_mean_to_best_peer: Option<f64>,
}

#[derive(Serialize)]
pub struct ReportRow {
    pub name: String,
    pub unit: &'static str,
    floor_kind: Option<String>,
    pub results: BTreeMap<String, Outcome>,
    #[serde(skip)]
    pub is_ours_alone: bool,
}

#[derive(Serialize, Default)]
pub struct Outcome {
    pub status: &'static str,
    pub detail: Option<String>,
    pub median: Option<f64>,
    pub best: Option<f64>,
    pub ratio: Option<f64>,
    samples: Vec<f64>,
}

impl Outcome {
    fn new(cell: &Cell, ours: &Samples) -> Self {
        let values = || cell.samples.values().copied();
        let (status, detail) = match &cell.fault {
            None => {
                return Self {
                    status: "ok",
                    detail: None,
                    median: median(values()),
                    best: values().reduce(f64::min),
                    ratio: paired_ratio(&cell.samples, ours),
                    samples: values().collect(),
                };
            }
            Some(Fault::Absent) => ("absent", None),
            Some(Fault::Wrong) => ("wrong", None),
            Some(Fault::Hung) => ("hung", None),
            Some(Fault::Failed(detail)) => ("failed", Some(detail.clone())),
        };
        Self {
            status,
            detail,
            ..Self::default()
        }
    }

    fn is_broken(&self) -> bool {
        !matches!(self.status, "ok" | "absent")
    }
}

impl ReportRow {
    pub fn result(&self, name: &str) -> Option<&Outcome> {
        self.results.get(name)
    }

    /// Our own cell comes first.
    fn new(row: &Row, contenders: &[Contender], cells: &[Cell]) -> Self {
        let none = Samples::new();
        let ours = if cells[0].fault.is_none() {
            &cells[0].samples
        } else {
            &none
        };
        let (mut results, mut floors) = (BTreeMap::new(), Vec::new());
        for (contender, cell) in contenders.iter().zip(cells) {
            let entry = (contender.name.clone(), Outcome::new(cell, ours));
            match contender.role {
                Role::Floor(floor) if row.floors.contains(&floor) => floors.push(entry),
                Role::Floor(_) => {}
                _ => results.extend([entry]),
            }
        }
        let time = |outcome: &Outcome| outcome.median.unwrap_or(f64::INFINITY);
        let quickest = floors
            .into_iter()
            .min_by(|a, b| time(&a.1).total_cmp(&time(&b.1)));
        let (floor_kind, floor) = quickest.unzip();
        let absent = Outcome {
            status: "absent",
            ..Outcome::default()
        };
        results.insert(FLOOR.into(), floor.unwrap_or(absent));
        Self {
            name: row.name.clone(),
            unit: row.probe.unit(),
            floor_kind,
            results,
            is_ours_alone: row.probe.is_ours_alone(),
        }
    }
}

impl Report {
    pub fn new(
        rows: &[Row],
        contenders: &[Contender],
        cells: &[Vec<Cell>],
        transport: Transport,
        settings: &Settings,
    ) -> Self {
        let rows: Vec<_> = rows
            .iter()
            .zip(cells)
            .map(|(row, cells)| ReportRow::new(row, contenders, cells))
            .collect();
        let peers: Vec<_> = contenders
            .iter()
            .filter(|contender| matches!(contender.role, Role::Peer | Role::Mpi | Role::Bystander))
            .map(|peer| peer.name.clone())
            .collect();
        let mean_to_best_of = |names: &[String]| {
            let least = |row: &ReportRow| {
                names
                    .iter()
                    .filter_map(|name| row.results.get(name)?.ratio)
                    .reduce(f64::min)
            };
            let counted = rows.iter().filter(|row| !row.is_ours_alone);
            geometric_mean(&counted.filter_map(least).collect::<Vec<_>>())
        };
        let geometric_means = peers
            .iter()
            .cloned()
            .chain([FLOOR, RUST].map(String::from))
            .filter_map(|name| Some((name.clone(), mean_to_best_of(&[name])?)))
            .collect();
        Self {
            format: 1,
            version: env!("CARGO_PKG_VERSION"),
            transport,
            rounds: settings.rounds,
            slice_ms: settings.slice.as_millis(),
            pes: settings.pes,
            read_results: settings.reads_results,
            cpus: settings.cpus.clone(),
            geometric_means,
            geometric_mean_to_best_peer: mean_to_best_of(&peers),
            peers,
            rows,
        }
    }

    /// Whether oxshmem or a floor failed, hung or was wrong. A peer's trouble is only a result.
    pub fn is_broken(&self) -> bool {
        let own = |row| [OURS, RUST, FLOOR].map(|name| ReportRow::result(row, name));
        self.rows
            .iter()
            .flat_map(own)
            .flatten()
            .any(Outcome::is_broken)
    }
}
