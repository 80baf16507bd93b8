//! The PEs of a collective call, with the components that serve them.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bytemuck::{Pod, cast_slice_mut};
use oxshmem_framework::{
    self as framework, Call, Collectives, Operand, Reduction, SHORT_BYTES, Span, SpanMut, Stream,
};

use super::Common;
use super::call::Collective;
use super::combine::{Min, SAME_OR_ZERO, Sum, reduction};
use super::device::OnDevices;
use super::members::{Members, lent, returned};
use super::nodes::Nodes;
use super::storage::{Finder, Part, Slots, Storage};
use crate::base::{Pes, Result, bail};
use crate::memory::{Local, Memory, Queues, control};

/// A team or an active set. Every member makes each call, with the arguments that the standard asks
/// to be the same.
pub(crate) struct Group {
    /// Nearly every call is its.
    first: Arc<dyn Collectives>,
    /// By falling priority. The last, or else the first, is the fallback.
    others: Box<[Arc<dyn Collectives>]>,
    /// Those of `members`, a load nearer.
    rank: u32,
    size: u32,
    pub(super) members: Arc<Members>,
    pub(super) on_devices: OnDevices,
}

impl Group {
    pub(super) fn open(members: Members) -> Result<Self> {
        let members = Arc::new(members);
        let components = &members.memory().job.components;
        let Some(fallback) = components
            .last_scoll
            .open(members.clone())
            .map_err(returned)?
        else {
            bail!("the scoll component of last resort has declined a group");
        };
        members.fallback.get_or_init(|| Arc::downgrade(&fallback));
        let mut all = Vec::new();
        // A transient group has only the fallback's counters.
        for scoll in components
            .scolls
            .iter()
            .filter(|_| matches!(members.storage, Storage::Slots(..)))
        {
            all.extend(scoll.open(members.clone()).map_err(returned)?);
        }
        all.push(fallback);
        Ok(Self {
            first: all.remove(0),
            others: all.into(),
            rank: members.rank,
            size: members.pes.size(),
            members,
            on_devices: OnDevices::default(),
        })
    }

    /// A team's. Its slots are all zero.
    pub fn of_team(common: &Arc<Common>, members: Pes, rank: u32, slots: Slots) -> Result<Self> {
        Self::open(Members::new(
            common,
            members,
            rank,
            Storage::Slots(slots, Part::Team),
        ))
    }

    /// That of all PEs, in slot 0. Collective: it finds out where they are.
    pub fn everyone(common: &Arc<Common>) -> Result<Self> {
        let (nodes, job) = (Nodes::find(common)?, &common.context.memory.job);
        common.nodes.get_or_init(|| nodes);
        Self::of_team(common, Pes::first(job.n_pes), job.pe, Slots::Same(0))
    }

    /// One whose sync array, at `sync`, goes back to zeros after each call, like a program's `pSync`.
    pub fn on_sync_array(
        common: &Arc<Common>,
        members: Pes,
        rank: u32,
        sync: usize,
    ) -> Result<Self> {
        Self::open(Members::new(common, members, rank, Storage::Array(sync)))
    }

    /// The same where the arrays are not symmetric. `find` is asked once for each of the few members
    /// that this one signals, and a barrier signals the same ones each time.
    pub fn on_sync_arrays(
        common: &Arc<Common>,
        members: Pes,
        rank: u32,
        find: Finder,
    ) -> Result<Self> {
        Self::open(Members::new(
            common,
            members,
            rank,
            Storage::Found(find, Default::default()),
        ))
    }

    /// Collective. Leaves this member's slot ready for another team.
    pub fn retire(&self) -> Result<()> {
        // In the fallback's barrier each member reads only its own memory, and consumes all that it
        // is sent. So afterwards nobody touches this one's.
        self.others
            .last()
            .unwrap_or(&self.first)
            .barrier()
            .map_err(returned)?;
        self.clear()
    }

    /// The same, for a member that knows that no other will touch its slot again.
    pub fn clear(&self) -> Result<()> {
        let (members, memory) = (&self.members, self.memory());
        let Storage::Slots(slots, _) = &members.storage else {
            return Ok(());
        };
        let (slot, zero) = (slots.of(members.rank), |bytes: Local<'_>| {
            Queues::default().zero(bytes)
        });
        for (part, field) in control::slot_fields(slot)
            .into_iter()
            .enumerate()
            .take(members.parts.len())
        {
            if part == Part::Team as usize || members.parts[part].load(Relaxed) {
                zero(memory.field(field).own())?;
            }
        }
        if members.has_lines.load(Relaxed) {
            let (flag, lines) = members.common.node_memory.of(memory.job.node.rank, slot);
            zero(flag.first(size_of_val(&*flag)).into())?;
            zero(lines.first(size_of_val(&*lines)).into())?;
        }
        Ok(())
    }

    #[inline(always)]
    pub fn members(&self) -> &Pes {
        &self.members.pes
    }

    /// This PE's.
    #[inline(always)]
    pub fn rank(&self) -> u32 {
        self.rank
    }

    #[inline(always)]
    pub fn size(&self) -> u32 {
        self.size
    }

    #[inline(always)]
    pub fn memory(&self) -> &Memory {
        self.members.memory()
    }

    /// Returns once every member has called it. It does not complete what they have issued.
    #[inline(always)]
    pub fn sync(&self) -> Result<()> {
        self.barrier().map(drop).map_err(returned)
    }

    #[inline(always)]
    pub fn run(&self, call: &Collective, table: &[usize]) -> Result<()> {
        self.check(call)?;
        call.with_operands(
            self,
            table,
            #[inline(always)]
            |call| self.dispatch(call),
        )
    }

    /// The same in the order of a stream.
    pub fn enqueue(&self, call: &Collective, stream: &Stream<'_>) -> Result<()> {
        self.check(call)?;
        // Each member reads the root's source at its own address for it.
        if let super::Operation::Broadcast { len: len @ 1.., .. } = call.operation {
            self.memory().source(call.source, len)?;
        }
        call.with_operands(self, &[], |call| {
            let call = Call {
                stream: Some(stream),
                ..*call
            };
            match Collectives::run(self, &call).map_err(returned)? {
                Some(_) => Ok(()),
                None if call.dest.is_on_host() => {
                    bail!("dest is host memory, and not in the context's space")
                }
                None => bail!(
                    "no scoll component takes it on a stream: does the scoll list leave out gpu?"
                ),
            }
        })
    }

    /// Each member's slot, by rank. An active set has none.
    pub fn slots(&self) -> Vec<u32> {
        match &self.members.storage {
            Storage::Slots(slots, _) => (0..self.size).map(|rank| slots.of(rank) as u32).collect(),
            _ => Vec::new(),
        }
    }

    /// Offers the first component a call whose blocks are one word, and says if it took it.
    #[inline(always)]
    pub fn run_word(
        &self,
        operation: framework::Operation,
        (dest, source): (SpanMut<'_>, Span<'_>),
        root: u32,
        reduction: Reduction,
    ) -> Result<bool> {
        self.first
            .run_word(operation, dest, source, root, reduction)
            .map_err(returned)
    }

    #[inline(always)]
    pub(super) fn dispatch(&self, call: &Call<'_>) -> Result<()> {
        match Collectives::run(self, call).map_err(returned)? {
            Some(_) => Ok(()),
            None => bail!("no scoll component can do it"),
        }
    }

    /// Checks what can be checked of the call without meeting anyone.
    #[inline(always)]
    pub fn check(&self, call: &Collective) -> Result<()> {
        match call.operation {
            super::Operation::Broadcast { root, .. } if self.members().get(root).is_none() => {
                let last = self.members().size() - 1;
                bail!("the root PE {root} is out of range: the group has PEs 0 to {last}")
            }
            _ => Ok(()),
        }
    }

    /// A reduction of values that are not symmetric. `reduction` is one for their type.
    #[inline(always)]
    pub fn combine(&self, values: &mut [impl Pod], reduction: Reduction) -> Result<()> {
        let mut pieces = cast_slice_mut(values).chunks_mut(SHORT_BYTES & !(reduction.size() - 1));
        pieces.try_for_each(
            #[inline(always)]
            |piece| {
                let piece = SpanMut::from(piece);
                if piece.len() == 8
                    && self.run_word(
                        framework::Operation::REDUCE,
                        (piece, piece.read_only()),
                        0,
                        reduction,
                    )?
                {
                    return Ok(());
                }
                let piece = Operand::from(piece);
                self.dispatch(&Call {
                    reduction,
                    ..Call::new(framework::Operation::REDUCE, piece, piece)
                })
            },
        )
    }

    /// For each value, the least that any member gives.
    pub fn least<const N: usize>(&self, mut values: [u64; N]) -> Result<[u64; N]> {
        self.least_of(&mut values).map(|()| values)
    }

    pub fn least_of(&self, values: &mut [u64]) -> Result<()> {
        self.combine(values, reduction::<u64, Min>())
    }

    /// The sum of what the members give.
    pub fn total(&self, value: u64) -> Result<u64> {
        let mut values = [value];
        self.combine(&mut values, reduction::<u64, Sum>())
            .map(|()| values[0])
    }

    /// A barrier that also tells whether all members give the same word. 0 and 1 count as the same.
    #[inline(always)]
    pub fn all_give(&self, word: u64) -> Result<bool> {
        let mut words = [word.max(1)];
        self.combine(&mut words, SAME_OR_ZERO)
            .map(|()| words != [0])
    }

    /// One member's text goes to all. Reductions carry it, since they need no buffer.
    pub fn share_text(&self, text: Option<String>) -> Result<String> {
        let [len] = self.least([text.as_ref().map_or(u64::MAX, |text| text.len() as u64)])?;
        let mut words = vec![u64::MAX; len.div_ceil(8) as usize];
        text.inspect(|text| {
            cast_slice_mut(&mut words)[..text.len()].copy_from_slice(text.as_bytes())
        });
        self.least_of(&mut words)?;
        Ok(String::from_utf8_lossy(&cast_slice_mut(&mut words)[..len as usize]).into_owned())
    }

    /// Offers something to each of the components after the first, until one takes it.
    #[inline(never)]
    fn offer<T>(
        &self,
        offer: impl Fn(&dyn Collectives) -> framework::Result<Option<T>>,
    ) -> framework::Result<Option<T>> {
        self.others
            .iter()
            .find_map(|it| offer(&**it).transpose())
            .transpose()
    }
}

impl Collectives for Group {
    #[inline(always)]
    fn barrier(&self) -> framework::Result<bool> {
        Ok(self.first.barrier()? || self.offer(|it| Ok(it.barrier()?.then_some(())))?.is_some())
    }

    #[inline(always)]
    fn run(&self, call: &Call<'_>) -> framework::Result<Option<usize>> {
        if !call.is_on_host()
            && let Some(done) = self.run_on_devices(call).map_err(lent)?
        {
            return Ok(Some(done));
        }
        match self.first.run(call)? {
            None => self.offer(|it| it.run(call)),
            done => Ok(done),
        }
    }
}
