//! Compiles test programs, each once.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::Process;
use crate::paths::{built, repository, target_directory};

/// A C or C++ source file, and how to compile it.
#[derive(Clone, Hash)]
pub struct Program {
    source: PathBuf,
    flags: Vec<String>,
    is_cpp: bool,
}

impl Program {
    /// Flags that give large arrays segments of their own, where the processor has such a model.
    pub const LARGE_DATA_APART: &[&str] = match cfg!(target_arch = "x86_64") {
        true => &["-mcmodel=medium"],
        false => &[],
    };

    /// `tests/programs/NAME.c`.
    pub fn new(name: &str) -> Self {
        Self::at(format!("tests/programs/{name}.c"))
    }

    /// Any source file, by a path that is absolute or from the root of the repository.
    /// A name that ends in `.cpp` goes to `oshc++`.
    pub fn at(source: impl AsRef<Path>) -> Self {
        let source = repository().join(source);
        let is_cpp = source
            .extension()
            .is_some_and(|extension| extension == "cpp");
        Self {
            source,
            flags: Vec::new(),
            is_cpp,
        }
    }

    /// Compiles a `.c` file as C++.
    pub fn cpp(self) -> Self {
        Self {
            is_cpp: true,
            ..self
        }
    }

    /// More compiler or linker flags. Each set of flags gives its own executable.
    pub fn flags(mut self, flags: &[&str]) -> Self {
        self.flags.extend(flags.iter().map(ToString::to_string));
        self
    }

    /// The executable, compiled now unless it is newer than all that goes into it.
    pub fn build(&self) -> PathBuf {
        let compiler = built(if self.is_cpp { "oshc++" } else { "oshcc" });
        let executable = self.cache_entry();

        // Other threads and other test processes want the same programs.
        let lock = File::create(executable.with_extension("lock")).expect("a lock file");
        lock.lock().expect("the lock on a program");

        let inputs = [
            &self.source,
            &compiler,
            &repository().join("runtime/include"),
            &repository().join("runtime/nvshmem"),
            &repository().join("tests/programs/nvshmem"),
            &repository().join("tests/programs/support"),
            &repository().join("tests/programs/kernels"),
            &repository().join("plugins/gpu-ctx/kernels"),
        ];
        if inputs
            .iter()
            .any(|input| last_change(input) >= last_change(&executable))
        {
            // Renamed into place, because a job may be running the old one.
            let unfinished = executable.with_extension("new");
            Process::new(compiler)
                .args(["-O1", "-Wall", "-Wextra", "-Werror", "-pthread"])
                .args([&self.source])
                .args(&self.flags)
                .args([Path::new("-o"), &unfinished])
                .run()
                .assert_success();
            fs::rename(unfinished, &executable).expect("the compiler's output");
        }
        executable
    }

    fn cache_entry(&self) -> PathBuf {
        let directory = target_directory().join("test-programs");
        fs::create_dir_all(&directory).expect("a directory for test programs");
        let mut hasher = DefaultHasher::new();
        self.hash(&mut hasher);
        let stem = self.source.file_stem().expect("a source file has a name");
        directory.join(format!("{}-{:016x}", stem.display(), hasher.finish()))
    }
}

/// When a file, or the newest file under a directory, was written.
pub(crate) fn last_change(path: &Path) -> Option<SystemTime> {
    match fs::read_dir(path) {
        Ok(entries) => entries
            .flatten()
            .filter_map(|entry| last_change(&entry.path()))
            .max(),
        Err(_) => fs::metadata(path).and_then(|file| file.modified()).ok(),
    }
}
