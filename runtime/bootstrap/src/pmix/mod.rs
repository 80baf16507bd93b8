//! PMIx, as served by Open MPI's `mpirun`, PRRTE and `srun --mpi=pmix`.
//!
//! The client library counts its users, so MPI may start and stop it around us in any order.

mod sys;

use std::env;
use std::ffi::{CStr, CString, c_char};
use std::ptr::{null, null_mut};
use std::sync::Mutex;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Release};

use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_NOW};

use crate::{Bootstrap, Error, Result, check_entry, foreign, lock, mpi, not_published};
use sys::{pmix_info_t, pmix_proc_t, pmix_status_t, pmix_value_t};

const LIBRARY_VARIABLE: &str = "OXSHMEM_PMIX_LIBRARY";

pub(crate) struct Pmix {
    library: &'static sys::Pmix,
    me: pmix_proc_t,
    size: u32,
    /// This PE's keys, with spaces between. A server waits for a key that was never put, and with
    /// `PMIX_IMMEDIATE` PRRTE finds nothing of other hosts; so each fence publishes this list.
    keys: Mutex<String>,
    completed_fences: AtomicU32,
    started_for_mpi: bool,
}

/// The types that are asked for.
enum Value {
    Number(u32),
    Bytes(Vec<u8>),
    Other,
}

impl Pmix {
    pub(crate) fn connect() -> Result<Self> {
        let mut pmix = Self {
            library: load()?,
            me: pmix_proc_t::default(),
            size: 0,
            keys: Mutex::default(),
            completed_fences: AtomicU32::new(0),
            started_for_mpi: false,
        };
        // SAFETY: `me` is there to be filled in, and no directives are passed.
        let status = unsafe { pmix.library.PMIx_Init(&mut pmix.me, null_mut(), 0) };
        pmix.check(status, "connect to the launcher")?;
        let Value::Number(size) = pmix.value(sys::PMIX_RANK_WILDCARD, sys::PMIX_JOB_SIZE)? else {
            return Err(Error("PMIx gave a job size that is no number".into()));
        };
        pmix.size = size;
        pmix.started_for_mpi = pmix.start_for_open_mpi();
        foreign::buffer_output_by_line();
        Ok(pmix)
    }

    /// Open MPI 5 skips its `PMIx_Init` when PMIx is running already, yet needs the identity that the
    /// call fills in, and calls `PMIx_Finalize` all the same. So the call is made on its behalf, if
    /// the place for that identity is seen to be still blank.
    fn start_for_open_mpi(&self) -> bool {
        #[repr(C)]
        struct ProcessInfo {
            name: [u32; 2],
            identity: pmix_proc_t,
        }
        let Some(info) = mpi::open_mpi_process_info::<ProcessInfo>() else {
            return false;
        };
        // SAFETY: Open MPI's structure is larger than this start of it, and is written only within
        // `MPI_Init`. The bytes are changed only if they hold exactly a blank identity.
        unsafe {
            let identity = &raw mut (*info.as_ptr()).identity;
            let pmix_proc_t { nspace, rank } = *identity;
            rank == sys::PMIX_RANK_INVALID
                && nspace.iter().all(|byte| *byte == 0)
                && self.library.PMIx_Init(identity, null_mut(), 0) == sys::PMIX_SUCCESS as _
        }
    }

    fn value(&self, rank: u32, key: &CStr) -> Result<Value> {
        let owner = pmix_proc_t { rank, ..self.me };
        let mut value: *mut pmix_value_t = null_mut();
        // SAFETY: all pointers are to live values, and the key ends in a zero.
        let status = unsafe {
            self.library
                .PMIx_Get(&owner, key.as_ptr(), null(), 0, &mut value)
        };
        self.check(status, format_args!("get {key:?} of rank {rank}"))?;
        // SAFETY: after success the value and what it points to are ours, both from `malloc`, and
        // its type says which member of the union is set.
        unsafe {
            let data = (*value).data;
            let (result, owned) = match u32::from((*value).type_) {
                sys::PMIX_UINT32 => (Value::Number(data.uint32), null_mut()),
                sys::PMIX_STRING if !data.string.is_null() => (
                    Value::Bytes(CStr::from_ptr(data.string).to_bytes().into()),
                    data.string,
                ),
                sys::PMIX_BYTE_OBJECT if data.bo.size == 0 => {
                    (Value::Bytes(Vec::new()), data.bo.bytes)
                }
                sys::PMIX_BYTE_OBJECT => {
                    let bytes = std::slice::from_raw_parts(data.bo.bytes.cast(), data.bo.size);
                    (Value::Bytes(bytes.into()), data.bo.bytes)
                }
                _ => (Value::Other, null_mut()),
            };
            libc::free(owned.cast());
            libc::free(value.cast());
            Ok(result)
        }
    }

    fn bytes(&self, rank: u32, key: &CStr) -> Result<Vec<u8>> {
        match self.value(rank, key)? {
            Value::Bytes(bytes) => Ok(bytes),
            _ => Err(Error(format!("PMIx gave {key:?} in an unexpected type"))),
        }
    }

    fn store(&self, key: &str, bytes: &[u8]) -> Result<()> {
        let mut value = pmix_value_t {
            type_: sys::PMIX_BYTE_OBJECT as _,
            ..Default::default()
        };
        value.data.bo = sys::pmix_byte_object {
            bytes: bytes.as_ptr().cast_mut().cast(),
            size: bytes.len(),
        };
        let name = our_key(key)?;
        // SAFETY: the key and the bytes outlive the call, which only copies them.
        let status = unsafe {
            self.library
                .PMIx_Put(sys::PMIX_GLOBAL as _, name.as_ptr(), &mut value)
        };
        self.check(status, format_args!("put {key:?}"))
    }

    fn check(&self, status: pmix_status_t, action: impl std::fmt::Display) -> Result<()> {
        if status == sys::PMIX_SUCCESS as pmix_status_t {
            return Ok(());
        }
        // SAFETY: every status, known or not, has a static string.
        let cause = unsafe { CStr::from_ptr(self.library.PMIx_Error_string(status)) };
        Err(Error(format!(
            "PMIx could not {action}: {}",
            cause.to_string_lossy()
        )))
    }
}

impl Bootstrap for Pmix {
    fn launcher(&self) -> &'static str {
        "pmix"
    }

    fn rank(&self) -> u32 {
        self.me.rank
    }

    fn size(&self) -> u32 {
        self.size
    }

    fn neighbours(&self) -> Result<Vec<u32>> {
        let list = self.bytes(sys::PMIX_RANK_WILDCARD, sys::PMIX_LOCAL_PEERS)?;
        let list = String::from_utf8_lossy(&list);
        let ranks: Option<Vec<u32>> = list.split(',').map(|rank| rank.parse().ok()).collect();
        let mut ranks = ranks.ok_or_else(|| Error(format!("PMIx gave {list:?} as local ranks")))?;
        ranks.sort_unstable();
        Ok(ranks)
    }

    fn put(&self, key: &str, bytes: &[u8]) -> Result<()> {
        check_entry(key, bytes)?;
        self.store(key, bytes)?;
        lock(&self.keys).extend([key, " "]);
        Ok(())
    }

    fn fence(&self) -> Result<()> {
        let fence = self.completed_fences.load(Acquire) + 1;
        self.store(&key_list(fence), lock(&self.keys).as_bytes())?;
        // SAFETY: the library is initialised.
        self.check(unsafe { self.library.PMIx_Commit() }, "commit")?;
        // Values travel with the fence, so that a later get need not wait for another host.
        let mut collect = pmix_info_t::default();
        for (slot, byte) in collect
            .key
            .iter_mut()
            .zip(sys::PMIX_COLLECT_DATA.to_bytes())
        {
            *slot = *byte as c_char;
        }
        collect.value.type_ = sys::PMIX_BOOL as _;
        collect.value.data.flag = true;
        // SAFETY: no processes stand for the whole job, and there is one directive.
        let status = unsafe { self.library.PMIx_Fence(null(), 0, &collect, 1) };
        self.check(status, "complete a fence")?;
        self.completed_fences.store(fence, Release);
        Ok(())
    }

    fn get(&self, rank: u32, key: &str) -> Result<Vec<u8>> {
        let fence = self.completed_fences.load(Acquire);
        if fence > 0 && rank < self.size {
            let keys = self.bytes(rank, &our_key(&key_list(fence))?)?;
            if String::from_utf8_lossy(&keys)
                .split_whitespace()
                .any(|known| known == key)
            {
                return self.bytes(rank, &our_key(key)?);
            }
        }
        Err(not_published(rank, key))
    }

    fn abort(&self, status: i32, message: &str) -> ! {
        foreign::abort(status, message, || {
            // SAFETY: the message may be null, and no processes stand for the whole job.
            unsafe { self.library.PMIx_Abort(status, null(), null_mut(), 0) };
        })
    }

    fn announce_exit(&self, status: i32) {
        foreign::announce_exit(status);
    }

    fn close(&self) {
        if foreign::is_exiting() {
            return;
        }
        // One call too many is refused and does no harm. One too few makes the job fail.
        let mpi_is_running = mpi::was_initialized() && !mpi::was_finalized();
        for _ in 0..1 + usize::from(self.started_for_mpi && !mpi_is_running) {
            // SAFETY: no directives are passed.
            unsafe { self.library.PMIx_Finalize(null(), 0) };
        }
    }
}

/// The library is never unloaded: it runs a thread.
fn load() -> Result<&'static sys::Pmix> {
    // By this name, a copy that MPI has already loaded is the one that is found.
    let name = env::var_os(LIBRARY_VARIABLE).unwrap_or_else(|| "libpmix.so.2".into());
    // SAFETY: the library is PMIx, whose initialisers are harmless and whose functions have the
    // types that its standard fixes. Its own plugins need its symbols to be global.
    let library = unsafe {
        Library::open(Some(&name), RTLD_NOW | RTLD_GLOBAL)
            .and_then(|it| sys::Pmix::from_library(it))
    };
    let library = library.map_err(|error| {
        let cause = std::error::Error::source(&error).unwrap_or(&error);
        Error(format!(
            "the launcher speaks PMIx, but its library cannot be loaded ({cause}); \
             install it (Debian: libpmix2) or give its path in {LIBRARY_VARIABLE}"
        ))
    })?;
    Ok(Box::leak(Box::new(library)))
}

fn our_key(key: &str) -> Result<CString> {
    CString::new(format!("oxshmem.{key}")).map_err(|error| Error(error.to_string()))
}

/// In capitals, which no other key has.
fn key_list(fence: u32) -> String {
    format!("KEYS{fence}")
}
