//! Other libraries' arrays and ours, as DLPack and the buffer protocol describe them.

use std::ffi::{CStr, c_void};
use std::mem::MaybeUninit;
use std::{ptr, slice};

use pyo3::exceptions::PyBufferError;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyMemoryView;

const PLAIN: &CStr = c"dltensor";
const VERSIONED: &CStr = c"dltensor_versioned";
const READ_ONLY: u64 = 1;

/// `DLTensor`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Tensor {
    data: usize,
    /// Its type and its ordinal.
    device: [i32; 2],
    ndim: i32,
    code: u8,
    bits: u8,
    lanes: u16,
    shape: *const i64,
    strides: *const i64,
    byte_offset: u64,
}

/// `DLManagedTensor`.
#[repr(C)]
struct Plain {
    tensor: Tensor,
    manager: *mut Export,
    deleter: unsafe extern "C" fn(*mut Plain),
}

/// `DLManagedTensorVersioned`.
#[repr(C)]
struct Versioned {
    version: [u32; 2],
    manager: *mut Export,
    deleter: unsafe extern "C" fn(*mut Versioned),
    flags: u64,
    tensor: Tensor,
}

/// A capsule has one of the two forms.
struct Export {
    plain: Plain,
    versioned: Versioned,
    /// The shape and then the strides.
    _sizes: Vec<i64>,
    _owner: Py<PyAny>,
}

/// # Safety
/// It came from [`export`], and is not used again.
unsafe fn release(export: *mut Export) {
    // SAFETY: as the caller promises.
    let export = unsafe { Box::from_raw(export) };
    Python::try_attach(|_| drop(export));
}

unsafe extern "C" fn delete_plain(it: *mut Plain) {
    // SAFETY: DLPack's consumer calls it once, with what it was given.
    unsafe { release((*it).manager) }
}

unsafe extern "C" fn delete_versioned(it: *mut Versioned) {
    // SAFETY: as above.
    unsafe { release((*it).manager) }
}

/// # Safety
/// `object` is alive, and the thread is attached.
unsafe fn pointer<T>(object: *mut ffi::PyObject, name: &CStr) -> Option<*mut T> {
    // SAFETY: as the caller promises.
    unsafe {
        (ffi::PyCapsule_IsValid(object, name.as_ptr()) != 0)
            .then(|| ffi::PyCapsule_GetPointer(object, name.as_ptr()).cast())
    }
}

/// A consumer renames the capsule, and then calls the deleter itself.
unsafe extern "C" fn destroy_capsule(capsule: *mut ffi::PyObject) {
    // SAFETY: Python passes one of our capsules.
    unsafe {
        pointer(capsule, PLAIN).inspect(|&it| delete_plain(it));
        pointer(capsule, VERSIONED).inspect(|&it| delete_versioned(it));
    }
}

fn dense_strides(shape: &[i64]) -> Vec<i64> {
    Vec::from_iter((1..=shape.len()).map(|from| shape[from..].iter().product()))
}

/// A capsule for a dense array, which keeps `owner`.
#[pyfunction]
pub fn export(
    owner: Bound<'_, PyAny>,
    data: usize,
    shape: Vec<i64>,
    dtype: (u8, u8),
    device: [i32; 2],
    is_versioned: bool,
) -> PyResult<Bound<'_, PyAny>> {
    let (py, ndim, sizes) = (
        owner.py(),
        shape.len(),
        [&shape[..], &dense_strides(&shape)].concat(),
    );
    let (shape, strides, manager) = (sizes.as_ptr(), sizes[ndim..].as_ptr(), ptr::null_mut());
    let (code, bits) = dtype;
    let tensor = Tensor {
        data,
        device,
        ndim: ndim as i32,
        code,
        bits,
        lanes: 1,
        shape,
        strides,
        byte_offset: 0,
    };
    let export = Box::into_raw(Box::new(Export {
        plain: Plain {
            tensor,
            manager,
            deleter: delete_plain,
        },
        versioned: Versioned {
            version: [1, 0],
            manager,
            deleter: delete_versioned,
            flags: 0,
            tensor,
        },
        _sizes: sizes,
        _owner: owner.unbind(),
    }));
    // SAFETY: the export is ours until the capsule has it, and the names are static.
    unsafe {
        ((*export).plain.manager, (*export).versioned.manager) = (export, export);
        let (form, name): (*mut c_void, _) = match is_versioned {
            true => ((&raw mut (*export).versioned).cast(), VERSIONED),
            false => ((&raw mut (*export).plain).cast(), PLAIN),
        };
        Bound::from_owned_ptr_or_err(
            py,
            ffi::PyCapsule_New(form, name.as_ptr(), Some(destroy_capsule)),
        )
        .inspect_err(|_| release(export))
    }
}

/// The address, the length in bytes, the type's code and bits, and whether it is read-only.
type Description = (usize, usize, (u8, u8), bool);

/// Of a dense array, which lasts as long as its capsule.
#[pyfunction]
pub fn describe(capsule: &Bound<'_, PyAny>) -> PyResult<Description> {
    // SAFETY: a capsule of such a name holds that structure, whose version is read before the rest.
    unsafe {
        let versioned =
            pointer::<Versioned>(capsule.as_ptr(), VERSIONED).filter(|&it| (*it).version[0] == 1);
        let plain = || pointer::<Plain>(capsule.as_ptr(), PLAIN).map(|it| ((*it).tensor, 0));
        let Some((tensor, flags)) = versioned
            .map(|it| ((*it).tensor, (*it).flags))
            .or_else(plain)
        else {
            return Err(PyBufferError::new_err(
                "__dlpack__ gave no capsule of DLPack 0 or 1",
            ));
        };
        let sizes = |first: *const i64| {
            (!first.is_null()).then(|| slice::from_raw_parts(first, tensor.ndim as usize))
        };
        let shape = sizes(tensor.shape).unwrap_or_default();
        let (count, dense) = (shape.iter().product::<i64>() as usize, dense_strides(shape));
        let is_dense =
            |strides: &[i64]| (0..shape.len()).all(|at| shape[at] == 1 || strides[at] == dense[at]);
        if count > 0 && !sizes(tensor.strides).is_none_or(is_dense) {
            return Err(PyBufferError::new_err(
                "the array is not contiguous; pass a contiguous copy",
            ));
        }
        let len = (count * usize::from(tensor.bits) * usize::from(tensor.lanes)).div_ceil(8);
        Ok((
            tensor.data + tensor.byte_offset as usize,
            len,
            (tensor.code, tensor.bits),
            flags & READ_ONLY != 0,
        ))
    }
}

/// Of a contiguous view, which lasts as long as that does.
#[pyfunction]
pub fn address_of(view: &Bound<'_, PyMemoryView>) -> PyResult<usize> {
    let mut buffer = MaybeUninit::uninit();
    // SAFETY: the thread is attached, and the buffer is read and released only if it was filled in.
    unsafe {
        if ffi::PyObject_GetBuffer(
            view.as_ptr(),
            buffer.as_mut_ptr(),
            ffi::PyBUF_C_CONTIGUOUS | ffi::PyBUF_FORMAT,
        ) != 0
        {
            return Err(PyErr::fetch(view.py()));
        }
        let address = buffer.assume_init_ref().buf.expose_provenance();
        ffi::PyBuffer_Release(buffer.as_mut_ptr());
        Ok(address)
    }
}
