//! Reading a parameter file of either format, within limits.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::FileTypeExt;
use std::path::Path;
use std::sync::Arc;

use crate::source::Setting;
use crate::{Error, Layer, Source, conf, toml_file};

/// The largest parameter file that is read.
pub const MAX_FILE_BYTES: u64 = 1 << 20;

/// The most parts that a name in a TOML file can have, counting its tables.
pub const MAX_NESTING: usize = 8;

const MAX_NAME_BYTES: usize = 256;

/// What one file holds, in its own order.
pub(crate) struct Contents {
    path: Arc<Path>,
    layer: Layer,
    pub settings: Vec<Setting>,
    /// Those for other hosts.
    pub elsewhere: Vec<Setting>,
    pub warnings: Vec<String>,
}

impl Contents {
    pub fn read(path: &Path, layer: Layer, host: &str) -> Result<Self, Error> {
        let text = text_of(path).map_err(|cause| Error::File {
            path: path.to_owned(),
            cause,
        })?;
        let mut contents = Self {
            path: path.into(),
            layer,
            settings: Vec::new(),
            elsewhere: Vec::new(),
            warnings: Vec::new(),
        };
        match path.extension() {
            Some(end) if end.eq_ignore_ascii_case("toml") => {
                toml_file::parse(&text, host, &mut contents)
            }
            _ => conf::parse(&text, &mut contents),
        }?;
        Ok(contents)
    }

    pub fn source(&self, line: usize) -> Source {
        Source::File {
            layer: self.layer,
            path: self.path.clone(),
            line,
        }
    }

    pub fn malformed(&self, line: usize, problem: impl Into<String>) -> Error {
        Error::Malformed {
            origin: self.source(line),
            problem: problem.into(),
        }
    }

    pub fn set(&mut self, line: usize, name: &str, value: &str) -> Result<(), Error> {
        if name.len() > MAX_NAME_BYTES {
            let problem = format!("a name is longer than the limit of {MAX_NAME_BYTES} bytes");
            return Err(self.malformed(line, problem));
        }
        // Stray bytes do no harm in a comment, so they are refused only here.
        if value.contains(char::REPLACEMENT_CHARACTER) {
            let origin = self.source(line);
            return Err(Error::bad_value(&origin, name, value, "UTF-8 text"));
        }
        let setting = Setting::new(name, value, self.source(line));
        self.settings.push(setting);
        Ok(())
    }
}

fn text_of(path: &Path) -> io::Result<String> {
    if fs::metadata(path)?.file_type().is_fifo() {
        return Err(io::Error::other(
            "it is a pipe, which only one process could read; save it as a file",
        ));
    }
    let mut bytes = Vec::new();
    let mut file = File::open(path)?.take(MAX_FILE_BYTES + 1);
    if file.read_to_end(&mut bytes)? as u64 > MAX_FILE_BYTES {
        let limit = MAX_FILE_BYTES >> 20;
        return Err(io::Error::other(format!(
            "it is larger than the limit of {limit} MiB"
        )));
    }
    if bytes.contains(&0) {
        return Err(io::Error::other(
            "it is binary or UTF-16; save it as UTF-8 text",
        ));
    }
    let text = String::from_utf8_lossy(&bytes);
    let text = text.trim_start_matches('\u{feff}');
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}
