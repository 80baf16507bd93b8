//! The headers: that they compile everywhere, and agree with the library.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use oxshmem_tests::{Job, Outcome, Process, Program, Shell, built, repository};

/// The programs that have a generic form.
const TYPED_PROGRAMS: [&str; 5] = [
    "atomics_touch_one_word",
    "exchanges_in_every_type",
    "reductions_in_every_type",
    "transfers_arrive",
    "waits_and_tests_compare",
];

fn compiler(name: &str) -> Process {
    Process::new(name).args([Path::new("-I"), &repository().join("runtime/include")])
}

#[test]
fn headers_compile_cleanly_in_every_language_version() {
    for name in ["gcc", "clang"] {
        for standard in ["c99", "c11", "c17", "c++11", "c++17", "c++20"] {
            let language = standard.trim_end_matches(char::is_numeric);
            compiler(name)
                .args(["-x", language, &format!("-std={standard}"), "-fsyntax-only"])
                .args([
                    "-O2",
                    "-Wall",
                    "-Wextra",
                    "-pedantic",
                    "-Werror",
                    "-Wshadow",
                    "-Wundef",
                    "-Wconversion",
                ])
                .args([repository().join("tests/programs/headers_resist_macros.c")])
                .run()
                .assert_success();
        }
    }
}

/// Runs a script with `oshcc` and `oshrun` on its path, and the test programs in `$PROGRAMS`.
fn shell(script: &str) -> Outcome {
    Shell::default()
        .script(&format!("PATH=$TOOLS:$PATH\n{script}"))
        .env("TOOLS", built("oshcc").with_file_name(""))
        .env("PROGRAMS", repository().join("tests/programs"))
        .run()
        .assert_success()
}

#[test]
fn a_tool_may_define_routines_that_the_header_inlines() {
    for compiler in ["gcc", "clang", "g++ -x c++", "clang++ -x c++"] {
        let outcome = shell(&format!(
            r#"eval {compiler} -O2 -Werror '"$PROGRAMS/profiler_sees_only_the_program.c"' "$(oshcc --showme:compile)" "$(oshcc --showme:link)"
               oshrun -n 2 ./a.out"#
        ));
        assert_eq!(outcome.stdout.matches("passed").count(), 2, "{outcome}");
    }
}

#[test]
fn small_routines_are_inlined_unless_a_tool_replaces_them() {
    let outcome = shell(
        r#"source=$PROGRAMS/inlined.c
           oshcc -O2 -Wall -Wextra -Werror -shared -fPIC -DTOOL "$source" -o tool.so
           oshcc -O2 -Wall -Wextra -Werror "$source" -o plain
           oshcc -O2 -DTOOL -DWRAP -c "$source" -o wrap.o
           oshcc -O2 "$source" wrap.o -Wl,--wrap=shmem_long_p -o wrapped
           oshcc -O2 -DOXSHMEM_NO_INLINE "$source" -o calling
           ./plain; ./calling; ./wrapped; LD_PRELOAD=./tool.so ./plain"#,
    );
    let expected = "inlined\ncalled\nseen called\nseen called\n";
    assert_eq!(outcome.stdout, expected, "{outcome}");
}

#[test]
fn what_builds_without_inlining_builds_with_it() {
    let program = Program::new("built_unusually");
    let mut flags = vec![
        "-Og",
        "-Os",
        "-fno-inline",
        "-finstrument-functions",
        "-flto",
    ];
    if cfg!(target_arch = "x86_64") {
        flags.extend(["-masm=intel", "-mgeneral-regs-only", "-DOTHER_TARGETS"]);
    }
    for flag in flags {
        Job::new(program.clone().flags(&["-O2", flag]).build(), 2).assert_passes();
        shell(&format!(
            r#"OXSHMEM_CC=clang oshcc -O2 {flag} -fuse-ld=lld -Wall -Wextra -Werror "$PROGRAMS/built_unusually.c"
               oshrun -n 2 ./a.out"#
        ));
    }
}

/// On x86-64 the order is the CPU's own, so only another's code shows it.
#[test]
fn an_inlined_get_is_ordered_before_what_follows_on_aarch64() {
    for get in ["*v = shmem_long_g(p, 0)", "shmem_getmem(v, p, 8, 0)"] {
        let outcome = compiler("clang")
            .args([
                "--target=aarch64-linux-gnu",
                "-ffreestanding",
                "-nostdlibinc",
            ])
            .args(["-O2", "-S", "-o", "-", "-x", "c", "-"])
            .stdin(format!(
                "#include <shmem.h>\nvoid f(long *v, long *p) {{ {get}; }}"
            ))
            .run()
            .assert_success();
        assert!(outcome.stdout.contains("dmb\tishld"), "{outcome}");
    }
}

#[test]
fn a_generic_name_refuses_a_type_that_is_not_listed() {
    let compile = |element: &str, language: &str| {
        let source =
            format!("#include <shmem.h>\nvoid f({element} *p) {{ shmem_atomic_add(p, 1, 0); }}");
        compiler("gcc")
            .args(["-fsyntax-only", "-x", language, "-"])
            .stdin(source)
            .run()
    };
    for language in ["c", "c++"] {
        compile("int", language).assert_success();
        assert!(!compile("float", language).status.success());
    }
}

fn generic(name: &str) -> Program {
    // Unoptimised, since only the choice of routine is in question.
    Program::new(name).flags(&["-DGENERIC", "-O0"])
}

#[test]
fn c11_generic_names_choose_the_right_routine() {
    for name in TYPED_PROGRAMS {
        Job::new(generic(name).build(), 3).assert_passes();
    }
}

#[test]
fn cpp_overloads_choose_the_right_routine() {
    for name in TYPED_PROGRAMS {
        Job::new(generic(name).cpp().build(), 3).assert_passes();
    }
}

/// Reads the names from the preprocessed header, where each is the word before a parameter list.
fn declared(header: &str) -> BTreeSet<String> {
    let preprocess = compiler("clang")
        .args(["-E", "-P", "-"])
        .stdin(format!("#include <{header}>"));
    let text = preprocess.run().assert_success().stdout;
    // Inline functions are no symbols, and the stream-ordered calls are the last of all.
    let text = text.split("static inline").next().unwrap_or_default();
    text.split(';')
        .filter(|statement| {
            !["typedef", "__aligned__", "(*all_", "(*store_"]
                .iter()
                .any(|it| statement.contains(it))
        })
        .filter_map(|declaration| {
            let (before, _parameters) = declaration.rsplit_once('(')?;
            Some(before.trim_end().rsplit([' ', '*']).next()?.to_owned())
        })
        .collect()
}

fn inspect(tool: &str, flags: &[&str], file: &Path) -> Outcome {
    Process::new(tool)
        .args(flags)
        .args([file])
        .run()
        .assert_success()
}

fn symbols(file: &Path, which: &str) -> BTreeSet<String> {
    let names = inspect("nm", &["--dynamic", "--just-symbols", which], file).stdout;
    names.lines().map(String::from).collect()
}

#[track_caller]
fn assert_all_in(names: &BTreeSet<String>, others: &BTreeSet<String>, otherwise: &str) {
    let missing: Vec<_> = names.difference(others).collect();
    assert!(missing.is_empty(), "{otherwise}: {missing:?}");
}

#[test]
fn the_library_exports_exactly_what_the_headers_declare() {
    let mut declared = &declared("pshmem.h") | &declared("shmemg.h");
    // The tables that inlined code reads, and the hook that puts our fork handlers first.
    declared
        .extend(["oxshmem_direct_1", "oxshmem_direct_2", "__register_atfork"].map(String::from));
    // A binary with the first headers must load, so that it can be told to be compiled again.
    declared.insert("oxshmem_gpu_launch_failed".into());
    declared.extend(self::declared("../nvshmem/include/oxshmem_nv/library.h"));
    let mut exported = symbols(&built("liboxshmem.so"), "--defined-only");
    // Fortran's have no declarations.
    exported.retain(|name| !name.ends_with('_'));
    assert_all_in(&declared, &exported, "declared but not exported");
    assert_all_in(&exported, &declared, "exported but not declared");
}

#[test]
fn every_routine_is_called_by_some_test_program() {
    let sources = fs::read_dir(repository().join("tests/programs")).unwrap();
    let called = sources
        .map(|entry| entry.unwrap().path())
        .filter(|path| fs::read_to_string(path).is_ok_and(|text| text.contains("\"support/")))
        .flat_map(|path| symbols(&Program::at(path).build(), "--undefined-only"))
        .collect();
    assert_all_in(&declared("shmem.h"), &called, "never called");
}

#[test]
fn the_library_links_only_the_system_runtime() {
    let section = inspect("readelf", &["--dynamic"], &built("liboxshmem.so")).stdout;
    let needed: Vec<_> = section
        .lines()
        .filter(|line| line.contains("(NEEDED)"))
        .collect();
    assert!(
        needed.iter().any(|line| line.contains("[libc.so")),
        "{section}"
    );
    let system = [
        "[libc.",
        "[libm.",
        "[libdl.",
        "[libpthread.",
        "[librt.",
        "[libgcc_s.",
        "[ld-linux",
    ];
    for line in needed {
        assert!(system.iter().any(|name| line.contains(name)), "{line}");
    }
}
