//! However a job ends, what its PEs wrote is kept, once, and the cause is told.

use std::fs;
use std::io::Read;
use std::os::unix::net::UnixListener;

use oxshmem_tests::{Outcome, Process, Program, built};
use tempfile::TempDir;

use crate::{HYDRA, OPEN_MPI, SLURM_PMI, SLURM_PMIX, cluster};

/// Two PEs on each.
const HOSTS: &str = "node1:2,node2:2";

fn oshrun() -> Process {
    Process::new(built("oshrun"))
}

fn on_two_nodes(launcher: &[&str], option: &str) -> Process {
    let launcher = cluster(launcher).args([option, HOSTS]);
    let launcher = launcher.env("UCX_NET_DEVICES", "eth0");
    launcher.env("OMPI_MCA_mca_base_env_list", "UCX_NET_DEVICES")
}

/// Runs `last_words.c`, and gives each PE's file too.
fn last_words(launcher: Process, args: &[&str]) -> (Outcome, [String; 4]) {
    last_words_under(launcher, &[], args)
}

fn last_words_under(launcher: Process, wrapper: &[&str], args: &[&str]) -> (Outcome, [String; 4]) {
    let directory = TempDir::new().unwrap();
    let program = Program::new("launch/last_words").build();
    let job = launcher.args(["-n", "4"]).args(wrapper);
    let outcome = job.args([&program, directory.path()]).args(args).run();
    let read = |pe: usize| fs::read_to_string(directory.path().join(pe.to_string()));
    let files = [0, 1, 2, 3].map(|pe| read(pe).unwrap_or_else(|_| panic!("{outcome}")));
    (outcome, files)
}

const DATA: &str = "data\n";
const BOTH: &str = "data\nhandler\n";

/// Launchers add lines of their own.
fn messages(outcome: &Outcome) -> Vec<&str> {
    let is_ours = |line: &&str| line.starts_with("oxshmem: ") || line.starts_with("oshrun: ");
    outcome.stderr.lines().filter(is_ours).collect()
}

/// Asserts the status, and that there is one message, with the words, or none if there are none.
#[track_caller]
fn assert_ends(outcome: &Outcome, status: i32, words: &[&str]) {
    assert_eq!(outcome.status.code(), Some(status), "{outcome}");
    let messages = messages(outcome);
    assert_eq!(messages.len(), words.len().min(1), "{outcome}");
    let is_said = |word: &&str| messages[0].contains(word);
    assert!(words.iter().all(is_said), "expected {words:?}\n{outcome}");
}

/// A PE on each node may come to the same conclusion.
#[track_caller]
fn assert_blames(outcome: &Outcome, words: &str) {
    let messages = messages(outcome);
    assert!(
        outcome.status.code() == Some(1)
            && matches!(messages.len(), 1 | 2)
            && messages.iter().all(|line| line.contains(words)),
        "expected {words:?}\n{outcome}"
    );
}

/// PE 2 runs `exit` beside its counting thread, and PE 3 counts with `dprintf`.
#[track_caller]
fn assert_counted_once(launcher: Process, how: &str) {
    let (outcome, files) = last_words(launcher, &[how, "0", "counts"]);
    assert_eq!(outcome.status.success(), how == "global_exit", "{outcome}");
    for (pe, file) in files.iter().enumerate() {
        let wrong = (0..)
            .zip(file.lines())
            .find(|(at, line)| line.parse() != Ok(*at));
        assert_eq!(wrong, None, "PE {pe}\n{outcome}");
        assert!(
            file.is_empty() || file.ends_with('\n'),
            "PE {pe}\n{outcome}"
        );
    }
}

macro_rules! under {
    ($($module:ident: $launcher:expr;)*) => {$(
        mod $module {
            use super::*;

            #[test]
            fn a_global_exit_flushes_every_pe_and_runs_the_handlers_of_those_that_wait() {
                for status in [0, 7] {
                    let (outcome, files) = last_words($launcher, &["global_exit", &status.to_string()]);
                    assert_eq!(files, [BOTH, DATA, BOTH, DATA], "{outcome}");
                    assert_ends(&outcome, status, &[]);
                }
            }

            #[test]
            fn an_error_flushes_every_pe() {
                let (outcome, files) = last_words($launcher, &["misuse", "0"]);
                assert_eq!(files, [DATA; 4], "{outcome}");
                assert_ends(&outcome, 1, &["PE 0: shmem_long_p"]);
            }

            #[test]
            fn a_pe_that_exits_with_an_error_gives_the_job_its_status() {
                let (outcome, files) = last_words($launcher, &["exit", "7"]);
                assert_ends(&outcome, 7, &["PE 0 exited with status 7"]);
                assert_eq!(files, [BOTH, DATA, DATA, DATA], "{outcome}");
            }

            #[test]
            fn a_pe_that_exits_without_finalizing_is_named_by_one_that_waits() {
                let (outcome, files) = last_words($launcher, &["exit", "0", "allocates"]);
                assert_blames(&outcome, "PE 0, which exited without calling shmem_finalize");
                assert_eq!(files, [BOTH, DATA, DATA, DATA], "{outcome}");
            }

            #[test]
            fn pes_that_all_exit_without_finalizing_lose_nothing() {
                let (outcome, files) = last_words($launcher, &["exit", "0", "exits_too"]);
                assert_eq!(files, [BOTH; 4], "{outcome}");
                assert_ends(&outcome, 0, &[]);
            }

            #[test]
            fn a_pe_that_finalizes_early_is_named() {
                let (outcome, _) = last_words($launcher, &["finalize", "1", "allocates"]);
                assert_blames(&outcome, "PE 0, which has called shmem_finalize");
            }

            #[test]
            fn a_handler_that_is_cut_short_is_reported() {
                let (outcome, files) = last_words($launcher, &["global_exit", "0", "hangs_in_handler"]);
                assert_ends(&outcome, 1, &["PE 2", "exit handlers", "cut short"]);
                assert_eq!(files, [BOTH, DATA, DATA, DATA], "{outcome}");
            }

            #[test]
            fn a_pe_that_is_writing_writes_nothing_twice() {
                assert_counted_once($launcher, "global_exit");
            }
        }
    )*};
}

under! {
    oshrun: oshrun();
    open_mpi: cluster(OPEN_MPI);
    open_mpi_on_two_nodes: on_two_nodes(OPEN_MPI, "--host");
    hydra: cluster(HYDRA);
    hydra_on_two_nodes: on_two_nodes(HYDRA, "-hosts");
    slurm_pmi: cluster(SLURM_PMI);
    slurm_pmix: cluster(SLURM_PMIX);
}

#[test]
fn a_death_that_srun_lets_pass_ends_the_job() {
    let (outcome, files) = last_words(cluster(SLURM_PMI), &["_exit", "3", "allocates"]);
    assert_eq!(files, ["", DATA, DATA, DATA], "{outcome}");
    outcome.assert_failure_saying(&["PE 0, which has died"]);
}

#[test]
fn the_pes_that_mpirun_ends_after_a_death_all_flush() {
    let (outcome, files) = last_words(cluster(OPEN_MPI), &["_exit", "3", "sleeps"]);
    assert_eq!(outcome.status.code(), Some(3), "{outcome}");
    let is_kept = |file: &String| file.starts_with(DATA);
    assert!(files[1..].iter().all(is_kept), "{files:?}\n{outcome}");
}

#[test]
fn thread_sanitizer_has_nothing_to_say_of_a_global_exit() {
    let program = Program::new("launch/last_words").flags(&["-fsanitize=thread"]);
    let job = cluster(HYDRA).args(["-n", "4", "setarch", "-R"]);
    let job = job.args([program.build()]).args([".", "global_exit", "0"]);
    assert_eq!(job.run().assert_success().stderr, "");
}

#[test]
fn nothing_is_written_twice_at_whatever_moment_the_end_comes() {
    for how in ["global_exit", "misuse"].repeat(10) {
        assert_counted_once(oshrun(), how);
    }
}

#[test]
fn a_global_exit_flushes_pes_that_do_not_die_of_sigterm() {
    let (outcome, files) = last_words(oshrun(), &["global_exit", "0", "ignores_sigterm"]);
    assert_eq!(files, [BOTH, DATA, BOTH, DATA], "{outcome}");
    assert_ends(&outcome, 0, &[]);
}

#[test]
fn a_handler_that_waits_for_other_pes_does_not_stop_the_next() {
    let (outcome, files) = last_words(oshrun(), &["global_exit", "0", "waits_in_handler"]);
    assert_eq!(files[2], BOTH, "{outcome}");
    assert_ends(&outcome, 0, &[]);
}

#[test]
fn a_stream_that_stays_locked_is_reported() {
    for launcher in [oshrun(), cluster(HYDRA)] {
        let (outcome, _) = last_words(launcher, &["global_exit", "0", "keeps_a_lock"]);
        assert_ends(&outcome, 1, &["PE 1", "stayed locked"]);
    }
}

#[test]
fn a_global_exit_lets_a_filter_pass_on_what_is_flushed() {
    let filter = ["sh", "-c", r#""$@" | sort"#, "sh"];
    let (outcome, _) = last_words_under(oshrun(), &filter, &["global_exit", "0", "prints"]);
    assert_eq!(outcome.stdout.matches("unfinished").count(), 4, "{outcome}");
    assert_ends(&outcome, 0, &[]);
}

#[test]
fn a_filter_that_is_cut_short_is_reported() {
    let script = "[ $OXSHMEM_PE = 0 ] || exec echo lost > >(sleep 600; cat)";
    let outcome = oshrun().args(["-n", "2", "bash", "-c", script]).run();
    assert_ends(&outcome, 1, &["PE 1", "filter", "cut short"]);
}

#[test]
fn a_slow_reader_is_not_taken_for_a_filter() {
    let script = r#"set -o pipefail; "$0" -n 1 head -c 100000 /dev/zero | { sleep 1.5; wc -c; }"#;
    let shell = Process::new("bash").args(["-c", script]);
    let outcome = shell.args([built("oshrun")]).run();
    assert_eq!(outcome.stdout, "100000\n", "{outcome}");
    assert_ends(&outcome, 0, &[]);
}

#[test]
fn the_library_s_thread_keeps_no_process_alive() {
    let program = Program::new("launch/main_thread_ends").build();
    oxshmem_tests::Job::new(program, 2).assert_passes();
}

#[test]
fn a_descriptor_that_the_program_has_reused_is_not_written_to() {
    let program = Program::new("launch/reuses_descriptors").build();
    let launchers: [fn() -> Process; 3] = [oshrun, || cluster(HYDRA), || cluster(OPEN_MPI)];
    for launcher in launchers {
        for moment in [
            ["before", "finalize"],
            ["after", "finalize"],
            ["after", "global_exit"],
        ] {
            let directory = TempDir::new().unwrap();
            let path = directory.path().join("socket");
            let listener = UnixListener::bind(&path).unwrap();
            let job = launcher().args(["-n", "1"]).args([&program, &path]);
            let outcome = job.args(moment).run();
            listener.set_nonblocking(true).unwrap();
            let mut heard = Vec::new();
            listener
                .accept()
                .unwrap()
                .0
                .read_to_end(&mut heard)
                .unwrap();
            assert_eq!(heard, [0u8; 0], "{outcome}");
        }
    }
}
