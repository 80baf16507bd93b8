//! Finds out from a program's dynamic symbols whether it starts MPI, and which.

use std::env;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use object::elf::{DT_NEEDED, DT_RPATH, DT_RUNPATH, FileHeader64, SHT_DYNSYM};
use object::read::elf::{FileHeader, SectionHeader, Sym};
use object::{NativeEndian, ReadCache};

const STARTS_MPI: [&str; 4] = ["MPI_Init", "PMPI_Init", "mpi_init_", "MPI_Session_init"];

#[derive(Clone, Copy, PartialEq)]
pub enum Family {
    OpenMpi,
    Mpich,
}

/// The MPI that a program starts.
pub struct Mpi {
    pub program: PathBuf,
    pub family: Option<Family>,
    /// The commands of its own installation, if the program's run path leads there.
    pub commands: Option<PathBuf>,
}

/// What an executable takes from shared libraries.
struct Imports {
    routines: Vec<String>,
    libraries: Vec<String>,
    run_path: Vec<PathBuf>,
}

impl Mpi {
    /// The program may also be an argument of a wrapper, such as `valgrind`.
    pub fn of(command: &[OsString]) -> Option<Self> {
        let arguments = command[1..].iter().map(PathBuf::from);
        let files = on_path(&command[0]).into_iter().chain(arguments);
        for program in files.filter(|file| is_executable(file)) {
            let Some(imports) = Imports::read(&program) else {
                continue;
            };
            if STARTS_MPI.iter().any(|start| imports.has(start)) {
                return Some(Self::linked(program, &imports));
            }
            if imports.has("shmem_") {
                break;
            }
        }
        None
    }

    fn linked(program: PathBuf, imports: &Imports) -> Self {
        let family_of = |library: &str| match library.split_once(".so.")? {
            ("libmpich", _) | ("libmpi", "12") => Some(Family::Mpich),
            ("libmpi", _) => Some(Family::OpenMpi),
            _ => None,
        };
        let mut libraries = imports.libraries.iter();
        let known = libraries.find_map(|library| Some((library, family_of(library)?)));
        let directory = known.and_then(|(library, _)| {
            let mut directories = imports.run_path.iter();
            directories.find(|directory| directory.join(library).exists())
        });
        Self {
            program,
            family: known.map(|(_, family)| family),
            commands: directory.map(|directory| directory.join("../bin")),
        }
    }
}

impl Imports {
    /// `None` for a script, and whatever else is not a dynamic executable of this machine.
    fn read(program: &Path) -> Option<Self> {
        let data = &ReadCache::new(File::open(program).ok()?);
        let header = FileHeader64::<NativeEndian>::parse(data).ok()?;
        let sections = header.sections(NativeEndian, data).ok()?;
        let symbols = sections.symbols(NativeEndian, data, SHT_DYNSYM).ok()?;
        // In one read, where the table's own look-ups would make one for each name.
        let names = sections.section(symbols.string_section()).ok()?;
        let names = names.data(NativeEndian, data).ok()?;
        let name = |offset: u64| {
            let name = names
                .get(offset as usize..)?
                .split(|&byte| byte == 0)
                .next();
            Some(String::from_utf8_lossy(name?).into_owned())
        };
        let (entries, _) = sections.dynamic(NativeEndian, data).ok()??;
        let values = |tag| {
            let tagged = entries
                .iter()
                .filter(move |it| it.d_tag.get(NativeEndian) == tag);
            tagged.filter_map(|entry| name(entry.d_val.get(NativeEndian)))
        };
        let origin = program.parent().unwrap_or(Path::new(".")).to_string_lossy();
        let lists = values(DT_RUNPATH).chain(values(DT_RPATH));
        let lists = lists.map(|list| list.replace("$ORIGIN", &origin));
        let imported = symbols.iter().filter(|it| it.is_undefined(NativeEndian));
        Some(Self {
            routines: Vec::from_iter(
                imported.filter_map(|it| name(it.st_name(NativeEndian).into())),
            ),
            libraries: values(DT_NEEDED).collect(),
            run_path: Vec::from_iter(
                lists.flat_map(|list| Vec::from_iter(env::split_paths(&list))),
            ),
        })
    }

    /// Whether it calls a routine whose name starts so. `MPI_Initialized` only asks.
    fn has(&self, start: &str) -> bool {
        let mut routines = self.routines.iter();
        routines.any(|name| name.starts_with(start) && !name.ends_with("Initialized"))
    }
}

fn on_path(program: &OsStr) -> Option<PathBuf> {
    if program.as_bytes().contains(&b'/') {
        return Some(program.into());
    }
    let path = env::var_os("PATH")?;
    let mut files = env::split_paths(&path).map(|directory| directory.join(program));
    files.find(|file| is_executable(file))
}

fn is_executable(file: &Path) -> bool {
    let status = file.metadata();
    status.is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0)
}
