//! Makes the arenas that every PE has: the heap, the variables and the control arena.

use std::sync::Arc;

use super::arena::{Access, Arena, CONTROL, HEAP, STATICS};
use super::growth::Growth;
use super::kinds::Kinds;
use super::map::{CONTROL_KEY, Memory};
use super::regions::Directory;
use super::rings::Rings;
use super::segment::Segment;
use super::sharing::{Extras, Meeting, share};
use super::{control, dump, fast, placement, statics};
use crate::base::{Pes, PublishedList, Result, SharedMemory, bail};
use crate::job::{HOST_CLASS, Job, Link};

/// The alignment of the heap's base on every PE, and so the largest that a block can have.
const HEAP_ALIGN: usize = 256 << 20;
/// The largest piece in which data is staged to variables that are not mapped.
const STATICS_CHUNK: usize = 256 << 10;

impl Memory {
    /// This PE's own arenas, registered, with an empty heap. The launcher's next fence publishes them.
    pub fn create(job: &Arc<Job>) -> Result<Self> {
        let (variables, kinds) = (statics::get()?, Kinds::new(job));
        if !crate::job::exit::hosted::is_hosted() {
            dump::install_handlers();
        }
        let is_pinned = kinds.may_be_pinned(&kinds.heap, true)?;
        let limit = job.params.heap_limit(job.registry.settings())?;
        let mut growth = Growth::new(limit, false, job.node.pes.len(), is_pinned);
        growth.is_users_heap_size = limit.is_some();
        growth.first_chunk = job.params.heap_first_chunk.get() as usize;
        let heap = Segment::reserve(&kinds.heap, growth.limit, HEAP_ALIGN);
        let heap = heap.map_err(|error| growth.blame_size(error))?;
        // A plugin's kind may be for memory that is somewhere else.
        if kinds.heap.class() == HOST_CLASS {
            placement::place(&heap);
        }
        let last = control::pe_table(job.params.slots(), job.n_pes);
        let len = (last.0 + last.1).next_multiple_of(rustix::param::page_size());
        let control = Segment::shareable(&kinds.host, len, 1)?;

        let directory = Directory::new(job, &control, variables.identity);
        let arena = |id, segment| Arena::new(id, Pes::first(job.n_pes), segment, &directory, job);
        let (mut heap, control) = (arena(HEAP, heap), arena(CONTROL, control));
        (heap.growth, heap.align) = (Some(growth), HEAP_ALIGN);
        let mut statics = arena(STATICS, Segment::variables(variables)?);
        statics.is_far = job.components.transport().is_network;

        let registered = control.register_at(0, control.segment.local());
        let (region, key) = registered
            .map_err(|error| error.context("cannot register the runtime's own memory"))?;
        control.add(region);
        if job.spans_nodes() {
            job.launcher
                .publish(CONTROL_KEY, &key.expect("a network has keys"))?;
        }
        for (offset, memory) in variables.parts() {
            let registered = statics.register_at(offset, memory.into());
            statics.add(
                registered
                    .map_err(|error| error.context("cannot register the program's variables"))?
                    .0,
            );
        }
        let has_rings = job.components.transport().is_network;
        let memory = Self {
            rings: Rings::new(if has_rings { job.params.slots() } else { 0 }),
            kinds,
            spaces: PublishedList::new(),
            heap,
            statics,
            control,
            variables,
            is_direct: false,
            is_bare: false,
            node_has_own_paths: false,
            job: job.clone(),
        };
        // The world team's.
        memory.ring(0, 0)?;
        Ok(memory)
    }

    /// Maps the arenas of the node's other PEs, and `common_len` bytes that its first PE has for all.
    /// Collective over the node.
    pub fn share(&mut self, link: &Link, common_len: usize) -> Result<SharedMemory> {
        let (job, kinds) = (&self.job, &self.kinds);
        let meeting = Meeting {
            link,
            pes: &job.node.pes,
        };
        let common = (job.node.rank == 0).then(|| Segment::shareable(&kinds.host, common_len, 1));
        let mut extras = Extras::default();
        (extras.executable, extras.common) = (self.variables.identity, common.transpose()?);
        share(
            kinds,
            &meeting,
            &mut [&mut self.heap, &mut self.statics, &mut self.control],
            &mut extras,
        )?;
        // With a network, that reaches the variables which are not mapped.
        if extras.has_unshared_variables && !self.statics.is_far {
            self.statics.stage(kinds, &meeting, STATICS_CHUNK)?;
        }
        let has_variables = !self.variables.span.is_empty();
        self.statics
            .set_plain(self.statics.maps_all() || !has_variables);

        let arenas = [&self.heap, &self.statics, &self.control];
        let grants = || {
            arenas
                .into_iter()
                .flat_map(Arena::neighbours)
                .map(|(_, it)| it.grants)
        };
        self.is_direct = extras.are_all_granted;
        self.node_has_own_paths =
            job.components.serve_node() || grants().any(|it| it != [false; 2]);
        self.is_bare = !job.spans_nodes()
            && self.is_direct
            && grants().all(|it| it[Access::Amo as usize])
            && job.components.ctx.grants_direct()?;
        // Constants may lie between the runs of variables, so only one is a range of the tables.
        let run = &self.variables.main_run;
        fast::set_range(1, run.start, run.len(), self.statics.is_plain());
        fast::set_range(0, self.heap.base(), 0, true);
        match extras.common {
            Some(common) => Ok(common.shared()),
            None => bail!("the node's first PE sent no memory for the node"),
        }
    }

    /// Lets calls take the fast path from now on.
    pub fn open_fast_path(&self) {
        let is_plain = self.is_bare && self.job.node.pes_per_cpu == 1;
        let main_run = self.variables.main_run.start - self.variables.span.start;
        fast::open(&self.heap, &self.statics, main_run, is_plain);
    }
}
