//! Keeps the timeline of a busy job small enough to open.

use std::collections::HashMap;

use oxshmem::trace::part::{Header, Span};

/// The site of a span that stands for calls from several.
const MIXED: u32 = u32::MAX;

/// The whole job gets a quarter as many spans as one PE's ring holds.
pub fn most_spans(header: &Header) -> usize {
    (header.capacity / 4 / u64::from(header.n_pes)).max(1000) as usize
}

/// Keeps the longest and the last as they are, and joins the neighbours between them.
pub fn thinned(spans: &[Span], most: usize) -> Vec<Span> {
    if spans.len() <= most {
        return spans.into();
    }
    // A quarter each: the longest, the runs that they cut short, other runs, and the last.
    let quarter = most / 4;
    let length = |span: &Span| span.end.checked_sub(span.start).unwrap_or(u64::MAX);
    let mut lengths = Vec::from_iter(spans.iter().map(length));
    let long = *lengths.select_nth_unstable(spans.len() - quarter).1;
    let (mut kept, mut runs) = (Vec::<Span>::new(), HashMap::<u32, (usize, usize)>::new());
    for (number, span) in spans.iter().enumerate() {
        if length(span) > long || span.end < span.start || spans.len() - number <= quarter {
            runs.remove(&span.thread);
            kept.push(*span);
        } else if let Some((at, count)) = runs.get_mut(&span.thread)
            && *count < spans.len().div_ceil(quarter)
            && let Some(calls) = kept[*at].calls.checked_add(span.calls)
        {
            let run = &mut kept[*at];
            (run.end, run.calls, *count) = (span.end, calls, *count + 1);
            run.bytes = run.bytes.saturating_add(span.bytes);
            run.site = if run.site == span.site {
                span.site
            } else {
                MIXED
            };
            run.peer = if run.peer == span.peer { span.peer } else { -1 };
        } else {
            runs.insert(span.thread, (kept.len(), 1));
            kept.push(*span);
        }
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_call_is_lost_and_the_long_and_the_last_stay_apart() {
        let span = |n: u64| Span {
            start: 1000 * n + 1,
            end: 1000 * n + if n == 4321 { 900 } else { 2 + n * 7919 % 97 },
            bytes: 8,
            calls: 1,
            peer: 0,
            site: (n % 3) as u32,
            thread: 0,
        };
        let kept = thinned(&Vec::from_iter((0..100_000).map(span)), 1000);
        assert!(kept.len() <= 1001, "{}", kept.len());
        assert_eq!(kept.iter().map(|it| it.calls).sum::<u32>(), 100_000);
        assert!(kept.is_sorted_by(|a, b| a.end < b.start));
        for n in [4321, 99_999] {
            assert!(
                kept.iter()
                    .any(|it| (it.start, it.calls) == (span(n).start, 1))
            );
        }
    }
}
