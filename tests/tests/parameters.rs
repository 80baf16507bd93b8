//! Parameters in whole jobs, and what `oshinfo` says of them.

use std::collections::BTreeSet;
use std::fs;

use oxshmem_tests::{Installation, Outcome, Process};
use serde_json::Value;

const TEAMS: &str = "shmem_max_teams";

fn json(oshinfo: Process) -> Value {
    serde_json::from_str(&oshinfo.args(["--json"]).run().assert_success().stdout).unwrap()
}

fn text<'a>(object: &'a Value, field: &str) -> &'a str {
    object[field].as_str().unwrap()
}

/// The parameters that `oshinfo` shows, in the form that a PE prints them.
fn shown(oshinfo: Process) -> BTreeSet<String> {
    let report = json(oshinfo.args(["--all"]));
    let line = |p| {
        format!(
            "{} = {:?} ({})",
            text(p, "name"),
            text(p, "value"),
            text(p, "source")
        )
    };
    report["parameters"]
        .as_array()
        .unwrap()
        .iter()
        .map(line)
        .collect()
}

/// The parameters that running PEs have.
fn in_force(job: Process) -> BTreeSet<String> {
    let outcome = job.env("SHMEM_DEBUG", "1").run().assert_success();
    let lines = outcome
        .stderr
        .lines()
        .filter_map(|line| line.split_once("parameter "));
    lines.map(|(_, setting)| setting.to_owned()).collect()
}

#[track_caller]
fn assert_prints(outcome: &Outcome, line: &str) {
    assert!(
        outcome.stdout.lines().any(|l| l.trim() == line),
        "no {line:?}\n{outcome}"
    );
}

#[test]
fn a_running_pe_has_what_oshinfo_shows() {
    let site = Installation::default()
        .with_faulty_plugin()
        .with("etc/oxshmem/mca-params.conf", "spml_faulty_chunk = 2048");
    for options in ["", "--mca spml ^faulty --mca shmem_wait_yield 1000us"] {
        let shown = shown(site.oshinfo(options));
        assert!(
            shown
                .iter()
                .any(|line| line.starts_with("spml_faulty_chunk = \"2K\""))
        );
        assert_eq!(in_force(site.job(options)), shown);
    }
}

#[test]
fn each_source_wins_alone_and_over_all_weaker_ones() {
    let sources = [
        "default",
        "system file",
        "user file",
        "tune file",
        "environment",
        "command line",
        "override file",
    ];
    let cases = (1..sources.len()).flat_map(|top| [top..=top, 0..=top]);
    for ranks in cases {
        let setting = |rank: usize| match ranks.contains(&rank) {
            true => format!("# a comment\r\n{TEAMS} = 1{rank}"),
            false => String::new(),
        };
        let site = Installation::default()
            .with("etc/oxshmem/mca-params.toml", setting(1))
            .with("etc/oxshmem/mca-params-override.conf", setting(6));
        let mut options = "--tune run.conf".to_owned();
        if ranks.contains(&5) {
            options += &format!(" --mca {TEAMS} 15");
        }
        let prepare = |process: Process| {
            let process = process
                .file(".oxshmem/mca-params.conf", setting(2))
                .file("run.conf", setting(3));
            match ranks.contains(&4) {
                true => process.env(format!("OXSHMEM_MCA_{TEAMS}"), "14"),
                false => process,
            }
        };
        let top = *ranks.end();
        let winner = format!("{TEAMS} = \"1{top}\" ({}", sources[top]);
        for lines in [
            in_force(prepare(site.job(&options))),
            shown(prepare(site.oshinfo(&options))),
        ] {
            let line = lines.iter().find(|line| line.starts_with(TEAMS)).unwrap();
            assert!(line.starts_with(&winner), "{line} for {ranks:?}");
            assert_eq!(line.contains(":2)"), winner.ends_with("file"), "{line}");
        }
    }
}

#[test]
fn a_doubtful_setting_draws_one_warning_per_job() {
    let site = Installation::default().with("etc/oxshmem/mca-params-override.toml", "spml = 'shm'");
    for (options, words) in [
        (
            "--mca spml_shm_prority 5",
            ["spml_shm_prority", "did you mean spml_shm_priority?"],
        ),
        (
            "--mca btl self,vader --mca memory ^patcher",
            ["Open MPI", "btl, memory"],
        ),
        (
            "--mca spml ucx",
            ["spml is ignored", "mca-params-override.toml:1"],
        ),
        (
            "--mca mca_base_component_path absent",
            ["cannot search", "absent"],
        ),
    ] {
        site.job(options).run().assert_success_saying(&words);
    }
}

#[test]
fn a_bad_setting_stops_start_up_with_one_message() {
    let site = Installation::default();
    for (options, words) in [
        (
            "--tune bad.conf",
            [
                "bad.conf:2",
                "spml_shm_direct is \"maybe\", but must be true or false",
            ],
        ),
        ("--tune absent.conf", ["absent.conf", "No such file"]),
        ("--mca spml shm,^ucx", ["command line", "not a mix"]),
        (
            "--mca atomic gpu",
            ["no atomic component \"gpu\"", "installed: cpu"],
        ),
        ("--mca spml ^shm", ["shm excluded", "command line"]),
    ] {
        for process in [site.job(options), site.oshinfo(options)] {
            let process = process.file("bad.conf", "\nspml_shm_direct = maybe");
            process.run().assert_failure_saying(&words);
        }
    }
}

#[test]
fn parsable_output_has_the_form_of_ompi_info() {
    let site = Installation::default().with_faulty_plugin();
    let oshinfo = site.oshinfo("--parsable --param spml shm,faulty --mca spml_faulty_places /a:/b");
    let outcome = oshinfo.run().assert_success();
    assert_prints(&outcome, "mca:spml:shm:param:spml_shm_priority:value:100");
    assert_prints(
        &outcome,
        "mca:spml:faulty:param:spml_faulty_places:value:\"/a:/b\"",
    );
    assert_prints(
        &outcome,
        "mca:spml:faulty:param:spml_faulty_places:source:command line",
    );
    assert!(!outcome.stdout.contains("atomic"), "{outcome}");
}

#[test]
fn options_narrow_what_is_shown() {
    let site = Installation::default().with_faulty_plugin();
    let names = |options, list: &str| -> Vec<String> {
        let report = json(site.oshinfo(options));
        report[list]
            .as_array()
            .unwrap()
            .iter()
            .map(|item| text(item, "name").into())
            .collect()
    };
    assert_eq!(
        names("--param spml faulty --level 1", "parameters"),
        ["spml_faulty_fault"]
    );
    assert_eq!(names("--param spml all", "components"), ["shm", "faulty"]);
    assert_eq!(
        names("--param spml all --selected-only", "components"),
        ["shm"]
    );
    assert_eq!(names("--show-failed", "components"), [""; 0]);
    assert_eq!(
        names(
            "--show-failed --mca spml_faulty_fault decline",
            "components"
        ),
        ["faulty"]
    );

    let plugins = fs::canonicalize(site.path("lib/oxshmem")).unwrap();
    let paths = site.oshinfo("--path pkglibdir").run();
    assert_prints(&paths, &format!("pkglibdir: {}", plugins.display()));
    site.oshinfo("--param spml tcp")
        .run()
        .assert_failure_saying(&["spml tcp", "spml shm"]);
}

#[test]
fn explain_gives_every_component_a_reason() {
    let site = Installation::default().with_faulty_plugin();
    for (options, line) in [
        ("", "won: it has priority 100"),
        ("", "lost: shm came first and is enough; it can run here"),
        (
            "--mca spml_faulty_priority 101",
            "lost: faulty came first and is enough; it can run here",
        ),
        (
            "--mca spml_faulty_fault decline",
            "declined: no device is plugged in",
        ),
        (
            "--mca spml shm",
            "excluded: spml = \"shm\" from the command line",
        ),
    ] {
        assert_prints(
            &site
                .oshinfo(options)
                .args(["--explain"])
                .run()
                .assert_success(),
            line,
        );
    }
    site.oshinfo("--explain --nodes 2")
        .run()
        .assert_failure_saying(&["no spml component"]);
}

#[test]
fn check_fails_on_a_bad_value_or_name() {
    let site = Installation::default();
    let check = |text| {
        site.oshinfo("--check site.toml")
            .file("site.toml", text)
            .run()
    };
    let good = check("btl = 'self'\n[spml.shm]\ndirect = 'No'").assert_success();
    assert_eq!(good.stdout, "spml_shm_direct = \"false\"\n");
    check("\nspml.shm.direct = 3").assert_failure_saying(&["site.toml:2", "true or false"]);
    check("spml.shm.driect = true").assert_failure_saying(&["site.toml:1", "spml_shm_direct?"]);
}

#[test]
fn the_template_sets_nothing_until_uncommented_and_then_the_defaults() {
    let site = Installation::default().with_faulty_plugin();
    let template = site.oshinfo("--template").run().assert_success().stdout;
    let uncommented = template.replace("\n# ", "\n## ").replace("\n#", "\n");
    let defaults = shown(site.oshinfo("")).into_iter();
    let defaults: BTreeSet<_> = defaults
        .map(|line| line.replace(" (default)", ""))
        .collect();
    for name in ["a.toml", "a.conf"] {
        let check = |text: &str| site.oshinfo("--check").args([name]).file(name, text).run();
        assert_eq!(check(&template).assert_success().stdout, "");
        let set = check(&uncommented).assert_success().stdout;
        assert_eq!(
            set.lines().map(String::from).collect::<BTreeSet<_>>(),
            defaults
        );
    }
}
