//! The queue between a kernel's threads and the proxy: the real `queue.h` against `proxy.rs`.

mod kernel;
mod target;

macro_rules! protocol {
    () => {
        "queue"
    };
}

macro_rules! models {
    () => {
        use std::ptr;
        use std::sync::{LazyLock, Mutex};

        use super::kernel::{Kernel, Thread};
        use super::target::Target;
        use crate::checker::{self, explore};

        static KERNEL: LazyLock<Kernel> = LazyLock::new(|| Kernel::compile(HEADER));

        type Program = fn(Thread, &Target);

        pub fn puts_wrap_the_ring() {
            let program: Program = |thread, target| {
                (0..3).for_each(|offset| thread.put(offset, offset as u8 + 1));
                thread.quiet();
                (0..3).for_each(|offset| target.expect(offset, offset as u8 + 1));
            };
            run(2, 3, 3, vec![program]);
        }

        pub fn a_fence_orders_puts() {
            let program: Program = |thread, target| {
                thread.put(0, 1);
                thread.fence();
                thread.put(0, 2);
                thread.quiet();
                target.expect(0, 2);
            };
            run(4, 2, 3, vec![program]);
        }

        pub fn a_blocking_put_returns_its_buffer() {
            let program: Program = |thread, target| {
                let buffer = Box::new(7);
                checker::share_payload(&raw const *buffer);
                checker::write(&raw const *buffer, 0);
                thread.put_from(0, &buffer);
                checker::write(&raw const *buffer, 0);
                target.expect(0, 7);
            };
            run(1, 1, 3, vec![program]);
        }

        pub fn two_threads_share_one_entry() {
            let get: Program = |thread, _| {
                assert_eq!(thread.get(0), Target::AT_FIRST, "wrong payload");
            };
            let put: Program = |thread, target| {
                thread.put(1, 5);
                thread.quiet();
                target.expect(1, 5);
            };
            run(1, 2, 2, vec![put, get]);
        }

        pub fn an_entry_takes_several_tickets() {
            let get: Program = |thread, _| {
                assert_eq!(thread.get_together(0), Target::AT_FIRST, "wrong payload");
            };
            let put: Program = |thread, _| thread.put(1, 5);
            run(2, 3, 2, vec![put, get]);
        }

        /// One may learn from the other that its put is complete.
        pub fn two_threads_await_one_count() {
            fn put<const OFFSET: usize>(thread: Thread, target: &Target) {
                thread.put(OFFSET, 5);
                thread.quiet();
                target.expect(OFFSET, 5);
            }
            run(2, 2, 2, vec![put::<0>, put::<1>]);
        }

        /// The proxy, and a thread for each program. Together they take so many `tickets`.
        fn run(depth: usize, tickets: u64, preemptions: usize, programs: Vec<Program>) {
            let kernel = &*KERNEL;
            explore(programs.len() + 1, preemptions, move |_| {
                let (target, programs) = (Arc::new(Target::new()), programs.clone());
                let (queue, words, ring) = shared_queue(depth);
                let proxy = Proxy::new(target.clone(), Arc::new(ring), Duration::ZERO);
                let proxy = Mutex::new(proxy);
                move |number: usize| {
                    let _in_use = &words;
                    if number > 0 {
                        let thread = kernel.thread(ptr::from_ref(&*queue).addr());
                        return programs[number - 1](thread, &target);
                    }
                    let mut proxy = proxy.lock().unwrap();
                    while proxy.ticket < tickets {
                        if !proxy.sweep().unwrap() {
                            checker::pause();
                        }
                    }
                }
            });
        }

        /// Both ends of a queue, and what each entry has released.
        fn shared_queue(depth: usize) -> (Box<Queue>, Vec<u64>, Ring) {
            let buffer = super::target::pinned(Ring::bytes(depth));
            // SAFETY: it is that long, and aligned.
            let ring = unsafe { Ring::new(buffer, depth) }.unwrap();
            let (words, head) = (vec![0; depth], ring.head());
            let queue = Box::new(Queue {
                depth,
                entries: ring.entry(0).addr(),
                payloads: ring.payload(0),
                completed: ptr::from_ref(&head.completed).addr(),
                released: words.as_ptr().addr(),
                ..Queue::default()
            });
            let counts = [&queue.claimed, &queue.seen, &queue.is_polled, &queue.fences];
            words.iter().chain(counts).for_each(checker::share_atomic);
            checker::share_atomic(&head.completed.0);
            for ticket in 0..depth as u64 {
                // SAFETY: the entry is in the buffer, which nothing else uses yet.
                checker::share_atomic(unsafe { &(*ring.entry(ticket)).doorbell });
                checker::share_payload(ptr::with_exposed_provenance::<u8>(ring.payload(ticket)));
            }
            (queue, words, ring)
        }
    };
}

holds!(
    puts_wrap_the_ring,
    a_fence_orders_puts,
    a_blocking_put_returns_its_buffer,
    two_threads_share_one_entry,
    an_entry_takes_several_tickets,
    two_threads_await_one_count
);
include!(concat!(env!("OUT_DIR"), "/queue.rs"));
