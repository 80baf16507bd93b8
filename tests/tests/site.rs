//! A site's files, and what `oshinfo` tells its admin.

use oxshmem_tests::{Backend, Installation, Job, Outcome, Process, Program, built};

const MAIN: &str = "etc/oxshmem/mca-params.toml";

fn on_host(site: &Installation, host: &str, arguments: &str) -> Outcome {
    let unshare = "--map-current-user --keep-caps --uts sh -c".split(' ');
    let shell = Process::new("unshare")
        .args(unshare)
        .args([r#"hostname "$0"; exec "$@""#, host]);
    shell
        .args([site.path("bin/oshinfo")])
        .args(arguments.split(' '))
        .run()
}

#[track_caller]
fn assert_priority(site: &Installation, host: &str, expected: u32) {
    let outcome = on_host(site, host, "--parsable --param spml shm").assert_success();
    let line = format!("spml_shm_priority:value:{expected}\n");
    assert!(
        outcome.stdout.contains(&line) && outcome.stderr.is_empty(),
        "{host}\n{outcome}"
    );
}

#[test]
fn the_last_drop_in_wins_and_copies_are_passed_over() {
    let site = Installation::default().with(MAIN, "spml_shm_priority = 1");
    let drop_in = |site: Installation, name: &str, value: u32| {
        site.with(
            &format!("etc/oxshmem/mca-params.d/{name}"),
            format!("spml_shm_priority = {value}"),
        )
    };
    let mut site = drop_in(drop_in(site, "20-b.conf", 3), "10-a.toml", 2);
    for copy in ["30.toml~", "30.conf.rpmsave", ".30.toml", "README"] {
        site = drop_in(site, copy, 9);
    }
    assert_priority(&site, "any", 3);
    let alone = on_host(
        &site,
        "any",
        "--parsable --param spml shm --mca mca_base_param_files none",
    );
    assert!(
        alone.stdout.contains("spml_shm_priority:value:100\n"),
        "{alone}"
    );
}

#[test]
fn a_host_gets_the_sections_that_match_it() {
    let text = "\u{feff}[hosts.\"gpu*, big\"]\r\nspml_shm_priority = 2\r\n[hosts.\"GPU[0-4]\".spml.shm]\r\npriority = 3\r\n[spml.shm]\r\npriority = 1\r\n";
    let site = Installation::default().with(MAIN, text);
    for (host, expected) in [
        ("cpu1", 1),
        ("gpu7", 2),
        ("Big.example", 2),
        ("gpu3.example", 3),
        ("bigger", 1),
    ] {
        assert_priority(&site, host, expected);
    }
}

#[test]
fn each_pe_of_a_job_gets_its_own_host_s() {
    let job = Job::on(
        &Backend::mock_nic("a b"),
        Program::new("one_put").build(),
        2,
    )
    .options(["--tune", "t.toml"]);
    let outcome = job
        .process()
        .file("t.toml", "[hosts.b]\nspml_base_verbose = 1\n")
        .run()
        .assert_success();
    assert!(
        outcome.stderr.contains("PE 1: spml") && !outcome.stderr.contains("PE 0: spml"),
        "{outcome}"
    );
}

#[test]
fn a_mistake_in_any_section_is_named_with_its_line() {
    for (text, words) in [
        (
            "\n[hosts.other]\nspml_shm_priority = 'high'",
            [":3", "spml_shm_priority"],
        ),
        (
            "\n[hosts.\"node[01-16]\"]\nspml = 'shm'",
            [":2", "one character"],
        ),
        ("\n[hosts.\"node[1\"]\nspml = 'shm'", [":2", "is wrong"]),
        ("[hosts]\nspml = 'shm'", [":2", "under a pattern"]),
        ("\nhosts = 'a'", [":2", "under a pattern"]),
    ] {
        let site = Installation::default().with(MAIN, text);
        site.oshinfo("").run().assert_failure_saying(&words);
    }
}

#[test]
fn a_broken_file_does_not_stop_the_options_that_help_to_mend_it() {
    for (file, text) in [
        (MAIN, "[spml"),
        (
            "etc/oxshmem/mca-params-override.conf",
            "shmem_check = maybe",
        ),
    ] {
        let site = Installation::default().with(file, text);
        for (arguments, shown) in [
            ("--path", "sysconfdir"),
            ("--template", "#spml_shm_priority"),
            ("--check good", "shmem_max_teams"),
        ] {
            let outcome = site
                .oshinfo(arguments)
                .file("good", "shmem_max_teams = 9")
                .run();
            assert!(outcome.stdout.contains(shown), "{outcome}");
            outcome.assert_success_saying(&["warning", file]);
        }
        let check = site.oshinfo("--check").args([site.path(file)]);
        check.run().assert_failure_saying(&[file]);
        site.oshinfo("--all").run().assert_failure_saying(&[file]);
    }
}

#[test]
fn a_mistake_in_the_site_s_own_file_counts_once() {
    let site = Installation::default().with(MAIN, "spml_shm_priorty = 1");
    let check = site.oshinfo("--check").args([site.path(MAIN)]);
    check.run().assert_failure_saying(&["unknown names: 1"]);
}

#[test]
fn nothing_is_shown_as_selected_when_selection_fails() {
    let outcome = Installation::default()
        .oshinfo("--selected-only --nodes 2")
        .run();
    assert!(
        !outcome.status.success() && !outcome.stdout.contains("MCA atomic"),
        "{outcome}"
    );
}

#[test]
fn a_kernel_s_context_cannot_run_without_its_devices() {
    let outcome = Process::new(built("oshinfo"))
        .args(["--parsable", "--mca", "memkind", "^cuda,hip"])
        .run();
    for line in [
        "mca:ctx:cuda:outcome:declined",
        "mca:ctx:hip:outcome:declined",
    ] {
        assert!(outcome.stdout.contains(line), "{outcome}");
    }
}
