//! One outcome for all members of a group, of a step that may fail on some.

use crate::base::{Cause, Error, Result};
use crate::coll::Group;
use crate::job::{Invitation, Link, Listener};
use crate::memory::Meeting;

/// Returns `own` and the least of each value, or else the error of the first member with one.
pub(crate) fn agree<T, const N: usize>(
    group: &Group,
    own: Result<T>,
    values: [u64; N],
) -> Result<(T, [u64; N])> {
    try_agree(group, own, values)?
}

/// The same, with that error apart from one that kept the members from agreeing.
pub(super) fn try_agree<T, const N: usize>(
    group: &Group,
    own: Result<T>,
    values: [u64; N],
) -> Result<Result<(T, [u64; N])>> {
    let rank = match &own {
        Err(error) if error.cause() == Cause::Cancelled => return Err(error.clone()),
        Err(_) => group.rank().into(),
        Ok(_) => u64::MAX,
    };
    let mut words = [rank; 16];
    words[1..=N].copy_from_slice(&values);
    group.least_of(&mut words[..=N])?;
    if words[0] == u64::MAX {
        return Ok(own.map(|own| (own, std::array::from_fn(|at| words[1 + at]))));
    }
    let (error, pe) = (own.err(), group.memory().job.pe);
    let told = error.as_ref().filter(|_| words[0] == rank);
    let text = group.share_text(told.map(|error| format!("PE {pe}: {error}")))?;
    Ok(Err(Error::new(
        error.map_or(Cause::Failed, |it| it.cause()),
        text,
    )))
}

/// Links the members that are `near` each other, for `step`. Collective over the group, which is then
/// to agree on the outcome.
///
/// Each part finds done what it needs of the neighbours, so none waits for one that has failed.
pub(super) fn meet<T>(
    group: &Group,
    near: &[u32],
    step: impl FnOnce(&Meeting<'_>) -> Result<T>,
) -> Result<T> {
    let secret = Invitation::random();
    let words = secret.as_ref().map_or([u64::MAX; 4], Invitation::to_words);
    let invitation = Invitation::from_words(agree(group, secret, words)?.1, near[0]);
    let (rank, count) = (
        near.partition_point(|&pe| pe < group.memory().job.pe),
        near.len(),
    );
    let listener = (count > 1 && rank == 0).then(|| Listener::at(&invitation));
    let (listener, []) = agree(group, listener.transpose(), [])?;
    let joined = (rank > 0).then(|| Link::join(&invitation, rank, count));
    let (joined, []) = agree(group, joined.transpose(), [])?;
    let admitted = listener.map(|listener| listener.admit(&invitation, count));
    let link = admitted.transpose()?.or(joined).unwrap_or_else(Link::alone);
    step(&Meeting {
        link: &link,
        pes: near,
    })
}
