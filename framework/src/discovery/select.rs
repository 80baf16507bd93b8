//! The one selection routine of every framework.

use std::fmt;
use std::sync::Arc;

use super::loader;
use super::registry::Origin;
use crate::error::catch_panic;
use crate::{Error, ErrorKind, Framework, Host, Installed, Registry, Result, Scoll};

/// What the runtime makes of a component that can run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Take it and stop.
    Enough,
    /// Take it and go on.
    More,
    /// Do not take it, for this reason.
    Unsuitable(String),
}

/// What became of a component.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fate {
    /// It is used.
    Won,
    /// It was not needed, or does not suit the job.
    Lost,
    /// The user ruled it out.
    Excluded,
    /// It cannot run here.
    Declined,
    /// Its plugin would not load, or its query panicked.
    Skipped,
}

impl fmt::Display for Fate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Won => "won",
            Self::Lost => "lost",
            Self::Excluded => "excluded",
            Self::Declined => "declined",
            Self::Skipped => "skipped",
        })
    }
}

/// One component's fate, and why.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Outcome {
    /// The component's name.
    pub component: &'static str,
    /// What became of it.
    pub fate: Fate,
    /// Why.
    pub reason: String,
}

impl Outcome {
    /// What became of `component`.
    pub fn new(component: &Installed, fate: Fate, reason: impl ToString) -> Self {
        Self {
            component: component.description().name,
            fate,
            reason: reason.to_string(),
        }
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}: {}", self.component, self.fate, self.reason)
    }
}

/// The result of [`Registry::select`].
pub struct Selection<F: ?Sized> {
    /// The components taken, with their names, by falling priority.
    pub chosen: Vec<(String, Arc<F>)>,
    /// For one PE of the job to print.
    pub warnings: Vec<String>,
    /// One for each installed component, by falling priority.
    pub outcomes: Vec<Outcome>,
}

impl Registry {
    /// Offers `judge` the allowed components that can run, by falling priority, until it has
    /// enough. A plugin is opened only if it is reached, or the user listed its component.
    ///
    /// `host_for` and `judge` are given the component's name. `judge` may decline for it.
    #[allow(clippy::type_complexity, reason = "an alias would hide the signature")]
    pub fn select<F: Framework + ?Sized>(
        &self,
        host_for: &dyn Fn(&str) -> Arc<dyn Host>,
        judge: &mut dyn FnMut(&str, &Arc<F>) -> Result<Verdict>,
    ) -> Result<Selection<F>> {
        let mut selection = Selection {
            chosen: Vec::new(),
            warnings: Vec::new(),
            outcomes: Vec::new(),
        };
        let mut last_needed: Option<&str> = None;
        for component in self.implementing::<F>() {
            let (name, priority) = (component.description().name, component.priority());
            let requested = self.is_named(F::NAME, name);
            let outcome = |fate, reason| Outcome::new(component, fate, reason);
            let lost_to =
                |winner| outcome(Fate::Lost, format!("{winner} came first and is enough"));
            let outcome = match (self.exclusion(component), last_needed) {
                (Some(excluded), _) => excluded,
                (None, Some(winner)) if !requested => lost_to(winner),
                (None, _) => match (self.attempt(component, host_for(name))?, last_needed) {
                    (Err(failure), _) => failure,
                    (Ok(_), Some(winner)) => lost_to(winner),
                    (Ok(ready), None) => match judge(name, &ready) {
                        Err(error) if error.kind() == ErrorKind::Declined => {
                            outcome(Fate::Declined, error.to_string())
                        }
                        Err(error) => return Err(error.of(Some(component.description()))),
                        Ok(Verdict::Unsuitable(reason)) => outcome(Fate::Lost, reason),
                        Ok(taken) => {
                            selection.chosen.push((name.to_owned(), ready));
                            last_needed = (taken == Verdict::Enough).then_some(name);
                            let alone = last_needed.map_or(", but is not enough alone", |_| "");
                            outcome(Fate::Won, format!("it has priority {priority}{alone}"))
                        }
                    },
                },
            };
            if outcome.fate == Fate::Skipped || (outcome.fate == Fate::Declined && requested) {
                selection.warnings.push(format!("{} {outcome}", F::NAME));
            }
            if self.verbosity(F::NAME) > 0 {
                host_for(name).log(1, &format!("{}: {}", outcome.fate, outcome.reason))?;
            }
            selection.outcomes.push(outcome);
        }
        match last_needed {
            Some(_) => Ok(selection),
            // Whatever those leave goes to a built-in one.
            None if F::NAME == <dyn Scoll>::NAME => Ok(selection),
            None => Err(self.nothing_can_run(F::NAME, &selection.outcomes)),
        }
    }

    /// Queries one component. A plugin's component that the user excluded declines; a built-in one
    /// is always there.
    pub fn query<F: Framework + ?Sized>(&self, name: &str, host: Arc<dyn Host>) -> Result<Arc<F>> {
        self.probe(name, host)?
            .map_err(|failure| Error::declined(format_args!("{} {failure}", F::NAME)))
    }

    /// Like [`query`](Self::query), but tells a component that cannot run from a fatal error.
    pub fn probe<F: Framework + ?Sized>(
        &self,
        name: &str,
        host: Arc<dyn Host>,
    ) -> Result<Result<Arc<F>, Outcome>> {
        let mut components = self.implementing::<F>();
        let Some(component) = components.find(|c| c.description().name == name) else {
            let message = format!("no plugin has the {} component {name:?}", F::NAME);
            return Err(Error::declined(self.with_skipped(message)));
        };
        match self.exclusion(component) {
            Some(excluded) if component.file().is_some() => Ok(Err(excluded)),
            _ => self.attempt(component, host),
        }
    }

    /// Whether the user's list for `framework` asks for `name`.
    pub fn is_named(&self, framework: &str, name: &str) -> bool {
        self.filter(framework).is_some_and(|it| it.requests(name))
    }

    /// Whether a component of this name and interface is installed. It opens no plugin.
    pub fn provides<F: Framework + ?Sized>(&self, name: &str) -> bool {
        self.implementing::<F>()
            .any(|c| c.description().name == name)
    }

    /// The components of one interface, in the order in which they are tried.
    pub fn implementing<F: Framework + ?Sized>(&self) -> impl Iterator<Item = &Installed> {
        let all = self.components(F::NAME);
        all.filter(|component| component.description().interface == F::INTERFACE)
    }

    fn exclusion(&self, component: &Installed) -> Option<Outcome> {
        let description = component.description();
        let filter = self.filter(description.framework)?;
        let excluded = !filter.allows(description.name);
        excluded.then(|| Outcome::new(component, Fate::Excluded, &filter.setting))
    }

    fn attempt<F: Framework + ?Sized>(
        &self,
        component: &Installed,
        host: Arc<dyn Host>,
    ) -> Result<Result<Arc<F>, Outcome>> {
        let description = component.description();
        let values = self
            .settings()
            .values(&component.prefix(), description.params)?;
        let params: Vec<_> = values.iter().map(|(n, v)| (*n, v.as_str())).collect();
        let (answer, was_asked) = match &component.origin {
            Origin::Linked(linked) => (catch_panic(|| linked.query()(&params, host)), true),
            Origin::Plugin(library) => match library.open(description) {
                Ok((entry, owner)) => (loader::query(entry, Some(owner), &params, host), true),
                Err(error) => (Err(error), false),
            },
        };
        let error = match answer {
            Ok(ready) => return Ok(Ok(ready)),
            Err(error) => error,
        };
        let fate = match error.kind() {
            ErrorKind::Declined => Fate::Declined,
            ErrorKind::Failed | ErrorKind::Unsupported if was_asked => {
                return Err(error.of(Some(description)));
            }
            _ => Fate::Skipped,
        };
        let file = component
            .file()
            .filter(|_| fate == Fate::Skipped || !was_asked);
        Ok(Err(match file {
            Some(file) => Outcome::new(component, fate, error.context(file.display())),
            None => Outcome::new(component, fate, error),
        }))
    }

    fn nothing_can_run(&self, framework: &str, outcomes: &[Outcome]) -> Error {
        let mut message = format!("no {framework} component can run this job");
        message.extend(outcomes.iter().map(|outcome| format!("\n  {outcome}")));
        Error::failed(self.with_skipped(message))
    }
}
