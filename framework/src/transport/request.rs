//! Requests: work for the target's processor, and its answers, in the form that they travel in.

use super::Regions;
use crate::AmoKind::{self, Add, And, CompareSwap, Fetch, Or, Swap, Xor};
use crate::{Amo, Error, Host, Remote, Result, Span, SpanMut};

/// The kind that travels as the byte `kind as u8`.
pub const AMO_KINDS: [AmoKind; 7] = [Fetch, Swap, CompareSwap, Add, And, Or, Xor];

const LONGEST_PAYLOAD: usize = 256;

const SERVE: u8 = 1;
const ATOMIC: u8 = 2;
const ANSWER: u8 = 3;
const REFUSAL: u8 = 4;

/// A request or an answer: a tag, a length of 2 bytes and a payload. What follows is ignored.
pub struct Message(pub [u8; Message::LONGEST]);

/// Carries out [`Channel::request`](crate::Channel::request). `exchange` has `pe`
/// [serve](Message::serve) the first span, and returns once the answer is in the second.
pub fn request(
    pe: u32,
    payload: &[u8],
    exchange: impl FnOnce(Span<'_>, SpanMut<'_>) -> Result<()>,
) -> Result<Vec<u8>> {
    let (request, mut answer) = (Message::new(SERVE, fitting(payload)?), Message([0; _]));
    exchange(request.bytes(), answer.0.as_mut_slice().into())?;
    let answer = answer.answer().map(Vec::from);
    answer.map_err(|error| error.context(format_args!("PE {pe} cannot serve a request")))
}

impl Message {
    /// Room for any.
    pub const LONGEST: usize = 3 + LONGEST_PAYLOAD;

    /// A payload that is too long is cut short.
    fn new(tag: u8, payload: &[u8]) -> Self {
        let (mut bytes, len) = ([0; _], payload.len().min(LONGEST_PAYLOAD));
        bytes[..3].copy_from_slice(&[tag, len as u8, (len >> 8) as u8]);
        bytes[3..][..len].copy_from_slice(&payload[..len]);
        Self(bytes)
    }

    /// Asks the target's processor to perform `amo`. The answer is a [`word`](Self::word).
    pub fn atomic(target: Remote<'_>, amo: Amo) -> Result<Self> {
        let action = (target.len() as u64) << 8 | amo.kind as u64;
        let words = [action, target.address()?, amo.operand, amo.compare];
        Ok(Self::new(
            ATOMIC,
            words.map(u64::to_le_bytes).as_flattened(),
        ))
    }

    /// Copies one that has arrived.
    pub fn read(source: Span<'_>) -> Self {
        let (mut message, len) = (Self([0; _]), source.len().min(Self::LONGEST));
        SpanMut::from(&mut message.0[..len]).copy_from(source.part(0..len));
        message
    }

    fn payload(&self) -> &[u8] {
        let [_, low, high, rest @ ..] = &self.0;
        &rest[..LONGEST_PAYLOAD.min(u16::from_le_bytes([*low, *high]).into())]
    }

    /// What is to be sent.
    pub fn bytes(&self) -> Span<'_> {
        self.0[..3 + self.payload().len()].into()
    }

    /// Does what it asks. An error becomes the answer, for the asking PE to report.
    pub fn serve<T>(&self, host: &dyn Host, regions: &Regions<T>) -> Self {
        let answer = match self.0[0] {
            SERVE => {
                (host.serve(self.payload())).and_then(|it| Ok(Self::new(ANSWER, fitting(&it)?)))
            }
            ATOMIC => (self.apply(regions)).map(|old| Self::new(ANSWER, &old.to_le_bytes())),
            _ => Err(garbled()),
        };
        answer.unwrap_or_else(|error| Self::new(REFUSAL, error.to_string().as_bytes()))
    }

    fn apply<T>(&self, regions: &Regions<T>) -> Result<u64> {
        let words = self
            .payload()
            .as_chunks()
            .0
            .first_chunk()
            .ok_or_else(garbled)?;
        let [action, address, operand, compare] = words.map(u64::from_le_bytes);
        let kind = *AMO_KINDS.get(action as u8 as usize).ok_or_else(garbled)?;
        let amo = Amo {
            kind,
            operand,
            compare,
        };
        let old = regions.find(address as _, action as usize >> 8, |it, _| it.apply(amo));
        old.ok_or_else(|| Error::failed(format!("{address:#x} is not in symmetric memory")))?
    }

    fn answer(&self) -> Result<&[u8]> {
        match self.0[0] {
            ANSWER => Ok(self.payload()),
            REFUSAL => Err(Error::failed(String::from_utf8_lossy(self.payload()))),
            _ => Err(garbled()),
        }
    }

    /// The old value, in the answer to an [`atomic`](Self::atomic).
    pub fn word(&self) -> Result<u64> {
        let word = self.answer()?.try_into().map_err(|_| garbled())?;
        Ok(u64::from_le_bytes(word))
    }
}

fn fitting(payload: &[u8]) -> Result<&[u8]> {
    let too_long = || Error::failed("a request or its answer is longer than 256 bytes");
    let fits = payload.len() <= LONGEST_PAYLOAD;
    fits.then_some(payload).ok_or_else(too_long)
}

fn garbled() -> Error {
    Error::failed("a message makes no sense: all PEs need the same release of their transport")
}
