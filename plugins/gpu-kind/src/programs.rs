//! The programs that other components have had a device load, and their kernels.

use std::ffi::CString;

use oxshmem_framework::{Error, Result};

use crate::{Gpu, Program};

/// It is dropped with its device current. Failures are kept too, since loading can take seconds.
#[derive(Default)]
pub struct Programs {
    /// By the address of their source.
    loaded: Vec<(usize, Result<Box<dyn Program>>)>,
    kernels: Vec<(String, Result<Kernel>)>,
}

#[derive(Clone, Copy)]
pub struct Kernel {
    /// The vendor's.
    pub handle: usize,
    pub multiprocessors: u32,
}

impl Programs {
    pub fn find(&self, name: &str) -> Option<Result<Kernel>> {
        let known = self.kernels.iter().find(|it| it.0 == name);
        known.map(|it| it.1.clone())
    }

    /// The device is current.
    pub fn load(&mut self, gpu: &dyn Gpu, name: &str, source: &[u8]) -> Result<Kernel> {
        let key = source.as_ptr().addr();
        let index = self.loaded.iter().position(|it| it.0 == key);
        let index = index.unwrap_or_else(|| {
            let program = match source.last() {
                Some(0) => gpu.load_program(source),
                _ => Err(Error::failed("a program's source does not end in a null")),
            };
            self.loaded.push((key, program));
            self.loaded.len() - 1
        });
        let program = self.loaded[index].1.as_ref().map_err(Error::clone);
        let kernel = program.and_then(|program| {
            Ok(Kernel {
                handle: program.kernel(&CString::new(name).map_err(Error::failed)?)?,
                multiprocessors: gpu.multiprocessors()?,
            })
        });
        self.kernels.push((name.into(), kernel.clone()));
        kernel
    }
}
