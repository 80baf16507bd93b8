//! The four forms of a transfer: put or get, blocking or not.

use oxshmem_framework::{Channel, Remote, Result, Span, SpanMut};

/// When a transfer's local buffer is the program's again.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Completion {
    OnReturn,
    AtQuiet,
}

/// Which way bytes go, as the local buffer sees it.
#[derive(Clone, Copy, PartialEq, serde::Serialize, serde::Deserialize)]
pub(crate) enum Direction {
    Put,
    Get,
}

impl Direction {
    /// The destination and the source.
    #[inline(always)]
    pub fn order<T>(self, local: T, other: T) -> (T, T) {
        match self {
            Self::Put => (other, local),
            Self::Get => (local, other),
        }
    }

    /// Has `channel` move the bytes of `remote` to or from `local`.
    ///
    /// # Safety
    /// As many bytes at `local` are valid until `completion`.
    #[inline(always)]
    pub unsafe fn issue(
        self,
        channel: &dyn Channel,
        remote: Remote<'_>,
        local: *mut u8,
        completion: Completion,
    ) -> Result<()> {
        let len = remote.len();
        // SAFETY: as the caller promises.
        unsafe {
            match (self, completion) {
                (Self::Put, Completion::OnReturn) => channel.put(remote, Span::new(local, len)),
                (Self::Put, Completion::AtQuiet) => channel.put_nbi(remote, Span::new(local, len)),
                (Self::Get, Completion::OnReturn) => channel.get(SpanMut::new(local, len), remote),
                (Self::Get, Completion::AtQuiet) => {
                    channel.get_nbi(SpanMut::new(local, len), remote)
                }
            }
        }
    }
}
