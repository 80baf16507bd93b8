//! The state machine of a mirror, under both the Rust guards and the C API.

use super::kind::Kind;
use super::local::{Lent, Local};
use super::queues::Queues;
use super::segment::{Allocation, Segment};
use crate::base::{Result, bail};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Which {
    Host,
    Device,
}

impl Which {
    fn other(self) -> Self {
        match self {
            Self::Host => Self::Device,
            Self::Device => Self::Host,
        }
    }

    fn name(self) -> &'static str {
        ["host", "device"][self as usize]
    }
}

/// What a side is set to.
pub(crate) enum Content<'a> {
    Copy(Local<'a>),
    /// It is taken out only if the set succeeds.
    Own(&'a mut Option<Allocation>),
    /// The memory that the side owns already.
    Keep,
    /// Of the side's kind and the mirror's length.
    Borrow(Lent),
}

#[derive(Default)]
struct Half {
    is_valid: bool,
    owned: Option<Segment>,
    borrowed: Option<Segment>,
    readers: usize,
}

impl Half {
    fn current(&self) -> Option<&Segment> {
        self.borrowed.as_ref().or(self.owned.as_ref())
    }
}

pub(crate) struct MirrorState {
    /// By [`Which`].
    halves: [Half; 2],
    kinds: [Kind; 2],
    len: usize,
    writer: Option<Which>,
    syncs: usize,
}

impl MirrorState {
    pub fn new(kind: Kind, len: usize) -> Self {
        Self {
            halves: Default::default(),
            kinds: [Kind::HOST, kind],
            len,
            writer: None,
            syncs: 0,
        }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn kind(&self, side: Which) -> &Kind {
        &self.kinds[side as usize]
    }

    pub fn syncs(&self) -> usize {
        self.syncs
    }

    pub fn has_valid(&self) -> bool {
        self.halves.iter().any(|half| half.is_valid)
    }

    pub fn has_borrowed(&self, side: Which) -> bool {
        self.halves[side as usize].borrowed.is_some()
    }

    pub fn needs_sync(&self, side: Which) -> bool {
        self.has_valid() && !self.halves[side as usize].is_valid
    }

    pub fn owns(&self, side: Which, address: usize) -> bool {
        self.halves[side as usize]
            .owned
            .as_ref()
            .map(Segment::address)
            == Some(address)
    }

    fn half(&mut self, side: Which) -> &mut Half {
        &mut self.halves[side as usize]
    }

    fn check_no_writer(&self) -> Result<()> {
        match self.writer.map(Which::name) {
            Some(side) => bail!(
                State,
                "a write on the {side} side is outstanding: release it"
            ),
            None => Ok(()),
        }
    }

    pub fn check_idle(&self) -> Result<()> {
        let mut sides = [Which::Host, Which::Device].into_iter();
        match sides.find(|&side| self.halves[side as usize].readers > 0) {
            Some(side) => bail!(
                State,
                "a read on the {} side is outstanding: release it",
                side.name()
            ),
            None => self.check_no_writer(),
        }
    }

    pub fn set(&mut self, side: Which, content: Content<'_>) -> Result<()> {
        self.check_idle()?;
        let mut borrowed = None;
        match content {
            Content::Keep => {}
            Content::Borrow(memory) => {
                if !self.owns(side, memory.range().0) {
                    self.half(side).owned = None;
                }
                borrowed = Some(Segment::lent(self.kind(side), memory));
            }
            Content::Own(offered) => {
                let (kind, len) = (self.kind(side), self.len);
                let fits = |memory: &mut Allocation| memory.kind().is(kind) && memory.len() >= len;
                let Some(memory) = offered.take_if(fits) else {
                    bail!(
                        Argument,
                        "memory to own must be an allocation of {len} bytes or more of {kind}"
                    );
                };
                self.half(side).owned = Some(memory.0);
            }
            Content::Copy(source) => self.fill(side, None, source).inspect_err(|_| {
                // What it owned may be partly overwritten.
                let address = self.half(side).current().map(Segment::address);
                self.half(side).is_valid &= address.is_some_and(|it| !self.owns(side, it));
            })?,
        }
        self.half(side).borrowed = borrowed;
        self.half(side).is_valid = true;
        self.half(side.other()).is_valid = false;
        Ok(())
    }

    /// Copies `source` to `dest`, or else to what the side owns, which is allocated if need be.
    fn fill(&mut self, side: Which, dest: Option<Segment>, source: Local<'_>) -> Result<()> {
        let mut new = None;
        let dest = match dest.as_ref().or(self.halves[side as usize].owned.as_ref()) {
            Some(dest) => dest,
            None => new.insert(match self.kind(Which::Device).gpu() {
                Some(gpu) if side == Which::Host && self.len > 0 => Segment::pinned(gpu, self.len)?,
                _ => Segment::private(self.kind(side), self.len)?,
            }),
        };
        Queues::default().copy(dest.local().part(0, self.len), source)?;
        if new.is_some() {
            self.half(side).owned = new;
        }
        Ok(())
    }

    /// Brings the side up to date, and returns its address.
    fn sync(&mut self, side: Which) -> Result<usize> {
        let [own, other] = [side, side.other()].map(|side| &self.halves[side as usize]);
        if let Some(current) = own.current().filter(|_| own.is_valid) {
            return Ok(current.address());
        }
        let Some(source) = other.current().filter(|_| other.is_valid).cloned() else {
            bail!(State, "neither side of the mirror is valid: set one first");
        };
        self.fill(side, own.borrowed.clone(), source.local().part(0, self.len))?;
        self.half(side).is_valid = true;
        self.syncs += 1;
        self.sync(side)
    }

    pub fn read(&mut self, side: Which) -> Result<usize> {
        self.check_no_writer()?;
        let address = self.sync(side)?;
        self.half(side).readers += 1;
        Ok(address)
    }

    pub fn write(&mut self, side: Which) -> Result<usize> {
        self.check_idle()?;
        let address = self.sync(side)?;
        self.half(side.other()).is_valid = false;
        self.writer = Some(side);
        Ok(address)
    }

    pub fn release(&mut self, side: Which) -> Result<()> {
        if self.writer.take_if(|writer| *writer == side).is_none() {
            let Some(readers) = self.half(side).readers.checked_sub(1) else {
                bail!(
                    State,
                    "no read or write on the {} side is outstanding",
                    side.name()
                );
            };
            self.half(side).readers = readers;
        }
        Ok(())
    }

    pub fn take(&mut self, side: Which) -> Result<usize> {
        self.check_idle()?;
        if !self.has_borrowed(side) {
            bail!(State, "nothing is borrowed on the {} side", side.name());
        }
        let address = self.sync(side)?;
        self.half(side).borrowed = None;
        self.half(side).is_valid = false;
        Ok(address)
    }
}
