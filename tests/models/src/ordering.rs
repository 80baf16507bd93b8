//! The order that a blocking get gives.

macro_rules! protocol {
    () => {
        "ordering"
    };
}

macro_rules! models {
    () => {
        use crate::atomic::AtomicU64;
        use crate::atomic::Ordering::{Relaxed, Release};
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
    };
}

holds!(a_flag_that_is_got_vouches_for_data);
include!(concat!(env!("OUT_DIR"), "/ordering.rs"));
