//! Collectives. `flat` has a version of each that works anywhere, and `on_node` a faster one for
//! shared memory. Across nodes they are composed here: within each island, and among its leaders.

mod board;
pub(crate) mod combine;
mod flat;
mod on_node;
mod on_spaces;
mod plan;

use std::ptr;

use bytemuck::Pod;
use oxshmem_framework::Result;

pub(crate) use self::board::{Board, Boards};
pub use self::combine::Reduction;
use self::combine::{Min, Sum};
use self::flat::{Flat, SCRATCH_WORDS};
pub(crate) use self::flat::{MAILBOX_LEN, SYNC_WORDS};
pub(crate) use self::on_node::OnNode;
pub(crate) use self::plan::{Islands, Plan, SwitchPoints};
use crate::context::CtxHandle;
use crate::copy::{self, Blocks};
use crate::failure::{Op, bail};
use crate::team::Members;
use crate::transfer::Completion;

#[doc(hidden)]
#[derive(Clone, Copy, PartialEq)]
pub enum Scan {
    Inclusive,
    Exclusive,
}

#[derive(Clone, Copy)]
pub(crate) struct Broadcast {
    pub dest: *mut u8,
    /// Read on the root only.
    pub source: *const u8,
    pub len: usize,
    /// Whether the root's own `dest` gets the data, as it does in a team but not in an active set.
    pub fills_root: bool,
}

impl Broadcast {
    fn in_place(buffer: *mut u8, len: usize) -> Self {
        Self {
            dest: buffer,
            source: buffer,
            len,
            fills_root: false,
        }
    }
}

/// The PEs of one collective call: a team or an active set.
///
/// # Safety
/// Each unsafe routine checks that its buffers are symmetric, and needs every member to call it
/// with the same arguments, as the standard does.
#[derive(Clone, Copy)]
pub(crate) struct Group<'a> {
    all: Flat<'a>,
    levels: Levels<'a>,
}

#[derive(Clone, Copy)]
enum Levels<'a> {
    Flat,
    OnNode(OnNode<'a>),
    Two {
        near: OnNode<'a>,
        /// Used only by the first member of each island.
        leaders: Flat<'a>,
        /// Their numbers in the group.
        firsts: &'a Members,
    },
}

impl<'a> Group<'a> {
    /// `sync` is the program's `pSync`, and this PE is the member at `index`.
    pub fn active_set(op: Op, members: &'a Members, index: u32, sync: *mut u64) -> Self {
        let all = Flat {
            op,
            members,
            index,
            sync,
            displacements: None,
            consumed: None,
            mailbox: None,
        };
        let levels = Levels::Flat;
        Self { all, levels }
    }

    fn size(&self) -> usize {
        self.all.members.size() as usize
    }

    #[inline]
    fn check_dest(&self, dest: *mut u8, len: usize) -> Result<()> {
        self.all
            .op
            .world
            .segments
            .locate(dest.addr(), len)
            .map(drop)
    }

    #[inline]
    fn check_source(&self, source: *const u8, len: usize) -> Result<()> {
        self.all
            .op
            .world
            .segments
            .locate_source(source.addr(), len)
            .map(drop)
    }

    /// Returns once every member has called it. It does not complete what they have issued.
    #[inline]
    pub fn sync(&self) -> Result<()> {
        match self.levels {
            Levels::OnNode(near) => near.board.barrier(near.op),
            _ => self.sync_far(),
        }
    }

    fn sync_far(&self) -> Result<()> {
        let Levels::Two { near, leaders, .. } = self.levels else {
            return self.all.barrier();
        };
        let step = near.board.enter(near.op);
        if near.is_leader() {
            near.board.await_all(near.op, step)?;
            leaders.barrier()?;
        }
        // SAFETY: the payload is empty.
        unsafe { near.board.announce(near.op, 0, ptr::dangling(), 0) }.map(drop)
    }

    /// For each value, the least that any member gives.
    pub fn least<const N: usize>(&self, values: [u64; N]) -> Result<[u64; N]> {
        self.combine(values, Reduction::of::<u64, Min>())
    }

    /// The sum of what the members give.
    pub fn total(&self, value: u64) -> Result<u64> {
        Ok(self.combine([value], Reduction::of::<u64, Sum>())?[0])
    }

    /// A reduction of a few values that are not symmetric. `how` is one for `T`.
    pub fn combine<T: Pod, const N: usize>(
        &self,
        values: [T; N],
        how: Reduction,
    ) -> Result<[T; N]> {
        const { assert!(size_of::<[T; N]>() <= SCRATCH_WORDS * 8 && align_of::<T>() <= 8) };
        let scratch = self.all.scratch().cast::<[T; N]>();
        // SAFETY: the scratch words are symmetric, and peers touch them only in the reduction.
        unsafe {
            scratch.write(values);
            self.reduce(scratch.cast(), scratch.cast(), N, how)?;
            Ok(scratch.replace([T::zeroed(); N]))
        }
    }

    /// One member's text goes to all. Reductions carry it, since they need no buffer.
    pub fn share_text(&self, text: Option<String>) -> Result<String> {
        const WORDS: usize = 16;
        let [len] = self.least([text.as_ref().map_or(u64::MAX, |text| text.len() as u64)])?;
        let mut bytes = text.map_or(Vec::new(), String::into_bytes);
        bytes.resize((len as usize).next_multiple_of(WORDS * 8), u8::MAX);
        for piece in bytes.as_chunks_mut::<8>().0.as_chunks_mut::<WORDS>().0 {
            *piece = self
                .least(piece.map(u64::from_ne_bytes))?
                .map(u64::to_ne_bytes);
        }
        Ok(String::from_utf8_lossy(&bytes[..len as usize]).into_owned())
    }

    #[inline]
    pub unsafe fn broadcast(&self, what: Broadcast, root: i32) -> Result<()> {
        if self.all.members.get(root).is_none() {
            bail!(
                "the root PE {root} is out of range: the group has PEs 0 to {}",
                self.size() - 1
            );
        }
        let (root, len) = (root as u32, what.len);
        if len == 0 {
            return Ok(());
        }
        if let Some(on_spaces) = self.on_spaces(what.dest, what.source) {
            // SAFETY: the caller's promise is the same.
            return unsafe { on_spaces.broadcast(what, root) };
        }
        let is_root = root == self.all.index;
        if is_root {
            self.check_source(what.source, len)?;
        }
        if !is_root || what.fills_root || !matches!(self.levels, Levels::OnNode(_)) {
            self.check_dest(what.dest, len)?;
        }
        // SAFETY: the buffers are checked.
        unsafe {
            match self.levels {
                Levels::OnNode(near) => near.broadcast(what, root as usize),
                Levels::Flat => self.all.broadcast(what, root),
                Levels::Two {
                    near,
                    leaders,
                    firsts,
                } => {
                    let root_island = firsts.end_of_run(0, |first| first <= root) - 1;
                    let onward = Broadcast::in_place(what.dest, len);
                    if leaders.index == root_island {
                        near.broadcast(what, (root - firsts.at(root_island)) as usize)?;
                    }
                    if near.is_leader() {
                        let source = if is_root { what.source } else { onward.source };
                        leaders.broadcast(Broadcast { source, ..onward }, root_island)?;
                    }
                    if leaders.index != root_island {
                        near.broadcast(onward, 0)?;
                    }
                    Ok(())
                }
            }
        }
    }

    #[inline]
    pub unsafe fn reduce(
        &self,
        dest: *mut u8,
        source: *const u8,
        count: usize,
        how: Reduction,
    ) -> Result<()> {
        let len = count.saturating_mul(how.size);
        if len == 0 {
            return Ok(());
        }
        if let Some(on_spaces) = self.on_spaces(dest, source) {
            // SAFETY: the caller's promise is the same.
            return unsafe { on_spaces.combine((dest, source), len, how, None) };
        }
        self.check_dest(dest, len)?;
        self.check_source(source, len)?;
        if let Some(unmapped) = self.on_unmapped([dest, source]) {
            // SAFETY: the caller's promise is the same.
            return unsafe { unmapped.combine((dest, source), len, how, None) };
        }
        // SAFETY: the buffers are checked.
        unsafe {
            match self.levels {
                Levels::OnNode(near) => near.reduce(dest, source, len, how),
                Levels::Flat => self.all.reduce(dest, source, len, how),
                Levels::Two { near, leaders, .. } => {
                    near.reduce(dest, source, len, how)?;
                    if near.is_leader() {
                        leaders.reduce(dest, dest, len, how)?;
                    }
                    near.broadcast(Broadcast::in_place(dest, len), 0)
                }
            }
        }
    }

    /// `how` is a sum, so that zero bytes are its identity.
    pub unsafe fn scan(
        &self,
        dest: *mut u8,
        source: *const u8,
        count: usize,
        how: Reduction,
        scan: Scan,
    ) -> Result<()> {
        let len = count.saturating_mul(how.size);
        if len == 0 {
            return Ok(());
        }
        if let Some(on_spaces) = self.on_spaces(dest, source) {
            // SAFETY: the caller's promise is the same.
            return unsafe { on_spaces.combine((dest, source), len, how, Some(scan)) };
        }
        self.check_dest(dest, len)?;
        self.check_source(source, len)?;
        if let Some(unmapped) = self.on_unmapped([dest, source]) {
            // SAFETY: the caller's promise is the same.
            return unsafe { unmapped.combine((dest, source), len, how, Some(scan)) };
        }
        // SAFETY: the buffers are checked.
        unsafe {
            match self.levels {
                Levels::OnNode(near) => near.scan(dest, source, len, how, scan),
                Levels::Flat => self.all.scan(dest, source, len, how, scan),
                Levels::Two { near, leaders, .. } => {
                    let among_leaders = || leaders.scan(dest, dest, len, how, Scan::Exclusive);
                    near.scan_island(dest, source, len, how, scan, among_leaders)
                }
            }
        }
    }

    #[inline]
    pub unsafe fn fcollect(&self, dest: *mut u8, source: *const u8, len: usize) -> Result<()> {
        if len == 0 {
            return Ok(());
        }
        if let Some(on_spaces) = self.on_spaces(dest, source) {
            // SAFETY: the caller's promise is the same.
            return unsafe { on_spaces.fcollect(dest, source, len) };
        }
        let total = len.saturating_mul(self.size());
        self.check_dest(dest, total)?;
        self.check_source(source, len)?;
        if let Some(unmapped) = self.on_unmapped([dest]) {
            // SAFETY: the caller's promise is the same.
            return unsafe { unmapped.fcollect(dest, source, len) };
        }
        // SAFETY: the buffers are checked.
        unsafe {
            match self.levels {
                Levels::OnNode(near) => near.fcollect(dest, source, len),
                Levels::Flat => {
                    copy::bytes(dest.add(self.all.index as usize * len), source, len);
                    self.all.complete(dest, |index| index as usize * len)
                }
                Levels::Two {
                    near,
                    leaders,
                    firsts,
                } => {
                    let start_of = |island| {
                        firsts
                            .get(island as i32)
                            .map_or(total, |first| first as usize * len)
                    };
                    near.fcollect(dest.add(start_of(leaders.index)), source, len)?;
                    if near.is_leader() {
                        leaders.complete(dest, start_of)?;
                    }
                    near.broadcast(Broadcast::in_place(dest, total), 0)
                }
            }
        }
    }

    /// Members may differ in `len`.
    pub unsafe fn collect(&self, dest: *mut u8, source: *const u8, len: usize) -> Result<()> {
        if let Some(on_spaces) = self.on_spaces(dest, source) {
            // SAFETY: the caller's promise is the same.
            return unsafe { on_spaces.collect(dest, source, len) };
        }
        if len > 0 {
            self.check_source(source, len)?;
        }
        if let Some(unmapped) = self.on_unmapped([dest]) {
            // SAFETY: the caller's promise is the same.
            return unsafe { unmapped.collect(dest, source, len) };
        }
        if let Levels::OnNode(near) = self.levels {
            // SAFETY: it checks `dest` once it knows the total.
            return unsafe { near.collect(dest, source, len) };
        }
        let word = self.all.scratch();
        // SAFETY: the scratch word is symmetric, and peers touch it only within each call.
        let (end, total) = unsafe {
            word.write(len as u64);
            self.scan(
                word.cast(),
                word.cast(),
                1,
                Reduction::of::<u64, Sum>(),
                Scan::Inclusive,
            )?;
            let end = word.read() as usize;
            self.broadcast(Broadcast::in_place(word.cast(), 8), self.size() as i32 - 1)?;
            (end, word.replace(0) as usize)
        };
        if total == 0 {
            return Ok(());
        }
        self.check_dest(dest, total)?;
        let issuer = self.all.op.on(CtxHandle::collective())?;
        // SAFETY: the block is within `dest`. The first member has entered, or the scan would not
        // have finished here.
        unsafe {
            issuer.put(
                dest.add(end - len),
                source,
                len,
                self.all.members.at(0),
                Completion::AtQuiet,
            )?;
            issuer.quiet()?;
            self.sync()?;
            self.broadcast(Broadcast::in_place(dest, total), 0)
        }
    }

    /// `blocks` is the shape of what goes to one member; those of successive members follow on.
    #[inline]
    pub unsafe fn alltoall(&self, dest: *mut u8, source: *const u8, blocks: Blocks) -> Result<()> {
        if blocks.is_empty() {
            return Ok(());
        }
        if let Some(on_spaces) = self.on_spaces(dest, source) {
            // SAFETY: the caller's promise is the same.
            return unsafe { on_spaces.alltoall(dest, source, blocks) };
        }
        let count = blocks.count.saturating_mul(self.size());
        let whole = Blocks { count, ..blocks };
        let (lowest, len) = whole.extent(dest.addr(), blocks.dest_stride);
        self.check_dest(dest.with_addr(lowest), len)?;
        let (lowest, len) = whole.extent(source.addr(), blocks.source_stride);
        self.check_source(source.with_addr(lowest), len)?;
        if let Some(unmapped) = self.on_unmapped([dest]) {
            // SAFETY: the caller's promise is the same.
            return unsafe { unmapped.alltoall(dest, source, blocks) };
        }
        // SAFETY: the buffers are checked.
        unsafe {
            if let Levels::OnNode(near) = self.levels {
                return near.alltoall(dest, source, blocks);
            }
            if self.all.alltoall_by_mail(dest, source, blocks)? {
                return Ok(());
            }
            self.sync()?;
            self.all.put_to_each(dest, source, blocks)?;
        }
        self.sync()
    }
}

impl OnNode<'_> {
    fn is_leader(self) -> bool {
        self.board.own_index == 0
    }
}
