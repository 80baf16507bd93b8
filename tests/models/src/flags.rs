//! Barriers, and payloads in flags and lines.

/// A collective, as every member calls it.
#[derive(Clone, Copy)]
enum Step {
    /// Each writes its own data before a barrier, and reads everyone's after it.
    Barrier,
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
        use oxshmem_framework::{Result, SHORT_BYTES as PAYLOAD};

        use self::flags::Flags;
        use self::signals::WORD;
        use super::Step::{self, Announce, Barrier, Exchange};
        use crate::checker::{self, explore};
        use crate::node::Node;

        pub fn barriers() {
            explore(2, 2, |pes| team(pes, &[Barrier; 3]));
            explore(3, 1, |pes| team(pes, &[Barrier]));
        }

        pub fn barriers_that_spin() {
            explore(2, 2, |pes| polling_team(pes, 2, &[Barrier]));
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
                Barrier,
            ];
            explore(2, 1, |pes| team(pes, STEPS));
        }

        fn team(pes: usize, steps: &'static [Step]) -> impl Fn(usize) {
            polling_team(pes, 1, steps)
        }

        /// Shares flags among `pes` members, and returns what each of them does.
        fn polling_team(pes: usize, polls: u32, steps: &'static [Step]) -> impl Fn(usize) {
            let members = shared_members!(&Node::checked(pes, polls));
            // Two for each member, used in turn, as a program has to with one barrier a round.
            let data = vec![[0; 2]; pes];
            let all_data = data.as_flattened().iter();
            all_data.for_each(|byte| checker::share_payload(byte));
            move |own| {
                let flags = Flags::new(&members, own);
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
                Barrier => {
                    checker::write(data(flags.rank()), own[0]);
                    flags.barrier()?;
                    others.for_each(|member| expect(data(member.rank), member.rank));
                }
                Exchange(len) => {
                    let posting = flags.exchange(own[..len].into())?;
                    others.for_each(|it| expect(posting.of(it, len).as_ptr(), it.rank));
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
    barriers_that_spin,
    exchanges,
    words_from_one_root,
    words_from_each_in_turn,
    lines_from_one_root,
    one_kind_after_another
);
include!(concat!(env!("OUT_DIR"), "/flags.rs"));
