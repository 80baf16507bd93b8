//! PMIx, as served by Open MPI's `mpirun`, PRRTE and `srun --mpi=pmix`.
//!
//! The client library counts its users, so MPI may start and stop it around us in any order.

mod connection;
mod sys;

use std::collections::BTreeMap;
use std::env;
use std::ffi::{CStr, CString};
use std::ptr::{null, null_mut};
use std::sync::Mutex;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Release};

use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_NOW};

use crate::socket::Socket;
use crate::{
    Bootstrap, Error, Result, check_entry, foreign, lock, mpi, not_published, streams, wire,
};
use sys::{pmix_info_t, pmix_key_t, pmix_pdata_t, pmix_proc_t, pmix_status_t, pmix_value_t};

pub(crate) const RANK_VARIABLE: &str = "PMIX_RANK";
const LIBRARY_VARIABLE: &str = "OXSHMEM_PMIX_LIBRARY";
/// A fence carries every key that was ever put, and none can be removed or reliably replaced. So
/// after this many, values go to the launcher's directory, which is slower but can forget.
const FIRST_FENCES: u32 = 32;
/// How many fences a value stays in the directory for, since a get may overlap a later fence.
const KEPT_FENCES: u32 = 4;

/// By key.
type Entries = BTreeMap<String, Vec<u8>>;

pub(crate) struct Pmix {
    library: &'static sys::Pmix,
    me: pmix_proc_t,
    size: u32,
    socket: Option<Socket>,
    /// Each fence publishes them all as one value. A server waits for a key that was never put, and
    /// with `PMIX_IMMEDIATE` PRRTE finds nothing of other hosts.
    entries: Mutex<Entries>,
    completed_fences: AtomicU32,
    started_for_mpi: bool,
}

/// The types that are asked for.
enum Value {
    Number(u32),
    Bytes(Vec<u8>),
    Other,
}

impl Value {
    /// # Safety
    /// Its type says which member of the union is set. What that points to is ours, from `malloc`.
    unsafe fn take(value: pmix_value_t) -> Self {
        // SAFETY: as the caller promises.
        unsafe {
            let data = value.data;
            let (result, owned) = match u32::from(value.type_) {
                sys::PMIX_UINT32 => (Self::Number(data.uint32), null_mut()),
                sys::PMIX_STRING if !data.string.is_null() => (
                    Self::Bytes(CStr::from_ptr(data.string).to_bytes().into()),
                    data.string,
                ),
                sys::PMIX_BYTE_OBJECT if data.bo.size == 0 => {
                    (Self::Bytes(Vec::new()), data.bo.bytes)
                }
                sys::PMIX_BYTE_OBJECT => {
                    let bytes = std::slice::from_raw_parts(data.bo.bytes.cast(), data.bo.size);
                    (Self::Bytes(bytes.into()), data.bo.bytes)
                }
                _ => (Self::Other, null_mut()),
            };
            libc::free(owned.cast());
            result
        }
    }
}

impl Pmix {
    pub(crate) fn connect() -> Result<Self> {
        let mut pmix = Self {
            library: load()?,
            me: pmix_proc_t::default(),
            size: 0,
            socket: None,
            entries: Mutex::default(),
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
        pmix.socket = connection::find();
        streams::buffer_output_by_line();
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

    fn check_connection(&self) -> Result<()> {
        match self.socket.map(Socket::descriptor) {
            Some(Err(cause)) => Err(Error(format!(
                "the PMIx connection to the launcher failed: {cause}"
            ))),
            _ => Ok(()),
        }
    }

    fn value(&self, rank: u32, key: &CStr) -> Result<Value> {
        self.check_connection()?;
        let owner = pmix_proc_t { rank, ..self.me };
        let mut value: *mut pmix_value_t = null_mut();
        // SAFETY: all pointers are to live values, and the key ends in a zero.
        let status = unsafe {
            self.library
                .PMIx_Get(&owner, key.as_ptr(), null(), 0, &mut value)
        };
        self.check(status, format_args!("get {key:?} of rank {rank}"))?;
        // SAFETY: after success the value is ours, and from `malloc`.
        unsafe {
            let result = Value::take(*value);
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

    /// Stores this PE's entries for `fence`.
    fn store(&self, fence: u32) -> Result<()> {
        let entries = wire::encode(&*lock(&self.entries));
        let mut value = pmix_value_t {
            type_: sys::PMIX_BYTE_OBJECT as _,
            ..Default::default()
        };
        value.data.bo = sys::pmix_byte_object {
            bytes: entries.as_ptr().cast_mut().cast(),
            size: entries.len(),
        };
        if fence > FIRST_FENCES && self.publish(fence, value) {
            return Ok(());
        }
        let key = key_of(fence);
        // SAFETY: the key and the bytes outlive the call, which only copies them.
        let status = unsafe {
            self.library
                .PMIx_Put(sys::PMIX_GLOBAL as _, key.as_ptr(), &mut value)
        };
        self.check(status, format_args!("put {key:?}"))
    }

    fn stored(&self, rank: u32, fence: u32) -> Result<Entries> {
        self.check_connection()?;
        let listed = (fence > FIRST_FENCES).then(|| self.look_up(rank, fence));
        let entries = match listed {
            Some(Value::Bytes(entries)) => entries,
            _ => self.bytes(rank, &key_of(fence))?,
        };
        wire::decode(&entries).ok_or_else(|| Error(format!("PMIx garbled the values of PE {rank}")))
    }

    /// False if the launcher has no directory, as Slurm has none.
    fn publish(&self, fence: u32, value: pmix_value_t) -> bool {
        let entry = pmix_info_t {
            key: self.name_in_directory(self.me.rank, fence),
            flags: 0,
            value,
        };
        let mut old = self.name_in_directory(self.me.rank, fence - KEPT_FENCES);
        // SAFETY: the calls only read what they are given, and the list of keys ends in a null.
        unsafe {
            if fence > FIRST_FENCES + KEPT_FENCES {
                let mut keys = [old.as_mut_ptr(), null_mut()];
                self.library.PMIx_Unpublish(keys.as_mut_ptr(), null(), 0);
            }
            self.library.PMIx_Publish(&entry, 1) == sys::PMIX_SUCCESS as _
        }
    }

    fn look_up(&self, rank: u32, fence: u32) -> Value {
        let mut entry = pmix_pdata_t {
            key: self.name_in_directory(rank, fence),
            ..Default::default()
        };
        // SAFETY: there is one entry. Its value is ours if it was filled in, and else has no type.
        unsafe {
            self.library.PMIx_Lookup(&mut entry, 1, null(), 0);
            Value::take(entry.value)
        }
    }

    /// Other jobs may share the directory.
    fn name_in_directory(&self, rank: u32, fence: u32) -> pmix_key_t {
        let job = self.me.nspace.iter().map(|&letter| letter as u8);
        let start = format!("oxshmem.{rank}.{fence}.");
        key_from(start.bytes().chain(job))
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
        lock(&self.entries).insert(key.to_owned(), bytes.to_vec());
        Ok(())
    }

    fn fence(&self) -> Result<()> {
        let fence = self.completed_fences.load(Acquire) + 1;
        self.check_connection()?;
        self.store(fence)?;
        // SAFETY: the library is initialised.
        self.check(unsafe { self.library.PMIx_Commit() }, "commit")?;
        // Values travel with the fence, so that a later get need not wait for another host.
        let mut collect = pmix_info_t {
            key: key_from(sys::PMIX_COLLECT_DATA.to_bytes().iter().copied()),
            ..Default::default()
        };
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
        if fence == 0 || rank >= self.size {
            return Err(not_published(rank, key));
        }
        let mut entries = self.stored(rank, fence)?;
        entries.remove(key).ok_or_else(|| not_published(rank, key))
    }

    fn set_active(&self, active: bool) {
        if !active {
            lock(&self.entries).clear();
        }
    }

    fn abort(&self, status: i32, message: &str) -> ! {
        foreign::abort(status, message, || {
            if self.check_connection().is_ok() {
                // SAFETY: the message may be null, and no processes stand for the whole job.
                unsafe { self.library.PMIx_Abort(status, null(), null_mut(), 0) };
            }
        })
    }

    fn is_foreign(&self) -> bool {
        true
    }

    fn close(&self) {
        if self.check_connection().is_err() {
            return;
        }
        // One call too many is refused and does no harm. One too few makes the job fail.
        for _ in 0..1 + usize::from(self.started_for_mpi && !crate::mpi_is_running()) {
            // SAFETY: no directives are passed.
            unsafe { self.library.PMIx_Finalize(null(), 0) };
        }
    }
}

/// Fails as a PE would that needs PMIx and cannot load it.
pub fn check_pmix() -> Result<()> {
    load().map(drop)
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

fn key_of(fence: u32) -> CString {
    CString::new(format!("oxshmem.{fence}")).unwrap_or_default()
}

fn key_from(name: impl Iterator<Item = u8>) -> pmix_key_t {
    let mut key: pmix_key_t = [0; _];
    key.iter_mut()
        .zip(name)
        .for_each(|(slot, byte)| *slot = byte as _);
    key
}
