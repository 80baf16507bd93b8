//! Where the executable's data lies in this process.
//!
//! Nothing here allocates or locks: it runs in fork handlers, and perhaps inside an allocator that is
//! starting.

use std::ops::Range;
use std::{iter, ptr, slice};

use libc::{Elf64_Phdr, PF_R, PF_W, PF_X, PT_DYNAMIC, PT_GNU_RELRO, PT_LOAD, PT_NOTE, PT_PHDR};
use object::elf::{DF_TEXTREL, DT_FLAGS, DT_NULL, DT_TEXTREL};
use rustix::param::page_size;

#[derive(Clone, Copy)]
pub(super) struct Executable {
    bias: usize,
    pub headers: &'static [Elf64_Phdr],
}

/// The pages that `bytes` touch.
pub(super) fn pages(bytes: Range<usize>) -> Range<usize> {
    page_of(bytes.start)..bytes.end.next_multiple_of(page_size())
}

fn page_of(address: usize) -> usize {
    address / page_size() * page_size()
}

/// Joins those of `ranges` that touch, and gives the results in ascending order.
fn joined(
    ranges: impl Iterator<Item = Range<usize>> + Clone,
) -> impl Iterator<Item = Range<usize>> {
    let ranges = ranges.filter(|range| !range.is_empty());
    let run_from = move |from: usize| {
        let later = ranges.clone().filter(|range| range.start >= from);
        let mut run = later.min_by_key(|range| range.start)?;
        while let Some(next) = ranges.clone().find(|it| it.contains(&run.end)) {
            run.end = next.end;
        }
        Some(run)
    };
    iter::successors(run_from(0), move |run| run_from(run.end))
}

impl Executable {
    pub fn own() -> Self {
        // SAFETY: the kernel, or the loader if that was run by name, points these at the
        // executable's headers, which are never unmapped.
        let (address, headers) = unsafe {
            let address = libc::getauxval(libc::AT_PHDR) as usize;
            let count = libc::getauxval(libc::AT_PHNUM) as usize;
            let headers = ptr::with_exposed_provenance::<Elf64_Phdr>(address);
            (address, slice::from_raw_parts(headers, count))
        };
        let table = headers.iter().find(|header| header.p_type == PT_PHDR);
        let bias = table.map_or(0, |table| address.wrapping_sub(table.p_vaddr as usize));
        Self { bias, headers }
    }

    /// The headers of one type that have all of `flags`.
    pub fn segments(
        self,
        kind: u32,
        flags: u32,
    ) -> impl Iterator<Item = &'static Elf64_Phdr> + Clone {
        let headers = self.headers.iter();
        headers.filter(move |header| header.p_type == kind && header.p_flags & flags == flags)
    }

    fn bytes(self, header: &Elf64_Phdr) -> Range<usize> {
        let start = self.bias.wrapping_add(header.p_vaddr as usize);
        start..start + header.p_memsz as usize
    }

    /// What the loader makes read-only once it has relocated it, down to a whole page.
    fn relro(self) -> Range<usize> {
        let header = self.segments(PT_GNU_RELRO, 0).last();
        header.map_or(0..0, |header| self.bytes(header))
    }

    /// The runs of pages that the program can write.
    pub fn writable(self) -> impl Iterator<Item = Range<usize>> {
        let relro = self.relro();
        let (closed_from, closed_to) = (page_of(relro.start), page_of(relro.end));
        joined(self.segments(PT_LOAD, PF_W).flat_map(move |header| {
            let Range { start, end } = pages(self.bytes(header));
            [start..end.min(closed_from), start.max(closed_to)..end]
        }))
    }

    fn read_only(self) -> impl Iterator<Item = Range<usize>> + Clone {
        let readable = self.segments(PT_LOAD, PF_R);
        let read_only = readable.filter(|header| header.p_flags & PF_W == 0);
        read_only.map(move |header| self.bytes(header))
    }

    /// The read-only bytes that hold addresses, and so differ between PEs.
    pub fn relocated(self) -> impl Iterator<Item = Range<usize>> {
        let has_text_relocations = self.has_text_relocations();
        let text = self.read_only().filter(move |_| has_text_relocations);
        joined(text.chain([self.relro()]))
    }

    /// The read-only bytes that are as they are in the file.
    pub fn constant(self) -> impl Iterator<Item = Range<usize>> {
        let has_text_relocations = self.has_text_relocations();
        self.read_only().filter(move |_| !has_text_relocations)
    }

    /// From the first page that is writable or relocated to the last.
    pub fn span(self) -> Range<usize> {
        let parts = self.writable().chain(self.relocated().map(pages));
        let span = parts.reduce(|all, part| all.start.min(part.start)..all.end.max(part.end));
        span.unwrap_or_default()
    }

    /// Whether the page began as part of the file, rather than as zeros.
    pub fn is_from_file(self, page: usize) -> bool {
        self.segments(PT_LOAD, 0).any(|header| {
            let start = self.bytes(header).start;
            pages(start..start + header.p_filesz as usize).contains(&page)
        })
    }

    /// Whether variables that start as zeros lie in these writable pages.
    pub fn has_zeroed_in(self, run: &Range<usize>) -> bool {
        let mut zeroed = self
            .segments(PT_LOAD, PF_W)
            .filter(|it| it.p_memsz > it.p_filesz);
        zeroed.any(|header| run.contains(&(self.bytes(header).end - 1)))
    }

    /// Whether code lies in these writable pages.
    pub fn has_code_in(self, run: &Range<usize>) -> bool {
        let mut code = self.segments(PT_LOAD, PF_W | PF_X).map(|it| self.bytes(it));
        code.any(|code| code.start < run.end && run.start < code.end)
    }

    /// Each segment of notes, and the alignment of its entries.
    pub fn notes(self) -> impl Iterator<Item = (&'static [u8], u64)> {
        self.segments(PT_NOTE, 0).filter_map(move |header| {
            let bytes = self.bytes(header);
            let is_loaded = |load| pages(self.bytes(load)).contains(&bytes.start);
            self.segments(PT_LOAD, PF_R).any(is_loaded).then(|| {
                let start = ptr::with_exposed_provenance(bytes.start);
                // SAFETY: the segment is loaded, and nothing writes notes.
                (
                    unsafe { slice::from_raw_parts(start, bytes.len()) },
                    header.p_align,
                )
            })
        })
    }

    fn has_text_relocations(self) -> bool {
        let entries = self.segments(PT_DYNAMIC, 0).flat_map(|header| {
            let entries = self.bytes(header).step_by(size_of::<[u64; 2]>());
            // SAFETY: the loader itself reads the dynamic section here, as tags and values.
            entries.map(|entry| unsafe { ptr::with_exposed_provenance::<[u64; 2]>(entry).read() })
        });
        entries
            .take_while(|&[tag, _]| tag != DT_NULL.0 as u64)
            .any(|[tag, value]| {
                tag == DT_TEXTREL.0 as u64 || tag == DT_FLAGS.0 as u64 && value & DF_TEXTREL.0 != 0
            })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each row is a type, flags, and the first and last page in quarters of a page.
    fn laid_out(rows: &[(u32, u32, u64, u64)]) -> Executable {
        let quarter = page_size() as u64 / 4;
        let header = |&(p_type, p_flags, start, end): &(u32, u32, u64, u64)| Elf64_Phdr {
            p_type,
            p_flags,
            p_offset: 0,
            p_vaddr: start * quarter,
            p_paddr: 0,
            p_filesz: 0,
            p_memsz: (end - start) * quarter,
            p_align: 0,
        };
        let headers = Vec::from_iter(rows.iter().map(header)).leak();
        Executable { bias: 0, headers }
    }

    #[test]
    fn writable_runs_do_not_depend_on_the_order_of_segments() {
        let mut rows = [
            (PT_LOAD, PF_R | PF_W, 5, 30),
            (PT_GNU_RELRO, PF_R, 12, 18),
            (PT_LOAD, PF_R | PF_W, 31, 39),
            (PT_LOAD, PF_R, 40, 48),
            (PT_LOAD, PF_R | PF_W, 49, 50),
        ];
        for _ in 0..rows.len() {
            rows.rotate_left(1);
            let runs = laid_out(&rows).writable();
            let runs = runs.map(|run| run.start / page_size()..run.end / page_size());
            assert_eq!(Vec::from_iter(runs), [1..3, 4..10, 12..13]);
        }
    }
}
