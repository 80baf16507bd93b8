//! What NVSHMEM's headers call. `runtime/nvshmem/include/oxshmem_nv/library.h` declares it.

mod environment;
mod state;
mod tasks;

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::ptr::{with_exposed_provenance, with_exposed_provenance_mut};

use runtime::routines::extensions::{bad_argument, spaces, status};
use runtime::routines::kernels::{Task, stream};
use runtime::routines::setup::{self, Rendezvous, UniqueId};
use runtime::routines::{Routine, TeamHandle, Unused, memory, teams};

use self::state::{Headers, heap, team};
use crate::arguments::Symmetric;
use crate::joining::over_mpi;
use crate::process::LEVELS;

const WITH_MPI_COMM: c_uint = 2;
const WITH_SHMEM: c_uint = 4;
const WITH_UNIQUE_ID: c_uint = 8;

/// NVSHMEM aligns every block so, and programs count on it.
const ALIGNMENT: usize = 512;
/// `NVSHMEMX_ERROR_INTERNAL`.
const FAILED: i64 = 7;

export!(@as ["oxshmem_nv_init"] ["nvshmem.h"] (
    _, routine: Routine, class: *const c_char, layout: u32, ctx_size: usize, level: c_int, flags: c_uint,
    job: *const c_void, pe: c_int, n_pes: c_int
) -> c_int {
    let level = LEVELS[level.clamp(0, 3) as usize];
    let headers = Headers { class: CStr::from_ptr(class).to_string_lossy().into(), layout, ctx_size };
    let start = |job: Option<Rendezvous<'_>>| setup::initialize_with(routine, level, environment::parameters()?, job);
    state::enter(routine, headers, || match (flags, job.cast::<UniqueId>().as_ref()) {
        (0 | WITH_SHMEM, _) => start(None),
        (WITH_MPI_COMM, _) => over_mpi(job, |job| start(Some(job))),
        (WITH_UNIQUE_ID, Some(&id)) => start(Some(Rendezvous::Id { id, pe, n_pes })),
        (WITH_UNIQUE_ID, None) => Err(bad_argument("it has no id: call nvshmemx_set_attr_uniqueid_args")),
        _ => Err(bad_argument(format_args!("the flags are {flags:#x}, and not one of NVSHMEMX_INIT_WITH_*"))),
    });
    setup::thread_level(routine) as c_int
});

/// Gives the program NVSHMEM's numbers for new teams, and returns its status.
///
/// # Safety
/// `places` are the addresses of its variables.
unsafe fn hand_over<const N: usize>(
    routine: Routine,
    made: Option<[TeamHandle; N]>,
    places: [i64; N],
) -> i64 {
    for (team, place) in made
        .unwrap_or([TeamHandle::INVALID; N])
        .into_iter()
        .zip(places)
    {
        // SAFETY: as the caller promises.
        unsafe {
            with_exposed_provenance_mut::<i32>(place as usize).write(state::number(routine, team))
        };
    }
    if made.is_some() { 0 } else { FAILED }
}

/// The requests are those of `enum oxshmem_nv_request`, in order.
///
/// # Safety
/// Arguments that are addresses are as NVSHMEM's routine asks.
unsafe fn answer(routine: Routine, request: c_int, [a, b, c, d, e]: [i64; 5]) -> i64 {
    let (named, or_none) = (
        |number| team(routine, number),
        |it: Option<i32>| it.unwrap_or(-1).into(),
    );
    let outcome = |status| if status == 0 { 0 } else { FAILED };
    // SAFETY: as the caller promises. NVSHMEM too asks that what it destroys be unused.
    unsafe {
        match request {
            // What an exit handler gives back goes with the job.
            1 | 7 | 15 if !setup::takes_part() => {}
            0 => return state::status(),
            1 => state::leave(routine, Unused::vouch()),
            2 => setup::global_exit(routine, a as i32),
            3 => return setup::thread_level(routine) as i64,
            4 => {
                let id = environment::parameters().and_then(setup::new_id_with);
                with_exposed_provenance_mut::<UniqueId>(a as usize).write(routine.or_end(id));
            }
            5 => {
                let context = &heap(routine).context;
                if a != 0 {
                    with_exposed_provenance_mut::<u8>(a as usize)
                        .copy_from(context.as_ptr(), context.len());
                }
            }
            6 => {
                let (len, align, mut block) = (
                    (a as usize).saturating_mul(b as usize),
                    ALIGNMENT.max(c as usize),
                    0,
                );
                let space = heap(routine).space;
                let allocate =
                    || spaces::allocate(routine, space, len, align, d != 0).map(|it| block = it);
                return if outcome(status(routine, allocate)) == 0 {
                    block as i64
                } else {
                    0
                };
            }
            7 if a != 0 => {
                tasks::complete_kernels(routine);
                routine.or_end(spaces::free(routine, heap(routine).space, a as usize));
            }
            7 => {}
            8 if state::is_in_heap(a as usize) => {
                let address = Symmetric::new(with_exposed_provenance::<u8>(a as usize));
                return memory::pointer(routine, TeamHandle::WORLD, address, b as i32) as i64;
            }
            8 => {}
            // These two hold after finalization too.
            9 if a == 0 => return setup::pe(routine).into(),
            10 if a == 0 => return setup::n_pes(routine).into(),
            9 => return or_none(teams::pe(routine, named(a))),
            10 => return or_none(teams::n_pes(routine, named(a))),
            11 => return or_none(teams::translate(routine, named(a), b as i32, named(c))),
            12 => return or_none(teams::num_contexts(routine, named(a))),
            13 => {
                let shape = *with_exposed_provenance(b as usize);
                return hand_over(
                    routine,
                    teams::split_strided(routine, named(a), shape, c as i32),
                    [d],
                );
            }
            14 => {
                let contexts = *with_exposed_provenance(c as usize);
                return hand_over(
                    routine,
                    teams::split_2d::<2>(routine, named(a), b as i32, contexts),
                    [d, e],
                );
            }
            15 => teams::destroy(routine, state::take_team(routine, a), Unused::vouch()),
            16 => state::remember(a as usize),
            17 => return state::forget(a as usize) as i64,
            _ => routine.or_end(Err(bad_argument(
                "the program's nvshmem.h is newer than the library",
            ))),
        }
    }
    0
}

export!(@as ["oxshmem_nv_ask"] ["nvshmem.h"] (_, routine: Routine, request: c_int, a: i64, b: i64, c: i64, d: i64, e: i64) -> i64 {
    answer(routine, request, [a, b, c, d, e])
});

export!(@as ["oxshmem_nv_run"] ["nvshmem.h"] (_, routine: Routine, task: &Task) -> u64 {
    heap(routine);
    tasks::run(routine, &Task { team: team(routine, task.team as i32 as i64).bits(), ..*task })
});

export!(@as ["oxshmem_nv_enqueue"] ["nvshmem.h"] (_, routine: Routine, task: &Task, stream: usize) {
    let task = Task { team: team(routine, task.team as i32 as i64).bits(), ..*task };
    stream::enqueue(routine, &heap(routine).context, || task, stream)
});
