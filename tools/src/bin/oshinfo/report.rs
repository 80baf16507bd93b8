//! The facts that were asked for, in no format yet. Their field names are those of `--json`.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use oxshmem_framework::{
    FRAMEWORKS, Fate, Installed, Kind, NAMING, Parameter, ParameterGroup, Registry, Source,
};
use serde::Serialize;

use crate::cli::Options;
use crate::trial::Trial;

#[derive(Serialize)]
pub struct Report {
    /// Raised when a field goes or changes its meaning.
    format: u32,
    pub version: &'static str,
    pub commit: &'static str,
    /// The profile, the target and the compiler.
    pub build: &'static str,
    pub paths: Vec<PathFact>,
    pub components: Vec<ComponentFact>,
    pub parameters: Vec<ParameterFact>,
    pub variables: Vec<VariableFact>,
    pub skipped: Vec<SkippedFact>,
}

#[derive(Serialize)]
pub struct VariableFact {
    pub name: String,
    pub value: String,
    pub source: String,
}

#[derive(Serialize)]
pub struct PathFact {
    pub name: &'static str,
    pub path: String,
}

#[derive(Serialize)]
pub struct ComponentFact {
    pub framework: &'static str,
    pub name: &'static str,
    pub version: &'static str,
    pub help: &'static str,
    pub priority: i64,
    /// `None` for a built-in component.
    pub file: Option<String>,
    /// `None` unless components were queried.
    pub outcome: Option<String>,
    pub reason: Option<String>,
    /// A memory kind's devices, by ordinal.
    pub devices: Vec<String>,
    /// What it says of its library and devices.
    pub notes: Vec<String>,
}

#[derive(Serialize)]
pub struct ParameterFact {
    pub framework: &'static str,
    pub component: &'static str,
    pub name: String,
    pub value: String,
    pub source: String,
    pub default: String,
    pub level: u8,
    #[serde(rename = "type")]
    pub kind: &'static str,
    pub expects: String,
    pub choices: &'static [&'static str],
    pub help: &'static str,
    pub synonyms: Vec<String>,
    pub deprecated_names: Vec<String>,
    pub must_agree: bool,
    #[serde(skip)]
    pub origin: Source,
}

#[derive(Serialize)]
pub struct SkippedFact {
    pub file: String,
    pub reason: String,
}

impl Report {
    pub fn new(
        options: &Options,
        prefix: &Path,
        registry: &Registry,
        trial: &Trial,
    ) -> Result<Self> {
        let fate = |framework, name| trial.outcome(framework, name).map(|outcome| outcome.fate);
        let is_shown = |framework, name| {
            let is_component = || {
                registry
                    .components(framework)
                    .any(|it| it.description().name == name)
            };
            !options.selected_only || fate(framework, name) == Some(Fate::Won) || !is_component()
        };
        let groups = match options.shows_parameters() {
            true => chosen_groups(&options.param, registry)?,
            false => Vec::new(),
        };
        let lists_all = options.all || options.explain || options.shows_summary();
        let is_listed = |component: &&Installed| {
            let (framework, name) = (
                component.description().framework,
                component.description().name,
            );
            let has_failed = matches!(fate(framework, name), Some(Fate::Declined | Fate::Skipped));
            let has_group = groups
                .iter()
                .any(|g| (g.framework, g.component) == (framework, name));
            (options.show_failed && has_failed)
                || ((lists_all || has_group) && is_shown(framework, name))
        };
        let components = FRAMEWORKS.iter().flat_map(|name| registry.components(name));
        let components = components
            .filter(is_listed)
            .map(|c| component(c, trial))
            .collect();

        let mut parameters = Vec::new();
        for group in groups.iter().filter(|g| is_shown(g.framework, g.component)) {
            parameters.extend(parameters_of(group, registry)?);
        }
        parameters.retain(|parameter| options.level.is_none_or(|level| parameter.level <= level));

        let skipped = registry.skipped().iter().map(|skipped| SkippedFact {
            file: skipped.file.display().to_string(),
            reason: skipped.reason.clone(),
        });
        let variables = registry
            .settings()
            .variables()
            .into_iter()
            .map(|(name, it)| VariableFact {
                name: name.into(),
                value: it.value,
                source: it.source.to_string(),
            });
        Ok(Self {
            format: 1,
            version: env!("CARGO_PKG_VERSION"),
            commit: env!("OXSHMEM_COMMIT"),
            build: env!("OXSHMEM_BUILD"),
            variables: variables.filter(|_| lists_all).collect(),
            paths: chosen_paths(options, prefix, registry)?,
            components,
            parameters,
            skipped: skipped
                .filter(|_| lists_all || options.show_failed)
                .collect(),
        })
    }
}

fn component(component: &Installed, trial: &Trial) -> ComponentFact {
    let description = component.description();
    let outcome = trial.outcome(description.framework, description.name);
    ComponentFact {
        framework: description.framework,
        name: description.name,
        version: description.version,
        help: description.help,
        priority: component.priority(),
        file: component.file().map(|file| file.display().to_string()),
        outcome: outcome.map(|outcome| outcome.fate.to_string()),
        reason: outcome.map(|outcome| outcome.reason.clone()),
        notes: trial.notes(description.framework, description.name),
        devices: match (description.framework, trial.devices.get(description.name)) {
            ("memkind", Some(devices)) => devices.clone(),
            _ => Vec::new(),
        },
    }
}

pub fn parameters_of(group: &ParameterGroup, registry: &Registry) -> Result<Vec<ParameterFact>> {
    let fact = |parameter: &Parameter| {
        let declaration = parameter.declaration();
        let (kind, resolved) = (declaration.kind, registry.settings().resolve(parameter)?);
        Ok(ParameterFact {
            framework: group.framework,
            component: group.component,
            name: parameter.name(),
            value: resolved.value,
            source: resolved.source.to_string(),
            default: kind.normalize(declaration.default).unwrap_or_default(),
            level: declaration.level,
            kind: kind.name(),
            expects: kind.to_string(),
            choices: match kind {
                Kind::Choice(words) => words,
                _ => &[],
            },
            help: declaration.help,
            synonyms: parameter.synonyms().collect(),
            deprecated_names: parameter.deprecated().collect(),
            must_agree: oxshmem::mca::must_agree(group, parameter),
            origin: resolved.source,
        })
    };
    group.parameters.iter().map(fact).collect()
}

/// The groups that `--param` names, or all. A framework's own come before its components'.
fn chosen_groups<'a>(words: &[String], registry: &'a Registry) -> Result<Vec<&'a ParameterGroup>> {
    let matches = |wanted: &str, name| ["all", name].iter().any(|n| wanted.eq_ignore_ascii_case(n));
    let is_named = |group: &ParameterGroup, (framework, component): (&str, &str)| {
        matches(framework, group.framework) && matches(component, group.component)
    };
    let wanted: Vec<_> = words
        .chunks_exact(2)
        .flat_map(|pair| pair[1].split(',').map(|name| (pair[0].as_str(), name)))
        .collect();
    let mut groups: Vec<_> = registry.groups().iter().collect();
    groups.sort_by_key(|g| {
        let place = FRAMEWORKS.iter().position(|name| *name == g.framework);
        (place, g.component != "base", g.component)
    });
    if let Some((framework, name)) = wanted
        .iter()
        .find(|w| !groups.iter().any(|g| is_named(g, **w)))
    {
        let known: Vec<_> = groups
            .iter()
            .map(|g| [g.framework, g.component].join(" "))
            .collect();
        bail!(
            "--param {framework} {name}: not installed; there are {}",
            known.join(", ")
        );
    }
    groups.retain(|group| wanted.is_empty() || wanted.iter().any(|w| is_named(group, *w)));
    Ok(groups)
}

fn chosen_paths(options: &Options, prefix: &Path, registry: &Registry) -> Result<Vec<PathFact>> {
    let files = registry
        .settings()
        .files()
        .iter()
        .map(|file| file.1.clone());
    let home = std::env::var_os("HOME").filter(|home| !home.is_empty());
    let user = home
        .iter()
        .map(|home| Path::new(home).join(NAMING.user_dir));
    let all = [
        ("prefix", vec![prefix.to_owned()]),
        ("sysconfdir", vec![prefix.join(NAMING.system_dir)]),
        ("userconfdir", user.collect()),
        ("pkglibdir", registry.search_path().to_vec()),
        ("paramfile", files.collect()),
    ];
    let names = all.each_ref().map(|entry| entry.0);
    for name in &options.path {
        let is_known = name == "all" || names.contains(&name.as_str());
        ensure!(
            is_known,
            "--path {name}: expected all, {}",
            names.join(", ")
        );
    }
    let is_wanted = |name: &str| {
        let is_asked = options
            .path
            .iter()
            .any(|asked| asked == "all" || asked == name);
        is_asked || options.all || (name == "prefix" && options.shows_summary())
    };
    let wanted = all.into_iter().filter(|entry| is_wanted(entry.0));
    let facts = wanted.flat_map(|(name, paths)| {
        let paths = paths.into_iter().map(|path| path.display().to_string());
        paths.map(move |path| PathFact { name, path })
    });
    Ok(facts.collect())
}
