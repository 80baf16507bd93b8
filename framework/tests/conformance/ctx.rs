use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use oxshmem_framework::conformance::Kit;
use oxshmem_framework::{AtomicChannel, Channel, Component, Context, Ctx, Host, Result};

use crate::Fault;

faults! {
    Kit::ctx::<Faulty>();
    only_the_first_channel_is_called => quiet_completes_every_channel,
    atomics_come_last => quiet_completes_every_channel,
    quiet_pe_takes_the_next_pe => quiet_pe_completes_every_channel,
    fence_skips_the_atomics => fence_orders_every_channel,
    second_paths_are_ignored => fence_completes_a_second_path,
    quiet_pe_closes_second_paths => fence_completes_a_second_path,
    quiet_closes_second_paths_as_it_starts => fence_does_not_trust_a_quiet_in_progress,
    progress_quiets => progress_moves_every_channel,
    errors_are_dropped => errors_are_passed_on,
    channels_are_leaked => channels_are_released,
}

struct Faulty(Fault);

impl Component for Faulty {
    type Params = Fault;

    fn query(fault: Fault, _: Arc<dyn Host>) -> Result<Self> {
        Ok(Self(fault))
    }
}

// SAFETY: the kit gives it channels that move no data.
unsafe impl Ctx for Faulty {
    fn create(
        &self,
        mut channels: Vec<Arc<dyn Channel>>,
        atomics: Arc<dyn AtomicChannel>,
    ) -> Result<Arc<dyn Context>> {
        match &*self.0.fault {
            "only_the_first_channel_is_called" => channels.truncate(1),
            "channels_are_leaked" => std::mem::forget(channels.clone()),
            _ => {}
        }
        Ok(Arc::new(Orderer {
            fault: self.0.clone(),
            channels,
            atomics,
            has_second_path: AtomicBool::new(false),
        }))
    }
}

struct Orderer {
    fault: Fault,
    channels: Vec<Arc<dyn Channel>>,
    atomics: Arc<dyn AtomicChannel>,
    /// Without a fault it is never cleared, which is slow and right.
    has_second_path: AtomicBool,
}

impl Orderer {
    fn call(
        &self,
        atomics: impl Fn(&dyn AtomicChannel) -> Result<()>,
        channel: impl Fn(&dyn Channel) -> Result<()>,
    ) -> Result<()> {
        let atomics = || atomics(&*self.atomics);
        let channels = || self.channels.iter().try_for_each(|it| channel(&**it));
        match &*self.fault.fault {
            "atomics_come_last" => channels().and_then(|()| atomics()),
            "errors_are_dropped" => atomics().and(channels().or(Ok(()))),
            _ => atomics().and_then(|()| channels()),
        }
    }

    fn close_second_paths_if(&self, fault: &str) {
        self.has_second_path
            .fetch_and(!self.fault.is(fault), SeqCst);
    }
}

impl Context for Orderer {
    fn note_second_path(&self) -> Result<()> {
        self.has_second_path.store(true, SeqCst);
        self.close_second_paths_if("second_paths_are_ignored");
        Ok(())
    }

    fn fence(&self) -> Result<()> {
        if self.has_second_path.load(SeqCst) {
            return self.quiet();
        }
        match self.fault.is("fence_skips_the_atomics") {
            true => self.call(|_| Ok(()), |it| it.fence()),
            false => self.call(|it| it.fence(), |it| it.fence()),
        }
    }

    fn quiet(&self) -> Result<()> {
        self.close_second_paths_if("quiet_closes_second_paths_as_it_starts");
        self.call(|it| it.quiet(), |it| it.quiet())
    }

    fn quiet_pe(&self, pe: u32) -> Result<()> {
        self.close_second_paths_if("quiet_pe_closes_second_paths");
        let pe = pe + u32::from(self.fault.is("quiet_pe_takes_the_next_pe"));
        self.call(|it| it.quiet(), |it| it.quiet_pe(pe))
    }

    fn progress(&self) -> Result<()> {
        if self.fault.is("progress_quiets") {
            self.quiet()?;
        }
        self.call(|it| it.progress(), |it| it.progress())
    }
}
