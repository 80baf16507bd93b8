//! Compiles kernels with hiprtc, which `hip-sys` does not declare.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::null;

use oxshmem_framework::{Error, Result};
use oxshmem_gpu_kind::{answer, function, text_in};

use crate::library::open_hiprtc;

pub const ATOMIC: &str = concat!(include_str!("atomic.hip"), "\0");

type Program = *mut c_void;
type Text = *const c_char;

/// The code object for the current device. `source` ends in a null.
pub fn compile(source: &[u8]) -> Result<Vec<c_char>> {
    let rtc = open_hiprtc().map_err(Error::unsupported)?;
    // SAFETY: the types are those of hiprtc.h, and each buffer has the size that was asked for.
    unsafe {
        let describe: unsafe extern "C" fn(c_int) -> Text = function(rtc, "hiprtcGetErrorString")?;
        let check = |name: &str, status| match status {
            0 => Ok(()),
            _ => {
                let text = CStr::from_ptr(describe(status)).to_string_lossy();
                Err(Error::failed(format_args!("{name}: {text}")))
            }
        };
        macro_rules! rtc {
            ($name:expr, $($argument:expr => $type:ty),*) => {
                function::<unsafe extern "C" fn($($type),*) -> c_int>(rtc, $name)
                    .and_then(|call| check($name, call($($argument),*)))
            };
        }

        let (source, name) = (source.as_ptr().cast(), c"oxshmem.hip".as_ptr());
        let mut program = answer(|it| {
            rtc!("hiprtcCreateProgram", it => *mut Program, source => Text, name => Text,
                0 => c_int, null() => *const Text, null() => *const Text)
        })?;
        let output = |name: &str| {
            let len =
                answer(|it| rtc!(&format!("{name}Size"), program => Program, it => *mut usize))?;
            let mut bytes = vec![0; len + 1];
            rtc!(name, program => Program, bytes.as_mut_ptr() => *mut c_char).map(|()| bytes)
        };
        let compiled =
            rtc!("hiprtcCompileProgram", program => Program, 0 => c_int, null() => *const Text);
        let compiled = compiled.map_err(|error| {
            let log = text_in(&output("hiprtcGetProgramLog").unwrap_or_default());
            Error::failed(format!("{error}\n{log}").trim_end())
        });
        let code = compiled.and_then(|()| output("hiprtcGetCode"));
        let _ = rtc!("hiprtcDestroyProgram", &mut program => *mut Program);
        code
    }
}
