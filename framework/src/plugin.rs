//! The component's side: [`plugin!`](crate::plugin) and what it expands to.

use std::any::Any;
use std::sync::Arc;
use std::{fmt, ptr};

use abi_stable::StableAbi;
use oxshmem_abi::{Entry, Header, HostTable, Object, RawSpan, Reply};
use oxshmem_params::{Declaration, Params};

use crate::bridge::{Cross, answer, items, span};
use crate::component::ImplementedBy;
use crate::{Component, Framework, Host, Result};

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

impl Description {
    pub(crate) fn is<F: Framework + ?Sized>(&self, name: &str) -> bool {
        (self.interface, self.name) == (F::INTERFACE, name)
    }
}

impl fmt::Display for Description {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.framework, self.name)
    }
}

/// A component linked into the same library as its user. [`plugin!`](crate::plugin) makes them.
#[derive(Clone, Copy)]
pub struct BuiltIn {
    pub(crate) description: Description,
    /// The [`Query`] of its interface, which needs no tables.
    query: &'static (dyn Any + Sync),
    pub(crate) entry: Entry,
}

/// Makes a component from its parameters' short names and values.
type Query<F> = fn(&[(&str, &str)], Arc<dyn Host>) -> Result<Arc<F>>;

impl BuiltIn {
    #[doc(hidden)]
    pub const fn new<C: Component, F: ImplementedBy<C> + ?Sized>(
        [name, version, help, priority]: [&'static str; 4],
    ) -> Self {
        Self {
            description: Description {
                framework: F::NAME,
                interface: F::INTERFACE,
                name,
                version,
                help: help.trim_ascii(),
                priority,
                params: C::Params::DECLARATIONS,
            },
            query: const { &(query::<C, F> as Query<F>) },
            entry: Entry {
                component: span(name.as_bytes()),
                query: Some(serve::<C, F>),
                ..entry::<F::Table>(F::INTERFACE)
            },
        }
    }

    pub(crate) fn query<F: Framework + ?Sized>(&self) -> Query<F> {
        let query = (self.query as &dyn Any).downcast_ref();
        *query.expect("a component is listed under its interface")
    }
}

fn query<C: Component, F: ImplementedBy<C> + ?Sized>(
    params: &[(&str, &str)],
    host: Arc<dyn Host>,
) -> Result<Arc<F>> {
    C::query(C::Params::from_pairs(params)?, host).map(F::erase)
}

unsafe extern "C" fn serve<C: Component, F: ImplementedBy<C> + ?Sized>(
    words: *const RawSpan,
    count: usize,
    host: Object<HostTable>,
) -> Reply<Object<Header>> {
    // SAFETY: the loader gives away the host, and keeps the words alive for the call.
    let Reply { error, value } = answer(|| unsafe {
        let host = Cross::from_abi(host)?;
        let pair = |&[name, value]: &[_; 2]| Ok((Cross::from_abi(name)?, Cross::from_abi(value)?));
        let params = items(words, count).as_chunks().0.iter().map(pair);
        query::<C, F>(&params.collect::<Result<Vec<_>>>()?, host)
    });
    let (this, table) = (value.this, value.table.cast());
    let value = Object { this, table };
    Reply { error, value }
}

const fn entry<Table: StableAbi>(interface: &'static str) -> Entry {
    Entry {
        interface: span(interface.as_bytes()),
        component: span(&[]),
        query: None,
        table: ptr::null(),
        layout: ptr::from_ref(Table::LAYOUT).cast(),
    }
}

/// The entries of `components`, and then the host's. A table's layout covers all that it passes.
pub const fn entries<const N: usize>(components: &[BuiltIn]) -> [Entry; N] {
    let (mut entries, mut done) = ([entry::<HostTable>("host"); N], 0);
    while done < components.len() {
        entries[done] = components[done].entry;
        done += 1;
    }
    entries
}

/// Turns a `cdylib` into a plugin, or lists components that are linked in.
///
/// Each line gives an interface (`spml`, `atomic`, `memkind`, `device_class`, `ctx`, `device_ctx`,
/// `scoll` or `device_scoll`), a name in lower case, the type that implements both [`Component`] and the
/// interface's trait, and the default priority. A doc comment above it is the help in `oshinfo`.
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
        $interface:ident $name:literal => $type:ty, priority $priority:literal
    );+ $(;)?) => {
        &[$($crate::BuiltIn::new::<$type, $crate::__plugin::$interface>(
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

            static __ENTRIES: [__p::Entry; __COMPONENTS.len() + 1] = __p::entries(__COMPONENTS);

            #[unsafe(export_name = "oxshmem_plugin")]
            static __ROOT: __p::Root = __p::Root {
                abi_version: __p::ABI_VERSION,
                entries: __ENTRIES.as_ptr(),
                count: __ENTRIES.len(),
            };
        };
    };
}
