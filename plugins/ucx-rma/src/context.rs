//! The UCP context: its settings, its devices and the memory registered with it.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString};
use std::sync::Mutex;
use std::{env, io, ptr, slice};

use oxshmem_framework::{Error, Host, Result, SpanMut};
use ucx_sys::*;

use crate::library::{checked, checked_with_warnings, has_rdma_driver};
use crate::lock;

/// Transports that stay within a machine. PEs publish network addresses only, so these go unused.
const LOCAL_TRANSPORTS: &[&str] = &[
    "self", "posix", "sysv", "cma", "knem", "xpmem", "cuda_", "gdr_", "rocm_", "ze_", "gaudi_",
];

pub struct Context {
    ucx: &'static Ucx,
    pub raw: ucp_context_h,
    pub is_tcp_only: bool,
    regions: Mutex<BTreeMap<u32, ucp_mem_h>>,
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
        let config = Config::read(ucx, devices)?;
        let chosen = match devices {
            [] => env::var("UCX_NET_DEVICES").unwrap_or("all".into()),
            _ => devices.join(","),
        };
        let no_device = |cause: String| {
            Error::declined(format_args!(
                "UCX has no usable network device among \"{chosen}\": {cause}; check \
                 spml_ucx_devices, UCX_NET_DEVICES and UCX_TLS against `ucx_info -d`"
            ))
        };
        let mut raw = ptr::null_mut();
        // SAFETY: the structures are valid, and their masks name only fields that are set.
        let warnings = checked_with_warnings(ucx, || unsafe {
            (ucx.ucp_init_version)(UCP_API_MAJOR, UCP_API_MINOR, &params, config.raw, &mut raw)
        })
        .map_err(|error| no_device(error.to_string()))?;
        let mut context = Self {
            ucx,
            raw,
            is_tcp_only: false,
            regions: Mutex::default(),
        };
        let devices = network_devices(&context.description()?);
        if devices.is_empty() {
            let local = "it has only transports within this machine".to_owned();
            return Err(no_device([warnings, vec![local]].concat().join("; ")));
        }
        warnings
            .iter()
            .try_for_each(|it| host.log(0, &format!("UCX: {it}")))?;
        host.log(10, &format!("devices: {}", devices.join(", ")))?;
        context.is_tcp_only = devices.iter().all(|it| it.starts_with("tcp/"));
        Ok(context)
    }

    /// UCP lists its transports in no other form.
    fn description(&self) -> io::Result<String> {
        let (mut text, mut len) = (ptr::null_mut(), 0);
        // SAFETY: once the stream is closed, `text` is a C string that is ours to free.
        unsafe {
            let stream = libc::open_memstream(&mut text, &mut len);
            if stream.is_null() {
                return Err(io::Error::last_os_error());
            }
            (self.ucx.ucp_context_print_info)(self.raw, stream.cast());
            libc::fclose(stream);
            let description = CStr::from_ptr(text).to_string_lossy().into_owned();
            libc::free(text.cast());
            Ok(description)
        }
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
        lock(&self.regions).insert(region, handle);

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
        let handle = lock(&self.regions).remove(&region).ok_or_else(unknown)?;
        // SAFETY: the handle is this context's, and has just been forgotten.
        checked(self.ucx, || unsafe {
            (self.ucx.ucp_mem_unmap)(self.raw, handle)
        })
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: every worker keeps the context alive, so none is left.
        unsafe {
            for handle in lock(&self.regions).values() {
                (self.ucx.ucp_mem_unmap)(self.raw, *handle);
            }
            (self.ucx.ucp_cleanup)(self.raw);
        }
    }
}

/// Such as `tcp/eth0`.
fn network_devices(description: &str) -> Vec<String> {
    let is_local = |device: &str| LOCAL_TRANSPORTS.iter().any(|it| device.starts_with(it));
    description
        .lines()
        .filter(|line| line.split_whitespace().nth(1) == Some("resource"))
        .filter_map(|line| line.split_whitespace().find(|word| word.contains('/')))
        .filter(|device| !is_local(device))
        .map(String::from)
        .collect()
}

struct Config {
    ucx: &'static Ucx,
    raw: *mut ucp_config_t,
}

impl Config {
    /// UCX's own settings, changed for this context alone: an MPI in the same process keeps its own.
    fn read(ucx: &'static Ucx, devices: &[String]) -> Result<Self> {
        let mut raw = ptr::null_mut();
        // SAFETY: null asks for the usual prefix and no file.
        checked(ucx, || unsafe {
            (ucx.ucp_config_read)(ptr::null(), ptr::null(), &mut raw)
        })
        .map_err(|error| error.context("cannot read UCX's settings"))?;
        let config = Self { ucx, raw };
        if !devices.is_empty() {
            config.set("NET_DEVICES", &devices.join(","))?;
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

#[cfg(test)]
mod tests {
    #[test]
    fn only_network_devices_are_counted() {
        let description = "\
            #            md 1  :  component 1  tcp \n\
            #      resource 0  :  md 0  dev 0  flags -- self/memory0\n\
            #      resource 1  :  md 1  dev 1  flags -- tcp/eth0\n\
            #      resource 2  :  md 2  dev 2  flags a- ud_verbs/mlx5_0:1\n\
            #      resource 10 :  md 3  dev 3  flags -- cuda_ipc/cuda\n";
        let devices = super::network_devices(description);
        assert_eq!(devices, ["tcp/eth0", "ud_verbs/mlx5_0:1"]);
    }
}
