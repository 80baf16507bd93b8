//! Shows ThreadSanitizer the order that calls give to a program's threads, and hides their insides.

use oxshmem_framework::Result;
use oxshmem_framework::sanitizer::ThreadSanitizer;

use super::{Atomic, Event, Fetched, Observer, What};
use crate::failure::Op;

/// The order may run through other PEs, so a call that can learn anything comes after every earlier
/// one. One that only writes orders nothing, and the program's own races around it still show.
impl Observer for ThreadSanitizer {
    fn before(&self, _op: Op, _event: &Event) -> Result<()> {
        self.release();
        self.ignore();
        Ok(())
    }

    fn after(&self, _op: Op, event: &Event, _result: usize) -> Result<()> {
        self.heed();
        match event.what {
            What::Put(_) | What::Fence(_) | What::Pointer { .. } | What::Query(_) => {}
            What::Atomic(Atomic {
                fetched: Fetched::Dropped,
                ..
            }) => {}
            _ => self.acquire(),
        }
        Ok(())
    }

    fn finish(&self, _op: Op) -> Result<()> {
        Ok(())
    }
}
