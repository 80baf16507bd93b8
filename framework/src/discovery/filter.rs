//! The value of a `<framework>` parameter: `a,b` or `^a,b`.

use oxshmem_params::Resolved;

use crate::Result;

/// Which components of one framework the user allows.
pub(crate) struct Filter {
    names: Vec<String>,
    excludes: bool,
    /// The setting and its source, for messages.
    pub setting: String,
}

impl Filter {
    pub fn parse(framework: &str, list: &Resolved) -> Result<Self> {
        let excludes = list.value.starts_with('^');
        if !excludes && list.value.contains('^') {
            let expected = "components to use (a,b) or to leave out (^a,b), not a mix of both";
            let error = oxshmem_params::Error::bad_value;
            return Err(error(&list.source, framework, &list.value, expected).into());
        }
        let names = list.value.split(',');
        let names = names.map(|name| name.trim_start_matches('^').trim().to_ascii_lowercase());
        Ok(Self {
            names: names.filter(|name| !name.is_empty()).collect(),
            excludes,
            setting: format!("{framework} = {:?} from the {}", list.value, list.source),
        })
    }

    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// Whether the user asked for `name`.
    pub fn requests(&self, name: &str) -> bool {
        !self.excludes && self.names.iter().any(|listed| listed == name)
    }

    pub fn allows(&self, name: &str) -> bool {
        self.names.is_empty() || self.names.iter().any(|listed| listed == name) != self.excludes
    }
}
