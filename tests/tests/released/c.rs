//! The C library and its headers, as `nm`, `readelf` and Clang see them.

use oxshmem_tests::{Process, repository};

use crate::built;
use crate::list::{Facts, assert_as_listed};

/// How a program is compiled, and so what it sees of the headers.
struct View {
    includes: &'static str,
    flags: &'static [&'static str],
}

/// Optimised, for the sake of what is inlined.
const HOST: View = View {
    includes: "#include <pshmem.h>\n#include <shmemg.h>\n",
    flags: &["-xc", "-std=c11", "-O1"],
};

const DEVICE: View = View {
    includes: "#include <shmemg.h>\n",
    flags: &[
        "-xc++",
        "-DOXSHMEM_GPU_VENDOR=<simulator/vendor.h>",
        "-DSIMULATOR_WARP=32",
        // As in nvcc's pass for the host, where routines are plain declarations.
        "-D__NVCC__",
        "-D_Float16=float",
    ],
};

impl View {
    fn clang(&self, flags: &[&str], code: &str) -> String {
        let directories = ["runtime/include", "tests/programs/support"];
        Process::new("clang")
            .args(directories.map(|it| format!("-I{}", repository().join(it).display())))
            .args(self.flags.iter().chain(flags).chain(&["-w", "-"]))
            .stdin(format!("{}{code}", self.includes))
            .run()
            .assert_success()
            .stdout
    }

    fn dump(&self, what: &str, code: &str) -> String {
        self.clang(&["-fsyntax-only", "-Xclang", what], code)
    }

    /// The sizes of these types and of those within them, and where their fields are.
    fn layouts(&self, types: impl IntoIterator<Item = String>) -> Facts {
        let uses = types.into_iter().zip(0..);
        let uses = uses.map(|(name, n)| format!("char use{n}[sizeof({name})];\n"));
        let dump = self.dump("-fdump-record-layouts", &String::from_iter(uses));
        let mut facts = Facts::new();
        // Each has lines of `OFFSET | TEXT`: its name, its fields, and with no offset its size.
        for record in dump.split("*** Dumping AST Record Layout") {
            let mut rows = record.lines().filter_map(|line| line.split_once('|'));
            let name = rows.next().map(|row| without_place(row.1.trim()));
            let Some(name) = name.filter(|name| name.contains("shmem")) else {
                continue;
            };
            facts.extend(rows.filter_map(|(offset, text)| {
                let text = without_place(text.trim());
                match (offset.trim(), text.strip_prefix("[sizeof=")) {
                    ("", size) => Some(format!("{name}: {} bytes", size?.split(',').next()?)),
                    (offset, _) => Some(format!("{name}: at {offset}, {text}")),
                }
            }));
        }
        facts
    }

    /// What each public macro expands to. Of one that takes arguments, only the name.
    fn macros(&self) -> Facts {
        let definitions = self.clang(&["-E", "-dM"], "");
        let names = definitions.lines().filter_map(|it| it.split(' ').nth(1));
        let is_public = |name: &&str| {
            let name = name.trim_start_matches('_').to_lowercase();
            name.starts_with("shmem") || name == "oxshmem_gpu_layout"
        };
        let probes = names
            .filter(is_public)
            .map(|name| match name.split_once('(') {
                Some((name, _)) => format!("\"#define {name}(...)\"\n"),
                None => format!("\"#define {name}\" {name}\n"),
            });
        let expanded = self.clang(&["-E", "-P"], &String::from_iter(probes));
        let facts = expanded.lines().filter(|it| it.starts_with("\"#define"));
        facts.map(|it| it.replacen('"', "", 2)).collect()
    }
}

/// Clang calls a structure with no name `(unnamed at FILE:LINE)`.
fn without_place(text: &str) -> String {
    match (text.find("(unnamed"), text.rfind(')')) {
        (Some(start), Some(end)) => format!("{}(unnamed{}", &text[..start], &text[end..]),
        _ => text.into(),
    }
}

/// The name and type of each declaration of this kind, from lines like `|-KIND ... NAME 'TYPE'`.
fn declarations<'a>(tree: &'a str, kind: &str) -> impl Iterator<Item = (&'a str, &'a str)> {
    let is_wanted = move |line: &&str| {
        let node = line.strip_prefix("|-").or(line.strip_prefix("`-"));
        node.is_some_and(|node| node.starts_with(kind)) && !line.contains(" implicit ")
    };
    tree.lines().filter(is_wanted).filter_map(|line| {
        let mut parts = line.split('\'');
        Some((parts.next()?.split_whitespace().last()?, parts.next()?))
    })
}

/// One line, `[p]NAME`, for a routine and its profiling twin.
fn with_twins_joined(facts: &Facts) -> Facts {
    let is_twin = |fact: &str| fact.strip_prefix('p').is_some_and(|it| facts.contains(it));
    let joined = |fact: &String| match facts.contains(&format!("p{fact}")) {
        true => format!("[p]{fact}"),
        false => fact.clone(),
    };
    facts.iter().filter(|it| !is_twin(it)).map(joined).collect()
}

#[test]
fn symbols() {
    let inspect = |tool, flags: &[&str]| {
        let process = Process::new(tool).args(["--dynamic"]).args(flags);
        let process = process.args([built("liboxshmem.so")]);
        process.run().assert_success().stdout
    };
    let names = inspect("nm", &["--defined-only", "--just-symbols"]);
    let mut facts = with_twins_joined(&names.lines().map(String::from).collect());
    let section = inspect("readelf", &[]);
    let soname = section.lines().find(|line| line.contains("(SONAME)"));
    facts.extend(soname.and_then(|it| Some(format!("SONAME {}", &it[it.find('[')?..]))));
    assert_as_listed("c-symbols", &facts);
}

#[test]
fn host_headers() {
    let tree = HOST.dump("-ast-dump", "");
    // The library exports those of our own helpers that a program can come to depend on.
    let exported = Process::new("nm").args(["--dynamic".into(), built("liboxshmem.so")]);
    let exported = exported.run().assert_success().stdout;
    let routines = declarations(&tree, "FunctionDecl").chain(declarations(&tree, "VarDecl"));
    let routines = routines
        .filter(|(name, _)| !name.starts_with("oxshmem") || exported.contains(name))
        .map(|(name, its_type)| format!("{name}: {its_type}"));
    let mut facts = with_twins_joined(&routines.collect());

    let mut types = Vec::new();
    for (name, its_type) in declarations(&tree, "TypedefDecl").filter(|it| it.0.contains("shmem")) {
        facts.insert(format!("typedef {name}: {its_type}"));
        types.push(name.to_owned());
    }
    let structures = tree.lines().filter_map(|line| {
        let name = line.strip_suffix(" definition")?.rsplit(' ').next()?;
        name.contains("shmem").then(|| format!("struct {name}"))
    });
    facts.extend(HOST.layouts(types.into_iter().chain(structures)));
    facts.extend(HOST.macros());
    assert_as_listed("c-host-headers", &facts);
}

#[test]
fn device_headers() {
    let tree = DEVICE.dump("-ast-dump", "");
    let routines = declarations(&tree, "FunctionDecl").filter(|it| it.0.starts_with("shmemg"));
    let mut facts = Facts::from_iter(routines.map(|(name, its)| format!("{name}: {its}")));

    // Private, but compiled into kernels that meet a later proxy.
    let shared = [
        "::Entry",
        "::Queue",
        "::Fault",
        "::Roster",
        "::Scratch",
        "_state",
    ]
    .map(|it| format!("oxshmem_gpu{it}"));
    let layouts = DEVICE.layouts(shared.clone()).into_iter();
    facts.extend(layouts.filter(|fact| shared.iter().any(|it| fact.contains(&format!("{it}:")))));
    let is_shared = |line: &&str| {
        let names = ["enum Op ", "enum Amo ", "enum Mistake "];
        names.iter().any(|name| line.starts_with(name))
    };
    let text = DEVICE.clang(&["-E", "-P"], "");
    facts.extend(text.lines().filter(is_shared).map(String::from));
    assert_as_listed("c-device-headers", &facts);
}
