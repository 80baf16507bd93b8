//! Checks that a component does what its interface promises.
//!
//! A [`Kit`] runs several PEs' instances of one component in this process, and calls them through
//! the tables that a plugin is called through. Each check has a fresh job.
//!
//! ```text
//! Kit::spml::<Acme>().set("depth", "4").run().assert_passed();
//! Kit::atomic::<AcmeAtomic>().over(Kit::spml::<Acme>()).run().assert_passed();
//! ```

mod atomic;
mod ctx;
mod device_class;
mod host;
mod job;
mod memkind;
mod memory;
mod plugin;
mod report;
mod scoll;
mod spml;

use std::marker::PhantomData;
use std::path::Path;
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::Duration;

use oxshmem_abi::Entry;
use oxshmem_params::Declaration;

use self::host::lock;
pub use self::plugin::Plugin;
pub use self::report::{Finding, Report};
use crate::component::ImplementedBy;
use crate::discovery::loader::{self, Scan};
use crate::error::catch_panic;
use crate::*;

/// A table of checks, each named after its function, after the function that sets the scene for it.
macro_rules! checks {
    ($($scene:path: $($check:ident),+;)*) => {
        &[$($((stringify!($check), |kit| $scene(kit, $check)),)+)*]
    };
}

use checks;

/// Any error fails a check, unless it came from [`Launcher::skip`](host::Launcher::skip).
type Check<F> = (&'static str, fn(&Kit<F>) -> Result<()>);

/// A whole check may take this many times the timeout.
const WAITS_PER_CHECK: u32 = 12;

/// One component, with its settings, ready to be checked.
pub struct Kit<F: ?Sized> {
    interface: PhantomData<F>,
    description: Description,
    /// An error if its plugin would not load.
    entry: Result<Entry>,
    settings: Vec<(String, String)>,
    transport: Option<Box<Kit<dyn Spml>>>,
    timeout: Duration,
    only: Option<String>,
    /// Overrides the result of the check in progress.
    finding: Arc<Mutex<Option<Finding>>>,
}

macro_rules! kits {
    ($($name:ident: $interface:ident),*) => {$(
        impl Kit<dyn $interface> {
            #[doc = concat!("The kit for the ", stringify!($name), " component `C`.")]
            pub fn $name<C: Component + $interface>() -> Self {
                Self::of::<C>()
            }

            /// Runs the checks, one after another.
            pub fn run(self) -> Report {
                self.run_each($name::CHECKS)
            }
        }
    )*};
}

kits!(spml: Spml, atomic: Atomic, memkind: MemKind, device_class: DeviceClass, ctx: Ctx, scoll: Scoll);

impl Kit<dyn Atomic> {
    /// The spml that it runs over. The default copies between the PEs of one node.
    #[must_use]
    pub fn over(mut self, transport: Kit<dyn Spml>) -> Self {
        self.transport = Some(Box::new(transport));
        self
    }
}

impl<F: Framework + ?Sized> Kit<F> {
    /// The kit for the component `name` in a built plugin.
    ///
    /// # Panics
    /// If the file is not a plugin with such a component.
    pub fn in_plugin(file: impl AsRef<Path>, name: &str) -> Self {
        let (file, mut scan) = (file.as_ref(), Scan::default());
        if let Err(reason) = scan.add_file(file) {
            panic!("{}: {reason}", file.display());
        }
        let library = &scan.libraries[0];
        let Some(found) = library.components.iter().find(|it| it.is::<F>(name)) else {
            panic!("{} has no {} {name}", file.display(), F::INTERFACE);
        };
        Self::new(*found, library.open(found).map(|it| *it.0))
    }

    /// The kit for the component `name` in a list that [`plugin!`] made.
    ///
    /// # Panics
    /// If the list has no such component.
    pub fn in_list(list: &[BuiltIn], name: &str) -> Self {
        let found = list.iter().find(|it| it.description.is::<F>(name));
        let found = found.unwrap_or_else(|| panic!("the list has no {} {name}", F::INTERFACE));
        Self::new(found.description, Ok(found.entry))
    }

    fn of<C: Component>() -> Self
    where
        F: ImplementedBy<C>,
    {
        let component = BuiltIn::new::<C, F>([std::any::type_name::<C>(), "", "", ""]);
        Self::new(component.description, Ok(component.entry))
    }

    fn new(description: Description, entry: Result<Entry>) -> Self {
        Self {
            interface: PhantomData,
            description,
            entry,
            settings: Vec::new(),
            transport: None,
            timeout: Duration::from_secs(10),
            only: None,
            finding: Arc::default(),
        }
    }

    /// Sets a parameter by its short name. Files and the environment are not read.
    ///
    /// # Panics
    /// If the component does not declare it.
    #[must_use]
    pub fn set(mut self, parameter: &str, value: impl ToString) -> Self {
        let is_declared = self
            .description
            .params
            .iter()
            .any(|it| it.name == parameter);
        assert!(
            is_declared,
            "{} has no parameter {parameter}",
            self.description
        );
        self.settings.push((parameter.into(), value.to_string()));
        self
    }

    /// How long to wait for something to arrive: 10 seconds unless set. A check that takes 12
    /// times as long has hung, and fails.
    #[must_use]
    pub fn patience(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// Runs only the check of this name.
    #[must_use]
    pub fn only(mut self, check: &str) -> Self {
        self.only = Some(check.into());
        self
    }

    fn query(&self, host: Arc<dyn Host>) -> Result<Arc<F>> {
        // As in a job, it gets every parameter, in the usual spelling.
        let value_of = |it: &Declaration| {
            let set = self.settings.iter().rfind(|(name, _)| name == it.name);
            let text = set.map_or(it.default, |(_, value)| value);
            let wrong = || {
                Error::failed(format_args!(
                    "{} must be {}, not {text:?}",
                    it.name, it.kind
                ))
            };
            Ok((it.name, it.kind.normalize(text).ok_or_else(wrong)?))
        };
        let values = self
            .description
            .params
            .iter()
            .map(value_of)
            .collect::<Result<Vec<_>>>()?;
        let params = Vec::from_iter(values.iter().map(|(name, value)| (*name, &**value)));
        let answer = self
            .entry
            .clone()
            .and_then(|it| loader::query(&it, None, &params, host));
        answer.map_err(|error| error.context(self.description))
    }

    fn run_each(self, checks: &[Check<F>]) -> Report {
        let kit = Arc::new(self);
        let findings: Vec<_> = checks
            .iter()
            .filter(|(name, _)| kit.only.as_ref().is_none_or(|only| only == name))
            .map(|&(name, check)| (name, kit.attempt(check)))
            .collect();
        assert!(!findings.is_empty(), "there is no check {:?}", kit.only);
        let component = kit.description;
        Report {
            component,
            findings,
        }
    }

    /// On a thread of its own, which is left behind if it hangs.
    fn attempt(self: &Arc<Self>, check: fn(&Self) -> Result<()>) -> Finding {
        let (sender, receiver) = mpsc::channel();
        let kit = self.clone();
        thread::spawn(move || {
            let _ = sender.send(catch_panic(|| check(&kit)));
        });
        let limit = self.timeout * WAITS_PER_CHECK;
        let result = receiver.recv_timeout(limit);
        match (lock(&self.finding).take(), result) {
            (Some(finding), _) => finding,
            (None, Err(_)) => Finding::Failed(format!("it did not finish in {limit:?}")),
            (None, Ok(Err(error))) => Finding::Failed(error.to_string()),
            (None, Ok(Ok(()))) => Finding::Passed,
        }
    }
}
