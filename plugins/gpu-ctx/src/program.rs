//! The source of `kernels/kernels.cu`, in each language that a device may ask for.

use std::sync::LazyLock;

use oxshmem_framework::{Error, Language, Result};

/// It ends in a null.
pub fn source(language: Language) -> Result<&'static [u8]> {
    static PTX: LazyLock<String> = LazyLock::new(|| {
        let packed = include_bytes!("../kernels/kernels.ptx.z");
        let ptx = miniz_oxide::inflate::decompress_to_vec_zlib(packed);
        String::from_utf8_lossy(&ptx.expect("xtask has packed it")).into_owned() + "\0"
    });
    static PTX_90: LazyLock<String> = LazyLock::new(|| {
        let ptx = PTX.replace(".version 6.3", ".version 7.8");
        ptx.replace(".target sm_70", ".target sm_90")
            .replace("//90 ", "")
    });
    static HIP: LazyLock<String> = LazyLock::new(|| {
        let lines = HIP_FILES.iter().flat_map(|file| file.split_inclusive('\n'));
        String::from_iter(
            lines
                .filter(|line| !line.starts_with("#include"))
                .chain(["\0"]),
        )
    });
    match language {
        Language::PTX => Ok(PTX.as_bytes()),
        Language::PTX_90 => Ok(PTX_90.as_bytes()),
        Language::HIP => Ok(HIP.as_bytes()),
        _ => Err(Error::unsupported(
            "there are no kernels for this class of device",
        )),
    }
}

macro_rules! headers {
    ($($name:literal),*) => {
        &[
            include_str!("../kernels/hiprtc.h"),
            $(include_str!(concat!("../../../runtime/include/oxshmem/", $name, ".h")),)*
            include_str!("../kernels/grid.h"),
            include_str!("../kernels/kernels.cu"),
        ]
    };
}

/// Each comes after those that it includes.
const HIP_FILES: &[&str] = headers!(
    "constants",
    "gpu/handle",
    "gpu/task",
    "gpu/vendor",
    "gpu/layout",
    "gpu/backoff",
    "gpu/group",
    "gpu/peers",
    "gpu/queue",
    "gpu/rma",
    "gpu/order",
    "gpu/strided",
    "gpu/watch",
    "gpu/team",
    "gpu/combine",
    "gpu/share",
    "gpu/inbox",
    "gpu/collectives"
);
