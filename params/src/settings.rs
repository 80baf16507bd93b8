//! Gathering settings from every source, in their precedence.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::file::Contents;
use crate::source::Setting;
use crate::{Declaration, Error, Kind, Layer, Parameter, Params, Source, Value};

/// The names under which a program keeps its parameters.
#[derive(Clone, Copy, Debug)]
pub struct Naming {
    /// What a parameter's environment variable starts with.
    pub env_prefix: &'static str,
    /// The directory of the system and override files, under the installation prefix.
    pub system_dir: &'static str,
    /// The directory of the user's files, under the home directory.
    pub user_dir: &'static str,
    /// The name of those files without `.toml` or `.conf`. The override file adds `-override`.
    pub file_stem: &'static str,
    /// The prefix of [`PARAM_FILES`].
    pub base: &'static str,
    /// A program whose settings are expected in old scripts, and so are not taken for typos.
    pub foreign_owner: &'static str,
    /// The first words of that program's parameter names.
    pub foreign_groups: &'static [&'static str],
}

/// The parameter that replaces the user's and the system's files.
pub const PARAM_FILES: Declaration = Declaration::new(
    "param_files",
    Kind::PathList,
    "",
    2,
    "Parameter files to read in place of the user and system files, the strongest first, or \
     `none`. The override file is always read.",
);

/// Where to look for settings.
#[derive(Clone, Debug, Default)]
pub struct Sources {
    /// The installation prefix.
    pub prefix: Option<PathBuf>,
    /// The home directory.
    pub home: Option<PathBuf>,
    /// This host's name, which chooses among the sections of TOML files.
    pub host: String,
    /// Files named for this run, which must exist. The last is the strongest.
    pub tune: Vec<PathBuf>,
    /// Environment variables.
    pub env: Vec<(OsString, OsString)>,
    /// Names and values from the command line. The last is the strongest.
    pub command_line: Vec<(String, String)>,
}

/// A parameter's winning value.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Resolved {
    /// The value, in its usual spelling.
    pub value: String,
    /// What set it.
    pub source: Source,
}

/// Everything that the sources set.
#[derive(Clone, Debug)]
pub struct Settings {
    pub(crate) naming: Naming,
    /// The strongest first.
    pub(crate) settings: Vec<Setting>,
    /// Those for other hosts. They never win, but a mistake in them is found on every host.
    pub(crate) elsewhere: Vec<Setting>,
    /// For each name, the place of its strongest setting.
    strongest: BTreeMap<String, usize>,
    pub(crate) warnings: Vec<String>,
    files: Vec<(Layer, PathBuf)>,
    host: String,
}

impl Settings {
    /// Reads all the sources.
    pub fn load(naming: &Naming, sources: &Sources) -> Result<Self, Error> {
        let mut all = Self {
            naming: *naming,
            settings: Vec::new(),
            elsewhere: Vec::new(),
            strongest: BTreeMap::new(),
            warnings: Vec::new(),
            files: Vec::new(),
            host: sources.host.clone(),
        };
        let system = sources.prefix.as_ref().map(|p| p.join(naming.system_dir));
        let user = sources.home.as_ref().map(|p| p.join(naming.user_dir));

        all.add_standard_files(system.as_deref(), "-override", Layer::OverrideFile)?;
        for (name, value) in sources.command_line.iter().rev() {
            all.add(Setting::new(name, value, Source::CommandLine));
        }
        all.add_environment(&sources.env)?;
        for path in sources.tune.iter().rev() {
            all.add_file(path, Layer::TuneFile)?;
        }
        let files = all.resolve(&all.param_files())?;
        if files.value.is_empty() {
            all.add_standard_files(user.as_deref(), "", Layer::UserFile)?;
            system.iter().try_for_each(|it| all.add_drop_ins(it))?;
            all.add_standard_files(system.as_deref(), "", Layer::SystemFile)?;
        } else if !files.value.eq_ignore_ascii_case("none") {
            for path in Vec::<PathBuf>::parse(&files.value).unwrap_or_default() {
                all.add_listed_file(&path, &files.source)?;
            }
        }
        Ok(all)
    }

    /// Fills a structure from the parameters `<prefix>_<field>`.
    pub fn read<P: Params>(&self, prefix: &str) -> Result<P, Error> {
        let values = self.values(prefix, P::DECLARATIONS)?;
        let pairs: Vec<_> = values.iter().map(|(n, v)| (*n, v.as_str())).collect();
        P::from_pairs(&pairs)
    }

    /// Each declaration's short name and winning value.
    pub fn values(
        &self,
        prefix: &str,
        declarations: &[Declaration],
    ) -> Result<Vec<(&'static str, String)>, Error> {
        let pair = |declaration: &Declaration| {
            let resolved = self.resolve(&Parameter::new(prefix, declaration))?;
            Ok((declaration.name, resolved.value))
        };
        declarations.iter().map(pair).collect()
    }

    /// One parameter's winning value and its source.
    pub fn resolve(&self, parameter: &Parameter) -> Result<Resolved, Error> {
        let Declaration { kind, default, .. } = parameter.declaration();
        let (text, source) = match self.winner(parameter) {
            Some(setting) => (setting.value.as_str(), setting.source.clone()),
            None => (*default, Source::Default),
        };
        match kind.normalize(text) {
            Some(value) => Ok(Resolved { value, source }),
            None => Err(Error::bad_value(&source, &parameter.name(), text, kind)),
        }
    }

    /// Whether this name is set by a source that is stronger than the environment.
    pub fn beats_environment(&self, name: &str) -> bool {
        self.strongest
            .get(name)
            .is_some_and(|&place| self.settings[place].source.layer() > Layer::Environment)
    }

    /// The environment variables that are set by names of the form `env_VARIABLE`.
    pub fn variables(&self) -> BTreeMap<&str, Resolved> {
        let weakest_first = self.settings.iter().rev();
        let all = weakest_first.filter_map(
            |Setting {
                 variable,
                 value,
                 source,
                 ..
             }| {
                Some((
                    variable.as_deref()?,
                    Resolved {
                        value: value.clone(),
                        source: source.clone(),
                    },
                ))
            },
        );
        all.collect()
    }

    /// The files that were read, the strongest first.
    pub fn files(&self) -> &[(Layer, PathBuf)] {
        &self.files
    }

    pub(crate) fn winner(&self, parameter: &Parameter) -> Option<&Setting> {
        let places = parameter.spellings();
        let place = places.filter_map(|name| self.strongest.get(&name)).min()?;
        Some(&self.settings[*place])
    }

    fn param_files(&self) -> Parameter {
        Parameter::new(self.naming.base, &PARAM_FILES)
    }

    /// Adds a setting that is weaker than all before it.
    fn add(&mut self, setting: Setting) {
        let place = self.settings.len();
        self.strongest.entry(setting.name.clone()).or_insert(place);
        self.settings.push(setting);
    }

    fn add_environment(&mut self, env: &[(OsString, OsString)]) -> Result<(), Error> {
        let prefix = self.naming.env_prefix;
        let is_ours = |variable: &OsString| variable.as_bytes().starts_with(prefix.as_bytes());
        let mut ours: Vec<_> = env.iter().filter(|pair| is_ours(&pair.0)).collect();
        // Every process must pick the same of two synonyms, whatever its environment's order.
        ours.sort();
        for (variable, value) in ours {
            let variable = variable.to_string_lossy();
            let name = &variable[prefix.len()..];
            let source = Source::Environment(variable.to_string());
            let Some(text) = value.to_str() else {
                let value = value.to_string_lossy();
                return Err(Error::bad_value(&source, name, &value, "UTF-8 text"));
            };
            self.add(Setting::new(name, text, source));
        }
        Ok(())
    }

    fn add_standard_files(
        &mut self,
        directory: Option<&Path>,
        suffix: &str,
        layer: Layer,
    ) -> Result<(), Error> {
        let Some(directory) = directory else {
            return Ok(());
        };
        for extension in ["toml", "conf"] {
            let path = directory.join(format!("{}{suffix}.{extension}", self.naming.file_stem));
            if path.exists() {
                self.add_file(&path, layer)?;
            }
        }
        Ok(())
    }

    /// The last by name is the strongest. Editors' and package managers' copies are passed over.
    fn add_drop_ins(&mut self, system: &Path) -> Result<(), Error> {
        let path = system.join(format!("{}.d", self.naming.file_stem));
        let listed = fs::read_dir(&path).and_then(|all| all.map(|it| Ok(it?.path())).collect());
        let mut files: Vec<PathBuf> = match listed {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound || !path.exists() => {
                return Ok(());
            }
            listed => listed.map_err(|cause| Error::File { path, cause })?,
        };
        files.retain(|file| {
            let name = file
                .file_name()
                .unwrap_or_default()
                .as_bytes()
                .to_ascii_lowercase();
            !name.starts_with(b".") && (name.ends_with(b".toml") || name.ends_with(b".conf"))
        });
        files.sort();
        files
            .iter()
            .rev()
            .try_for_each(|file| self.add_file(file, Layer::SystemFile))
    }

    /// Such a list is often shared by machines that each have only some of its files.
    fn add_listed_file(&mut self, path: &Path, listed_at: &Source) -> Result<(), Error> {
        if path.exists() {
            return self.add_file(path, Layer::UserFile);
        }
        let (name, path) = (self.param_files().name(), path.display());
        let warning = format!("{listed_at}: {name} lists {path}, which does not exist");
        self.warnings.push(warning);
        Ok(())
    }

    fn add_file(&mut self, path: &Path, layer: Layer) -> Result<(), Error> {
        // It has been read as a stronger source.
        if self.files.iter().any(|(_, known)| known == path) {
            return Ok(());
        }
        let contents = Contents::read(path, layer, &self.host)?;
        self.files.push((layer, path.to_owned()));
        self.warnings.extend(contents.warnings);
        let param_files = self.param_files().name();
        for setting in contents.settings.into_iter().rev() {
            if layer <= Layer::UserFile && setting.name == param_files {
                self.warnings.push(format!(
                    "{}: {param_files} is ignored in the files that it chooses; set it in the \
                     environment",
                    setting.source
                ));
            } else {
                self.add(setting);
            }
        }
        self.elsewhere.extend(contents.elsewhere);
        Ok(())
    }
}
