//! The lock, between PEs whose atomics are the CPU's.

macro_rules! protocol {
    () => {
        "lock"
    };
}

macro_rules! models {
    () => {
        use loom::sync::atomic::AtomicU64;

        use crate::atomic::Ordering::AcqRel;
        use crate::checker::{self, explore};

        pub fn two_take_turns() {
            explore(2, 3, |pes| contest(pes, 2, None));
        }

        pub fn three_take_turns() {
            explore(3, 2, |pes| contest(pes, 1, None));
        }

        pub fn one_only_tries() {
            explore(3, 2, |pes| contest(pes, 1, Some(1)));
        }

        /// Each PE changes a count under the lock, `rounds` times. The `trier` never queues.
        fn contest(pes: usize, rounds: usize, trier: Option<usize>) -> impl Fn(usize) {
            let words = Vec::from_iter((0..=pes).map(|_| AtomicU32::default()));
            words.iter().for_each(checker::share_atomic);
            let count = Box::new(0);
            checker::share_payload(&raw const *count);
            move |pe| {
                let name = pe as u32 + 1;
                let lock = Pe(name, &words);
                for _ in 0..rounds {
                    if trier != Some(pe) {
                        if let predecessor @ 1.. = join(lock).unwrap() {
                            await_turn(lock, predecessor).unwrap();
                        }
                    } else if !take_if_free(lock).unwrap() {
                        continue;
                    }
                    checker::write(&raw const *count, checker::read(&raw const *count) + 1);
                    assert!(leave(lock).unwrap());
                }
            }
        }

        /// A PE's name, and the tail followed by every PE's link.
        #[derive(Clone, Copy)]
        struct Pe<'a>(u32, &'a [AtomicU32]);

        impl Pe<'_> {
            /// `change` gives the old value and the new one. Its ordering is no stronger than the
            /// runtime's atomics, which are sequentially consistent.
            fn apply(&self, word: u32, change: impl Fn(&AtomicU64) -> (u64, u64)) -> u32 {
                let address = std::ptr::from_ref(&self.1[word as usize]).addr();
                let old = checker::update(address, |twin| {
                    let (old, new) = change(twin);
                    (new, old)
                });
                old.unwrap() as u32
            }
        }

        impl Words for Pe<'_> {
            fn name(&self) -> u32 {
                self.0
            }

            fn link(&self) -> Option<&AtomicU32> {
                self.1.get(self.0 as usize)
            }

            fn update_link(self, _: AmoKind) -> Result<u32> {
                unreachable!("no link is on a device")
            }

            fn update_tail(&self, kind: AmoKind, new: u32, expected: u32) -> Result<u32> {
                let new = new.into();
                Ok(self.apply(0, |tail| match kind {
                    AmoKind::Swap => (tail.swap(new, AcqRel), new),
                    _ => match tail.compare_exchange(expected.into(), new, AcqRel, Acquire) {
                        Ok(old) => (old, new),
                        Err(old) => (old, old),
                    },
                }))
            }

            fn notify(self, name: u32, bits: u32) -> Result<()> {
                self.apply(name, |link| {
                    let old = link.fetch_add(bits.into(), AcqRel);
                    (old, old + u64::from(bits))
                });
                Ok(())
            }

            fn wait(self, _: Option<u32>, is_over: impl Fn(u32) -> bool) -> Result<u32> {
                loop {
                    match read_link(self)? {
                        link if is_over(link) => return Ok(link),
                        _ => checker::pause(),
                    }
                }
            }
        }
    };
}

holds!(two_take_turns, three_take_turns, one_only_tries);
include!(concat!(env!("OUT_DIR"), "/lock.rs"));
