//! UCX's remote writes and reads, a piece at a time.

use oxshmem_framework::{Remote, Result, Span, SpanMut};

use crate::endpoint::Endpoint;
use crate::operation::{Operation, Tally};
use crate::worker::Worker;

/// Each piece that completes shows that the peer is alive, so none may take long.
const PIECE_IN_PLACE: usize = 4 << 20;
/// The same over TCP, which may be far slower, and through a buffer.
const PIECE_COPIED: usize = 256 << 10;

/// This PE's end of a transfer.
#[derive(Clone, Copy)]
pub enum Local<'a> {
    Source(Span<'a>),
    Dest(SpanMut<'a>),
}

pub struct Transfer<'a> {
    worker: &'a Worker,
    local: Local<'a>,
    remote: Remote<'a>,
    /// It goes through the worker's buffers, so a source is free once the transfer has started.
    pub is_staged: bool,
}

impl<'a> Transfer<'a> {
    pub fn new(worker: &'a Worker, local: Local<'a>, remote: Remote<'a>) -> Self {
        let bytes = match local {
            Local::Source(source) => source,
            Local::Dest(dest) => dest.read_only(),
        };
        let network = &worker.network;
        Self {
            worker,
            local,
            remote,
            is_staged: !network.puts_are_messages && !network.context.is_registered(bytes),
        }
    }

    /// Starts every piece, and waits only for buffers.
    ///
    /// # Safety
    /// The tally, and local bytes other than a staged source, stay valid until the tally is settled
    /// or the network has failed.
    pub unsafe fn start(self, listener: &Worker, endpoint: &Endpoint, tally: &Tally) -> Result<()> {
        let (worker, remote) = (self.worker, self.remote);
        let (network, ucx) = (&worker.network, worker.network.ucx);
        let usual = match network.context.devices.is_tcp_only() {
            true => PIECE_COPIED,
            false => PIECE_IN_PLACE,
        };
        let largest = if self.is_staged { PIECE_COPIED } else { usual };
        for offset in (0..remote.len()).step_by(largest) {
            let len = largest.min(remote.len() - offset);
            let mut operation = Operation::on(endpoint, Some(tally));
            if self.is_staged {
                worker.wait(listener, || worker.staging.has_room())?;
                operation.buffer = Some(worker.staging.take(len));
            }
            let (range, buffer) = (offset..offset + len, operation.buffer.as_mut());
            let start = match (self.local, buffer.map(|it| it.bytes())) {
                (Local::Source(source), None) => source.part(range).as_ptr().cast_mut(),
                (Local::Dest(dest), None) => dest.part(range).as_ptr(),
                (Local::Source(source), Some(buffer)) => {
                    buffer.copy_from(source.part(range));
                    buffer.as_ptr()
                }
                (Local::Dest(dest), Some(buffer)) => {
                    // SAFETY: the caller keeps it valid until the operation completes.
                    operation.result = Some(*unsafe { dest.part(range).keep() });
                    buffer.as_ptr()
                }
            };
            let locked = worker.lock_for(endpoint);
            let key = endpoint.key(&locked, remote.region(), remote.key())?;
            let (raw, address) = (endpoint.raw(), remote.address() + offset as u64);
            // SAFETY: the worker is locked. The bytes are the operation's, or as the caller promises.
            unsafe {
                operation.start(|_, with| match self.local {
                    Local::Source(_) => {
                        (ucx.ucp_put_nbx)(raw, start.cast(), len, address, key, with)
                    }
                    Local::Dest(_) => (ucx.ucp_get_nbx)(raw, start.cast(), len, address, key, with),
                });
            }
            // The peer sees nothing of a remote write or read, yet our answers queue behind them.
            if !network.puts_are_messages && endpoint.count_unseen(len, usual) {
                endpoint.send_heartbeat(&locked);
            }
        }
        Ok(())
    }
}
