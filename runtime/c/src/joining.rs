//! The routines of `shmemx.h` that start a job without a launcher.

use std::ffi::{c_char, c_int, c_uint, c_void};

use runtime::routines::extensions::{bad_argument, failure, status};
use runtime::routines::setup::{self, Communicator, ID_BYTES, Rendezvous, UniqueId};
use runtime::routines::{Result, Routine};

use crate::process::LEVELS;

const WITH_UNIQUE_ID: c_uint = 1;
const WITH_ALL_GATHER: c_uint = 2;
const WITH_STORE: c_uint = 3;
const WITH_MPI_COMM: c_uint = 4;

/// `shmemx_init_attr_t`.
#[repr(C)]
struct Attributes {
    thread_level: c_int,
    pe: c_int,
    n_pes: c_int,
    id: *const UniqueId,
    mpi_comm: *const c_void,
    all_gather: Option<unsafe extern "C" fn(*mut c_void, *const u8, *mut u8, usize) -> c_int>,
    store_set: Option<unsafe extern "C" fn(*mut c_void, *const c_char, *const u8, usize) -> c_int>,
    store_get: Option<unsafe extern "C" fn(*mut c_void, *const c_char, *mut u8, usize) -> c_int>,
    data: *mut c_void,
}

fn given<T>(field: Option<T>, name: &str) -> Result<T> {
    field.ok_or_else(|| bad_argument(format_args!("{name} is NULL")))
}

fn returned(status: c_int, name: &str) -> Result<()> {
    match status {
        0 => Ok(()),
        _ => Err(failure(format_args!(
            "the program's {name} returned {status}"
        ))),
    }
}

/// # Safety
/// `communicator` is null, or points to an `MPI_Comm`.
pub unsafe fn over_mpi<T>(
    communicator: *const c_void,
    join: impl FnOnce(Rendezvous<'_>) -> Result<T>,
) -> Result<T> {
    given((!communicator.is_null()).then_some(()), "mpi_comm")?;
    // SAFETY: as the caller promises.
    let mpi = unsafe { Communicator::at(communicator) }.map_err(bad_argument)?;
    let broadcast = &mut |id: &mut [u8; ID_BYTES]| mpi.broadcast(id).map_err(failure);
    join(Rendezvous::Shared {
        pe: mpi.rank,
        n_pes: mpi.size,
        broadcast,
    })
}

/// # Safety
/// The fields that `how` uses are as `shmemx.h` says.
unsafe fn initialize(routine: Routine, how: c_uint, it: &Attributes) -> Result<()> {
    let level = LEVELS.get(it.thread_level as usize).copied();
    let level = level.ok_or_else(|| bad_argument("thread_level is none of SHMEM_THREAD_*"))?;
    let (pe, n_pes, key) = (it.pe, it.n_pes, c"oxshmem/id".as_ptr());
    let join = |how: Rendezvous<'_>| setup::initialize_in(routine, level, how).map(drop);
    // SAFETY: as the caller promises, and each buffer has the length that is given with it.
    unsafe {
        match how {
            WITH_UNIQUE_ID => join(Rendezvous::Id {
                id: *given(it.id.as_ref(), "id")?,
                pe,
                n_pes,
            }),
            WITH_ALL_GATHER => {
                let all_gather = given(it.all_gather, "all_gather")?;
                let broadcast = &mut |id: &mut [u8; ID_BYTES]| {
                    let mut all = vec![[0; ID_BYTES]; n_pes as usize];
                    let status =
                        all_gather(it.data, id.as_ptr(), all.as_mut_ptr().cast(), ID_BYTES);
                    returned(status, "all_gather").map(|()| *id = all[0])
                };
                join(Rendezvous::Shared {
                    pe,
                    n_pes,
                    broadcast,
                })
            }
            WITH_STORE => {
                let (set, get) = (
                    given(it.store_set, "store_set")?,
                    given(it.store_get, "store_get")?,
                );
                let broadcast = &mut |id: &mut [u8; ID_BYTES]| match pe {
                    0 => returned(set(it.data, key, id.as_ptr(), ID_BYTES), "store_set"),
                    _ => returned(get(it.data, key, id.as_mut_ptr(), ID_BYTES), "store_get"),
                };
                join(Rendezvous::Shared {
                    pe,
                    n_pes,
                    broadcast,
                })
            }
            WITH_MPI_COMM => over_mpi(it.mpi_comm, join),
            _ => Err(bad_argument(format_args!(
                "{how} is none of SHMEMX_INIT_WITH_*"
            ))),
        }
    }
}

export!(@as ["shmemx_get_unique_id"] ["shmemx_get_unique_id"] (routine, id: *mut UniqueId) -> c_int {
    status(routine, || given((!id.is_null()).then_some(()), "id").and_then(|()| setup::new_id()).map(|made| id.write(made)))
});

export!(@as ["shmemx_init_attr"] ["shmemx_init_attr"] (routine, how: c_uint, attributes: Option<&Attributes>) -> c_int {
    status(routine, || initialize(routine, how, given(attributes, "attr")?))
});
