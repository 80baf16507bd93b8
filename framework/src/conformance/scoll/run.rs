//! Takes a group's members through a list of calls, each on its own thread and at its own pace.
//!
//! Outside a call a member's operands hold guard bytes. So a write at the wrong time is seen there,
//! and a read spoils the reader's result.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::case::{Case, Part};
use super::group::{Member, OPERANDS_LEN, State, Team};
use super::reference::{self, Plain};
use crate::conformance::host::lock;
use crate::conformance::job::in_parallel;
use crate::conformance::memory::{GUARD, MARGIN, compare};
use crate::error::ensure;
use crate::*;

/// How long a late member gives one that waits by other means than the group's.
const LATENESS: Duration = Duration::from_millis(100);

/// Whether a member has taken a call, and the bits of an inexact result.
type Outcome = (bool, Vec<u8>);

/// Until its member's thread takes it, to drop it there.
type Held = Mutex<Option<Arc<dyn Collectives>>>;

/// A group that every member has opened, or declined.
pub struct Opened {
    team: Arc<Team>,
    members: Vec<(Member, Held)>,
    serves_all: bool,
    /// By call, that of the first member to leave it.
    outcomes: Mutex<BTreeMap<usize, Outcome>>,
}

impl Opened {
    /// Members open it one after another, so none can wait for the others.
    pub fn new(team: &Arc<Team>, scolls: &[Arc<dyn Scoll>]) -> Result<Self> {
        let mut members = Vec::new();
        for (rank, &pe) in (0..).zip(team.pes) {
            let member = Member::new(team, rank);
            let collectives = scolls[pe as usize].open(Arc::new(member.clone()))?;
            member.state().is_open.store(true, SeqCst);
            members.extend(collectives.map(|it| (member, Mutex::new(Some(it)))));
        }
        let (serves_all, pes, count) = (scolls[0].serves_all()?, team.pes, members.len());
        let is_sound = count == pes.len() || (count == 0 && !serves_all);
        ensure!(is_sound, "{count} of the PEs {pes:?} took their group");
        Ok(Self {
            team: team.clone(),
            members,
            serves_all,
            outcomes: Mutex::default(),
        })
    }

    /// Says whether any of them was put to the test.
    pub fn run(&self, cases: &[Case]) -> Result<bool> {
        in_parallel(self.members.len() as u32, |rank| {
            if let Err(error) = self.run_member(rank, cases) {
                let place = format_args!("member {rank} of the PEs {:?}", self.team.pes);
                self.team.failure.get_or_init(|| error.context(place));
            }
            Ok(())
        })?;
        self.team.failure.get().cloned().map_or(Ok(()), Err)?;
        let was_taken = lock(&self.outcomes).values().any(|it| it.0);
        Ok(was_taken || (!self.members.is_empty() && cases.iter().any(Case::is_unknown)))
    }

    fn run_member(&self, rank: u32, cases: &[Case]) -> Result<()> {
        let (member, collectives) = &self.members[rank as usize];
        let collectives = lock(collectives).take().expect("a group runs once");
        let (memory, mut guarded) = (&member.state().memory, 0);
        let guards = vec![GUARD; OPERANDS_LEN];
        let expect_guards =
            |len| memory.expect(0, &guards[..len], "it wrote to an operand outside the call");
        for (number, case) in (1..).zip(cases) {
            let part = case.part(number, rank as usize, self.members.len());
            let len = part.dest.end.max(part.source.end) + MARGIN;
            if len > guarded {
                memory.write(guarded, &guards[guarded..len]);
                guarded = len;
            }
            self.hold_back(member, case, number)?;
            expect_guards(guarded)?;
            self.call(member, &*collectives, case, number, (part, &guards[..len]))
                .map_err(|error| error.context(format_args!("call {number} ({case})")))?;
        }
        self.meet(member)?;
        drop(collectives);
        expect_guards(guarded)
    }

    fn meet(&self, member: &Member) -> Result<()> {
        // No component can ask for these ranks as a fallback's.
        let ranks = (0..self.members.len() as u32).chain([0]).collect();
        Plain {
            member: member.clone(),
            name: (ranks, false),
        }
        .barrier()
        .map(drop)
    }

    /// Whether `test` holds for all members but this one.
    fn others(&self, member: &Member, test: impl Fn(&State) -> bool) -> bool {
        let mut states = (0..).zip(&self.team.states);
        states.all(|(rank, state)| rank == member.rank || test(state))
    }

    fn hold_back(&self, member: &Member, case: &Case, number: usize) -> Result<()> {
        if case
            .late
            .is_none_or(|late| late % self.members.len() as u32 != member.rank)
        {
            return Ok(());
        }
        member.until("a member", || {
            self.others(member, |it| it.entered.load(SeqCst) >= number)
        })?;
        let start = Instant::now();
        member.until("a member", || {
            self.others(member, |it| it.stalled.load(SeqCst) >= number)
                || start.elapsed() > LATENESS
        })
    }

    fn call(
        &self,
        member: &Member,
        collectives: &dyn Collectives,
        case: &Case,
        number: usize,
        (
            Part {
                dest,
                source,
                input,
            },
            guards,
        ): (Part, &[u8]),
    ) -> Result<()> {
        let (state, size, shape) = (member.state(), self.members.len(), case.shape());
        let is_private = source.is_empty() || case.operation == Some(Operation::COLLECT);
        let residence = if is_private {
            Residence::PRIVATE
        } else {
            case.residence
        };
        // SAFETY: the operands are on no device, so no component can have a use for it.
        let stream = unsafe { crate::Stream::new(usize::MAX, 0, &[]) };
        let call = case.operation.map(|operation| Call {
            reduction: case.reduction,
            table: input.table[..].into(),
            shape: (operation == Operation::ALLTOALL).then_some(&shape),
            stream: case.has_stream.then_some(&stream),
            // It stays for a few calls, so that it can run ahead.
            root: (number / 5 % size) as u32,
            skips_root: case.skips_root,
            ..Call::new(
                operation,
                member.operand(dest.start, dest.len(), case.residence),
                member.operand(source.start, source.len(), residence),
            )
        });
        let all_have_entered = || self.others(member, |it| it.entered.load(SeqCst) >= number);

        state.memory.write(source.start, &input.bytes);
        state.entered.store(number, SeqCst);
        if case.operation == Some(Operation::ALLTOALLV) {
            member.until("a member", all_have_entered)?;
        }
        let returned = match &call {
            Some(call) => collectives.run(call)?,
            None => collectives.barrier()?.then_some(0),
        };
        let was_early = call.is_none() && returned.is_some() && !all_have_entered();
        state.left.store(number, SeqCst);
        let found = state.memory.read(0, guards.len());
        state.memory.write(0, guards);
        member.quiet()?;
        state.stalled.store(number, SeqCst);

        ensure!(!was_early, "it returned before all had entered");
        let is_taken = returned.is_some();
        ensure!(!(is_taken && case.is_unknown()), "it took the call");
        ensure!(
            is_taken || case.is_unknown() || !self.serves_all,
            "it serves all, yet declined"
        );
        let mut expected = guards.to_vec();
        expected[source].copy_from_slice(&input.bytes);
        let mut bits = Vec::new();
        if let (Some(call), Some(returned)) = (&call, returned) {
            let input = |rank| Ok(case.part(number, rank, size).input.into());
            let (place, result) = ((member.rank as usize, size), &mut expected[dest.clone()]);
            let len = reference::result(call, place, input, (&mut *result).into())?;
            ensure!(returned == len, "it returned {returned}, not {len}");
            if case.is_inexact {
                bits = found[dest.clone()].to_vec();
                result.copy_from_slice(&bits);
            }
        }
        compare(&found, &expected, dest.start).map_err(|error| error.context("from dest"))?;
        let mut outcomes = lock(&self.outcomes);
        let first = outcomes
            .entry(number)
            .or_insert_with(|| (is_taken, bits.clone()));
        ensure!(
            first.0 == is_taken,
            "some members took it, and some declined"
        );
        compare(&bits, &first.1, 0).map_err(|error| error.context("members differ"))?;
        drop(outcomes);

        if case.checks_counters {
            self.meet(member)?;
            let counters = member.counters()?.span().to_vec();
            compare(&counters, &vec![0; counters.len()], 0)
                .map_err(|error| error.context("in its counters"))?;
            self.meet(member)?;
        }
        Ok(())
    }
}
