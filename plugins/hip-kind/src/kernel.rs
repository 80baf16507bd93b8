//! Compiles the atomic kernel with hiprtc, which `hip-sys` does not declare.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::{null, null_mut};

use oxshmem_framework::{Error, Result};
use oxshmem_gpu_kind::text_in;

use crate::library::{Hip, function};

const SOURCE: &str = concat!(include_str!("atomic.hip"), "\0");

type Program = *mut c_void;
type Text = *const c_char;
type Create =
    unsafe extern "C" fn(*mut Program, Text, Text, c_int, *const Text, *const Text) -> c_int;
type Compile = unsafe extern "C" fn(Program, c_int, *const Text) -> c_int;
type Measure = unsafe extern "C" fn(Program, *mut usize) -> c_int;
type Fetch = unsafe extern "C" fn(Program, *mut c_char) -> c_int;
type Destroy = unsafe extern "C" fn(*mut Program) -> c_int;
type Describe = unsafe extern "C" fn(c_int) -> Text;

/// The code object for the current device.
pub fn compile(hip: &Hip) -> Result<Vec<c_char>> {
    // SAFETY: the types are those of hiprtc.h, each buffer has the size that was asked for, and no
    // library is closed.
    unsafe {
        // From ROCm 7, only a library of its own has it.
        let rtc = match function::<Create>(&hip.library, "hiprtcCreateProgram") {
            Ok(_) => &hip.library,
            Err(_) => Box::leak(Box::new(
                hip.open_sibling("hiprtc").map_err(Error::unsupported)?,
            )),
        };
        let describe: Describe = function(rtc, "hiprtcGetErrorString")?;
        let destroy: Destroy = function(rtc, "hiprtcDestroyProgram")?;
        let check = |name: &str, status| match status {
            0 => Ok(()),
            _ => {
                let text = CStr::from_ptr(describe(status)).to_string_lossy();
                Err(Error::failed(format_args!("{name}: {text}")))
            }
        };
        macro_rules! rtc {
            ($name:expr, $type:ty, $($argument:expr),*) => {
                function::<$type>(rtc, $name).and_then(|call| check($name, call($($argument),*)))
            };
        }

        let (mut program, source, name) =
            (null_mut(), SOURCE.as_ptr().cast(), c"atomic.hip".as_ptr());
        rtc!(
            "hiprtcCreateProgram",
            Create,
            &mut program,
            source,
            name,
            0,
            null(),
            null()
        )?;
        let output = |name: &str| {
            let mut len = 0;
            rtc!(&format!("{name}Size"), Measure, program, &mut len)?;
            let mut bytes = vec![0; len + 1];
            rtc!(name, Fetch, program, bytes.as_mut_ptr()).map(|()| bytes)
        };
        let code = match rtc!("hiprtcCompileProgram", Compile, program, 0, null()) {
            Ok(()) => output("hiprtcGetCode"),
            Err(error) => {
                let log = text_in(&output("hiprtcGetProgramLog").unwrap_or_default());
                Err(Error::failed(format!("{error}\n{log}").trim_end()))
            }
        };
        destroy(&mut program);
        code
    }
}
