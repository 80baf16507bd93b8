//! An operation that has returned to the program and has not been performed yet.

use std::time::Instant;

use oxshmem_framework::{SpanMut, Strided};

use super::buffers::Watched;
use crate::base::{Error, Result, Shape, bail};
use crate::memory::{Direction, Local};
use crate::observe::event::{Event, Fetched, What};
use crate::rma::{Context, CtxHandle};
use crate::team::Teams;

/// A context, and a PE as it numbers them.
pub(super) type Route = (CtxHandle, i32);

/// The bytes that holding the operation takes. `None` if it must be complete on return.
pub(super) fn cost(what: &What) -> Option<usize> {
    match *what {
        What::Put(put) => Some(put.shape.total()),
        What::Get(get) => get.is_nbi.then_some(0),
        What::Atomic(atomic) => (atomic.fetched != Fetched::Returned).then_some(0),
        _ => None,
    }
}

pub(super) struct Held {
    pub event: Event,
    pub route: Route,
    /// In the job.
    pub pe: u32,
    /// The fences on its context before it.
    pub fences: u64,
    pub due: Instant,
    /// Something later has taken effect, so that a quiet leaves the program time to notice.
    pub is_overtaken: bool,
    /// A put's blocks, end to end.
    pub data: Vec<u8>,
    /// The buffer that it is to fill.
    pub buffer: Option<Watched>,
    /// Another call fills that too, so it may change.
    pub is_filled_twice: bool,
}

impl Held {
    /// `local` is the call's buffer, in host memory.
    pub fn new(
        event: &Event,
        local: Option<Local<'_>>,
        route: Route,
        fences: u64,
        due: Instant,
    ) -> Result<Self> {
        let mut data = Vec::new();
        if let (What::Put(put), Some(source)) = (event.what, local) {
            data.resize(put.shape.total(), 0);
            let packed = Strided {
                dest_stride: put.shape.len as isize,
                ..put.shape
            };
            SpanMut::from(&mut data[..]).copy_strided(source.span(), packed);
        }
        Ok(Self {
            event: *event,
            route,
            pe: route.0.context()?.world_pe(route.1)?,
            fences,
            due,
            is_overtaken: false,
            data,
            buffer: local.filter(|it| it.is_writable()).and_then(Watched::new),
            is_filled_twice: false,
        })
    }

    /// Completes it, on a context that any thread may use.
    pub fn perform(&self, context: &Context) -> Result<()> {
        if !self.is_filled_twice && self.buffer.as_ref().is_some_and(Watched::has_changed) {
            bail!("the buffer that this call is to fill was changed before a quiet completed it");
        }
        let (memory, pe) = (&context.memory, self.pe);
        match (
            self.event.what,
            self.buffer.as_ref().and_then(Watched::to_fill),
        ) {
            (What::Put(put), _) => {
                if let [(dest, len @ 1..), _] = put.ranges() {
                    let packed = Strided {
                        source_stride: put.shape.len as isize,
                        ..put.shape
                    };
                    context.transfer_strided(
                        Direction::Put,
                        memory.dest(dest, len)?,
                        self.data[..].into(),
                        packed,
                        pe,
                    )?;
                }
                if let Some((word, amo)) = put.signal {
                    context.put_signal(None, context.word(word, 8, amo)?, amo, pe)?;
                }
            }
            (What::Get(get), Some(dest)) => {
                context.get(dest, memory.source(get.source, dest.len())?, pe)?
            }
            (What::Atomic(atomic), result) => {
                let old = context.fetch(
                    context.word(atomic.target, atomic.width, atomic.amo)?,
                    atomic.amo,
                    pe,
                )?;
                result.inspect(|result| result.span_mut().store_word(old));
            }
            _ => unreachable!("nothing else has a cost"),
        }
        context.quiet_pe(pe)
    }
}

/// The message for an error of the call.
pub(super) fn with_call(event: &Event, error: &Error, teams: Option<&Teams>) -> String {
    let text = format!("{}: {error}", event.routine);
    // A report of several lines shows each PE's call already.
    match text.contains("\n  PE ") {
        true => text,
        false => format!("{text}; in {}", event.describe(teams)),
    }
}
