//! Turns return addresses into functions and source lines.

use std::collections::HashMap;
use std::fs::File;
use std::path::{Path, PathBuf};

use addr2line::gimli::{Dwarf, EndianSlice, NativeEndian};
use object::read::elf::ElfFile64;
use object::{Object, ObjectSection, ObjectSymbol, ReadCache};
use oxshmem::trace::is_library_frame;

type Elf = ElfFile64<'static, object::NativeEndian, &'static ReadCache<File>>;
type Lines = addr2line::Context<EndianSlice<'static, NativeEndian>>;

/// Where a call is in the program. Either part is empty if it is not known.
#[derive(Clone, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Place {
    pub function: String,
    /// `file:line`, or without debug information `object+offset`.
    pub location: String,
    /// The function's callers from the innermost, as in `send (a.c:9) < main (a.c:20)`.
    pub callers: String,
}

#[derive(Default)]
pub struct Symbols {
    objects: HashMap<PathBuf, Option<(Elf, Option<Lines>)>>,
    frames: HashMap<(PathBuf, u64), Vec<Frame>>,
}

/// A function and a location.
type Frame = (String, String);

impl Symbols {
    /// Of a call with these return addresses, from the innermost.
    pub fn place<'a>(&mut self, stack: impl Iterator<Item = (&'a Path, u64)>) -> Place {
        let is_system = |object: &Path| {
            object
                .file_name()
                .is_some_and(|it| it.as_encoded_bytes().starts_with(b"libc.so"))
        };
        let stack = stack
            .enumerate()
            .take_while(|(depth, (object, _))| *depth == 0 || !is_system(object));
        let mut frames = stack.flat_map(|(_, (object, address))| self.frames(object, address));
        let (function, location) = frames.next().unwrap_or_default();
        let callers =
            Vec::from_iter(frames.map(|(function, location)| format!("{function} ({location})")));
        Place {
            function,
            location,
            callers: callers.join(" < "),
        }
    }

    fn frames(&mut self, object: &Path, return_address: u64) -> Vec<Frame> {
        let Some(name) = object.file_name() else {
            return Vec::new();
        };
        let find = || {
            let call = return_address.saturating_sub(1);
            let opened = (self.objects.entry(object.into())).or_insert_with(|| open(object));
            let (elf, lines) = opened.as_ref().map(|it| (&it.0, it.1.as_ref())).unzip();
            let named = || {
                elf.and_then(|elf| symbol(elf, call))
                    .map(demangled)
                    .unwrap_or_default()
            };
            let found = lines
                .flatten()
                .and_then(|it| source(it, call))
                .unwrap_or_default();
            let mut frames = Vec::from_iter(
                found
                    .into_iter()
                    .map(|(function, line)| (function.unwrap_or_else(named), line)),
            );
            if frames.is_empty() {
                frames.push((named(), format!("{}+{call:#x}", name.display())));
            }
            frames
        };
        let known = self.frames.entry((object.into(), return_address));
        known.or_insert_with(find).clone()
    }
}

fn open(path: &Path) -> Option<(Elf, Option<Lines>)> {
    let file = &*Box::leak(Box::new(ReadCache::new(File::open(path).ok()?)));
    let elf = Elf::parse(file).ok()?;
    let dwarf = Dwarf::load(|section| {
        let data = elf.section_by_name(section.name()).map(|it| it.data());
        let data = data.transpose()?.unwrap_or_default();
        Ok::<_, object::Error>(EndianSlice::new(data, NativeEndian))
    });
    Some((elf, dwarf.ok().and_then(|it| Lines::from_dwarf(it).ok())))
}

/// The program's own functions there, from the innermost that is inlined, each with its line.
fn source(lines: &Lines, address: u64) -> Option<Vec<(Option<String>, String)>> {
    let (mut frames, mut own) = (
        lines.find_frames(address).skip_all_loads().ok()?,
        Vec::new(),
    );
    while let Ok(Some(frame)) = frames.next()
        && let Some((file, line)) = frame.location.and_then(|it| it.file.zip(it.line))
    {
        let function = frame
            .function
            .map(|it| demangled(it.name.to_string_lossy().into()));
        if !is_library_frame(function.as_deref().unwrap_or_default(), Some(file.as_ref())) {
            own.push((function, format!("{file}:{line}")));
        }
    }
    Some(own)
}

fn symbol(elf: &Elf, address: u64) -> Option<String> {
    let mut symbols = elf.symbols().chain(elf.dynamic_symbols());
    let symbol = symbols.find(|it| address.wrapping_sub(it.address()) < it.size())?;
    Some(String::from_utf8_lossy(symbol.name_bytes().ok()?).into())
}

fn demangled(name: String) -> String {
    if let Ok(in_rust) = rustc_demangle::try_demangle(&name) {
        return format!("{in_rust:#}");
    }
    // A short name in C, such as `f`, is also the mangled name of a type.
    let symbol = cpp_demangle::Symbol::new(name.as_bytes()).ok();
    let symbol = symbol.filter(|_| name.starts_with("_Z"));
    symbol.and_then(|it| it.demangle().ok()).unwrap_or(name)
}
