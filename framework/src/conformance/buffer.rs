//! Memory that a component may write at any time, and known bytes to fill it with.

use std::sync::LazyLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU8, fence};

use crate::{Error, Result, SpanMut};

/// The length of the longest transfer.
pub const LONGEST: usize = (1 << 20) + 3;
/// How many bytes on each side of a target must stay as they are.
pub const MARGIN: usize = 64;
/// What they hold. It is in no [`pattern`].
pub const GUARD: u8 = 0xFF;

const PAGE: usize = 4096;
const PERIOD: usize = 251;

/// Zeroed bytes that start at a page boundary.
pub struct Buffer {
    bytes: Box<[AtomicU8]>,
    start: usize,
    len: usize,
}

impl Buffer {
    pub fn new(len: usize) -> Self {
        // SAFETY: zero is a valid `AtomicU8`.
        let bytes: Box<[AtomicU8]> = unsafe { Box::new_zeroed_slice(len + PAGE).assume_init() };
        let start = bytes.as_ptr().align_offset(PAGE);
        Self { bytes, start, len }
    }

    pub fn whole(&self) -> SpanMut<'_> {
        self.span(0, self.len)
    }

    pub fn span(&self, offset: usize, len: usize) -> SpanMut<'_> {
        let bytes = &self.bytes[self.start..][..self.len][offset..][..len];
        // SAFETY: atomics may be written through a shared reference.
        unsafe { SpanMut::new(bytes.as_ptr().cast::<u8>().cast_mut(), len) }
    }

    pub fn write(&self, offset: usize, bytes: &[u8]) {
        self.span(offset, bytes.len()).copy_from(bytes.into());
        fence(SeqCst);
    }

    pub fn read(&self, offset: usize, len: usize) -> Vec<u8> {
        fence(SeqCst);
        self.span(offset, len).read_only().to_vec()
    }

    /// Fails unless these bytes are at `offset`.
    pub fn expect(&self, offset: usize, bytes: &[u8]) -> Result<()> {
        compare(&self.read(offset, bytes.len()), bytes, 0)
    }

    /// Fills `len` bytes and their margins with guards.
    pub fn guard(&self, offset: usize, len: usize) {
        self.write(offset - MARGIN, &vec![GUARD; len + 2 * MARGIN]);
    }

    /// Fails unless these bytes are at `offset`, between untouched guards.
    pub fn expect_guarded(&self, offset: usize, bytes: &[u8]) -> Result<()> {
        let found = self.read(offset - MARGIN, bytes.len() + 2 * MARGIN);
        compare(&found, &guarded(bytes), MARGIN)
    }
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
