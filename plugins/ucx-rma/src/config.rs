//! UCX's own settings.

use std::ffi::{CStr, CString};
use std::{env, io, ptr};

use oxshmem_framework::{Error, Result};
use ucx_sys::loading::has_rdma_driver;
use ucx_sys::*;

use crate::library::release;
use crate::log::checked;

/// From this release on, UCX spreads a connection's transfers over adapters.
pub const FIRST_WITH_STRONG_FENCE: (u32, u32) = (1, 16);

/// What `print` writes. UCP gives its transports and its settings in no other form.
pub fn printed(print: impl FnOnce(*mut FILE)) -> io::Result<String> {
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

pub struct Config {
    ucx: &'static Ucx,
    pub raw: *mut ucp_config_t,
}

impl Config {
    /// UCX's own settings, changed for this context alone: an MPI in the same process keeps its own.
    pub fn read(ucx: &'static Ucx) -> Result<Self> {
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
        } else if has_rdma_driver() {
            // On soft-RoCE the check drops the datagrams with which connections are made.
            config.prefer("UD_ETH_DGID_CHECK", "n");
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
    pub fn devices(&self) -> io::Result<String> {
        // SAFETY: the settings are alive, and need no title.
        let settings = printed(|stream| unsafe {
            (self.ucx.ucp_config_print)(self.raw, stream, ptr::null(), UCS_CONFIG_PRINT_CONFIG)
        })?;
        let mut lines = settings.lines();
        let list = lines.find_map(|line| line.strip_prefix("UCX_NET_DEVICES="));
        Ok(list.unwrap_or("all").into())
    }

    pub fn set(&self, name: &str, value: &str) -> Result<()> {
        let c_string = |text| CString::new(text).map_err(Error::failed);
        let (c_name, c_value) = (c_string(name)?, c_string(value)?);
        // SAFETY: UCX copies both strings.
        checked(self.ucx, || unsafe {
            (self.ucx.ucp_config_modify)(self.raw, c_name.as_ptr(), c_value.as_ptr())
        })
        .map_err(|error| error.context(format_args!("cannot set UCX_{name} to {value}")))
    }

    /// Sets what the user has not, if this release knows of it.
    pub fn prefer(&self, name: &str, value: &str) {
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
