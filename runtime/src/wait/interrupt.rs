//! Lets a caller cut short the waits of its thread, for a time-out or a signal.

use std::cell::RefCell;
use std::rc::Rc;

use crate::base::Result;

type Check = Rc<dyn Fn() -> Result<()>>;

thread_local!(static CHECKS: RefCell<Vec<Check>> = const { RefCell::new(Vec::new()) });

/// Runs `body`, whose waits fail once `check` does. They call it about once a millisecond, after the
/// first few.
pub fn interruptible<T>(check: impl Fn() -> Result<()> + 'static, body: impl FnOnce() -> T) -> T {
    struct Pushed;
    impl Drop for Pushed {
        fn drop(&mut self) {
            CHECKS.with_borrow_mut(Vec::pop);
        }
    }
    // In an exit handler the thread's storage may be gone.
    let _pushed = CHECKS
        .try_with(|all| all.borrow_mut().push(Rc::new(check)))
        .map(|()| Pushed);
    body()
}

pub(super) fn check() -> Result<()> {
    // A check may run the program's code, which may call the library.
    let all = CHECKS.try_with(|all| all.borrow().clone());
    all.unwrap_or_default().iter().try_for_each(|check| check())
}
