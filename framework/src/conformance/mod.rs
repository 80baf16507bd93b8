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
mod buffer;
mod ctx;
mod device_class;
mod host;
mod job;
mod memkind;
mod report;
mod spml;

use std::path::Path;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use oxshmem_params::{Declaration, Params};

use self::host::Board;
pub use self::report::{Finding, Report};
use crate::bridge::Cross;
use crate::discovery::loader::Scan;
use crate::error::catch_panic;
use crate::plugin::Entry;
use crate::{
    Atomic, BuiltIn, Component, Ctx, DeviceClass, Error, Framework, Host, MemKind, Result, Spml,
};

/// Fails the check with a message unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        match $condition {
            true => {}
            false => return Err($crate::Error::failed(format_args!($($message)+))),
        }
    };
}

/// A table of checks, each named after its function.
macro_rules! checks {
    ($($check:ident),* $(,)?) => { &[$((stringify!($check), $check)),*] };
}

use {checks, ensure};

/// Any error fails a check, unless it came from [`Kit::skip`].
type Check<F> = (&'static str, fn(&Kit<F>) -> Result<()>);

type Query<F> = dyn Fn(&[(&str, &str)], Arc<dyn Host>) -> Result<Arc<F>> + Send + Sync;

/// A whole check may take this many times the patience.
const WAITS_PER_CHECK: u32 = 12;

/// One component, with its settings, ready to be checked.
pub struct Kit<F: ?Sized> {
    name: String,
    declarations: &'static [Declaration],
    query: Box<Query<F>>,
    settings: Vec<(String, String)>,
    transport: Option<Box<Kit<dyn Spml>>>,
    patience: Duration,
    only: Option<String>,
    board: Board,
}

macro_rules! kits {
    ($($framework:ident: $interface:ident),*) => {$(
        impl Kit<dyn $interface> {
            #[doc = concat!("The kit for the ", stringify!($framework), " component `C`.")]
            pub fn $framework<C: Component + $interface>() -> Self {
                let entry = Entry::$framework::<C>();
                Self::linked(std::any::type_name::<C>(), C::Params::DECLARATIONS, entry)
            }

            /// The kit for the component `name` in a list that [`plugin!`](crate::plugin) made.
            ///
            /// # Panics
            /// If the list has no such component.
            pub fn in_list(list: &[BuiltIn], name: &str) -> Self {
                let wanted = (<dyn $interface>::INTERFACE, name);
                let mut list = list.iter();
                let found = list.find(|it| (it.description.interface, it.description.name) == wanted);
                let found = found.unwrap_or_else(|| panic!("the list has no {wanted:?}"));
                Self::linked(name, found.description.params, found.entry)
            }

            fn linked(name: &str, declarations: &'static [Declaration], entry: Entry) -> Self {
                let Entry::$interface(query) = entry else {
                    unreachable!("an entry is listed under its framework");
                };
                let bridged = move |params: &[(&str, &str)], host| query(params, across(host)).map(across);
                Self::new(name, declarations, Box::new(bridged))
            }

            /// Runs the checks, one after another.
            pub fn run(self) -> Report {
                self.run_each($framework::CHECKS)
            }
        }
    )*};
}

kits!(spml: Spml, atomic: Atomic, memkind: MemKind, device_class: DeviceClass, ctx: Ctx);

/// The same object as another library sees it.
fn across<T: Cross>(object: T) -> T {
    // SAFETY: it was just converted, and what it borrows is borrowed by the result too.
    unsafe { T::from_abi(object.into_abi()) }
}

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
        let file = file.as_ref();
        let mut scan = Scan::default();
        if let Err(reason) = scan.add_file(file) {
            panic!("{}: {reason}", file.display());
        }
        let library = scan.libraries.remove(0);
        let mut components = library.components.iter();
        let Some(found) = components.find(|it| (it.interface, it.name) == (F::INTERFACE, name))
        else {
            panic!("{} has no {} {name}", file.display(), F::NAME);
        };
        let query =
            move |params: &[(&str, &str)], host| library.open()?.query(found.name, params, host);
        Self::new(name, found.params, Box::new(query))
    }

    fn new(name: &str, declarations: &'static [Declaration], query: Box<Query<F>>) -> Self {
        Self {
            name: format!("{} {name}", F::NAME),
            declarations,
            query,
            settings: Vec::new(),
            transport: None,
            patience: Duration::from_secs(10),
            only: None,
            board: Board::default(),
        }
    }

    /// Sets a parameter by its short name. Files and the environment are not read.
    ///
    /// # Panics
    /// If the component does not declare it.
    #[must_use]
    pub fn set(mut self, parameter: &str, value: impl ToString) -> Self {
        let is_declared = self.declarations.iter().any(|it| it.name == parameter);
        assert!(is_declared, "{} has no parameter {parameter}", self.name);
        self.settings.push((parameter.into(), value.to_string()));
        self
    }

    /// How long to wait for something to arrive: 10 seconds unless set. A check that takes 12
    /// times as long has hung, and fails.
    #[must_use]
    pub fn patience(mut self, patience: Duration) -> Self {
        self.patience = patience;
        self
    }

    /// Runs only the check of this name.
    #[must_use]
    pub fn only(mut self, check: &str) -> Self {
        self.only = Some(check.into());
        self
    }

    fn query(&self, host: Arc<dyn Host>) -> Result<Arc<F>> {
        let settings = self.settings.iter();
        let params: Vec<_> = settings.map(|(name, value)| (&**name, &**value)).collect();
        let answer = (self.query)(&params, host);
        answer.map_err(|error| error.context(&self.name))
    }

    /// The error that ends a check which does not apply.
    fn skip(&self, reason: impl ToString) -> Error {
        self.board.skip(reason)
    }

    fn run_each(self, checks: &[Check<F>]) -> Report {
        let kit = Arc::new(self);
        let findings: Vec<_> = checks
            .iter()
            .filter(|(name, _)| kit.only.as_ref().is_none_or(|only| only == name))
            .map(|&(name, check)| (name, kit.attempt(check)))
            .collect();
        assert!(!findings.is_empty(), "there is no check {:?}", kit.only);
        Report::new(&kit.name, findings)
    }

    /// On a thread of its own, which is left behind if it hangs.
    fn attempt(self: &Arc<Self>, check: fn(&Self) -> Result<()>) -> Finding {
        let (sender, receiver) = mpsc::channel();
        let kit = self.clone();
        thread::spawn(move || {
            let _ = sender.send(catch_panic(|| check(&kit)));
        });
        let limit = self.patience * WAITS_PER_CHECK;
        let result = receiver.recv_timeout(limit);
        match (self.board.take(), result) {
            (Some(finding), _) => finding,
            (None, Err(_)) => Finding::Failed(format!("it did not finish in {limit:?}")),
            (None, Ok(Err(error))) => Finding::Failed(error.to_string()),
            (None, Ok(Ok(()))) => Finding::Passed,
        }
    }
}
