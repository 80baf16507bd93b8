//! Runs the schedules on members that take turns at random, and counts their messages.

use std::collections::{HashMap, VecDeque};

use super::schedule::{Area, Hop, Member, Slice, Step, Steps};

type Schedule<'a> = &'a dyn Fn(Member, Steps<'_, ()>) -> Result<(), ()>;

fn steps(member: Member, schedule: Schedule<'_>) -> VecDeque<Step> {
    let mut steps = VecDeque::new();
    let mut keep = |step| {
        steps.push_back(step);
        Ok(())
    };
    schedule(member, &mut keep).unwrap();
    steps
}

struct Simulated {
    member: Member,
    steps: VecDeque<Step>,
    has_entered: bool,
    areas: [Vec<u8>; 4],
    signals: HashMap<Hop, u32>,
}

impl Simulated {
    fn bytes(&mut self, slice: Slice) -> &mut [u8] {
        &mut self.areas[slice.area as usize][slice.start..][..slice.len]
    }

    /// The same for another member's access.
    fn lent(&mut self, slice: Slice) -> &mut [u8] {
        let is_inside = self.has_entered && !self.steps.is_empty();
        assert!(
            is_inside || slice.area == Area::Buffer,
            "member {} is not in the call",
            self.member.rank
        );
        self.bytes(slice)
    }
}

fn source(rank: u32, len: usize) -> Vec<u8> {
    (0..len)
        .map(|index| (7 * rank as usize + 3 * index + 1) as u8)
        .collect()
}

/// Each member's `dest`, with bytes for elements and their sum for the operator.
fn simulate(size: u32, len: impl Fn(u32) -> usize, schedule: Schedule<'_>) -> Vec<Vec<u8>> {
    let mut all =
        Vec::from_iter(
            (0..size)
                .map(|rank| Member { rank, size })
                .map(|member| Simulated {
                    member,
                    steps: steps(member, schedule),
                    has_entered: false,
                    areas: [
                        source(member.rank, len(member.rank)),
                        vec![0xee; 1024],
                        vec![0xee; 1024],
                        vec![0xee; 1024],
                    ],
                    signals: HashMap::new(),
                }),
        );
    let mut random = fastrand::Rng::with_seed(size.into());
    loop {
        let can_go = |it: &Simulated| match it.steps.front() {
            Some(Step::Await(from)) => {
                !it.has_entered
                    || it
                        .signals
                        .get(&from.reversed())
                        .is_some_and(|&count| count > 0)
            }
            step => step.is_some(),
        };
        let Some(own) = random.choice(Vec::from_iter(
            (0..all.len()).filter(|&rank| can_go(&all[rank])),
        )) else {
            break;
        };
        if !std::mem::replace(&mut all[own].has_entered, true) {
            continue;
        }
        let (step, member) = (all[own].steps[0], all[own].member);
        let other = |hop| member.rank_at(hop) as usize;
        match step {
            Step::Signal(_) => {}
            Step::Await(from) => *all[own].signals.entry(from.reversed()).or_default() -= 1,
            Step::Put(to, dest, source) | Step::Deliver(to, dest, source) => {
                let bytes = all[own].bytes(source).to_vec();
                all[other(to)].lent(dest).copy_from_slice(&bytes);
            }
            Step::Get(from, dest, source) => {
                let bytes = all[other(from)].lent(source).to_vec();
                all[own].bytes(dest).copy_from_slice(&bytes);
            }
            Step::Move(dest, source) => {
                let bytes = all[own].bytes(source).to_vec();
                all[own].bytes(dest).copy_from_slice(&bytes);
            }
            Step::Combine(out, both) => {
                let [a, b] = both.map(|slice| all[own].bytes(slice).to_vec());
                all[own].bytes(out).copy_from_slice(&sum(&a, &b));
            }
            Step::Zero(dest) => all[own].bytes(dest).fill(0),
        }
        if let Step::Signal(to) | Step::Deliver(to, ..) = step {
            *all[other(to)].signals.entry(to).or_default() += 1;
        }
        all[own].steps.pop_front();
    }
    assert!(
        all.iter().all(|it| it.steps.is_empty()),
        "deadlock among {size}"
    );
    assert!(
        all.iter()
            .flat_map(|it| it.signals.values())
            .all(|&count| count == 0),
        "a signal is left among {size}"
    );
    all.into_iter()
        .map(|it| it.areas[Area::Dest as usize].clone())
        .collect()
}

fn sum(a: &[u8], b: &[u8]) -> Vec<u8> {
    a.iter().zip(b).map(|(a, b)| a.wrapping_add(*b)).collect()
}

fn sum_of_first(count: u32, len: usize) -> Vec<u8> {
    (0..count).fold(vec![0; len], |total, rank| sum(&total, &source(rank, len)))
}

/// `expected` is what each rank's `dest` starts with. The rest of it is untouched.
#[track_caller]
fn assert_dests(dests: Vec<Vec<u8>>, expected: impl Fn(u32) -> Vec<u8>) {
    let size = dests.len();
    for (rank, dest) in (0..).zip(dests) {
        let mut expected = expected(rank);
        expected.resize(dest.len(), 0xee);
        assert!(dest == expected, "rank {rank} of {size}");
    }
}

const SIZES: std::ops::RangeInclusive<u32> = 1..=21;
const LEN: usize = 37;

#[test]
fn broadcasts_reach_all_but_the_root() {
    for (size, root) in SIZES.flat_map(|size| [0, size / 2, size - 1].map(|root| (size, root))) {
        let expected = |rank| source(root, if rank == root { 0 } else { LEN });
        assert_dests(
            simulate(size, |_| LEN, &|it, step| {
                it.broadcast_eagerly(root, LEN, step)
            }),
            expected,
        );
        // By a binomial tree, a binary one and a chain.
        for chunk in [LEN, 20, 1] {
            assert_dests(
                simulate(size, |_| LEN, &|it, step| {
                    it.broadcast(root, LEN, chunk, step)
                }),
                expected,
            );
        }
    }
}

#[test]
fn reductions_and_scans_sum_the_right_members() {
    for size in SIZES {
        let all = |_| sum_of_first(size, LEN);
        assert_dests(
            simulate(size, |_| LEN, &|it, step| it.reduce(LEN, 1, step)),
            all,
        );
        assert_dests(
            simulate(size, |_| LEN, &|it, step| {
                it.reduce_eagerly(LEN, 0..LEN, step)
            }),
            all,
        );
        assert_dests(
            simulate(size, |_| LEN, &|it, step| it.reduce_directly(LEN, step)),
            all,
        );
        for is_inclusive in [false, true] {
            let earlier = |rank| sum_of_first(rank + u32::from(is_inclusive), LEN);
            assert_dests(
                simulate(size, |_| LEN, &|it, step| it.scan(LEN, is_inclusive, step)),
                earlier,
            );
            assert_dests(
                simulate(size, |_| LEN, &|it, step| {
                    it.scan_eagerly(LEN, is_inclusive, step)
                }),
                earlier,
            );
        }
    }
}

#[test]
fn gathers_take_unequal_blocks_and_ask_for_few_bounds() {
    let len = |rank: u32| rank as usize * 5 % 7;
    for (size, is_eager) in SIZES.flat_map(|size| [(size, false), (size, true)]) {
        let gather = |member: Member, step: Steps<'_, ()>| {
            let bound = |rank| {
                let is_known = [member.rank, member.rank + 1, size].contains(&rank);
                assert!(is_known || member.runs().any(|run| run.1 == rank));
                (0..rank).map(len).sum()
            };
            member.gather(bound, is_eager, step)
        };
        assert_dests(simulate(size, len, &gather), |_| {
            (0..size).flat_map(|rank| source(rank, len(rank))).collect()
        });
    }
}

#[test]
fn slots_reach_every_member() {
    const SLOT: usize = 8;
    let len = |rank: u32| rank as usize * 5 % 7;
    let slice = |area, start, len| Slice { area, start, len };
    for size in SIZES {
        let gather = |member: Member, step: Steps<'_, ()>| {
            let slot = |rank| slice(Area::Buffer, rank as usize * SLOT, len(rank));
            step(Step::Move(
                slot(member.rank),
                slice(Area::Source, 0, len(member.rank)),
            ))?;
            member.gather_slots(SLOT, len, step)?;
            (0..size).try_for_each(|rank| {
                step(Step::Move(
                    slice(Area::Dest, (0..rank).map(len).sum(), len(rank)),
                    slot(rank),
                ))
            })
        };
        assert_dests(simulate(size, len, &gather), |_| {
            (0..size).flat_map(|rank| source(rank, len(rank))).collect()
        });
    }
}

/// The most that any member sends and receives. A get is one each way.
fn most_messages(size: u32, schedule: Schedule<'_>) -> u32 {
    let mut counts = vec![0; size as usize];
    for member in (0..size).map(|rank| Member { rank, size }) {
        let mut count = |step| {
            let (hop, messages) = match step {
                Step::Signal(hop) | Step::Put(hop, ..) | Step::Deliver(hop, ..) => (hop, 1),
                Step::Get(hop, ..) => (hop, 2),
                _ => return Ok(()),
            };
            counts[member.rank as usize] += messages;
            counts[member.rank_at(hop) as usize] += messages;
            Ok(())
        };
        schedule(member, &mut count).unwrap();
    }
    counts.into_iter().max().unwrap()
}

/// A split is one or two short reductions. A collect is a short scan, a short reduction, a get for
/// each round and a gather.
#[test]
fn messages_at_any_member_grow_with_the_logarithm() {
    for size in [10u32, 1000, 100_000] {
        let rounds = size.next_power_of_two().ilog2();
        let per_round: [(u32, Schedule<'_>); 9] = [
            (2, &|it, step| it.barrier(step)),
            (1, &|it, step| it.broadcast_eagerly(3, 8, step)),
            (2, &|it, step| it.broadcast(3, 8, 8, step)),
            (2, &|it, step| it.reduce_eagerly(8, 0..8, step)),
            (8, &|it, step| it.reduce(1 << 18, 1, step)),
            (2, &|it, step| it.scan_eagerly(8, true, step)),
            (8, &|it, step| it.scan(8, true, step)),
            (4, &|it, step| it.gather(|rank| rank as usize, true, step)),
            (6, &|it, step| it.gather(|rank| rank as usize, false, step)),
        ];
        for (number, (most, schedule)) in per_round.into_iter().enumerate() {
            let found = most_messages(size, schedule);
            assert!(
                found <= most * rounds,
                "schedule {number}: {found} among {size}"
            );
        }
        // One piece comes in and goes out twice, whatever the size.
        assert!(most_messages(size, &|it, step| it.broadcast(3, 16, 4, step)) <= 3 * (4 + 1));
    }
}
