//! One table of functions per interface. The traits of `oxshmem-framework` say what each means.

use abi_stable::StableAbi;

use crate::*;

#[repr(C)]
#[derive(StableAbi)]
pub struct HostTable {
    pub header: Header,
    pub job: unsafe extern "C" fn(This) -> Reply<Checked<Job>>,
    pub is_named: unsafe extern "C" fn(This) -> Reply<Checked<bool>>,
    pub log: unsafe extern "C" fn(This, u32, RawSpan) -> Status,
    pub publish: unsafe extern "C" fn(This, RawSpan, RawSpan) -> Status,
    pub lookup: unsafe extern "C" fn(This, u32, RawSpan) -> Reply<List<u8>>,
    pub host_name: unsafe extern "C" fn(This, u32) -> Reply<List<u8>>,
    pub node_pes: unsafe extern "C" fn(This) -> Reply<List<u32>>,
    pub interfaces: unsafe extern "C" fn(This) -> Reply<List<List<u8>>>,
    pub transport: unsafe extern "C" fn(This) -> Reply<Maybe<Object<SpmlTable>>>,
    pub serve: unsafe extern "C" fn(This, RawSpan) -> Reply<List<u8>>,
    pub end_job: unsafe extern "C" fn(This, RawSpan) -> Status,
}

#[repr(C)]
#[derive(StableAbi)]
pub struct SpmlTable {
    pub header: Header,
    pub reach: unsafe extern "C" fn(This) -> Reply<Checked<Reach>>,
    pub start: unsafe extern "C" fn(This) -> Status,
    pub offers: unsafe extern "C" fn(This) -> Reply<Checked<Offers>>,
    pub grants_direct: unsafe extern "C" fn(This, u32, Arena) -> Reply<Checked<bool>>,
    pub register: unsafe extern "C" fn(This, u32, RawSpan) -> Reply<List<u8>>,
    pub kind_created: unsafe extern "C" fn(This, u32, RawSpan, u32) -> Status,
    pub kind_destroyed: unsafe extern "C" fn(This, u32) -> Status,
    pub register_device: unsafe extern "C" fn(This, u32, RawSpan, u32) -> Reply<Maybe<List<u8>>>,
    pub deregister: unsafe extern "C" fn(This, u32) -> Status,
    pub open_channel: unsafe extern "C" fn(This, Checked<Sharing>) -> Reply<Object<ChannelTable>>,
}

#[repr(C)]
#[derive(StableAbi)]
pub struct ChannelTable {
    pub header: Header,
    pub put: unsafe extern "C" fn(This, RemoteRef, RawSpan) -> Status,
    pub get: unsafe extern "C" fn(This, RawSpan, RemoteRef) -> Status,
    pub put_nbi: unsafe extern "C" fn(This, RemoteRef, RawSpan) -> Status,
    pub get_nbi: unsafe extern "C" fn(This, RawSpan, RemoteRef) -> Status,
    pub put_signal: unsafe extern "C" fn(
        This,
        RemoteRef,
        RawSpan,
        Checked<bool>,
        RemoteRef,
        Checked<Amo>,
    ) -> Status,
    pub put_strided: unsafe extern "C" fn(This, RemoteRef, RawSpan, Strided) -> Status,
    pub get_strided: unsafe extern "C" fn(This, RawSpan, RemoteRef, Strided) -> Status,
    pub request: unsafe extern "C" fn(This, u32, RawSpan) -> Reply<List<u8>>,
    pub fence: unsafe extern "C" fn(This) -> Status,
    pub quiet: unsafe extern "C" fn(This) -> Status,
    pub quiet_pe: unsafe extern "C" fn(This, u32) -> Status,
    pub progress: unsafe extern "C" fn(This) -> Status,
}

#[repr(C)]
#[derive(StableAbi)]
pub struct AtomicTable {
    pub header: Header,
    pub start: unsafe extern "C" fn(This) -> Status,
    pub grants_direct: unsafe extern "C" fn(This, u32, Arena) -> Reply<Checked<bool>>,
    pub ordered_with_transport: unsafe extern "C" fn(This) -> Reply<Checked<bool>>,
    pub open_channel:
        unsafe extern "C" fn(This, Object<ChannelTable>) -> Reply<Object<AtomicChannelTable>>,
}

#[repr(C)]
#[derive(StableAbi)]
pub struct AtomicChannelTable {
    pub header: Header,
    pub fetch: unsafe extern "C" fn(This, RemoteRef, Checked<Amo>) -> Reply<u64>,
    pub post: unsafe extern "C" fn(This, RemoteRef, Checked<Amo>) -> Status,
    pub fetch_nbi: unsafe extern "C" fn(This, RawSpan, RemoteRef, Checked<Amo>) -> Status,
    pub fence: unsafe extern "C" fn(This) -> Status,
    pub quiet: unsafe extern "C" fn(This) -> Status,
    pub progress: unsafe extern "C" fn(This) -> Status,
}

#[repr(C)]
#[derive(StableAbi)]
pub struct MemKindTable {
    pub header: Header,
    pub is_pageable: unsafe extern "C" fn(This) -> Reply<Checked<bool>>,
    pub start: unsafe extern "C" fn(This) -> Status,
    pub reserve: unsafe extern "C" fn(This, usize, usize) -> Reply<Object<BlockTable>>,
    pub import: unsafe extern "C" fn(This, RawTicket) -> Reply<Object<BlockTable>>,
}

#[repr(C)]
#[derive(StableAbi)]
pub struct DeviceClassTable {
    pub header: Header,
    pub start: unsafe extern "C" fn(This) -> Status,
    pub devices: unsafe extern "C" fn(This) -> Reply<List<List<u8>>>,
    pub open: unsafe extern "C" fn(This, DeviceChoice) -> Reply<Object<DeviceTable>>,
    pub ordinal_of: unsafe extern "C" fn(This, usize) -> Reply<u32>,
    pub current: unsafe extern "C" fn(This) -> Reply<Maybe<u32>>,
    pub finish_current: unsafe extern "C" fn(This) -> Status,
    pub peers: unsafe extern "C" fn(This) -> Reply<List<List<u32>>>,
}

#[repr(C)]
#[derive(StableAbi)]
pub struct BlockTable {
    pub header: Header,
    pub address: unsafe extern "C" fn(This) -> Reply<usize>,
    pub commit: unsafe extern "C" fn(This, usize) -> Status,
    pub resident: unsafe extern "C" fn(This) -> Reply<usize>,
    pub export: unsafe extern "C" fn(This) -> Reply<RawTicket>,
}

#[repr(C)]
#[derive(StableAbi)]
pub struct DeviceTable {
    pub header: Header,
    pub ordinal: unsafe extern "C" fn(This) -> Reply<u32>,
    pub allocate: unsafe extern "C" fn(This, usize) -> Reply<Object<BufferTable>>,
    pub allocate_symmetric: unsafe extern "C" fn(This, usize) -> Reply<Object<BufferTable>>,
    pub reserve: unsafe extern "C" fn(This, usize) -> Reply<Object<ReservationTable>>,
    pub adopt: unsafe extern "C" fn(This, RawSpan) -> Reply<Object<BufferTable>>,
    pub allocate_pinned: unsafe extern "C" fn(This, usize) -> Reply<Object<BufferTable>>,
    pub pin: unsafe extern "C" fn(This, RawSpan) -> Reply<Object<BufferTable>>,
    pub owns: unsafe extern "C" fn(This, usize) -> Reply<Checked<bool>>,
    pub import: unsafe extern "C" fn(This, RawTicket) -> Reply<Object<BufferTable>>,
    pub open_queue: unsafe extern "C" fn(This) -> Reply<Object<QueueTable>>,
    pub flush_remote_writes: unsafe extern "C" fn(This) -> Reply<Checked<bool>>,
    pub time_sliced_as: unsafe extern "C" fn(This) -> Reply<List<u8>>,
    pub language: unsafe extern "C" fn(This) -> Reply<Language>,
    pub load: unsafe extern "C" fn(This, RawSpan, RawSpan) -> Reply<u32>,
    pub launch: unsafe extern "C" fn(This, RawSpan, Grid, RawSpan, Maybe<usize>) -> Status,
}

#[repr(C)]
#[derive(StableAbi)]
pub struct ReservationTable {
    pub header: Header,
    pub address: unsafe extern "C" fn(This) -> Reply<usize>,
    pub granularity: unsafe extern "C" fn(This) -> Reply<usize>,
    pub commit: unsafe extern "C" fn(This, usize, usize) -> Status,
    pub export: unsafe extern "C" fn(This, usize) -> Reply<RawTicket>,
    pub import: unsafe extern "C" fn(This, usize, usize, RawTicket) -> Status,
    pub release: unsafe extern "C" fn(This, usize) -> Status,
}

#[repr(C)]
#[derive(StableAbi)]
pub struct BufferTable {
    pub header: Header,
    pub address: unsafe extern "C" fn(This) -> Reply<usize>,
    pub export: unsafe extern "C" fn(This) -> Reply<RawTicket>,
}

#[repr(C)]
#[derive(StableAbi)]
pub struct QueueTable {
    pub header: Header,
    pub copy: unsafe extern "C" fn(This, RawSpan, RawSpan) -> Status,
    pub copy_strided: unsafe extern "C" fn(This, RawSpan, RawSpan, Strided) -> Status,
    pub zero: unsafe extern "C" fn(This, RawSpan) -> Status,
    pub write: unsafe extern "C" fn(This, RawSpan, u64) -> Status,
    pub write_all: unsafe extern "C" fn(This, Items<WordStore>) -> Status,
    pub fetch: unsafe extern "C" fn(This, RawSpan, Checked<Amo>) -> Reply<u64>,
    pub post: unsafe extern "C" fn(This, RawSpan, Checked<Amo>) -> Status,
    pub record: unsafe extern "C" fn(This, u32) -> Status,
    pub wait_for: unsafe extern "C" fn(This, u32) -> Status,
    pub synchronize: unsafe extern "C" fn(This) -> Status,
}

#[repr(C)]
#[derive(StableAbi)]
pub struct CtxTable {
    pub header: Header,
    pub start: unsafe extern "C" fn(This) -> Status,
    pub grants_direct: unsafe extern "C" fn(This) -> Reply<Checked<bool>>,
    pub create: unsafe extern "C" fn(
        This,
        List<Object<ChannelTable>>,
        Object<AtomicChannelTable>,
    ) -> Reply<Object<ContextTable>>,
}

#[repr(C)]
#[derive(StableAbi)]
pub struct DeviceCtxTable {
    pub header: Header,
    pub start: unsafe extern "C" fn(This) -> Status,
    pub scratch_len: unsafe extern "C" fn(This) -> Reply<usize>,
    pub create:
        unsafe extern "C" fn(This, Object<MembersTable>, u32) -> Reply<Object<DeviceContextTable>>,
}

#[repr(C)]
#[derive(StableAbi)]
pub struct ContextTable {
    pub header: Header,
    pub note_second_path: unsafe extern "C" fn(This) -> Status,
    pub fence: unsafe extern "C" fn(This) -> Status,
    pub quiet: unsafe extern "C" fn(This) -> Status,
    pub quiet_pe: unsafe extern "C" fn(This, u32) -> Status,
    pub progress: unsafe extern "C" fn(This) -> Status,
}

#[repr(C)]
#[derive(StableAbi)]
pub struct MembersTable {
    pub header: Header,
    pub device: unsafe extern "C" fn(This) -> Reply<Object<DeviceTable>>,
    pub own: unsafe extern "C" fn(This) -> Reply<u32>,
    pub count: unsafe extern "C" fn(This) -> Reply<u32>,
    pub size: unsafe extern "C" fn(This) -> Reply<usize>,
    pub mapped: unsafe extern "C" fn(This, u32) -> Reply<Maybe<usize>>,
    pub scratch: unsafe extern "C" fn(This, u32) -> Reply<Maybe<usize>>,
    pub issue: unsafe extern "C" fn(This, u32, Items<Work>) -> Status,
    pub quiet: unsafe extern "C" fn(This) -> Status,
    pub progress: unsafe extern "C" fn(This) -> Status,
    pub exit: unsafe extern "C" fn(This, i32) -> Status,
}

#[repr(C)]
#[derive(StableAbi)]
pub struct DeviceContextTable {
    pub header: Header,
    pub handle: unsafe extern "C" fn(This) -> Reply<List<u8>>,
    pub add_team: unsafe extern "C" fn(This, usize, List<u32>, List<u32>) -> Status,
    pub remove_team: unsafe extern "C" fn(This, usize) -> Status,
    pub enqueue: unsafe extern "C" fn(This, Task, usize) -> Status,
    pub quiet: unsafe extern "C" fn(This) -> Status,
    pub close: unsafe extern "C" fn(This) -> Status,
}

#[repr(C)]
#[derive(StableAbi)]
pub struct DeviceScollTable {
    pub header: Header,
    pub open:
        unsafe extern "C" fn(This, Object<GroupTable>) -> Reply<Maybe<Object<CollectivesTable>>>,
}

#[repr(C)]
#[derive(StableAbi)]
pub struct ScollTable {
    pub header: Header,
    pub start: unsafe extern "C" fn(This) -> Status,
    pub serves_all: unsafe extern "C" fn(This) -> Reply<Checked<bool>>,
    pub open:
        unsafe extern "C" fn(This, Object<GroupTable>) -> Reply<Maybe<Object<CollectivesTable>>>,
}

#[repr(C)]
#[derive(StableAbi)]
pub struct CollectivesTable {
    pub header: Header,
    pub barrier: unsafe extern "C" fn(This) -> Reply<Checked<bool>>,
    pub run: unsafe extern "C" fn(This, *const RawCall) -> Reply<Maybe<usize>>,
    pub run_word: unsafe extern "C" fn(
        This,
        Operation,
        RawSpan,
        RawSpan,
        u32,
        RawReduction,
    ) -> Reply<Checked<bool>>,
}

#[repr(C)]
#[derive(StableAbi)]
pub struct GroupTable {
    pub header: Header,
    pub facts: unsafe extern "C" fn(This) -> Reply<Checked<GroupFacts>>,
    pub pe: unsafe extern "C" fn(This, u32) -> Reply<u32>,
    pub nodes: unsafe extern "C" fn(This) -> Reply<List<u32>>,
    pub place: unsafe extern "C" fn(This, u32) -> Reply<Maybe<Place>>,
    pub claim_lines: unsafe extern "C" fn(This) -> Reply<Checked<bool>>,
    pub claim: unsafe extern "C" fn(This, usize) -> Reply<Maybe<usize>>,
    pub counters: unsafe extern "C" fn(This) -> Reply<RawOperand>,
    pub buffer:
        unsafe extern "C" fn(This, usize, Checked<bool>, Checked<bool>) -> Reply<Maybe<RawOperand>>,
    pub put: unsafe extern "C" fn(This, u32, RawOperand, RawOperand, Checked<bool>) -> Status,
    pub put_signal: unsafe extern "C" fn(
        This,
        u32,
        RawOperand,
        RawOperand,
        Checked<bool>,
        RawOperand,
    ) -> Status,
    pub put_strided: unsafe extern "C" fn(This, u32, RawOperand, RawOperand, Strided) -> Status,
    pub get: unsafe extern "C" fn(This, u32, RawOperand, RawOperand, Checked<bool>) -> Status,
    pub add: unsafe extern "C" fn(This, u32, RawOperand, u64) -> Status,
    pub quiet: unsafe extern "C" fn(This) -> Status,
    pub wait: unsafe extern "C" fn(This, Maybe<u32>, RawSpan, u64, Checked<bool>) -> Status,
    pub wake: unsafe extern "C" fn(This, RawSpan) -> Status,
    pub idle: unsafe extern "C" fn(This) -> Status,
    pub subgroup: unsafe extern "C" fn(This, List<u32>) -> Reply<Object<CollectivesTable>>,
    pub fallback: unsafe extern "C" fn(This) -> Reply<Object<CollectivesTable>>,
    pub device: unsafe extern "C" fn(This, RawOperand) -> Reply<Maybe<Object<DeviceTable>>>,
}
