//! Launching the kernels of `kernels/kernels.cu`, which has these structures too.

use bytemuck::{NoUninit, bytes_of};
use oxshmem_framework::{Device, Grid, Language, Operation, Result, Task};

use crate::layout::Handle;
use crate::program;

const ON_STREAM: &str = "oxshmem_on_stream";
const ON_GRID: &str = "oxshmem_on_grid";
pub const FOR_HOST: &str = "oxshmem_for_host";

pub const MOST_MEMBERS: usize = 64;

/// Steps of `oxshmem/gpu/task.h`. Those before the first are collectives that move data.
const SYNC: u32 = 32;
const QUIET: u32 = 36;
const PUT: u32 = 37;
const PUT_SIGNAL: u32 = 39;
const WAIT: u32 = 40;
const PUT_VALUE: u32 = 41;
const STRIDED_PUT: u32 = 42;
const WAIT_ALL: u32 = 44;

const WHOLE: u64 = 0;
const ENTRY: u64 = 1;
const REST: u64 = 2;

/// As in the headers: what a block takes of a transfer, the longest collective that may go through
/// inboxes, the most members that meet in one round, and the most blocks that may wait for them.
const TRANSFER_SHARE: usize = 32 << 10;
const LONGEST_SHORT: usize = 8 << 10;
const FLAT: u32 = 16;
const MOST_SHARES: u32 = 768;

/// What a thread moves at once.
const PIECE: usize = 16;
/// Of a transfer's blocks, and of a collective's, three of which fit in a multiprocessor.
const THREADS: u32 = 512;
const GRID_THREADS: u32 = 256;
/// Up to so many bytes from a member, a second launch would cost more than the risk that one block is
/// left with all the work.
const LONGEST_IN_ONE_LAUNCH: usize = 4 << 20;

#[derive(Clone, Copy, NoUninit)]
#[repr(C)]
struct StreamCall {
    context: Handle,
    task: Task,
    part: u64,
}

#[derive(Clone, Copy, NoUninit)]
#[repr(C)]
pub struct HostCall {
    pub dest: usize,
    pub source: usize,
    pub len: usize,
    pub offset: usize,
    pub root: u32,
    pub step: u32,
    pub element: u32,
    pub operator: u32,
    pub size: u32,
    pub rank: u32,
    pub dests: [isize; MOST_MEMBERS],
    pub sources: [isize; MOST_MEMBERS],
}

/// Returns how many multiprocessors the kernel can have.
pub fn load(device: &dyn Device, kernel: &str) -> Result<u32> {
    device.load(kernel, program::source(device.language()?)?)
}

/// The same for all that [`enqueue`] launches.
fn load_for_streams(device: &dyn Device) -> Result<u32> {
    load(device, ON_STREAM).and_then(|_| load(device, ON_GRID))
}

pub fn load_all(device: &dyn Device) -> Result<u32> {
    load_for_streams(device).and_then(|_| load(device, FOR_HOST))
}

/// For a member's share of a collective of `len` bytes.
fn grid_for(step: u32, len: usize, members: u32, multiprocessors: u32) -> Grid {
    let bytes = match Operation(step as u8) {
        Operation::ALLTOALL => len.saturating_mul(members as usize),
        Operation::GATHER | Operation::COLLECT | Operation::REDUCE_SCATTER => len,
        _ => len.div_ceil(members as usize),
    };
    // Each block costs time at its start and end. Only long ones repay that by evening out the load.
    let resident = 3 * multiprocessors as usize;
    let blocks =
        (bytes.div_ceil(16 << 10).min(resident)).max((bytes / (40 << 10)).min(4 * resident));
    Grid {
        blocks: blocks.clamp(1, MOST_SHARES as usize) as u32,
        threads: GRID_THREADS,
    }
}

/// It is complete on return.
///
/// # Safety
/// The call's buffers are valid at each distance, and no other member touches this one's share.
pub unsafe fn run(device: &dyn Device, call: &HostCall) -> Result<()> {
    let grid = grid_for(call.step, call.len, call.size, load(device, FOR_HOST)?);
    // SAFETY: as the caller promises.
    unsafe { device.launch(FOR_HOST, grid, bytes_of(call), None) }
}

/// `members` is the size of the team, for a collective that moves data.
///
/// # Safety
/// As for [`DeviceContext::enqueue`](oxshmem_framework::DeviceContext::enqueue).
pub unsafe fn enqueue(
    device: &dyn Device,
    context: Handle,
    task: Task,
    members: u32,
    stream: usize,
) -> Result<()> {
    let multiprocessors = load_for_streams(device)?;
    let start = |kernel, task, part, grid| {
        let call = StreamCall {
            context,
            task,
            part,
        };
        // SAFETY: as the caller promises.
        unsafe { device.launch(kernel, grid, bytes_of(&call), Some(stream)) }
    };
    let launch =
        |task, part, blocks, threads| start(ON_STREAM, task, part, Grid { blocks, threads });
    let most_threads = if device.language()? == Language::HIP {
        512
    } else {
        1024
    };
    let len = task.count.saturating_mul(task.size);
    let is_strided = (task.dest_stride, task.source_stride) != (1, 1);
    match task.step {
        ..SYNC if len <= LONGEST_SHORT || is_strided => {
            let pieces = len.div_ceil(PIECE).saturating_mul(members as usize);
            let threads = pieces.clamp(1, most_threads as usize).next_multiple_of(64);
            launch(task, WHOLE, 1, threads as u32)
        }
        ..SYNC => {
            let grid = grid_for(task.step, len, members, multiprocessors);
            let (collects, has_queue) = (
                task.step == Operation::COLLECT.0.into(),
                context.has_queue != 0,
            );
            if members <= FLAT && len <= LONGEST_IN_ONE_LAUNCH && !collects && !has_queue {
                return start(ON_GRID, task, WHOLE, grid);
            }
            match (has_queue, collects) {
                (false, false) => launch(Task { step: SYNC, ..task }, WHOLE, 1, FLAT),
                _ => launch(task, ENTRY, 1, if has_queue { most_threads } else { 64 }),
            }?;
            start(ON_GRID, task, REST, grid)
        }
        SYNC..QUIET => launch(task, WHOLE, 1, FLAT),
        QUIET | WAIT | PUT_VALUE => launch(task, WHOLE, 1, 1),
        WAIT_ALL => launch(task, WHOLE, 1, task.count.clamp(1, 256) as u32),
        STRIDED_PUT.. if len > 0 => {
            launch(task, WHOLE, task.count.div_ceil(1024).min(1024) as u32, 256)
        }
        PUT_SIGNAL if len > TRANSFER_SHARE => {
            // SAFETY: as the caller promises.
            unsafe { enqueue(device, context, Task { step: PUT, ..task }, 0, stream) }?;
            launch(Task { count: 0, ..task }, WHOLE, 1, 1)
        }
        PUT_SIGNAL if len == 0 => launch(task, WHOLE, 1, 1),
        _ if len == 0 => Ok(()),
        _ => launch(
            task,
            WHOLE,
            len.div_ceil(TRANSFER_SHARE).min(1 << 20) as u32,
            THREADS,
        ),
    }
}
