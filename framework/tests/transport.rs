//! The transport base, with no network.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use oxshmem_framework::transport::*;
use oxshmem_framework::{Amo, Error, Host, Job, Remote, Result, SpanMut, Standalone};

/// Its state counts the times that it was driven, and the third is a failure.
struct Failing(Driver<u32>);

impl Worker for Failing {
    type State = u32;

    fn driver(&self) -> &Driver<u32> {
        &self.0
    }

    fn progress(locked: &mut Locked<'_, Self>) -> Result<bool> {
        **locked += 1;
        (**locked < 3).then_some(false).ok_or(Error::failed("cut"))
    }

    fn arm(_: &mut Locked<'_, Self>, _: &mut Turn) -> Result<bool> {
        Ok(true)
    }
}

fn base(oversubscribed: bool) -> Arc<Base> {
    let mut job: Job = Standalone::default().job().unwrap();
    (job.threads, job.oversubscribed) = (true, oversubscribed);
    let waiter = Waiter::new(Duration::MAX, Duration::MAX);
    Base::new(Arc::new(Standalone::new(job, None)), waiter).unwrap()
}

static YIELDS: AtomicU32 = AtomicU32::new(0);

/// Takes the place of the C library's.
#[unsafe(no_mangle)]
extern "C" fn sched_yield() -> i32 {
    let is_counted = std::thread::current()
        .name()
        .is_some_and(|it| it.contains("yields"));
    YIELDS.fetch_add(is_counted.into(), SeqCst);
    0
}

#[test]
fn a_waiter_yields_at_once_only_if_pes_outnumber_cores() {
    for oversubscribed in [false, true] {
        { base(oversubscribed).waiter }.pause();
        assert_eq!(YIELDS.load(SeqCst), oversubscribed.into());
    }
}

#[test]
fn a_failure_ends_every_wait_and_no_worker_is_driven_again() {
    let base = base(false);
    let pool = Pool::new(&base, 2);
    let assign = || pool.assign(|_| Driver::new(&base, 0).map(Failing)).unwrap();
    let (first, second) = (assign(), assign());
    assert_eq!(first.wait(|| false).unwrap_err().to_string(), "cut");
    assert!(second.wait_for(|_| Ok(Some(()))).is_err() && !second.poll());
    assert_eq!((*first.lock(), *second.lock()), (3, 0));
}

#[test]
fn an_atomic_request_does_what_the_cpu_would_but_only_within_a_region() {
    let (mut words, regions) = ([12u32; 2], Regions::default());
    let start = words.as_mut_ptr().cast::<u8>();
    // SAFETY: the words outlast all three, and the remote bytes are only named.
    let (memory, beside, remote) = unsafe {
        let remote = Remote::new(0, 0, &[], start.addr() as u64, 8, start);
        (
            SpanMut::new(start, 4).keep(),
            SpanMut::new(start.add(4), 4),
            remote,
        )
    };
    regions.insert(0, memory, ());
    for (kind, operand) in AMO_KINDS.into_iter().zip(5..) {
        let amo = Amo {
            kind,
            operand,
            compare: 6,
        };
        let ask = |range| Message::read(Message::atomic(remote.part(range), amo).unwrap().bytes());
        let word = |range| ask(range).serve(&Standalone::default(), &regions).word();
        assert_eq!(word(0..4).unwrap(), beside.apply(amo).unwrap(), "{kind:?}");
        assert!(
            word(4..8)
                .unwrap_err()
                .to_string()
                .contains("not in symmetric")
        );
    }
    assert_eq!(words[0], words[1]);
}
