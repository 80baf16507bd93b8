//! The traits that components and the runtime implement for each other, and what their calls pass.

pub(crate) mod atomic;
pub(crate) mod call;
mod copy;
pub(crate) mod ctx;
pub(crate) mod device;
pub(crate) mod device_ctx;
pub(crate) mod extension;
pub(crate) mod host;
pub(crate) mod memkind;
pub(crate) mod memory;
pub(crate) mod scoll;
pub(crate) mod spml;
