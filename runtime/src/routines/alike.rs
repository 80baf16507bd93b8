//! Collective routines that first make sure that all members are making the same call. The safety of
//! the Rust API rests on them.
//!
//! Each of its teams has a twin with the same members, which the program cannot reach. Only these
//! routines run on it. So no mistake in the order of the program's own collectives can pass for an
//! agreement.

use std::fmt::Display;
use std::hash::Hash;

use super::extensions::spaces;
use super::library::Library;
use crate::base::{Result, Routine, Unused, bail, hash};
use crate::coll::Group;
use crate::memory::{Arena, HEAP, Kind};
use crate::observe::Together;
pub(crate) use crate::team::Wanted;
use crate::team::{self, TeamHandle};

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Twin(pub TeamHandle);

/// The heap or a space, and the twin of its team.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Home {
    pub twin: Twin,
    arena: u64,
}

/// A barrier that fails unless all members give the same routine and `key`. Then it shows what two of
/// them were `doing`.
#[inline(always)]
fn agree<D: Display>(
    library: &Library,
    group: &Group,
    routine: Routine,
    key: impl Hash,
    doing: impl FnOnce() -> D,
) -> Result<()> {
    let own = hash((routine.name(), key));
    match group.all_give(own)? {
        true => Ok(()),
        false => disagree(library, group, own, format!("{routine}: {}", doing())),
    }
}

/// Every member comes here, and the first reports.
#[cold]
fn disagree(library: &Library, group: &Group, own: u64, doing: String) -> Result<()> {
    let pe = u64::from(library.job.pe);
    let only_if = |holds: bool, value: u64| if holds { value } else { u64::MAX };
    let [first] = group.least([pe])?;
    let [of_first] = group.least([only_if(pe == first, own)])?;
    let [other] = group.least([only_if(own != of_first, pe)])?;
    let of_other = group.share_text((pe == other).then(|| doing.clone()))?;
    if pe != first {
        return library.waits.until(None, || None);
    }
    bail!(
        "the PEs must make this call alike, and in the same order\
         \n  PE {first}: {doing}\n  PE {other}: {of_other}"
    )
}

impl Twin {
    /// Agrees, and then runs `body`.
    #[inline(always)]
    fn after_agreeing<D: Display, T>(
        self,
        routine: Routine,
        key: impl Hash,
        doing: impl FnOnce() -> D,
        body: impl FnOnce(&Group) -> Result<T>,
    ) -> T {
        routine.observe(
            || Together::Sync.over(self.0),
            |library| {
                let group = &library.teams.get(self.0)?.group;
                agree(library, group, routine, key, doing).and_then(|()| body(group))
            },
        )
    }

    /// A barrier that ends the job unless all members give the same routine and `key`.
    #[inline(always)]
    pub fn meet<D: Display>(self, routine: Routine, key: impl Hash, doing: impl FnOnce() -> D) {
        self.after_agreeing(routine, key, doing, |_| Ok(()));
    }

    /// The same, which gives the sum of the members' `count`.
    pub fn total<D: Display>(
        self,
        routine: Routine,
        key: impl Hash,
        doing: impl FnOnce() -> D,
        count: usize,
    ) -> usize {
        self.after_agreeing(routine, key, doing, |group| group.total(count as u64)) as usize
    }

    pub fn heap(self) -> Home {
        Home {
            twin: self,
            arena: HEAP,
        }
    }

    pub fn create_space(self, routine: Routine, kind: &Kind, size: spaces::Size) -> Result<Home> {
        self.meet(routine, (), || "making a space");
        let arena = spaces::create_arena(routine, self.0, |library, group| {
            size.contribution(library, group, kind)
        })?;
        Ok(Home { twin: self, arena })
    }
}

impl Home {
    #[inline(always)]
    fn parts(self, library: &Library) -> Result<(&Group, &Arena)> {
        let arena = library
            .memory
            .arena(self.arena)
            .expect("its owner has not destroyed it");
        Ok((&library.teams.get(self.twin.0)?.group, arena))
    }

    /// The team over which observers see its routines.
    fn team(self) -> TeamHandle {
        if self.arena == HEAP {
            TeamHandle::WORLD
        } else {
            self.twin.0
        }
    }

    /// The block's address. `key` is what else the members must have in common.
    #[inline(always)]
    pub fn allocate<D: Display>(
        self,
        routine: Routine,
        wanted: Wanted,
        key: impl Hash + Copy,
        doing: impl Fn() -> D,
    ) -> Result<usize> {
        let Wanted { len, align, .. } = wanted;
        routine.observe_result(
            || Together::Allocate { len, align }.over(self.team()),
            |block: &Result<usize>| block.as_ref().ok().copied(),
            #[inline(always)]
            |library| {
                let (group, arena) = self.parts(library)?;
                let key = |own: Result<_>| {
                    Ok::<_, crate::base::Error>((key, self.arena, len, align, own?))
                };
                let block = team::allocate(group, arena, wanted, |own| {
                    agree(library, group, routine, key(own)?, &doing)
                })?;
                Ok(block.map_err(|why| match arena.is_space() {
                    true => why,
                    false => crate::base::Error::failed(format_args!(
                        "the symmetric heap has no room for {}",
                        doing()
                    )),
                }))
            },
        )
    }

    /// Its place names a block, since all members allocated it alike. It is `what` in a message.
    #[inline(always)]
    fn agree_on<D: Display>(
        self,
        library: &Library,
        routine: Routine,
        block: usize,
        what: impl FnOnce() -> D,
    ) -> Result<()> {
        let (group, arena) = self.parts(library)?;
        let offset = block - arena.base();
        agree(library, group, routine, (self.arena, offset), || {
            format!("the {} at offset {offset}", what())
        })
    }

    /// A barrier that ends the job unless all members name the same block.
    pub fn meet_on<D: Display>(self, routine: Routine, block: usize, what: impl FnOnce() -> D) {
        routine.observe(
            || Together::Sync.over(self.twin.0),
            |library| self.agree_on(library, routine, block, what),
        );
    }

    #[inline(always)]
    pub fn free<D: Display>(self, routine: Routine, block: usize, what: impl FnOnce() -> D) {
        routine.observe(
            || {
                Together::Free {
                    arena: self.arena,
                    block,
                }
                .over(self.team())
            },
            #[inline(always)]
            |library| {
                // Nothing can allocate it again before the agreement.
                let arena = self.parts(library)?.1;
                library.memory.free(arena, block)?;
                self.agree_on(library, routine, block, what)?;
                library.memory.trim(arena);
                Ok(())
            },
        );
    }

    pub fn destroy(self, routine: Routine, unused: Unused) -> Result<()> {
        self.twin.meet(routine, self.arena, || {
            format!("the space numbered {:x}", self.arena)
        });
        spaces::destroy_arena(routine, self.twin.0, self.arena, unused)
    }
}
