//! Memory that a component may write at any time, and known bytes to fill it with.

use std::ptr::with_exposed_provenance_mut;
use std::sync::LazyLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU8, fence};

use crate::{Amo, AmoKind, Error, Result, SpanMut};

/// The length of the longest transfer.
pub const LONGEST: usize = (1 << 20) + 3;
/// How many bytes on each side of a target must stay as they are.
pub const MARGIN: usize = 64;
/// What they hold. It is in no [`pattern`].
pub const GUARD: u8 = 0xFF;

pub const PAGE: usize = 4096;
const PERIOD: usize = 251;

/// The bytes of `owner`. A device's are only ever passed to its queues.
pub struct Memory<T = Box<[AtomicU8]>> {
    pub owner: T,
    pub address: usize,
    len: usize,
}

impl Memory {
    /// Zeroed bytes that start at a page boundary.
    pub fn new(len: usize) -> Self {
        // SAFETY: zero is a valid `AtomicU8`, and atomics may be written while they are shared.
        unsafe {
            let owner: Box<[AtomicU8]> = Box::new_zeroed_slice(len + PAGE).assume_init();
            let address = owner.as_ptr().expose_provenance().next_multiple_of(PAGE);
            Self::at(address, len, owner)
        }
    }
}

impl<T> Memory<T> {
    /// # Safety
    /// `owner` keeps these bytes, and the caller uses only those that are committed.
    pub unsafe fn at(address: usize, len: usize, owner: T) -> Self {
        Self {
            owner,
            address,
            len,
        }
    }

    pub fn span(&self, offset: usize, len: usize) -> SpanMut<'_> {
        // SAFETY: the caller of `at` vouched for them.
        let whole = unsafe { SpanMut::new(with_exposed_provenance_mut(self.address), self.len) };
        whole.part(offset..offset + len)
    }

    pub fn write(&self, offset: usize, bytes: &[u8]) {
        self.span(offset, bytes.len()).copy_from(bytes.into());
        fence(SeqCst);
    }

    pub fn read(&self, offset: usize, len: usize) -> Vec<u8> {
        fence(SeqCst);
        self.span(offset, len).read_only().to_vec()
    }

    pub fn load(&self, offset: usize, width: usize) -> Result<u64> {
        self.span(offset, width).apply(Amo::new(AmoKind::Fetch, 0))
    }

    /// Fails unless these bytes are at `offset`.
    pub fn expect(&self, offset: usize, bytes: &[u8], what: &str) -> Result<()> {
        compare(&self.read(offset, bytes.len()), bytes, 0).map_err(|error| error.context(what))
    }
}

/// `value` as a word of `width` bytes.
pub fn word(value: u64, width: usize) -> Vec<u8> {
    let mut bytes = vec![0; width];
    SpanMut::from(&mut bytes[..]).store_word(value);
    bytes
}

pub fn guarded(bytes: &[u8]) -> Vec<u8> {
    [&[GUARD; MARGIN], bytes, &[GUARD; MARGIN]].concat()
}

/// Names the first byte that differs, counting from `origin`.
pub fn compare(found: &[u8], expected: &[u8], origin: usize) -> Result<()> {
    if found == expected {
        return Ok(());
    }
    let same = found.iter().zip(expected).take_while(|(a, b)| a == b);
    let at = same.count();
    Err(Error::failed(format_args!(
        "byte {} is {:#04x}, not {:#04x}",
        at as isize - origin as isize,
        found[at],
        expected[at]
    )))
}

/// Bytes that are never zero, and differ at every place from those of a nearby seed.
pub fn pattern(seed: usize, len: usize) -> &'static [u8] {
    static BYTES: LazyLock<Vec<u8>> = LazyLock::new(|| {
        let period: Vec<u8> = (1..=PERIOD as u8).collect();
        period.repeat(LONGEST / PERIOD + 2)
    });
    &BYTES[seed % PERIOD..][..len]
}
