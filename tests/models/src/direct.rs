//! The table of the fast paths: gets through it, and closing it.

macro_rules! protocol {
    () => {
        "direct"
    };
}

macro_rules! models {
    () => {
        use crate::atomic::AtomicU64;
        use crate::atomic::Ordering::{AcqRel, Release};
        use crate::checker::{self, explore};

        /// One PE puts data, fences and puts a flag. The other polls the flag with gets.
        pub fn a_flag_that_is_got_vouches_for_data() {
            explore(2, 3, |_| {
                let (flag, data) = (Box::<AtomicU64>::default(), Box::new(0));
                checker::share_atomic(&*flag);
                checker::share_payload(&raw const *data);
                move |pe| {
                    if pe == 0 {
                        checker::write(&raw const *data, 7);
                        crate::atomic::fence(Release);
                        return flag.store(1, Relaxed);
                    }
                    while acquiring(|| flag.load(Relaxed)) == 0 {
                        checker::pause();
                    }
                    assert_eq!(checker::read(&raw const *data), 7, "wrong payload");
                }
            });
        }

        /// One thread ends start-up as `oxshmem::run` does, while another makes a device kind.
        pub fn closing_beats_opening() {
            const HEAP: usize = 0x1000;
            explore(2, 3, |_| {
                let has_devices = Box::<AtomicU64>::default();
                let finished = loom::sync::atomic::AtomicU64::new(0);
                checker::share_atomic(&*has_devices);
                TABLE.peers[0].tags.iter().for_each(checker::share_atomic);
                set_range(0, HEAP, 8);
                move |thread| {
                    if thread == 0 {
                        // SAFETY: nothing is reached through the grants.
                        unsafe { open([(0, &[[HEAP; 4]; 2])].into_iter()) };
                        open_reads(&[0]);
                        crate::atomic::fence(SeqCst);
                    } else {
                        has_devices.store(1, SeqCst);
                    }
                    if has_devices.load(SeqCst) == 1 {
                        close();
                    }
                    if finished.fetch_add(1, AcqRel) == 1 {
                        for purpose in [Purpose::Other, Purpose::Read] {
                            let mapped = translate_block(Access::Rma, purpose, HEAP, 0);
                            assert!(mapped.is_none(), "left open");
                        }
                    }
                }
            });
        }
    };
}

holds!(a_flag_that_is_got_vouches_for_data, closing_beats_opening);
include!(concat!(env!("OUT_DIR"), "/direct.rs"));
