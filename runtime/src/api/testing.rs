//! Tests that run on several PEs.

use std::cell::Cell;
use std::io::{self, Write};
use std::process::{self, Command, Stdio};
use std::{env, thread};

use super::{Job, Outcome, run};

/// In a PE of a test: which of its thread's calls is the one to run.
const WANTED_CALL: &str = "OXSHMEM_TEST_CALL";
/// A PE prints it once it has passed. A harness that found no test to run would exit with 0 too.
const PASSED: &str = "oxshmem::test passed on this PE";

/// In a `#[test]`, runs `body` as [`run`] would on each of `n_pes` PEs. If that job fails, it
/// panics with the job's output.
///
/// ```
/// # /*
/// #[test]
/// # */
/// fn every_pe_is_counted() {
///     oxshmem::test(3, |job| {
///         assert_eq!(job.world().reduce_one(oxshmem::op::Sum, 1), 3);
///     });
/// }
/// # every_pe_is_counted();
/// ```
///
/// It starts the test's executable again under `oshrun`, from `PATH` or as the variable `OSHRUN`
/// names it. So each PE repeats what the test did before this call, apart from earlier calls of this
/// function, and does nothing that comes after it. Call it on the test's own thread.
#[track_caller]
pub fn test<O: Outcome>(n_pes: usize, body: impl FnOnce(&Job) -> O) {
    thread_local!(static CALLS: Cell<usize> = const { Cell::new(0) });
    let call = CALLS.replace(CALLS.get() + 1).to_string();
    match env::var(WANTED_CALL) {
        Ok(wanted) if wanted == call => {
            run(body);
            let reported = writeln!(io::stdout(), "{PASSED}");
            process::exit(reported.is_err().into());
        }
        Ok(_) => {}
        Err(_) => launch(n_pes, &call),
    }
}

#[track_caller]
fn launch(n_pes: usize, call: &str) {
    let oshrun = env::var_os("OSHRUN").unwrap_or("oshrun".into());
    let mut command = Command::new(&oshrun);
    command
        .args(["-n", &n_pes.to_string()])
        .arg(env::current_exe().expect("the test's executable has a path"))
        .env(WANTED_CALL, call)
        .stdin(Stdio::null());
    // The harness names a test's thread after it. A doctest is a program of its own.
    match thread::current().name() {
        Some("main") => command.args(env::args_os().skip(1)),
        Some(test) => command.args([test, "--exact", "--nocapture", "--include-ignored"]),
        None => panic!("call oxshmem::test on the test's own thread"),
    };
    let output = match command.output() {
        Ok(output) => output,
        Err(error) => panic!(
            "cannot run {}: {error}; install oxshmem-tools, or set OSHRUN to the path of oshrun",
            oshrun.display()
        ),
    };
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    let passed = stdout.matches(PASSED).count();
    assert!(
        output.status.success() && passed == n_pes,
        "{passed} of {n_pes} PEs passed ({})\n{stdout}{stderr}",
        output.status
    );
}
