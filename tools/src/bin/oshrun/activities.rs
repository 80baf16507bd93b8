//! Says what the PEs are doing, with one line for those that are at the same place.

use std::collections::BTreeMap;

use crate::pe::{self, Leave, Pe, Phase};

/// Each line has a newline before it.
pub fn of(pes: &[Pe]) -> String {
    let mut groups = BTreeMap::<_, Vec<usize>>::new();
    for (rank, pe) in pes.iter().enumerate() {
        let place = pe
            .place
            .as_deref()
            .filter(|it| pe.is_running() && !it.is_empty());
        // A PE that polls is in a routine only at times, and is at the same place all the same.
        groups
            .entry((place, place.is_none().then(|| activity(pe, true))))
            .or_default()
            .push(rank);
    }
    let mut groups = Vec::from_iter(groups);
    groups.sort_by_key(|(_, ranks)| ranks[0]);
    let line = |((place, _), ranks): ((Option<&str>, _), Vec<usize>)| {
        let members = || ranks.iter().map(|&rank| &pes[rank]);
        let speaker = members()
            .max_by_key(|pe| (pe.waits_in.is_some(), pe.routine.is_some()))
            .unwrap_or(&pes[ranks[0]]);
        let activity = activity(speaker, members().all(|pe| pe.waits_in == speaker.waits_in));
        let place = place.map(|it| format!(", at {it}")).unwrap_or_default();
        format!("\n  {}: {activity}{place}", pe::names(&ranks))
    };
    groups.into_iter().map(line).collect()
}

fn activity(pe: &Pe, names_awaited: bool) -> String {
    let moment = pe.phase.moment();
    match (&pe.waits_in, &pe.routine) {
        _ if !pe.is_running() => format!("exited {moment}"),
        _ if pe.in_fence => "waiting for the other PEs to exchange addresses".to_owned(),
        _ if pe.leave != Leave::Now => "running exit handlers".to_owned(),
        (Some(what), _) if names_awaited => format!("waiting in {what}"),
        (Some(what), _) => format!("waiting in {}", what.split(',').next().unwrap_or_default()),
        (_, Some(routine)) => format!("in {routine}"),
        _ if pe.phase == Phase::Active => "not waiting in an OpenSHMEM routine".to_owned(),
        _ => format!("running, {moment}"),
    }
}
