//! Loading plugins, good and broken, in whole jobs.

use oxshmem_framework::Spml;
use oxshmem_framework::conformance::Kit;
use oxshmem_tests::{Installation, Outcome, Process};

const FIRST: &str = "--mca spml_faulty_priority 200";

fn installed() -> Installation {
    Installation::default().with_faulty_plugin()
}

/// Compiles `lib/oxshmem/bad.so` from C. Its manifest's fields are separated by spaces.
fn handmade(manifest: &str, code: &str, flags: &[&str]) -> Installation {
    let section = match manifest {
        "" => String::new(),
        _ => format!(
            "__attribute__((section(\".oxshmem.manifest\"))) const char manifest[] = \"{}\";",
            manifest.replace(' ', "\\000")
        ),
    };
    let site = Installation::default();
    Process::new("cc")
        .file("bad.c", format!("{section}\n{code}\n"))
        .args(["-shared", "-fPIC", "bad.c", "-o"])
        .args([site.path("lib/oxshmem/bad.so")])
        .args(flags)
        .run()
        .assert_success();
    site
}

const MANIFEST: &str = "abi=2 framework=spml name=faulty version=1 about= priority=200";

/// A library that needs another, which is not installed.
fn with_missing_library() -> Installation {
    let dependency = handmade("", "int gone;", &["-Wl,-soname,libgone.so.1"]);
    let path = dependency.path("lib/oxshmem/bad.so");
    handmade(
        MANIFEST,
        "",
        &["-Wl,--no-as-needed", path.to_str().unwrap()],
    )
}

fn patched(change: impl FnOnce(&mut Vec<u8>)) -> Installation {
    let mut bytes = Installation::faulty_plugin();
    change(&mut bytes);
    Installation::default().with("lib/oxshmem/bad.so", bytes)
}

fn replace(bytes: &mut [u8], old: &[u8], new: &[u8]) {
    let places = (0..bytes.len()).filter(|&at| bytes[at] == old[0] && bytes[at..].starts_with(old));
    for at in places.collect::<Vec<_>>() {
        bytes[at..at + new.len()].copy_from_slice(new);
    }
}

#[track_caller]
fn assert_silent(outcome: Outcome) {
    assert_eq!(outcome.assert_success().stderr, "");
}

#[test]
fn a_plugin_is_opened_only_when_it_is_needed() {
    let site = installed();
    let is_opened = |process: Process| {
        let outcome = process.env("LD_DEBUG", "files").run().assert_success();
        outcome.stderr.contains("faulty.so")
    };
    assert!(is_opened(site.job(FIRST)));
    assert!(!is_opened(site.job("--mca spml_faulty_depth 9")));
    assert!(!is_opened(site.job(&format!("{FIRST} --mca spml ^faulty"))));
    assert!(!is_opened(site.oshinfo("--all")));
}

#[test]
fn a_plugin_carries_a_job_and_its_panic_ends_the_job() {
    let site = installed();
    assert_silent(site.job(FIRST).run());
    let outcome = site
        .job(&format!("{FIRST} --mca spml_faulty_fault panic_in_put"))
        .run();
    assert!(
        outcome.status.code().is_some_and(|code| code != 0),
        "{outcome}"
    );
    assert!(
        outcome.stderr.contains("panicked: the transport broke"),
        "{outcome}"
    );
}

#[test]
fn an_error_from_any_method_names_its_component() {
    let site = installed();
    for (fault, words) in [
        ("look_up_in_start", "\"port\" is looked up too early"),
        ("fail_in_open", "no queue is left"),
        ("fail_in_quiet", "the link is down"),
        ("use_address", "a target's address is not known"),
        ("look_up_unknown_key", "cannot look up \"port\" of PE"),
        ("look_up_unknown_pe", "there is no PE 99 in a job of 3"),
        ("publish_late", "\"port\" is published too late"),
    ] {
        let job = site.job(&format!("{FIRST} --mca spml_faulty_fault {fault}"));
        let outcome = job
            .run()
            .assert_failure_saying(&[&format!("spml faulty: {words}")]);
        assert_eq!(
            outcome.stderr.matches("spml faulty").count(),
            1,
            "{outcome}"
        );
    }
}

#[test]
fn declining_in_start_lets_the_next_one_try() {
    let options =
        format!("{FIRST} --mca spml_faulty_fault decline_in_start --mca spml_base_verbose 1");
    let outcome = installed().job(&options).run().assert_success();
    for words in ["spml faulty: declined: the device is busy", "spml shm: won"] {
        assert_eq!(outcome.stderr.matches(words).count(), 3, "{outcome}");
    }
}

#[test]
fn a_plugin_that_aborts_does_not_stop_its_own_cure() {
    let site = installed().with(
        "etc/oxshmem/mca-params.conf",
        "spml_faulty_fault = abort_in_query",
    );
    assert!(!site.oshinfo("").run().status.success());
    for arguments in ["--path", "--template", "--check cure.conf"] {
        site.oshinfo(arguments)
            .file("cure.conf", "spml = ^faulty")
            .run()
            .assert_success();
    }
}

#[test]
fn a_plugin_gets_values_of_every_type_from_every_source() {
    let site = installed().with(
        "etc/oxshmem/mca-params.toml",
        "spml.faulty.places = ['/a', '/b']",
    );
    site.job("--mca spml faulty --mca spml_faulty_fault show_params --mca spml_faulty_queue -5")
        .env("OXSHMEM_MCA_spml_faulty_chunk", "2k")
        .file(".oxshmem/mca-params.conf", "spml_faulty_patience = 20ms")
        .run()
        .assert_failure_saying(&["spml faulty", "(-5)", "(2048)", "20ms", r#"["/a", "/b"]"#]);
}

#[test]
fn a_value_for_a_plugin_that_is_not_selected_is_checked_all_the_same() {
    let site = installed();
    assert_silent(site.job("--mca spml_faulty_depth 9").run());
    let refused = site.job("--mca spml_faulty_depth 4097").run();
    refused.assert_failure_saying(&["spml_faulty_depth", "from -5 to 4096"]);
    let deprecated = site.job("--mca spml_faulty_length 9").run();
    deprecated.assert_success_saying(&["deprecated; use spml_faulty_depth"]);
}

#[test]
fn a_broken_file_is_skipped_and_named_and_cannot_be_asked_for() {
    let undefined = "extern int absent; int *use = &absent;";
    let cases = [
        (patched(Vec::clear), "empty"),
        (patched(|bytes| bytes.truncate(40)), "truncated"),
        (
            patched(|bytes| bytes.truncate(bytes.len() / 2)),
            "truncated",
        ),
        (
            patched(|bytes| bytes.truncate(bytes.len() - 1)),
            "truncated",
        ),
        (
            patched(|bytes| *bytes = b"INPUT(-lc)".into()),
            "not a shared library",
        ),
        // The machine in the ELF header becomes MIPS.
        (patched(|bytes| bytes[18] = 8), "another kind of machine"),
        // A slot of a table has another name, as in a build from changed sources.
        (
            patched(|bytes| replace(bytes, b"quiet_pe", b"quiet_xx")),
            "interfaces differ",
        ),
        (handmade("", "int other;", &[]), "no manifest"),
        (handmade("abi=0 anything", "", &[]), "plugin ABI 0"),
        (handmade("abi=2 framework=spml", "", &[]), "damaged"),
        (handmade(MANIFEST, "", &[]), "symbol oxshmem_plugin"),
        (
            handmade(MANIFEST, undefined, &[]),
            "undefined symbol: absent",
        ),
        (
            handmade(&MANIFEST.replace("200", "high"), "", &[]),
            "default for priority",
        ),
    ];
    for (site, reason) in cases {
        let words = ["skipped", "bad.so", reason];
        site.job(FIRST).run().assert_success_saying(&words);
        site.job("--mca spml faulty")
            .run()
            .assert_failure_saying(&words);
        let failed = site.oshinfo("--show-failed").run().assert_success();
        assert!(failed.stdout.contains(reason), "{failed}");
    }
}

#[test]
fn a_plugin_of_abi_1_is_named_and_skipped_without_being_run() {
    let deadly = "__attribute__((constructor)) static void run(void) { __builtin_trap(); }";
    let site = handmade(&MANIFEST.replace("abi=2", "abi=1"), deadly, &[]);
    let words = [
        "skipped",
        "bad.so",
        "plugin ABI 1",
        "rebuild it",
        "changelog",
    ];
    site.job("").run().assert_success_saying(&words);
    let asking = site.job("--mca spml faulty").run();
    asking.assert_failure_saying(&words);
}

/// `tests/plugins/in_c.c`, with one piece of its text replaced.
fn in_c(old: &str, new: &str) -> Installation {
    let source = include_str!("../plugins/in_c.c");
    assert!(source.contains(old), "{old}");
    handmade("", &source.replacen(old, new, 1), &[])
}

#[test]
fn a_plugin_in_c_conforms_and_carries_a_job_despite_an_unknown_framework() {
    let site = in_c("", "");
    let kit = Kit::<dyn Spml>::in_plugin(site.path("lib/oxshmem/bad.so"), "in_c");
    kit.run().assert_passed();
    let outcome = site.job("--mca spml in_c --mca spml_base_verbose 1").run();
    assert!(outcome.stderr.contains("spml in_c: won"), "{outcome}");
    outcome.assert_success_saying(&["its future component in_c", "this release lacks"]);
}

#[test]
fn a_root_or_table_that_breaks_the_abi_is_refused() {
    for (old, new, reason) in [
        ("oxshmem_plugin = {2", "oxshmem_plugin = {3", "ABI 3"),
        ("sizeof spml,", "sizeof spml - 8,", "SpmlTable has 96 bytes"),
        ("spml, release", "spml, NULL", "has a null release"),
        (".start = succeed", ".start = NULL", "has a null start"),
        (".query = query", ".query = NULL", "has a null query"),
    ] {
        let (site, words) = (in_c(old, new), ["skipped", "bad.so", reason]);
        site.job("").run().assert_success_saying(&words);
        let asking = site.job("--mca spml in_c").run();
        asking.assert_failure_saying(&words);
    }
    // These show only once the component is running.
    for (old, new, reason) in [
        (".get = get", ".get = NULL", "ChannelTable has a null get"),
        ("NODE = 0", "NODE = 7", "a value that is no Reach"),
    ] {
        let outcome = in_c(old, new).job("--mca spml in_c").run();
        outcome.assert_failure_saying(&[reason]);
    }
}

#[test]
fn a_panic_in_query_skips_the_component() {
    let site = installed();
    let job = site.job(&format!("{FIRST} --mca spml_faulty_fault panic_in_query"));
    job.run()
        .assert_success_saying(&["skipped", "faulty.so", "the query broke"]);
}

#[test]
fn of_two_equal_components_the_first_on_the_path_is_kept() {
    let site = installed().with("mine/copy.so", Installation::faulty_plugin());
    let path = format!(
        "{}:SYSTEM_DEFAULT:SYSTEM_DEFAULT",
        site.path("mine").display()
    );
    let job = site
        .job("")
        .env("OXSHMEM_MCA_mca_base_component_path", path);
    job.run()
        .assert_success_saying(&["faulty.so: its spml component faulty", "mine/copy.so"]);
}

#[test]
fn a_missing_library_is_quiet_until_the_component_is_listed() {
    let site = with_missing_library();
    assert_silent(site.job("").run());
    let listed = site.job("--mca spml shm,faulty").run();
    listed.assert_success_saying(&["bad.so", "libgone.so.1"]);
    let summary = site.oshinfo("").run().assert_success();
    assert!(summary.stdout.contains("libgone.so.1"), "{summary}");
}

#[test]
fn a_listed_component_that_declines_is_named_once() {
    let site = installed();
    let job = |list| {
        site.job(&format!(
            "--mca spml_faulty_fault decline --mca spml {list}"
        ))
    };
    let words = ["faulty declined", "no device is plugged in"];
    job("faulty,shm").run().assert_success_saying(&words);
    job("faulty").run().assert_failure_saying(&words);
    job("^shm").run().assert_failure_saying(&words);
}

#[test]
fn leaving_out_shm_for_a_network_draws_one_warning() {
    let site = installed();
    let options = "--mca spml faulty --mca spml_faulty_everywhere true";
    // The job goes no further, since this network brings no atomic component.
    let outcome = site.job(options).run();
    assert_eq!(
        outcome.stderr.matches("leaves out shm").count(),
        1,
        "{outcome}"
    );
}

#[test]
fn a_manifest_from_a_later_release_is_understood() {
    let later = format!("{MANIFEST} colour=red param=rate type=ratio default=1:2 level=1 help=");
    let outcome = handmade(&later, "", &[])
        .oshinfo("--param spml faulty")
        .run();
    assert!(
        outcome.stdout.contains("current value: \"1:2\""),
        "{outcome}"
    );
    assert_silent(outcome);
}
