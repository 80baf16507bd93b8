//! Carries the interfaces' traits across the boundary between libraries.
//!
//! Both sides see plain Rust traits. [`interface!`] makes, for each, the functions that fill its
//! frozen table and the proxy that calls through one. Every implementation has a table of its own,
//! so a call is two jumps: to the proxy, and through the table.

mod value;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use abi_stable::StableAbi;
use abi_stable::type_layout::TypeLayout;
use oxshmem_abi::{Header, Object, This};

pub(crate) use self::value::cross;
pub use self::value::{Argument, Cross, Output, items, span};
use crate::error::{catch_panic, ensure};
use crate::{Description, Result};

/// The component that made an object, if a component did. The object's errors name it.
pub type Owner = Option<&'static Description>;

/// The trait object of an interface.
pub trait Interface: Send + Sync + 'static {
    type Table: StableAbi;

    /// # Safety
    /// `object` is as the ABI says, but for its table's size and null entries, which this checks.
    unsafe fn proxy(object: Object<Self::Table>, owner: Owner) -> Result<Arc<Self>>;

    fn lend(object: Arc<Self>) -> Object<Self::Table>;
}

// SAFETY: zero is valid for two pointers.
unsafe impl<F: Interface + ?Sized> Cross for Arc<F> {
    type Abi = Object<F::Table>;

    fn into_abi(self) -> Self::Abi {
        F::lend(self)
    }

    unsafe fn from_abi(abi: Self::Abi) -> Result<Self> {
        // SAFETY: the caller's promise.
        unsafe { F::proxy(abi, None) }
    }

    unsafe fn from_owner(abi: Self::Abi, owner: Owner) -> Result<Self> {
        // SAFETY: the caller's promise.
        unsafe { F::proxy(abi, owner) }
    }
}

/// Finds the table of the type behind a trait object. Every implementation has it already.
pub trait Lend<Table> {
    #[doc(hidden)]
    fn __lend(self: Arc<Self>) -> Object<Table>;
}

/// Runs a call that came from another library. A panic becomes its error.
#[inline]
pub fn answer<T: Output>(call: impl FnOnce() -> Result<T>) -> T::Reply {
    T::into_reply(catch_panic(call))
}

/// # Safety
/// `this` is an `Arc<T>` that was lent, and is not used again.
pub unsafe extern "C" fn release<T>(this: This) {
    // SAFETY: as the caller promises.
    let object = unsafe { Arc::from_raw(this.cast::<T>()) };
    // The panic hook has reported a failing `Drop`; there is no caller to tell.
    let _ = catch_unwind(AssertUnwindSafe(|| drop(object)));
}

/// Fails unless `table` has the size of `layout` and no null entry.
///
/// # Safety
/// `table` is null, or has as many bytes as its first word says.
pub unsafe fn check_table(table: *const Header, layout: &'static TypeLayout) -> Result<()> {
    let (name, wanted, words) = (layout.name(), layout.size(), table.cast::<usize>());
    ensure!(!table.is_null(), "its {name} is null");
    // SAFETY: as the caller promises.
    let size = unsafe { words.read() };
    ensure!(size == wanted, "its {name} has {size} bytes, not {wanted}");
    // SAFETY: it has that size, and all its fields are words.
    let words = unsafe { items(words, size / size_of::<usize>()) };
    let Some(null) = words.iter().position(|&word| word == 0) else {
        return Ok(());
    };
    let fields = |layout: &TypeLayout| layout.get_fields().into_iter().flatten();
    let mut fields = fields(Header::LAYOUT).chain(fields(layout).skip(1));
    let field = fields.nth(null).map_or("", |field| field.name());
    Err(crate::Error::failed(format_args!(
        "its {name} has a null {field}"
    )))
}

/// Another library's object.
pub struct Proxy<Table>(Object<Table>, Owner);

// SAFETY: every interface's objects may be called from any thread.
unsafe impl<Table> Send for Proxy<Table> {}
// SAFETY: as above.
unsafe impl<Table> Sync for Proxy<Table> {}

impl<Table: StableAbi> Proxy<Table> {
    /// # Safety
    /// As for [`Interface::proxy`].
    pub unsafe fn new(object: Object<Table>, owner: Owner) -> Result<Arc<Self>> {
        // SAFETY: the caller's promise.
        unsafe { check_table(object.table.cast(), Table::LAYOUT) }?;
        Ok(Arc::new(Self(object, owner)))
    }

    #[inline]
    pub fn parts(&self) -> (This, &Table) {
        // SAFETY: `new` has checked the table.
        (self.0.this, unsafe { &*self.0.table })
    }

    /// # Safety
    /// As for [`Output::from_reply`].
    #[inline]
    pub unsafe fn take<T: Output>(&self, reply: T::Reply) -> Result<T> {
        // SAFETY: the caller's promise.
        unsafe { T::from_reply(reply, self.1) }.map_err(|error| error.of(self.1))
    }
}

impl<Table> Drop for Proxy<Table> {
    fn drop(&mut self) {
        // SAFETY: a table starts with a header, and the proxy owns the object.
        unsafe { ((*self.0.table.cast::<Header>()).release)(self.0.this) }
    }
}

/// Declares a trait that works across libraries through the given table, with an `extension`
/// method added. A method ends in `;` or in its default body.
///
/// The proxy tests what a method `requires`, so that safe code cannot make another library's
/// implementation overrun a span.
macro_rules! interface {
    (
        $(#[$doc:meta])*
        pub $(unsafe $(@$vouches:tt)?)? trait $name:ident through $table:ident {$(
            $(#[$method_doc:meta])*
            $(requires($condition:expr))?
            $(unsafe $(@$keeps:tt)?)? fn $method:ident(&$this:ident $(, $arg:ident: $type:ty)*) -> Result<$output:ty> $body:tt
        )*}
    ) => {
        $(#[$doc])*
        #[allow(unused_variables, reason = "default bodies ignore their arguments")]
        pub $(unsafe $($vouches)?)? trait $name: $crate::bridge::Lend<oxshmem_abi::$table> + Send + Sync {
            $($(#[$method_doc])*
            $(unsafe $($keeps)?)? fn $method(&$this $(, $arg: $type)*) -> $crate::Result<$output> $body)*

            /// Offers an ability beyond this trait: see [`Extension`](crate::Extension).
            fn extension(&self, id: $crate::ExtensionId) -> $crate::Result<Option<$crate::Handle<'_>>> {
                Ok(None)
            }
        }

        #[allow(forgetting_copy_types, forgetting_references, reason = "some arguments are owned")]
        #[allow(unused_imports, reason = "some interfaces have no arguments")]
        const _: () = {
            use oxshmem_abi::{ExtensionId, Header, Maybe, Object, RawHandle, Reply, This, $table};
            use std::sync::Arc;
            use $crate::bridge::{Argument, Borrowed, Interface, Lend, Output, Owner, Proxy, answer};
            use $crate::{Handle, Result};

            $(unsafe extern "C" fn $method<T: $name>(
                this: Borrowed<'_> $(, $arg: <$type as Argument>::Abi)*
            ) -> <$output as Output>::Reply {
                // SAFETY: `this` is a `T` that was lent, and the caller keeps the method's contract.
                answer(|| unsafe { (*this.cast::<T>()).$method($(Argument::receive($arg)?),*) })
            })*

            unsafe extern "C" fn extension<T: $name>(this: This, id: ExtensionId) -> Reply<Maybe<RawHandle>> {
                // SAFETY: as above.
                answer(|| unsafe { (*this.cast::<T>()).extension(id) })
            }

            impl<T: $name> Lend<$table> for T {
                fn __lend(self: Arc<Self>) -> Object<$table> {
                    let table: &'static $table = const {
                        let (size, extension) = (size_of::<$table>(), extension::<T>);
                        let header = Header { size, release: $crate::bridge::release::<T>, extension };
                        &$table { header, $($method: $method::<T>),* }
                    };
                    Object { this: Arc::into_raw(self).cast(), table }
                }
            }

            // SAFETY: it passes every call on to an implementation of the same interface.
            $(unsafe $($vouches)?)? impl $name for Proxy<$table> {
                $($(unsafe $($keeps)?)? fn $method(&self $(, $arg: $type)*) -> Result<$output> {
                    $($crate::error::ensure!($condition, concat!(stringify!($method), " requires ", stringify!($condition)));)?
                    let (this, table) = self.parts();
                    // SAFETY: the table is the object's own, and the arguments are then forgotten.
                    let reply = unsafe { (table.$method)(this $(, Argument::pass(&$arg))*) };
                    $(std::mem::forget($arg);)*
                    // SAFETY: a reply borrows from the object at most.
                    unsafe { self.take(reply) }
                })*

                fn extension(&self, id: ExtensionId) -> Result<Option<Handle<'_>>> {
                    let (this, table) = self.parts();
                    // SAFETY: as above.
                    unsafe { self.take((table.header.extension)(this, id)) }
                }
            }

            impl Interface for dyn $name {
                type Table = $table;

                unsafe fn proxy(object: Object<$table>, owner: Owner) -> Result<Arc<Self>> {
                    // SAFETY: the caller's promise.
                    Ok(unsafe { Proxy::new(object, owner) }?)
                }

                fn lend(object: Arc<Self>) -> Object<$table> {
                    object.__lend()
                }
            }
        };
    };
}

pub(crate) use interface;

/// Gives an output that borrows from its object a lifetime to name.
pub type Borrowed<'a> = This;
