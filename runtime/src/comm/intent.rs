//! The first round of every collective, in which members compare their calls.

use bytemuck::{Pod, Zeroable, bytes_of, bytes_of_mut};
use oxshmem_framework::{Element, Operator};

use super::call::{Buffers, Call, LEAST_IN_PLACE, Operation};
use super::rounds::Rounds;
use crate::base::{Cause, Error, Result, hash};
use crate::coll::Collective;
use crate::memory::{Local, Memory, STATICS, Symmetric};

/// How many times as long a device takes to start on a piece of work, if it has to change processes.
const TIME_SLICE: u32 = 256;

/// An arena and one more than an offset in it, or zeros.
type Place = [u64; 2];

/// What has to be the same on all members.
#[derive(Clone, Copy, PartialEq, Pod, Zeroable)]
#[repr(C)]
struct Signature {
    operation: u32,
    root: u32,
    element: u32,
    operator: u32,
    len: u64,
}

/// What one member tells another.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Intent {
    signature: Signature,
    /// Over all members these come to zero if each expects what it is given, so all see any difference.
    balance: u64,
    /// The most that any one member is to give this one through the inbox.
    longest: u64,
    /// How many times its longest buffer has `shmem_comm_device_least`, if all are on a device.
    on_device: u32,
    has_targets: u32,
    time_sliced_as: u64,
    /// The destination and the source, if the team's components could take the call.
    on_team: [Place; 2],
    gives: u64,
    expects: u64,
    /// Where the other is to put its bytes, if not in the inbox.
    target: Place,
}

/// How all members are to do a call.
pub(super) struct Agreement<'a> {
    pub on_team: Option<Collective>,
    pub is_on_devices: bool,
    pub longest: usize,
    /// Whether any member has a symmetric destination that another fills.
    pub has_targets: bool,
    /// By rank: where this member fills that one's, and whether that one fills this one's.
    pub targets: Vec<(Option<Symmetric<'a>>, bool)>,
}

/// Of bytes that every PE of the job has, and that are worth not copying.
fn place(memory: &Memory, (address, len): (usize, usize)) -> Place {
    let found = (len >= LEAST_IN_PLACE)
        .then(|| memory.find(address, len))
        .flatten();
    let found = found
        .filter(|it| it.arena().id != STATICS && it.arena().members.size() == memory.job.n_pes);
    found.map_or([0; 2], |it| [it.arena().id, it.offset() as u64 + 1])
}

impl<'a> Agreement<'a> {
    /// The inner error is a difference, which every member finds.
    pub fn reach(
        rounds: &mut Rounds<'a>,
        call: &Call<'_>,
        buffers: &Buffers<'_>,
    ) -> Result<Result<Self>> {
        let comm = rounds.comm;
        let (memory, rank) = (&*comm.context.memory, comm.rank as usize);
        let on_team = call.on_team(buffers);
        let mut all = intents(memory, call, buffers, on_team, (comm.rank, comm.size()));
        rounds.step(|other| bytes_of(&all[other as usize]).into())?;
        let told = all.clone();
        for other in comm.others() {
            rounds.take(other, bytes_of_mut(&mut all[other as usize]).into())?;
        }
        if let Some(difference) = difference(rank, &told, &all) {
            return Ok(Err(Error::new(Cause::Argument, difference)));
        }
        let places = all[rank].on_team;
        let target = |Intent {
                          target: [arena, offset],
                          expects,
                          ..
                      }: &Intent| {
            Symmetric::within(
                memory.arena(*arena)?,
                offset.checked_sub(1)? as usize,
                *expects as usize,
            )
        };
        Ok(Ok(Self {
            on_team: on_team
                .filter(|_| !places.contains(&[0; 2]) && all.iter().all(|it| it.on_team == places)),
            is_on_devices: are_for_devices(&all),
            longest: all.iter().map(|it| it.longest as usize).max().unwrap_or(0),
            has_targets: all.iter().any(|it| it.has_targets != 0),
            targets: all
                .iter()
                .zip(&told)
                .map(|(theirs, own)| (target(theirs), own.target != [0; 2]))
                .collect(),
        }))
    }
}

fn are_for_devices(all: &[Intent]) -> bool {
    let shares = |at: usize| {
        all[at].time_sliced_as != 0
            && all[..at]
                .iter()
                .any(|it| it.time_sliced_as == all[at].time_sliced_as)
    };
    match all.iter().map(|it| it.on_device).min().unwrap_or(0) {
        0 => false,
        TIME_SLICE => true,
        _ => !(0..all.len()).any(shares),
    }
}

/// What this member tells each.
fn intents(
    memory: &Memory,
    call: &Call<'_>,
    buffers: &Buffers<'_>,
    on_team: Option<Collective>,
    (rank, size): (u32, u32),
) -> Vec<Intent> {
    let longest = buffers.all().map(Local::len).max().unwrap_or(0) as u64;
    let gpu = buffers.all().map(Local::gpu).reduce(Option::and).flatten();
    let mut common = Intent {
        signature: Signature {
            operation: call.operation as u32,
            root: call.root,
            element: call.how.element().0.into(),
            operator: call.how.operator().0.into(),
            len: buffers.own.len() as u64,
        },
        on_device: gpu.map_or(0, |_| {
            (longest / memory.job.params.comm_device_least.get().max(1)).min(TIME_SLICE.into())
                as u32
        }),
        time_sliced_as: gpu.map_or(0, |it| it.time_sliced_as()),
        on_team: on_team.map_or([[0; 2]; 2], |it| {
            let [dest, source] = it.ranges(size, call.root);
            [place(memory, dest), place(memory, source)]
        }),
        ..Intent::zeroed()
    };
    let mut pairs = vec![(0, 0, [0; 2]); size as usize];
    for ((dest, source), other) in buffers.dests.iter().zip(&buffers.sources).zip(0u32..) {
        let (gives, expects) = (source.len() as u64, dest.len() as u64);
        let may_be_filled = other != rank && !call.operation.reduces();
        let target = if may_be_filled {
            place(memory, (dest.address(), dest.len()))
        } else {
            [0; 2]
        };
        common.balance ^= hash((rank, other, gives)) ^ hash((other, rank, expects));
        match target {
            [0, 0] => {
                common.longest = common
                    .longest
                    .max(expects * u64::from(other != rank || call.operation.reduces()))
            }
            _ => common.has_targets = 1,
        }
        pairs[other as usize] = (gives, expects, target);
    }
    pairs
        .into_iter()
        .map(|(gives, expects, target)| Intent {
            gives,
            expects,
            target,
            ..common
        })
        .collect()
}

fn difference(rank: usize, told: &[Intent], heard: &[Intent]) -> Option<String> {
    let own = told[rank].signature;
    if let Some(other) = heard.iter().position(|it| it.signature != own) {
        let (own, theirs) = (own.describe(), heard[other].signature.describe());
        return Some(format!(
            "the ranks disagree: rank {rank} calls {own}, and rank {other} calls {theirs}"
        ));
    }
    if heard.iter().fold(0, |sum, it| sum ^ it.balance) == 0 {
        return None;
    }
    let mut pairs = told
        .iter()
        .zip(heard)
        .enumerate()
        .flat_map(|(other, (told, heard))| {
            [
                (rank, told.gives, other, heard.expects),
                (other, heard.gives, rank, told.expects),
            ]
        });
    Some(match pairs.find(|pair| pair.1 != pair.3) {
        Some((giver, gives, taker, expects)) => {
            format!(
                "the ranks disagree: rank {giver} gives {gives} bytes to rank {taker}, which expects {expects}"
            )
        }
        None => "other ranks disagree about the size of a buffer".into(),
    })
}

impl Signature {
    fn describe(self) -> String {
        let (operation, name) = Operation::ALL[self.operation as usize];
        let mut text = name.to_owned();
        if self.len > 0 {
            text += &format!(" of {} bytes", self.len);
        }
        if operation.reduces() {
            text += &format!(
                " ({:?} of {:?})",
                Operator(self.operator as u8),
                Element(self.element as u8)
            );
        }
        if matches!(
            operation,
            Operation::Broadcast | Operation::Reduce | Operation::Gather | Operation::Scatter
        ) {
            text += &format!(" with root {}", self.root);
        }
        text
    }
}
