//! Tells one executable from another, since only equal ones have their variables in common.

use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::FileExt;

use object::NativeEndian;
use object::elf::{ELF_NOTE_GNU, FileHeader64, NT_GNU_BUILD_ID};
use object::read::elf::NoteIterator;

use super::executable::Executable;

/// A hash of its build id, or else of all that is loaded from its file.
pub(super) fn of(executable: Executable) -> u64 {
    let mut hasher = DefaultHasher::new();
    for header in executable.segments(libc::PT_LOAD, 0) {
        (header.p_vaddr, header.p_memsz).hash(&mut hasher);
    }
    match executable.notes().find_map(build_id) {
        Some(id) => id.hash(&mut hasher),
        None => drop(hash_file(executable, &mut hasher)),
    }
    hasher.finish()
}

fn build_id((notes, align): (&[u8], u64)) -> Option<&[u8]> {
    let notes = NoteIterator::<FileHeader64<NativeEndian>>::new(NativeEndian, align, notes).ok()?;
    let mut notes = notes.map_while(Result::ok);
    notes
        .find(|note| note.name() == ELF_NOTE_GNU && note.n_type(NativeEndian) == NT_GNU_BUILD_ID)
        .map(|note| note.desc())
}

/// The copy in memory will not do: it is relocated, and may have a debugger's breakpoints.
fn hash_file(executable: Executable, hasher: &mut DefaultHasher) -> std::io::Result<()> {
    /// `strip` changes the file's header.
    const HEADER: u64 = size_of::<libc::Elf64_Ehdr>() as u64;
    let (file, mut buffer) = (File::open("/proc/self/exe")?, vec![0; 64 << 10]);
    for header in executable.segments(libc::PT_LOAD, 0) {
        let end = header.p_offset + header.p_filesz;
        for offset in (header.p_offset.max(HEADER)..end).step_by(buffer.len()) {
            let len = buffer.len().min((end - offset) as usize);
            file.read_exact_at(&mut buffer[..len], offset)?;
            hasher.write(&buffer[..len]);
        }
    }
    Ok(())
}
