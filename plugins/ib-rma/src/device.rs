//! Chooses and opens a port, and addresses others from it.

use std::io;
use std::net::Ipv6Addr;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;

use oxshmem_framework::{Error, Result};
use rdma_sys::*;

use crate::params::IbParams;
use crate::verbs::{Owned, cannot, status, text};
use crate::wire::Address;

/// One active port, with the settings that all its users share.
pub struct Device {
    /// Such as `mlx5_0:1`.
    pub name: String,
    pub params: IbParams,
    pub context: Arc<Owned<ibv_context>>,
    pub domain: Arc<Owned<ibv_pd>>,
    pub limits: ibv_device_attr,
    pub port: u8,
    pub address: Address,
    /// The most bytes that one transfer carries.
    pub max_message: usize,
    pub pkey_index: u16,
    /// How many this PE has made. None is destroyed while the job runs.
    pub queue_pairs: AtomicU32,
    gid_index: u8,
    always_routed: bool,
}

impl Device {
    /// The first port that suits the parameters, or a decline that says what each one lacks.
    pub fn open(params: &IbParams) -> Result<Self> {
        let list = DeviceList::get()?;
        let mut reasons = Vec::new();
        for &device in list.devices() {
            // SAFETY: the list keeps the device, and its name, alive.
            let name = unsafe { text(verbs().ibv_get_device_name(device)) };
            if !params.device.is_empty() && params.device != name {
                reasons.push(format!("{name}: spml_ib_device is {}", params.device));
                continue;
            }
            // SAFETY: as above.
            let context = unsafe {
                Owned::new(
                    verbs().ibv_open_device(device),
                    verbs().ibv_close_device,
                    vec![],
                )
            };
            let context = context.map_err(cannot("open it"));
            match context.and_then(|context| Self::on_any_port(&name, &context, params)) {
                Ok(device) => return Ok(device),
                Err(reason) => reasons.push(format!("{name}: {reason}")),
            }
        }
        if reasons.is_empty() {
            reasons.push("libibverbs lists none".into());
        }
        Err(no_device(reasons.join("; ")))
    }

    fn on_any_port(
        name: &str,
        context: &Arc<Owned<ibv_context>>,
        params: &IbParams,
    ) -> Result<Self> {
        let mut limits = ibv_device_attr::default();
        // SAFETY: the context is open, and `limits` is ours to fill.
        status(unsafe { verbs().ibv_query_device(context.raw(), &mut limits) })
            .map_err(cannot("query it"))?;
        // SAFETY: an open context keeps its device.
        let transport = unsafe { (*(*context.raw()).device).transport_type };
        if transport != IBV_TRANSPORT_IB {
            return Err(Error::failed("it is neither InfiniBand nor RoCE"));
        }
        if limits.max_srq == 0 {
            return Err(Error::failed("it has no shared receive queues"));
        }
        let ports = match params.port.get() as u8 {
            0 => 1..=limits.phys_port_cnt,
            port if port <= limits.phys_port_cnt => port..=port,
            port => return Err(Error::failed(format_args!("it has no port {port}"))),
        };
        let mut reasons = Vec::new();
        for port in ports {
            match Self::on_port(name, context, limits, port, params) {
                Ok(device) => return Ok(device),
                Err(reason) => reasons.push(format!("port {port} {reason}")),
            }
        }
        Err(Error::failed(reasons.join(", ")))
    }

    fn on_port(
        name: &str,
        context: &Arc<Owned<ibv_context>>,
        limits: ibv_device_attr,
        port: u8,
        params: &IbParams,
    ) -> Result<Self> {
        let mut link = ibv_port_attr::default();
        // SAFETY: the context is open, and it fills an older, shorter form of `link`.
        status(unsafe { verbs().ibv_query_port(context.raw(), port, (&raw mut link).cast()) })
            .map_err(cannot("be queried"))?;
        if link.state != IBV_PORT_ACTIVE {
            // SAFETY: it returns a static string for any state.
            let state = unsafe { text(verbs().ibv_port_state_str(link.state)) };
            return Err(Error::failed(format_args!("is {state}")));
        }
        let ethernet = u32::from(link.link_layer) == IBV_LINK_LAYER_ETHERNET;
        let gid_index = match u8::try_from(params.gid_index.get()) {
            Ok(index) => index,
            Err(_) if ethernet => best_gid(context, port, link.gid_tbl_len)?,
            Err(_) => 0,
        };
        let mut gid = ibv_gid { raw: [0; 16] };
        // SAFETY: the context is open, and both forms of a GID are the same 16 bytes. A failure
        // leaves them zero, as an unused entry does.
        let gid = unsafe {
            verbs().ibv_query_gid(context.raw(), port, gid_index.into(), &mut gid);
            gid.raw
        };
        if gid[8..] == [0; 8] {
            return Err(Error::failed(format_args!("has no GID {gid_index}")));
        }
        let (pkey_index, pkey) = partition(context, port, link.pkey_tbl_len, params)?;
        // SAFETY: the domain refers to its context alone.
        let domain = unsafe {
            Owned::new(
                verbs().ibv_alloc_pd(context.raw()),
                verbs().ibv_dealloc_pd,
                vec![context.clone()],
            )
        };
        Ok(Self {
            name: format!("{name}:{port}"),
            params: params.clone(),
            context: context.clone(),
            domain: domain.map_err(cannot("get a protection domain"))?,
            limits,
            port,
            address: Address {
                gid,
                lid: link.lid,
                pkey,
                ethernet,
                mtu: link.active_mtu,
                reads: limits.max_qp_rd_atom.clamp(1, 16) as u8,
            },
            max_message: params.max_message.get().min(link.max_msg_sz.into()) as usize,
            pkey_index,
            queue_pairs: AtomicU32::new(0),
            gid_index,
            always_routed: ethernet || u32::from(link.flags) & IB_UVERBS_QPF_GRH_REQUIRED != 0,
        })
    }

    /// How packets get from this port to `peer`.
    pub fn path_to(&self, peer: &Address) -> Result<ibv_ah_attr> {
        if peer.ethernet != self.address.ethernet {
            return Err(Error::failed(
                "one end is on InfiniBand and the other on Ethernet: set spml_ib_device",
            ));
        }
        // The ports would drop each other's packets in silence.
        let (here, there) = (self.address.pkey, peer.pkey);
        if (here ^ there) & !FULL_MEMBER != 0 || (here | there) & FULL_MEMBER == 0 {
            return Err(Error::failed(format_args!(
                "the partition keys are {here:#06x} here and {there:#06x} there, but ports need one \
                 partition, and one of them to be a full member: set spml_ib_pkey_index"
            )));
        }
        let other_subnet = peer.gid[..8] != self.address.gid[..8];
        Ok(ibv_ah_attr {
            grh: ibv_global_route {
                dgid: ibv_gid { raw: peer.gid },
                flow_label: 0,
                sgid_index: self.gid_index,
                hop_limit: 64,
                traffic_class: self.params.traffic_class.get() as u8,
            },
            dlid: peer.lid,
            sl: self.params.service_level.get() as u8,
            src_path_bits: 0,
            static_rate: 0,
            is_global: (self.always_routed || other_subnet).into(),
            port_num: self.port,
        })
    }
}

/// The bit of a partition key without which a port cannot talk to others that lack it.
const FULL_MEMBER: u16 = 1 << 15;

/// The index and the value of the key to use.
fn partition(
    context: &Owned<ibv_context>,
    port: u8,
    entries: u16,
    params: &IbParams,
) -> Result<(u16, u16)> {
    let entry = |index: u16| {
        let mut key = 0;
        // SAFETY: the context is open. A failure leaves the key zero, as an unused entry does.
        unsafe { verbs().ibv_query_pkey(context.raw(), port, index.into(), &mut key) };
        Some((index, u16::from_be(key))).filter(|(_, key)| key & !FULL_MEMBER != 0)
    };
    if let Ok(index) = u16::try_from(params.pkey_index.get()) {
        return entry(index)
            .ok_or_else(|| Error::failed(format_args!("has no partition key {index}")));
    }
    let keys = || (0..entries).filter_map(entry);
    let full = keys().find(|(_, key)| key & FULL_MEMBER != 0);
    full.or_else(|| keys().next())
        .ok_or_else(|| Error::failed("is in no partition"))
}

fn best_gid(context: &Owned<ibv_context>, port: u8, entries: i32) -> Result<u8> {
    let candidates = (0..=u8::MAX).take(entries as usize).filter_map(|index| {
        // SAFETY: the context is open.
        let entry = unsafe { gid_entry(context.raw(), port, index) }?;
        // SAFETY: both forms of a GID are the same 16 bytes.
        let gid = Ipv6Addr::from(unsafe { entry.gid.raw });
        let unroutable = entry.gid_type != IBV_GID_TYPE_ROCE_V2;
        let not_ipv4 = gid.to_ipv4_mapped().is_none();
        Some((unroutable, gid.is_unicast_link_local(), not_ipv4, index))
    });
    let best = candidates.min().map(|(.., index)| index);
    best.ok_or_else(|| Error::failed("lists no GID: set spml_ib_gid_index"))
}

fn no_device(reason: impl std::fmt::Display) -> Error {
    Error::declined(format_args!("no usable RDMA device: {reason}"))
}

struct DeviceList {
    first: *mut *mut ibv_device,
    count: i32,
}

impl DeviceList {
    fn get() -> Result<Self> {
        open().map_err(Error::declined)?;
        let mut count = 0;
        // SAFETY: it only writes the count.
        let first = unsafe { verbs().ibv_get_device_list(&mut count) };
        if !first.is_null() {
            return Ok(Self { first, count });
        }
        let error = io::Error::last_os_error();
        Err(match error.raw_os_error() {
            Some(libc::ENOSYS) => no_device("the kernel has not loaded ib_uverbs"),
            _ => no_device(error),
        })
    }

    fn devices(&self) -> &[*mut ibv_device] {
        // SAFETY: libibverbs gave this many.
        unsafe { std::slice::from_raw_parts(self.first, self.count as usize) }
    }
}

impl Drop for DeviceList {
    fn drop(&mut self) {
        // SAFETY: the list is ours. Devices that were opened outlive it.
        unsafe { verbs().ibv_free_device_list(self.first) }
    }
}
