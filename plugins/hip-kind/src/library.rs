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
use std::sync::{Once, OnceLock};

use hip_sys::hiprt::{self, *};
use libc::RTLD_NOLOAD;
use libloading::Library;
use libloading::os::unix::{self, RTLD_LAZY};
use oxshmem_framework::{Error, Result};
use oxshmem_gpu_kind::cannot_load;

type Pointer = *mut c_void;

/// Opens the release of a ROCm library that the program uses, or else the default or the newest.
fn open(stem: &str) -> Result<Library> {
    let names = ["", ".7", ".6", ".5"].map(|major| format!("lib{stem}.so{major}"));
    // SAFETY: ROCm's constructors may run at any time.
    let open = |name: &String, flags| unsafe { unix::Library::open(Some(name), flags) };
    let mut releases = names[1..].iter();
    let in_use = releases.find_map(|name| open(name, RTLD_LAZY | RTLD_NOLOAD).ok());
    let found = in_use.or_else(|| names.iter().find_map(|name| open(name, RTLD_LAZY).ok()));
    let library = found.map_or_else(|| open(&names[0], RTLD_LAZY), Ok);
    Ok(library.map_err(|error| cannot_load("HIP", &error))?.into())
}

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
/// `F` is the function's type, and the library stays open while it is used.
pub unsafe fn function<F: Copy>(library: &Library, name: &str) -> Result<F> {
    // SAFETY: the caller's promise.
    let found = unsafe { library.get::<F>(name) };
    Ok(*found.map_err(|error| cannot_load("HIP 5.2 or later", &error))?)
}

macro_rules! functions {
    ($($name:ident($($argument:ident: $parameter:ty),*);)*) => {
        /// Statuses are integers here, since later releases have some that `hipError_t` lacks.
        #[allow(non_snake_case)]
        pub struct Hip {
            $($name: unsafe extern "C" fn($($parameter),*) -> c_int,)*
            error_name: unsafe extern "C" fn(c_int) -> *const c_char,
            error_text: unsafe extern "C" fn(c_int) -> *const c_char,
            pub library: Library,
        }

        // Holds each declaration against `hip-sys`, and links to nothing.
        $(const _: unsafe extern "C" fn($($parameter),*) -> hipError_t = hiprt::$name;)*

        #[allow(non_snake_case, clippy::too_many_arguments)]
        impl Hip {
            $(pub unsafe fn $name(&self, $($argument: $parameter),*) -> c_int {
                match HAS_ENDED.load(Relaxed) {
                    true => hipError_t::hipErrorDeinitialized as c_int,
                    // SAFETY: the caller keeps to what HIP asks for this function.
                    false => unsafe { (self.$name)($($argument),*) },
                }
            })*

            fn open() -> Result<Self> {
                let library = open("amdhip64")?;
                // SAFETY: the types are those of the header, and the library is kept.
                unsafe {
                    Ok(Self {
                        $($name: function(&library, stringify!($name))?,)*
                        error_name: function(&library, "hipGetErrorName")?,
                        error_text: function(&library, "hipGetErrorString")?,
                        library,
                    })
                }
            }
        }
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

impl Hip {
    pub fn load() -> Result<&'static Self> {
        static HIP: OnceLock<Result<Hip>> = OnceLock::new();
        HIP.get_or_init(Self::open).as_ref().map_err(Error::clone)
    }

    /// Opens another library of this release. The program's RUNPATH may be all that leads there.
    pub fn open_sibling(&self, stem: &str) -> Result<Library> {
        let mut place = MaybeUninit::uninit();
        // SAFETY: on success the name is that of a library which stays open, and ROCm's constructors
        // may run at any time.
        let beside = unsafe {
            (libc::dladdr(self.hipInit as *const c_void, place.as_mut_ptr()) != 0)
                .then(|| CStr::from_ptr(place.assume_init().dli_fname))
                .and_then(|own| {
                    let own = Path::new(OsStr::from_bytes(own.to_bytes()));
                    let name = own.file_name()?.to_str()?.replace("amdhip64", stem);
                    Library::new(own.with_file_name(name)).ok()
                })
        };
        beside.map_or_else(|| open(stem), Ok)
    }

    pub fn check(&self, function: &str, status: c_int) -> Result<()> {
        if status == hipError_t::hipSuccess as c_int {
            return Ok(());
        }
        if HAS_ENDED.load(Relaxed) {
            return Err(Error::failed(format_args!(
                "{function}: HIP has ended, since the process is exiting: finish with the GPU before \
                 that, or register the exit handler after the first hip kind is created"
            )));
        }
        self.forget_error();
        // SAFETY: both give a static string for any status.
        let [text, name] = [self.error_text, self.error_name]
            .map(|describe| unsafe { CStr::from_ptr(describe(status)) }.to_string_lossy());
        Err(Error::failed(format_args!("{function}: {text} ({name})")))
    }

    /// Otherwise the program's next `hipGetLastError` would report an error of ours.
    pub fn forget_error(&self) {
        // SAFETY: it has no preconditions.
        unsafe { self.hipGetLastError() };
    }

    /// Whether `status` says only that HIP does not know an argument. That is then forgotten.
    pub fn is_invalid_value(&self, status: c_int) -> bool {
        let is_invalid = status == hipError_t::hipErrorInvalidValue as c_int;
        if is_invalid {
            self.forget_error();
        }
        is_invalid
    }
}
