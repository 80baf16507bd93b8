//! The example plugin in C, and the conformance kit as a command.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use oxshmem_tests::transports::{mock_plugin, test_plugin};
use oxshmem_tests::{Backend, Job, Outcome, Process, Program, built, repository, suite};

/// The example with some pieces of its text replaced, in a directory of this name.
fn build(name: &str, changes: &[(&str, &str)]) -> PathBuf {
    let mut source = fs::read_to_string(repository().join("examples/c-plugin/cma.c")).unwrap();
    for (old, new) in changes {
        assert!(source.contains(old), "{old}");
        source = source.replacen(old, new, 1);
    }
    compile(name, source)
}

fn compile(name: &str, source: String) -> PathBuf {
    let directory = Path::new(env!("CARGO_TARGET_TMPDIR"))
        .join("c-plugin")
        .join(name);
    fs::create_dir_all(&directory).unwrap();
    let (file, headers) = (
        directory.join("cma.so"),
        repository().join("runtime/include"),
    );
    let flags =
        "-std=c11 -O2 -Wall -Wextra -pedantic -Werror -fvisibility=hidden -shared -fPIC cma.c -I";
    let cc = Process::new("cc")
        .file("cma.c", source)
        .args(flags.split(' '));
    cc.args([&headers, Path::new("-o"), &file])
        .run()
        .assert_success();
    file
}

static EXAMPLE: LazyLock<PathBuf> = LazyLock::new(|| build("example", &[]));

fn path_of(plugin: &Path) -> String {
    format!("{}:SYSTEM_DEFAULT", plugin.with_file_name("").display())
}

fn over_it(backend: Backend, list: &str) -> Backend {
    backend
        .mca("mca_base_component_path", path_of(&EXAMPLE))
        .mca("spml", list)
}

suite!(
    cma,
    over_it(Backend::default(), "cma,shm")
        .mca("spml_cma_priority", "200")
        .divisor(50)
        .sizes(&[3])
);

#[test]
fn it_serves_each_node_beside_ucx() {
    let backend = over_it(Backend::ucx(), "cma,ucx")
        .on_nodes("a a b")
        .divisor(50);
    for program in ["transfers_arrive", "no_stale_values"] {
        let job = Job::on(&backend, Program::new(program).build(), 3).mca("spml_base_verbose", "1");
        let outcome = job.run().assert_success();
        for won in ["spml cma: won", "spml ucx: won"] {
            assert!(outcome.stderr.contains(won), "{outcome}");
        }
    }
}

fn oshinfo(plugin: &Path, arguments: &str) -> Outcome {
    let oshinfo =
        Process::new(built("oshinfo")).env("OXSHMEM_MCA_mca_base_component_path", path_of(plugin));
    oshinfo.args(arguments.split(' ')).run()
}

#[test]
fn its_parameters_are_listed_and_checked() {
    let listed = oshinfo(&EXAMPLE, "--parsable --param spml cma").assert_success();
    for line in [
        "spml_cma_priority:value:60",
        "spml_cma_attach:value:true",
        "spml_cma_blocks:value:1024",
    ] {
        assert!(listed.stdout.contains(line), "{listed}");
    }
    oshinfo(&EXAMPLE, "--mca spml_cma_blocks 0")
        .assert_failure_saying(&["spml_cma_blocks", "from 1 to 1024"]);
}

#[test]
fn numbers_of_every_type_reach_c() {
    let declared = r#"OXSHMEM_PARAM("size", "size", "0", 1, "") OXSHMEM_PARAM("time", "duration", "0", 1, "")
        OXSHMEM_INT_PARAM("int", -9, 9, "0", 1, "") OXSHMEM_PARAM("mode", "enum", "a", 1, "") OXSHMEM_CHOICE("a") OXSHMEM_CHOICE("b")
        OXSHMEM_PARAM("attach""#;
    let shown = r#"OXSHMEM_RELEASE(host);
        #define N(name) (long long)oxshmem_param_number(words, count, name)
        return (OxshmemReplyObjectHeader){.error = oxshmem_error(OXSHMEM_ERROR_KIND_DECLINED, "[%lld %lld %lld %lld %d]",
            N("size"), N("time"), N("int"), N("attach"), oxshmem_text_is(oxshmem_param_text(words, count, "mode"), "b"))};"#;
    let plugin = build(
        "showing",
        &[
            (r#"OXSHMEM_PARAM("attach""#, declared),
            ("OXSHMEM_RELEASE(host);", shown),
        ],
    );
    for (values, expected) in [
        ("1.5k 20ms -5 yes B", "[1536 20000000 -5 1 1]"),
        ("64kB 1.5us 0x3 off a", "[65536 1500 3 0 0]"),
        ("3M 7us 0 1 a", "[3145728 7000 0 1 0]"),
        ("2G 120s 0 1 a", "[2147483648 120000000000 0 1 0]"),
        ("1T 60min 0 1 a", "[1099511627776 3600000000000 0 1 0]"),
        (
            "9000000T 2s 0 1 a",
            "[9223372036854775807 2000000000 0 1 0]",
        ),
    ] {
        let settings = ["size", "time", "int", "attach", "mode"]
            .into_iter()
            .zip(values.split(' '));
        let settings = String::from_iter(
            settings.map(|(name, value)| format!(" --mca spml_cma_{name} {value}")),
        );
        let outcome = oshinfo(&plugin, &format!("--explain{settings}"));
        assert!(outcome.stdout.contains(expected), "{outcome}");
    }
}

fn conform(plugin: &Path) -> Process {
    Process::new(built("oshinfo")).args([Path::new("--conform"), plugin])
}

#[test]
fn plugins_in_either_language_conform() {
    let example = conform(&EXAMPLE).args(["--mca", "spml_cma_blocks", "7"]);
    for (process, jobs) in [
        (example, 1),
        (conform(mock_plugin()), 2),
        (conform(test_plugin("trivial")), 1),
    ] {
        let outcome = process.run().assert_success();
        assert_eq!(
            outcome.stdout.matches("passed  a job").count(),
            jobs,
            "{outcome}"
        );
    }
}

#[test]
fn the_other_frameworks_can_be_written_in_c() {
    let source = fs::read_to_string(repository().join("tests/plugins/other_frameworks.c"));
    let plugin = compile("others", source.unwrap());
    let outcome = conform(&plugin).run().assert_success();
    assert_eq!(
        outcome.stdout.matches("passed  a job").count(),
        4,
        "{outcome}"
    );
    let job = Job::new(Program::new("transfers_arrive").build(), 3)
        .mca("mca_base_component_path", path_of(&plugin));
    let frameworks = ["atomic", "memkind", "ctx", "scoll"];
    let job = frameworks
        .iter()
        .fold(job, |job, it| job.mca(&format!("{it}_base_verbose"), "1"));
    let outcome = job.run().assert_success();
    for framework in frameworks {
        assert!(
            outcome.stderr.contains(&format!("{framework} plain: won")),
            "{outcome}"
        );
    }
}

#[test]
fn what_shows_only_in_a_job_fails_the_kit() {
    let cut = (
        "    struct iovec here = {local",
        "    if (local.len > 2 << 20) local.len = 2 << 20;\n    struct iovec here = {local",
    );
    let local = (
        "return contiguous(process_vm_writev, dest, source);",
        "return memmove((void *)dest->address, source.address, source.len), NULL;",
    );
    for (name, change, words) in [
        ("cutting", cut, "byte 2097152 is wrong"),
        ("local", local, ""),
    ] {
        let outcome = conform(&build(name, &[change])).run();
        let has_failed = outcome.stdout.contains("FAILED  a job") && outcome.stdout.contains(words);
        assert!(
            has_failed && outcome.stdout.matches("FAILED").count() == 1,
            "{outcome}"
        );
        outcome.assert_failure_saying(&["spml cma did not conform"]);
    }
}

#[test]
fn a_plugin_that_cannot_be_checked_does_not_pass() {
    for (name, change, words) in [
        (
            "declining",
            ("1, 0) != 1)", "1, 0) == 1)"),
            "could be checked",
        ),
        (
            "incomplete",
            ("    .start = start,\n", "    .start = 0 ? start : NULL,\n"),
            "has a null start",
        ),
    ] {
        conform(&build(name, &[change]))
            .run()
            .assert_failure_saying(&[words]);
    }
    conform(&built("liboxshmem.so"))
        .run()
        .assert_failure_saying(&["no manifest"]);
}
