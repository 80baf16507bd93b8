//! The host's forms of NVSHMEM's routines that move data, as OpenSHMEM's.

use std::ptr::with_exposed_provenance_mut;

use runtime::routines::amo::{self, AmoKind};
use runtime::routines::collectives::{self, Participants};
use runtime::routines::kernels::{self, Task, stream};
use runtime::routines::rma::{self, Signal};
use runtime::routines::{
    Call, CtxHandle, Dest, Routine, Shape, Source, Strided, TeamHandle, contexts,
};

use super::state::heap;
use crate::arguments::Symmetric;
use crate::rma::{get_strided, put_strided};

/// Steps of `oxshmem/gpu/task.h`, and then of `library.h`.
const SYNC: u32 = 32;
const BARRIER: u32 = 33;
const SYNC_ALL: u32 = 34;
const BARRIER_ALL: u32 = 35;
const QUIET: u32 = 36;
const PUT: u32 = 37;
const GET: u32 = 38;
const PUT_SIGNAL: u32 = 39;
const PUT_VALUE: u32 = 41;
const STRIDED_PUT: u32 = 42;
const STRIDED_GET: u32 = 43;
const FENCE: u32 = 64;
const GET_VALUE: u32 = 65;
const POST: u32 = 66;
const FETCH: u32 = 67;
const PUT_NBI: u32 = 68;
const GET_NBI: u32 = 69;

const AMOS: [AmoKind; 7] = {
    use AmoKind::*;
    [Fetch, Swap, CompareSwap, Add, And, Or, Xor]
};

/// NVSHMEM's quiet and barriers on the host also complete what finished kernels have left in a queue.
pub fn complete_kernels(routine: Routine) {
    // The proxy itself may be running the exit handlers.
    if runtime::routines::setup::takes_part() {
        routine.or_end(kernels::quiet(&heap(routine).context));
    }
}

/// Returns the value of a get or an atomic.
///
/// # Safety
/// The task's local buffer is as NVSHMEM's routine asks.
pub unsafe fn run(routine: Routine, task: &Task) -> u64 {
    let (call, pe, len) = (
        Call {
            routine,
            ctx: CtxHandle::DEFAULT,
        },
        task.pe,
        task.count.saturating_mul(task.size),
    );
    let [dest, source, word] =
        [task.dest, task.source, task.signal].map(with_exposed_provenance_mut::<u8>);
    let (to, from, team) = (
        Symmetric::new(dest),
        Symmetric::new(source),
        TeamHandle::from_bits(task.team),
    );
    let shape = || {
        Strided::of(
            task.size,
            1,
            task.count,
            [task.dest_stride, task.source_stride],
        )
    };
    let (value, kind) = (task.value, || AMOS[task.operator as usize % AMOS.len()]);
    macro_rules! by_size {
        ($($size:pat => $type:ty),*; $word:ident => $body:expr) => {
            match task.size { $($size => { type $word = $type; $body })* }
        };
    }
    if matches!(task.step, BARRIER | BARRIER_ALL | QUIET) {
        complete_kernels(routine);
    }
    // SAFETY: as the caller promises.
    unsafe {
        match task.step {
            SYNC => collectives::sync(routine, Participants::Team(team)),
            BARRIER => {
                contexts::quiet(call);
                collectives::sync(routine, Participants::Team(team));
            }
            SYNC_ALL => collectives::sync(routine, Participants::Team(TeamHandle::WORLD)),
            BARRIER_ALL => collectives::barrier_all(routine),
            QUIET => contexts::quiet(call),
            FENCE => contexts::fence(call),
            PUT => rma::transfer(call, to, Source::<false>::new(source, len), pe),
            GET => rma::transfer(call, from, Dest::<false>::new(dest, len), pe),
            PUT_NBI => rma::transfer(call, to, Source::<true>::new(source, len), pe),
            GET_NBI => rma::transfer(call, from, Dest::<true>::new(dest, len), pe),
            PUT_SIGNAL => {
                let signal = Signal {
                    word: Symmetric::new(word),
                    value,
                    operation: task.how as i32,
                };
                rma::put_signal::<false>(call, to, Source::new(source, len), signal, pe);
            }
            STRIDED_PUT => put_strided(call, dest, source, shape(), pe),
            STRIDED_GET => get_strided(call, dest, source, shape(), pe),
            PUT_VALUE => {
                by_size!(1 => u8, 2 => u16, 4 => u32, _ => u64; W => rma::store(call, to, value as W, pe))
            }
            GET_VALUE => {
                return by_size!(1 => u8, 2 => u16, 4 => u32, _ => u64; W => rma::load::<W, _>(call, to, pe) as _);
            }
            POST => by_size!(4 => u32, _ => u64; W => amo::post(call, kind(), to, value as W, pe)),
            FETCH => {
                return by_size!(4 => u32, _ => u64; W => amo::fetch(call, kind(), to, value as W, task.how as W, pe) as _);
            }
            _ => stream::run_now(routine, task),
        }
    }
    0
}
