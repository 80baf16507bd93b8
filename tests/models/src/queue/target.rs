//! What the proxy is given: pinned memory, and a PE that takes transfers late and backwards.

use std::ptr;
use std::sync::{Arc, Mutex};

use oxshmem_framework::{Action, Buffer, Device, Error, Members, Result, Work};

use crate::checker;

struct Pinned(Mutex<[u8; 4096]>);

// SAFETY: the model owns the bytes.
unsafe impl Buffer for Pinned {
    fn address(&self) -> Result<usize> {
        let start = self.0.lock().unwrap().as_mut_ptr().expose_provenance();
        Ok(start.next_multiple_of(64))
    }
}

/// Zeros.
pub fn pinned(len: usize) -> Arc<dyn Buffer> {
    assert!(len <= 4096 - 64);
    Arc::new(Pinned(Mutex::new([0; _])))
}

enum Transfer {
    Put { offset: usize, source: usize },
    Get { offset: usize, dest: usize },
}

pub struct Target {
    /// Only their addresses are used: the checker has the values.
    bytes: Box<[u8; 3]>,
    held: Mutex<Vec<Transfer>>,
}

impl Target {
    pub const AT_FIRST: u8 = 99;

    pub fn new() -> Self {
        let bytes = Box::new([0; _]);
        for byte in &*bytes {
            checker::share_payload(byte);
            checker::write(byte, Self::AT_FIRST);
        }
        let held = Mutex::default();
        Self { bytes, held }
    }

    pub fn expect(&self, offset: usize, value: u8) {
        assert_eq!(checker::read(&self.bytes[offset]), value, "wrong payload");
    }

    fn perform(&self, transfer: Transfer) {
        match transfer {
            Transfer::Put { offset, source } => {
                let source = ptr::with_exposed_provenance(source);
                checker::read(source);
                // SAFETY: it is an entry's payload, or the buffer of a put that is not complete.
                checker::write(&self.bytes[offset], unsafe { *source });
            }
            Transfer::Get { offset, dest } => {
                let dest = ptr::with_exposed_provenance_mut::<u8>(dest);
                checker::write(dest, 0);
                // SAFETY: it is an entry's payload.
                unsafe { *dest = checker::read(&self.bytes[offset]) };
            }
        }
    }
}

// SAFETY: the model owns the bytes.
unsafe impl Members for Target {
    unsafe fn issue(&self, _: u32, work: &[Work]) -> Result<()> {
        for &Work {
            offset,
            local,
            action,
            follows_fence,
            ..
        } in work
        {
            if follows_fence != 0 {
                self.quiet()?;
            }
            // A transport may use the local bytes at any time until the quiet.
            let bytes = ptr::with_exposed_provenance::<u8>(local);
            let transfer = if action == Action::PUT {
                checker::read(bytes);
                Transfer::Put {
                    offset,
                    source: local,
                }
            } else {
                checker::write(bytes, 0);
                Transfer::Get {
                    offset,
                    dest: local,
                }
            };
            self.held.lock().unwrap().push(transfer);
        }
        Ok(())
    }

    fn quiet(&self) -> Result<()> {
        let held = std::mem::take(&mut *self.held.lock().unwrap());
        held.into_iter().rev().for_each(|it| self.perform(it));
        Ok(())
    }

    unused! {
        device() -> Arc<dyn Device>;
        own() -> u32;
        count() -> u32;
        size() -> usize;
        mapped(u32) -> Option<usize>;
        scratch(u32) -> Option<usize>;
        progress() -> ();
        exit(i32) -> ();
    }
}
