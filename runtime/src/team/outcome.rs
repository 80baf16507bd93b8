//! One outcome for all members of a team, of a step that may fail on some.

use super::Team;
use crate::failure::Op;
use crate::kinds::{Cause, Error, Result};

impl Team {
    /// Returns `own` and the least of each value, or else the error of the first member with one.
    /// Collective.
    pub fn share_outcome<T, const N: usize>(
        &self,
        op: Op,
        own: Result<T>,
        values: [u64; N],
    ) -> Result<(T, [u64; N])> {
        const WORDS: usize = 8;
        const { assert!(N < WORDS) };
        let group = self.group(op);
        let mut words = [u64::MAX; WORDS];
        words[1..=N].copy_from_slice(&values);
        if own.is_err() {
            words[0] = self.index.into();
        }
        let [first_failed, least @ ..] = group.least(words)?;
        if first_failed == u64::MAX {
            return Ok((own?, std::array::from_fn(|at| least[at])));
        }
        let error = own.err();
        let told = error.as_ref().filter(|_| first_failed == self.index.into());
        let text = group.share_text(told.map(|error| format!("PE {}: {error}", op.world.pe)))?;
        let cause = error.map_or(Cause::Failed, |error| error.cause());
        Err(Error::new(cause, text))
    }
}
