//! Finds out about an MPI library in this process, without linking to one.

use std::ffi::{CStr, CString, OsStr, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::ptr::NonNull;

use libloading::os::unix::{Library, RTLD_LAZY};

/// Whether the process has an MPI that is running or has finalized.
pub fn was_initialized() -> bool {
    find().is_some_and(|mpi| answer(&mpi, "MPI_Initialized"))
}

pub(crate) fn was_finalized() -> bool {
    find().is_some_and(|mpi| answer(&mpi, "MPI_Finalized"))
}

/// The size of `MPI_COMM_WORLD`, while Open MPI or one of MPICH's family is running.
pub fn world_size() -> Option<u32> {
    const MPICH_WORLD: c_int = 0x4400_0000;
    type Size<Handle> = unsafe extern "C" fn(Handle, *mut c_int) -> c_int;
    let mpi =
        find().filter(|mpi| answer(mpi, "MPI_Initialized") && !answer(mpi, "MPI_Finalized"))?;
    let mut size = 0;
    // SAFETY: each library is given its own kind of handle, and the call only reads a field.
    unsafe {
        // The program may have a copy of the variable, which is then the one in use.
        let world = [&Library::this(), &mpi]
            .into_iter()
            .find_map(|scope| Some(*scope.get::<*mut c_void>("ompi_mpi_comm_world").ok()?));
        match world {
            Some(world) => mpi.get::<Size<_>>("PMPI_Comm_size").ok()?(world, &mut size),
            None if has_mpich_handles(&mpi) => {
                mpi.get::<Size<_>>("PMPI_Comm_size").ok()?(MPICH_WORLD, &mut size)
            }
            None => return None,
        };
    }
    u32::try_from(size).ok().filter(|&size| size > 0)
}

/// One of the program's, in Open MPI or one of MPICH's family.
pub struct Communicator {
    mpi: Library,
    /// It and `MPI_BYTE`. An integer is passed in the same register as a pointer.
    handles: [usize; 2],
    /// This process's.
    pub rank: c_int,
    /// How many ranks it has.
    pub size: c_int,
}

impl Communicator {
    /// # Safety
    /// `address` is that of an `MPI_Comm` that outlives the result.
    pub unsafe fn at(address: *const c_void) -> crate::Result<Self> {
        const MPICH_BYTE: usize = 0x4c00_010d;
        type Query = unsafe extern "C" fn(usize, *mut c_int) -> c_int;
        let refusal = |text: &str| crate::Error(text.into());
        let mpi =
            find().filter(|mpi| answer(mpi, "MPI_Initialized") && !answer(mpi, "MPI_Finalized"));
        let mpi = mpi.ok_or_else(|| refusal("MPI is not running: call MPI_Init first"))?;
        // SAFETY: each library's handle is read as the type that it has, and given back to it.
        unsafe {
            let byte = [&Library::this(), &mpi]
                .into_iter()
                .find_map(|scope| Some(*scope.get::<*mut c_void>("ompi_mpi_byte").ok()?));
            let handles = match byte {
                Some(byte) => [*address.cast::<usize>(), byte.addr()],
                None if has_mpich_handles(&mpi) => [*address.cast::<u32>() as usize, MPICH_BYTE],
                None => {
                    return Err(refusal(
                        "this MPI's handles are unknown: give an all-gather instead",
                    ));
                }
            };
            let ask = |name| {
                let mut value = 0;
                (mpi.get::<Query>(name).ok()?(handles[0], &mut value) == 0).then_some(value)
            };
            let both = ask("PMPI_Comm_rank").zip(ask("PMPI_Comm_size"));
            let (rank, size) = both.ok_or_else(|| refusal("MPI does not know the communicator"))?;
            Ok(Self {
                mpi,
                handles,
                rank,
                size,
            })
        }
    }

    /// From rank 0.
    pub fn broadcast(&self, bytes: &mut [u8]) -> crate::Result<()> {
        type Broadcast = unsafe extern "C" fn(*mut u8, c_int, usize, c_int, usize) -> c_int;
        let ([communicator, byte], len) = (self.handles, bytes.len() as c_int);
        // SAFETY: that is its type, and the buffer has that length.
        let status = unsafe {
            self.mpi
                .get::<Broadcast>("PMPI_Bcast")
                .map(|it| it(bytes.as_mut_ptr(), len, byte, 0, communicator))
        };
        match status {
            Ok(0) => Ok(()),
            _ => Err(crate::Error("MPI_Bcast of the job's id failed".into())),
        }
    }
}

fn has_mpich_handles(mpi: &Library) -> bool {
    type Version = unsafe extern "C" fn(*mut c_char, *mut c_int) -> c_int;
    type AbiVersion = unsafe extern "C" fn(*mut c_int, *mut c_int) -> c_int;
    let (mut text, mut len, mut abi) = ([0u8; 8192], 0, 0);
    // SAFETY: the MPI standard gives both queries these types, and no library's text is longer.
    unsafe {
        if let Ok(query) = mpi.get::<Version>("MPI_Get_library_version") {
            query(text.as_mut_ptr().cast(), &mut len);
        }
        // A library that is built for the standard's own ABI has other handles.
        if let Ok(query) = mpi.get::<AbiVersion>("MPI_Abi_get_version") {
            query(&mut abi, &mut len);
        }
    }
    let text = String::from_utf8_lossy(&text);
    abi < 1
        && ["MPICH", "MVAPICH", "Intel"]
            .iter()
            .any(|it| text.contains(it))
}

/// Where MPI's routines are: in the program's scope, or in a library opened apart, as by Python.
fn find() -> Option<Library> {
    // SAFETY: only the symbol's address is taken.
    let has_mpi = |scope: &Library| unsafe { scope.get::<*mut c_void>("MPI_Initialized") }.is_ok();
    let opened = |path: CString| {
        let path = OsStr::from_bytes(path.as_bytes());
        // SAFETY: it is loaded already, so no code runs.
        unsafe { Library::open(Some(path), RTLD_LAZY | libc::RTLD_NOLOAD) }.ok()
    };
    let apart = || {
        libraries_named_mpi()
            .into_iter()
            .filter_map(opened)
            .find(has_mpi)
    };
    Some(Library::this()).filter(has_mpi).or_else(apart)
}

fn libraries_named_mpi() -> Vec<CString> {
    unsafe extern "C" fn visit(
        object: *mut libc::dl_phdr_info,
        _: usize,
        all: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes a valid record, and the list below.
        unsafe {
            let path = (*object).dlpi_name.as_ref().map(|it| CStr::from_ptr(it));
            let path = path.unwrap_or_default();
            let name = path.to_bytes().rsplit(|&byte| byte == b'/').next();
            if name.is_some_and(|name| name.starts_with(b"libmpi")) {
                (*all.cast::<Vec<CString>>()).push(path.into());
            }
        }
        0
    }
    let mut all = Vec::<CString>::new();
    // SAFETY: `visit` does not unwind, and gets the list that it expects.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut all).cast()) };
    all
}

fn answer(mpi: &Library, query: &str) -> bool {
    let mut flag = 0;
    // SAFETY: the MPI standard gives both queries this type, and lets any thread make them at any
    // time.
    unsafe {
        if let Ok(query) = mpi.get::<unsafe extern "C" fn(*mut c_int) -> c_int>(query) {
            query(&mut flag);
        }
    }
    flag != 0
}

/// Open MPI's `opal_process_info`, if the process has version 5 or later, which brought sessions.
pub(crate) fn open_mpi_process_info<T>() -> Option<NonNull<T>> {
    let process = Library::this();
    let address = |name: &str| {
        // SAFETY: only the symbol's address is taken.
        let symbol = unsafe { process.get::<*mut T>(name) };
        symbol.ok().map(|symbol| *symbol)
    };
    address("MPI_Session_init")
        .and(address("opal_process_info"))
        .and_then(NonNull::new)
}
