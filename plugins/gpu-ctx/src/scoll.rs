//! scoll `gpu`: collectives on device memory, by kernels.
//!
//! In a stream's order the members' kernels meet each other, through the device context that the
//! program names. A host call needs none: its members meet on the host, before and after a kernel
//! that waits for nobody.

use std::sync::{Arc, Once};

use bytemuck::{cast_slice_mut, try_pod_read_unaligned};
use oxshmem_framework::{
    Call, Collectives, Component, Device, DeviceScoll, Element, Error, Group, Host, Operand,
    Operation, Operator, Reduction, Result, SpanMut, Stream, Task,
};

use crate::kernels::{self, FOR_HOST, HostCall, MOST_MEMBERS};

pub struct GpuScoll(Arc<dyn Host>);

impl Component for GpuScoll {
    type Params = ();

    fn query((): (), host: Arc<dyn Host>) -> Result<Self> {
        Ok(Self(host))
    }
}

impl DeviceScoll for GpuScoll {
    fn open(&self, group: Arc<dyn Group>) -> Result<Option<Arc<dyn Collectives>>> {
        let facts = group.facts()?;
        let is_near = facts.is_on_node && facts.size as usize <= MOST_MEMBERS;
        let ranks = 0..if is_near { facts.size } else { 0 };
        let places = ranks.map(|rank| Ok(group.place(rank)?.map_or(u32::MAX, |it| it.index)));
        Ok(Some(Arc::new(Team {
            places: places.collect::<Result<_>>()?,
            on_host: group.fallback()?,
            rank: facts.rank,
            size: facts.size,
            group,
            host: self.0.clone(),
        })))
    }
}

struct Team {
    group: Arc<dyn Group>,
    on_host: Arc<dyn Collectives>,
    rank: u32,
    size: u32,
    /// By rank. It is empty unless one kernel can reach all the members.
    places: Vec<u32>,
    host: Arc<dyn Host>,
}

/// Whether the kernels know the operation, and its arithmetic.
fn is_known(call: &Call<'_>) -> bool {
    let (element, operator) = (call.reduction.element(), call.reduction.operator());
    match call.operation {
        Operation::BROADCAST => !call.skips_root,
        Operation::GATHER | Operation::COLLECT | Operation::ALLTOALL => true,
        Operation::REDUCE
        | Operation::REDUCE_SCATTER
        | Operation::INCLUSIVE_SCAN
        | Operation::EXCLUSIVE_SCAN => {
            (Element::I8.0..=Element::COMPLEX_F64.0).contains(&element.0)
                && element != Element::LONG_DOUBLE
                && (Operator::AND.0..=Operator::PROD.0).contains(&operator.0)
        }
        _ => false,
    }
}

impl Team {
    /// What this member gives, or in an exchange or a reduce-scatter gives each other.
    fn len_of(&self, call: &Call<'_>) -> usize {
        match call.operation {
            Operation::GATHER | Operation::COLLECT => call.source.len(),
            Operation::ALLTOALL => call.source.len() / self.size as usize,
            _ => call.dest.len(),
        }
    }

    fn enqueue(&self, call: &Call<'_>, stream: Stream<'_>) -> Result<Option<usize>> {
        let context = try_pod_read_unaligned(stream.context()).ok();
        let device = self
            .group
            .device(call.dest)?
            .filter(|_| call.table.is_empty());
        let Some((context, device)) = context.zip(device) else {
            return Ok(None);
        };
        let mut task = Task {
            step: call.operation.0.into(),
            element: call.reduction.element().0.into(),
            operator: call.reduction.operator().0.into(),
            pe: call.root as i32,
            team: stream.team(),
            dest: call.dest.as_ptr().addr(),
            source: call.source.as_ptr().addr(),
            count: self.len_of(call),
            size: 1,
            dest_stride: 1,
            source_stride: 1,
            ..Task::default()
        };
        if let Some(shape) = call.shape {
            // An operand starts at its lowest block.
            let last = |it: Operand<'_>, stride| if stride < 0 { it.len() - shape.len } else { 0 };
            task.dest += last(call.dest, shape.dest_stride);
            task.source += last(call.source, shape.source_stride);
            (task.count, task.size) = (shape.count, shape.len);
            task.dest_stride = shape.dest_stride / shape.len as isize;
            task.source_stride = shape.source_stride / shape.len as isize;
        }
        // SAFETY: the stream and the context are the program's, and the kernel checks the buffers.
        unsafe { kernels::enqueue(&*device, context, task, self.size, stream.handle()) }?;
        Ok(Some(call.dest.len()))
    }

    /// The device and the kernel's argument, if this member can do its share. A collect's offset is
    /// not known yet.
    fn prepare(&self, call: &Call<'_>) -> Result<Option<(Arc<dyn Device>, HostCall)>> {
        let mut share = HostCall {
            dest: call.dest.as_ptr().addr(),
            source: call.source.as_ptr().addr(),
            len: self.len_of(call),
            offset: match call.operation {
                Operation::GATHER | Operation::REDUCE_SCATTER => call.bound(self.rank),
                _ => 0,
            },
            root: call.root,
            step: call.operation.0.into(),
            element: call.reduction.element().0.into(),
            operator: call.reduction.operator().0.into(),
            size: self.size,
            rank: self.rank,
            dests: [0; _],
            sources: [0; _],
        };
        // An empty buffer may be anywhere.
        let used = [
            (call.dest, &mut share.dests),
            (call.source, &mut share.sources),
        ];
        let mut devices = Vec::new();
        for (operand, distances) in used.into_iter().filter(|it| !it.0.is_empty()) {
            for (distance, &place) in distances.iter_mut().zip(&self.places) {
                let Some(found) = operand.distance_to(place) else {
                    return Ok(None);
                };
                *distance = found;
            }
            devices.push(self.group.device(operand)?);
        }
        let Some(Some(device)) = devices.pop() else {
            return Ok(None);
        };
        for other in devices {
            let is_here = |it: Arc<dyn Device>| {
                Ok::<_, Error>(it.ordinal()? == device.ordinal()? && device.owns(share.dest)?)
            };
            if !other.map_or(Ok(false), is_here)? {
                return Ok(None);
            }
        }
        static TOLD: Once = Once::new();
        let Err(error) = kernels::load(&*device, FOR_HOST) else {
            return Ok(Some((device, share)));
        };
        TOLD.call_once(|| {
            _ = self.host.log(
                1,
                &format!("collectives are left to other components: {error}"),
            )
        });
        Ok(None)
    }

    /// Sums or scans `words` over the members.
    fn add_up<const N: usize>(&self, how: Operation, mut words: [usize; N]) -> Result<[usize; N]> {
        let bytes = Operand::from(SpanMut::from(cast_slice_mut(&mut words)));
        self.on_host.run(&Call {
            reduction: Reduction::SUM_OF_WORDS,
            ..Call::new(how, bytes, bytes)
        })?;
        Ok(words)
    }

    fn run_now(&self, call: &Call<'_>) -> Result<Option<usize>> {
        let is_dense = |stride| call.shape.is_some_and(|it| stride == it.len as isize);
        let is_strided = call
            .shape
            .is_some_and(|it| !is_dense(it.dest_stride) || !is_dense(it.source_stride));
        if self.places.is_empty() || is_strided {
            return Ok(None);
        }
        let prepared = self.prepare(call)?;
        // In a broadcast, a member that gave no source has its dest instead.
        let is_in_place =
            call.operation == Operation::BROADCAST && call.dest.as_ptr() == call.source.as_ptr();
        let own = [
            prepared.is_none().into(),
            is_in_place.into(),
            call.source.len(),
        ];
        // That is the first barrier too.
        let [unable, in_place, total] = self.add_up(Operation::REDUCE, own)?;
        let are_all_able = unable == 0 && in_place % self.size as usize == 0;
        let Some((device, mut share)) = prepared.filter(|_| are_all_able) else {
            return Ok(None);
        };
        let mut filled = call.dest.len();
        if call.operation == Operation::COLLECT {
            filled = call.room_for(total)?.len();
            [share.offset] = self.add_up(Operation::EXCLUSIVE_SCAN, [share.len])?;
        }
        if share.len > 0 {
            // SAFETY: operands are valid on every member, and all have entered the call.
            unsafe { kernels::run(&*device, &share) }?;
        }
        self.on_host.barrier().map(|_| Some(filled))
    }
}

impl Collectives for Team {
    fn run(&self, call: &Call<'_>) -> Result<Option<usize>> {
        match call.stream {
            _ if !is_known(call) => Ok(None),
            Some(&stream) => self.enqueue(call, stream),
            None => self.run_now(call),
        }
    }
}
