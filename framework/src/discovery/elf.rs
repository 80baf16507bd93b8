//! Looking into a plugin's file without `dlopen`, which dies of SIGBUS on a truncated one.

use std::fs::File;
use std::path::Path;

use object::elf::{self, FileHeader64};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader};
use object::{NativeEndian, ReadCache, ReadRef};

use super::manifest::{self, Parsed};

const SECTION: &[u8] = b".oxshmem.manifest\0";
const MAX_MANIFEST_BYTES: u64 = 1 << 20;

pub(crate) const NO_MANIFEST: &str = "it has no manifest, so it is not an oxshmem plugin";
const TRUNCATED: &str = "it is truncated or damaged";
const FOREIGN: &str = "it was built for another kind of machine";

/// The components of the plugin at `path`, which is `len` bytes long.
pub(crate) fn read_manifest(path: &Path, len: u64) -> Parsed {
    if len == 0 {
        return Err("it is empty".into());
    }
    let file = File::open(path).map_err(|error| format!("it cannot be read: {error}"))?;
    manifest::parse(manifest_section(&ReadCache::new(file), len)?)
}

fn manifest_section(file: &ReadCache<File>, len: u64) -> Result<&[u8], &'static str> {
    const ENDIAN: NativeEndian = NativeEndian {};
    let truncated = |_| TRUNCATED;

    if file.read_bytes_at(0, 4) != Ok(&elf::ELFMAG) {
        return Err("it is not a shared library");
    }
    let header: &FileHeader64<NativeEndian> = file.read_at(0).map_err(|()| TRUNCATED)?;
    let is_native = header.is_supported() && header.endian().is_ok();
    if !is_native || this_machine().is_some_and(|ours| ours != header.e_machine(ENDIAN)) {
        return Err(FOREIGN);
    }
    for segment in header.program_headers(ENDIAN, file).map_err(truncated)? {
        let (start, size) = segment.file_range(ENDIAN);
        if start.saturating_add(size) > len {
            return Err(TRUNCATED);
        }
    }
    let sections = header.section_headers(ENDIAN, file).map_err(truncated)?;
    // One read for all the names: `SectionTable` would make one for each.
    let names = header.shstrndx(ENDIAN, file).map_err(|_| NO_MANIFEST)?;
    let names = sections.get(names as usize).ok_or(TRUNCATED)?;
    let names = names.data(ENDIAN, file).map_err(truncated)?;
    let is_manifest = |at: u32| {
        names
            .get(at as usize..)
            .is_some_and(|n| n.starts_with(SECTION))
    };
    let section = sections.iter().find(|s| is_manifest(s.sh_name(ENDIAN)));
    let section = section.ok_or(NO_MANIFEST)?;
    if section.sh_size(ENDIAN) > MAX_MANIFEST_BYTES {
        return Err("its manifest is larger than the limit of 1 MiB");
    }
    section.data(ENDIAN, file).map_err(truncated)
}

/// On any other machine, `dlopen` is left to notice a foreign file.
fn this_machine() -> Option<elf::Machine> {
    match std::env::consts::ARCH {
        "x86_64" => Some(elf::EM_X86_64),
        "aarch64" => Some(elf::EM_AARCH64),
        "powerpc64" => Some(elf::EM_PPC64),
        "riscv64" => Some(elf::EM_RISCV),
        _ => None,
    }
}
