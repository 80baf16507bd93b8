use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use oxshmem_framework::conformance::{Finding, Kit};
use oxshmem_framework::{
    Amo, AmoKind, Channel, Component, Error, Host, Kept, Offers, Reach, Remote, Result, Sharing,
    Span, SpanMut, Spml, Strided,
};

use crate::{Fault, with_fault};

faults! {
    Kit::spml::<Faulty>();
    put_drops_an_odd_byte => put_copies_exactly,
    put_keeps_its_source => put_copies_exactly,
    get_writes_whole_words => get_copies_exactly,
    get_declines => get_copies_exactly,
    put_nbi_stops_at_64k => put_nbi_copies_exactly,
    get_nbi_panics => get_nbi_copies_exactly,
    full_queue_drops => quiet_completes_everything,
    quiet_pe_does_nothing => quiet_pe_completes_its_pe,
    quiet_pe_forgets_the_others => quiet_pe_completes_its_pe,
    fence_does_nothing => fence_orders_puts,
    puts_wait_for_quiet => puts_arrive_with_no_further_call,
    requests_stay_at_home => requests_are_answered,
    late_regions_are_refused => regions_can_be_added,
    keys_are_too_long => regions_can_be_added,
    lookup_is_too_early => put_copies_exactly,
    start_ends_the_job => put_copies_exactly,
    signal_overtakes_its_data => signals_follow_their_data,
    signal_always_swaps => signals_follow_their_data,
    strided_put_clears_the_gaps => strided_transfers_leave_the_gaps,
    strided_get_ignores_signs => strided_transfers_leave_the_gaps,
    wants_keys_and_uses_the_mapping => keys_need_no_mapping,
    threads_share_a_bounce_buffer => threads_share_a_concurrent_channel,
}

#[test]
fn a_decline_is_a_skip_and_no_pass() {
    let report = with_fault(Kit::spml::<Faulty>(), "declines").run();
    let reason = report.skipped().expect("a skip");
    assert!(reason.ends_with("no such adapter"), "{report}");
    assert!(catch_unwind(AssertUnwindSafe(|| report.assert_passed())).is_err());
}

#[test]
fn a_hang_is_a_failure() {
    let kit = with_fault(Kit::spml::<Faulty>(), "hangs").only("fence_orders_puts");
    let report = kit.patience(Duration::from_millis(10)).run();
    let hung = Finding::Failed("it did not finish in 120ms".into());
    assert_eq!(report.findings(), [("fence_orders_puts", hung)]);
}

struct Faulty(Fault, Arc<dyn Host>);

impl Component for Faulty {
    type Params = Fault;

    fn query(fault: Fault, host: Arc<dyn Host>) -> Result<Self> {
        while fault.is("hangs") {
            thread::park();
        }
        match fault.is("declines") {
            true => Err(Error::declined("no such adapter")),
            false => Ok(Self(fault, host)),
        }
    }
}

impl Spml for Faulty {
    fn reach(&self) -> Result<Reach> {
        Ok(Reach::Node)
    }

    fn offers(&self) -> Result<Offers> {
        Ok(Offers {
            put_signal: true,
            strided: true,
            keys: self.0.is("wants_keys_and_uses_the_mapping"),
            ..Offers::default()
        })
    }

    fn start(&self) -> Result<()> {
        self.1.publish("card", b"here")?;
        match &*self.0.fault {
            "lookup_is_too_early" => drop(self.1.lookup(0, "card")?),
            "start_ends_the_job" => drop(self.1.end_job("link down")),
            _ => {}
        }
        Ok(())
    }

    unsafe fn register(&self, region: u32, _: SpanMut<'_>) -> Result<Vec<u8>> {
        match &*self.0.fault {
            "late_regions_are_refused" if region > 0 => Err(Error::unsupported("too late")),
            "keys_are_too_long" => Ok(vec![0; 1025]),
            _ => Ok(Vec::new()),
        }
    }

    fn open_channel(&self, _: Sharing) -> Result<Arc<dyn Channel>> {
        self.1.lookup(2, "card")?;
        Ok(Arc::new(Stream {
            fault: self.0.clone(),
            host: self.1.clone(),
            held: Mutex::default(),
            bounce: Mutex::default(),
        }))
    }
}

type Transfers = Vec<(Kept<SpanMut<'static>>, Kept<Span<'static>>)>;

struct Stream {
    fault: Fault,
    host: Arc<dyn Host>,
    /// By PE, what is left for `quiet`.
    held: Mutex<BTreeMap<u32, Transfers>>,
    bounce: Mutex<Vec<u8>>,
}

impl Stream {
    fn hold(&self, pe: u32, dest: SpanMut<'_>, source: Span<'_>) {
        let mut held = self.held.lock().unwrap();
        let queue = held.entry(pe).or_default();
        if !(self.fault.is("full_queue_drops") && queue.len() == 256) {
            // SAFETY: the kit's buffers outlive its last `quiet`.
            queue.push(unsafe { (dest.keep(), source.keep()) });
        }
    }
}

fn perform(transfers: Transfers) {
    for (dest, source) in transfers {
        dest.copy_from(*source);
    }
}

impl Channel for Stream {
    fn put(&self, remote: Remote<'_>, source: Span<'_>) -> Result<()> {
        let (dest, even) = (remote.mapped()?, 0..source.len() & !1);
        match &*self.fault.fault {
            "put_drops_an_odd_byte" => dest.part(even.clone()).copy_from(source.part(even)),
            "put_keeps_its_source" => self.hold(remote.pe(), dest, source),
            "threads_share_a_bounce_buffer" => {
                *self.bounce.lock().unwrap() = source.to_vec();
                thread::sleep(Duration::from_millis(1));
                let mut bytes = self.bounce.lock().unwrap().clone();
                bytes.resize(dest.len(), 0);
                dest.copy_from(bytes[..].into());
            }
            _ => dest.copy_from(source),
        }
        Ok(())
    }

    unsafe fn put_nbi(&self, remote: Remote<'_>, source: Span<'_>) -> Result<()> {
        let (dest, first) = (remote.mapped()?, 0..source.len().min(1 << 16));
        match &*self.fault.fault {
            "put_nbi_stops_at_64k" => dest.part(first.clone()).copy_from(source.part(first)),
            "fence_does_nothing" | "puts_wait_for_quiet" => self.hold(remote.pe(), dest, source),
            _ => dest.copy_from(source),
        }
        Ok(())
    }

    fn get(&self, dest: SpanMut<'_>, source: Remote<'_>) -> Result<()> {
        match &*self.fault.fault {
            "get_declines" => return Err(Error::declined("not today")),
            // SAFETY: the kit's buffers have guards there.
            "get_writes_whole_words" => unsafe {
                dest.as_ptr().write_bytes(0, dest.len().next_multiple_of(8));
            },
            _ => {}
        }
        dest.copy_from(source.mapped()?.read_only());
        Ok(())
    }

    unsafe fn get_nbi(&self, dest: SpanMut<'_>, source: Remote<'_>) -> Result<()> {
        assert!(!self.fault.is("get_nbi_panics"));
        self.hold(source.pe(), dest, source.mapped()?.read_only());
        Ok(())
    }

    unsafe fn put_signal(
        &self,
        dest: Remote<'_>,
        source: Span<'_>,
        _deferred: bool,
        signal: Remote<'_>,
        mut amo: Amo,
    ) -> Result<()> {
        match self.fault.is("signal_overtakes_its_data") {
            true => self.hold(dest.pe(), dest.mapped()?, source),
            false => self.put(dest, source)?,
        }
        if self.fault.is("signal_always_swaps") {
            amo.kind = AmoKind::Swap;
        }
        signal.mapped()?.apply(amo).map(drop)
    }

    fn put_strided(&self, dest: Remote<'_>, source: Span<'_>, shape: Strided) -> Result<()> {
        if self.fault.is("strided_put_clears_the_gaps") {
            self.put(dest, vec![0; dest.len()][..].into())?;
        }
        dest.mapped().map(|dest| dest.copy_strided(source, shape))
    }

    fn get_strided(&self, dest: SpanMut<'_>, source: Remote<'_>, mut shape: Strided) -> Result<()> {
        if self.fault.is("strided_get_ignores_signs") {
            shape.source_stride = shape.source_stride.abs();
        }
        dest.copy_strided(source.mapped()?.read_only(), shape);
        Ok(())
    }

    fn request(&self, _: u32, message: &[u8]) -> Result<Vec<u8>> {
        match self.fault.is("requests_stay_at_home") {
            true => self.host.serve(message),
            false => Err(Error::unsupported("no requests")),
        }
    }

    fn fence(&self) -> Result<()> {
        Ok(())
    }

    fn quiet(&self) -> Result<()> {
        let mut held = self.held.lock().unwrap();
        std::mem::take(&mut *held).into_values().for_each(perform);
        Ok(())
    }

    fn quiet_pe(&self, pe: u32) -> Result<()> {
        let mut held = self.held.lock().unwrap();
        if !self.fault.is("quiet_pe_does_nothing") {
            held.remove(&pe).into_iter().for_each(perform);
        }
        held.retain(|_, _| !self.fault.is("quiet_pe_forgets_the_others"));
        Ok(())
    }
}
