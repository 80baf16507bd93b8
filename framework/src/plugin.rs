//! The component's side: [`plugin!`](crate::plugin) and what it expands to.

use std::sync::{Arc, OnceLock};

use abi_stable::library::{CheckTypeLayout, LibHeader, RootModuleResult};
use abi_stable::prefix_type::{PrefixRefTrait, PrefixTypeTrait};
use abi_stable::std_types::ROk;
use oxshmem_abi::{Module, ModuleRef, RawQuery, Reply};
use oxshmem_params::{Declaration, Params};

use crate::bridge::{Cross, answer};
use crate::{
    Atomic, Component, Ctx, DeviceClass, DeviceCtx, Error, Framework, Host, MemKind, Result, Spml,
};

/// What is known of a component without running it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Description {
    /// Its framework's name.
    pub framework: &'static str,
    /// The name of the framework's interface that it implements.
    pub interface: &'static str,
    /// Its own name.
    pub name: &'static str,
    /// The version of the crate that it comes from.
    pub version: &'static str,
    /// What it is for.
    pub help: &'static str,
    /// The default of its `_priority`.
    pub priority: &'static str,
    /// Its other parameters.
    pub params: &'static [Declaration],
}

/// A component linked into the same library as its user. [`plugin!`](crate::plugin) makes them.
#[derive(Clone, Copy)]
pub struct BuiltIn {
    pub(crate) description: Description,
    pub(crate) entry: Entry,
}

impl BuiltIn {
    #[doc(hidden)]
    pub const fn new<C: Component>(
        entry: Entry,
        [name, version, help, priority]: [&'static str; 4],
    ) -> Self {
        let description = Description {
            framework: entry.names().0,
            interface: entry.names().1,
            name,
            version,
            help: help.trim_ascii(),
            priority,
            params: C::Params::DECLARATIONS,
        };
        Self { description, entry }
    }
}

/// Makes a component from its parameters' short names and values.
pub type Query<F> = fn(&[(&str, &str)], Arc<dyn Host>) -> Result<Arc<F>>;

/// How a framework's components are reached, in this library and in another.
pub trait Loadable {
    #[doc(hidden)]
    fn linked(entry: Entry) -> Option<Query<Self>>;

    /// # Safety
    /// `query` holds converted values whose borrows are alive.
    #[doc(hidden)]
    unsafe fn loaded(module: ModuleRef, query: RawQuery) -> Result<Arc<Self>>;
}

macro_rules! frameworks {
    ($($name:ident: $interface:ident in $framework:literal),*) => {
        $(impl Framework for dyn $interface {
            const NAME: &'static str = $framework;
            const INTERFACE: &'static str = stringify!($name);
        })*

        #[doc(hidden)]
        #[derive(Clone, Copy)]
        pub enum Entry {
            $($interface(Query<dyn $interface>)),*
        }

        #[doc(hidden)]
        impl Entry {
            $(pub const fn $name<C: Component + $interface>() -> Self {
                Self::$interface(|params, host| {
                    Ok(Arc::new(C::query(C::Params::from_pairs(params)?, host)?))
                })
            })*

            const fn names(&self) -> (&'static str, &'static str) {
                match self {
                    $(Self::$interface(_) => ($framework, stringify!($name))),*
                }
            }
        }

        $(impl Loadable for dyn $interface {
            fn linked(entry: Entry) -> Option<Query<Self>> {
                match entry {
                    Entry::$interface(query) => Some(query),
                    _ => None,
                }
            }

            unsafe fn loaded(module: ModuleRef, query: RawQuery) -> Result<Arc<Self>> {
                // SAFETY: the function is `serve` of this framework, which converts its reply.
                unsafe { Cross::from_abi(module.$name()(query)) }
            }
        })*

        /// Answers the loader, in a plugin that holds `components`.
        pub fn root_module(components: &'static [BuiltIn]) -> RootModuleResult {
            EXPORTED.get_or_init(|| components);
            let module = Module { $($name: serve::<dyn $interface>),* }.leak_into_prefix();
            // SAFETY: `lib_header` tells the loader that the erased module is a `ModuleRef`.
            ROk(unsafe { module.to_prefix_ref().cast() })
        }
    };
}

frameworks! {
    spml: Spml in "spml",
    atomic: Atomic in "atomic",
    memkind: MemKind in "memkind",
    device_class: DeviceClass in "memkind",
    ctx: Ctx in "ctx",
    device_ctx: DeviceCtx in "ctx"
}

/// The names of the frameworks, in the order in which they start.
pub const FRAMEWORKS: &[&str] = &["spml", "atomic", "memkind", "ctx"];

/// Each plugin has its own copy of this crate, and so of this.
static EXPORTED: OnceLock<&[BuiltIn]> = OnceLock::new();

unsafe extern "C" fn serve<F>(query: RawQuery) -> Reply<<Arc<F> as Cross>::Abi>
where
    F: Framework + ?Sized,
    Arc<F>: Cross,
{
    answer(|| {
        // SAFETY: the loader converted these, and keeps the strings alive for the call.
        let (name, words, host): (&str, Vec<&str>, Arc<dyn Host>) = unsafe {
            (
                Cross::from_abi(query.component),
                Cross::from_abi(query.params),
                Cross::from_abi(query.host),
            )
        };
        let params: Vec<_> = words.chunks_exact(2).map(|w| (w[0], w[1])).collect();
        let components = EXPORTED.get().copied().unwrap_or_default().iter();
        let query = components
            .filter(|component| component.description.name == name)
            .find_map(|component| F::linked(component.entry))
            .ok_or_else(|| Error::declined("its manifest lists it, but its code does not"))?;
        query(&params, host)
    })
}

/// The header through which `abi_stable` checks a plugin's layouts before `root` is called.
///
/// # Safety
/// `root` returns what [`root_module`] does.
pub const unsafe fn lib_header(root: extern "C" fn() -> RootModuleResult) -> LibHeader {
    // SAFETY: as the caller promises, the module is a `ModuleRef`.
    unsafe { LibHeader::from_constructor::<ModuleRef>(root, CheckTypeLayout::Yes) }
}

/// Turns a `cdylib` into a plugin, or lists components that are linked in.
///
/// Each line gives an interface (`spml`, `atomic`, `memkind`, `device_class`, `ctx` or
/// `device_ctx`), a name in lower case, the type that implements both [`Component`] and the
/// interface's trait, and the default priority. A doc comment above it is
/// the help that `oshinfo` shows.
///
/// ```text
/// plugin! {
///     /// Puts and gets over our fabric.
///     spml "acme" => AcmeSpml, priority 50;
///     atomic "acme" => AcmeAtomic, priority 40;
/// }
/// ```
///
/// With `pub static NAME:` before the lines it exports nothing, and defines `NAME: &[BuiltIn]`.
#[macro_export]
macro_rules! plugin {
    (@list $(
        $(#[doc = $help:literal])*
        $framework:ident $name:literal => $type:ty, priority $priority:literal
    );+ $(;)?) => {
        &[$($crate::BuiltIn::new::<$type>(
            $crate::__plugin::Entry::$framework::<$type>(),
            [$name, env!("CARGO_PKG_VERSION"), concat!($($help),*), concat!($priority)],
        )),+]
    };
    ($(#[$meta:meta])* $vis:vis static $list:ident: $($lines:tt)+) => {
        $(#[$meta])*
        $vis static $list: &[$crate::BuiltIn] = $crate::plugin!(@list $($lines)+);
    };
    ($($lines:tt)+) => {
        const _: () = {
            use $crate::__plugin as __p;

            const __COMPONENTS: &[$crate::BuiltIn] = $crate::plugin!(@list $($lines)+);

            // Exported, so that no linker takes it for garbage.
            #[unsafe(export_name = "oxshmem_manifest")]
            #[unsafe(link_section = ".oxshmem.manifest")]
            static __MANIFEST: [u8; __p::manifest_len(__COMPONENTS)] = __p::manifest(__COMPONENTS);

            extern "C" fn __root() -> __p::RootModuleResult {
                __p::root_module(__COMPONENTS)
            }

            #[unsafe(export_name = "oxshmem_plugin")]
            // SAFETY: `__root` returns the root module.
            static __HEADER: __p::LibHeader = unsafe { __p::lib_header(__root) };
        };
    };
}
