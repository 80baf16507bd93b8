//! Everything that is installed, and its parameters.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use oxshmem_params::{
    Declaration, Kind, PARAM_FILES, Parameter, Params, Ranged, Settings, Source, params,
};

use super::filter::Filter;
use super::launch::{FOREIGN_COMPONENTS, LauncherParams, PREFIX_VARIABLE};
use super::loader::{Library, Scan};
use crate::component::KNOWN;
use crate::{BuiltIn, Description, Error, FRAMEWORKS, Launch, NAMING, Result, Skipped};

params! {
    struct LoaderParams {
        /// Directories to search for plugins, the strongest first. `SYSTEM_DEFAULT` stands for the
        /// installation's own.
        component_path: Vec<PathBuf> = "SYSTEM_DEFAULT", level = 2;
    }
}

params! {
    struct FrameworkParams {
        /// How much this framework and its components print. From 1 up, each PE says which
        /// components it chose and why.
        verbose: Ranged<0, 100> = "0", level = 8;
    }
}

const SELECTION: Declaration = Declaration::new(
    "",
    Kind::List,
    "",
    2,
    "The components that may be used (`a,b`) or may not (`^a,b`). Empty allows all.",
)
// In TOML, `spml` cannot be both a value and the table of `[spml.ucx]`.
.also_named(&["components"], &[]);

const fn priority(default: &'static str) -> Declaration {
    let help = "The component with the highest priority is tried first.";
    Declaration::new("priority", Kind::Integer(-9999, 9999), default, 3, help)
}

/// The parameters of one component, or those that belong to none.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ParameterGroup {
    /// A framework, `mca`, or a group of the runtime's.
    pub framework: &'static str,
    /// A component, or `base`.
    pub component: &'static str,
    /// The parameters, in the order of their declaration.
    pub parameters: Vec<Parameter>,
}

pub(crate) enum Origin {
    Linked(&'static BuiltIn),
    Plugin(Arc<Library>),
}

/// A component that is built in, or in a plugin on the search path.
pub struct Installed {
    description: Description,
    priority: i64,
    pub(crate) origin: Origin,
}

impl Installed {
    /// Its names, help and parameters.
    pub fn description(&self) -> &Description {
        &self.description
    }

    /// Its priority, as the settings have it.
    pub fn priority(&self) -> i64 {
        self.priority
    }

    /// Its plugin, unless it is built in.
    pub fn file(&self) -> Option<&Path> {
        match &self.origin {
            Origin::Linked(_) => None,
            Origin::Plugin(library) => Some(&library.file),
        }
    }

    pub(crate) fn prefix(&self) -> String {
        [self.description.framework, self.description.name].join("_")
    }
}

/// The installed components and the settings that choose among them.
pub struct Registry {
    settings: Settings,
    search_path: Vec<PathBuf>,
    /// In the order in which they are tried.
    components: Vec<Installed>,
    groups: Vec<ParameterGroup>,
    filters: Vec<(&'static str, Filter)>,
    skipped: Vec<Skipped>,
    warnings: Vec<String>,
    unknown_settings: Vec<Source>,
}

impl Registry {
    /// Reads the settings and the plugins' manifests, and checks every value. It opens no plugin.
    ///
    /// `groups` are the runtime's own parameters, each with its prefix.
    pub fn discover(
        launch: &Launch,
        built_in: &'static [BuiltIn],
        groups: &[(&'static str, &'static [Declaration])],
    ) -> Result<Self> {
        let mut registry = Self {
            settings: launch.settings()?,
            search_path: Vec::new(),
            components: Vec::new(),
            groups: base_groups(groups),
            filters: Vec::new(),
            skipped: Vec::new(),
            warnings: Vec::new(),
            unknown_settings: Vec::new(),
        };
        for component in built_in {
            let name = component.description.name;
            let added = registry.add(&component.description, Origin::Linked(component));
            added.map_err(|why| Error::failed(format!("built-in component {name}: {why}")))?;
        }
        registry.add_plugins(launch)?;
        registry.check_settings()?;
        registry.rank()?;
        for framework in FRAMEWORKS {
            registry.add_filter(framework)?;
        }
        Ok(registry)
    }

    /// What all the sources set.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Doubtful settings and skipped files, for one PE of the job to print.
    pub fn warnings(&self) -> Vec<String> {
        let skipped = self.skipped.iter().map(Skipped::to_string);
        skipped.chain(self.warnings.iter().cloned()).collect()
    }

    /// The places that set a name of no parameter, neither ours nor Open MPI's.
    pub fn unknown_settings(&self) -> &[Source] {
        &self.unknown_settings
    }

    /// The value of `<framework>_base_verbose`.
    pub fn verbosity(&self, framework: &str) -> u32 {
        let params = self.settings.read(&[framework, "base"].join("_"));
        params.map_or(0, |params: FrameworkParams| params.verbose.get() as u32)
    }

    /// The components of `framework`, in the order in which they are tried.
    pub fn components(&self, framework: &str) -> impl Iterator<Item = &Installed> {
        let all = self.components.iter();
        all.filter(move |component| component.description.framework == framework)
    }

    /// Whether the `<framework>` parameter lets `component` be used.
    pub fn allows(&self, framework: &str, component: &str) -> bool {
        self.filter(framework).is_some_and(|f| f.allows(component))
    }

    /// Every parameter there is.
    pub fn groups(&self) -> &[ParameterGroup] {
        &self.groups
    }

    /// The directories that were searched for plugins.
    pub fn search_path(&self) -> &[PathBuf] {
        &self.search_path
    }

    /// The files and components that were found and set aside.
    pub fn skipped(&self) -> &[Skipped] {
        &self.skipped
    }

    pub(crate) fn filter(&self, framework: &str) -> Option<&Filter> {
        Some(&self.filters.iter().find(|f| f.0 == framework)?.1)
    }

    /// Adds the skipped files to a message about a lack: what is lacking may be in one. With no
    /// plugin at all, as after `cargo install`, says that instead.
    pub(crate) fn with_skipped(&self, mut message: String) -> String {
        message.extend(self.skipped.iter().map(|file| format!("\n  {file}")));
        if self.skipped.is_empty() && self.components.iter().all(|c| c.file().is_none()) {
            message += &format!(
                "\n  no plugins were found; install them, or set {PREFIX_VARIABLE} to an \
                 installation that has them"
            );
        }
        message
    }

    fn add_plugins(&mut self, launch: &Launch) -> Result<()> {
        let mut scan = Scan::default();
        let params: LoaderParams = self.settings.read(NAMING.base)?;
        for entry in params.component_path {
            let is_default = entry == Path::new("SYSTEM_DEFAULT");
            let directories = match is_default {
                true => launch.plugin_directories().collect(),
                false => vec![entry],
            };
            for directory in directories {
                match scan.add(&directory) {
                    Err(error) if !is_default || directory.exists() => {
                        let shown = directory.display();
                        let warning = format!("cannot search {shown} for plugins: {error}");
                        self.warnings.push(warning);
                    }
                    _ => {}
                }
                self.search_path.push(directory);
            }
        }
        self.skipped = scan.skipped;
        for library in scan.libraries.into_iter().map(Arc::new) {
            for component in library.components {
                if let Err(why) = self.add(component, Origin::Plugin(library.clone())) {
                    let Description {
                        framework, name, ..
                    } = component;
                    self.skipped.push(Skipped {
                        file: library.file.clone(),
                        reason: format!("its {framework} component {name} {why}"),
                    });
                }
            }
        }
        Ok(())
    }

    fn add(&mut self, description: &Description, origin: Origin) -> Result<(), String> {
        let Description {
            framework, name, ..
        } = *description;
        let same = |known: &&Installed| known.description.name == name;
        if let Some(first) = self.components(framework).find(same) {
            let place = first.file().map(|file| format!("in {}", file.display()));
            let place = place.as_deref().unwrap_or("built in");
            return Err(format!("is a duplicate of the one {place}"));
        }
        let component = Installed {
            description: *description,
            priority: 0,
            origin,
        };
        let declarations = [&[priority(description.priority)], description.params].concat();
        vet(description, &declarations)?;
        self.groups.push(ParameterGroup {
            framework,
            component: name,
            parameters: parameters(&component.prefix(), &declarations).collect(),
        });
        self.components.push(component);
        Ok(())
    }

    fn check_settings(&mut self) -> Result<()> {
        let all: Vec<_> = self.groups.iter().flat_map(|g| &g.parameters).collect();
        let report = self.settings.check(&all)?;
        self.warnings.extend(report.warnings);
        self.unknown_settings = report.unknown;
        Ok(())
    }

    fn rank(&mut self) -> Result<()> {
        for component in &mut self.components {
            let declaration = priority(component.description.priority);
            let parameter = Parameter::new(&component.prefix(), &declaration);
            let priority = self.settings.resolve(&parameter)?.value;
            component.priority = priority.parse().map_err(Error::failed)?;
        }
        // Ties do not depend on files' names or places, so that PEs on all machines agree.
        self.components
            .sort_by_key(|c| (Reverse(c.priority), c.file().is_some(), c.description.name));
        Ok(())
    }

    fn add_filter(&mut self, framework: &'static str) -> Result<()> {
        let list = self
            .settings
            .resolve(&Parameter::new(framework, &SELECTION))?;
        let filter = Filter::parse(framework, &list)?;
        let known: Vec<_> = self
            .components(framework)
            .map(|c| c.description.name)
            .collect();
        let is_foreign = |name: &&String| {
            FOREIGN_COMPONENTS.contains(&(framework, name)) && !known.contains(&name.as_str())
        };
        if let Some(name) = filter
            .names()
            .iter()
            .filter(is_foreign)
            .find(|name| filter.requests(name))
        {
            let (setting, owner) = (&filter.setting, NAMING.foreign_owner);
            self.warnings.push(format!(
                "ignoring {setting}: {name} is a component of {owner}"
            ));
            return Ok(());
        }
        let mut absent = filter.names().iter();
        if let Some(name) = absent.find(|name| !known.contains(&name.as_str())) {
            let message = format!(
                "{}: there is no {framework} component {name:?}; installed: {}",
                filter.setting,
                known.join(", ")
            );
            if filter.requests(name) {
                return Err(Error::failed(self.with_skipped(message)));
            }
            // Leaving out what is not there does no harm, and one file may serve many machines.
            self.warnings.push(message);
        }
        self.filters.push((framework, filter));
        Ok(())
    }
}

fn parameters(prefix: &str, declarations: &[Declaration]) -> impl Iterator<Item = Parameter> {
    declarations.iter().map(move |d| Parameter::new(prefix, d))
}

fn base_groups(runtime: &[(&'static str, &'static [Declaration])]) -> Vec<ParameterGroup> {
    let base = |framework, parameters| ParameterGroup {
        framework,
        component: "base",
        parameters,
    };
    let loader = [LoaderParams::DECLARATIONS, &[PARAM_FILES]].concat();
    let mut groups = vec![base("mca", parameters(NAMING.base, &loader).collect())];
    for (prefix, declarations) in runtime
        .iter()
        .chain(&[("oshrun", LauncherParams::DECLARATIONS)])
    {
        groups.push(base(prefix, parameters(prefix, declarations).collect()));
    }
    for framework in FRAMEWORKS {
        let prefix = [framework, "base"].join("_");
        let mut all = vec![Parameter::new(framework, &SELECTION)];
        all.extend(parameters(&prefix, FrameworkParams::DECLARATIONS));
        groups.push(base(framework, all));
    }
    groups
}

/// Finds an author's mistakes, which must cost that component alone and not every job.
fn vet(description: &Description, declarations: &[Declaration]) -> Result<(), String> {
    let name = description.name;
    let is_plain = |c: u8| c.is_ascii_lowercase() || c.is_ascii_digit() || c == b'_';
    if !KNOWN.contains(&(description.framework, description.interface)) {
        return Err("is of a framework or an interface that this release lacks".into());
    }
    if matches!(name, "" | "base") || !name.bytes().all(is_plain) {
        return Err("needs a name of a-z, 0-9 and _, other than base".into());
    }
    if description.params.iter().any(|d| d.name == "priority") {
        return Err("declares priority, which every component has already".into());
    }
    match declarations
        .iter()
        .find(|d| d.kind.normalize(d.default).is_none())
    {
        Some(d) => Err(format!(
            "has a default for {} that is not {}",
            d.name, d.kind
        )),
        None => Ok(()),
    }
}
