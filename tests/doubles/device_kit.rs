//! Runs the conformance kit's device checks. It is a program so that each run can have its own
//! libraries and environment, and so that it can be taken to a machine with a GPU.

use oxshmem_framework::DeviceClass;
use oxshmem_framework::conformance::Kit;

fn main() {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let [plugin, class] = &arguments[..] else {
        panic!("usage: device_kit PLUGIN CLASS");
    };
    let report = Kit::<dyn DeviceClass>::in_plugin(plugin, class).run();
    report.assert_passed();
    println!("{report}");
}
