//! Level Zero's results as text. The library has no call for that.

use oxshmem_framework::{Error, Result};

macro_rules! names {
    ($result:expr; $($name:ident)*) => {
        match $result {
            $(level_zero_sys::$name => stringify!($name).into(),)*
            other => format!("result {other:#x}"),
        }
    };
}

pub fn check(function: &str, result: level_zero_sys::ze_result_t) -> Result<()> {
    if result == level_zero_sys::ZE_RESULT_SUCCESS {
        return Ok(());
    }
    let name: String = names! {
        result;
        ZE_RESULT_NOT_READY
        ZE_RESULT_ERROR_DEVICE_LOST
        ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY
        ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY
        ZE_RESULT_ERROR_MODULE_BUILD_FAILURE
        ZE_RESULT_ERROR_MODULE_LINK_FAILURE
        ZE_RESULT_ERROR_DEVICE_REQUIRES_RESET
        ZE_RESULT_ERROR_INSUFFICIENT_PERMISSIONS
        ZE_RESULT_ERROR_NOT_AVAILABLE
        ZE_RESULT_ERROR_DEPENDENCY_UNAVAILABLE
        ZE_RESULT_ERROR_UNINITIALIZED
        ZE_RESULT_ERROR_UNSUPPORTED_VERSION
        ZE_RESULT_ERROR_UNSUPPORTED_FEATURE
        ZE_RESULT_ERROR_INVALID_ARGUMENT
        ZE_RESULT_ERROR_INVALID_NULL_HANDLE
        ZE_RESULT_ERROR_HANDLE_OBJECT_IN_USE
        ZE_RESULT_ERROR_INVALID_NULL_POINTER
        ZE_RESULT_ERROR_INVALID_SIZE
        ZE_RESULT_ERROR_UNSUPPORTED_SIZE
        ZE_RESULT_ERROR_UNSUPPORTED_ALIGNMENT
        ZE_RESULT_ERROR_INVALID_SYNCHRONIZATION_OBJECT
        ZE_RESULT_ERROR_INVALID_ENUMERATION
        ZE_RESULT_ERROR_UNSUPPORTED_ENUMERATION
        ZE_RESULT_ERROR_INVALID_KERNEL_NAME
        ZE_RESULT_ERROR_INVALID_COMMAND_LIST_TYPE
        ZE_RESULT_ERROR_OVERLAPPING_REGIONS
        ZE_RESULT_ERROR_UNKNOWN
    };
    Err(Error::failed(format_args!("{function}: {name}")))
}
