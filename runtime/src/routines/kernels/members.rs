//! A space and a context's scratch memory, as the context's proxy reaches them.

use std::sync::Arc;

use oxshmem_framework::{
    Action as Code, Amo, AmoKind, Device, Error, Members, Result, SpanMut, Strided, Work,
};

use crate::base::{self, Shape};
use crate::memory::{Arena, Dest, Direction, Local, Placed, Symmetric};
use crate::rma::{Action, Context, Step};

pub(super) struct SpaceMembers {
    context: Arc<Context>,
    /// The space and the scratch memory. A proxy stops before they go, so these find them.
    arenas: [u64; 2],
}

/// By [`Work::amo`].
const AMOS: [AmoKind; 7] = {
    use AmoKind::*;
    [Fetch, Swap, CompareSwap, Add, And, Or, Xor]
};

/// The shape of its blocks with `[there, here]` as the strides of the destination and the source.
fn shape_of(work: &Work) -> Strided {
    match work.count {
        1 => Strided::contiguous(work.len),
        count => Strided::of(1, work.len, count, work.strides),
    }
}

impl SpaceMembers {
    pub fn new(context: &Arc<Context>, arenas: [u64; 2]) -> base::Result<Self> {
        let (context, is_queued) = (context.clone(), |base| matches!(base, Ok(None)));
        let members = Self { context, arenas };
        if (0..members.count()?)
            .any(|pe| is_queued(members.mapped(pe)) || is_queued(members.scratch(pe)))
        {
            let sample = members.locate(1, 0, 1)?.own();
            members.context.prepare_device(sample)?;
        }
        Ok(members)
    }

    fn arena(&self, index: usize) -> Result<&Arena> {
        let arena = self.context.memory.arena(self.arenas[index]);
        arena.ok_or_else(|| Error::failed("the space has been destroyed"))
    }

    fn locate(&self, index: usize, offset: usize, len: usize) -> Result<Symmetric<'_>> {
        Symmetric::within(self.arena(index)?, offset, len).ok_or_else(|| {
            Error::failed(format_args!(
                "{len} bytes at offset {offset} are outside the space"
            ))
        })
    }

    /// The job's number for a member.
    fn pe(&self, member: u32) -> Result<u32> {
        let pe = self.arena(0)?.members.get(member as i32);
        pe.ok_or_else(|| Error::failed(format_args!("the space has no member {member}")))
    }

    fn base(&self, index: usize, member: u32) -> Result<Option<usize>> {
        let neighbour = self.arena(index)?.neighbour(self.pe(member)?);
        let mapping = neighbour.and_then(|it| it.mapping.as_ref());
        Ok(mapping
            .filter(|it| it.is_known_to_device())
            .map(|it| it.address()))
    }

    fn step<'a>(&'a self, work: &Work, local: Local<'a>) -> Result<Step<'a>> {
        let shape = shape_of(work);
        let (offset, len) = shape.range(work.offset, shape.dest_stride);
        let target = self.locate((work.is_in_scratch != 0).into(), offset, len)?;
        let turned = Strided {
            dest_stride: shape.source_stride,
            source_stride: shape.dest_stride,
            ..shape
        };
        let action = match (work.action, AMOS.get(work.amo as usize)) {
            (Code::PUT, _) => Action::Move(Direction::Put, local, shape),
            (Code::GET, _) => Action::Move(Direction::Get, local, turned),
            (Code::POST | Code::FETCH, Some(&kind))
                if matches!(len, 4 | 8) && target.address().is_multiple_of(len) =>
            {
                let amo = Amo::new(kind, work.operands[0]).comparing(work.operands[1]);
                Action::Atomic(amo, (work.action == Code::FETCH).then_some(local))
            }
            _ => return Err(Error::failed(format_args!("{work:?} is no operation"))),
        };
        Ok(Step {
            target,
            action,
            follows_fence: work.follows_fence != 0,
        })
    }
}

// SAFETY: a space, the scratch memory and their mappings outlive a device context. Of a space that
// grows, a program has addresses only in what is backed.
unsafe impl Members for SpaceMembers {
    fn device(&self) -> Result<Arc<dyn Device>> {
        let gpu = self.arena(0)?.segment.kind().gpu();
        gpu.map(|gpu| gpu.device.clone())
            .ok_or_else(|| Error::failed("the segment is host memory"))
    }

    fn own(&self) -> Result<u32> {
        let own = self.arena(0)?.members.rank_of(self.context.memory.job.pe);
        own.ok_or_else(|| Error::failed("this PE is not a member of the space"))
    }

    fn count(&self) -> Result<u32> {
        Ok(self.arena(0)?.members.size())
    }

    fn size(&self) -> Result<usize> {
        self.arena(0)
            .map(|arena| arena.growth.map_or(arena.len(), |growth| growth.limit))
    }

    fn mapped(&self, pe: u32) -> Result<Option<usize>> {
        self.base(0, pe)
    }

    fn scratch(&self, pe: u32) -> Result<Option<usize>> {
        self.base(1, pe)
    }

    unsafe fn issue(&self, pe: u32, work: &[Work]) -> Result<()> {
        let place = |work: &Work| {
            let shape = shape_of(work);
            let (address, len) = shape.range(work.local, shape.source_stride);
            let start = std::ptr::with_exposed_provenance_mut::<u8>(address);
            // SAFETY: the interface keeps them valid until the next quiet, and says what they are.
            unsafe {
                match work.is_on_host {
                    0 => self.context.memory.place(Dest::<true>::new(start, len)),
                    _ => Ok(Placed::from(
                        Local::from(SpanMut::new(start, len)).lasting(),
                    )),
                }
            }
        };
        let locals = work.iter().map(place).collect::<base::Result<Vec<_>>>()?;
        let steps = work
            .iter()
            .zip(&locals)
            .map(|(work, it)| self.step(work, it.local()));
        let steps = steps.collect::<Result<Vec<_>>>()?;
        Ok(self.context.issue(&steps, self.pe(pe)?)?)
    }

    fn quiet(&self) -> Result<()> {
        Ok(self.context.quiet()?)
    }

    fn exit(&self, status: i32) -> Result<()> {
        crate::job::exit::globally(status)
    }

    fn progress(&self) -> Result<()> {
        Ok(self.context.progress()?)
    }
}
