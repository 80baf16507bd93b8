//! The extents of the program's global and static variables, from its symbol table.

use std::fs::File;
use std::sync::OnceLock;

use object::read::elf::ElfFile64;
use object::{NativeEndian, Object, ObjectSymbol, ReadCache, SymbolKind};

pub(super) struct Variable {
    pub name: String,
    pub start: usize,
    pub end: usize,
}

/// The one that `address` is in. The first call reads the table, which a stripped program lacks.
pub(super) fn around(address: usize) -> Option<&'static Variable> {
    static ALL: OnceLock<Vec<Variable>> = OnceLock::new();
    let all = ALL.get_or_init(|| read().unwrap_or_default());
    let before = &all[..all.partition_point(|variable| variable.start <= address)];
    before.last().filter(|variable| address < variable.end)
}

/// In ascending order. Those that overlap are joined.
fn read() -> Option<Vec<Variable>> {
    let [loader, entry] = [libc::AT_BASE, libc::AT_ENTRY].map(crate::base::os::auxiliary_value);
    // A program that is started by naming its loader has that as its file.
    let file = File::open("/proc/self/exe").ok().filter(|_| loader != 0)?;
    let file = ReadCache::new(file);
    let program = ElfFile64::<NativeEndian, _>::parse(&file).ok()?;
    let bias = entry.wrapping_sub(program.entry());
    let symbols = program
        .symbols()
        .filter(|it| it.kind() == SymbolKind::Data && it.is_definition());
    let mut all = Vec::from_iter(symbols.map(|symbol| {
        let start = symbol.address().wrapping_add(bias) as usize;
        let name = symbol.name().unwrap_or_default().into();
        Variable {
            name,
            start,
            end: start + symbol.size() as usize,
        }
    }));
    all.retain(|variable| variable.start < variable.end);
    all.sort_by_key(|variable| variable.start);
    all.dedup_by(|next, last| {
        let overlaps = next.start < last.end;
        if overlaps {
            last.end = last.end.max(next.end);
        }
        overlaps
    });
    Some(all)
}
