//! Messages: a header, and then entries for the target's processor to perform in order.
//!
//! A message that asks is answered with the results of its entries, one after another. An answer also
//! confirms every earlier message.

use std::sync::atomic::{Ordering::Release, fence};

use bytemuck::{Pod, Zeroable, bytes_of, pod_read_unaligned};
use oxshmem_framework::transport::{AMO_KINDS, Message, Regions};
use oxshmem_framework::{Amo, Error, Host, Result, Span, SpanMut, Strided};

use crate::endpoint::HOST;
use crate::network::Region;

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Header {
    pub secret: u64,
    /// The sender.
    pub pe: u32,
    /// That of the PE that asks.
    pub worker: u16,
    pub kind: u16,
    /// Among the messages from that worker to this PE.
    pub sequence: u64,
    /// Its place in that worker's queue, for the answer to repeat.
    pub number: u64,
}

impl Header {
    pub const LEN: usize = size_of::<Self>();

    pub const TELLS: u16 = 0;
    pub const ASKS: u16 = 1;
    pub const ANSWERS: u16 = 2;
    /// It asks too, and its body is the worker's address.
    pub const GREETS: u16 = 3;
    /// It is ignored: sending it shows whether the connection is still there.
    pub const PROBES: u16 = 4;

    pub fn split(message: &[u8]) -> Option<(Self, &[u8])> {
        let (header, body) = message.split_at_checked(Self::LEN)?;
        Some((pod_read_unaligned(header), body))
    }
}

/// A message has this much beside the data of one put and its signal.
pub const OVERHEAD: usize = Header::LEN + 2 * LONGEST_HEAD;
const LONGEST_HEAD: usize = size_of::<Head>() + 16;

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Head {
    address: u64,
    len: u32,
    action: u16,
    amo: u16,
}

const PUT: u16 = 0;
const GET: u16 = 1;
/// These four are followed by two words: a count and a stride, or an operand and a comparand.
const SCATTER: u16 = 2;
const GATHER: u16 = 3;
const UPDATE: u16 = 4;
const FETCH: u16 = 5;
const REQUEST: u16 = 6;

/// Each begins with the target's address.
#[derive(Clone, Copy)]
pub enum Entry<'a> {
    Put(u64, Span<'a>),
    Get(u64, SpanMut<'a>),
    Scatter(u64, Span<'a>, Strided),
    Gather(u64, SpanMut<'a>, Strided),
    /// With the word's width, and the place for its old value.
    Atomic(u64, usize, Amo, Option<SpanMut<'a>>),
    /// With room for any answer.
    Request(Span<'a>, SpanMut<'a>),
}

/// Makes the bytes that the next call fills.
#[inline(always)]
fn extend(bytes: &mut Vec<u8>, len: usize, fill: impl FnOnce(SpanMut<'_>)) {
    bytes.reserve(len);
    // SAFETY: room is reserved, and `fill` writes all of it.
    unsafe {
        fill(SpanMut::new(bytes.as_mut_ptr().add(bytes.len()), len));
        bytes.set_len(bytes.len() + len);
    }
}

#[inline(always)]
pub fn append(bytes: &mut Vec<u8>, source: Span<'_>) {
    extend(bytes, source.len(), |end| end.copy_from(source));
}

fn append_blocks(bytes: &mut Vec<u8>, source: Span<'_>, shape: Strided) {
    let packing = Strided {
        dest_stride: shape.len as isize,
        ..shape
    };
    extend(bytes, shape.len * shape.count, |end| {
        end.copy_strided(source, packing)
    });
}

fn spread(dest: SpanMut<'_>, packed: &[u8], shape: Strided) {
    dest.copy_strided(
        packed.into(),
        Strided {
            source_stride: shape.len as isize,
            ..shape
        },
    );
}

impl<'a> Entry<'a> {
    /// The most that it adds to a message.
    #[inline(always)]
    pub fn len(self) -> usize {
        LONGEST_HEAD
            + match self {
                Self::Put(_, source) | Self::Request(source, _) => source.len(),
                Self::Scatter(_, _, shape) => shape.len * shape.count,
                _ => 0,
            }
    }

    /// Where its part of the answer goes.
    #[inline(always)]
    pub fn landing(self) -> Option<(SpanMut<'a>, Option<Strided>)> {
        match self {
            Self::Get(_, dest) | Self::Atomic(.., Some(dest)) | Self::Request(_, dest) => {
                Some((dest, None))
            }
            Self::Gather(_, dest, shape) => Some((dest, Some(shape))),
            _ => None,
        }
    }

    #[inline(always)]
    pub fn append_to(self, message: &mut Vec<u8>) {
        let mut head = |action, address, len: usize, amo, words: &[u64]| {
            let len = len as u32;
            message.extend_from_slice(bytes_of(&Head {
                address,
                len,
                action,
                amo,
            }));
            message.extend_from_slice(bytemuck::cast_slice(words));
        };
        match self {
            Self::Put(address, source) => head(PUT, address, source.len(), 0, &[]),
            Self::Get(address, dest) => head(GET, address, dest.len(), 0, &[]),
            Self::Scatter(address, _, it) => head(
                SCATTER,
                address,
                it.len,
                0,
                &[it.count as u64, it.dest_stride as u64],
            ),
            Self::Gather(address, _, it) => head(
                GATHER,
                address,
                it.len,
                0,
                &[it.count as u64, it.source_stride as u64],
            ),
            Self::Atomic(address, width, amo, result) => {
                let action = if result.is_some() { FETCH } else { UPDATE };
                head(
                    action,
                    address,
                    width,
                    amo.kind as u16,
                    &[amo.operand, amo.compare],
                );
            }
            Self::Request(request, _) => head(REQUEST, 0, request.len(), 0, &[]),
        }
        match self {
            Self::Put(_, source) | Self::Request(source, _) => append(message, source),
            Self::Scatter(_, source, shape) => append_blocks(message, source, shape),
            _ => {}
        }
    }
}

pub fn landing_len(dest: SpanMut<'_>, shape: Option<Strided>) -> usize {
    shape.map_or(dest.len(), |shape| shape.len * shape.count)
}

/// Stores the start of `answer`, and leaves the rest.
pub fn land(answer: &mut &[u8], dest: SpanMut<'_>, shape: Option<Strided>) -> Result<()> {
    let bytes = take(answer, landing_len(dest, shape))?;
    match shape {
        Some(shape) => spread(dest, bytes, shape),
        None => dest.copy_from(bytes.into()),
    }
    Ok(())
}

pub fn garbled() -> Error {
    Error::failed("a message makes no sense: all PEs need the same release of spml ofi")
}

#[inline(always)]
fn take<'a>(bytes: &mut &'a [u8], len: usize) -> Result<&'a [u8]> {
    bytes.split_off(..len).ok_or_else(garbled)
}

/// Performs the entries of `body`, and adds their results to `answer`, up to a length of `room`.
///
/// # Safety
/// No region that is removed meanwhile is unmapped before this returns.
pub unsafe fn perform(
    mut body: &[u8],
    (answer, room): (&mut Vec<u8>, usize),
    host: &dyn Host,
    regions: &Regions<Region>,
) -> Result<()> {
    // Most entries of a message fall in one region, and finding it takes a lock.
    let mut known = 0..0;
    while !body.is_empty() {
        let Head {
            address,
            len,
            action,
            amo,
        } = pod_read_unaligned(take(&mut body, size_of::<Head>())?);
        let len = len as usize;
        let [first, second]: [u64; 2] = match action {
            SCATTER..=FETCH => pod_read_unaligned(take(&mut body, 16)?),
            _ => [1, 0],
        };
        let (count, stride) = match action {
            UPDATE | FETCH => (1, 0),
            _ => (first as usize, second as isize),
        };
        let shape = Strided {
            len,
            count,
            dest_stride: stride,
            source_stride: stride,
        };
        let total = len
            .checked_mul(count)
            .filter(|&it| (1..=room).contains(&it))
            .ok_or_else(garbled)?;
        let data = take(
            &mut body,
            if matches!(action, PUT | SCATTER | REQUEST) {
                total
            } else {
                0
            },
        )?;
        let mut act = |memory: SpanMut<'_>| {
            // A flag is seen only after the data before it.
            fence(Release);
            match action {
                PUT => memory.copy_from(data.into()),
                GET => append(answer, memory.read_only()),
                SCATTER => spread(memory, data, shape),
                GATHER => append_blocks(answer, memory.read_only(), shape),
                UPDATE | FETCH => {
                    let kind = *AMO_KINDS.get(usize::from(amo)).ok_or_else(garbled)?;
                    let old = memory.apply(Amo {
                        kind,
                        operand: first,
                        compare: second,
                    })?;
                    if action == FETCH {
                        extend(answer, len, |end| end.store_word(old));
                    }
                }
                _ => return Err(garbled()),
            }
            Ok(())
        };
        if action == REQUEST {
            answer.extend_from_slice(&Message::read(data.into()).serve(host, regions).0);
        } else {
            let (start, extent) = (address as usize, shape.extent(stride));
            if start < known.start || start.saturating_add(extent) > known.end {
                let region = regions
                    .find(start, extent, |_, it| *it)
                    .filter(|it| it.residence == HOST);
                known = region
                    .map(|it| it.start..it.start + it.len)
                    .ok_or_else(|| {
                        Error::failed(format_args!("{address:#x} is not in symmetric memory"))
                    })?;
            }
            // SAFETY: the bytes are in a region, which the caller keeps mapped.
            act(unsafe { SpanMut::new(std::ptr::with_exposed_provenance_mut(start), extent) })?;
        }
        if answer.len() > room {
            return Err(garbled());
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use oxshmem_framework::{AmoKind, Standalone};
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    /// Performs what `write` makes on the middle four of six words, and gives all six and the answer.
    fn perform_on_words(write: impl FnOnce(u64) -> Vec<u8>) -> ([u64; 6], Result<Vec<u8>>) {
        let (mut words, regions, mut answer) = ([7u64; 6], Regions::default(), Vec::new());
        let memory = SpanMut::from(bytemuck::cast_slice_mut(&mut words[1..5]));
        let (start, len) = (memory.as_ptr().expose_provenance(), memory.len());
        let (message, region) = (
            write(start as u64),
            Region {
                number: 0,
                start,
                len,
                residence: HOST,
            },
        );
        // SAFETY: the regions are not used after this function.
        regions.insert(0, unsafe { memory.keep() }, region);
        // SAFETY: none is removed.
        let outcome = unsafe {
            perform(
                &message,
                (&mut answer, 1024),
                &Standalone::default(),
                &regions,
            )
        };
        (words, outcome.map(|()| answer))
    }

    #[test]
    fn entries_act_in_order_and_their_results_follow_each_other() {
        let (values, mut room) = ([1u64, 2], [0; 16]);
        let (source, room) = (
            Span::from(bytemuck::cast_slice(&values)),
            SpanMut::from(&mut room[..]),
        );
        let shape = Strided {
            len: 8,
            count: 2,
            dest_stride: -16,
            source_stride: 8,
        };
        let add = Amo {
            kind: AmoKind::Add,
            operand: 10,
            compare: 0,
        };
        let (words, answer) = perform_on_words(|start| {
            let mut message = Vec::new();
            for entry in [
                Entry::Scatter(start, source, shape),
                Entry::Atomic(start, 8, add, Some(room.part(0..8))),
                Entry::Put(start + 24, source.part(8..16)),
                Entry::Get(start, room),
            ] {
                entry.append_to(&mut message);
            }
            message
        });
        assert_eq!(words, [7, 12, 7, 1, 2, 7]);
        assert_eq!(
            answer.unwrap(),
            bytemuck::cast_slice::<u64, u8>(&[2, 12, 7])
        );
    }

    proptest! {
        #![proptest_config(Config { cases: 4096, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn no_entry_reaches_outside_its_region(
            offset in -16i64..48,
            len in prop_oneof![0u32..40, any::<u32>()],
            action in 0u16..8,
            amo in 0u16..8,
            words in proptest::array::uniform2(prop_oneof![-24i64..24, any::<i64>()]),
            rest in 0usize..80,
        ) {
            let (after, _) = perform_on_words(|start| {
                let address = start.wrapping_add_signed(offset);
                [bytes_of(&Head { address, len, action, amo }), bytes_of(&words), &vec![9; rest]].concat()
            });
            prop_assert_eq!([after[0], after[5]], [7, 7]);
        }
    }
}
