//! The compiler wrappers.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use oxshmem_tests::{Process, built, repository};
use tempfile::TempDir;

const NEEDS_LIBM: &str = r#"
#include <math.h>
#include <shmem.h>
#include <stdio.h>
int main(void) {
    shmem_init();
    printf("%g\n", cbrt(27.0 * shmem_n_pes()));
    shmem_finalize();
}
"#;

const NEEDS_CPP: &str = r#"
#include <iostream>
#include <shmem.h>
int main() {
    shmem_init();
    std::cout << 3 * shmem_n_pes() << '\n';
    shmem_finalize();
}
"#;

/// Runs a script in which `$0` is the directory of the wrappers, and which must print 3.
#[track_caller]
fn builds_and_runs(directory: &Path, script: &str) {
    let outcome = Process::new("sh")
        .file("main.c", NEEDS_LIBM)
        .file("main.cpp", NEEDS_CPP)
        .args(["-ec", &format!("{script}; ./a.out")])
        .args([directory])
        .run();
    assert!(
        outcome.stdout == "3\n" && outcome.stderr.is_empty(),
        "{outcome}"
    );
}

fn shown(wrapper: &str, args: &[&str]) -> String {
    Process::new(built(wrapper))
        .args(args)
        .run()
        .assert_success()
        .stdout
}

#[test]
fn programs_build_in_one_step_or_two_and_find_the_library() {
    let release = built("");
    builds_and_runs(&release, r#""$0/oshcc" main.c"#);
    builds_and_runs(&release, r#""$0/oshcc" -c main.c; "$0/oshcc" main.o"#);
    for name in ["oshc++", "oshcxx", "oshCC"] {
        builds_and_runs(&release, &format!(r#""$0/{name}" main.cpp"#));
    }
}

#[test]
fn a_build_can_be_put_together_from_the_queries() {
    let release = built("");
    builds_and_runs(&release, r#"eval "$("$0/oshcc" -show main.c)""#);
    builds_and_runs(
        &release,
        r#"ask() { "$0/oshcc" --showme:$1; }
           $(ask command) -I$(ask incdirs) main.c -L$(ask libdirs) -Wl,-rpath,$(ask libdirs) $(printf -- '-l%s ' $(ask libs))"#,
    );
    assert!(shown("oshcc", &["--showme:version"]).contains(env!("CARGO_PKG_VERSION")));
}

#[test]
fn a_static_link_is_refused_with_the_reason() {
    let oshcc = Process::new(built("oshcc")).file("main.c", NEEDS_LIBM);
    oshcc
        .args(["-static", "main.c"])
        .run()
        .assert_failure_saying(&["-static", "plugins"]);
    builds_and_runs(
        &built(""),
        r#""$0/oshcc" -static -c main.c; "$0/oshcc" main.o"#,
    );
}

#[test]
fn an_installation_works_wherever_it_is_moved() {
    let root = TempDir::new().unwrap();
    let prefix = root.path().join("it's moved, $twice");
    for (directory, file) in [("bin", "oshcc"), ("lib", "liboxshmem.so")] {
        fs::create_dir_all(prefix.join(directory)).unwrap();
        // Copied by another process: a file that this one has open for writing cannot be run.
        let copy = Process::new("cp").args([built(file), prefix.join(directory)]);
        copy.run().assert_success();
    }
    symlink("liboxshmem.so", prefix.join("lib/liboxshmem.so.1")).unwrap();
    symlink("oshcc", prefix.join("bin/oshc++")).unwrap();
    symlink(repository().join("runtime/include"), prefix.join("include")).unwrap();

    let bin = prefix.join("bin");
    builds_and_runs(
        &bin,
        r#""$0/oshcc" main.c; ldd a.out | grep -qF "${0%/bin}/lib/""#,
    );
    builds_and_runs(&bin, r#"ln -s "$0/oshc++" .; ./oshc++ main.cpp"#);
    builds_and_runs(&bin, r#"eval "$("$0/oshcc" --showme main.c)""#);
    builds_and_runs(
        &bin,
        r#"eval "cc $("$0/oshcc" --showme:compile) main.c $("$0/oshcc" --showme:link)""#,
    );

    fs::remove_file(prefix.join("lib/liboxshmem.so")).unwrap();
    Process::new(bin.join("oshcc"))
        .args(["main.c"])
        .run()
        .assert_failure_saying(&["liboxshmem.so"]);
}

#[test]
fn link_flags_are_added_only_when_linking() {
    for flag in ["-c", "-E", "-S", "-MM", "-fsyntax-only"] {
        let command = shown("oshcc", &["--showme", flag, "main.c"]);
        assert!(
            command.ends_with(&format!("/include {flag} main.c\n")),
            "{command}"
        );
    }
    for args in [
        &["-showme"][..],
        &["--showme", "-MD", "-Xlinker", "-E", "main.c"],
    ] {
        assert!(
            shown("oshcc", args).ends_with("-loxshmem -lm\n"),
            "{args:?}"
        );
    }
    Process::new(built("oshcc"))
        .args(["-v"])
        .run()
        .assert_success();
}

#[test]
fn each_language_has_a_variable_for_its_compiler() {
    for (wrapper, start) in [("oshcc", "for c -I"), ("oshc++", "for c++ -I")] {
        let outcome = Process::new(built(wrapper))
            .env("OXSHMEM_CC", "echo 'for c'")
            .env("OXSHMEM_CXX", "echo for c++")
            .run();
        assert!(outcome.stdout.starts_with(start), "{outcome}");
    }
}

#[test]
fn failures_are_explained_or_passed_on() {
    let oshcc = || Process::new(built("oshcc"));
    oshcc()
        .env("OXSHMEM_CC", "no-cc")
        .run()
        .assert_failure_saying(&["no-cc", "OXSHMEM_CC"]);
    oshcc()
        .args(["--showme:all"])
        .run()
        .assert_failure_saying(&["--showme:link"]);
    assert_eq!(
        oshcc()
            .env("OXSHMEM_CC", "sh -c 'exit 9'")
            .run()
            .status
            .code(),
        Some(9)
    );
}
