//! Where the executable's data lies in this process.

use std::ffi::{c_int, c_void};
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::{ptr, slice};

use rustix::mm::{self, MremapFlags};
use rustix::param::page_size;

/// The pages of one writable segment of the executable.
pub(super) struct Piece {
    pub pages: Range<usize>,
    /// From here on the pages started as zeros, rather than as part of the executable's file.
    zeroed_from: usize,
}

impl Piece {
    /// The indices of the pages that may hold something other than zeros. Reading the others would
    /// cost a page fault each, and an array of many gigabytes is not unusual.
    pub fn touched_pages(&self) -> Vec<usize> {
        const WORTH_ASKING: usize = 64;
        const PRESENT_OR_SWAPPED: u64 = 0b11 << 62;
        let pages = self.pages.len() / page_size();
        let from_file = (self.zeroed_from - self.pages.start) / page_size();
        let mut entries = vec![[0u8; 8]; pages - from_file];
        let position = (self.zeroed_from / page_size() * 8) as u64;
        let read = |map: File| map.read_exact_at(entries.as_flattened_mut(), position);
        if pages - from_file < WORTH_ASKING
            || File::open("/proc/self/pagemap").and_then(read).is_err()
        {
            return (0..pages).collect();
        }
        let is_touched =
            |page: &usize| u64::from_ne_bytes(entries[page - from_file]) & PRESENT_OR_SWAPPED != 0;
        (0..from_file)
            .chain((from_file..pages).filter(is_touched))
            .collect()
    }

    /// # Safety
    /// `copy` is a mapping of the piece's length and contents, which the caller gives up.
    pub unsafe fn replace_with(&self, copy: *mut c_void) -> rustix::io::Result<()> {
        let (len, place) = (
            self.pages.len(),
            ptr::with_exposed_provenance_mut(self.pages.start),
        );
        // SAFETY: the program sees the same bytes at the same addresses afterwards.
        unsafe { mm::mremap_fixed(copy, len, len, MremapFlags::MAYMOVE, place) }.map(drop)
    }
}

/// The executable's writable pieces in ascending order, and its read-only ranges.
pub(super) fn layout() -> (Vec<Piece>, Vec<Range<usize>>) {
    type Headers = (usize, &'static [libc::Elf64_Phdr]);
    unsafe extern "C" fn take_first(
        info: *mut libc::dl_phdr_info,
        _: usize,
        out: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader describes the executable first, whose headers are never unmapped, and
        // passes on our pointer.
        unsafe {
            let headers = slice::from_raw_parts((*info).dlpi_phdr, (*info).dlpi_phnum.into());
            out.cast::<Headers>()
                .write(((*info).dlpi_addr as usize, headers));
        }
        1
    }
    let mut found: Headers = (0, &[]);
    // SAFETY: the callback writes only `found`.
    unsafe { libc::dl_iterate_phdr(Some(take_first), (&raw mut found).cast()) };
    let (bias, headers) = found;

    let page = page_size();
    let range_of = |header: &libc::Elf64_Phdr| {
        let start = bias + header.p_vaddr as usize;
        start..start + header.p_memsz as usize
    };
    let of_type = |kind| headers.iter().filter(move |header| header.p_type == kind);
    // The loader makes these read-only once it has relocated them.
    let relocated = of_type(libc::PT_GNU_RELRO).next().map_or(0..0, range_of);
    let mut constants = vec![relocated.clone()];
    let mut pieces: Vec<Piece> = Vec::new();
    for header in of_type(libc::PT_LOAD) {
        let Range { mut start, end } = range_of(header);
        if header.p_flags & libc::PF_W == 0 {
            constants.push(start..end);
            continue;
        }
        let zeroed_from = (start + header.p_filesz as usize).next_multiple_of(page);
        if relocated.contains(&start) {
            start = relocated.end;
        }
        let taken = pieces.last().map_or(0, |piece| piece.pages.end);
        let pages = taken.max(start / page * page)..end.next_multiple_of(page);
        if start < end && !pages.is_empty() {
            let zeroed_from = zeroed_from.max(pages.start);
            pieces.push(Piece { pages, zeroed_from });
        }
    }
    (pieces, constants)
}
