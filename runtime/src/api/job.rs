//! The beginning and the end of a Rust PE.

use std::backtrace::{Backtrace, BacktraceStatus};
use std::cell::Cell;
use std::fmt::Display;
use std::ops::Deref;
use std::panic::{self, AssertUnwindSafe, PanicHookInfo};
use std::ptr::NonNull;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Mutex, Once};

use bytemuck::Pod;

use super::sym::one;
use super::{Context, Lock, Space, Sym, SymArray, SymCell, Symmetric, Team, number, unused};
use crate::routines::setup::{self, Rendezvous, ThreadLevel};
use crate::routines::{Result, TeamHandle, collectives, end_job, lock_mutex, memory};

/// Runs `body` as one PE of the job: alone, or one of those that a launcher has started.
///
/// If `body` returns an error, the whole job ends with its text and status 1. So it does when any
/// thread panics, if there are other PEs; a PE that is alone panics as usual.
///
/// ```
/// oxshmem::run(|job| println!("PE {} of {}", job.pe(), job.n_pes()));
/// ```
///
/// A process may run again afterwards. Runs on different threads take turns, and one inside another
/// panics.
pub fn run<O: Outcome>(body: impl FnOnce(&Job) -> O) {
    if let Err(error) = run_in(None, body) {
        end_job(error);
    }
}

/// The name of a job that has no launcher. Whoever has its bytes can join.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct UniqueId(pub [u8; 128]);

impl UniqueId {
    /// Names one new job. This process serves it, and so has to outlive it, whether it joins or not.
    pub fn new() -> Result<Self> {
        setup::new_id().map(|id| Self(id.0))
    }

    /// Like [`run`], as PE `pe` of the `n_pes` that join this job. It fails if the job does not form.
    ///
    /// ```
    /// # // SAFETY: there is no other thread.
    /// # unsafe { std::env::set_var("OXSHMEM_MCA_shmem_join_interface", "lo") };
    /// let id = oxshmem::UniqueId::new()?;
    /// id.run(0, 1, |job| assert_eq!(job.n_pes(), 1))?;
    /// # Ok::<(), oxshmem::Error>(())
    /// ```
    pub fn run<O: Outcome>(
        self,
        pe: usize,
        n_pes: usize,
        body: impl FnOnce(&Job) -> O,
    ) -> Result<()> {
        let (id, pe, n_pes) = (setup::UniqueId(self.0), number(pe), number(n_pes));
        run_in(Some(Rendezvous::Id { id, pe, n_pes }), body)
    }
}

fn run_in<O: Outcome>(job: Option<Rendezvous<'_>>, body: impl FnOnce(&Job) -> O) -> Result<()> {
    static TURN: Mutex<()> = Mutex::new(());
    thread_local!(static IS_INSIDE: Cell<bool> = const { Cell::new(false) });

    assert!(
        !IS_INSIDE.replace(true),
        "oxshmem::run was called inside another: pass the Job along instead"
    );
    let turn = lock_mutex(&TURN);
    let job = Job::start(job).inspect_err(|_| IS_INSIDE.set(false))?;
    let outcome = panic::catch_unwind(AssertUnwindSafe(|| body(&job).into_error()));
    match &outcome {
        Ok(Some(error)) => end_job(error),
        // `resume_unwind` passes the hook by.
        Err(payload) if job.n_pes() > 1 => end_job(oxshmem_framework::Error::panicked(&**payload)),
        _ => job.finish(),
    }
    drop(turn);
    IS_INSIDE.set(false);
    if let Err(payload) = outcome {
        panic::resume_unwind(payload);
    }
    Ok(())
}

/// What the body of [`run`] can return: `()`, or a `Result<(), E>` whose error can be shown.
pub trait Outcome: sealed::Outcome {}

impl<O: sealed::Outcome> Outcome for O {}

mod sealed {
    pub trait Outcome {
        fn into_error(self) -> Option<String>;
    }
}

impl sealed::Outcome for () {
    fn into_error(self) -> Option<String> {
        None
    }
}

impl<E: Display> sealed::Outcome for Result<(), E> {
    fn into_error(self) -> Option<String> {
        self.err().map(|error| format!("{error:#}"))
    }
}

/// Other PEs may be waiting for this one.
static HAS_PEERS: AtomicBool = AtomicBool::new(false);

/// Unwinding is not enough: it may stop at a thread that waits for a PE that waits for this one.
fn end_job_on_panic() {
    fn describe(panic: &PanicHookInfo<'_>) -> String {
        let place = panic.location().map(|place| format!(" at {place}"));
        let text = panic.payload_as_str().unwrap_or("(no message)");
        let message = format!("panicked{}: {text}", place.unwrap_or_default());
        let backtrace = Backtrace::capture();
        match backtrace.status() {
            BacktraceStatus::Captured => format!("{message}\n{backtrace}"),
            _ => message,
        }
    }
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |panic| match HAS_PEERS.load(SeqCst) {
            true => end_job(describe(panic)),
            false => usual(panic),
        }));
    });
    HAS_PEERS.store(true, SeqCst);
}

/// This PE's part in the job, which [`run`] lends.
///
/// It dereferences to the default [`Context`], which has put, get and the atomics. Its allocations
/// are collective over the job, so it stays on one thread; give others a context.
pub struct Job {
    // These are lent only for as long as the job is, never for `'static`.
    world: Team<'static>,
    shared: Team<'static>,
    heap: Space<'static>,
}

impl Job {
    fn start(job: Option<Rendezvous<'_>>) -> Result<Self> {
        let routine = routine!("oxshmem::run");
        setup::forgo_variables();
        match job {
            Some(job) => setup::initialize_in(routine, ThreadLevel::Multiple, job)?,
            None => setup::initialize(routine, ThreadLevel::Multiple),
        };
        let [world, shared] = [TeamHandle::WORLD, TeamHandle::SHARED]
            .map(|handle| Team::predefined(routine, handle).unwrap_or_else(|error| end_job(error)));
        if world.n_pes() > 1 {
            end_job_on_panic();
        }
        Ok(Self {
            heap: Space::heap(world.twin),
            world,
            shared,
        })
    }

    fn finish(mut self) {
        let routine = routine!("the end of oxshmem::run");
        self.world
            .twin
            .meet(routine, (), || "its body has returned");
        setup::finalize(routine, unused(&mut self));
        HAS_PEERS.store(false, SeqCst);
    }

    /// This PE's number, from 0.
    #[inline]
    pub fn pe(&self) -> usize {
        self.world.pe()
    }

    /// How many PEs the job has.
    #[inline]
    pub fn n_pes(&self) -> usize {
        self.world.n_pes()
    }

    /// The team of all PEs.
    #[inline]
    pub fn world(&self) -> &Team<'_> {
        &self.world
    }

    /// The team of the PEs that share memory with this one.
    pub fn shared(&self) -> &Team<'_> {
        &self.shared
    }

    /// The symmetric heap, which grows as it is needed.
    #[inline]
    pub fn heap(&self) -> &Space<'_> {
        &self.heap
    }

    /// The default context, as something that threads can share.
    #[inline(always)]
    pub fn context(&self) -> &Context<'_> {
        self
    }

    /// Completes the default context's operations, and returns once every PE has done so.
    #[inline(always)]
    pub fn barrier(&self) {
        collectives::barrier_all(routine!("Job::barrier"));
    }

    /// [`Space::array`] on the heap: `len` zeros on every PE. It is collective.
    #[inline]
    pub fn array<T: Pod>(&self, len: usize) -> Result<SymArray<'_, T>> {
        self.heap.array(len)
    }

    /// [`Space::cell`] on the heap. It is collective.
    pub fn cell<T: Pod>(&self, value: T) -> Result<SymCell<'_, T>> {
        self.heap.cell(value)
    }

    /// A new lock, which nobody holds. It is collective.
    pub fn create_lock(&self) -> Result<Lock<'_>> {
        self.heap.create_lock()
    }

    /// [`Space::free`] on the heap. It is collective.
    #[inline]
    #[track_caller]
    pub fn free(&self, block: impl Symmetric) {
        self.heap.free(block);
    }

    /// [`Space::with_slice`] on the heap. It is collective.
    #[track_caller]
    pub fn with_slice<T: Pod, R>(
        &self,
        array: &mut SymArray<'_, T>,
        body: impl FnOnce(&mut [T]) -> R,
    ) -> R {
        self.heap.with_slice(array, body)
    }

    /// The address in this process of `pe`'s copy of `element`, if that is mapped here.
    pub fn pointer<T: Pod>(&self, element: &Sym<T>, pe: usize) -> Option<NonNull<T>> {
        let (routine, own) = (routine!("Job::pointer"), one(element).unchecked());
        let address = memory::pointer(routine, TeamHandle::WORLD, own, number(pe));
        NonNull::new(std::ptr::with_exposed_provenance_mut(address))
    }

    /// Ends every PE, and gives the job this exit status. One PE's call is enough.
    pub fn exit(&self, status: i32) -> ! {
        setup::global_exit(routine!("Job::exit"), status)
    }
}

impl Deref for Job {
    type Target = Context<'static>;

    #[inline(always)]
    fn deref(&self) -> &Context<'static> {
        Context::DEFAULT
    }
}
