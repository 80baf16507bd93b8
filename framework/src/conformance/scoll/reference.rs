//! What each operation means, and collectives that do just that, for fallbacks and subgroups.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use super::group::Member;
use crate::conformance::host::lock;
use crate::error::ensure;
use crate::{Call, Collectives, Error, Operation, Residence, Result, SHORT_BYTES, SpanMut};

/// A member's `source` and table.
#[derive(Default)]
pub struct Input {
    pub bytes: Vec<u8>,
    pub table: Vec<usize>,
}

pub fn may_be_private(operation: Operation) -> bool {
    use Operation as It;
    [
        It::BROADCAST,
        It::REDUCE,
        It::INCLUSIVE_SCAN,
        It::EXCLUSIVE_SCAN,
    ]
    .contains(&operation)
}

/// Writes the result of the member of `rank` to `dest`, and returns what `run` has to.
pub fn result(
    call: &Call<'_>,
    (rank, size): (usize, usize),
    input: impl Fn(usize) -> Result<Arc<Input>>,
    dest: SpanMut<'_>,
) -> Result<usize> {
    let write = |at: usize, bytes: &[u8]| dest.part(at..at + bytes.len()).copy_from(bytes.into());
    let combine = |members: usize, start: usize| {
        (0..members).try_for_each(|from| {
            let input = input(from)?;
            let next = &input.bytes[start..][..dest.len()];
            match from {
                0 => write(0, next),
                _ => call.reduction.combine(dest, dest.read_only(), next.into()),
            }
            Ok::<_, Error>(())
        })
    };
    match call.operation {
        Operation::BROADCAST if call.skips_root && call.root as usize == rank => {}
        Operation::BROADCAST => write(0, &input(call.root as usize)?.bytes),
        Operation::GATHER | Operation::COLLECT => {
            return (0..size).try_fold(0, |end, from| {
                let input = input(from)?;
                write(end, &input.bytes);
                Ok(end + input.bytes.len())
            });
        }
        Operation::ALLTOALL => {
            let shape = *call.shape.ok_or_else(|| Error::failed("it has no shape"))?;
            let at = |stride: isize, member: usize, block: usize| {
                let index = member * shape.count + block;
                stride.unsigned_abs()
                    * if stride < 0 {
                        size * shape.count - 1 - index
                    } else {
                        index
                    }
            };
            for from in 0..size {
                let input = input(from)?;
                for block in 0..shape.count {
                    let bytes = &input.bytes[at(shape.source_stride, rank, block)..][..shape.len];
                    write(at(shape.dest_stride, from, block), bytes);
                }
            }
        }
        Operation::ALLTOALLV => {
            for from in 0..size {
                let input = input(from)?;
                let bytes = &input.bytes[input.table[rank]..][..input.table[size + rank]];
                write(call.table[2 * size + from], bytes);
            }
        }
        Operation::REDUCE => combine(size, 0)?,
        Operation::REDUCE_SCATTER => combine(size, call.bound(rank as u32))?,
        Operation::INCLUSIVE_SCAN => combine(rank + 1, 0)?,
        Operation::EXCLUSIVE_SCAN if rank == 0 => write(0, &vec![0; dest.len()]),
        Operation::EXCLUSIVE_SCAN => combine(rank, 0)?,
        unknown => return Err(Error::failed(format_args!("{unknown:?} is unknown"))),
    }
    Ok(dest.len())
}

/// What a member has given to each call so far, by [`Plain::name`].
pub type Inputs = Mutex<BTreeMap<(Vec<u32>, bool), Vec<Arc<Input>>>>;

/// A member waits only for the inputs that it needs, so a call synchronizes no more than it has to.
pub struct Plain {
    pub member: Member,
    /// The ranks of its members, and whether it is a subgroup.
    pub name: (Vec<u32>, bool),
}

impl Plain {
    /// Shows this member's input, and returns the way to the others'.
    fn share(&self, input: Input) -> impl Fn(usize) -> Result<Arc<Input>> {
        let mut all = lock(&self.member.state().inputs);
        let own = all.entry(self.name.clone()).or_default();
        let turn = own.len();
        own.push(input.into());
        move |from| {
            let state = &self.member.team.states[self.name.0[from] as usize];
            let mut found = None;
            self.member
                .until("a member's call of a fallback or subgroup", || {
                    found = lock(&state.inputs)
                        .get(&self.name)
                        .and_then(|it| it.get(turn).cloned());
                    found.is_some()
                })?;
            Ok(found.unwrap_or_default())
        }
    }
}

impl Collectives for Plain {
    fn barrier(&self) -> Result<bool> {
        let input = self.share(Input::default());
        (0..self.name.0.len()).try_for_each(|from| input(from).map(drop))?;
        Ok(true)
    }

    fn run(&self, call: &Call<'_>) -> Result<Option<usize>> {
        let ranks = &self.name.0;
        let rank = ranks
            .iter()
            .take_while(|&&it| it != self.member.rank)
            .count();
        let is_short = may_be_private(call.operation) && call.dest.len() <= SHORT_BYTES;
        let is_allowed = is_short || call.dest.residence() != Residence::PRIVATE;
        ensure!(is_allowed, "it made a call that cannot have a private dest");
        if !call.is_on_host() || call.operation.0 > Operation::EXCLUSIVE_SCAN.0 {
            return Ok(None);
        }
        let gives = call.operation != Operation::BROADCAST || call.root as usize == rank;
        let bytes = if gives {
            call.source.span().to_vec()
        } else {
            Vec::new()
        };
        let input = self.share(Input {
            bytes,
            table: call.table.to_vec(),
        });
        result(call, (rank, ranks.len()), input, call.dest.span_mut()).map(Some)
    }
}
