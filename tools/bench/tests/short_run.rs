//! Very short runs against the release build. Nothing here looks at how long anything took.

use std::fs;
use std::process::{Command, Output};

use oxshmem_tests::{Gpu, built};
use serde_json::Value;
use tempfile::TempDir;

fn without_json(scratch: &TempDir, arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_oshbench"));
    command
        .current_dir(scratch)
        .arg("--bin-dir")
        .arg(built("oshrun").with_file_name(""))
        .args("--cache-dir cache --rounds 1 --slice 1".split(' '))
        .args(arguments.split(' '));
    command
}

fn command(scratch: &TempDir, arguments: &str) -> Command {
    without_json(scratch, &format!("--json - {arguments}"))
}

fn tune(scratch: &TempDir, arguments: &str) -> Output {
    let arguments = format!("--timeout 60 --tune {arguments}");
    without_json(scratch, &arguments).output().unwrap()
}

fn oshbench(scratch: &TempDir, arguments: &str) -> Output {
    command(scratch, arguments).output().unwrap()
}

fn report(output: &Output) -> Value {
    serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"))
}

#[test]
fn every_row_has_a_value_and_a_floor() {
    let scratch = TempDir::new().unwrap();
    let list = String::from_utf8(oshbench(&scratch, "--list").stdout).unwrap();
    let output = oshbench(&scratch, "--plugins . --timeout 60 --rust");
    let report = report(&output);
    let rows = report["rows"].as_array().unwrap();

    assert_eq!(report["format"], 1);
    assert!(list.contains("reduce.1M"));
    assert!(
        rows.iter()
            .map(|row| row["name"].as_str().unwrap())
            .eq(list.lines())
    );
    for row in rows {
        let name = row["name"].as_str().unwrap();
        let not_in_rust = [
            "static",
            "active_set",
            "plugins",
            "oshinfo",
            "check",
            "trace",
            "growth",
            "space",
        ];
        let has_rust = !not_in_rust.iter().any(|word| name.contains(word));
        for (column, is_there) in [
            ("oxshmem", true),
            ("floor", !name.ends_with(".run")),
            ("rust", has_rust),
        ] {
            let result = &row["results"][column];
            if !is_there {
                assert_eq!(result["status"], "absent", "{row}");
                continue;
            }
            assert_eq!(result["status"], "ok", "{row}");
            assert_eq!(result["samples"][0], result["median"], "{row}");
            assert!(result["ratio"].as_f64().unwrap() > 0.0, "{row}");
        }
    }
    assert!(output.status.success());
}

/// Three do not divide the buffers. For 17, the largest blocks do not all fit.
#[test]
fn collectives_are_right_with_any_number_of_pes() {
    let scratch = TempDir::new().unwrap();
    for (pes, chosen, rows) in [
        (3, " --read-results", 24),
        (17, " broadcast.1M alltoall.1M", 2),
    ] {
        let output = oshbench(
            &scratch,
            &format!("--timeout 60 --rust --pes {pes}{chosen}"),
        );
        let report = report(&output);
        assert_eq!(report["pes"], pes);
        assert_eq!(report["rows"].as_array().unwrap().len(), rows);
        for row in report["rows"].as_array().unwrap() {
            let name = row["name"].as_str().unwrap();
            for column in ["oxshmem", "floor", "rust"] {
                let is_absent = (pes, name) == (17, "alltoall.1M")
                    || column == "rust" && name.starts_with("active_set");
                let status = if is_absent { "absent" } else { "ok" };
                assert_eq!(row["results"][column]["status"], status, "{row}");
            }
        }
    }
}

#[test]
fn an_mpi_peer_runs_the_collectives_and_nothing_else() {
    let scratch = TempDir::new().unwrap();
    let peer = "[[peer]]\nname = 'mpi'\ncompiler = 'mpicc.mpich -Werror'\n\
                launcher = 'mpiexec.hydra -n {n}'\n\
                env = { UCX_TLS = 'sm,self', UCX_NET_DEVICES = 'lo' }\n";
    fs::write(scratch.path().join("peers.toml"), peer).unwrap();
    let collectives = "broadcast.4K reduce.4K fcollect.4K collect.4K alltoall.4K";
    let arguments = format!("--timeout 60 --peers peers.toml {collectives} p.heap job.2");
    let report = report(&oshbench(&scratch, &arguments));
    let rows = report["rows"].as_array().unwrap();

    assert_eq!(rows.len(), 7);
    for row in rows {
        let is_collective = collectives.contains(row["name"].as_str().unwrap());
        let status = if is_collective { "ok" } else { "absent" };
        assert_eq!(row["results"]["mpi"]["status"], status, "{row}");
    }
}

#[test]
fn peers_that_fail_hang_or_lose_data_are_shown_as_such() {
    let scratch = TempDir::new().unwrap();
    let [oshcc, oshrun] = ["oshcc", "oshrun"].map(|tool| built(tool).display().to_string());
    let lossy = scratch.path().join("lossy.c");
    fs::write(
        &lossy,
        "void shmem_long_p(long *dest, long value, int pe) {}\n",
    )
    .unwrap();
    let peers = [
        ("failed", "false".into(), "true {n}".into()),
        ("hung", format!("'{oshcc}'"), "sh -c 'sleep 100' {n}".into()),
        (
            "wrong",
            format!("'{oshcc}' '{}'", lossy.display()),
            format!("'{oshrun}' -n {{n}}"),
        ),
    ];
    let file: String = peers
        .iter()
        .map(|(name, compiler, launcher)| {
            format!("[[peer]]\nname = {name:?}\ncompiler = {compiler:?}\nlauncher = {launcher:?}\n")
        })
        .collect();
    fs::write(scratch.path().join("peers.toml"), file).unwrap();

    let output = oshbench(&scratch, "--peers peers.toml --timeout 5 p.heap");
    let results = &report(&output)["rows"][0]["results"];
    for (name, ..) in peers {
        assert_eq!(results[name]["status"], name, "{results}");
    }
    assert!(output.status.success());
}

#[test]
fn the_plot_has_a_dot_for_each_ratio_and_keeps_names_as_text() {
    let scratch = TempDir::new().unwrap();
    let [oshcc, oshrun] = ["oshcc", "oshrun"].map(|tool| built(tool).display().to_string());
    let peer = format!(
        "[[peer]]\nname = '<b>&'\ncompiler = \"'{oshcc}'\"\nlauncher = \"'{oshrun}' -n {{n}}\"\n"
    );
    fs::write(scratch.path().join("peers.toml"), peer).unwrap();
    let output = oshbench(
        &scratch,
        "--peers peers.toml --plot plot.svg job.2 resident",
    );
    assert!(output.status.success(), "{output:?}");

    let plot = fs::read_to_string(scratch.path().join("plot.svg")).unwrap();
    // The peer and the floor, in the legend and on two rows.
    assert_eq!(plot.matches("<circle").count(), 6, "{plot}");
    assert!(
        plot.contains("&lt;b&gt;&amp;") && plot.contains("resident"),
        "{plot}"
    );
}

#[test]
fn a_failure_of_our_own_job_fails_the_run() {
    let output = oshbench(&TempDir::new().unwrap(), "--mca spml nonesuch job.2");
    let ours = &report(&output)["rows"][0]["results"]["oxshmem"];
    assert!(
        ours["detail"].as_str().unwrap().contains("nonesuch"),
        "{ours}"
    );
    assert!(!output.status.success());
}

#[test]
fn device_rows_run_on_the_cuda_double() {
    let scratch = TempDir::new().unwrap();
    let rows = "device.put.4K device.get.8 device.fetch_add device.staged_put.8 device.job \
                device.beside.put.64";
    let mut command = command(&scratch, &format!("--timeout 60 --device cuda {rows}"));
    let output = command.envs(Gpu::Cuda.environment()).output().unwrap();
    let report = report(&output);
    let rows = report["rows"].as_array().unwrap();

    assert_eq!(rows.len(), 6);
    for row in rows {
        let has_floor = row["name"] != "device.fetch_add.8";
        assert_eq!(row["results"]["oxshmem"]["status"], "ok", "{row}");
        assert_eq!(
            row["results"]["floor"]["status"] == "ok",
            has_floor,
            "{row}"
        );
    }
}

/// One round proves no gain, so each default stays, as a comment.
#[test]
fn tuning_writes_a_file_that_jobs_can_read() {
    let scratch = TempDir::new().unwrap();
    for (file, transport, names) in [
        (
            "node.toml",
            "shm",
            ["scoll_sm_flat_members", "scoll_sm_reduce_split"],
        ),
        (
            "network.conf",
            "ucx",
            ["scoll_basic_eager_limit", "scoll_basic_chunk"],
        ),
    ] {
        let path = scratch.path().join(file);
        fs::write(&path, "old").unwrap();
        let output = tune(&scratch, &format!("{file} --pes 3 --transport {transport}"));
        assert!(output.status.success(), "{output:?}");
        let text = fs::read_to_string(&path).unwrap();
        assert_eq!(text.as_bytes(), output.stdout);
        assert!(
            text.contains("3 PEs") && text.contains("more --rounds"),
            "{text}"
        );

        fs::write(&path, text.replace("# scoll_", "scoll_")).unwrap();
        let check = Command::new(built("oshinfo"))
            .arg("--check")
            .arg(path)
            .output()
            .unwrap();
        let set = String::from_utf8_lossy(&check.stdout);
        assert!(check.status.success(), "{check:?}");
        assert!(names.iter().all(|name| set.contains(name)), "{set}");
    }
}

#[test]
fn tuning_refuses_an_unwritable_file_before_it_measures() {
    let scratch = TempDir::new().unwrap();
    fs::create_dir(scratch.path().join("directory")).unwrap();
    for file in ["missing/file", "directory", "missing/"] {
        let output = tune(&scratch, file);
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success());
        assert!(
            said.starts_with(&format!("Error: cannot write {file}:")),
            "{said}"
        );
    }
}

#[test]
fn tuning_that_fails_keeps_the_old_file() {
    let scratch = TempDir::new().unwrap();
    let path = scratch.path().join("file");
    fs::write(&path, "old").unwrap();
    let output = tune(&scratch, "file --mca spml nonesuch");
    assert!(!output.status.success());
    assert!(
        String::from_utf8_lossy(&output.stderr).contains("nonesuch"),
        "{output:?}"
    );
    assert_eq!(fs::read_to_string(path).unwrap(), "old");
    // The file and the cache.
    assert_eq!(fs::read_dir(&scratch).unwrap().count(), 2);
}
