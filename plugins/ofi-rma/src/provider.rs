//! Chooses a provider and a device, and learns what they need and offer.

use std::ffi::{CString, c_int};
use std::{iter, ptr};

use libfabric_sys::*;
use oxshmem_framework::{Error, Host, Result};

use crate::library::{Library, text};
use crate::params::{Atomics, OfiParams};

/// From the best. `net` is what libfabric 1.16 and 1.17 call the provider that is now `tcp`.
const PREFERRED: [&str; 5] = ["cxi", "efa", "verbs;ofi_rxm", "tcp", "net"];

/// Each pair of endpoints has one TCP connection, and the processor handles what comes in order.
const STREAMS: [&str; 2] = ["tcp", "net"];

/// A list from `fi_getinfo`, or hints for it.
struct Infos(Library, *mut fi_info);

// SAFETY: it is plain data, which is only read once it has been filled.
unsafe impl Send for Infos {}
// SAFETY: as above.
unsafe impl Sync for Infos {}

impl Infos {
    /// What can serve under `name` with `extras` too.
    fn ask(library: Library, name: &str, extras: u64, delivers: bool) -> Result<Self> {
        let c_name = CString::new(name).map_err(Error::failed)?;
        // SAFETY: null asks for a blank structure.
        let hints = Self(library, unsafe { library.calls.fi_dupinfo(ptr::null()) });
        // SAFETY: it has all its parts, and `fi_freeinfo` frees the copy of the name.
        unsafe {
            let it = hints.1.as_mut();
            let it = it.ok_or_else(|| Error::failed("libfabric is out of memory"))?;
            it.caps = u64::from(FI_MSG | FI_RMA) | extras;
            it.mode = FI_CONTEXT | FI_CONTEXT2;
            (*it.fabric_attr).prov_name = libc::strdup(c_name.as_ptr());
            (*it.ep_attr).type_ = FI_EP_RDM;
            match delivers {
                true => (*it.tx_attr).op_flags = FI_DELIVERY_COMPLETE.into(),
                false => (*it.tx_attr).msg_order = FI_ORDER_SAW.into(),
            }
            let domain = &mut *it.domain_attr;
            (domain.threading, domain.resource_mgmt) = (FI_THREAD_DOMAIN, FI_RM_ENABLED);
            (domain.control_progress, domain.data_progress) =
                (FI_PROGRESS_MANUAL, FI_PROGRESS_MANUAL);
            // Over TCP nothing but keys that cannot be guessed keeps strangers out.
            if !name.split(';').any(|part| STREAMS.contains(&part)) {
                let keys = FI_MR_PROV_KEY | FI_MR_VIRT_ADDR | FI_MR_ENDPOINT;
                domain.mr_mode = (keys | FI_MR_LOCAL | FI_MR_ALLOCATED | FI_MR_HMEM) as c_int;
            }
        }
        let (mut found, (version, none)) = (ptr::null_mut(), (library.interface(), ptr::null()));
        // SAFETY: the hints are valid.
        match unsafe { (library.calls).fi_getinfo(version, none, none, 0, hints.1, &mut found) } {
            code if code == -(FI_ENODATA as i32) => found = ptr::null_mut(),
            code => library.check(code, format_args!("ask libfabric for {name}"))?,
        }
        Ok(Self(library, found))
    }

    fn iter(&self) -> impl Iterator<Item = &fi_info> {
        // SAFETY: the list is alive.
        let follow = |entry: *mut fi_info| unsafe { entry.as_ref() };
        iter::successors(follow(self.1), move |entry| follow(entry.next))
    }
}

impl Drop for Infos {
    fn drop(&mut self) {
        // SAFETY: the list is ours, and may be empty.
        unsafe { self.0.calls.fi_freeinfo(self.1) }
    }
}

/// The provider's name and the device's.
fn names(info: &fi_info) -> (String, String) {
    // SAFETY: an entry from libfabric has all its parts.
    unsafe {
        (
            text((*info.fabric_attr).prov_name),
            text((*info.domain_attr).name),
        )
    }
}

/// What all PEs must agree on, and what decides how operations travel.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Abilities {
    /// A message or a write is never overtaken by a later write, nor a write by a message. Any memory
    /// can be a local buffer, and nothing is pinned.
    pub is_stream: bool,
    /// The provider performs atomics. Otherwise they are messages.
    pub has_atomics: bool,
}

pub struct Provider {
    pub library: Library,
    info: Infos,
    pub name: String,
    pub device: String,
    pub abilities: Abilities,
    /// A write completes once it is visible. Otherwise the answer to a later message shows that.
    pub delivers: bool,
    pub has_fence: bool,
    pub reaches_devices: bool,
    pub memory_mode: u32,
    pub key_size: usize,
    pub inject_size: usize,
    pub max_transfer: usize,
    /// How many sends and receives may be posted.
    pub depths: [usize; 2],
}

impl Provider {
    pub fn choose(params: &OfiParams, host: &dyn Host) -> Result<Self> {
        let library = Library::open(&params.library)?;
        let candidates = match params.provider.as_str() {
            "" => PREFERRED.to_vec(),
            "tcp" => STREAMS.to_vec(),
            "verbs" => vec!["verbs;ofi_rxm"],
            name => vec![name],
        };
        for name in &candidates {
            if let Some(provider) = Self::named(library, name, params, host)? {
                return Ok(provider);
            }
        }
        let among = match params.devices.join(",") {
            list if list.is_empty() => "that reaches the job's other hosts".into(),
            list => format!("among \"{list}\""),
        };
        Err(Error::declined(format_args!(
            "{library} has no device {among} for {} (tcp needs 1.17 or later); check \
             spml_ofi_provider, spml_ofi_devices, spml_ofi_atomics and FI_PROVIDER against `fi_info`",
            candidates.join(", ")
        )))
    }

    /// Asks for as much as the provider has.
    fn named(
        library: Library,
        name: &str,
        params: &OfiParams,
        host: &dyn Host,
    ) -> Result<Option<Self>> {
        let is_stream = STREAMS.contains(&name);
        // Their atomics are messages too, and could not be mixed with the processor's.
        let emulates = is_stream || name == "efa" || name.contains(';');
        let needed = u64::from(FI_ATOMIC) * u64::from(params.atomics == Atomics::Provider);
        // A stream's write would complete only after a round trip of its own.
        for delivers in [true, false].into_iter().skip(is_stream.into()) {
            let find = |extras| Self::find(library, name, extras, delivers, params, host);
            let Some(mut best) = find(needed)? else {
                continue;
            };
            let mut extras = needed;
            for (extra, is_wanted) in [
                (
                    FI_ATOMIC.into(),
                    params.atomics == Atomics::Auto && !emulates,
                ),
                (FI_HMEM, params.device_memory && !is_stream),
                (FI_FENCE.into(), !is_stream),
            ] {
                if is_wanted && let Some(better) = find(extras | extra)? {
                    (best, extras) = (better, extras | extra);
                }
            }
            return Ok(Some(best));
        }
        Ok(None)
    }

    fn find(
        library: Library,
        name: &str,
        extras: u64,
        delivers: bool,
        params: &OfiParams,
        host: &dyn Host,
    ) -> Result<Option<Self>> {
        let infos = Infos::ask(library, name, extras, delivers)?;
        // A name also matches the providers that are layered on it.
        let mut entries = Vec::from_iter(infos.iter().filter(|it| names(it).0 == name));
        let is_tcp = name.split(';').any(|part| STREAMS.contains(&part));
        let allowed = match params.devices.is_empty() && is_tcp && !entries.is_empty() {
            true => Some(host.interfaces()?),
            false => Some(params.devices.clone()).filter(|list| !list.is_empty()),
        };
        let place = |entry: &fi_info| match &allowed {
            Some(list) => list.iter().position(|it| *it == names(entry).1),
            None => Some(0),
        };
        entries.retain(|entry| place(entry).is_some());
        entries.sort_by_key(|entry| (address_rank(entry), place(entry)));
        let mut devices = Vec::<&fi_info>::new();
        for entry in entries {
            if devices.iter().all(|known| names(known) != names(entry)) {
                devices.push(entry);
            }
        }
        // Interfaces and verbs devices may lead to different networks, so only a list shares them out.
        if is_tcp || (name.starts_with("verbs") && params.devices.is_empty()) {
            devices.truncate(1);
        }
        let turn = (host.job()?.node_rank as usize).checked_rem(devices.len());
        Ok(turn.map(|turn| Self::new(library, devices[turn], extras, delivers)))
    }

    fn new(library: Library, entry: &fi_info, extras: u64, delivers: bool) -> Self {
        let (name, device) = names(entry);
        // SAFETY: an entry from libfabric has all its parts.
        let (info, domain, endpoint, sends, receives) = unsafe {
            let info = Infos(library, library.calls.fi_dupinfo(entry));
            (
                info,
                &*entry.domain_attr,
                &*entry.ep_attr,
                &*entry.tx_attr,
                &*entry.rx_attr,
            )
        };
        Self {
            abilities: Abilities {
                is_stream: STREAMS.contains(&name.as_str()),
                has_atomics: extras & u64::from(FI_ATOMIC) != 0,
            },
            delivers,
            // It orders a message after a write only as far as that write's completion goes.
            has_fence: extras & u64::from(FI_FENCE) != 0 && delivers,
            reaches_devices: extras & FI_HMEM != 0,
            memory_mode: domain.mr_mode as u32,
            key_size: domain.mr_key_size,
            inject_size: sends.inject_size,
            max_transfer: endpoint.max_msg_size,
            depths: [sends.size, receives.size],
            library,
            info,
            name,
            device,
        }
    }

    pub fn info(&self) -> *mut fi_info {
        self.info.1
    }
}

/// IPv4 comes before IPv6, and link-local addresses last.
fn address_rank(entry: &fi_info) -> u8 {
    if entry.addr_format != FI_SOCKADDR_IN6 || entry.src_addr.is_null() {
        return 0;
    }
    // SAFETY: the format says what it is.
    let address = unsafe { entry.src_addr.cast::<libc::sockaddr_in6>().read_unaligned() };
    1 + u8::from(std::net::Ipv6Addr::from(address.sin6_addr.s6_addr).is_unicast_link_local())
}

impl std::fmt::Display for Provider {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} on {}, of {}", self.name, self.device, self.library)?;
        for (has, what) in [
            (self.abilities.has_atomics, "atomics"),
            (self.delivers, "delivery-complete"),
            (self.has_fence, "fences"),
            (self.reaches_devices, "device memory"),
        ] {
            if has {
                write!(f, "; {what}")?;
            }
        }
        Ok(())
    }
}
