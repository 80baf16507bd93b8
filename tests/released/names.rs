//! Uses every documented name of `oxshmem`, with its types. It is compiled and never run. Add to it
//! freely, and change it only by an upgrade step of the changelog.

use std::fmt::{Debug, Display};
use std::ptr::NonNull;
use std::time::Duration;

use oxshmem::kinds::{self, Allocation, Kind, Mirror, OnDevice, OnHost, Reading, Side, Writing};
use oxshmem::op::{And, Max, Min, Operator, Or, Prod, Sum, Xor};
use oxshmem::{
    Atomic, AtomicInteger, Cause, Cmp, Communicator, Complex, Context, Error, Holds, Job, Local,
    Lock, LockGuard, Outcome, Pod, Result, Scope, Signal, Sink, Space, Strides, Sym, SymArray,
    SymCell, Symmetric, Team, Waitable, Watch,
};

/// Compiles if each type has all the bounds.
macro_rules! are {
    ([$($bounds:tt)*] $($type:ty),*) => {
        const _: () = {
            const fn holds<T: $($bounds)*>() {}
            $(holds::<$type>();)*
        };
    };
}

are!([Send] Team);
are!([Send + Sync] Context, Scope, Lock, LockGuard, Watch<u64>);
are!([Send + Sync] Sym<u8>, SymArray<u8>, SymCell<u8>, Allocation, Mirror);
are!([Send + Sync + Copy + Debug] And, Or, Xor, Max, Min, Sum, Prod, OnHost, OnDevice);
are!([Send + Sync + Copy + Debug + Eq] Cause, kinds::Cause, Cmp, Signal, Strides);
are!([Send + Sync + Clone + Debug + Display] Kind);
are!([Send + Sync + Clone + std::error::Error] Error, kinds::Error);
are!([Send + Sync + Pod + Debug + Default + PartialEq] Complex<f32>, Complex<f64>);
are!([Debug] Sym<u8>, SymArray<u8>, SymCell<u8>);
are!([Atomic] f32, f64);
are!([AtomicInteger + Waitable] i32, u32, i64, u64, isize, usize);
are!([Waitable] i16, u16);
are!([Holds<u8>] u8, Sym<u8>);
are!([Sink<u8>] &mut [u8], &mut [u8; 2], &mut Vec<u8>, &[Sym<u8>], &SymArray<u8>);
are!([Symmetric] SymArray<u8>, SymCell<u8>, Lock);
are!([Outcome] (), Result<()>, std::result::Result<(), Box<dyn std::error::Error>>);
are!([Side] OnHost, OnDevice);
are!([Operator<u8> + Operator<i16> + Operator<u32> + Operator<i64> + Operator<usize>] And, Or, Xor);
are!([Operator<i8> + Operator<u64> + Operator<f32> + Operator<f64>] Max, Min, Sum, Prod);
are!([Operator<Complex<f32>> + Operator<Complex<f64>>] Sum, Prod);

pub fn starting<O: Outcome>(body: fn(&Job) -> O) {
    oxshmem::run(body);
    oxshmem::test(2, body);
}

pub fn joining(bytes: [u8; 128], body: fn(&Job)) -> Result<[u8; 128]> {
    oxshmem::UniqueId(bytes).run(0usize, 1usize, body)?;
    Ok(oxshmem::UniqueId::new()?.0)
}

pub fn values(error: &Error, cause: Cause) -> kinds::Result<()> {
    use Cause::{Argument, Failed, State, Unavailable};
    let _: [Cause; 6] = [Argument, Unavailable, State, Failed, error.cause(), cause];
    let _ = [Cmp::Eq, Cmp::Ne, Cmp::Gt, Cmp::Ge, Cmp::Lt, Cmp::Le];
    let _ = [Signal::Set(1u64), Signal::Add(1u64)];
    let _ = Complex { re: 0.0, im: 1.0 };
    Result::Ok(())
}

pub fn the_job<T: Pod>(job: &Job, value: T, block: impl Symmetric) -> Result<()> {
    let _: [usize; 2] = [job.pe(), job.n_pes()];
    let _: [&Team; 2] = [job.world(), job.shared()];
    let _: [&Context; 2] = [job.context(), job];
    let _: &Space = job.heap();
    let (mut array, cell): (SymArray<T>, SymCell<T>) = (job.array(1usize)?, job.cell(value)?);
    let _: Option<NonNull<T>> = job.pointer(&cell, 0usize);
    let _: usize = job.with_slice(&mut array, |own: &mut [T]| own.len());
    let mut lock: Lock = job.create_lock()?;
    let _: LockGuard = lock.acquire();
    let _: Option<LockGuard> = lock.try_acquire();
    job.barrier();
    job.free(block);
    job.exit(1i32)
}

pub fn own_memory<T: Pod>(array: &SymArray<T>, cell: &SymCell<T>, plain: &mut [T]) {
    let (all, one): (&[Sym<T>], &Sym<T>) = (array, cell);
    one.set(one.get());
    let _: *mut T = one.as_ptr();
    let _: Vec<T> = Local::read_vec(all);
    all.read(plain);
    all.write(plain);
    all.write(all);
}

pub fn transfers<T: Pod>(context: &Context, all: &[Sym<T>], plain: &mut [T], flag: &Sym<u64>) {
    let (pe, signal) = (0usize, Signal::Add(1));
    let strides = Strides {
        dest: 1usize,
        source: 1usize,
        block: 1usize,
        blocks: 1usize,
    };
    context.put(all, plain, pe);
    context.put(all, all, pe);
    context.get(&mut *plain, all, pe);
    context.get(all, all, pe);
    context.store(&all[0], context.load(&all[1], pe), pe);
    context.put_strided(all, plain, strides, pe);
    context.get_strided(&mut *plain, all, strides, pe);
    context.put_signal(all, plain, flag, signal, pe);
    context.signal(flag, signal, pe);
    context.fence();
    context.quiet();
    context.quiet_pes(&[pe]);
    let _: u8 = context.scope(|scope: &Scope| {
        scope.put(all, all, pe);
        scope.put_signal(all, all, flag, signal, pe);
        scope.get(plain, all, pe);
        0
    });
}

pub fn atomics<T: Atomic>(context: &Context, word: &Sym<T>, value: T, pe: usize) {
    context.atomic_set(word, value, pe);
    let mut fetched: T = context.atomic_fetch(word, pe);
    let mut swapped: T = context.atomic_swap(word, value, pe);
    context.scope(|scope| {
        scope.atomic_fetch(&mut fetched, word, pe);
        scope.atomic_swap(&mut swapped, word, value, pe);
    });
}

pub fn integer_atomics<T: AtomicInteger>(context: &Context, word: &Sym<T>, value: T, pe: usize) {
    context.atomic_add(word, value, pe);
    context.atomic_and(word, value, pe);
    context.atomic_or(word, value, pe);
    context.atomic_xor(word, value, pe);
    let [mut add, mut and, mut or, mut xor, mut swap]: [T; 5] = [
        context.atomic_fetch_add(word, value, pe),
        context.atomic_fetch_and(word, value, pe),
        context.atomic_fetch_or(word, value, pe),
        context.atomic_fetch_xor(word, value, pe),
        context.atomic_compare_swap(word, value, value, pe),
    ];
    context.scope(|scope| {
        scope.atomic_fetch_add(&mut add, word, value, pe);
        scope.atomic_fetch_and(&mut and, word, value, pe);
        scope.atomic_fetch_or(&mut or, word, value, pe);
        scope.atomic_fetch_xor(&mut xor, word, value, pe);
        scope.atomic_compare_swap(&mut swap, word, value, value, pe);
    });
}

pub fn waits<T: Waitable>(words: &[Sym<T>], values: &[T]) {
    let _: T = words[0].wait_until(Cmp::Eq, values[0]);
    let mut watch: Watch<T> = Watch::new(words, Cmp::Eq, values[0]);
    watch.exclude(0usize);
    let watch = Watch::each(words, Cmp::Eq, values);
    watch.wait_all();
    let _: [bool; 2] = [watch.test_all(), words[0].test(Cmp::Eq, values[0])];
    let _: [Option<usize>; 2] = [watch.wait_any(), watch.test_any()];
    let _: [Vec<usize>; 2] = [watch.wait_some(), watch.test_some()];
}

/// A new team lives as long as the job, not as long as its parent.
pub fn teams<'job>(team: Team<'job>) -> Result<Option<Team<'job>>> {
    let (row, _): (Team<'job>, Team<'job>) = team.split_2d(team.n_pes())?;
    let _: Option<usize> = team.translate(team.pe(), &row);
    let _: Context = team.create_context()?;
    let strided = team.split_strided(0usize, -1isize, 1usize);
    team.destroy();
    strided
}

pub fn collectives<T: Pod, O>(team: &Team, op: O, all: &[Sym<T>], strides: Strides) -> Result<usize>
where
    O: Operator<T> + Copy,
    Sum: Operator<T>,
{
    team.barrier();
    team.sync();
    team.broadcast(all, all, 0usize);
    team.fcollect(all, all);
    team.alltoall(all, all);
    team.alltoall_strided(all, all, strides);
    team.reduce(op, all, all);
    let _: T = team.reduce_one(op, all[0].get());
    team.inclusive_scan(all, all);
    team.exclusive_scan(all, all);
    team.collect(all, all)
}

pub fn spaces<T: Pod>(team: &Team, kind: &Kind, memory: &mut [u8], value: T) -> Result<()> {
    // SAFETY: it is never run.
    let _: Space = unsafe { team.adopt_space(kind, &raw mut *memory) }?;
    let space: Space = team.create_space(kind, 1usize)?;
    let _: &Kind = space.kind();
    let _: SymCell<T> = space.cell(value)?;
    let _: [SymArray<T>; 2] = [space.array(1usize)?, space.array_unzeroed(1usize)?];
    let mut array: SymArray<T> = space.array_aligned(1usize, 64usize)?;
    space.resize(&mut array, 2usize)?;
    let _: usize = space.with_slice(&mut array, |own: &mut [T]| own.len());
    space.free(array);
    space.destroy()
}

pub fn memory_of_a_kind() -> Result<Allocation> {
    let _: usize = Kind::device_count("cuda")?;
    let [kind, _]: [Kind; 2] = [Kind::open("cuda", 0u32)?, Kind::HOST];
    let _: (&str, Option<u32>) = (kind.class(), kind.device());
    let memory = kind.allocate(1usize)?;
    let _: (*mut u8, &Kind) = (memory.as_ptr(), memory.kind());
    let _: (usize, bool) = (memory.len(), memory.is_empty());
    Ok(memory)
}

pub fn mirrors<'a>(side: impl Side + Copy, bytes: &'a mut [u8]) -> Result<&'a mut [u8]> {
    let mut mirror: Mirror<'a> = Mirror::new(&Kind::HOST, bytes.len());
    mirror.set_copy(side, bytes)?;
    mirror.set_owned(side, memory_of_a_kind()?)?;
    mirror.lend(bytes)?;
    let on_device: *mut u8 = mirror.take_device()?;
    // SAFETY: it is never run.
    unsafe { mirror.lend_device(on_device) }?;
    let _: (bool, usize) = (mirror.has_valid(), mirror.syncs());
    let _: [bool; 2] = [mirror.has_borrowed(side), mirror.needs_sync(side)];
    let _: Reading<OnHost> = mirror.read(OnHost)?;
    let _: Writing<OnDevice> = mirror.write(OnDevice)?;
    let _: u8 = mirror.read(OnHost)?[0];
    mirror.write(OnHost)?[0] = 1u8;
    let _: *const u8 = mirror.read(OnDevice)?.as_ptr();
    let _: *mut u8 = mirror.write(OnDevice)?.as_mut_ptr();
    mirror.take()
}

pub fn teams_of_any_pes_and_growing_spaces<T: Waitable>(
    job: &Job,
    kind: &Kind,
    word: &Sym<T>,
    value: T,
) -> Result<()> {
    let team: Team = job.create_team(&[0usize], 0u64)?;
    let space: Space = team.create_growing_space(kind, 0usize)?;
    let _: Lock = space.create_lock()?;
    let _: Option<T> = word.wait_until_timeout(Cmp::Eq, value, Duration::ZERO);
    let _ = [Cause::Cancelled, Cause::TimedOut];
    Ok(())
}

pub fn communicators<T: Pod, O: Operator<T> + Copy>(
    job: &Job,
    op: O,
    a: &mut [T],
    b: &[T],
) -> Result<()> {
    let comm: Communicator = job.create_comm(&[0usize], 0u64)?;
    let [rank, _]: [usize; 2] = [comm.rank(), comm.size()];
    comm.barrier()?;
    comm.broadcast(a, rank)?;
    comm.all_reduce(op, a)?;
    comm.reduce(op, a, rank)?;
    comm.reduce_scatter(op, a, b)?;
    comm.all_gather(a, b)?;
    comm.gather(a, b, rank)?;
    comm.scatter(a, b, rank)?;
    comm.all_to_all(&mut [&mut *a], &[b])?;
    comm.send(b, rank, 0u32)?;
    let _: usize = comm.recv(a, Some(rank), 0u32)?;
    Ok(())
}
