//! `oshcc`, `oshc++` and `oshfort`: run a compiler with oxshmem's flags added.

use std::env;
use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, bail, ensure};

const LIBRARY: &str = "liboxshmem.so";
const STOPS_BEFORE_LINKING: [&str; 6] = ["-c", "-E", "-S", "-M", "-MM", "-fsyntax-only"];
const QUERIES: [&str; 8] = [
    "--showme",
    "--showme:compile",
    "--showme:link",
    "--showme:command",
    "--showme:incdirs",
    "--showme:libdirs",
    "--showme:libs",
    "--showme:version",
];

struct Language {
    wrapper: &'static str,
    variable: &'static str,
    compiler: &'static str,
}

const C: Language = Language {
    wrapper: "oshcc",
    variable: "OXSHMEM_CC",
    compiler: "cc",
};
const CXX: Language = Language {
    wrapper: "oshc++",
    variable: "OXSHMEM_CXX",
    compiler: "c++",
};
const FORTRAN: Language = Language {
    wrapper: "oshfort",
    variable: "OXSHMEM_FC",
    compiler: "gfortran",
};
/// The standard's routines take any type in one argument, and `shpalloc` takes a Cray pointer.
const FOR_GFORTRAN: [&str; 2] = ["-fallow-argument-mismatch", "-fcray-pointer"];
const LIBRARIES: [&str; 2] = ["oxshmem", "m"];

fn main() -> ExitCode {
    let mut arguments = env::args_os();
    // Debian's package adds a suffix, as in `oshc++.oxshmem`.
    let name = PathBuf::from(arguments.next().unwrap_or_default()).with_extension("");
    let language = match name.file_name().and_then(OsStr::to_str) {
        Some("oshCC" | "oshcxx") => CXX,
        Some(name) if name.ends_with("++") => CXX,
        Some("oshfort") => FORTRAN,
        _ => C,
    };
    match run(&language, arguments.collect()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{}: {error:#}", language.wrapper);
            ExitCode::FAILURE
        }
    }
}

fn run(language: &Language, mut arguments: Vec<OsString>) -> Result<()> {
    let query = arguments.iter().enumerate().find_map(|(index, argument)| {
        let flag = match argument.to_str()? {
            // As MPICH's wrappers spell it.
            "-show" | "--show" => "--showme",
            flag => flag,
        };
        let query = flag
            .strip_prefix("--showme")
            .or(flag.strip_prefix("-showme"))?;
        Some((index, query.to_owned()))
    });
    if let Some((index, _)) = query {
        arguments.remove(index);
    }
    let query = query.map(|(_, query)| query);

    let installation = Installation::find()?;
    let link = installation.link_flags();
    let links = links(&arguments) || query.is_some() && arguments.is_empty();
    let is_static = arguments
        .iter()
        .any(|it| it == "-static" || it == "-static-pie");
    ensure!(
        !(links && is_static),
        "-static is not supported: the library loads its plugins, and the network's and GPUs' libraries, at run time; \
         leave it out, or link your own libraries between -Wl,-Bstatic and -Wl,-Bdynamic"
    );
    let compiler = compiler(language)?;
    let is_gfortran = language.variable == FORTRAN.variable && is_gnu(&compiler);
    let dialect = FOR_GFORTRAN
        .iter()
        .filter(|_| is_gfortran)
        .map(OsString::from);
    let compile = Vec::from_iter(installation.compile_flags().into_iter().chain(dialect));
    let linked = if links { link.clone() } else { Vec::new() };
    let command = [compiler.clone(), compile.clone(), arguments, linked].concat();

    let shown = match query.as_deref() {
        Some("") => command,
        Some(":compile") => compile,
        Some(":link") => link,
        Some(":command") => compiler,
        Some(":incdirs") => vec![installation.headers.into()],
        Some(":libdirs") => vec![installation.libraries.into()],
        Some(":libs") => LIBRARIES.map(OsString::from).into(),
        Some(":version") => [language.wrapper, "oxshmem", env!("CARGO_PKG_VERSION")]
            .map(OsString::from)
            .into(),
        Some(":help") => QUERIES.map(OsString::from).into(),
        Some(other) => bail!(
            "--showme{other} is unknown; use one of {}",
            QUERIES.join(", ")
        ),
        None => {
            // Without the variable, a compiler that is this wrapper again cannot loop.
            let mut compiler = Command::new(&command[0]);
            let error = compiler
                .args(&command[1..])
                .env_remove(language.variable)
                .exec();
            let (program, variable) = (command[0].display(), language.variable);
            bail!("cannot run {program}: {error}; install it, or name a compiler in {variable}")
        }
    };
    let words = shown.iter().map(|word| word.to_string_lossy());
    Ok(writeln!(io::stdout(), "{}", shell_words::join(words))?)
}

/// The compiler's command, which may be several words such as `ccache gcc`.
fn compiler(language: &Language) -> Result<Vec<OsString>> {
    let setting = env::var_os(language.variable).unwrap_or_default();
    let words = shell_words::split(&setting.to_string_lossy())
        .with_context(|| format!("cannot read {}", language.variable))?;
    if words.is_empty() {
        return Ok(vec![language.compiler.into()]);
    }
    Ok(words.into_iter().map(OsString::from).collect())
}

/// The name does not tell: it may be an MPI's wrapper.
fn is_gnu(compiler: &[OsString]) -> bool {
    let mut asked = Command::new(&compiler[0]);
    let asked = asked
        .args(&compiler[1..])
        .arg("--version")
        .env_remove(FORTRAN.variable);
    asked
        .output()
        .is_ok_and(|it| it.stdout.starts_with(b"GNU Fortran"))
}

/// With no file to work on, as in `oshcc -v`, a library would make the compiler try to link.
fn links(arguments: &[OsString]) -> bool {
    let mut has_file = false;
    let mut arguments = arguments.iter().map(|argument| argument.to_string_lossy());
    while let Some(argument) = arguments.next() {
        if STOPS_BEFORE_LINKING.contains(&&*argument) {
            return false;
        }
        if argument == "-Xlinker" {
            arguments.next();
        }
        has_file |= argument == "-" || !argument.starts_with('-');
    }
    has_file
}

struct Installation {
    headers: PathBuf,
    libraries: PathBuf,
}

impl Installation {
    /// Goes by where this program is, so that an installed prefix can be moved.
    fn find() -> Result<Self> {
        let program = env::current_exe().context("cannot find this program's own path")?;
        let directory = program
            .parent()
            .context("this program is in no directory")?;
        if directory.join(LIBRARY).exists() {
            let headers = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("runtime/include");
            return Ok(Self {
                headers,
                libraries: directory.to_owned(),
            });
        }
        let libraries =
            oxshmem_framework::library_directory(directory.parent().unwrap_or(directory));
        ensure!(
            libraries.join(LIBRARY).exists(),
            "{LIBRARY} is in neither {} nor {}; `cargo install` brings no C library or headers, \
             so use oxshmem's packages, or in its checkout run `cargo build --release` or \
             `cargo xtask install --prefix DIR`",
            directory.display(),
            libraries.display()
        );
        Ok(Self {
            headers: directory.with_file_name("include"),
            libraries,
        })
    }

    fn compile_flags(&self) -> Vec<OsString> {
        vec![flag("-I", &self.headers)]
    }

    fn link_flags(&self) -> Vec<OsString> {
        let directory = self.libraries.as_os_str();
        let mut flags = vec![flag("-L", directory)];
        // `-Wl` splits at commas.
        if directory.as_encoded_bytes().contains(&b',') {
            flags.extend(["-Xlinker", "-rpath", "-Xlinker"].map(OsString::from));
            flags.push(directory.to_owned());
        } else {
            flags.push(flag("-Wl,-rpath,", directory));
        }
        flags.extend(LIBRARIES.map(|name| flag("-l", name)));
        flags
    }
}

fn flag(name: &str, value: impl AsRef<OsStr>) -> OsString {
    [name.as_ref(), value.as_ref()].into_iter().collect()
}
