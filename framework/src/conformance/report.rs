//! What a kit found.

use std::fmt;

use crate::Description;

/// The result of one check.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Finding {
    /// The component did as its interface promises.
    Passed,
    /// The component declined to run here, or does not claim this optional ability.
    Skipped(String),
    /// What it did wrong.
    Failed(String),
}

/// Every check of one component. It prints as one line for each.
#[derive(Clone, Debug)]
#[must_use = "a failed check does not panic by itself"]
pub struct Report {
    pub(super) component: Description,
    pub(super) findings: Vec<(&'static str, Finding)>,
}

impl Report {
    /// Each check's name and result.
    pub fn findings(&self) -> &[(&'static str, Finding)] {
        &self.findings
    }

    /// The names of the checks that failed.
    pub fn failed(&self) -> Vec<&'static str> {
        let all = self.findings.iter();
        let failed = all.filter(|(_, finding)| matches!(finding, Finding::Failed(_)));
        failed.map(|(name, _)| *name).collect()
    }

    /// The reason, if every check was skipped, as when the component declines.
    pub fn skipped(&self) -> Option<&str> {
        let reasons = self.findings.iter().map(|(_, finding)| match finding {
            Finding::Skipped(reason) => Some(reason.as_str()),
            _ => None,
        });
        reasons.reduce(|first, next| next.and(first)).flatten()
    }

    /// Panics with the report if a check failed, or if none ran.
    #[track_caller]
    pub fn assert_passed(&self) {
        let passed = self.failed().is_empty() && self.skipped().is_none();
        assert!(passed, "{self}");
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "conformance of {}:", self.component)?;
        self.findings
            .iter()
            .try_for_each(|(name, finding)| match finding {
                Finding::Passed => write!(f, "\n  passed  {name}"),
                Finding::Skipped(why) => write!(f, "\n  skipped {name}: {why}"),
                Finding::Failed(why) => write!(f, "\n  FAILED  {name}: {why}"),
            })
    }
}
