//! How many members signal each other: by waves up and down a tree.
//!
//! A member has one line that its parent reads, and one that its children do. Neither is written again
//! before the wave has come back past its readers, so one of each is enough.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use oxshmem_framework::{Result, Span, SpanMut};

use super::signals::Member;

/// Processors fetch lines in pairs, so these are two apart.
const UP: usize = 0;
const DOWN: usize = 2;

pub struct Tree {
    own: Member,
    parent: Option<Member>,
    /// The nearest first, since they arrive first.
    children: Box<[Member]>,
    step: AtomicU64,
}

impl Tree {
    pub fn new(own: Member, parent: Option<Member>, children: Box<[Member]>) -> Self {
        Self {
            own,
            parent,
            children,
            step: AtomicU64::new(0),
        }
    }

    /// A barrier, in which each child's `value` is merged into its parent's on the way up. Every
    /// member ends with that of the top.
    #[inline(always)]
    pub fn wave(&self, value: SpanMut<'_>, merge: impl Fn(SpanMut<'_>, Span<'_>)) -> Result<()> {
        let (step, len) = (self.step.load(Relaxed) + 1, value.len());
        self.step.store(step, Relaxed);
        let post = |index| {
            let line = self.own.line(index);
            line.payload.first(len).copy_from(value.read_only());
            self.own.show(&line.step, step);
        };
        for child in &self.children {
            child.await_step(&child.line(UP).step, step)?;
            merge(value, child.line(UP).payload.first(len).read_only());
        }
        if let Some(parent) = &self.parent {
            post(UP);
            parent.await_step(&parent.line(DOWN).step, step)?;
            value.copy_from(parent.line(DOWN).payload.first(len).read_only());
        }
        if !self.children.is_empty() {
            post(DOWN);
        }
        Ok(())
    }
}
