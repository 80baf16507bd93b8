//! The rosters from which kernels know a context's teams.

use std::ptr;
use std::sync::{Arc, Mutex};

use bytemuck::{bytes_of, cast_slice};
use oxshmem_framework::transport::lock;
use oxshmem_framework::{Queue, Result, Span, SpanMut};

use crate::layout::{Handle, IN_SCRATCH, LANDING, NOT_MAPPED, Roster, TEAM_SCRATCH};

/// Where a PE's space and its scratch memory are mapped, if they are.
pub type Bases = [Option<usize>; 2];

pub struct Teams {
    context: Handle,
    /// By PE.
    bases: Vec<Bases>,
    /// With the handle of the team in each slot, or 0.
    queue: Mutex<(Arc<dyn Queue>, Vec<usize>)>,
}

/// # Safety
/// As many bytes at `address` are the device's, and no kernel uses them.
pub unsafe fn upload(queue: &dyn Queue, address: usize, bytes: &[u8]) -> Result<()> {
    // SAFETY: as the caller promises, and the queue is synchronized before the bytes go.
    unsafe {
        let dest = SpanMut::new(ptr::with_exposed_provenance_mut(address), bytes.len());
        queue.copy(dest, Span::from(bytes))?;
    }
    queue.synchronize()
}

impl Teams {
    pub fn roster_len(n_pes: usize) -> usize {
        size_of::<Roster>() + 4 * size_of::<u64>() * n_pes
    }

    /// It starts with the team of all the context's PEs, in the slot after the program's.
    ///
    /// # Safety
    /// The context's rosters and scratch memory are zero, and outlive it.
    pub unsafe fn new(context: Handle, bases: Vec<Bases>, queue: Arc<dyn Queue>) -> Result<Self> {
        let (all, last) = (Vec::from_iter(0..context.n_pes), context.team_slots as u32);
        let queue = Mutex::new((queue, vec![0; context.team_slots + 1]));
        let teams = Self {
            context,
            bases,
            queue,
        };
        teams.write(0, &all, &vec![last; all.len()]).map(|()| teams)
    }

    /// One that has a slot beyond the context's is left out, on all its members alike. So is one
    /// whose members would not each have a piece of the landing buffer.
    pub fn add(&self, handle: usize, pes: &[u32], slots: &[u32]) -> Result<()> {
        let has_room = |&slot| (slot as usize) < self.context.team_slots;
        match slots.iter().all(has_room) && pes.len() <= self.bases.len().min(LANDING / 16) {
            true => self.write(handle, pes, slots),
            false => Ok(()),
        }
    }

    fn roster(&self, slot: usize) -> usize {
        self.context.rosters + slot * Self::roster_len(self.bases.len())
    }

    fn write(&self, handle: usize, pes: &[u32], slots: &[u32]) -> Result<()> {
        let Some(rank) = pes.iter().position(|&pe| pe == self.context.pe) else {
            return Ok(());
        };
        let room = self.bases.len();
        let mut lists = vec![0; 3 * room];
        for (member, (&pe, &slot)) in pes.iter().zip(slots).enumerate() {
            let ([space, scratch], offset) =
                (self.bases[pe as usize], slot as usize * TEAM_SCRATCH);
            lists[member] = space.map_or(NOT_MAPPED, |base| base.wrapping_sub(self.context.base));
            lists[room + member] = scratch.unwrap_or(IN_SCRATCH + NOT_MAPPED) + offset;
            lists[2 * room + member] = pe as usize;
        }
        let roster = Roster {
            size: pes.len() as u32,
            rank: rank as u32,
            handle,
            is_all_mapped: lists[..2 * room]
                .iter()
                .all(|it| it & NOT_MAPPED == 0)
                .into(),
            unused: 0,
        };
        let (image, slot) = (
            [bytes_of(&roster), cast_slice(&lists)].concat(),
            slots[rank] as usize,
        );
        let (queue, handles) = &mut *lock(&self.queue);
        // A new team may be told of twice, and kernels may be using it by the second time.
        if std::mem::replace(&mut handles[slot], handle) == handle && handle != 0 {
            return Ok(());
        }
        // SAFETY: the slot is one of the context's, and no kernel knows of its team yet.
        unsafe { upload(&**queue, self.roster(slot), &image) }
    }

    /// It copies zeros, since filling takes a kernel, for which the program's may leave no room.
    pub fn remove(&self, handle: usize) -> Result<()> {
        let (queue, handles) = &mut *lock(&self.queue);
        let Some(slot) = handles.iter().position(|&it| it == handle) else {
            return Ok(());
        };
        handles[slot] = 0;
        let scratch = self.context.scratch + slot * TEAM_SCRATCH;
        // SAFETY: the slot is one of the context's, and its team's members have finished with it.
        unsafe {
            upload(&**queue, self.roster(slot), bytes_of(&Roster::default()))?;
            upload(&**queue, scratch, &vec![0; TEAM_SCRATCH])
        }
    }
}
