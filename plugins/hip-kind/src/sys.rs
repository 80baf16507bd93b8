//! HIP's library, opened at run time with the declarations of `hip-sys`.
//!
//! Linking to it would tie the plugin to one major release, and keep it from loading on NVIDIA's
//! platform. Only calls that ROCm 5 and 6 have alike are used.

use std::ffi::{CStr, OsStr, c_char, c_int, c_uint, c_void};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{LazyLock, Once};

// The functions below hide those of the same names.
pub use hip_sys::hiprt::*;
use libloading::os::unix::Library;
use oxshmem_framework::{Error, Result, sanitizer};
use oxshmem_gpu_kind::{cannot_load, open_rocm};

type Pointer = *mut c_void;

static HIP: LazyLock<Result<Hip>> = LazyLock::new(Hip::open);
static HAS_ENDED: AtomicBool = AtomicBool::new(false);

/// HIP frees its devices in static destructors, and crashes if it is called after them. This handler
/// is registered after those, so it runs first.
pub fn stop_calls_at_exit() {
    extern "C" fn handler() {
        HAS_ENDED.store(true, Relaxed);
    }
    static ONCE: Once = Once::new();
    // SAFETY: the handler does not unwind, and a plugin is never closed.
    ONCE.call_once(|| unsafe {
        libc::atexit(handler);
    });
}

/// # Safety
/// `F` is the function's type.
pub unsafe fn function<F: Copy>(library: &'static Library, name: &str) -> Result<F> {
    // SAFETY: the caller's promise.
    let found = unsafe { library.get::<F>(name) };
    Ok(*found.map_err(|error| cannot_load("HIP 5.2 or later", &error))?)
}

macro_rules! functions {
    ($($name:ident($($argument:ident: $parameter:ty),*);)*) => {
        #[allow(non_snake_case)]
        pub struct Hip {
            $($name: unsafe extern "C" fn($($parameter),*) -> c_int,)*
            describe: [unsafe extern "C" fn(c_int) -> *const c_char; 2],
            library: &'static Library,
        }

        impl Hip {
            fn open() -> Result<Self> {
                let library = open_rocm("amdhip64")?;
                // SAFETY: the types are those of the header.
                unsafe {
                    let text = function(library, "hipGetErrorString")?;
                    Ok(Self {
                        $($name: function(library, stringify!($name))?,)*
                        describe: [text, function(library, "hipGetErrorName")?],
                        library,
                    })
                }
            }
        }

        // Holds each declaration against `hip-sys`, and links to nothing.
        $(const _: unsafe extern "C" fn($($parameter),*) -> hipError_t = hip_sys::hiprt::$name;)*

        $(
            /// The status is an integer, since later releases have some that `hipError_t` lacks.
            #[allow(non_snake_case, clippy::too_many_arguments)]
            pub unsafe fn $name($($argument: $parameter),*) -> c_int {
                match &*HIP {
                    // SAFETY: the caller keeps to what HIP asks for this function.
                    Ok(hip) if !HAS_ENDED.load(Relaxed) => unsafe { (hip.$name)($($argument),*) },
                    _ => hipError_t::hipErrorDeinitialized as c_int,
                }
            }
        )*
    };
}

functions! {
    hipInit(flags: c_uint);
    hipRuntimeGetVersion(version: *mut c_int);
    hipGetLastError();
    hipGetDeviceCount(count: *mut c_int);
    hipDeviceGetName(name: *mut c_char, len: c_int, device: hipDevice_t);
    hipDeviceGetAttribute(value: *mut c_int, which: hipDeviceAttribute_t, device: c_int);
    hipDeviceGetPCIBusId(bus: *mut c_char, len: c_int, device: c_int);
    hipDeviceGetByPCIBusId(device: *mut c_int, bus: *const c_char);
    hipDeviceGetP2PAttribute(value: *mut c_int, which: hipDeviceP2PAttr, from: c_int, to: c_int);
    hipGetDevice(device: *mut c_int);
    hipSetDevice(device: c_int);
    hipThreadExchangeStreamCaptureMode(mode: *mut hipStreamCaptureMode);
    hipMalloc(memory: *mut Pointer, len: usize);
    hipExtMallocWithFlags(memory: *mut Pointer, len: usize, flags: c_uint);
    hipFree(memory: Pointer);
    hipHostMalloc(memory: *mut Pointer, len: usize, flags: c_uint);
    hipHostFree(memory: Pointer);
    hipHostRegister(memory: Pointer, len: usize, flags: c_uint);
    hipHostUnregister(memory: Pointer);
    hipPointerGetAttributes(answer: *mut hipPointerAttribute_t, memory: *const c_void);
    hipMemGetAddressRange(base: *mut Pointer, len: *mut usize, memory: Pointer);
    hipIpcGetMemHandle(handle: *mut hipIpcMemHandle_t, memory: Pointer);
    hipIpcOpenMemHandle(memory: *mut Pointer, handle: hipIpcMemHandle_t, flags: c_uint);
    hipIpcCloseMemHandle(memory: Pointer);
    hipDeviceGetStreamPriorityRange(least: *mut c_int, greatest: *mut c_int);
    hipStreamCreateWithPriority(stream: *mut hipStream_t, flags: c_uint, priority: c_int);
    hipStreamDestroy(stream: hipStream_t);
    hipMemcpyAsync(
        to: Pointer, from: *const c_void, len: usize, kind: hipMemcpyKind, stream: hipStream_t
    );
    hipMemsetAsync(to: Pointer, byte: c_int, len: usize, stream: hipStream_t);
    hipStreamWriteValue32(stream: hipStream_t, to: Pointer, value: u32, flags: c_uint);
    hipStreamWriteValue64(stream: hipStream_t, to: Pointer, value: u64, flags: c_uint);
    hipEventCreateWithFlags(event: *mut hipEvent_t, flags: c_uint);
    hipEventDestroy(event: hipEvent_t);
    hipEventRecord(event: hipEvent_t, stream: hipStream_t);
    hipEventSynchronize(event: hipEvent_t);
    hipModuleLoadData(module: *mut hipModule_t, code: *const c_void);
    hipModuleUnload(module: hipModule_t);
    hipModuleGetFunction(kernel: *mut hipFunction_t, module: hipModule_t, name: *const c_char);
    hipModuleLaunchKernel(
        kernel: hipFunction_t, grid_x: c_uint, grid_y: c_uint, grid_z: c_uint, x: c_uint, y: c_uint,
        z: c_uint, shared: c_uint, stream: hipStream_t, values: *mut Pointer, extra: *mut Pointer
    );
}

/// Opens HIP, or says why that cannot be done.
pub fn hip() -> Result<&'static Hip> {
    HIP.as_ref().map_err(Error::clone)
}

/// From ROCm 7 it is a library of its own, to which the program's RUNPATH may be all that leads.
pub fn open_hiprtc() -> Result<&'static Library> {
    let (hip, mut place) = (hip()?, MaybeUninit::uninit());
    // SAFETY: the symbol is not used.
    if unsafe { hip.library.get::<Pointer>("hiprtcCreateProgram") }.is_ok() {
        return Ok(hip.library);
    }
    // SAFETY: on success the name is that of a library which stays open, and ROCm's constructors may
    // run at any time.
    let beside = unsafe {
        (libc::dladdr(hip.hipInit as *const c_void, place.as_mut_ptr()) != 0)
            .then(|| CStr::from_ptr(place.assume_init().dli_fname))
            .and_then(|own| {
                let own = Path::new(OsStr::from_bytes(own.to_bytes()));
                let name = own.file_name()?.to_str()?.replace("amdhip64", "hiprtc");
                Library::new(own.with_file_name(name)).ok()
            })
    };
    beside.map_or_else(
        || open_rocm("hiprtc"),
        |library| Ok(sanitizer::keep(library)),
    )
}

pub fn check(function: &str, status: c_int) -> Result<()> {
    if status == hipError_t::hipSuccess as c_int {
        return Ok(());
    }
    if HAS_ENDED.load(Relaxed) {
        return Err(Error::failed(format_args!(
            "{function}: HIP has ended, since the process is exiting: finish with the GPU before \
             that, or register the exit handler after the first hip kind is created"
        )));
    }
    forget_error();
    // SAFETY: both give a static string for any status.
    let [text, name] =
        (hip()?.describe).map(|it| unsafe { CStr::from_ptr(it(status)) }.to_string_lossy());
    Err(Error::failed(format_args!("{function}: {text} ({name})")))
}

/// Otherwise the program's next `hipGetLastError` would report an error of ours.
pub fn forget_error() {
    // SAFETY: it has no preconditions.
    unsafe { hipGetLastError() };
}
