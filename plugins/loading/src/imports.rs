//! Redirects the calls that one loaded library makes to others, through its global offset table.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ops::Range;
use std::{io, ptr, slice};

use libc::{Elf64_Phdr, Elf64_Sym, dl_phdr_info};
use rustix::mm::{MprotectFlags, mprotect};

// From <elf.h>.
const DT_PLTRELSZ: usize = 2;
const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
const DT_RELA: usize = 7;
const DT_RELASZ: usize = 8;
const DT_JMPREL: usize = 23;

/// `Elf64_Rela`.
#[repr(C)]
struct Relocation {
    offset: usize,
    info: usize,
    addend: isize,
}

pub struct Library {
    base: usize,
    headers: &'static [Elf64_Phdr],
}

impl Library {
    /// # Safety
    /// The library that holds `address` is never unloaded.
    pub unsafe fn holding(address: usize) -> Option<Self> {
        type Search = (usize, Option<Library>);
        unsafe extern "C" fn visit(
            info: *mut dl_phdr_info,
            _: usize,
            search: *mut c_void,
        ) -> c_int {
            // SAFETY: the loader describes a loaded library, and `search` is the one below.
            let (library, (address, found)) = unsafe {
                let headers = slice::from_raw_parts((*info).dlpi_phdr, (*info).dlpi_phnum.into());
                let base = (*info).dlpi_addr as usize;
                (Library { base, headers }, &mut *search.cast::<Search>())
            };
            let holds = library
                .segments(libc::PT_LOAD)
                .any(|it| it.contains(address));
            *found = holds.then_some(library);
            holds.into()
        }
        let mut search: Search = (address, None);
        // SAFETY: the callback gets the type that it expects.
        unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut search).cast()) };
        search.1
    }

    fn segments(&self, kind: u32) -> impl Iterator<Item = Range<usize>> {
        let headers = self.headers.iter().filter(move |it| it.p_type == kind);
        headers.map(|header| {
            let start = self.base + header.p_vaddr as usize;
            start..start + header.p_memsz as usize
        })
    }

    fn dynamic(&self, tag: usize) -> Option<usize> {
        let segment = self.segments(libc::PT_DYNAMIC).next()?;
        let first = ptr::with_exposed_provenance::<[usize; 2]>(segment.start);
        // SAFETY: the segment is loaded, and is an array of tags and values.
        let entries = unsafe { slice::from_raw_parts(first, segment.len() / size_of_val(&*first)) };
        entries.iter().find(|it| it[0] == tag).map(|it| it[1])
    }

    fn table<T>(&self, tag: usize) -> Option<*const T> {
        // Whether the loader has added the base depends on the architecture.
        let address = self.dynamic(tag)?;
        let missing = if address < self.base { self.base } else { 0 };
        Some(ptr::with_exposed_provenance(address + missing))
    }

    /// The words in which the library keeps the address of the symbol `name`.
    fn slots(&self, name: &CStr) -> Option<Vec<usize>> {
        let symbols = self.table::<Elf64_Sym>(DT_SYMTAB)?;
        let names = self.table::<c_char>(DT_STRTAB)?;
        let tables = [(DT_JMPREL, DT_PLTRELSZ), (DT_RELA, DT_RELASZ)].into_iter();
        let relocations = tables.filter_map(|(start, size)| {
            let count = self.dynamic(size)? / size_of::<Relocation>();
            // SAFETY: the loader has used the same table.
            Some(unsafe { slice::from_raw_parts(self.table::<Relocation>(start)?, count) })
        });
        let is_wanted = |relocation: &&Relocation| {
            // SAFETY: the high half is an index into the symbols, whose names are C strings.
            unsafe {
                let symbol = &*symbols.add(relocation.info >> 32);
                CStr::from_ptr(names.add(symbol.st_name as usize)) == name
            }
        };
        let wanted = relocations.flatten().filter(is_wanted);
        Some(wanted.map(|it| self.base + it.offset).collect())
    }

    /// # Safety
    /// `function` can stand in for `name`, for as long as the process lasts.
    pub unsafe fn redirect(&self, name: &CStr, function: *const ()) -> io::Result<()> {
        let page_size = rustix::param::page_size();
        for slot in self.slots(name).unwrap_or_default() {
            let page = slot / page_size * page_size;
            // The loader leaves a last, partial page of this segment writable.
            let mut sealed = self.segments(libc::PT_GNU_RELRO);
            let is_sealed = sealed.any(|it| it.contains(&slot) && page + page_size <= it.end);
            let page = ptr::with_exposed_provenance_mut(page);
            // SAFETY: the slot holds a function's address, and its page ends as it began.
            unsafe {
                mprotect(page, page_size, MprotectFlags::READ | MprotectFlags::WRITE)?;
                ptr::with_exposed_provenance_mut::<*const ()>(slot).write_volatile(function);
                if is_sealed {
                    mprotect(page, page_size, MprotectFlags::READ)?;
                }
            }
        }
        Ok(())
    }
}
