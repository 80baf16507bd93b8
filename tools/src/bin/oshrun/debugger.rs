//! Runs one PE under gdb.

use std::io::{self, IsTerminal};

use rustix::process::getpgrp;
use rustix::stdio::stdin;
use rustix::termios::{tcgetpgrp, tcsetpgrp};

/// What goes before the PE's command. gdb's status is then the PE's.
pub const GDB: [&str; 4] = ["gdb", "--quiet", "-return-child-result", "--args"];

/// While this lasts the debugger is in the terminal's foreground, so Ctrl-C reaches nothing else.
pub struct Foreground(());

impl Foreground {
    /// `None` unless `oshrun` has a terminal to give.
    pub fn prepare() -> Option<Self> {
        (io::stdin().is_terminal() && tcgetpgrp(stdin()) == Ok(getpgrp())).then(|| {
            // Outside the foreground, taking the terminal or writing to it could stop a process.
            // SAFETY: it installs no handler.
            unsafe { libc::signal(libc::SIGTTOU, libc::SIG_IGN) };
            Self(())
        })
    }

    /// Called by the debugger's process, between `fork` and `exec`.
    pub fn take() -> io::Result<()> {
        tcsetpgrp(stdin(), rustix::process::getpid())?;
        // SAFETY: as above.
        unsafe { libc::signal(libc::SIGTTOU, libc::SIG_DFL) };
        Ok(())
    }
}

impl Drop for Foreground {
    fn drop(&mut self) {
        let _ = tcsetpgrp(stdin(), getpgrp());
    }
}
