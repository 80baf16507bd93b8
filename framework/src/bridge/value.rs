//! Gives arguments and results the forms that they have in the tables.
//!
//! The other side may be C, so whatever Rust would assume of a value is checked on its way in.

use std::ffi::c_void;
use std::mem::{self, MaybeUninit};
use std::{ptr, slice};

use bytemuck::CheckedBitPattern;
use oxshmem_abi::*;

use super::Owner;
use crate::{Error, Result};

/// A value with a form that two libraries agree on.
///
/// # Safety
/// Zero is a valid value of that form.
pub unsafe trait Cross: Sized {
    type Abi;

    fn into_abi(self) -> Self::Abi;

    /// # Safety
    /// `abi` is as the ABI says, and what it borrows outlives the result.
    unsafe fn from_abi(abi: Self::Abi) -> Result<Self>;

    /// The same, for what an object of `owner` returned.
    ///
    /// # Safety
    /// As for `from_abi`.
    #[inline]
    unsafe fn from_owner(abi: Self::Abi, _owner: Owner) -> Result<Self> {
        // SAFETY: the caller's promise.
        unsafe { Self::from_abi(abi) }
    }
}

/// Implements [`Cross`] from a type's form and its conversions to and from that.
macro_rules! cross {
    ($([$($generic:tt)*] $type:ty as $form:ty, |$value:ident| $into:expr, |$abi:ident| $from:expr;)*) => {$(
        // SAFETY: zero is valid for all of the ABI's types that a call returns.
        unsafe impl<$($generic)*> $crate::bridge::Cross for $type {
            type Abi = $form;

            #[inline]
            fn into_abi(self) -> $form {
                let $value = self;
                $into
            }

            #[inline]
            #[allow(unused_unsafe, reason = "some conversions need no promise")]
            unsafe fn from_abi($abi: $form) -> $crate::Result<Self> {
                // SAFETY: the caller promises that it is as the ABI says, and so valid and ours.
                Ok(unsafe { $from })
            }
        }
    )*};
}

pub(crate) use cross;

macro_rules! plain {
    ($($unchanged:ty),*; $($checked:ty),*) => {
        $(cross!([] $unchanged as Self, |value| value, |abi| abi;);)*
        $(cross!([] $checked as Checked<Self>, |value| MaybeUninit::new(value), |abi| check(abi)?;);)*
    };
}

plain! {
    u8, u32, i32, u64, usize, Arena, DeviceChoice, ExtensionId, Grid, Language, Operation, Place, Strided, Task;
    bool, Amo, ErrorKind, GroupFacts, Job, Offers, Reach, Sharing
}

macro_rules! borrowed {
    ($($item:ty),*) => {$(
        cross!([] &[$item] as Items<$item>, |all| Items { first: all.as_ptr(), len: all.len() },
            |abi| items(abi.first, abi.len););
    )*};
}

borrowed!(WordStore, Work);

cross! {
    [] &[u8] as RawSpan, |bytes| span(bytes), |abi| items(abi.address, abi.len);
    [] &str as RawSpan, |text| span(text.as_bytes()),
        |abi| str::from_utf8(Cross::from_abi(abi)?).map_err(|_| invalid("UTF-8 text"))?;
    [] String as List<u8>, |text| text.into_bytes().into_abi(),
        |abi| String::from_utf8_lossy(&Vec::from_abi(abi)?).into();
    [T: Cross] Vec<T> as List<T::Abi>, |all| list(all), |abi| take(abi)?;
}

// SAFETY: zero is `None`.
unsafe impl<T: Cross> Cross for Option<T> {
    type Abi = Maybe<T::Abi>;

    #[inline]
    fn into_abi(self) -> Self::Abi {
        Maybe {
            is_some: self.is_some().into(),
            value: or_zero(self),
        }
    }

    #[inline]
    unsafe fn from_abi(abi: Self::Abi) -> Result<Self> {
        // SAFETY: the caller's promise.
        unsafe { Self::from_owner(abi, None) }
    }

    #[inline]
    unsafe fn from_owner(abi: Self::Abi, owner: Owner) -> Result<Self> {
        // SAFETY: the caller's promise.
        (abi.is_some != 0)
            .then(|| unsafe { T::from_owner(abi.value, owner) })
            .transpose()
    }
}

/// # Safety
/// The fields of `value` are initialized.
#[inline]
unsafe fn check<T: CheckedBitPattern>(value: Checked<T>) -> Result<T> {
    // SAFETY: `Bits` has the layout of `T` and takes any bits, and they are tested before use.
    unsafe {
        let is_valid = T::is_valid_bit_pattern(&*value.as_ptr().cast());
        let value = is_valid.then(|| value.assume_init());
        value.ok_or_else(|| invalid(std::any::type_name::<T>()))
    }
}

#[cold]
fn invalid(type_name: &str) -> Error {
    let name = type_name.rsplit("::").next().unwrap_or_default();
    Error::failed(format_args!("a plugin passed a value that is no {name}"))
}

pub const fn span(bytes: &[u8]) -> RawSpan {
    let (address, len) = (bytes.as_ptr().cast_mut(), bytes.len());
    RawSpan { address, len }
}

/// # Safety
/// `len` is 0, or that many are at `first` for `'a`.
#[inline]
pub unsafe fn items<'a, T>(first: *const T, len: usize) -> &'a [T] {
    match len {
        0 => &[],
        // SAFETY: as the caller promises.
        _ => unsafe { slice::from_raw_parts(first, len) },
    }
}

fn list<T: Cross>(all: Vec<T>) -> List<T::Abi> {
    unsafe extern "C" fn release<T>(items: *mut c_void, len: usize) {
        let items = ptr::slice_from_raw_parts_mut(items.cast::<MaybeUninit<T>>(), len);
        // SAFETY: this is the box that was given away, and the receiver has taken its items.
        drop(unsafe { Box::from_raw(items) });
    }
    let items = Box::leak(all.into_iter().map(T::into_abi).collect::<Box<[_]>>());
    List {
        len: items.len(),
        items: items.as_mut_ptr(),
        release: Some(release::<T::Abi>),
    }
}

/// # Safety
/// As for [`Cross::from_abi`].
unsafe fn take<T: Cross>(list: List<T::Abi>) -> Result<Vec<T>> {
    // SAFETY: the list is ours, and each item is read once, before it is released.
    unsafe {
        let each = items(list.items, list.len).iter();
        let all = each.map(|item| T::from_abi(ptr::read(item))).collect();
        if let Some(release) = list.release {
            release(list.items.cast(), list.len);
        }
        all
    }
}

#[inline]
fn or_zero<T: Cross>(maybe: Option<T>) -> T::Abi {
    // SAFETY: `Cross` promises that zero is valid.
    maybe.map_or_else(|| unsafe { mem::zeroed() }, T::into_abi)
}

/// A [`Cross`], or a value that is passed by its address.
pub trait Argument: Sized {
    type Abi;

    /// # Safety
    /// The caller keeps `self` in place for the call, and then forgets it.
    unsafe fn pass(&self) -> Self::Abi;

    /// # Safety
    /// As for [`Cross::from_abi`].
    unsafe fn receive(abi: Self::Abi) -> Result<Self>;
}

impl<T: Cross> Argument for T {
    type Abi = T::Abi;

    #[inline]
    unsafe fn pass(&self) -> T::Abi {
        // SAFETY: the caller forgets the original.
        unsafe { ptr::read(self) }.into_abi()
    }

    #[inline]
    unsafe fn receive(abi: T::Abi) -> Result<T> {
        // SAFETY: the caller's promise.
        unsafe { T::from_abi(abi) }
    }
}

/// What a call gives if it succeeds: a [`Cross`], or nothing.
pub trait Output: Sized {
    type Reply;

    fn into_reply(result: Result<Self>) -> Self::Reply;

    /// # Safety
    /// As for [`Cross::from_abi`].
    unsafe fn from_reply(reply: Self::Reply, owner: Owner) -> Result<Self>;
}

impl Output for () {
    type Reply = Status;

    #[inline]
    fn into_reply(result: Result<()>) -> Status {
        result.map_or_else(give_error, |()| ptr::null_mut())
    }

    #[inline]
    unsafe fn from_reply(status: Status, _: Owner) -> Result<()> {
        // SAFETY: the caller's promise.
        let error = (!status.is_null()).then(|| unsafe { take_error(status) });
        error.map_or(Ok(()), Err)
    }
}

impl<T: Cross> Output for T {
    type Reply = Reply<T::Abi>;

    #[inline]
    fn into_reply(result: Result<T>) -> Self::Reply {
        let (error, value) = match result {
            Ok(value) => (ptr::null_mut(), value.into_abi()),
            Err(error) => (give_error(error), or_zero::<T>(None)),
        };
        Reply { error, value }
    }

    #[inline]
    unsafe fn from_reply(reply: Self::Reply, owner: Owner) -> Result<T> {
        // SAFETY: the caller's promise covers both parts.
        unsafe {
            <()>::from_reply(reply.error, owner).and_then(|()| T::from_owner(reply.value, owner))
        }
    }
}

#[cold]
fn give_error(error: Error) -> Status {
    unsafe extern "C" fn release(raw: Status) {
        // SAFETY: these are the boxes that were given away.
        unsafe {
            let RawSpan { address, len } = Box::from_raw(raw).message;
            drop(Box::from_raw(ptr::slice_from_raw_parts_mut(address, len)));
        }
    }
    let message = Box::leak(error.to_string().into_boxed_str().into_boxed_bytes());
    let (len, address) = (message.len(), message.as_mut_ptr());
    Box::into_raw(Box::new(RawError {
        kind: error.kind().into_abi(),
        message: RawSpan { address, len },
        release: Some(release),
    }))
}

/// # Safety
/// `raw` is an error that a call has given us.
#[cold]
unsafe fn take_error(raw: Status) -> Error {
    // SAFETY: it is valid until it is released.
    unsafe {
        let RawError {
            kind,
            message,
            release,
        } = raw.read();
        let message = String::from_utf8_lossy(items(message.address, message.len));
        let error = Error::new(check(kind).unwrap_or(ErrorKind::Failed), message);
        release.inspect(|release| release(raw));
        error
    }
}
