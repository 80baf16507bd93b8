//! Where things are in this process: the library, the stack, and the C library's heap.

use std::cell::Cell;
use std::ffi::{CStr, c_int, c_void};
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::{fs, ptr, slice};

/// Empty if the library is linked into the executable, where only names tell the two apart.
pub(crate) fn library_code() -> &'static Range<usize> {
    &library().0
}

/// The file of that library. `dladdr` would read through all its symbols to say the same.
pub(crate) fn library_file() -> Option<&'static CStr> {
    library().1
}

type Library = (Range<usize>, Option<&'static CStr>);

fn library() -> &'static Library {
    unsafe extern "C" fn visit(info: *mut libc::dl_phdr_info, _: usize, out: *mut c_void) -> c_int {
        // SAFETY: the loader describes an object that is loaded, and passes on our pointer. Ours
        // is never unloaded.
        unsafe {
            let info = &*info;
            let headers = slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into());
            let is_executable = info.dlpi_name.as_ref().is_none_or(|&first| first == 0);
            for header in headers.iter().filter(|it| it.p_type == libc::PT_LOAD) {
                let start = (info.dlpi_addr + header.p_vaddr) as usize;
                let range = start..start + header.p_memsz as usize;
                if !is_executable && range.contains(&(visit as *const ()).addr()) {
                    *out.cast::<Library>() = (range, Some(CStr::from_ptr(info.dlpi_name)));
                }
            }
        }
        0
    }
    static LIBRARY: OnceLock<Library> = OnceLock::new();
    LIBRARY.get_or_init(|| {
        let mut found: Library = (0..0, None);
        // SAFETY: the callback writes only `found`.
        unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut found).cast()) };
        found
    })
}

pub(crate) fn global_symbol(name: &CStr) -> *mut c_void {
    // SAFETY: it only looks the name up.
    unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) }
}

pub(crate) fn has_one_thread() -> bool {
    // Where the C library has this flag, it says whether there has never been another.
    let flag = global_symbol(c"__libc_single_threaded").cast::<u8>();
    // SAFETY: it is a `char`, which a second thread finds clear.
    let is_flagged = !flag.is_null() && unsafe { flag.read_volatile() } != 0;
    // The directory's links are its own two, and one for each thread.
    is_flagged || rustix::fs::stat(c"/proc/self/task").is_ok_and(|tasks| tasks.st_nlink == 3)
}

/// The start of the data segment, where `malloc` puts the main thread's small blocks, and the C
/// library's word for its end, the break.
pub(crate) fn data_segment() -> Option<(usize, &'static AtomicUsize)> {
    // SAFETY: it is a pointer, and lives as long as the C library.
    let end = unsafe { global_symbol(c"__curbrk").cast::<AtomicUsize>().as_ref() }?;
    let maps = fs::read_to_string("/proc/self/maps").ok()?;
    let mut parts = maps.lines().filter(|line| line.ends_with(" [heap]"));
    // An emulator's own heap is not the one that the break ends.
    parts.find_map(|line| {
        let (first, last) = line.split_once(' ')?.0.split_once('-')?;
        let [first, last] = [first, last].map(|text| usize::from_str_radix(text, 16).ok());
        (first?..=last?)
            .contains(&end.load(Relaxed))
            .then_some((first?, end))
    })
}

/// Only the part in use counts, and none of it on a coroutine's stack.
#[inline(never)]
pub(crate) fn is_on_stack(address: usize) -> bool {
    thread_local!(static STACK: Cell<Option<(usize, usize)>> = const { Cell::new(None) });
    let (bottom, top) = STACK.get().unwrap_or_else(own_stack);
    STACK.set(Some((bottom, top)));
    let here = (&raw const top).addr();
    bottom <= here && (here..top).contains(&address)
}

#[cold]
fn own_stack() -> (usize, usize) {
    let (mut bottom, mut len) = (ptr::null_mut(), 0);
    // SAFETY: the attributes are used only once the first call has filled them.
    unsafe {
        let mut attributes = std::mem::zeroed();
        if libc::pthread_getattr_np(libc::pthread_self(), &raw mut attributes) == 0 {
            libc::pthread_attr_getstack(&raw const attributes, &raw mut bottom, &raw mut len);
            libc::pthread_attr_destroy(&raw mut attributes);
        }
    }
    (bottom.addr(), bottom.addr() + len)
}
