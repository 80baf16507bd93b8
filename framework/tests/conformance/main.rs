//! The kit passes a sound component of each interface, and fails it for each fault that it is given.

use std::time::Duration;

use oxshmem_framework::conformance::Kit;
use oxshmem_framework::{Framework, params};

/// Makes a test for each fault, and one for the component without any.
macro_rules! faults {
    ($kit:expr; $($fault:ident => $check:ident),* $(,)?) => {
        #[test]
        fn without_a_fault_it_passes() {
            $kit.run().assert_passed();
        }

        $(#[test]
        fn $fault() {
            let check = stringify!($check);
            let report = crate::with_fault($kit, stringify!($fault)).only(check).run();
            assert_eq!(report.failed(), [check], "{report}");
        })*
    };
}

mod atomic;
mod ctx;
mod memkind;
mod scoll;
mod spml;

params! {
    struct Fault {
        /// The name of the test.
        fault: String = "", level = 9;
    }
}

impl Fault {
    fn is(&self, name: &str) -> bool {
        self.fault == name
    }
}

fn with_fault<F: Framework + ?Sized>(kit: Kit<F>, fault: &str) -> Kit<F> {
    kit.set("fault", fault).patience(Duration::from_secs(2))
}
