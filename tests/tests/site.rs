//! A site's files, and what `oshinfo` tells its admin.

use oxshmem_tests::{
    Backend, Gpu, Installation, Job, Outcome, Process, Program, built, repository,
};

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

/// Prints some variables as a PE sees them, and whether it can allocate 64 MiB.
const SHOWING: &str = r#"#include <shmem.h>
#include <stdio.h>
#include <stdlib.h>
int main(int count, char **names) {
    shmem_init();
    for (int i = 1; i < count; i++) printf("%s=%s;", names[i], getenv(names[i]));
    printf("%s\n", shmem_malloc(64 << 20) ? "roomy" : "tight");
    shmem_finalize();
}"#;

fn showing(site: &Installation) -> impl Fn(&str) -> Process {
    let program = site.path("showing");
    let oshcc = Process::new(built("oshcc"))
        .file("showing.c", SHOWING)
        .args(["showing.c", "-o"]);
    oshcc.args([&program]).run().assert_success();
    move |names| {
        Process::new(site.path("bin/oshrun"))
            .args(["-n", "1"])
            .args([&program])
            .args(names.split_whitespace())
    }
}

#[test]
fn a_site_sets_variables_that_a_user_can_change_unless_they_are_fixed() {
    let site = Installation::default()
        .with(MAIN, "[env]\r\nUCX_TLS = [\"rc\", \"sm\"]\r\nOwn = 1\r\nlater = 1\r\n[hosts.nowhere.env]\r\nABSENT = 1\r\n")
        .with("etc/oxshmem/mca-params.d/1.conf", "env.later = a b")
        .with("etc/oxshmem/mca-params-override.conf", "ENV_FIXED = site");
    let job = showing(&site)("UCX_TLS Own later FIXED ABSENT")
        .env("Own", "user")
        .env("FIXED", "user");
    let outcome = job.run().assert_success();
    let expected = "UCX_TLS=rc,sm;Own=user;later=a b;FIXED=site;ABSENT=(null);roomy\n";
    assert_eq!((&*outcome.stdout, &*outcome.stderr), (expected, ""));
    let listed = site.oshinfo("--all --parsable").run();
    assert!(listed.stdout.contains("\nenv:UCX_TLS:rc,sm\n"), "{listed}");
    for (text, words) in [
        ("\n[env]\n\"A B\" = 1", "letters, digits"),
        ("\n[env]\nOXSHMEM_MCA_spml = 1", "its own name"),
    ] {
        let check = site.oshinfo("--check bad.toml").file("bad.toml", text);
        check.run().assert_failure_saying(&["bad.toml:3", words]);
    }
}

#[test]
fn the_heap_s_limit_ranks_with_the_standard_s_variable() {
    for (file, with_variable) in [
        (MAIN, "roomy\n"),
        ("etc/oxshmem/mca-params-override.toml", "tight\n"),
    ] {
        let site = Installation::default().with(file, "shmem_symmetric_size = '32M'");
        let job = showing(&site);
        let alone = job("")
            .run()
            .assert_success_saying(&["shmem_symmetric_size"]);
        assert_eq!(alone.stdout, "tight\n");
        assert_eq!(
            job("").env("SHMEM_SYMMETRIC_SIZE", "1G").run().stdout,
            with_variable
        );
    }
}

#[test]
fn a_site_chooses_the_binding_and_the_launcher() {
    let site = Installation::default().with(
        MAIN,
        "[oshrun]\nbind_to = 'hwthread'\nlauncher = '/bin/true'",
    );
    let cpus = |options: &str| {
        let oshrun = Process::new(site.path("bin/oshrun")).args(options.split(' '));
        oshrun.args(["nproc"]).run().assert_success().stdout
    };
    assert_eq!(cpus("-n 1"), "1\n");
    assert_eq!(
        cpus("-n 1 --bind-to none"),
        Process::new("nproc").run().stdout
    );
    site.job("--host a,b,c")
        .run()
        .assert_failure_saying(&["oshrun_launcher=/bin/true"]);
    site.job("--host a,b,c")
        .env("OXSHMEM_LAUNCHER", "/bin/false")
        .run()
        .assert_failure_saying(&["OXSHMEM_LAUNCHER=/bin/false"]);
    site.job("--mca oshrun_map_by sideways")
        .run()
        .assert_failure_saying(&["oshrun_map_by", "sideways"]);
}

#[test]
fn a_rust_program_reads_the_site_s_files_under_another_launcher() {
    let site = Installation::default().with(MAIN, "spml_base_verbose = 1");
    let path = format!(
        "{}:/usr/bin:/bin",
        site.path("bin/oshinfo").with_file_name("").display()
    );
    let job = Process::new("mpiexec.hydra")
        .args(["-n", "2"])
        .args([built("examples/hello")]);
    job.env("PATH", path)
        .run()
        .assert_success_saying(&["PE 1: spml shm: won"]);
}

#[test]
fn oshinfo_gives_the_build_the_libraries_and_what_must_agree() {
    let outcome = Gpu::Cuda
        .process(built("oshinfo"))
        .args(["--parsable", "--all", "--explain"])
        .run()
        .assert_success();
    let commit = Process::new("git")
        .args(["-C".as_ref(), repository().as_os_str()])
        .args(["rev-parse", "--short=12", "HEAD"])
        .run()
        .stdout;
    for line in [
        &format!("oxshmem:version:repo:{commit}"),
        "oxshmem:build:release, ",
        "mca:memkind:cuda:note:using the driver for CUDA 12.8\n",
        ", of libfabric ",
        "shmem_max_teams:must_agree:true",
        "scoll_basic_eager_limit:must_agree:true",
        "shmem_wait_spins:must_agree:false",
    ] {
        assert!(outcome.stdout.contains(line), "{line}\n{outcome}");
    }
}

#[test]
fn health_fails_where_gpus_cannot_reach_each_other() {
    for gpu in [Gpu::Cuda, Gpu::Hip, Gpu::Ze] {
        let health = || gpu.process(built("oshinfo")).args(["--health"]);
        let sound = health().run().assert_success();
        assert!(sound.stdout.contains("ok      peer access"), "{sound}");
        let broken = health().env("GPU_DOUBLE_PEERS", "0").run();
        assert!(
            !broken.status.success() && broken.stdout.contains("FAILED  peer access"),
            "{broken}"
        );
    }
}
