//! Carries the interfaces' traits across the boundary between libraries.
//!
//! Both sides see plain Rust traits. [`interface!`] makes, for each, the functions that fill its
//! frozen table and the proxy that calls through one.

use std::ffi::c_void;
use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use abi_stable::std_types::{ROption, RString, RVec};
use oxshmem_abi::{
    Amo, Arena, DeviceChoice, ExtensionId, Job, Object, Offers, RawError, RawSpan, Reach, Reply,
    Sharing, Strided, This,
};

use crate::error::catch_panic;
use crate::{Error, Result};

/// A value with a form that two libraries agree on.
pub trait Cross {
    type Abi;

    fn into_abi(self) -> Self::Abi;

    /// # Safety
    /// `abi` came from `into_abi` of the same type, and what it borrows outlives the result.
    unsafe fn from_abi(abi: Self::Abi) -> Self;
}

macro_rules! cross_unchanged {
    ($($plain:ty),*) => {$(
        impl Cross for $plain {
            type Abi = Self;

            fn into_abi(self) -> Self {
                self
            }

            unsafe fn from_abi(abi: Self) -> Self {
                abi
            }
        }
    )*};
}

cross_unchanged!((), bool, u8, u32, u64, usize);
cross_unchanged!(
    Amo,
    DeviceChoice,
    ExtensionId,
    Job,
    Offers,
    Reach,
    Arena,
    Sharing,
    Strided
);

impl Cross for &[u8] {
    type Abi = RawSpan;

    fn into_abi(self) -> RawSpan {
        RawSpan {
            address: self.as_ptr().cast_mut(),
            len: self.len(),
        }
    }

    unsafe fn from_abi(abi: RawSpan) -> Self {
        // SAFETY: the parts are a slice's, which the caller keeps alive.
        unsafe { std::slice::from_raw_parts(abi.address, abi.len) }
    }
}

impl Cross for &str {
    type Abi = RawSpan;

    fn into_abi(self) -> RawSpan {
        self.as_bytes().into_abi()
    }

    unsafe fn from_abi(abi: RawSpan) -> Self {
        // SAFETY: the bytes are a string's, which the caller keeps alive.
        unsafe { std::str::from_utf8_unchecked(Cross::from_abi(abi)) }
    }
}

impl Cross for String {
    type Abi = RString;

    fn into_abi(self) -> RString {
        self.into()
    }

    unsafe fn from_abi(abi: RString) -> Self {
        abi.into()
    }
}

impl<T: Cross> Cross for Vec<T> {
    type Abi = RVec<T::Abi>;

    fn into_abi(self) -> Self::Abi {
        self.into_iter().map(T::into_abi).collect()
    }

    unsafe fn from_abi(abi: Self::Abi) -> Self {
        abi.into_iter()
            // SAFETY: the caller's promise covers each element.
            .map(|element| unsafe { T::from_abi(element) })
            .collect()
    }
}

impl<T: Cross> Cross for Option<T> {
    type Abi = ROption<T::Abi>;

    fn into_abi(self) -> Self::Abi {
        self.map(T::into_abi).into()
    }

    unsafe fn from_abi(abi: Self::Abi) -> Self {
        // SAFETY: the caller's promise covers the content.
        abi.into_option().map(|some| unsafe { T::from_abi(some) })
    }
}

impl<T: Cross> Cross for Result<T> {
    type Abi = Reply<T::Abi>;

    fn into_abi(self) -> Self::Abi {
        let raw = |error: Error| RawError {
            kind: error.kind(),
            message: error.to_string().into(),
        };
        self.map(T::into_abi).map_err(raw).into()
    }

    unsafe fn from_abi(abi: Self::Abi) -> Self {
        match abi.into_result() {
            // SAFETY: the caller's promise covers the content.
            Ok(value) => Ok(unsafe { T::from_abi(value) }),
            Err(error) => Err(Error::new(error.kind, error.message)),
        }
    }
}

/// Runs a call that came from another library. A panic becomes its error.
pub fn answer<T: Cross>(call: impl FnOnce() -> Result<T>) -> Reply<T::Abi> {
    catch_panic(call).into_abi()
}

/// Hands `object` to another library, which will call it through `table`.
pub fn lend<T: ?Sized, Table>(object: Arc<T>, table: &'static Table) -> Object<Table> {
    unsafe extern "C" fn release<T: ?Sized>(pointer: *const c_void) {
        // SAFETY: `lend` boxed this type, and the holder releases it once.
        let object = unsafe { Box::from_raw(pointer.cast::<Arc<T>>().cast_mut()) };
        // The panic hook has reported a failing `Drop`; there is no caller to tell.
        let _ = catch_unwind(AssertUnwindSafe(|| drop(object)));
    }
    Object {
        pointer: Box::into_raw(Box::new(object)).cast(),
        table,
        release: release::<T>,
    }
}

/// The object behind a call's receiver.
///
/// # Safety
/// `this` belongs to an unreleased object that [`lend`] made from an `Arc<T>`.
pub unsafe fn receiver<T: ?Sized>(this: This<'_>) -> &T {
    // SAFETY: as the caller promises.
    unsafe { &*this.pointer.cast::<Arc<T>>() }
}

/// Another library's object.
#[repr(transparent)]
pub struct Proxy<Table: 'static>(Object<Table>);

// SAFETY: only objects whose trait requires `Send + Sync` are lent.
unsafe impl<Table> Send for Proxy<Table> {}
// SAFETY: as above.
unsafe impl<Table> Sync for Proxy<Table> {}

impl<Table> Proxy<Table> {
    /// # Safety
    /// `object` came from [`lend`], in this library or another.
    pub unsafe fn new(object: Object<Table>) -> Self {
        Self(object)
    }

    pub fn table(&self) -> &'static Table {
        self.0.table
    }

    pub fn this(&self) -> This<'_> {
        This {
            pointer: self.0.pointer,
            borrow: PhantomData,
        }
    }
}

impl<Table> Drop for Proxy<Table> {
    fn drop(&mut self) {
        // SAFETY: the proxy owns the object and is dropped once.
        unsafe { (self.0.release)(self.0.pointer) }
    }
}

/// Declares a trait that works across libraries through the given table, with an `extension`
/// method added. A method ends in `;` or in its default body.
macro_rules! interface {
    (
        $(#[$doc:meta])*
        pub $(unsafe $(@$vouches:tt)?)? trait $name:ident through $table:ident { $($methods:tt)* }
    ) => {
        $crate::bridge::interface! {
            @complete $(#[$doc])* [$(unsafe $($vouches)?)?] $name $table {
                $($methods)*

                /// Offers an ability beyond this trait: see [`Extension`](crate::Extension).
                fn extension(&self, id: $crate::ExtensionId) -> Result<Option<$crate::Handle<'_>>> {
                    Ok(None)
                }
            }
        }
    };
    (
        @complete $(#[$doc:meta])* [$($unsafety:tt)?] $name:ident $table:ident {$(
            $(#[$method_doc:meta])*
            $(unsafe $(@$keeps:tt)?)? fn $method:ident(&$this:ident $(, $arg:ident: $type:ty)*) -> Result<$output:ty> $body:tt
        )*}
    ) => {
        $(#[$doc])*
        #[allow(unused_variables, reason = "default bodies ignore their arguments")]
        pub $($unsafety)? trait $name: Send + Sync {$(
            $(#[$method_doc])*
            $(unsafe $($keeps)?)? fn $method(&$this $(, $arg: $type)*) -> $crate::Result<$output> $body
        )*}

        const _: () = {
            use oxshmem_abi::{Object, Reply, This, $table};
            use std::sync::Arc;
            use $crate::bridge::{Cross, Proxy, answer, lend, receiver};

            $(unsafe extern "C" fn $method(
                this: This<'_> $(, $arg: <$type as Cross>::Abi)*
            ) -> Reply<<$output as Cross>::Abi> {
                // SAFETY: only a proxy of an object lent with this table calls it, with converted
                // arguments that it keeps alive for the call.
                answer(|| unsafe { receiver::<dyn $name>(this).$method($(Cross::from_abi($arg)),*) })
            })*

            static TABLE: $table = $table { $($method),* };

            // SAFETY: it passes every call on to an implementation of the same trait.
            $($unsafety)? impl $name for Proxy<$table> {$(
                $(unsafe $($keeps)?)? fn $method(&self $(, $arg: $type)*) -> $crate::Result<$output> {
                    $(let $arg = $arg.into_abi();)*
                    // SAFETY: the table is the object's own, and its reply borrows from the object
                    // at most.
                    unsafe { Cross::from_abi((self.table().$method)(self.this() $(, $arg)*)) }
                }
            )*}

            impl Cross for Arc<dyn $name> {
                type Abi = Object<$table>;

                fn into_abi(self) -> Self::Abi {
                    lend(self, &TABLE)
                }

                unsafe fn from_abi(abi: Self::Abi) -> Self {
                    // SAFETY: `into_abi` lent it.
                    Arc::new(unsafe { Proxy::new(abi) })
                }
            }
        };
    };
}

pub(crate) use interface;
