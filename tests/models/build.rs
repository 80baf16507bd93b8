//! Prepares the runtime's protocol files for the model checker.
//!
//! Each is written out with its atomics taken from `crate::atomic`: once as it is, as `real`, and
//! once for each weakening. A protocol's `models!` gets the list, and makes the tests.

use std::fmt::Write;
use std::path::Path;
use std::{env, fs};

struct Protocol {
    name: &'static str,
    source: &'static str,
    /// Smaller constants, so that a short run reaches every case.
    shrunk: &'static [(&'static str, &'static str)],
    weakenings: &'static [Weakening],
}

/// Its name, the model that must then fail, and the text to replace.
type Weakening = (&'static str, &'static str, &'static str, &'static str);

const BOARD: Protocol = Protocol {
    name: "board",
    source: "../../runtime/src/collectives/board.rs",
    shrunk: &[
        ("RING: u64 = 16", "RING: u64 = 4"),
        ("POLLS: u32 = 2000", "POLLS: u32 = 1"),
    ],
    weakenings: &[
        (
            "shown_without_release",
            "barriers",
            "word.store(step, Release)",
            "word.store(step, Relaxed)",
        ),
        (
            "glance_without_acquire",
            "barriers",
            "(word.load(Acquire) >= step)",
            "(word.load(Relaxed) >= step)",
        ),
        (
            "long_wait_without_acquire",
            "barriers",
            "let seen = word.load(Acquire)",
            "let seen = word.load(Relaxed)",
        ),
        (
            "quick_entry_without_release",
            "quick_barriers",
            "entered.store(step, Release)",
            "entered.store(step, Relaxed)",
        ),
        (
            "quick_poll_without_acquire",
            "quick_barriers",
            "entered.load(Acquire) < step",
            "entered.load(Relaxed) < step",
        ),
        (
            "word_reused_without_waiting",
            "words_from_one_root",
            "self.await_all(op, used[1 - turn])?;",
            "",
        ),
        (
            "mailbox_reused_without_waiting",
            "mail_from_one_root",
            "self.await_all(op, needed.next_multiple_of(CHECKPOINT))?;",
            "",
        ),
        (
            "no_checkpoints",
            "mail_from_one_root",
            "if step.is_multiple_of(CHECKPOINT)",
            "if step == 0",
        ),
    ],
};

const LOCK: Protocol = Protocol {
    name: "lock",
    source: "../../runtime/src/raw/lock/queue.rs",
    shrunk: &[],
    weakenings: &[
        (
            "turn_without_acquire",
            "two_take_turns",
            "let turn = || match lock.link().load(Acquire)",
            "let turn = || match lock.link().load(Relaxed)",
        ),
        (
            "late_successor_not_awaited",
            "two_take_turns",
            "Some(lock.wait(None, successor)?)",
            "successor().ok()",
        ),
        (
            "link_not_reset",
            "two_take_turns",
            "lock.link().store(0, Relaxed);",
            "",
        ),
    ],
};

fn main() {
    let out = env::var_os("OUT_DIR").expect("cargo sets OUT_DIR");
    let write = |name: String, text: &str| {
        fs::write(Path::new(&out).join(name + ".rs"), text).expect("a file in OUT_DIR");
    };
    for protocol in [BOARD, LOCK] {
        println!("cargo::rerun-if-changed={}", protocol.source);
        let source = fs::read_to_string(protocol.source).expect(protocol.source);
        // `include!` takes no inner comments.
        let source = source.replace("//!", "//");
        let mut real = replaced(&source, "std::sync::atomic", "crate::atomic");
        for (large, small) in protocol.shrunk {
            real = replaced(&real, large, small);
        }
        write(format!("{}-real", protocol.name), &real);
        let mut list = String::new();
        for (name, model, strong, weak) in protocol.weakenings {
            let weakened = replaced(&real, strong, weak);
            write(format!("{}-{name}", protocol.name), &weakened);
            let _ = write!(list, "{name} fails {model},");
        }
        write(protocol.name.into(), &format!("weakenings! {{ {list} }}"));
    }
}

/// Text that has gone is an error when the tests are compiled, and stops no other build.
fn replaced(source: &str, from: &str, to: &str) -> String {
    if source.contains(from) {
        return source.replace(from, to);
    }
    let message = format!("tests/models/build.rs expects `{from}` in the protocol's source");
    format!("{source}compile_error!({message:?});")
}
