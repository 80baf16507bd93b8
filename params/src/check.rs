//! Checking every setting against the declared parameters.

use std::collections::{BTreeMap, BTreeSet};

use crate::error::excerpt;
use crate::source::Setting;
use crate::{Error, Layer, Parameter, Settings, Source};

/// Past this many, warnings are only counted: a wrong file must not flood the terminal.
const MAX_WARNINGS: usize = 20;

/// What is doubtful in settings that can be used.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Report {
    /// One line for each doubt.
    pub warnings: Vec<String>,
    /// The places that set a name of no parameter, here or in the foreign program.
    pub unknown: Vec<Source>,
    unsaid: usize,
}

impl Report {
    fn warn(&mut self, message: impl FnOnce() -> String) {
        if self.warnings.len() < MAX_WARNINGS {
            self.warnings.push(message());
        } else {
            self.unsaid += 1;
        }
    }
}

impl Settings {
    /// Checks every setting, beaten ones too, against all the `parameters` that exist.
    pub fn check(&self, parameters: &[&Parameter]) -> Result<Report, Error> {
        let mut report = Report::default();
        for warning in &self.warnings {
            report.warn(|| warning.clone());
        }
        let known: BTreeMap<String, &Parameter> = parameters
            .iter()
            .flat_map(|&parameter| parameter.spellings().map(move |name| (name, parameter)))
            .collect();
        let mut seen = BTreeSet::new();
        let mut foreign = Vec::new();
        for setting in self.settings.iter().chain(&self.elsewhere) {
            if let Some(variable) = &setting.variable {
                self.check_variable(variable, setting)?;
                continue;
            }
            let is_new = seen.insert(&setting.name);
            match known.get(&setting.name) {
                Some(parameter) => self.check_known(setting, parameter, is_new, &mut report)?,
                None if self.is_foreign(&setting.name) => {
                    foreign.extend(is_new.then_some(setting.name.as_str()));
                }
                None => {
                    report.unknown.push(setting.source.clone());
                    if is_new {
                        report.warn(|| unknown(setting, parameters));
                    }
                }
            }
        }
        if !foreign.is_empty() {
            foreign.sort_unstable();
            let (owner, names) = (self.naming.foreign_owner, excerpt(&foreign.join(", ")));
            report.warn(|| format!("ignoring settings that only {owner} has: {names}"));
        }
        if report.unsaid > 0 {
            let rest = format!("and {} more warnings about parameters", report.unsaid);
            report.warnings.push(rest);
        }
        Ok(report)
    }

    fn check_known(
        &self,
        setting: &Setting,
        parameter: &Parameter,
        is_new: bool,
        report: &mut Report,
    ) -> Result<(), Error> {
        let (name, source) = (&setting.name, &setting.source);
        let kind = parameter.declaration().kind;
        let value = kind
            .normalize(&setting.value)
            .ok_or_else(|| Error::bad_value(source, name, &setting.value, kind))?;
        if is_new && parameter.deprecated().any(|old| old == *name) {
            report.warn(|| format!("{source}: {name} is deprecated; use {}", parameter.name()));
        }
        let is_override = |setting: &Setting| setting.source.layer() == Layer::OverrideFile;
        if let Some(winner) = self.winner(parameter)
            && is_override(winner)
            && !is_override(setting)
            && kind.normalize(&winner.value) != Some(value)
        {
            let (by, fixed) = (&winner.source, excerpt(&winner.value));
            report.warn(|| {
                format!("{source}: {name} is ignored, because the {by} sets it to {fixed:?}")
            });
        }
        Ok(())
    }

    fn check_variable(&self, variable: &str, setting: &Setting) -> Result<(), Error> {
        let is_name = !variable.is_empty()
            && variable
                .bytes()
                .all(|it| it.is_ascii_alphanumeric() || it == b'_');
        let (text, expected) = match () {
            () if !is_name => (variable, "a variable's name, of letters, digits and _"),
            () if variable.starts_with(self.naming.env_prefix) => (
                variable,
                "a variable that is no parameter; set that by its own name",
            ),
            () if setting.value.contains('\0') => (&*setting.value, "text with no null character"),
            () => return Ok(()),
        };
        Err(Error::bad_value(&setting.source, "env", text, expected))
    }

    fn is_foreign(&self, name: &str) -> bool {
        let group = name.split('_').next().unwrap_or(name);
        self.naming.foreign_groups.contains(&group)
    }
}

fn unknown(setting: &Setting, parameters: &[&Parameter]) -> String {
    let name = excerpt(&setting.name);
    let nearest = parameters
        .iter()
        .flat_map(|parameter| parameter.synonyms().chain([parameter.name()]))
        .map(|known| (strsim::normalized_damerau_levenshtein(&name, &known), known))
        .filter(|(likeness, _)| *likeness >= 0.5)
        .max_by(|a, b| a.0.total_cmp(&b.0));
    let hint = nearest.map_or_else(String::new, |(_, known)| format!("; did you mean {known}?"));
    let (source, name) = (&setting.source, name.escape_debug());
    format!("{source}: unknown parameter {name} is ignored{hint}")
}
