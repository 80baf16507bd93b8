//! Keeps a library's descriptors from the program's children.
//!
//! A child that held a socket would go on listening after the job, and hide its parent's death from
//! the peers. UCX and libfabric open them without close-on-exec, have no setting for that, and
//! accept connections at any time, so marking them afterwards would be too late.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::c_int;
use std::io;
use std::mem::{self, ManuallyDrop};
use std::sync::{Mutex, MutexGuard, Once};

use oxshmem_framework::transport::lock;
use oxshmem_framework::{Error, Result};

use crate::imports::Library;

/// The inode of each descriptor, by which a number that has been reused since is told apart.
type Sockets = BTreeMap<c_int, libc::ino_t>;

static SOCKETS: Mutex<Sockets> = Mutex::new(BTreeMap::new());

thread_local! {
    /// The lock, while this thread forks. With no destructor, it works in an exit handler too.
    static FORKING: Cell<Option<ManuallyDrop<MutexGuard<'static, Sockets>>>> =
        const { Cell::new(None) };
}

/// # Safety
/// `in_library` is the address of a function of that library, which is never unloaded.
pub unsafe fn keep_from_children(name: &str, in_library: usize) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe { redirect(in_library) }.map_err(|error| {
        Error::failed(format_args!(
            "cannot keep {name}'s sockets from child processes: {error}"
        ))
    })
}

unsafe fn redirect(in_library: usize) -> io::Result<()> {
    static HANDLERS: Once = Once::new();
    // SAFETY: neither the library nor a plugin is unloaded, and each function has its namesake's type.
    unsafe {
        HANDLERS.call_once(|| {
            libc::pthread_atfork(Some(before_fork), Some(in_parent), Some(in_child));
        });
        let library = Library::holding(in_library);
        let library = library.ok_or_else(|| io::Error::other("the loader does not list it"))?;
        library.redirect(c"socket", socket as _)?;
        library.redirect(c"socketpair", socketpair as _)?;
        library.redirect(c"eventfd", eventfd as _)?;
        library.redirect(c"accept", accept as _)?;
        library.redirect(c"epoll_create", epoll_create as _)?;
        library.redirect(c"pipe", pipe as _)
    }
}

fn inode(descriptor: c_int) -> Option<libc::ino_t> {
    // SAFETY: zeroes are a valid status, and `fstat` takes any number.
    unsafe {
        let mut status: libc::stat = mem::zeroed();
        let is_open = descriptor >= 0 && libc::fstat(descriptor, &mut status) == 0;
        (is_open && status.st_mode & libc::S_IFMT == libc::S_IFSOCK).then_some(status.st_ino)
    }
}

fn remember(socket: c_int) -> c_int {
    if let Some(inode) = inode(socket) {
        lock(&SOCKETS).insert(socket, inode);
    }
    socket
}

extern "C" fn socket(domain: c_int, kind: c_int, protocol: c_int) -> c_int {
    // SAFETY: it takes no pointer.
    remember(unsafe { libc::socket(domain, kind | libc::SOCK_CLOEXEC, protocol) })
}

unsafe extern "C" fn accept(
    listener: c_int,
    address: *mut libc::sockaddr,
    len: *mut libc::socklen_t,
) -> c_int {
    // SAFETY: the arguments are those of an `accept`.
    remember(unsafe { libc::accept4(listener, address, len, libc::SOCK_CLOEXEC) })
}

unsafe extern "C" fn socketpair(
    domain: c_int,
    kind: c_int,
    protocol: c_int,
    ends: *mut c_int,
) -> c_int {
    // SAFETY: the arguments are those of a `socketpair`.
    unsafe { libc::socketpair(domain, kind | libc::SOCK_CLOEXEC, protocol, ends) }
}

extern "C" fn eventfd(count: u32, flags: c_int) -> c_int {
    // SAFETY: it takes no pointer.
    unsafe { libc::eventfd(count, flags | libc::EFD_CLOEXEC) }
}

extern "C" fn epoll_create(_size: c_int) -> c_int {
    // SAFETY: it takes no pointer.
    unsafe { libc::epoll_create1(libc::EPOLL_CLOEXEC) }
}

unsafe extern "C" fn pipe(ends: *mut c_int) -> c_int {
    // SAFETY: the argument is that of a `pipe`.
    unsafe { libc::pipe2(ends, libc::O_CLOEXEC) }
}

extern "C" fn before_fork() {
    FORKING.set(Some(ManuallyDrop::new(lock(&SOCKETS))));
}

extern "C" fn in_parent() {
    drop(FORKING.take().map(ManuallyDrop::into_inner));
}

/// The numbers stay taken, so that the library's destructors cannot close a file of the child's.
extern "C" fn in_child() {
    let Some(sockets) = FORKING.take().map(ManuallyDrop::into_inner) else {
        return;
    };
    // SAFETY: only the library's sockets are replaced, and a child makes no use of it.
    unsafe {
        let null = libc::open(c"/dev/null".as_ptr(), libc::O_RDWR | libc::O_CLOEXEC);
        for (&socket, &known) in sockets.iter() {
            if inode(socket) == Some(known) && libc::dup3(null, socket, libc::O_CLOEXEC) < 0 {
                libc::close(socket);
            }
        }
        libc::close(null);
    }
}
