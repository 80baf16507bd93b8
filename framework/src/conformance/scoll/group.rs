//! A group whose members are threads. It delays transfers as long as the interface lets it.

use std::mem;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use oxshmem_abi::RawOperand;

use super::reference::{Inputs, Plain};
use crate::conformance::host::{Launcher, lock};
use crate::conformance::memory::Memory;
use crate::error::ensure;
use crate::*;

// A member's memory has room for operands, and then its counters and its ring buffer.
pub const OPERANDS_LEN: usize = 2 << 20;
const COUNTERS_LEN: usize = 768;
/// That of a program's `pSync`.
const TRANSIENT_COUNTERS_LEN: usize = 512;
const RING: usize = OPERANDS_LEN + COUNTERS_LEN;
const BUFFER_LEN: usize = 16 << 10;
const BUFFERS: usize = 3;
const MEMORY_LEN: usize = RING + BUFFERS * BUFFER_LEN;

/// Members poll, so none ever sleeps.
static SLEEPERS: AtomicU32 = AtomicU32::new(0);

/// What the members share.
pub struct Team {
    pub launcher: Arc<Launcher>,
    pub pes: &'static [u32],
    pub is_transient: bool,
    /// By rank.
    pub states: Vec<State>,
    /// All lines, and then all flags.
    node_memory: Memory,
    /// The first error, which ends every wait.
    pub failure: OnceLock<Error>,
}

pub struct State {
    pub memory: Memory,
    // Calls count from 1. These are the latest that it has entered, waited in or left, and left.
    pub entered: AtomicUsize,
    pub stalled: AtomicUsize,
    pub left: AtomicUsize,
    pub is_open: AtomicBool,
    pub inputs: Inputs,
    own: Mutex<Own>,
}

#[derive(Default)]
struct Own {
    claimed: usize,
    has_lines: bool,
    has_far_subgroup: bool,
    /// How many buffers it has been lent, and how many of the latest may still be in use.
    lent: usize,
    in_use: usize,
    started: Vec<Transfer>,
    /// The call in which it last idled, and when it first did there.
    idling: Option<(usize, Instant)>,
}

/// A rank, and an offset in its memory.
type Address = (u32, usize);

struct Transfer {
    dest: Address,
    /// Or the bytes, if they have been read already.
    source: Result<Address, Vec<u8>>,
    len: usize,
}

impl Team {
    pub fn new(launcher: &Arc<Launcher>, pes: &'static [u32], is_transient: bool) -> Arc<Self> {
        let state = |_| {
            let (entered, stalled, left, is_open, inputs, own) = Default::default();
            let memory = Memory::new(MEMORY_LEN);
            State {
                memory,
                entered,
                stalled,
                left,
                is_open,
                inputs,
                own,
            }
        };
        Arc::new(Self {
            launcher: launcher.clone(),
            pes,
            is_transient,
            states: pes.iter().map(state).collect(),
            node_memory: Memory::new(pes.len() * (LINES_BYTES + FLAG_BYTES)),
            failure: OnceLock::new(),
        })
    }
}

#[derive(Clone)]
pub struct Member {
    pub team: Arc<Team>,
    pub rank: u32,
    /// For its operands: with every copy on its node, and with only its own.
    copies: [Vec<isize>; 2],
}

impl Member {
    pub fn new(team: &Arc<Team>, rank: u32) -> Self {
        let (launcher, own) = (&team.launcher, team.pes[rank as usize]);
        let address = |rank: usize| team.states[rank].memory.address as isize;
        let copies = [true, false].map(|is_mapped| {
            let node =
                (0..launcher.n_pes()).filter(|&pe| launcher.node_of(pe) == launcher.node_of(own));
            let distances = Vec::from_iter(node.map(|pe| {
                let other = team
                    .pes
                    .iter()
                    .position(|&it| it == pe && (is_mapped || pe == own));
                other.map_or(RawOperand::NOT_MAPPED, |it| {
                    address(it) - address(rank as usize)
                })
            }));
            [vec![distances.len() as isize], distances].concat()
        });
        Self {
            team: team.clone(),
            rank,
            copies,
        }
    }

    pub fn state(&self) -> &State {
        &self.team.states[self.rank as usize]
    }

    fn own(&self) -> MutexGuard<'_, Own> {
        lock(&self.state().own)
    }

    pub fn operand(&self, offset: usize, len: usize, residence: Residence) -> Operand<'_> {
        let span = self.state().memory.span(offset, len);
        let copies = match residence {
            Residence::PRIVATE => return span.into(),
            _ => &self.copies[usize::from(residence != Residence::MAPPED)],
        };
        // SAFETY: every member's memory is as long, and the team keeps it.
        unsafe { Operand::new((span.as_ptr(), len), copies, residence, true) }
    }

    fn is_near(&self, rank: u32) -> Result<bool> {
        let node_of = |rank| self.pe(rank).map(|pe| self.team.launcher.node_of(pe));
        Ok(node_of(rank)? == node_of(self.rank)?)
    }

    fn is_on_node(&self) -> bool {
        let mut ranks = 0..self.team.pes.len() as u32;
        !self.team.is_transient && ranks.all(|rank| self.is_near(rank).unwrap_or(false))
    }

    fn while_opening(&self, what: &str) -> Result<MutexGuard<'_, Own>> {
        ensure!(
            !self.state().is_open.load(SeqCst),
            "it called {what} after open"
        );
        Ok(self.own())
    }

    /// What it does whenever it cannot go on.
    fn stall(&self) -> Result<()> {
        let state = self.state();
        ensure!(state.is_open.load(SeqCst), "it waited in open");
        self.quiet()?;
        state.stalled.store(state.entered.load(SeqCst), SeqCst);
        self.team.failure.get().cloned().map_or(Ok(()), Err)
    }

    pub fn until(&self, what: &str, mut has_happened: impl FnMut() -> bool) -> Result<()> {
        let poll = || Ok(has_happened() || self.stall().map(|()| false)?);
        self.team.launcher.wait(what, poll)
    }

    /// Where `rank` has what this member has in `operand`.
    fn address(&self, rank: u32, operand: Operand<'_>) -> Result<Address> {
        let offset = operand
            .as_ptr()
            .addr()
            .wrapping_sub(self.state().memory.address);
        let is_symmetric = operand.residence() != Residence::PRIVATE && offset <= MEMORY_LEN;
        ensure!(
            is_symmetric,
            "it named another member's bytes by private ones"
        );
        self.pe(rank).map(|_| (rank, offset))
    }

    fn reach(&self, (rank, offset): Address, len: usize) -> Result<SpanMut<'_>> {
        let (state, call) = (
            &self.team.states[rank as usize],
            self.state().entered.load(SeqCst),
        );
        if offset < OPERANDS_LEN {
            let [entered, left] = [&state.entered, &state.left].map(|it| it.load(SeqCst));
            ensure!(
                entered >= call,
                "it touched an operand of member {rank} before that had entered"
            );
            ensure!(
                left < call,
                "it touched an operand of member {rank} after that had left"
            );
        }
        Ok(state.memory.span(offset, len))
    }

    fn start(&self, dest: Address, source: Result<Address, Vec<u8>>, len: usize) -> Result<()> {
        for &address in source.iter().chain([&dest]) {
            self.reach(address, len)?;
        }
        self.own().started.push(Transfer { dest, source, len });
        Ok(())
    }

    fn complete(&self, is_due: impl Fn(&Transfer) -> bool) -> Result<()> {
        let due = Vec::from_iter(self.own().started.extract_if(.., |it| is_due(it)));
        due.iter().try_for_each(|Transfer { dest, source, len }| {
            let source = match source {
                Ok(address) => self.reach(*address, *len)?.read_only(),
                Err(bytes) => bytes[..].into(),
            };
            self.reach(*dest, *len).map(|dest| dest.copy_from(source))
        })
    }

    fn plain(&self, ranks: Vec<u32>, is_subgroup: bool) -> Arc<dyn Collectives> {
        Arc::new(Plain {
            member: self.clone(),
            name: (ranks, is_subgroup),
        })
    }
}

// SAFETY: the team, which it keeps, owns the flags and lines, and the count of sleepers is static.
unsafe impl Group for Member {
    fn facts(&self) -> Result<GroupFacts> {
        let (is_on_node, is_transient) = (self.is_on_node(), self.team.is_transient);
        Ok(GroupFacts {
            rank: self.rank,
            size: self.team.pes.len() as u32,
            buffer_len: if is_on_node || is_transient {
                0
            } else {
                BUFFER_LEN
            },
            polls: 1,
            is_on_node,
            is_transient,
            can_be_divided: !is_transient,
        })
    }

    fn pe(&self, rank: u32) -> Result<u32> {
        let pe = self.team.pes.get(rank as usize).copied();
        pe.ok_or_else(|| Error::failed(format_args!("there is no member {rank}")))
    }

    fn nodes(&self) -> Result<Vec<u32>> {
        let Team { pes, launcher, .. } = &*self.team;
        Ok(pes.iter().map(|&pe| launcher.node_of(pe)).collect())
    }

    fn place(&self, rank: u32) -> Result<Option<Place>> {
        let (
            pe,
            Team {
                launcher,
                node_memory,
                pes,
                ..
            },
        ) = (self.pe(rank)?, &*self.team);
        let index = (0..pe)
            .filter(|&it| launcher.node_of(it) == launcher.node_of(pe))
            .count() as u32;
        let on_node = |address| if self.is_on_node() { address } else { 0 };
        Ok(self.is_near(rank)?.then(|| Place {
            index,
            domains: [index / 4, index / 2, index / 2],
            flag: on_node(
                node_memory.address + pes.len() * LINES_BYTES + rank as usize * FLAG_BYTES,
            ),
            lines: on_node(node_memory.address + rank as usize * LINES_BYTES),
            sleepers: on_node(SLEEPERS.as_ptr().expose_provenance()),
        }))
    }

    fn claim_lines(&self) -> Result<bool> {
        let mut own = self.while_opening("claim_lines")?;
        Ok(self.is_on_node() && !mem::replace(&mut own.has_lines, true))
    }

    fn claim(&self, len: usize) -> Result<Option<usize>> {
        let mut own = self.while_opening("claim")?;
        let (start, fits) = (own.claimed, len <= self.counters()?.len() - own.claimed);
        own.claimed += if fits { len.next_multiple_of(16) } else { 0 };
        Ok(fits.then_some(start))
    }

    fn counters(&self) -> Result<Operand<'_>> {
        let len = if self.team.is_transient {
            TRANSIENT_COUNTERS_LEN
        } else {
            COUNTERS_LEN
        };
        Ok(self.operand(OPERANDS_LEN, len, Residence::MAPPED))
    }

    fn buffer(&self, len: usize, synchronizes: bool, has_met: bool) -> Result<Option<Operand<'_>>> {
        ensure!(
            len <= self.facts()?.buffer_len,
            "it asked for a buffer of {len} bytes"
        );
        let mut own = self.own();
        let in_use = if has_met { 0 } else { own.in_use };
        if in_use == BUFFERS {
            return Ok(None);
        }
        own.in_use = if synchronizes { 1 } else { in_use + 1 };
        own.lent += 1;
        Ok(Some(self.operand(
            RING + own.lent % BUFFERS * BUFFER_LEN,
            len,
            Residence::MAPPED,
        )))
    }

    fn put(&self, rank: u32, dest: Operand<'_>, source: Operand<'_>, deferred: bool) -> Result<()> {
        let source = match deferred && source.residence() != Residence::PRIVATE {
            _ if dest.is_empty() => return Ok(()),
            true => Ok(self.address(self.rank, source)?),
            false => Err(source.span().to_vec()),
        };
        self.start(self.address(rank, dest)?, source, dest.len())
    }

    fn put_signal(
        &self,
        rank: u32,
        dest: Operand<'_>,
        source: Operand<'_>,
        deferred: bool,
        counter: Operand<'_>,
    ) -> Result<()> {
        self.put(rank, dest, source, deferred)?;
        self.complete(|it| it.dest.0 == rank)?;
        self.add(rank, counter, 1)
    }

    fn put_strided(
        &self,
        rank: u32,
        dest: Operand<'_>,
        source: Operand<'_>,
        shape: Strided,
    ) -> Result<()> {
        let len = shape.len;
        let put = |(to, from)| {
            self.put(
                rank,
                dest.part(to..to + len),
                source.part(from..from + len),
                true,
            )
        };
        shape.offsets().try_for_each(put)
    }

    fn get(&self, rank: u32, dest: Operand<'_>, source: Operand<'_>, deferred: bool) -> Result<()> {
        if dest.is_empty() {
            return Ok(());
        }
        let source = self.address(rank, source)?;
        match deferred && dest.residence() != Residence::PRIVATE {
            true => self.start(self.address(self.rank, dest)?, Ok(source), dest.len()),
            false => self
                .reach(source, dest.len())
                .map(|it| dest.span_mut().copy_from(it.read_only())),
        }
    }

    fn add(&self, rank: u32, counter: Operand<'_>, value: u64) -> Result<()> {
        ensure!(counter.len() == 8, "a counter has {} bytes", counter.len());
        let word = self.reach(self.address(rank, counter)?, 8)?;
        word.apply(Amo::new(AmoKind::Add, value)).map(drop)
    }

    fn quiet(&self) -> Result<()> {
        self.complete(|_| true)
    }

    fn wait(&self, _: Option<u32>, word: SpanMut<'_>, least: u64, _: bool) -> Result<()> {
        let load = || word.apply(Amo::new(AmoKind::Fetch, 0));
        load()?;
        self.until("a signal", || load().is_ok_and(|it| it >= least))
    }

    fn wake(&self, _: SpanMut<'_>) -> Result<()> {
        Ok(())
    }

    fn idle(&self) -> Result<()> {
        let (call, limit) = (
            self.state().entered.load(SeqCst),
            self.team.launcher.timeout,
        );
        let idling = self.own().idling.filter(|it| it.0 == call);
        let (_, since) = *self
            .own()
            .idling
            .insert(idling.unwrap_or((call, Instant::now())));
        ensure!(since.elapsed() < limit, "it polled for {limit:?}");
        self.stall()
            .map(|()| thread::sleep(Duration::from_micros(10)))
    }

    fn subgroup(&self, ranks: Vec<u32>) -> Result<Arc<dyn Collectives>> {
        let mut own = self.while_opening("subgroup")?;
        let is_possible = !self.team.is_transient && ranks.contains(&self.rank);
        ensure!(is_possible, "it cannot have the subgroup {ranks:?}");
        let near = ranks.iter().map(|&rank| self.is_near(rank));
        let is_taken = match near.collect::<Result<Vec<_>>>()?.contains(&false) {
            true => &mut own.has_far_subgroup,
            false => &mut own.has_lines,
        };
        ensure!(
            !mem::replace(is_taken, true),
            "it asked for two subgroups of one sort"
        );
        Ok(self.plain(ranks, true))
    }

    fn fallback(&self) -> Result<Arc<dyn Collectives>> {
        drop(self.while_opening("fallback")?);
        Ok(self.plain((0..self.team.pes.len() as u32).collect(), false))
    }
}
