//! The HTML report. It has no script and loads nothing, and its policy forbids both.

use std::cmp::Reverse;
use std::fmt::{Result, Write};
use std::time::Duration;

use bytesize::ByteSize;
use html_escape::encode_safe as escaped;
use oxshmem::trace::part::{Activity, Traffic};

use crate::totals::{SiteName, Totals};

const MOST_SITES: usize = 30;
/// A larger heat map has no room for figures in its cells.
const LABELLED_GROUPS: usize = 8;

/// The parts of a PE's time, and whether each counts as waiting.
const USES: [(&str, bool, &[Activity]); 6] = {
    use Activity::*;
    [
        ("puts, gets, atomics", false, &[Put, Get, Atomic]),
        ("fence, quiet", false, &[Ordering]),
        ("memory, teams, contexts", false, &[Management]),
        ("waits, tests, locks", true, &[Wait, Test, Lock]),
        ("barriers", true, &[Barrier]),
        ("other collectives", true, &[Collective]),
    ]
};

pub fn page(title: &str, totals: &Totals) -> std::result::Result<String, std::fmt::Error> {
    let (title, style) = (escaped(title), include_str!("report.css"));
    let mut page = format!(
        r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width">
<meta name="generator" content="oxshmem">
<title>{title}</title>
<style>{style}</style>
<h1>{title}</h1>
<p>PEs: {} · hosts: {} · calls: {} · run time: {}. For the timeline, open {title} in Perfetto.</p>
"#,
        totals.n_pes,
        totals.hosts.len(),
        totals.calls,
        time(totals.duration),
    );
    for caveat in totals.caveats() {
        writeln!(page, r#"<p class="caveat">{caveat}.</p>"#)?;
    }
    for section in [unfinished, waiting, call_sites, traffic, sizes] {
        page += "<section>";
        section(&mut page, totals)?;
        page += "</section>\n";
    }
    Ok(page)
}

fn time(nanoseconds: u64) -> String {
    format!("{:.1?}", Duration::from_nanos(nanoseconds))
}

fn size(bytes: u64) -> String {
    ByteSize(bytes).to_string()
}

fn percent(part: u64, whole: u64) -> f64 {
    100.0 * part as f64 / whole.max(1) as f64
}

fn site_cells((routine, place): &SiteName) -> String {
    let names = [routine, &place.function, &place.location, &place.callers];
    let [routine, function, location, callers] = names.map(escaped);
    let callers = (!place.callers.is_empty()).then(|| format!("<small>from {callers}</small>"));
    let callers = callers.unwrap_or_default();
    format!(
        r#"<td class="text">{routine}<td class="name">{function}<small>{location}</small>{callers}"#
    )
}

fn legend<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let key = |(colour, name)| format!(r#"<span><i class="c{colour}"></i>{name}</span>"#);
    let keys = String::from_iter((0..).zip(names).map(key));
    format!(r#"<p class="legend">{keys}</p>"#)
}

/// A cell with the values side by side, in the legend's colours.
fn bar(values: &[u64], whole: u64, describe: fn(u64) -> String) -> String {
    let piece = |(colour, &value)| {
        let (width, title) = (percent(value, whole), describe(value));
        format!(r#"<div class="c{colour}" style="width:{width:.2}%" title="{title}"></div>"#)
    };
    let pieces = String::from_iter((0..).zip(values).map(piece));
    format!(r#"<td class="wide"><div class="bar">{pieces}</div>"#)
}

fn unfinished(page: &mut String, totals: &Totals) -> Result {
    if totals.unfinished.is_empty() {
        return Ok(());
    }
    *page += r#"<h2>Calls that never returned</h2><p>Their time is not counted below.</p>
<table class="list"><tr><th class="text">Routine<th class="name">Called from<th class="name">PEs"#;
    for (site, pes) in &totals.unfinished {
        let (site, pes) = (
            site_cells(site),
            crate::ranges::ranges(pes.iter().map(|&pe| pe as usize)),
        );
        writeln!(page, r#"<tr>{site}<td class="name">{pes}"#)?;
    }
    writeln!(page, "</table>")
}

fn waiting(page: &mut String, totals: &Totals) -> Result {
    let names = USES.iter().map(|each| each.0).chain(["the program"]);
    *page += "<h2>Time spent waiting</h2><p>Waiting is the time in waits, tests, locks, barriers \
              and other collectives. The PE that waits least is the one that the others wait for.</p>";
    *page += &legend(names);
    *page += r#"<table class="list"><tr><th>PE<th>Waiting<th>Share<th class="wide">"#;
    let recorded = totals.times.iter().enumerate();
    for (group, times) in recorded.filter(|(_, times)| times.all > 0) {
        let spent = |activity: &Activity| times.by_activity[*activity as usize];
        let mut uses = Vec::from_iter(USES.iter().map(|it| it.2.iter().map(spent).sum::<u64>()));
        let waits = uses.iter().zip(USES).filter(|(_, each)| each.1);
        let waited = waits.map(|(time, _)| time).sum();
        // Threads can be in the library for longer together than the PE ran.
        let in_library = uses.iter().sum();
        let all = times.all.max(in_library);
        uses.push(all - in_library);
        let (name, share) = (totals.group_name(group), percent(waited, all));
        let (waited, bar) = (time(waited), bar(&uses, all, time));
        writeln!(page, "<tr><th>{name}<td>{waited}<td>{share:.0}%{bar}")?;
    }
    writeln!(page, "</table>")
}

fn call_sites(page: &mut String, totals: &Totals) -> Result {
    let mut sites = Vec::from_iter(totals.sites.iter().filter(|(_, cost)| cost.time > 0));
    sites.sort_by_key(|(_, cost)| Reverse(cost.time));
    let (shown, all) = (sites.len().min(MOST_SITES), sites.len());
    write!(
        page,
        r#"<h2>Costliest call sites</h2><p>{shown} of {all}, summed over all PEs.</p>
<table class="list"><tr><th class="text">Routine<th class="name">Called from
<th>Time<th>Calls<th>Mean<th>Longest<th>Data"#
    )?;
    for &(site, cost) in &sites[..shown] {
        let [total, mean, longest] = [cost.time, cost.time / cost.calls, cost.longest].map(time);
        let data = Some(cost.bytes).filter(|&bytes| bytes > 0).map(size);
        let (site, calls, data) = (site_cells(site), cost.calls, data.unwrap_or_default());
        writeln!(
            page,
            "<tr>{site}<td>{total}<td>{calls}<td>{mean}<td>{longest}<td>{data}"
        )?;
    }
    writeln!(page, "</table>")
}

fn traffic(page: &mut String, totals: &Totals) -> Result {
    *page += "<h2>Traffic between PEs</h2>";
    if totals.traffic.iter().flatten().all(|it| it.calls == 0) {
        return writeln!(page, "<p>There were no puts, gets or atomics.</p>");
    }
    *page += r#"<p>Puts, gets and atomics, from the PE that called (row) to the PE whose memory
it reached (column). Collectives are not included.</p><div class="maps">"#;
    heat_map(page, totals, "Data", |it| it.bytes, size)?;
    heat_map(page, totals, "Calls", |it| it.calls, |it| it.to_string())?;
    writeln!(page, "</div>")
}

fn heat_map(
    page: &mut String,
    totals: &Totals,
    caption: &str,
    measure: fn(&Traffic) -> u64,
    describe: fn(u64) -> String,
) -> Result {
    let cells = totals.traffic.iter().flatten();
    let most = cells.map(measure).max().unwrap_or(0);
    let names = Vec::from_iter((0..totals.traffic.len()).map(|it| totals.group_name(it)));
    let is_labelled = names.len() <= LABELLED_GROUPS;
    let (class, darkest) = (if is_labelled { "" } else { " dense" }, describe(most));
    write!(
        page,
        r#"<table class="map{class}"><caption>{caption} (darkest: {darkest})</caption>
<thead><tr><th><th>{}<tbody>"#,
        names.join("<th>")
    )?;
    for (from, row) in names.iter().zip(&totals.traffic) {
        write!(page, "\n<tr><th>{from}")?;
        for (to, value) in names.iter().zip(row.iter().map(measure)) {
            if value == 0 {
                *page += "<td>";
                continue;
            }
            let (lightness, text) = (92.0 - 0.65 * percent(value, most), describe(value));
            let class = if lightness < 50.0 { "dark" } else { "light" };
            let label = if is_labelled { &text } else { "" };
            write!(
                page,
                r#"<td class="{class}" style="background:hsl(205 75% {lightness:.0}%)" title="{from} → {to}: {text}">{label}"#
            )?;
        }
    }
    writeln!(page, "</table>")
}

fn sizes(page: &mut String, totals: &Totals) -> Result {
    let most = totals.sizes.values().map(|it| it.iter().sum()).max();
    let Some(most) = most else { return Ok(()) };
    *page += "<h2>Message sizes</h2>";
    *page += &legend(["puts", "gets", "collectives (one PE's share)"]);
    *page += r#"<table class="list"><tr><th>Up to<th>Puts<th>Gets<th>Collectives<th class="wide">"#;
    for (exponent, calls @ [puts, gets, collectives]) in &totals.sizes {
        let (limit, bar) = (size(1 << exponent), bar(calls, most, |it| it.to_string()));
        writeln!(
            page,
            "<tr><th>{limit}<td>{puts}<td>{gets}<td>{collectives}{bar}"
        )?;
    }
    writeln!(page, "</table>")
}
