//! What the host routines of `shmemg.h` call.

use std::ffi::{CStr, c_char, c_int};
use std::{ptr, slice};

use runtime::routines::extensions::{Handle, status};
use runtime::routines::kernels::files::Setter;
use runtime::routines::kernels::{self, Task, files, stream};
use runtime::routines::{Routine, Unused};

export!(@as ["oxshmem_gpu_create"] ["shmemg_ctx_create"]
    (routine, space: Handle, version: u32, ctx: *mut u8, size: usize) -> c_int {
    let place = ptr::slice_from_raw_parts_mut(ctx, size).as_mut();
    status(routine, || kernels::create(routine, space, version, place))
});

export!(@as ["oxshmem_gpu_destroy"] ["shmemg_ctx_destroy"]
    (routine, ctx: *const u8, size: usize) -> c_int {
    status(routine, || kernels::destroy(routine, slice::from_raw_parts(ctx, size), Unused::vouch()))
});

export!(@as ["oxshmem_gpu_set_default"] ["shmemg_ctx_set_default"]
    (routine, ctx: *const u8, size: usize) -> c_int {
    status(routine, || kernels::set_default(slice::from_raw_parts(ctx, size)))
});

export!(@as ["oxshmem_gpu_add_file"] ["shmemg.h"]
    (_, setter: Setter, version: u32, name: *const c_char) {
    files::add(setter, version, CStr::from_ptr(name).to_string_lossy().into())
});

export!(@as ["oxshmem_gpu_remove_file"] ["shmemg.h"] (_, setter: Setter) {
    files::remove(setter)
});

export!(@as ["oxshmem_gpu_enqueue"] ["shmemg.h"]
    (_, routine: Routine, ctx: *const u8, size: usize, task: *const Task, stream: usize) {
    stream::enqueue(routine, slice::from_raw_parts(ctx, size), || *task, stream)
});

// Programs from the headers of layout 1 need it to load, and so to be told to compile again.
export!(@as ["oxshmem_gpu_launch_failed"] ["shmemg.h"] (_, cause: *const c_char) -> ! {
    files::launch_failed(&CStr::from_ptr(cause).to_string_lossy())
});
