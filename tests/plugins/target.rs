//! Reaches the memory of the job's other processes through the kernel.

use std::time::Duration;
use std::{io, process, ptr, thread};

use oxshmem_framework::{Error, Remote, Result, Span, SpanMut};

/// A real adapter retries for a while, and meanwhile the launcher reports the peer's end.
const RETRY_TIME: Duration = Duration::from_secs(5);

/// Bytes of another process.
#[derive(Clone, Copy)]
pub struct Target {
    pub process: libc::pid_t,
    address: usize,
}

/// The adapter finds `memory` at `on_bus`.
pub fn key(region: u32, memory: SpanMut<'_>, on_bus: SpanMut<'_>) -> Vec<u8> {
    let start = memory.as_ptr().addr();
    let words = [
        process::id() as usize,
        region as usize,
        start,
        start + memory.len(),
        on_bus.as_ptr().addr(),
    ];
    words.map(usize::to_ne_bytes).concat()
}

impl Target {
    /// Refuses, as an adapter does, bytes that the key does not cover.
    pub fn of(remote: Remote<'_>) -> Result<Self> {
        let words = remote.key().as_chunks().0.iter().copied();
        let address = remote.address()? as usize;
        match words.map(usize::from_ne_bytes).collect::<Vec<_>>()[..] {
            [process, region, start, end, on_bus]
                if region == remote.region() as usize
                    && start <= address
                    && address + remote.len() <= end =>
            {
                let (process, address) = (process as libc::pid_t, on_bus + (address - start));
                Ok(Self { process, address })
            }
            _ => Err(Error::failed(format!("its key does not cover {remote:?}"))),
        }
    }

    pub fn at(mut self, offset: usize) -> Self {
        self.address += offset;
        self
    }

    pub fn read(self, dest: SpanMut<'_>) -> Result<()> {
        self.transfer(libc::process_vm_readv, dest.as_ptr(), dest.len())
    }

    pub fn write(self, source: Span<'_>) -> Result<()> {
        self.transfer(
            libc::process_vm_writev,
            source.as_ptr().cast_mut(),
            source.len(),
        )
    }

    fn transfer(self, call: SystemCall, local: *mut u8, len: usize) -> Result<()> {
        let [here, there] =
            [local, ptr::without_provenance_mut(self.address)].map(|base| libc::iovec {
                iov_base: base.cast(),
                iov_len: len,
            });
        // SAFETY: the local bytes are a span's, and the others are registered.
        match unsafe { call(self.process, &here, 1, &there, 1, 0) } {
            -1 => Err(after_retrying(io::Error::last_os_error())),
            done if done as usize == len => Ok(()),
            done => Err(Error::failed(format!("{done} of {len} bytes are mapped"))),
        }
    }
}

type SystemCall = unsafe extern "C" fn(
    libc::pid_t,
    *const libc::iovec,
    libc::c_ulong,
    *const libc::iovec,
    libc::c_ulong,
    libc::c_ulong,
) -> isize;

pub fn after_retrying(error: io::Error) -> Error {
    thread::sleep(RETRY_TIME);
    Error::from(error).context("cannot reach its process")
}
