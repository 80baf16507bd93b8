//! Where a PE's parameters come from, and which of them all PEs must have in common.

use std::ffi::OsStr;
use std::fmt::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use oxshmem_framework::{
    self as framework, Launch, Parameter, ParameterGroup, Params, Registry, installation_on_path,
    prefix_of,
};

use super::components::LAST_SCOLL;
use super::launcher::Launcher;
use super::node::host_name;
use crate::base::params::RuntimeParams;
use crate::base::{Error, Result, bail, process};

/// The built-in components, the plugins and the settings that `launch` leads to.
pub fn registry(launch: &Launch) -> framework::Result<Registry> {
    let own = [("shmem", RuntimeParams::DECLARATIONS)];
    Registry::discover(launch, oxshmem_components::BUILT_IN, &own)
}

/// What the launcher exported. Without a prefix from it, the library's own place gives one, except
/// in a Rust program: the runtime is linked into that, and its place is no installation. It
/// takes the one whose commands are on `PATH`.
pub(crate) fn own_launch() -> Launch {
    let mut launch = Launch::from_env();
    let own = || {
        Some(Path::new(OsStr::from_bytes(
            process::library_file()?.to_bytes(),
        )))
    };
    launch.prefix = launch
        .prefix
        .or_else(|| own().map(prefix_of))
        .or_else(installation_on_path);
    launch
}

pub(crate) struct Settings {
    pub registry: Registry,
    pub params: RuntimeParams,
}

impl Settings {
    pub fn read(parameters: Vec<(String, String)>) -> Result<Self> {
        let mut launch = own_launch();
        launch.mca.splice(..0, parameters);
        let registry = registry(&launch)?;
        framework::environment::apply(registry.settings());
        let params = registry.settings().read("shmem").map_err(Error::failed)?;
        Ok(Self { registry, params })
    }
}

/// What PEs must have in common, as (setting, value).
pub(super) type Choices = Vec<(String, String)>;

/// Whether all PEs need the same value of a parameter, if its component is in use. Priorities and
/// lists count only by the choice that they lead to.
pub fn must_agree(group: &ParameterGroup, parameter: &Parameter) -> bool {
    match (
        group.framework,
        group.component,
        parameter.declaration().name,
    ) {
        ("shmem", _, name) => ["check", "trace", "max_teams", "heap_first_chunk"].contains(&name),
        (framework, component, name) => {
            framework == "scoll" && component != "base" && name != "priority"
        }
    }
}

pub(super) fn choices(components: Vec<(&str, String)>, registry: &Registry) -> Result<Choices> {
    let scolls = components
        .iter()
        .find(|it| it.0 == "scoll")
        .map_or("", |it| &it.1);
    let is_in_use = |name| name == LAST_SCOLL || scolls.split(',').any(|it| it == name);
    let mut all = Vec::new();
    for group in registry
        .groups()
        .iter()
        .filter(|it| it.component == "base" || is_in_use(it.component))
    {
        for parameter in group.parameters.iter().filter(|it| must_agree(group, it)) {
            let resolved = registry
                .settings()
                .resolve(parameter)
                .map_err(Error::failed)?;
            all.push((parameter.name(), resolved.value));
        }
    }
    let components = components
        .into_iter()
        .map(|(name, value)| (name.into(), value));
    Ok(components.chain(all).collect())
}

pub(super) fn agree(launcher: Launcher, own: &Choices, fenced: impl FnOnce()) -> Result<()> {
    const CHOICES: &str = "choices";
    let pe = launcher.link.rank();
    if pe == 0 {
        launcher.publish(CHOICES, own)?;
    }
    launcher.fence()?;
    fenced();
    let first: Choices = launcher.lookup(0, CHOICES)?;
    let Some(((name, own), (_, first))) = own.iter().zip(&first).find(|(a, b)| a != b) else {
        return Ok(());
    };
    let (here, there) = (host_name(launcher, pe)?, host_name(launcher, 0)?);
    bail!(
        "PEs must agree on {name}, but PE {pe} on {here} has {own} and PE 0 on {there} has {first}; \
         give all the same settings, or run oshinfo --explain on each host"
    )
}

/// What `SHMEM_DEBUG` prints: every PE's choices, and PE 0's parameters.
pub(super) fn describe(registry: &Registry, choices: &Choices, pe: u32) -> Result<String> {
    let choices = Vec::from_iter(choices.iter().map(|(a, b)| format!("{a} {b}")));
    let mut text = format!("oxshmem: PE {pe}: {}\n", choices.join(", "));
    let groups = registry.groups().iter().filter(|_| pe == 0);
    for parameter in groups.flat_map(|group| &group.parameters) {
        let resolved = registry
            .settings()
            .resolve(parameter)
            .map_err(Error::failed)?;
        let (name, value, source) = (parameter.name(), resolved.value, resolved.source);
        let _ = writeln!(
            text,
            "oxshmem: PE 0: parameter {name} = {value:?} ({source})"
        );
    }
    Ok(text)
}
