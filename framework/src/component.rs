//! What all components have in common, and the list of interfaces.

use std::sync::Arc;

use abi_stable::StableAbi;
use abi_stable::type_layout::TypeLayout;
use oxshmem_params::Params;

use crate::bridge::Interface;
use crate::*;

/// The way into a component of any framework.
pub trait Component: Sized + Send + Sync + 'static {
    /// Its parameters, or `()`. Every component also has `_priority`.
    type Params: Params;

    /// Finds out whether the component can run here, without talking to other PEs.
    ///
    /// [`Error::declined`] lets the next component try; any other error stops the job. `oshinfo`
    /// queries too, outside any job.
    fn query(params: Self::Params, host: Arc<dyn Host>) -> Result<Self>;
}

/// An interface that components implement. A framework has one or two.
pub trait Framework: Interface {
    /// Its framework's name, which selects its components and starts their parameters.
    const NAME: &'static str;
    /// Its own name, as [`plugin!`] and manifests spell it.
    const INTERFACE: &'static str;
}

/// An interface that `C` implements.
pub trait ImplementedBy<C>: Framework {
    fn erase(component: C) -> Arc<Self>;
}

/// The names of the frameworks, in the order in which they start.
pub const FRAMEWORKS: &[&str] = &["spml", "atomic", "memkind", "ctx", "scoll"];

macro_rules! interfaces {
    ($($name:ident: $interface:ident in $framework:literal),*; $($other:ident: $object:ident),*) => {
        /// The interfaces of components, under the names that [`plugin!`] takes.
        #[allow(non_camel_case_types, missing_docs, reason = "only the macro uses them")]
        pub mod named {
            $(pub type $name = dyn crate::$interface;)*
        }

        $(impl Framework for dyn $interface {
            const NAME: &'static str = $framework;
            const INTERFACE: &'static str = stringify!($name);
        }

        impl<C: $interface + 'static> ImplementedBy<C> for dyn $interface {
            fn erase(component: C) -> Arc<Self> {
                Arc::new(component)
            }
        })*

        /// The framework and the name of each interface of components.
        pub const KNOWN: &[(&str, &str)] = &[$(($framework, stringify!($name))),*];

        /// The layout of each interface's table, under the name that a plugin's root gives it.
        pub const TABLES: &[(&str, &TypeLayout)] = &[
            $((stringify!($name), <dyn $interface as Interface>::Table::LAYOUT),)*
            $((stringify!($other), <dyn $object as Interface>::Table::LAYOUT),)*
        ];
    };
}

interfaces! {
    spml: Spml in "spml",
    atomic: Atomic in "atomic",
    memkind: MemKind in "memkind",
    device_class: DeviceClass in "memkind",
    ctx: Ctx in "ctx",
    device_ctx: DeviceCtx in "ctx",
    scoll: Scoll in "scoll",
    device_scoll: DeviceScoll in "scoll";

    host: Host, channel: Channel, atomic_channel: AtomicChannel, block: Block, device: Device,
    buffer: Buffer, reservation: Reservation, queue: Queue, context: Context, members: Members,
    device_context: DeviceContext, collectives: Collectives, group: Group
}
