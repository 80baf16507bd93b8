//! What NVSHMEM keeps for a process: how often it is initialized, its heap, and its teams' numbers.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use runtime::routines::extensions::kinds::{self, DeviceChoice};
use runtime::routines::extensions::spaces::{self, Share, Size};
use runtime::routines::extensions::{Handle, bad_argument};
use runtime::routines::setup::{self, ThreadLevel};
use runtime::routines::{
    Cause, Dest, Result, Routine, Source, TeamHandle, Unused, collectives, kernels, memory, teams,
};

use super::environment::{self, MOST_TEAMS};
use crate::arguments::Symmetric;

/// NVSHMEM's numbers for the predefined ones, and the first that is not.
const SHARED: usize = 1;
const FIRST_FREE: usize = 4;
/// Tells the layer's teams from any that the program makes of the same PEs.
const TAG: u64 = u64::from_be_bytes(*b"nvshmem\0");

/// What the program was compiled with.
pub struct Headers {
    pub class: String,
    pub layout: u32,
    pub ctx_size: usize,
}

pub struct Heap {
    pub space: Handle,
    pub context: Vec<u8>,
    base: usize,
    kind: Handle,
}

struct State {
    depth: usize,
    headers: Headers,
    heap: Option<Arc<Heap>>,
    /// By number.
    teams: Vec<TeamHandle>,
}

static STATE: Mutex<Option<State>> = Mutex::new(None);
/// Host buffers that the headers have pinned for the program.
static PINNED: Mutex<BTreeSet<usize>> = Mutex::new(BTreeSet::new());

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// An error ends the job.
fn with<T>(routine: Routine, work: impl FnOnce(&mut State) -> Result<T>) -> T {
    let uninitialized = || {
        Err(bad_argument(
            "NVSHMEM is not initialized: call nvshmem_init first",
        ))
    };
    let outcome = lock(&STATE).as_mut().map_or_else(uninitialized, work);
    routine.or_end(outcome)
}

/// Counts an initialization. `start` is for the first.
pub fn enter(routine: Routine, headers: Headers, start: impl FnOnce() -> Result<ThreadLevel>) {
    let mut state = lock(&STATE);
    if state.is_none() {
        let teams = start().and_then(|_| predefined_teams(routine));
        let teams = teams.unwrap_or_else(|error| routine.or_end(Err(error)));
        if setup::pe(routine) == 0 {
            environment::print_requested_information();
        }
        *state = Some(State {
            depth: 0,
            headers,
            heap: None,
            teams,
        });
    }
    drop(state);
    with(routine, |state| {
        state.depth += 1;
        // A program that has chosen its device may launch a kernel next. HIP cannot tell whether it has.
        let has_chosen = || {
            state.headers.class == "cuda" && matches!(kinds::current_device("cuda"), Ok(Some(_)))
        };
        let is_agreed = state.depth > 1 || collectives::all_give(routine, has_chosen().into());
        if is_agreed && has_chosen() {
            state.heap(routine)?;
        }
        Ok(())
    });
}

/// That of the PEs with the same place on their nodes exists if the nodes have equal runs of PEs.
fn predefined_teams(routine: Routine) -> Result<Vec<TeamHandle>> {
    let (node, pe) = (setup::node_pes(routine), setup::pe(routine));
    let (first, size) = (node[0], node.len() as i32);
    let is_regular = first % size == 0 && node[node.len() - 1] == first + size - 1;
    let mut across = TeamHandle::INVALID;
    if collectives::all_give(routine, if is_regular { size } else { !pe } as u64) {
        [across] = teams::create(
            routine,
            &Vec::from_iter((pe - first..setup::n_pes(routine)).step_by(node.len())),
            TAG,
        )?;
    }
    let [node] = teams::create(routine, &node, TAG)?;
    Ok(vec![TeamHandle::WORLD, TeamHandle::INVALID, node, across])
}

pub fn leave(routine: Routine, unused: Unused) {
    let last = lock(&STATE).take_if(|state| {
        state.depth -= 1;
        state.depth == 0
    });
    let Some(State {
        heap,
        teams,
        headers,
        ..
    }) = last
    else {
        return;
    };
    if let Some(heap) = &heap {
        // NVSHMEM lets a program leave work on its streams.
        routine.or_end(
            kinds::finish_current_device(&headers.class)
                .and_then(|()| kernels::quiet(&heap.context)),
        );
    }
    // The program may go on with OpenSHMEM.
    if setup::will_outlast_a_finalization() {
        if let Some(heap) = heap {
            routine.or_end(
                spaces::destroy(routine, heap.space, unused)
                    .and_then(|()| kinds::destroy(heap.kind)),
            );
        }
        for &team in teams[SHARED..FIRST_FREE]
            .iter()
            .filter(|&&it| it != TeamHandle::INVALID)
        {
            teams::destroy(routine, team, unused);
        }
    }
    setup::finalize(routine, unused);
}

/// `NVSHMEM_STATUS_*`.
pub fn status() -> i64 {
    // An exit handler may be asking from under the lock.
    if !setup::takes_part() {
        return 0;
    }
    lock(&STATE)
        .as_ref()
        .map_or(0, |state| 1 + i64::from(state.heap.is_some()))
}

impl State {
    /// Collective, the first time. It is on the device that is current then.
    fn heap(&mut self, routine: Routine) -> Result<Arc<Heap>> {
        if let Some(heap) = &self.heap {
            return Ok(heap.clone());
        }
        let Headers {
            class,
            layout,
            ctx_size,
        } = &self.headers;
        let ordinal = kinds::current_device(class)?.unwrap_or(0);
        let kind = kinds::create(
            class,
            DeviceChoice {
                ordinal,
                ..DeviceChoice::default()
            },
            0,
        )?;
        let create = |size| spaces::create(routine, TeamHandle::WORLD, Ok(Share::New(kind, size)));
        let space = match create(Size::Growing(0)) {
            Err(error) if error.cause() != Cause::Cancelled => {
                create(Size::Fixed(environment::heap_size()?))
            }
            made => made,
        }?;
        let base = spaces::allocate(
            routine,
            space,
            MOST_TEAMS * size_of::<TeamHandle>(),
            1,
            true,
        )?;
        if base != spaces::extent(space)?.1 {
            return Err(bad_argument(
                "the heap has no room for the table of teams: raise NVSHMEM_SYMMETRIC_SIZE",
            ));
        }
        let (node, own) = (
            setup::node_pes(routine),
            Symmetric::new(std::ptr::with_exposed_provenance::<u8>(base)),
        );
        let maps_all = node
            .iter()
            .all(|&pe| memory::pointer(routine, TeamHandle::WORLD, own, pe) != 0);
        let is_shared = collectives::all_give(routine, maps_all.into()) && maps_all;
        [self.teams[SHARED]] = teams::create(
            routine,
            &if is_shared {
                node
            } else {
                vec![setup::pe(routine)]
            },
            TAG,
        )?;

        let mut context = vec![0; *ctx_size];
        kernels::create(routine, space, *layout, Some(&mut context))?;
        kernels::set_default(&context)?;
        let heap = self
            .heap
            .insert(Arc::new(Heap {
                space,
                context,
                base,
                kind,
            }))
            .clone();
        self.show_teams(0..self.teams.len()).map(|()| heap)
    }

    /// To kernels. Those that are running use none of these numbers.
    fn show_teams(&self, numbers: std::ops::Range<usize>) -> Result<()> {
        let Some(heap) = &self.heap else {
            return Ok(());
        };
        let (table, count) = (
            std::ptr::with_exposed_provenance_mut::<TeamHandle>(heap.base),
            numbers.len(),
        );
        // SAFETY: the table has a place for every number, and the copy is complete on return.
        unsafe {
            kinds::copy(
                Dest::new(table.wrapping_add(numbers.start), count),
                Source::new(self.teams[numbers].as_ptr(), count),
            )
        }
    }

    fn set_team(&mut self, number: usize, team: TeamHandle) -> Result<()> {
        self.teams
            .resize(self.teams.len().max(number + 1), TeamHandle::INVALID);
        self.teams[number] = team;
        self.show_teams(number..number + 1)
    }

    fn team(&self, number: i64) -> Result<TeamHandle> {
        match self.teams.get(number as usize) {
            _ if number == -1 => Ok(TeamHandle::INVALID),
            Some(&team) if team != TeamHandle::INVALID || (number as usize) < FIRST_FREE => {
                Ok(team)
            }
            _ => Err(bad_argument(format_args!(
                "team {number} has been destroyed, or was never made"
            ))),
        }
    }
}

pub fn heap(routine: Routine) -> Arc<Heap> {
    with(routine, |state| state.heap(routine))
}

pub fn is_in_heap(address: usize) -> bool {
    let heap = lock(&STATE).as_ref().and_then(|state| state.heap.clone());
    let extent = heap.and_then(|heap| spaces::extent(heap.space).ok());
    extent.is_some_and(|(_, base, len)| address.wrapping_sub(base) < len)
}

pub fn team(routine: Routine, number: i64) -> TeamHandle {
    with(routine, |state| {
        // Who is in it depends on the heap.
        if number == SHARED as i64 {
            state.heap(routine)?;
        }
        state.team(number)
    })
}

/// Gives a new team the lowest that is free.
pub fn number(routine: Routine, team: TeamHandle) -> i32 {
    with(routine, |state| {
        let is_free = |&number: &usize| {
            state
                .teams
                .get(number)
                .is_none_or(|&it| it == TeamHandle::INVALID)
        };
        let most = environment::most_teams()?;
        match (FIRST_FREE..most).find(is_free) {
            _ if team == TeamHandle::INVALID => Ok(-1),
            Some(number) => state.set_team(number, team).map(|()| number as i32),
            None => Err(bad_argument(format_args!(
                "a PE can be in {most} teams: destroy some, or raise NVSHMEM_MAX_TEAMS up to {MOST_TEAMS}"
            ))),
        }
    })
}

/// Frees its number.
pub fn take_team(routine: Routine, number: i64) -> TeamHandle {
    with(routine, |state| match state.team(number)? {
        TeamHandle::INVALID => Ok(TeamHandle::INVALID),
        _ if (number as usize) < FIRST_FREE => {
            Err(bad_argument("a predefined team cannot be destroyed"))
        }
        team => state
            .set_team(number as usize, TeamHandle::INVALID)
            .map(|()| team),
    })
}

pub fn remember(buffer: usize) {
    lock(&PINNED).insert(buffer);
}

/// That buffer, or with 0 any. It gives 0 if there is none.
pub fn forget(buffer: usize) -> usize {
    let mut pinned = lock(&PINNED);
    if buffer == 0 {
        pinned.pop_first()
    } else {
        pinned.take(&buffer)
    }
    .unwrap_or(0)
}
