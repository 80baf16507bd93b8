//! The state machine of a mirror, under both the Rust guards and the C API.

use super::{Allocation, Kind, Lanes, Memory, Result, refuse};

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
    Copy(Memory<'a>),
    /// It is taken out only if the set succeeds.
    Own(&'a mut Option<Allocation>),
    /// The memory that the side owns already.
    Keep,
    Borrow(usize),
}

#[derive(Default)]
struct Half {
    is_valid: bool,
    owned: Option<Allocation>,
    borrowed: Option<usize>,
    readers: usize,
}

impl Half {
    fn owned_address(&self) -> Option<usize> {
        self.owned.as_ref().map(|owned| owned.memory().address)
    }

    fn address(&self) -> Option<usize> {
        self.borrowed.or(self.owned_address())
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
        self.halves[side as usize].owned_address() == Some(address)
    }

    fn half(&mut self, side: Which) -> &mut Half {
        &mut self.halves[side as usize]
    }

    fn check_no_writer(&self) -> Result<()> {
        match self.writer.map(Which::name) {
            Some(side) => refuse!(
                State,
                "a write on the {side} side is outstanding: release it"
            ),
            None => Ok(()),
        }
    }

    pub fn check_idle(&self) -> Result<()> {
        let mut sides = [Which::Host, Which::Device].into_iter();
        match sides.find(|&side| self.halves[side as usize].readers > 0) {
            Some(side) => refuse!(
                State,
                "a read on the {} side is outstanding: release it",
                side.name()
            ),
            None => self.check_no_writer(),
        }
    }

    /// # Safety
    /// Memory to copy is valid and of the mirror's length. So is memory to borrow, which is of the
    /// side's kind and stays valid until the mirror forgets it.
    pub unsafe fn set(&mut self, side: Which, content: Content<'_>) -> Result<()> {
        self.check_idle()?;
        let mut borrowed = None;
        match content {
            Content::Keep => {}
            Content::Borrow(address) => {
                if !self.owns(side, address) {
                    self.half(side).owned = None;
                }
                borrowed = Some(address);
            }
            Content::Own(offered) => {
                let (kind, len) = (self.kind(side), self.len);
                let fits = |memory: &mut Allocation| memory.kind().is(kind) && memory.len() >= len;
                let Some(memory) = offered.take_if(fits) else {
                    refuse!(
                        Argument,
                        "memory to own must be an allocation of {len} bytes or more of {kind}"
                    );
                };
                self.half(side).owned = Some(memory);
            }
            Content::Copy(source) => {
                // SAFETY: as the caller promises.
                unsafe { self.fill(side, None, source) }.inspect_err(|_| {
                    // What it owned may be partly overwritten.
                    let half = self.half(side);
                    half.is_valid &= half.address() != half.owned_address();
                })?
            }
        }
        self.half(side).borrowed = borrowed;
        self.half(side).is_valid = true;
        self.half(side.other()).is_valid = false;
        Ok(())
    }

    /// Copies `source` to `address`, or else to what the side owns, which is allocated if need be.
    unsafe fn fill(
        &mut self,
        side: Which,
        address: Option<usize>,
        source: Memory<'_>,
    ) -> Result<()> {
        let mut new = None;
        let address = match address.or(self.half(side).owned_address()) {
            Some(address) => address,
            None => new.insert(self.allocate(side)?).memory().address,
        };
        // SAFETY: the destination is the mirror's, and the caller vouches for the source.
        unsafe { Lanes::default().copy_now(self.kind(side).memory(address, self.len), source) }?;
        if new.is_some() {
            self.half(side).owned = new;
        }
        Ok(())
    }

    fn allocate(&self, side: Which) -> Result<Allocation> {
        match self.kind(Which::Device).gpu() {
            Some(gpu) if side == Which::Host && self.len > 0 => {
                Allocation::pinned(&*gpu.device, self.len)
            }
            _ => self.kind(side).allocate(self.len),
        }
    }

    /// Brings the side up to date, and returns its address.
    fn sync(&mut self, side: Which) -> Result<usize> {
        let [own, other] = [side, side.other()].map(|side| &self.halves[side as usize]);
        if own.is_valid
            && let Some(address) = own.address()
        {
            return Ok(address);
        }
        let Some(source) = other.address().filter(|_| other.is_valid) else {
            refuse!(State, "neither side of the mirror is valid: set one first");
        };
        let (borrowed, kind) = (own.borrowed, self.kind(side.other()).clone());
        // SAFETY: both buffers are owned, or were promised to `set`.
        unsafe { self.fill(side, borrowed, kind.memory(source, self.len)) }?;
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
                refuse!(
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
            refuse!(State, "nothing is borrowed on the {} side", side.name());
        }
        let address = self.sync(side)?;
        self.half(side).borrowed = None;
        self.half(side).is_valid = false;
        Ok(address)
    }
}
