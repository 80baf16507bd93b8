//! Barriers, and payloads in flags and mailboxes.

use oxshmem_framework::{Block, Error, Result, Ticket};

#[derive(Clone)]
#[repr(align(128))]
struct Lines(#[allow(dead_code, reason = "it is reached by address")] [u8; 128]);

struct Zeros(Vec<Lines>);

impl Zeros {
    fn new(len: usize) -> Self {
        Self(vec![Lines([0; 128]); len.div_ceil(128)])
    }
}

// SAFETY: it owns its bytes.
unsafe impl Block for Zeros {
    fn address(&self) -> Result<usize> {
        Ok(self.0.as_ptr().expose_provenance())
    }

    fn commit(&self, _len: usize) -> Result<()> {
        Ok(())
    }

    fn resident(&self) -> Result<usize> {
        Ok(size_of_val(&*self.0))
    }

    fn export(&self) -> Result<Ticket> {
        Err(Error::unsupported("the model has one process"))
    }
}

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
        "board"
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

        pub fn mail_from_one_root() {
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

        /// Shares a board among `pes` members, and returns what each of them does.
        fn team(pes: usize, steps: &'static [Step]) -> impl Fn(usize) {
            let block = Arc::new(super::Zeros::new(Boards::len(pes, 1)));
            let board_of = move |index| {
                let pes = Vec::from_iter(0..pes as u32);
                let node = Node { pes, index };
                let boards = Boards::new(block.clone(), &node).unwrap();
                Board::new(&boards, &node, 0, node.pes.iter().copied(), 0)
            };
            for seat in &board_of(0).seats {
                checker::share_atomic(&seat.flag().entered);
                (0..RING).for_each(|step| checker::share_atomic(&seat.mailbox(step).step));
                let postings = (0..2).map(Posting::Word);
                for posting in postings.chain((0..RING).map(Posting::Mailbox)) {
                    checker::share_payload(seat.payload(posting));
                }
            }
            // Two for each member, used in turn, as a program has to with one barrier a round.
            let data = vec![[0; 2]; pes];
            let all_data = data.as_flattened().iter();
            all_data.for_each(|byte| checker::share_payload(byte));
            move |own| {
                let (board, world) = (board_of(own), Default::default());
                for (nth, &step) in steps.iter().enumerate() {
                    let data = |member: usize| &raw const data[member][nth % 2];
                    take(&board, Op { world: &world }, nth, step, data).unwrap();
                }
            }
        }

        fn take(
            board: &Board,
            op: Op,
            nth: usize,
            step: Step,
            data: impl Fn(usize) -> *const u8,
        ) -> Result<()> {
            let value = |member: usize| (10 * nth + member + 1) as u8;
            let expect = |at, member| assert_eq!(checker::read(at), value(member), "wrong payload");
            let own = [value(board.own_index); PAYLOAD];
            match step {
                Barrier | QuickBarrier => {
                    checker::write(data(board.own_index), own[0]);
                    if matches!(step, Barrier) {
                        board.barrier(op)?;
                    } else if let Err(step) = board.try_barrier() {
                        board.finish_barrier(op, step)?;
                    }
                    (board.others()).for_each(|(member, _)| expect(data(member), member));
                }
                Exchange(len) => {
                    // SAFETY: `own` is as long as any payload.
                    let posting = unsafe { board.exchange(op, own.as_ptr(), len) }?;
                    (board.others()).for_each(|(from, seat)| expect(seat.payload(posting), from));
                }
                Announce(len, root) => {
                    // SAFETY: `own` is as long as any payload.
                    let posted = unsafe { board.announce(op, root, own.as_ptr(), len) }?;
                    expect(posted, root);
                }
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
    mail_from_one_root,
    one_kind_after_another
);
include!(concat!(env!("OUT_DIR"), "/board.rs"));
