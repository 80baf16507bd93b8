//! The types of `framework/abi` as they were first released.

use std::ffi::c_void;
use std::marker::PhantomData;

use abi_stable::library::RootModule;
use abi_stable::sabi_types::VersionStrings;
use abi_stable::std_types::{ROption, RResult, RString, RVec};
use abi_stable::{StableAbi, declare_root_module_statics, package_version_strings};

#[repr(C)]
#[derive(Clone, Copy, Debug, StableAbi)]
pub struct Job {
    pub pe: u32,
    pub n_pes: u32,
    pub node_pes: u32,
    pub threads: bool,
}

#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, StableAbi)]
pub enum Reach {
    Node,
    Everywhere,
}

#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, StableAbi)]
pub enum Sharing {
    Serialized,
    Concurrent,
}

#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, StableAbi)]
pub struct Segment(pub u32);

#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, StableAbi)]
pub enum AmoKind {
    Fetch,
    Swap,
    CompareSwap,
    Add,
    And,
    Or,
    Xor,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, StableAbi)]
pub struct Amo {
    pub kind: AmoKind,
    pub operand: u64,
    pub compare: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, StableAbi)]
pub struct DeviceChoice {
    pub ordinal: u32,
    pub memory_ordinal: u32,
    pub native_device: usize,
    pub native_context: usize,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, StableAbi)]
pub struct ExtensionId {
    name: [u8; 28],
    version: u32,
}

#[repr(C)]
#[derive(Clone, Copy, StableAbi)]
pub struct RawHandle {
    pub id: ExtensionId,
    pub pointer: *const c_void,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, StableAbi)]
pub struct RawSpan {
    pub address: *mut u8,
    pub len: usize,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, StableAbi)]
pub struct RawRemote {
    pub pe: u32,
    pub region: u32,
    pub address: u64,
    pub len: usize,
    pub key: RawSpan,
    pub mapped: *mut u8,
}

#[repr(C)]
#[derive(StableAbi)]
pub struct RawTicket {
    pub bytes: RVec<u8>,
    pub descriptor: ROption<i32>,
}

#[repr(transparent)]
#[derive(Clone, Copy, StableAbi)]
pub struct This<'a> {
    pub pointer: *const c_void,
    pub borrow: PhantomData<&'a ()>,
}

#[repr(C)]
#[derive(StableAbi)]
pub struct Object<Table: 'static> {
    pub pointer: *const c_void,
    pub table: &'static Table,
    pub release: unsafe extern "C" fn(*const c_void),
}

#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, StableAbi)]
pub enum ErrorKind {
    Declined,
    Unsupported,
    Failed,
    Panicked,
}

#[repr(C)]
#[derive(StableAbi)]
pub struct RawError {
    pub kind: ErrorKind,
    pub message: RString,
}

pub type Reply<T> = RResult<T, RawError>;

#[repr(C)]
#[derive(StableAbi)]
pub struct HostTable {
    pub job: unsafe extern "C" fn(This<'_>) -> Reply<Job>,
    pub log: unsafe extern "C" fn(This<'_>, u32, RawSpan) -> Reply<()>,
    pub publish: unsafe extern "C" fn(This<'_>, RawSpan, RawSpan) -> Reply<()>,
    pub lookup: unsafe extern "C" fn(This<'_>, u32, RawSpan) -> Reply<RVec<u8>>,
    pub host_name: unsafe extern "C" fn(This<'_>, u32) -> Reply<RString>,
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
    pub has_progress_thread: unsafe extern "C" fn(This<'_>) -> Reply<bool>,
    pub grants_direct: unsafe extern "C" fn(This<'_>, u32, Segment) -> Reply<bool>,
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
    pub grants_direct: unsafe extern "C" fn(This<'_>, u32, Segment) -> Reply<bool>,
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
    pub is_host_memory: unsafe extern "C" fn(This<'_>) -> Reply<bool>,
    pub start: unsafe extern "C" fn(This<'_>) -> Reply<()>,
    pub reserve: unsafe extern "C" fn(This<'_>, usize, usize) -> Reply<Object<BlockTable>>,
    pub import: unsafe extern "C" fn(This<'_>, RawTicket) -> Reply<Object<BlockTable>>,
    pub copy: unsafe extern "C" fn(This<'_>, RawSpan, RawSpan) -> Reply<()>,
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
    pub serves_host: unsafe extern "C" fn(This<'_>) -> Reply<bool>,
    pub start: unsafe extern "C" fn(This<'_>) -> Reply<()>,
    pub grants_direct: unsafe extern "C" fn(This<'_>) -> Reply<bool>,
    pub create: unsafe extern "C" fn(
        This<'_>,
        RVec<Object<ChannelTable>>,
        Object<AtomicChannelTable>,
    ) -> Reply<Object<ContextTable>>,
    pub create_for_device: unsafe extern "C" fn(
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

#[repr(C)]
#[derive(StableAbi)]
pub struct RawQuery {
    pub component: RawSpan,
    pub params: RVec<RawSpan>,
    pub host: Object<HostTable>,
}

#[repr(C)]
#[derive(StableAbi)]
#[sabi(kind(Prefix(prefix_ref = ModuleRef)))]
pub struct Module {
    pub spml: unsafe extern "C" fn(RawQuery) -> Reply<Object<SpmlTable>>,
    pub atomic: unsafe extern "C" fn(RawQuery) -> Reply<Object<AtomicTable>>,
    pub memkind: unsafe extern "C" fn(RawQuery) -> Reply<Object<MemKindTable>>,
    #[sabi(last_prefix_field)]
    pub ctx: unsafe extern "C" fn(RawQuery) -> Reply<Object<CtxTable>>,
}

impl RootModule for ModuleRef {
    declare_root_module_statics! {ModuleRef}

    const BASE_NAME: &'static str = "oxshmem_plugin";
    const NAME: &'static str = "oxshmem plugin";
    const VERSION_STRINGS: VersionStrings = package_version_strings!();
}
