use std::sync::{Arc, Mutex};

use oxshmem_framework::conformance::Kit;
use oxshmem_framework::{
    Call, Collectives, Component, Element, Group, GroupFacts, Host, Operation, Result, Scoll,
    SpanMut, Strided,
};

use crate::Fault;

faults! {
    Kit::scoll::<Faulty>();
    open_waits => barrier_holds_members_back,
    one_member_declines_the_group => barrier_holds_members_back,
    barrier_returns_at_once => barrier_holds_members_back,
    root_is_ignored => broadcasts_arrive,
    skips_root_is_ignored => broadcasts_arrive,
    it_declines_though_it_serves_all => broadcasts_arrive,
    one_member_declines_what_it_did => broadcasts_arrive,
    collect_returns_the_room => gathers_arrive,
    dest_is_cleared_first => gathers_arrive,
    strides_lose_their_sign => exchanges_arrive,
    long_reductions_lose_an_element => reductions_combine,
    source_is_cleared => reductions_combine,
    every_scan_is_inclusive => scans_add_up,
    one_type_is_not_combined => each_type_and_operator_combines,
    one_member_rounds_differently => members_get_the_same_bits,
    it_puts_before_the_target_enters => operands_are_touched_only_in_the_call,
    it_stores_before_the_target_enters => operands_are_touched_only_in_the_call,
    it_loads_before_the_root_enters => operands_are_touched_only_in_the_call,
    a_get_outlasts_the_call => operands_are_touched_only_in_the_call,
    streams_are_ignored => unknown_calls_are_declined,
    unknown_operations_are_taken => unknown_calls_are_declined,
    a_counter_keeps_counting => transient_counters_end_as_zeros,
    groups_share_their_state => groups_work_at_once,
}

/// The fallback of the group that was opened last.
type Latest = Arc<Mutex<Option<Arc<dyn Collectives>>>>;

struct Faulty(Fault, Latest);

impl Component for Faulty {
    type Params = Fault;

    fn query(fault: Fault, _: Arc<dyn Host>) -> Result<Self> {
        Ok(Self(fault, Latest::default()))
    }
}

impl Scoll for Faulty {
    fn serves_all(&self) -> Result<bool> {
        Ok(self.0.is("it_declines_though_it_serves_all"))
    }

    fn open(&self, group: Arc<dyn Group>) -> Result<Option<Arc<dyn Collectives>>> {
        let (facts, fallback) = (group.facts()?, group.fallback()?);
        *self.1.lock().unwrap() = Some(fallback.clone());
        match &*self.0.fault {
            "open_waits" => drop(fallback.barrier()?),
            "one_member_declines_the_group" if facts.rank == 1 => return Ok(None),
            _ => {}
        }
        let (fault, latest) = (self.0.clone(), self.1.clone());
        Ok(Some(Arc::new(Team {
            fault,
            group,
            facts,
            fallback,
            latest,
        })))
    }
}

/// Without a fault it leaves everything to the fallback.
struct Team {
    fault: Fault,
    group: Arc<dyn Group>,
    facts: GroupFacts,
    fallback: Arc<dyn Collectives>,
    latest: Latest,
}

fn clear(bytes: SpanMut<'_>) {
    bytes.copy_from(vec![0; bytes.len()][..].into());
}

impl Team {
    /// A broadcast that gives the right result, if no member is late.
    fn hasty_broadcast(&self, call: &Call<'_>) -> Result<Option<usize>> {
        let (group, is_root) = (&self.group, self.facts.rank == call.root);
        let mut ranks = (0..self.facts.size).filter(|_| is_root);
        match &*self.fault.fault {
            "it_puts_before_the_target_enters" => {
                ranks.try_for_each(|rank| group.put(rank, call.dest, call.source, false))?;
                group.quiet()?;
            }
            "it_stores_before_the_target_enters" => {
                let places = ranks.filter_map(|rank| group.place(rank).unwrap());
                let dests = places.filter_map(|it| call.dest.at(it.index));
                dests.for_each(|it| it.span_mut().copy_from(call.source.span()));
            }
            "it_loads_before_the_root_enters" if let Some(root) = group.place(call.root)? => {
                let early = call.source.at(root.index).unwrap().span().to_vec();
                let len = self.fallback.run(call);
                call.dest.span_mut().copy_from(early[..].into());
                return len;
            }
            "a_get_outlasts_the_call" => {
                self.fallback.barrier()?;
                let len = self.fallback.run(call);
                return group
                    .get(self.facts.rank, call.dest, call.dest, true)
                    .and(len);
            }
            _ => {}
        }
        self.fallback.run(call)
    }
}

impl Collectives for Team {
    fn barrier(&self) -> Result<bool> {
        Ok(self.fault.is("barrier_returns_at_once") || self.fallback.barrier()?)
    }

    fn run(&self, whole: &Call<'_>) -> Result<Option<usize>> {
        let (mut call, len, rank) = (*whole, whole.dest.len(), self.facts.rank);
        let unsigned = call.shape.map(|&it| Strided {
            dest_stride: it.dest_stride.abs(),
            ..it
        });
        match (&*self.fault.fault, call.operation) {
            ("root_is_ignored", _) => call.root = 0,
            ("skips_root_is_ignored", _) => call.skips_root = false,
            ("it_declines_though_it_serves_all", _) => return Ok(None),
            ("dest_is_cleared_first", Operation::GATHER) => clear(call.dest.span_mut()),
            ("strides_lose_their_sign", _) => call.shape = unsigned.as_ref(),
            ("long_reductions_lose_an_element", Operation::REDUCE) if len > 100_000 => {
                call.dest = call.dest.part(0..len - call.reduction.size());
            }
            ("every_scan_is_inclusive", _) => call.operation = Operation::INCLUSIVE_SCAN,
            ("one_type_is_not_combined", Operation::REDUCE)
                if call.reduction.element() == Element::I16 =>
            {
                call.operation = Operation::BROADCAST;
            }
            ("streams_are_ignored", _) => call.stream = None,
            ("unknown_operations_are_taken", Operation(100..)) => return Ok(Some(len)),
            ("a_counter_keeps_counting", _) => {
                self.group.add(rank, self.group.counters()?.part(0..8), 1)?;
            }
            ("groups_share_their_state", _) => {
                let latest = self.latest.lock().unwrap().clone();
                return latest.unwrap().run(&call);
            }
            _ => {}
        }
        let returned = match call.operation {
            Operation::BROADCAST => self.hasty_broadcast(&call)?,
            _ => self.fallback.run(&call)?,
        };
        match &*self.fault.fault {
            "one_member_declines_what_it_did" if rank == 1 => {
                // As it was before, unless the call is in place.
                call.dest.span_mut().copy_from(vec![0xFF; len][..].into());
                return Ok(None);
            }
            "collect_returns_the_room" | "long_reductions_lose_an_element" => return Ok(Some(len)),
            "source_is_cleared" if call.source.as_ptr() > call.dest.as_ptr() => {
                clear(call.source.span_mut())
            }
            "one_member_rounds_differently" if rank == 1 => {
                let lowest = call.dest.span_mut().part(0..1);
                lowest.copy_from([lowest.read_only().to_vec()[0] ^ 1][..].into());
            }
            _ => {}
        }
        Ok(returned)
    }
}
