//! HIP's library, opened at run time with the declarations of `hip-sys`.
//!
//! Linking to it would tie the plugin to one major release, and keep it from loading on NVIDIA's
//! platform. Only calls that ROCm 5 and 6 have alike are used.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::sync::OnceLock;

use hip_sys::hiprt::{self, *};
use libloading::Library;
use libloading::os::unix::{self, RTLD_LAZY};
use oxshmem_framework::{Error, Result};
use oxshmem_gpu_kind::cannot_load;

/// glibc's and musl's. It finds a library only if the process has it already.
const RTLD_NOLOAD: c_int = 4;

type Pointer = *mut c_void;

/// Opens the release of a ROCm library that the program uses, or else the default or the newest.
pub fn open(stem: &str) -> Result<Library> {
    let names = ["", ".7", ".6", ".5"].map(|major| format!("lib{stem}.so{major}"));
    // SAFETY: ROCm's constructors may run at any time.
    let open = |name: &String, flags| unsafe { unix::Library::open(Some(name), flags) };
    let mut releases = names[1..].iter();
    let in_use = releases.find_map(|name| open(name, RTLD_LAZY | RTLD_NOLOAD).ok());
    let found = in_use.or_else(|| names.iter().find_map(|name| open(name, RTLD_LAZY).ok()));
    let library = found.map_or_else(|| open(&names[0], RTLD_LAZY), Ok);
    Ok(library.map_err(|error| cannot_load("HIP", &error))?.into())
}

/// # Safety
/// `F` is the function's type, and the library stays open while it is used.
pub unsafe fn function<F: Copy>(library: &Library, name: &str) -> Result<F> {
    // SAFETY: the caller's promise.
    let found = unsafe { library.get::<F>(name) };
    Ok(*found.map_err(|error| cannot_load("HIP 5 or later", &error))?)
}

macro_rules! functions {
    ($($name:ident($($parameter:ty),*);)*) => {
        /// Statuses are integers here, since later releases have some that `hipError_t` lacks.
        #[allow(non_snake_case)]
        pub struct Hip {
            $(pub $name: unsafe extern "C" fn($($parameter),*) -> c_int,)*
            error_name: unsafe extern "C" fn(c_int) -> *const c_char,
            error_text: unsafe extern "C" fn(c_int) -> *const c_char,
            pub library: Library,
        }

        // Holds each declaration against `hip-sys`, and links to nothing.
        $(const _: unsafe extern "C" fn($($parameter),*) -> hipError_t = hiprt::$name;)*

        impl Hip {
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
    hipInit(c_uint);
    hipRuntimeGetVersion(*mut c_int);
    hipGetLastError();
    hipGetDeviceCount(*mut c_int);
    hipDeviceGetName(*mut c_char, c_int, hipDevice_t);
    hipDeviceGetPCIBusId(*mut c_char, c_int, c_int);
    hipDeviceGetByPCIBusId(*mut c_int, *const c_char);
    hipDeviceGetP2PAttribute(*mut c_int, hipDeviceP2PAttr, c_int, c_int);
    hipGetDevice(*mut c_int);
    hipSetDevice(c_int);
    hipMalloc(*mut Pointer, usize);
    hipFree(Pointer);
    hipHostMalloc(*mut Pointer, usize, c_uint);
    hipHostFree(Pointer);
    hipHostRegister(Pointer, usize, c_uint);
    hipHostUnregister(Pointer);
    hipPointerGetAttributes(*mut hipPointerAttribute_t, *const c_void);
    hipMemGetAddressRange(*mut Pointer, *mut usize, Pointer);
    hipIpcGetMemHandle(*mut hipIpcMemHandle_t, Pointer);
    hipIpcOpenMemHandle(*mut Pointer, hipIpcMemHandle_t, c_uint);
    hipIpcCloseMemHandle(Pointer);
    hipStreamCreateWithFlags(*mut hipStream_t, c_uint);
    hipStreamDestroy(hipStream_t);
    hipStreamSynchronize(hipStream_t);
    hipMemcpyAsync(Pointer, *const c_void, usize, hipMemcpyKind, hipStream_t);
    hipMemsetAsync(Pointer, c_int, usize, hipStream_t);
    hipStreamWriteValue32(hipStream_t, Pointer, u32, c_uint);
    hipStreamWriteValue64(hipStream_t, Pointer, u64, c_uint);
    hipEventCreateWithFlags(*mut hipEvent_t, c_uint);
    hipEventDestroy(hipEvent_t);
    hipEventRecord(hipEvent_t, hipStream_t);
    hipEventSynchronize(hipEvent_t);
    hipModuleLoadData(*mut hipModule_t, *const c_void);
    hipModuleUnload(hipModule_t);
    hipModuleGetFunction(*mut hipFunction_t, hipModule_t, *const c_char);
    hipModuleLaunchKernel(
        hipFunction_t, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, hipStream_t,
        *mut Pointer, *mut Pointer
    );
}

impl Hip {
    pub fn load() -> Result<&'static Self> {
        static HIP: OnceLock<Result<Hip>> = OnceLock::new();
        HIP.get_or_init(Self::open).as_ref().map_err(Error::clone)
    }

    pub fn check(&self, function: &str, status: c_int) -> Result<()> {
        if status == hipError_t::hipSuccess as c_int {
            return Ok(());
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
        unsafe { (self.hipGetLastError)() };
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
