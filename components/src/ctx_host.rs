//! ctx `host`: contexts whose operations the program's own threads issue.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release, SeqCst};
use std::sync::atomic::{AtomicU64, fence};

use oxshmem_framework::{AtomicChannel, Channel, Component, Context, Ctx, Host, Result};

pub struct HostCtx;

impl Component for HostCtx {
    type Params = ();

    fn query((): (), _host: Arc<dyn Host>) -> Result<Self> {
        Ok(Self)
    }
}

#[allow(unsafe_code, reason = "it vouches for completion")]
// SAFETY: `quiet` and `quiet_pe` call every channel's.
unsafe impl Ctx for HostCtx {
    fn grants_direct(&self) -> Result<bool> {
        Ok(true)
    }

    fn create(
        &self,
        channels: Vec<Arc<dyn Channel>>,
        atomics: Arc<dyn AtomicChannel>,
    ) -> Result<Arc<dyn Context>> {
        Ok(Arc::new(HostContext {
            atomics,
            channels,
            second_path_issued: AtomicU64::new(0),
            second_path_completed: AtomicU64::new(0),
        }))
    }
}

struct HostContext {
    // Dropped first, since it may use one of the channels.
    atomics: Arc<dyn AtomicChannel>,
    channels: Vec<Arc<dyn Channel>>,
    // Two counts, not a flag: one thread's quiet in progress must not excuse another's fence.
    second_path_issued: AtomicU64,
    second_path_completed: AtomicU64,
}

impl HostContext {
    fn each_channel(&self, call: impl Fn(&dyn Channel) -> Result<()>) -> Result<()> {
        self.channels.iter().try_for_each(|each| call(&**each))
    }
}

impl Context for HostContext {
    fn note_second_path(&self) -> Result<()> {
        self.second_path_issued.fetch_add(1, Release);
        Ok(())
    }

    fn fence(&self) -> Result<()> {
        if self.second_path_issued.load(Acquire) > self.second_path_completed.load(Acquire) {
            return self.quiet();
        }
        fence(Release);
        self.atomics.fence()?;
        self.each_channel(|channel| channel.fence())
    }

    fn quiet(&self) -> Result<()> {
        let issued = self.second_path_issued.load(Acquire);
        self.atomics.quiet()?;
        self.each_channel(|channel| channel.quiet())?;
        if issued > self.second_path_completed.load(Acquire) {
            self.second_path_completed.fetch_max(issued, Release);
        }
        fence(SeqCst);
        Ok(())
    }

    fn quiet_pe(&self, pe: u32) -> Result<()> {
        self.atomics.quiet()?;
        self.each_channel(|channel| channel.quiet_pe(pe))?;
        fence(SeqCst);
        Ok(())
    }

    fn progress(&self) -> Result<()> {
        self.atomics.progress()?;
        self.each_channel(|channel| channel.progress())
    }
}
