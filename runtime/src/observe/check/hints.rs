//! Tells the launcher which calls were reordered and what would have prevented it.
//!
//! It does so at once: the PE that fails for it is often another, and this one may be gone by then.

use rustc_hash::{FxHashMap, FxHashSet};

use super::held::Held;
use crate::observe::caller::Caller;
use crate::observe::event::{Event, Fetched, What};
use crate::world::World;

#[derive(Default)]
pub(super) struct Hints {
    places: FxHashMap<Caller, String>,
    /// Since a call was last held.
    given: FxHashSet<(Caller, Caller)>,
}

impl Hints {
    /// Before its delay begins, since the first line takes a while to find.
    pub fn holding(&mut self, world: &World, event: &Event) {
        self.given.clear();
        let call = self.name(event);
        if !only_writes(event) {
            let text =
                format!("{call} left its buffer unfilled; call shmem_quiet before reading that");
            world.job.launcher.link.note_reordering(&text);
        }
    }

    pub fn overtaken(&mut self, world: &World, held: &Held, by: &Event) {
        let pair = (held.event.callers.first(), by.callers.first());
        if !only_writes(&held.event) || pair.0 == pair.1 || !self.given.insert(pair) {
            return;
        }
        // A fence orders only what is written to one PE on one context.
        let cure = match only_writes(by) && by.what.route() == Some(held.route) {
            true => "shmem_fence",
            false => "shmem_quiet",
        };
        let (first, second) = (self.name(&held.event), self.name(by));
        let text = format!(
            "{first} took effect after {second}; if their order matters, call {cure} between them"
        );
        world.job.launcher.link.note_reordering(&text);
    }

    fn name(
        &mut self,
        Event {
            routine, callers, ..
        }: &Event,
    ) -> String {
        let caller = callers.first();
        let place = self
            .places
            .entry(caller)
            .or_insert_with(|| caller.to_string());
        format!("{routine} at {place}")
    }
}

fn only_writes(event: &Event) -> bool {
    match event.what {
        What::Put(_) => true,
        What::Atomic(atomic) => atomic.fetched == Fetched::Dropped,
        _ => false,
    }
}
