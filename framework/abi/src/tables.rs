//! One table of functions per interface. The traits of `oxshmem-framework` say what each means.

use abi_stable::StableAbi;
use abi_stable::std_types::{ROption, RString, RVec};

use crate::{
    Amo, Arena, DeviceChoice, ExtensionId, Job, Object, Offers, RawHandle, RawRemote, RawSpan,
    RawTicket, Reach, Reply, Sharing, Strided, This,
};

#[repr(C)]
#[derive(StableAbi)]
pub struct HostTable {
    pub job: unsafe extern "C" fn(This<'_>) -> Reply<Job>,
    pub log: unsafe extern "C" fn(This<'_>, u32, RawSpan) -> Reply<()>,
    pub publish: unsafe extern "C" fn(This<'_>, RawSpan, RawSpan) -> Reply<()>,
    pub lookup: unsafe extern "C" fn(This<'_>, u32, RawSpan) -> Reply<RVec<u8>>,
    pub host_name: unsafe extern "C" fn(This<'_>, u32) -> Reply<RString>,
    pub node_pes: unsafe extern "C" fn(This<'_>) -> Reply<RVec<u32>>,
    pub interfaces: unsafe extern "C" fn(This<'_>) -> Reply<RVec<RString>>,
    pub transport: unsafe extern "C" fn(This<'_>) -> Reply<ROption<Object<SpmlTable>>>,
    pub serve: unsafe extern "C" fn(This<'_>, RawSpan) -> Reply<RVec<u8>>,
    pub end_job: unsafe extern "C" fn(This<'_>, RawSpan) -> Reply<()>,
    pub extension: unsafe extern "C" fn(This<'_>, ExtensionId) -> Reply<ROption<RawHandle>>,
}

#[repr(C)]
#[derive(StableAbi)]
pub struct SpmlTable {
    pub reach: unsafe extern "C" fn(This<'_>) -> Reply<Reach>,
    pub start: unsafe extern "C" fn(This<'_>) -> Reply<()>,
    pub offers: unsafe extern "C" fn(This<'_>) -> Reply<Offers>,
    pub grants_direct: unsafe extern "C" fn(This<'_>, u32, Arena) -> Reply<bool>,
    pub register: unsafe extern "C" fn(This<'_>, u32, RawSpan) -> Reply<RVec<u8>>,
    pub kind_created: unsafe extern "C" fn(This<'_>, u32, RawSpan, u32) -> Reply<()>,
    pub kind_destroyed: unsafe extern "C" fn(This<'_>, u32) -> Reply<()>,
    pub register_device:
        unsafe extern "C" fn(This<'_>, u32, RawSpan, u32) -> Reply<ROption<RVec<u8>>>,
    pub deregister: unsafe extern "C" fn(This<'_>, u32) -> Reply<()>,
    pub open_channel: unsafe extern "C" fn(This<'_>, Sharing) -> Reply<Object<ChannelTable>>,
    pub extension: unsafe extern "C" fn(This<'_>, ExtensionId) -> Reply<ROption<RawHandle>>,
}

#[repr(C)]
#[derive(StableAbi)]
pub struct ChannelTable {
    pub put: unsafe extern "C" fn(This<'_>, RawRemote, RawSpan) -> Reply<()>,
    pub get: unsafe extern "C" fn(This<'_>, RawSpan, RawRemote) -> Reply<()>,
    pub put_nbi: unsafe extern "C" fn(This<'_>, RawRemote, RawSpan) -> Reply<()>,
    pub get_nbi: unsafe extern "C" fn(This<'_>, RawSpan, RawRemote) -> Reply<()>,
    pub put_signal: unsafe extern "C" fn(This<'_>, RawRemote, RawSpan, RawRemote, Amo) -> Reply<()>,
    pub put_strided: unsafe extern "C" fn(This<'_>, RawRemote, RawSpan, Strided) -> Reply<()>,
    pub get_strided: unsafe extern "C" fn(This<'_>, RawSpan, RawRemote, Strided) -> Reply<()>,
    pub request: unsafe extern "C" fn(This<'_>, u32, RawSpan) -> Reply<RVec<u8>>,
    pub fence: unsafe extern "C" fn(This<'_>) -> Reply<()>,
    pub quiet: unsafe extern "C" fn(This<'_>) -> Reply<()>,
    pub quiet_pe: unsafe extern "C" fn(This<'_>, u32) -> Reply<()>,
    pub progress: unsafe extern "C" fn(This<'_>) -> Reply<()>,
    pub extension: unsafe extern "C" fn(This<'_>, ExtensionId) -> Reply<ROption<RawHandle>>,
}

#[repr(C)]
#[derive(StableAbi)]
pub struct AtomicTable {
    pub start: unsafe extern "C" fn(This<'_>) -> Reply<()>,
    pub grants_direct: unsafe extern "C" fn(This<'_>, u32, Arena) -> Reply<bool>,
    pub ordered_with_transport: unsafe extern "C" fn(This<'_>) -> Reply<bool>,
    pub open_channel:
        unsafe extern "C" fn(This<'_>, Object<ChannelTable>) -> Reply<Object<AtomicChannelTable>>,
    pub extension: unsafe extern "C" fn(This<'_>, ExtensionId) -> Reply<ROption<RawHandle>>,
}

#[repr(C)]
#[derive(StableAbi)]
pub struct AtomicChannelTable {
    pub fetch: unsafe extern "C" fn(This<'_>, RawRemote, Amo) -> Reply<u64>,
    pub post: unsafe extern "C" fn(This<'_>, RawRemote, Amo) -> Reply<()>,
    pub fetch_nbi: unsafe extern "C" fn(This<'_>, RawSpan, RawRemote, Amo) -> Reply<()>,
    pub fence: unsafe extern "C" fn(This<'_>) -> Reply<()>,
    pub quiet: unsafe extern "C" fn(This<'_>) -> Reply<()>,
    pub progress: unsafe extern "C" fn(This<'_>) -> Reply<()>,
    pub extension: unsafe extern "C" fn(This<'_>, ExtensionId) -> Reply<ROption<RawHandle>>,
}

#[repr(C)]
#[derive(StableAbi)]
pub struct MemKindTable {
    pub is_pageable: unsafe extern "C" fn(This<'_>) -> Reply<bool>,
    pub start: unsafe extern "C" fn(This<'_>) -> Reply<()>,
    pub reserve: unsafe extern "C" fn(This<'_>, usize, usize) -> Reply<Object<BlockTable>>,
    pub import: unsafe extern "C" fn(This<'_>, RawTicket) -> Reply<Object<BlockTable>>,
    pub extension: unsafe extern "C" fn(This<'_>, ExtensionId) -> Reply<ROption<RawHandle>>,
}

#[repr(C)]
#[derive(StableAbi)]
pub struct DeviceClassTable {
    pub start: unsafe extern "C" fn(This<'_>) -> Reply<()>,
    pub devices: unsafe extern "C" fn(This<'_>) -> Reply<RVec<RString>>,
    pub open: unsafe extern "C" fn(This<'_>, DeviceChoice) -> Reply<Object<DeviceTable>>,
    pub ordinal_of: unsafe extern "C" fn(This<'_>, usize) -> Reply<u32>,
    pub extension: unsafe extern "C" fn(This<'_>, ExtensionId) -> Reply<ROption<RawHandle>>,
}

#[repr(C)]
#[derive(StableAbi)]
pub struct BlockTable {
    pub address: unsafe extern "C" fn(This<'_>) -> Reply<usize>,
    pub commit: unsafe extern "C" fn(This<'_>, usize) -> Reply<()>,
    pub resident: unsafe extern "C" fn(This<'_>) -> Reply<usize>,
    pub export: unsafe extern "C" fn(This<'_>) -> Reply<RawTicket>,
    pub extension: unsafe extern "C" fn(This<'_>, ExtensionId) -> Reply<ROption<RawHandle>>,
}

#[repr(C)]
#[derive(StableAbi)]
pub struct DeviceTable {
    pub ordinal: unsafe extern "C" fn(This<'_>) -> Reply<u32>,
    pub allocate: unsafe extern "C" fn(This<'_>, usize) -> Reply<Object<BufferTable>>,
    pub allocate_symmetric: unsafe extern "C" fn(This<'_>, usize) -> Reply<Object<BufferTable>>,
    pub reserve: unsafe extern "C" fn(This<'_>, usize) -> Reply<Object<ReservationTable>>,
    pub adopt: unsafe extern "C" fn(This<'_>, RawSpan) -> Reply<Object<BufferTable>>,
    pub allocate_pinned: unsafe extern "C" fn(This<'_>, usize) -> Reply<Object<BufferTable>>,
    pub pin: unsafe extern "C" fn(This<'_>, RawSpan) -> Reply<Object<BufferTable>>,
    pub owns: unsafe extern "C" fn(This<'_>, usize) -> Reply<bool>,
    pub import: unsafe extern "C" fn(This<'_>, RawTicket) -> Reply<Object<BufferTable>>,
    pub open_queue: unsafe extern "C" fn(This<'_>) -> Reply<Object<QueueTable>>,
    pub extension: unsafe extern "C" fn(This<'_>, ExtensionId) -> Reply<ROption<RawHandle>>,
}

#[repr(C)]
#[derive(StableAbi)]
pub struct ReservationTable {
    pub address: unsafe extern "C" fn(This<'_>) -> Reply<usize>,
    pub granularity: unsafe extern "C" fn(This<'_>) -> Reply<usize>,
    pub commit: unsafe extern "C" fn(This<'_>, usize, usize) -> Reply<()>,
    pub export: unsafe extern "C" fn(This<'_>, usize) -> Reply<RawTicket>,
    pub import: unsafe extern "C" fn(This<'_>, usize, usize, RawTicket) -> Reply<()>,
    pub release: unsafe extern "C" fn(This<'_>, usize) -> Reply<()>,
    pub extension: unsafe extern "C" fn(This<'_>, ExtensionId) -> Reply<ROption<RawHandle>>,
}

#[repr(C)]
#[derive(StableAbi)]
pub struct BufferTable {
    pub address: unsafe extern "C" fn(This<'_>) -> Reply<usize>,
    pub export: unsafe extern "C" fn(This<'_>) -> Reply<RawTicket>,
    pub extension: unsafe extern "C" fn(This<'_>, ExtensionId) -> Reply<ROption<RawHandle>>,
}

#[repr(C)]
#[derive(StableAbi)]
pub struct QueueTable {
    pub copy: unsafe extern "C" fn(This<'_>, RawSpan, RawSpan) -> Reply<()>,
    pub zero: unsafe extern "C" fn(This<'_>, RawSpan) -> Reply<()>,
    pub write: unsafe extern "C" fn(This<'_>, RawSpan, u64) -> Reply<()>,
    pub fetch: unsafe extern "C" fn(This<'_>, RawSpan, Amo) -> Reply<u64>,
    pub post: unsafe extern "C" fn(This<'_>, RawSpan, Amo) -> Reply<()>,
    pub record: unsafe extern "C" fn(This<'_>, u32) -> Reply<()>,
    pub wait_for: unsafe extern "C" fn(This<'_>, u32) -> Reply<()>,
    pub synchronize: unsafe extern "C" fn(This<'_>) -> Reply<()>,
    pub extension: unsafe extern "C" fn(This<'_>, ExtensionId) -> Reply<ROption<RawHandle>>,
}

#[repr(C)]
#[derive(StableAbi)]
pub struct CtxTable {
    pub start: unsafe extern "C" fn(This<'_>) -> Reply<()>,
    pub grants_direct: unsafe extern "C" fn(This<'_>) -> Reply<bool>,
    pub create: unsafe extern "C" fn(
        This<'_>,
        RVec<Object<ChannelTable>>,
        Object<AtomicChannelTable>,
    ) -> Reply<Object<ContextTable>>,
    pub extension: unsafe extern "C" fn(This<'_>, ExtensionId) -> Reply<ROption<RawHandle>>,
}

#[repr(C)]
#[derive(StableAbi)]
pub struct DeviceCtxTable {
    pub start: unsafe extern "C" fn(This<'_>) -> Reply<()>,
    pub create: unsafe extern "C" fn(
        This<'_>,
        Object<MembersTable>,
        u32,
    ) -> Reply<Object<DeviceContextTable>>,
    pub extension: unsafe extern "C" fn(This<'_>, ExtensionId) -> Reply<ROption<RawHandle>>,
}

#[repr(C)]
#[derive(StableAbi)]
pub struct ContextTable {
    pub note_second_path: unsafe extern "C" fn(This<'_>) -> Reply<()>,
    pub fence: unsafe extern "C" fn(This<'_>) -> Reply<()>,
    pub quiet: unsafe extern "C" fn(This<'_>) -> Reply<()>,
    pub quiet_pe: unsafe extern "C" fn(This<'_>, u32) -> Reply<()>,
    pub progress: unsafe extern "C" fn(This<'_>) -> Reply<()>,
    pub extension: unsafe extern "C" fn(This<'_>, ExtensionId) -> Reply<ROption<RawHandle>>,
}

#[repr(C)]
#[derive(StableAbi)]
pub struct MembersTable {
    pub device: unsafe extern "C" fn(This<'_>) -> Reply<Object<DeviceTable>>,
    pub own: unsafe extern "C" fn(This<'_>) -> Reply<u32>,
    pub count: unsafe extern "C" fn(This<'_>) -> Reply<u32>,
    pub size: unsafe extern "C" fn(This<'_>) -> Reply<usize>,
    pub mapped: unsafe extern "C" fn(This<'_>, u32) -> Reply<ROption<usize>>,
    pub scratch: unsafe extern "C" fn(This<'_>) -> Reply<usize>,
    pub put: unsafe extern "C" fn(This<'_>, u32, usize, RawSpan) -> Reply<()>,
    pub get: unsafe extern "C" fn(This<'_>, u32, usize, RawSpan) -> Reply<()>,
    pub post: unsafe extern "C" fn(This<'_>, u32, usize, usize, Amo) -> Reply<()>,
    pub fetch: unsafe extern "C" fn(This<'_>, u32, usize, usize, Amo) -> Reply<u64>,
    pub fence: unsafe extern "C" fn(This<'_>) -> Reply<()>,
    pub quiet: unsafe extern "C" fn(This<'_>) -> Reply<()>,
    pub extension: unsafe extern "C" fn(This<'_>, ExtensionId) -> Reply<ROption<RawHandle>>,
}

#[repr(C)]
#[derive(StableAbi)]
pub struct DeviceContextTable {
    pub handle: unsafe extern "C" fn(This<'_>) -> Reply<RVec<u8>>,
    pub close: unsafe extern "C" fn(This<'_>) -> Reply<()>,
    pub extension: unsafe extern "C" fn(This<'_>, ExtensionId) -> Reply<ROption<RawHandle>>,
}
