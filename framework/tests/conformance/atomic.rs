use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use oxshmem_framework::conformance::Kit;
use oxshmem_framework::{
    Amo, AmoKind, Arena, Atomic, AtomicChannel, Channel, Component, Host, Kept, Remote, Result,
    SpanMut,
};

use crate::Fault;

faults! {
    Kit::atomic::<Faulty>();
    results_are_sign_extended => fetch_is_exact,
    comparisons_are_32_bits => fetch_is_exact,
    xor_is_or => post_is_exact,
    narrow_adds_carry_over => post_is_exact,
    results_are_always_8_bytes => fetch_nbi_is_exact,
    full_queue_drops => quiet_completes_everything,
    fence_does_nothing => fence_orders_operations,
    progress_does_nothing => progress_delivers_posts,
    updates_take_no_lock => contention_loses_nothing,
    the_enclosing_word_is_rewritten => plain_stores_beside_a_word_survive,
    grant_is_not_coherent => direct_grant_is_coherent,
    order_is_left_to_the_transport => transport_fence_orders_as_claimed,
}

struct Faulty(Fault);

impl Component for Faulty {
    type Params = Fault;

    fn query(fault: Fault, _: Arc<dyn Host>) -> Result<Self> {
        Ok(Self(fault))
    }
}

impl Atomic for Faulty {
    fn grants_direct(&self, _: u32, _: Arena) -> Result<bool> {
        Ok(true)
    }

    fn ordered_with_transport(&self) -> Result<bool> {
        Ok(true)
    }

    fn open_channel(&self, _: Arc<dyn Channel>) -> Result<Arc<dyn AtomicChannel>> {
        Ok(Arc::new(Stream(self.0.clone(), Mutex::default())))
    }
}

/// It holds posts back, and performs the last first.
struct Stream(Fault, Mutex<Vec<(Kept<Remote<'static>>, Amo)>>);

/// The aligned 8 bytes that start at or just before `word`.
fn enclosing(word: SpanMut<'_>) -> SpanMut<'_> {
    // SAFETY: the kit's words have guards around them.
    unsafe { SpanMut::new(word.as_ptr().map_addr(|address| address & !7), 8) }
}

/// Puts back what `bytes` held a moment ago.
fn rewrite(bytes: SpanMut<'_>) {
    let before = bytes.read_only().to_vec();
    thread::sleep(Duration::from_micros(100));
    bytes.copy_from(before[..].into());
}

impl AtomicChannel for Stream {
    fn fetch(&self, target: Remote<'_>, mut amo: Amo) -> Result<u64> {
        let word = target.mapped()?;
        match (&*self.0.fault, amo.kind) {
            ("results_are_sign_extended", _) if word.len() == 4 => {
                return word.apply(amo).map(|old| old as i32 as u64);
            }
            ("comparisons_are_32_bits", AmoKind::CompareSwap) => {
                let kind = AmoKind::Fetch;
                if word.apply(Amo { kind, ..amo })? as u32 == amo.compare as u32 {
                    amo.kind = AmoKind::Swap;
                }
            }
            ("xor_is_or", AmoKind::Xor) => amo.kind = AmoKind::Or,
            ("narrow_adds_carry_over", AmoKind::Add) => return enclosing(word).apply(amo),
            ("updates_take_no_lock" | "grant_is_not_coherent", AmoKind::Add) => {
                rewrite(word);
            }
            ("the_enclosing_word_is_rewritten", _) => rewrite(enclosing(word)),
            _ => {}
        }
        word.apply(amo)
    }

    fn post(&self, target: Remote<'_>, amo: Amo) -> Result<()> {
        let mut held = self.1.lock().unwrap();
        if !(self.0.is("full_queue_drops") && held.len() == 256) {
            // SAFETY: `quiet` performs it.
            held.push((unsafe { target.keep() }, amo));
        }
        Ok(())
    }

    unsafe fn fetch_nbi(&self, result: SpanMut<'_>, target: Remote<'_>, amo: Amo) -> Result<()> {
        let is_wide = self.0.is("results_are_always_8_bytes");
        let result = if is_wide { enclosing(result) } else { result };
        self.fetch(target, amo).map(|old| result.store_word(old))
    }

    fn fence(&self) -> Result<()> {
        match &*self.0.fault {
            "fence_does_nothing" | "order_is_left_to_the_transport" => Ok(()),
            _ => self.quiet(),
        }
    }

    fn quiet(&self) -> Result<()> {
        let mut held = self.1.lock().unwrap();
        let mut last_first = held.drain(..).rev();
        last_first.try_for_each(|(target, amo)| self.fetch(*target, amo).map(drop))
    }

    fn progress(&self) -> Result<()> {
        match self.0.is("progress_does_nothing") {
            true => Ok(()),
            false => self.quiet(),
        }
    }
}
