//! The checks of a ctx component, over channels that only record what they are asked.

use std::mem;
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::Duration;

use super::host::{Launcher, PES, lock};
use super::{Check, Kit, checks};
use crate::error::ensure;
use crate::{Amo, AtomicChannel, Channel, Context, Ctx, Error, Remote, Result};

pub const CHECKS: &[Check<dyn Ctx>] = checks! {
    with_context:
        quiet_completes_every_channel, quiet_pe_completes_every_channel, fence_orders_every_channel,
        fence_completes_a_second_path, fence_does_not_trust_a_quiet_in_progress,
        progress_moves_every_channel, errors_are_passed_on, channels_are_released;
};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Call {
    Fence,
    Quiet,
    QuietPe(u32),
    Progress,
}

const ATOMICS: &str = "the atomic channel";
const SPMLS: [&str; 2] = ["the node's channel", "the transport's channel"];

#[derive(Default)]
struct Log {
    calls: Mutex<Vec<(&'static str, Call)>>,
    /// The channel whose calls all fail.
    broken: Mutex<Option<&'static str>>,
    /// Runs in the next call to the transport, which has not completed until it returns.
    interruption: Mutex<Option<Box<dyn FnOnce() + Send>>>,
}

struct Recorder(&'static str, Arc<Log>);

impl Recorder {
    fn record(&self, call: Call) -> Result<()> {
        let Self(name, log) = self;
        let interruption = lock(&log.interruption).take_if(|_| *name == SPMLS[1]);
        interruption.into_iter().for_each(|run| run());
        ensure!(*lock(&log.broken) != Some(name), "{name} is broken");
        lock(&log.calls).push((name, call));
        Ok(())
    }
}

macro_rules! record {
    ($($method:ident($($pe:ident)?) => $call:expr),*) => {$(
        fn $method(&self $(, $pe: u32)?) -> Result<()> {
            self.record($call)
        }
    )*};
}

impl Channel for Recorder {
    record!(fence() => Call::Fence, quiet() => Call::Quiet, progress() => Call::Progress);
    record!(quiet_pe(pe) => Call::QuietPe(pe));
}

impl AtomicChannel for Recorder {
    fn fetch(&self, _: Remote<'_>, _: Amo) -> Result<u64> {
        Err(Error::failed("a context issued an operation of its own"))
    }

    record!(fence() => Call::Fence, quiet() => Call::Quiet, progress() => Call::Progress);
}

struct Rig {
    context: Arc<dyn Context>,
    log: Arc<Log>,
    component: Arc<dyn Ctx>,
}

fn with_context(kit: &Kit<dyn Ctx>, check: fn(Rig) -> Result<()>) -> Result<()> {
    let [component] = Launcher::new(kit, PES - 1, true).start(kit, |ctx| ctx.start())?;
    check(Rig::new(component)?)
}

impl Rig {
    fn new(component: Arc<dyn Ctx>) -> Result<Self> {
        let log = Arc::<Log>::default();
        let recorder = |name| Arc::new(Recorder(name, log.clone()));
        let channels = SPMLS.map(|name| recorder(name) as Arc<dyn Channel>);
        let context = component.create(channels.into(), recorder(ATOMICS))?;
        Ok(Self {
            context,
            log,
            component,
        })
    }

    /// Fails unless `act` makes one of the `accepted` calls on the atomic channel, and after that on
    /// each of the others. Returns all the calls.
    fn expect(
        &self,
        act: impl FnOnce(&dyn Context) -> Result<()>,
        accepted: &[Call],
    ) -> Result<Vec<(&'static str, Call)>> {
        lock(&self.log.calls).clear();
        act(&*self.context)?;
        let calls = mem::take(&mut *lock(&self.log.calls));
        let last = |name| {
            let is_accepted = |it: &(&str, Call)| it.0 == name && accepted.contains(&it.1);
            let place = calls.iter().rposition(is_accepted);
            place.ok_or_else(|| Error::failed(format!("{name} got none of {accepted:?}")))
        };
        for name in SPMLS {
            ensure!(last(ATOMICS)? < last(name)?, "{name} came before {ATOMICS}");
        }
        Ok(calls)
    }
}

fn quiet_completes_every_channel(rig: Rig) -> Result<()> {
    // A context is not told of most operations, so no call may be left out as a repeat.
    (0..3).try_for_each(|_| rig.expect(|it| it.quiet(), &[Call::Quiet]).map(drop))
}

fn quiet_pe_completes_every_channel(rig: Rig) -> Result<()> {
    for pe in [0, 1, 2, 2] {
        rig.expect(|it| it.quiet_pe(pe), &[Call::Quiet, Call::QuietPe(pe)])?;
    }
    Ok(())
}

fn fence_orders_every_channel(rig: Rig) -> Result<()> {
    let accepted = [Call::Fence, Call::Quiet];
    (0..3).try_for_each(|_| rig.expect(|it| it.fence(), &accepted).map(drop))
}

fn fence_completes_a_second_path(rig: Rig) -> Result<()> {
    for round in 0..4 {
        rig.context.note_second_path()?;
        if round >= 2 {
            // Neither is known to complete it.
            rig.context.progress()?;
            rig.context.quiet_pe(1)?;
        }
        let calls = mem::take(&mut *lock(&rig.log.calls));
        let was_completed = SPMLS.iter().all(|&it| calls.contains(&(it, Call::Quiet)));
        if !was_completed {
            rig.expect(|it| it.fence(), &[Call::Quiet])?;
        }
    }
    Ok(())
}

fn fence_does_not_trust_a_quiet_in_progress(rig: Rig) -> Result<()> {
    rig.context.note_second_path()?;
    let (context, log) = (rig.context.clone(), rig.log.clone());
    let (sender, receiver) = mpsc::channel();
    *lock(&rig.log.interruption) = Some(Box::new(move || {
        let (done, wait) = mpsc::channel::<()>();
        let _ = sender.send(thread::spawn(move || {
            let _done = done;
            context.fence()?;
            let is_complete = lock(&log.calls).contains(&(SPMLS[1], Call::Quiet));
            ensure!(is_complete, "it returned while the second path was open");
            Ok(())
        }));
        // The fence may rightly be waiting for this quiet.
        let _ = wait.recv_timeout(Duration::from_millis(500));
    }));
    let quieted = rig.context.quiet();
    lock(&rig.log.interruption).take();
    let Ok(fencing) = receiver.try_recv() else {
        return Err(Error::failed("quiet did not call the transport"));
    };
    let fenced = fencing.join();
    quieted.and(fenced.map_err(|cause| Error::panicked(&*cause))?)
}

fn progress_moves_every_channel(rig: Rig) -> Result<()> {
    let calls = rig.expect(|it| it.progress(), &[Call::Progress])?;
    let blocking = calls.iter().find(|it| it.1 != Call::Progress);
    ensure!(blocking.is_none(), "it may block in {blocking:?}");
    Ok(())
}

fn errors_are_passed_on(rig: Rig) -> Result<()> {
    for name in [ATOMICS, SPMLS[0], SPMLS[1]] {
        for call in [Call::Fence, Call::Quiet, Call::QuietPe(1), Call::Progress] {
            let Rig { context, log, .. } = &Rig::new(rig.component.clone())?;
            *lock(&log.broken) = Some(name);
            let result = match call {
                Call::Fence => context.fence(),
                Call::Quiet => context.quiet(),
                Call::QuietPe(pe) => context.quiet_pe(pe),
                Call::Progress => context.progress(),
            };
            ensure!(result.is_err(), "{call:?} hid an error of {name}");
        }
    }
    Ok(())
}

fn channels_are_released(rig: Rig) -> Result<()> {
    rig.context.quiet()?;
    drop(rig.context);
    let kept = Arc::strong_count(&rig.log) - 1;
    ensure!(kept == 0, "{kept} channels outlive their context");
    Ok(())
}
