//! Atomic operations.

use oxshmem_framework::{Amo, AmoKind, AtomicChannel, Remote, SpanMut};

use super::batch::{Action, Step};
use super::context::Context;
use super::route::Route;
use crate::base::{Result, bail};
use crate::memory::{Access, Local, Symmetric};

impl Context {
    /// The word of `width` bytes at a program's `address`, for `amo`.
    #[inline]
    pub fn word(&self, address: usize, width: usize, amo: Amo) -> Result<Symmetric<'_>> {
        let word = match amo.kind {
            AmoKind::Fetch => self.memory.source(address, width)?,
            _ => self.memory.dest(address, width)?,
        };
        if address & (width - 1) != 0 {
            bail!(
                "address {address:#x} is misaligned: an atomic of {width} bytes needs a multiple of {width}"
            );
        }
        Ok(word)
    }

    /// Performs `amo` and returns the word's old value.
    pub fn fetch(&self, word: Symmetric<'_>, amo: Amo, pe: u32) -> Result<u64> {
        let issue =
            |channel: &dyn AtomicChannel, word: Remote<'_>| Ok(Some(channel.fetch(word, amo)?));
        self.atomic(word, amo, true, pe, issue)
            .map(Option::unwrap_or_default)
    }

    /// The same, complete at the next quiet, with no result.
    pub fn post(&self, word: Symmetric<'_>, amo: Amo, pe: u32) -> Result<()> {
        let issue = |channel: &dyn AtomicChannel, word: Remote<'_>| {
            Ok(channel.post(word, amo).map(|()| None)?)
        };
        self.atomic(word, amo, false, pe, issue).map(drop)
    }

    /// The same, with the old value in `result` by the next quiet.
    pub fn fetch_into(
        &self,
        result: Local<'_>,
        word: Symmetric<'_>,
        amo: Amo,
        pe: u32,
    ) -> Result<()> {
        let issue = |channel: &dyn AtomicChannel, word: Remote<'_>| match result.gpu() {
            None if result.lasts() => result.issue_fetch(channel, word, amo).map(|()| None),
            _ => Ok(Some(channel.fetch(word, amo)?)),
        };
        let Some(old) = self.atomic(word, amo, true, pe, issue)? else {
            return Ok(());
        };
        let mut bytes = [0; 8];
        let bytes = SpanMut::from(&mut bytes[..word.len()]);
        bytes.store_word(old);
        self.copy(result, bytes.into())
    }

    /// Gives the old value, if it `fetches` and that is known by now.
    #[inline(always)]
    fn atomic(
        &self,
        word: Symmetric<'_>,
        amo: Amo,
        fetches: bool,
        pe: u32,
        issue: impl FnOnce(&dyn AtomicChannel, Remote<'_>) -> Result<Option<u64>>,
    ) -> Result<Option<u64>> {
        let blame = |error| self.memory.job.blame(pe, error);
        match self.route(Access::Amo, word, pe)? {
            Route::Mapped(word) if word.gpu().is_none() => word.apply(amo).map(Some),
            Route::Mapped(word) if fetches => self.with_queues(|it| it.fetch(word, amo).map(Some)),
            Route::Mapped(word) => self.with_queues(|it| it.post(word, amo).map(|()| None)),
            Route::Channel(channels, _, word) => {
                let old = issue(&*channels.atomics, word).map_err(blame)?;
                self.note_path(channels, pe).map(|()| old)
            }
            Route::Service => {
                let mut old = 0u64;
                let result = Local::from(&mut bytemuck::bytes_of_mut(&mut old)[..word.len()]);
                self.stage(
                    &[Step::new(
                        word,
                        Action::Atomic(amo, fetches.then_some(result)),
                    )],
                    pe,
                )?;
                fetches
                    .then(|| result.apply(Amo::new(AmoKind::Fetch, 0)))
                    .transpose()
            }
        }
    }
}
