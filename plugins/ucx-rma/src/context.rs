//! The UCP context: its devices and the memory registered with it.

use std::mem::MaybeUninit;
use std::{env, ptr, slice};

use oxshmem_framework::transport::Regions;
use oxshmem_framework::{Error, Host, Kept, Result, SpanMut};
use ucx_sys::*;

use crate::config::{Config, FIRST_WITH_STRONG_FENCE, printed};
use crate::devices::Devices;
use crate::library::release;
use crate::log::{checked, checked_with_warnings};

/// The region that holds nothing but a word for peers to read back.
pub const READ_BACK_REGION: u32 = u32::MAX;

/// Earlier releases copy device memory in whichever CUDA context the thread has, and ours have none.
const FIRST_WITH_DEVICES: (u32, u32) = (1, 19);

/// Memory that shares its page with nothing of the program's.
#[repr(align(4096))]
struct Page(#[expect(dead_code, reason = "it is reached by address")] [u8; 4096]);

pub struct Context {
    ucx: &'static Ucx,
    pub raw: ucp_context_h,
    pub devices: Devices,
    pub regions: Regions<(ucp_mem_h, ucs_memory_type_t)>,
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
            chosen = devices::by_default(host, host.is_named()?)?.join(",");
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
            regions: Regions::default(),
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
        let (major, minor) = release(ucx);
        host.log(
            1,
            &format!("using UCX {major}.{minor}; devices: {}", context.devices),
        )?;
        Ok(context)
    }

    /// Opens a word to peers for as long as the context lasts. Returns its address and key.
    pub fn register_read_back(&self) -> Result<(u64, Vec<u8>)> {
        let start = self.read_back.as_ptr().cast_mut().cast();
        // SAFETY: the page is the context's, and nobody writes it.
        let word = unsafe { SpanMut::new(start, 8).keep() };
        let key = self.register(READ_BACK_REGION, word, UCS_MEMORY_TYPE_HOST)?;
        Ok((start.expose_provenance() as u64, key))
    }

    /// Fails, and says why, unless UCX can reach a device's memory of this type.
    pub fn check_reach(&self, memory_type: ucs_memory_type_t) -> Result<()> {
        let ucx = self.ucx;
        let mut answer = ucp_context_attr_t {
            field_mask: UCP_ATTR_FIELD_MEMORY_TYPES.into(),
            ..Default::default()
        };
        // SAFETY: the context is alive, and the answer is a local.
        checked(ucx, || unsafe {
            (ucx.ucp_context_query)(self.raw, &mut answer)
        })?;
        if answer.memory_types >> memory_type & 1 == 0 {
            Err(Error::unsupported(
                "this UCX has no transport for it, or UCX_TLS leaves that out",
            ))
        } else if release(ucx) < FIRST_WITH_DEVICES {
            Err(Error::unsupported("it takes UCX 1.19 or later"))
        } else {
            Ok(())
        }
    }

    pub fn register(
        &self,
        region: u32,
        memory: Kept<SpanMut<'static>>,
        memory_type: ucs_memory_type_t,
    ) -> Result<Vec<u8>> {
        let params = ucp_mem_map_params_t {
            field_mask: u64::from(
                UCP_MEM_MAP_PARAM_FIELD_ADDRESS
                    | UCP_MEM_MAP_PARAM_FIELD_LENGTH
                    | UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE,
            ),
            address: memory.as_ptr().cast(),
            length: memory.len(),
            memory_type,
            ..Default::default()
        };
        let ucx = self.ucx;
        let mut handle = ptr::null_mut();
        // SAFETY: the memory stays valid until it is deregistered.
        checked(ucx, || unsafe {
            (ucx.ucp_mem_map)(self.raw, &params, &mut handle)
        })
        .map_err(|error| error.context(format_args!("cannot register {} bytes", memory.len())))?;
        self.regions.insert(region, memory, (handle, memory_type));

        let (mut packed, mut len) = (ptr::null_mut(), 0);
        // SAFETY: the handle is this context's, and the key is copied before it is released.
        unsafe {
            checked(ucx, || {
                (ucx.ucp_rkey_pack)(self.raw, handle, &mut packed, &mut len)
            })
            .inspect_err(|_| _ = self.deregister(region))?;
            let key = slice::from_raw_parts(packed.cast::<u8>(), len).to_vec();
            (ucx.ucp_rkey_buffer_release)(packed);
            Ok(key)
        }
    }

    pub fn deregister(&self, region: u32) -> Result<()> {
        let unknown = || Error::failed(format_args!("region {region} is not registered"));
        let (memory, (handle, _)) = self.regions.remove(Some(region)).ok_or_else(unknown)?;
        // SAFETY: the handle is this context's, and has just been forgotten.
        checked(self.ucx, || unsafe {
            (self.ucx.ucp_mem_unmap)(self.raw, handle)
        })?;
        // UCX keeps the pages pinned, and would take them for the next memory at this address,
        // until it hears that they are unmapped. It hears only of calls through the C library.
        // SAFETY: it only tells the caches, and leaves the memory alone.
        unsafe { (self.ucx.ucm_vm_munmap)(memory.as_ptr().cast(), memory.len()) };
        Ok(())
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: every worker keeps the context alive, so none is left.
        unsafe {
            while let Some((_, (handle, _))) = self.regions.remove(None) {
                (self.ucx.ucp_mem_unmap)(self.raw, handle);
            }
            (self.ucx.ucp_cleanup)(self.raw);
        }
    }
}
