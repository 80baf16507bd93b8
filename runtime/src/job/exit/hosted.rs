//! A PE that is a guest in its process, as in an interpreter. The job's failure does not end the
//! process, and the library takes none of its signals.

use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use oxshmem_bootstrap::connected;

use crate::base::lock;

static IS_HOSTED: AtomicBool = AtomicBool::new(false);
static FAILURE: Mutex<Option<String>> = Mutex::new(None);

/// For good.
pub(crate) fn begin() {
    IS_HOSTED.store(true, Relaxed);
}

pub(crate) fn is_hosted() -> bool {
    IS_HOSTED.load(Relaxed)
}

/// Has every wait fail, unless an earlier failure does.
pub(crate) fn fail(why: String) {
    lock(&FAILURE).get_or_insert(why);
}

/// Why the job cannot go on. The hub's account is the better one.
pub(crate) fn failure() -> Option<String> {
    connected()
        .and_then(|it| it.poll().failure)
        .or_else(|| lock(&FAILURE).clone())
}

/// For when all that could report on the last job has stopped.
pub(crate) fn forget_failure() {
    *lock(&FAILURE) = None;
}
