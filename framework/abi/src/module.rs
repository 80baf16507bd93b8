//! What a plugin exports.

use abi_stable::library::RootModule;
use abi_stable::sabi_types::VersionStrings;
use abi_stable::std_types::RVec;
use abi_stable::{StableAbi, declare_root_module_statics, package_version_strings};

use crate::{
    AtomicTable, CtxTable, DeviceClassTable, DeviceCtxTable, HostTable, MemKindTable, Object,
    RawSpan, Reply, SpmlTable,
};

/// The version that a plugin's manifest must state. It changes only if a table has to.
pub const ABI_VERSION: u32 = 2;

/// Asks one component whether it can run.
#[repr(C)]
#[derive(StableAbi)]
pub struct RawQuery {
    pub component: RawSpan,
    /// Each parameter's short name, followed by its value.
    pub params: RVec<RawSpan>,
    pub host: Object<HostTable>,
}

/// One way in for each framework.
#[repr(C)]
#[derive(StableAbi)]
#[sabi(kind(Prefix(prefix_ref = ModuleRef)))]
pub struct Module {
    pub spml: unsafe extern "C" fn(RawQuery) -> Reply<Object<SpmlTable>>,
    pub atomic: unsafe extern "C" fn(RawQuery) -> Reply<Object<AtomicTable>>,
    pub memkind: unsafe extern "C" fn(RawQuery) -> Reply<Object<MemKindTable>>,
    pub device_class: unsafe extern "C" fn(RawQuery) -> Reply<Object<DeviceClassTable>>,
    pub device_ctx: unsafe extern "C" fn(RawQuery) -> Reply<Object<DeviceCtxTable>>,
    #[sabi(last_prefix_field)]
    pub ctx: unsafe extern "C" fn(RawQuery) -> Reply<Object<CtxTable>>,
}

impl RootModule for ModuleRef {
    declare_root_module_statics! {ModuleRef}

    const BASE_NAME: &'static str = "oxshmem_plugin";
    const NAME: &'static str = "oxshmem plugin";
    const VERSION_STRINGS: VersionStrings = package_version_strings!();
}
