//! Barriers, and payloads in flags and lines.

/// A collective, as every member calls it.
#[derive(Clone, Copy)]
enum Step {
    /// Each writes its own data before a barrier, and reads everyone's after it.
    Barrier,
    /// The same with the barrier of `shmem_barrier_all`.
    QuickBarrier,
    /// Payloads of this many bytes from everyone.
    Exchange(usize),
    /// A payload of this many bytes from this root.
    Announce(usize, usize),
}

macro_rules! protocol {
    () => {
        "flags"
    };
}

macro_rules! models {
    () => {
        use super::Step::{self, Announce, Barrier, Exchange, QuickBarrier};
        use crate::checker::{self, explore};

        pub fn barriers() {
            explore(2, 2, |pes| team(pes, &[Barrier; 3]));
            explore(3, 1, |pes| team(pes, &[Barrier]));
        }

        pub fn quick_barriers() {
            explore(2, 2, |pes| team(pes, &[QuickBarrier]));
            explore(2, 1, |pes| team(pes, &[QuickBarrier; 2]));
        }

        pub fn exchanges() {
            explore(2, 2, |pes| team(pes, &[Exchange(WORD); 3]));
            explore(2, 1, |pes| team(pes, &[Exchange(PAYLOAD); 5]));
        }

        pub fn words_from_one_root() {
            explore(2, 2, |pes| team(pes, &[Announce(WORD, 0); 4]));
        }

        pub fn words_from_each_in_turn() {
            const STEPS: &[Step] = &[
                Announce(WORD, 0),
                Announce(WORD, 1),
                Announce(WORD, 0),
                Exchange(WORD),
                Announce(WORD, 1),
            ];
            explore(2, 2, |pes| team(pes, STEPS));
        }

        pub fn lines_from_one_root() {
            explore(2, 1, |pes| team(pes, &[Announce(PAYLOAD, 0); 7]));
            explore(3, 1, |pes| team(pes, &[Announce(WORD, 0); 2]));
        }

        pub fn one_kind_after_another() {
            const STEPS: &[Step] = &[
                Announce(WORD, 0),
                Announce(PAYLOAD, 1),
                Exchange(WORD),
                Exchange(PAYLOAD),
                QuickBarrier,
            ];
            explore(2, 1, |pes| team(pes, STEPS));
        }

        /// Shares flags among `pes` members, and returns what each of them does.
        fn team(pes: usize, steps: &'static [Step]) -> impl Fn(usize) {
            let memory = FlagMemory {
                memory: SharedMemory::new(FlagMemory::len(pes, 1)),
                start: 0,
                node_pes: pes,
            };
            let member = move |rank| memory.member(rank, rank as u32, rank, 0);
            for member in (0..pes).map(&member) {
                checker::share_atomic(&member.flag.entered);
                (0..RING).for_each(|step| checker::share_atomic(&member.line(step).step));
                let postings = (0..2).map(Posting::Word);
                for posting in postings.chain((0..RING).map(Posting::Line)) {
                    checker::share_payload(member.payload(posting, 1).as_ptr());
                }
            }
            // Two for each member, used in turn, as a program has to with one barrier a round.
            let data = vec![[0; 2]; pes];
            let all_data = data.as_flattened().iter();
            all_data.for_each(|byte| checker::share_payload(byte));
            move |own| {
                #[allow(clippy::arc_with_non_send_sync, reason = "the runtime's has threads")]
                let flags = Flags::new(&Arc::new(Waits::new(pes)), &member, own, pes, 0);
                for (nth, &step) in steps.iter().enumerate() {
                    let data = |member: usize| &raw const data[member][nth % 2];
                    take(&flags, nth, step, data).unwrap();
                }
            }
        }

        fn take(
            flags: &Flags,
            nth: usize,
            step: Step,
            data: impl Fn(usize) -> *const u8,
        ) -> Result<()> {
            let value = |member: usize| (10 * nth + member + 1) as u8;
            let expect = |at, member| assert_eq!(checker::read(at), value(member), "wrong payload");
            let (own, others) = ([value(flags.rank()); PAYLOAD], flags.others().iter());
            match step {
                Barrier | QuickBarrier => {
                    checker::write(data(flags.rank()), own[0]);
                    if matches!(step, Barrier) {
                        flags.barrier()?;
                    } else if let Err(step) = flags.try_barrier() {
                        flags.finish_barrier(step)?;
                    }
                    others.for_each(|member| expect(data(member.rank), member.rank));
                }
                Exchange(len) => {
                    let posting = flags.exchange(own[..len].into())?;
                    others.for_each(|it| expect(it.payload(posting, len).as_ptr(), it.rank));
                }
                Announce(len, root) if root == flags.rank() => {
                    flags.announce(root, Some(own[..len].into()), len)?;
                }
                Announce(len, root) => expect(flags.announce(root, None, len)?.as_ptr(), root),
            }
            Ok(())
        }
    };
}

holds!(
    barriers,
    quick_barriers,
    exchanges,
    words_from_one_root,
    words_from_each_in_turn,
    lines_from_one_root,
    one_kind_after_another
);
include!(concat!(env!("OUT_DIR"), "/flags.rs"));
