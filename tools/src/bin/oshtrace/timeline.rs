//! Writes the timeline, in the JSON Trace Event format that Perfetto reads.

use std::collections::HashMap;
use std::fmt::{self, Display};
use std::io::{Result, Write};

use oxshmem::trace::part::Span;
use serde_json::json;

use crate::parts::Part;
use crate::thinning::{most_spans, thinned};
use crate::totals::Totals;

/// Raised when a field goes or changes its meaning.
const FORMAT: u32 = 1;
const MIXED: &str = r#""name":"several routines","cat":"mixed","args":{"function":"","at":"""#;

pub struct Timeline<W> {
    out: W,
    /// Threads so far. Each gets a number of its own in the whole job.
    threads: usize,
    separator: &'static str,
}

struct Microseconds(u64);

impl Display for Microseconds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{:03}", self.0 / 1000, self.0 % 1000)
    }
}

impl<W: Write> Timeline<W> {
    pub fn begin(mut out: W) -> Result<Self> {
        out.write_all(b"{\"traceEvents\":[")?;
        Ok(Self {
            out,
            threads: 0,
            separator: "\n",
        })
    }

    pub fn add(&mut self, part: &Part) -> Result<()> {
        let pe = part.header.pe;
        // Viewers take process 0 for the kernel's.
        let pid = pe + 1;
        let name = format!("PE {pe} on {}", part.host);
        self.describe("process_name", pid, 0, json!({ "name": name }))?;
        self.describe("process_sort_index", pid, 0, json!({ "sort_index": pe }))?;
        let sites = Vec::from_iter(part.sites.iter().map(|site| {
            let (name, category) = (json!(site.routine), site.category());
            let (function, at) = (json!(site.place.function), json!(site.place.location));
            let callers = (!site.place.callers.is_empty()).then(|| format!(r#","callers":{}"#, json!(site.place.callers)));
            let callers = callers.unwrap_or_default();
            format!(r#""name":{name},"cat":"{category}","args":{{"function":{function},"at":{at}{callers}"#)
        }));
        let mut threads = HashMap::new();
        for span in &thinned(&part.spans, most_spans(&part.header)) {
            let fresh = self.threads + 1;
            let tid = *threads.entry(span.thread).or_insert(fresh);
            if tid == fresh {
                self.threads = fresh;
                let name = format!("thread {}", span.thread);
                self.describe("thread_name", pid, tid, json!({ "name": name }))?;
            }
            let site = sites.get(span.site as usize).map_or(MIXED, String::as_str);
            self.span(pid, tid, site, span)?;
        }
        Ok(())
    }

    pub fn end(mut self, totals: &Totals) -> Result<()> {
        let about = json!({
            "generator": "oxshmem",
            "format": FORMAT,
            "version": env!("CARGO_PKG_VERSION"),
            "pes": totals.n_pes,
            "recorded_pes": totals.recorded_pes,
            "finalized_pes": totals.finalized_pes,
            "calls": totals.calls,
            "dropped_calls": totals.dropped_calls,
        });
        let rest = format!(r#""displayTimeUnit":"ns","otherData":{about}"#);
        writeln!(self.out, "\n],{rest}}}")?;
        self.out.flush()
    }

    fn describe(
        &mut self,
        what: &str,
        pid: u32,
        tid: usize,
        args: serde_json::Value,
    ) -> Result<()> {
        let event = json!({ "ph": "M", "name": what, "pid": pid, "tid": tid, "args": args });
        let separator = std::mem::replace(&mut self.separator, ",\n");
        write!(self.out, "{separator}{event}")
    }

    fn span(&mut self, pid: u32, tid: usize, site: &str, span: &Span) -> Result<()> {
        let (out, start) = (&mut self.out, Microseconds(span.start));
        write!(out, ",\n{{\"pid\":{pid},\"tid\":{tid},\"ts\":{start},")?;
        match span.end.checked_sub(span.start) {
            Some(time) => write!(out, r#""ph":"X","dur":{},{site}"#, Microseconds(time)),
            None => write!(out, r#""ph":"B",{site}"#),
        }?;
        if span.calls > 1 {
            write!(out, r#","calls":{}"#, span.calls)?;
        }
        if span.bytes > 0 {
            write!(out, r#","bytes":{}"#, span.bytes)?;
        }
        if span.peer >= 0 {
            write!(out, r#","pe":{}"#, span.peer)?;
        }
        out.write_all(b"}}")
    }
}
