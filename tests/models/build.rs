//! Prepares the runtime's protocol files for the model checker.
//!
//! Each is written out with its atomics taken from `crate::atomic`: once as it is, as `real`, and
//! once for each weakening. A protocol's `models!` gets the list, and makes the tests.

use std::fmt::Write;
use std::path::Path;
use std::{env, fs};

use File::{Between, Component, Inline};

struct Protocol {
    name: &'static str,
    files: &'static [File],
    /// Smaller constants, so that a short run reaches every case.
    shrunk: &'static [(&'static str, &'static str)],
    weakenings: &'static [Weakening],
}

/// A file of the product's, by how it is taken in.
enum File {
    Inline(&'static str),
    /// One of the components', as a module of its name.
    Component(&'static str),
    /// Between two pieces of text.
    Between(&'static str, &'static str, &'static str),
}

/// Its name, the model that must then fail, and the text to replace.
type Weakening = (&'static str, &'static str, &'static str, &'static str);

const SHORT_RING: &[(&str, &str)] = &[("LINES_BYTES / size_of::<Line>()", "4")];

const FLAGS: Protocol = Protocol {
    name: "flags",
    files: &[Component("scoll_sm/signals"), Component("scoll_sm/flags")],
    shrunk: SHORT_RING,
    weakenings: &[
        (
            "shown_without_release",
            "barriers",
            "word.store(step, Release)",
            "word.store(step, Relaxed)",
        ),
        (
            "poll_without_acquire",
            "barriers",
            "word.load(Acquire)",
            "word.load(Relaxed)",
        ),
        (
            "spin_without_acquire",
            "barriers_that_spin",
            "spin_loop();",
            "use self::Relaxed as Acquire;",
        ),
        (
            "word_reused_without_waiting",
            "words_from_one_root",
            "self.await_all(used[1 - turn])?;",
            "",
        ),
        (
            "receiver_falls_behind",
            "words_from_one_root",
            "self.shown.load(Relaxed) + 1 < step || step.is_multiple_of(CHECKPOINT)",
            "false",
        ),
        (
            "line_reused_without_waiting",
            "lines_from_one_root",
            "self.await_all(needed.next_multiple_of(CHECKPOINT))?;",
            "",
        ),
        (
            "no_checkpoints",
            "lines_from_one_root",
            "if step.is_multiple_of(CHECKPOINT)",
            "if step == 0",
        ),
    ],
};

const TREE: Protocol = Protocol {
    name: "tree",
    files: &[Component("scoll_sm/signals"), Component("scoll_sm/tree")],
    shrunk: &[],
    weakenings: &[
        (
            "wave_without_release",
            "a_parent_and_a_child",
            "word.store(step, Release)",
            "word.store(step, Relaxed)",
        ),
        (
            "wave_without_acquire",
            "a_chain_of_three",
            "word.load(Acquire)",
            "word.load(Relaxed)",
        ),
        (
            "one_child_awaited",
            "a_parent_and_two_children",
            "child.await_step(&child.line(UP).step, step)",
            "child.await_step(&self.children[0].line(UP).step, step)",
        ),
        (
            "last_wave_taken_from_child",
            "a_parent_and_a_child",
            "line(UP).step, step)",
            "line(UP).step, step - 1)",
        ),
        (
            "last_wave_taken_from_parent",
            "a_parent_and_a_child",
            "line(DOWN).step, step)",
            "line(DOWN).step, step - 1)",
        ),
        (
            "one_line_for_both_ways",
            "a_chain_of_three",
            "const DOWN: usize =",
            "const DOWN: usize = UP; const _: usize =",
        ),
    ],
};

const BROADCAST: Protocol = Protocol {
    name: "broadcast",
    files: &[Component("scoll_sm/mod")],
    shrunk: &[
        SHORT_RING[0],
        ("PIECE: usize = 128 << 10", "PIECE: usize = 32"),
    ],
    weakenings: &[
        (
            "dest_written_before_arrival",
            "long_ones_back_to_back",
            "await_arrival(other, step)",
            "await_arrival(other, step - 1)",
        ),
        (
            "dest_read_before_it_is_written",
            "long_ones_back_to_back",
            "await_arrival(root, meeting.arrive()?)",
            "await_arrival(root, meeting.arrive()? - 1)",
        ),
        (
            "receiver_arrives_once",
            "a_long_one_then_exchanges",
            "await_arrival(root, meeting.arrive()?)",
            "await_arrival(root, step + 1)",
        ),
    ],
};

const TRANSFERS: Protocol = Protocol {
    name: "transfers",
    files: &[Component("scoll_sm/mod")],
    shrunk: &[],
    weakenings: &[],
};

const ORDERING: Protocol = Protocol {
    name: "ordering",
    files: &[Inline("../../runtime/src/base/ordering.rs")],
    shrunk: &[],
    weakenings: &[(
        "get_without_acquire",
        "a_flag_that_is_got_vouches_for_data",
        "fence(Ordering::Acquire);",
        "std::sync::atomic::compiler_fence(Ordering::Acquire);",
    )],
};

const LOCK: Protocol = Protocol {
    name: "lock",
    files: &[Inline("../../runtime/src/rma/lock/queue.rs")],
    shrunk: &[],
    weakenings: &[
        (
            "turn_without_acquire",
            "two_take_turns",
            "link.load(Acquire)",
            "link.load(Relaxed)",
        ),
        (
            "late_successor_not_awaited",
            "two_take_turns",
            "lock.wait(None, has_successor)?",
            "read_link(lock)?",
        ),
        (
            "link_not_reset",
            "two_take_turns",
            "own.store(0, Relaxed)",
            "_ = own",
        ),
    ],
};

const QUEUE: Protocol = Protocol {
    name: "queue",
    files: &[
        Inline("../../plugins/gpu-ctx/src/proxy.rs"),
        Between("mod ring {", "../../plugins/gpu-ctx/src/ring.rs", "}"),
        Between("mod layout {", "../../plugins/gpu-ctx/src/layout.rs", "}"),
        Between(
            "const HEADER: &str = r#\"",
            "../../runtime/include/oxshmem/gpu/queue.h",
            "\"#;",
        ),
    ],
    // A model's wait watches only its last load, so that must be the one whose change it waits for.
    shrunk: &[(
        "u64 is_polled = load(&queue->is_polled), seen = load_acquire(&queue->seen);",
        "u64 seen = load_acquire(&queue->seen), is_polled = load(&queue->is_polled);",
    )],
    weakenings: &[
        (
            "doorbell_without_fence",
            "puts_wrap_the_ring",
            "order_for_system();",
            "",
        ),
        (
            "doorbell_without_acquire",
            "puts_wrap_the_ring",
            "doorbell }.load(Acquire)",
            "doorbell }.load(Relaxed)",
        ),
        (
            "completion_without_release",
            "puts_wrap_the_ring",
            "store(self.ticket, Release)",
            "store(self.ticket, Relaxed)",
        ),
        (
            "entry_reused_before_completion",
            "puts_wrap_the_ring",
            "has_completed(queue, ticket - depth + 1)",
            "true",
        ),
        (
            "entry_reused_before_its_reply_is_read",
            "two_threads_share_one_entry",
            "load_acquire(&queue->released[index_of(queue, ticket)]) + depth > ticket",
            "true",
        ),
        (
            "entry_released_without_fence",
            "two_threads_share_one_entry",
            "else if (is_head)\n            __threadfence();",
            "",
        ),
        (
            "completion_passed_on_without_fence",
            "two_threads_await_one_count",
            "__threadfence();\n        apply(",
            "apply(",
        ),
        (
            "completion_passed_on_without_acquire",
            "two_threads_await_one_count",
            "load_acquire(&queue->seen)",
            "load(&queue->seen)",
        ),
        (
            "long_entry_released_before_its_reply_is_read",
            "an_entry_takes_several_tickets",
            "warp.sync();\n            __threadfence();",
            "",
        ),
        (
            "fence_not_posted",
            "a_fence_orders_puts",
            "replace(&mut fences, own) != own",
            "replace(&mut fences, own) > own",
        ),
        (
            "buffer_returned_early",
            "a_blocking_put_returns_its_buffer",
            "if (it.when == WHEN_COMPLETE)",
            "if (false)",
        ),
    ],
};

fn main() {
    let out = env::var_os("OUT_DIR").expect("cargo sets OUT_DIR");
    let write = |name: String, text: &str| {
        fs::write(Path::new(&out).join(name + ".rs"), text).expect("a file in OUT_DIR");
    };
    write("scratch".into(), &component("scratch"));
    for protocol in [FLAGS, TREE, BROADCAST, TRANSFERS, ORDERING, LOCK, QUEUE] {
        let source = String::from_iter(protocol.files.iter().map(File::text));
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

impl File {
    fn text(&self) -> String {
        match self {
            Inline(path) => read(path)
                .replace("crate::layout", "self::layout")
                .replace("crate::ring", "self::ring"),
            Component(path) => component(path),
            Between(before, path, after) => format!(
                "{before}{}{after}\n",
                read(path).replace("crate::layout", "super::layout")
            ),
        }
    }
}

/// A file under `components/src` with its submodules and without its tests. Its copies are watched.
fn component(path: &str) -> String {
    let module = path.trim_end_matches("/mod");
    let name = module.rsplit('/').next().unwrap_or(module);
    let source = read(&format!("../../components/src/{path}.rs"));
    let lines = source.lines().take_while(|&line| line != "#[cfg(test)]");
    let text = String::from_iter(lines.map(|line| {
        let declared = line
            .strip_prefix("mod ")
            .and_then(|it| it.strip_suffix(';'));
        match declared {
            Some(inner) => component(&format!("{module}/{inner}")),
            // Forced inlining would only make each version slow to compile.
            None => line.replace("inline(always)", "inline") + "\n",
        }
    }));
    let text = text.replace(".copy_from(", ".watched_copy_from(");
    format!("pub mod {name} {{{text} use crate::copies::Watched as _; }}\n")
}

fn read(path: &str) -> String {
    println!("cargo::rerun-if-changed={path}");
    // `include!` takes no inner comments.
    fs::read_to_string(path).expect(path).replace("//!", "//")
}

/// Text that has gone is an error when the tests are compiled, and stops no other build.
fn replaced(source: &str, from: &str, to: &str) -> String {
    if source.contains(from) {
        return source.replace(from, to);
    }
    let message = format!("tests/models/build.rs expects `{from}` in the protocol's source");
    format!("{source}compile_error!({message:?});")
}
