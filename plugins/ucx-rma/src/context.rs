//! The UCP context: its settings, its devices and the memory registered with it.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString};
use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::Mutex;
use std::{env, io, ptr, slice};

use oxshmem_framework::{Error, Host, Result, Span, SpanMut};
use ucx_sys::*;

use crate::devices::{self, Devices};
use crate::library::{checked, checked_with_warnings, has_rdma_driver, release};
use crate::lock;
use crate::staging::Page;

/// The region that holds nothing but a word for peers to read back.
pub const READ_BACK_REGION: u32 = u32::MAX;

/// From this release on, UCX spreads a connection's transfers over adapters.
pub const FIRST_WITH_STRONG_FENCE: (u32, u32) = (1, 16);

struct Region {
    handle: ucp_mem_h,
    addresses: Range<usize>,
}

pub struct Context {
    ucx: &'static Ucx,
    pub raw: ucp_context_h,
    pub devices: Devices,
    regions: Mutex<BTreeMap<u32, Region>>,
    read_back: Box<MaybeUninit<Page>>,
}

// SAFETY: the context is made with `mt_workers_shared`, so UCX locks it itself.
unsafe impl Send for Context {}
// SAFETY: as above.
unsafe impl Sync for Context {}

impl Context {
    pub fn new(ucx: &'static Ucx, host: &dyn Host, devices: &[String]) -> Result<Self> {
        let job = host.job()?;
        let params = ucp_params_t {
            field_mask: u64::from(
                UCP_PARAM_FIELD_FEATURES
                    | UCP_PARAM_FIELD_MT_WORKERS_SHARED
                    | UCP_PARAM_FIELD_ESTIMATED_NUM_EPS
                    | UCP_PARAM_FIELD_ESTIMATED_NUM_PPN,
            ),
            features: u64::from(
                UCP_FEATURE_RMA
                    | UCP_FEATURE_AMO32
                    | UCP_FEATURE_AMO64
                    | UCP_FEATURE_AM
                    | UCP_FEATURE_WAKEUP,
            ),
            mt_workers_shared: 1,
            estimated_num_eps: job.n_pes as usize,
            estimated_num_ppn: job.node_pes as usize,
            ..Default::default()
        };
        let config = Config::read(ucx)?;
        let mut chosen = match devices {
            [] => config.devices()?,
            _ => devices.join(","),
        };
        let is_default =
            devices.is_empty() && chosen == "all" && env::var_os("UCX_NET_DEVICES").is_none();
        if is_default {
            chosen = devices::by_default(host)?.join(",");
            if chosen.is_empty() {
                return Err(Error::declined(
                    "no network interface has a route to the job's other hosts, and no RDMA port \
                     is active; name a device in spml_ucx_devices",
                ));
            }
        }
        if is_default || !devices.is_empty() {
            // Newer releases leave out bridges, but this one may be the only way to the others.
            config.prefer("TCP_BRIDGE_ENABLE", "y");
            config.set("NET_DEVICES", &chosen)?;
        }
        let no_device = |cause: String| {
            Error::declined(format_args!(
                "UCX has no usable network device among \"{chosen}\": {cause}; check \
                 spml_ucx_devices, UCX_NET_DEVICES and UCX_TLS against `ucx_info -d`"
            ))
        };
        let mut raw = ptr::null_mut();
        // SAFETY: the structures are valid, and their masks name only fields that are set.
        let mut warnings = checked_with_warnings(ucx, || unsafe {
            (ucx.ucp_init_version)(UCP_API_MAJOR, UCP_API_MINOR, &params, config.raw, &mut raw)
        })
        .map_err(|error| no_device(error.to_string()))?;
        let mut context = Self {
            ucx,
            raw,
            devices: Devices::default(),
            regions: Mutex::default(),
            read_back: Box::new_zeroed(),
        };
        // SAFETY: the context is alive.
        let description = printed(|stream| unsafe { (ucx.ucp_context_print_info)(raw, stream) })?;
        context.devices = Devices::parse(&description);
        if context.devices.is_empty() {
            let local = "it has only transports within this machine".to_owned();
            return Err(no_device([warnings, vec![local]].concat().join("; ")));
        }
        // UCX would spread a connection over the adapters, and nothing could order them.
        let has_fence =
            release(ucx) < FIRST_WITH_STRONG_FENCE || context.devices.has_strong_fence();
        if context.devices.has_several_adapters() && !has_fence {
            let kept = context.devices.with_one_adapter();
            let why = format!(
                "UCX cannot order these adapters, so only {} are used",
                kept.join(",")
            );
            host.log(is_default.into(), &why)?;
            drop(context);
            return Self::new(ucx, host, &kept);
        }
        // The user did not name the devices that UCX_TLS or a missing driver rules out.
        warnings.retain(|it| !(is_default && it.starts_with("network device")));
        warnings
            .iter()
            .try_for_each(|it| host.log(0, &format!("UCX: {it}")))?;
        host.log(10, &format!("devices: {}", context.devices))?;
        Ok(context)
    }

    /// Opens a word to peers for as long as the context lasts. Returns its address and key.
    pub fn register_read_back(&self) -> Result<(u64, Vec<u8>)> {
        let start = self.read_back.as_ptr().cast_mut().cast();
        // SAFETY: the page is the context's, and nobody writes it.
        let key = self.register(READ_BACK_REGION, unsafe { SpanMut::new(start, 8) })?;
        Ok((start.expose_provenance() as u64, key))
    }

    pub fn is_registered(&self, bytes: Span<'_>) -> bool {
        let start = bytes.as_ptr().addr();
        let holds =
            |it: &Region| it.addresses.start <= start && start + bytes.len() <= it.addresses.end;
        lock(&self.regions).values().any(holds)
    }

    pub fn register(&self, region: u32, memory: SpanMut<'_>) -> Result<Vec<u8>> {
        let params = ucp_mem_map_params_t {
            field_mask: u64::from(
                UCP_MEM_MAP_PARAM_FIELD_ADDRESS
                    | UCP_MEM_MAP_PARAM_FIELD_LENGTH
                    | UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE,
            ),
            address: memory.as_ptr().cast(),
            length: memory.len(),
            memory_type: UCS_MEMORY_TYPE_HOST,
            ..Default::default()
        };
        let ucx = self.ucx;
        let mut handle = ptr::null_mut();
        // SAFETY: the memory stays valid until it is deregistered.
        checked(ucx, || unsafe {
            (ucx.ucp_mem_map)(self.raw, &params, &mut handle)
        })
        .map_err(|error| error.context(format_args!("cannot register {} bytes", memory.len())))?;
        let addresses = memory.as_ptr().addr()..memory.as_ptr().addr() + memory.len();
        lock(&self.regions).insert(region, Region { handle, addresses });

        let (mut packed, mut len) = (ptr::null_mut(), 0);
        // SAFETY: the handle is this context's, and the key is copied before it is released.
        unsafe {
            checked(ucx, || {
                (ucx.ucp_rkey_pack)(self.raw, handle, &mut packed, &mut len)
            })?;
            let key = slice::from_raw_parts(packed.cast::<u8>(), len).to_vec();
            (ucx.ucp_rkey_buffer_release)(packed);
            Ok(key)
        }
    }

    pub fn deregister(&self, region: u32) -> Result<()> {
        let unknown = || Error::failed(format_args!("region {region} is not registered"));
        let Region { handle, addresses } =
            lock(&self.regions).remove(&region).ok_or_else(unknown)?;
        // SAFETY: the handle is this context's, and has just been forgotten.
        checked(self.ucx, || unsafe {
            (self.ucx.ucp_mem_unmap)(self.raw, handle)
        })?;
        // UCX keeps the pages pinned, and would take them for the next memory at this address,
        // until it hears that they are unmapped. It hears only of calls through the C library.
        let start = ptr::without_provenance_mut(addresses.start);
        // SAFETY: it only tells the caches, and leaves the memory alone.
        unsafe { (self.ucx.ucm_vm_munmap)(start, addresses.len()) };
        Ok(())
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: every worker keeps the context alive, so none is left.
        unsafe {
            for region in lock(&self.regions).values() {
                (self.ucx.ucp_mem_unmap)(self.raw, region.handle);
            }
            (self.ucx.ucp_cleanup)(self.raw);
        }
    }
}

/// What `print` writes. UCP gives its transports and its settings in no other form.
fn printed(print: impl FnOnce(*mut FILE)) -> io::Result<String> {
    let (mut text, mut len) = (ptr::null_mut(), 0);
    // SAFETY: once the stream is closed, `text` is a C string that is ours to free.
    unsafe {
        let stream = libc::open_memstream(&mut text, &mut len);
        if stream.is_null() {
            return Err(io::Error::last_os_error());
        }
        print(stream.cast());
        libc::fclose(stream);
        let printed = CStr::from_ptr(text).to_string_lossy().into_owned();
        libc::free(text.cast());
        Ok(printed)
    }
}

struct Config {
    ucx: &'static Ucx,
    raw: *mut ucp_config_t,
}

impl Config {
    /// UCX's own settings, changed for this context alone: an MPI in the same process keeps its own.
    fn read(ucx: &'static Ucx) -> Result<Self> {
        let mut raw = ptr::null_mut();
        // SAFETY: null asks for the usual prefix and no file.
        checked(ucx, || unsafe {
            (ucx.ucp_config_read)(ptr::null(), ptr::null(), &mut raw)
        })
        .map_err(|error| error.context("cannot read UCX's settings"))?;
        let config = Self { ucx, raw };
        if release(ucx) >= FIRST_WITH_STRONG_FENCE {
            // The other modes order one connection at most, and a quiet needs more.
            config.set("FENCE_MODE", "strong")?;
        }
        // Messages that are split over several rails overtake each other.
        config.set("MAX_EAGER_RAILS", "1")?;
        // UCX's own thread would spin on a lock whose holder has lost its core.
        config.prefer("USE_MT_MUTEX", "y");
        // A blocking connect cannot be timed out.
        config.prefer("TCP_CONN_NB", "y");
        if !has_rdma_driver() {
            config.prefer("RCACHE_ENABLE", "n");
            // The size of a receiver's buffer; the default of 8 KiB makes a system call of each.
            config.prefer("TCP_TX_SEG_SIZE", "64K");
        }
        Ok(config)
    }

    /// The list that the environment or one of UCX's files gives.
    fn devices(&self) -> io::Result<String> {
        // SAFETY: the settings are alive, and need no title.
        let settings = printed(|stream| unsafe {
            (self.ucx.ucp_config_print)(self.raw, stream, ptr::null(), UCS_CONFIG_PRINT_CONFIG)
        })?;
        let mut lines = settings.lines();
        let list = lines.find_map(|line| line.strip_prefix("UCX_NET_DEVICES="));
        Ok(list.unwrap_or("all").into())
    }

    fn set(&self, name: &str, value: &str) -> Result<()> {
        let c_string = |text| CString::new(text).map_err(Error::failed);
        let (c_name, c_value) = (c_string(name)?, c_string(value)?);
        // SAFETY: UCX copies both strings.
        checked(self.ucx, || unsafe {
            (self.ucx.ucp_config_modify)(self.raw, c_name.as_ptr(), c_value.as_ptr())
        })
        .map_err(|error| error.context(format_args!("cannot set UCX_{name} to {value}")))
    }

    /// Sets what the user has not, if this release knows of it.
    fn prefer(&self, name: &str, value: &str) {
        if env::var_os(format!("UCX_{name}")).is_none() {
            // Older releases want a transport's setting without its prefix.
            for name in [Some(name), name.strip_prefix("TCP_")]
                .into_iter()
                .flatten()
            {
                let _ = self.set(name, value);
            }
        }
    }
}

impl Drop for Config {
    fn drop(&mut self) {
        // SAFETY: a context keeps no reference to it.
        unsafe { (self.ucx.ucp_config_release)(self.raw) }
    }
}
