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
}

#[derive(Default)]
pub struct Symbols {
    objects: HashMap<PathBuf, Option<(Elf, Option<Lines>)>>,
    places: HashMap<(PathBuf, u64), Place>,
}

impl Symbols {
    pub fn place(&mut self, object: &Path, return_address: u64) -> Place {
        let Some(name) = object.file_name() else {
            return Place::default();
        };
        let find = || {
            let call = return_address.saturating_sub(1);
            let opened = (self.objects.entry(object.into())).or_insert_with(|| open(object));
            let (elf, lines) = opened.as_ref().map(|it| (&it.0, it.1.as_ref())).unzip();
            let (function, line) = lines.flatten().and_then(|it| source(it, call)).unzip();
            let function = function
                .flatten()
                .or_else(|| symbol(elf?, call).map(demangled));
            Place {
                function: function.unwrap_or_default(),
                location: line.unwrap_or_else(|| format!("{}+{call:#x}", name.display())),
            }
        };
        let known = self.places.entry((object.into(), return_address));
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

/// The innermost of the program's own functions, and its line.
fn source(lines: &Lines, address: u64) -> Option<(Option<String>, String)> {
    let mut frames = lines.find_frames(address).skip_all_loads().ok()?;
    loop {
        let frame = frames.next().ok()??;
        let (file, line) = frame.location.and_then(|it| it.file.zip(it.line))?;
        let function = frame
            .function
            .map(|it| demangled(it.name.to_string_lossy().into()));
        if !is_library_frame(function.as_deref().unwrap_or_default(), Some(file.as_ref())) {
            return Some((function, format!("{file}:{line}")));
        }
    }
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
