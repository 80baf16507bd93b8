//! Runs any command with a deadline and a clean environment.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};
use std::{env, fmt, thread};

use rustix::process::{Pid, Signal, kill_process_group};
use tempfile::TempDir;

/// Long enough that only a hang reaches it, even on a busy machine.
const DEADLINE: Duration = Duration::from_secs(120);
/// How long a launcher gets to end its PEs before it is killed.
const GRACE: Duration = Duration::from_secs(3);

/// A command whose environment holds only `PATH` and an empty `HOME`, its working directory.
pub struct Process {
    command: Command,
    scratch: TempDir,
    deadline: Duration,
}

impl Process {
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        let scratch = TempDir::with_prefix("oxshmem-test-").expect("a temporary directory");
        let home = scratch.path().join("home");
        fs::create_dir(&home).expect("a home directory");
        let capture = |name| File::create(scratch.path().join(name)).expect("an output file");
        let mut command = Command::new(program);
        command
            .env_clear()
            .envs(env::var_os("PATH").map(|path| ("PATH", path)))
            .env("HOME", &home)
            .current_dir(&home)
            .process_group(0)
            .stdin(Stdio::null())
            .stdout(capture("stdout"))
            .stderr(capture("stderr"));
        Self {
            command,
            scratch,
            deadline: DEADLINE,
        }
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(args);
        self
    }

    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    /// What the command reads from standard input, which is otherwise empty.
    pub fn stdin(mut self, input: impl AsRef<[u8]>) -> Self {
        let path = self.scratch.path().join("stdin");
        fs::write(&path, input).expect("an input file");
        self.command.stdin(File::open(path).expect("an input file"));
        self
    }

    /// Writes a file, at a path relative to `HOME`.
    pub fn file(self, path: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> Self {
        let path = self.scratch.path().join("home").join(path);
        fs::create_dir_all(path.parent().expect("a file has a parent")).expect("a directory");
        fs::write(path, contents).expect("a file in the home directory");
        self
    }

    pub fn deadline(mut self, deadline: Duration) -> Self {
        self.deadline = deadline;
        self
    }

    /// Starts the command as the leader of a new process group.
    pub fn spawn(mut self) -> Running {
        let command = format!("{:?}", self.command);
        let child = self.command.spawn();
        Running {
            child: child.unwrap_or_else(|error| panic!("cannot start {command}: {error}")),
            command,
            scratch: self.scratch,
            deadline: Instant::now() + self.deadline,
        }
    }

    /// Runs the command to its end. Panics at the deadline.
    #[track_caller]
    pub fn run(self) -> Outcome {
        self.spawn().wait()
    }
}

/// A started command. Dropping it ends its process group.
pub struct Running {
    child: Child,
    command: String,
    scratch: TempDir,
    deadline: Instant,
}

impl Running {
    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    /// Waits until standard output so far satisfies `ready`, and returns it.
    #[track_caller]
    pub fn wait_for_stdout(&self, ready: impl Fn(&str) -> bool) -> String {
        let output = || Some(self.captured("stdout")).filter(|text| ready(text));
        let Some(output) = poll(self.deadline, output) else {
            self.overdue()
        };
        output
    }

    #[track_caller]
    pub fn wait(mut self) -> Outcome {
        let Some(status) = self.status_by(self.deadline) else {
            self.overdue()
        };
        Outcome {
            status,
            stdout: self.captured("stdout"),
            stderr: self.captured("stderr"),
            command: self.command.clone(),
        }
    }

    fn status_by(&mut self, deadline: Instant) -> Option<ExitStatus> {
        poll(deadline, || self.child.try_wait().ok().flatten())
    }

    fn captured(&self, stream: &str) -> String {
        let bytes = fs::read(self.scratch.path().join(stream)).expect("the output file");
        String::from_utf8_lossy(&bytes).into_owned()
    }

    #[track_caller]
    fn overdue(&self) -> ! {
        let (stdout, stderr) = (self.captured("stdout"), self.captured("stderr"));
        panic!(
            "{}\nran past its deadline\n--- stdout\n{stdout}--- stderr\n{stderr}",
            self.command
        )
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        for signal in [Signal::TERM, Signal::KILL] {
            // Once the leader is reaped its number may belong to someone else.
            if let Ok(None) = self.child.try_wait() {
                let _ = kill_process_group(self.pid(), signal);
                self.status_by(Instant::now() + GRACE);
            }
        }
    }
}

fn poll<T>(deadline: Instant, mut attempt: impl FnMut() -> Option<T>) -> Option<T> {
    loop {
        let result = attempt();
        if result.is_some() || Instant::now() > deadline {
            return result;
        }
        thread::sleep(Duration::from_millis(2));
    }
}

/// How a command ended. Its `Display` form has all that a failed assertion should show.
#[derive(Debug)]
pub struct Outcome {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
    command: String,
}

impl Outcome {
    #[track_caller]
    pub fn assert_success(self) -> Self {
        assert!(self.status.success(), "{self}");
        self
    }

    /// Asserts that the command failed, and that exactly one line of standard error has all `words`.
    #[track_caller]
    pub fn assert_failure_saying(self, words: &[&str]) -> Self {
        assert!(!self.status.success(), "expected a failure\n{self}");
        self.assert_one_line(words)
    }

    /// The same for a command that succeeded with a warning.
    #[track_caller]
    pub fn assert_success_saying(self, words: &[&str]) -> Self {
        self.assert_success().assert_one_line(words)
    }

    #[track_caller]
    fn assert_one_line(self, words: &[&str]) -> Self {
        let says_all = |line: &&str| words.iter().all(|word| line.contains(word));
        let lines = self.stderr.lines().filter(says_all).count();
        assert!(lines == 1, "expected one line with {words:?}\n{self}");
        self
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            status,
            stdout,
            stderr,
            command,
        } = self;
        write!(
            f,
            "{command}\n{status}\n--- stdout\n{stdout}--- stderr\n{stderr}"
        )
    }
}
