//! Marks the lines of a PE's output, and copies it to files.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{self, Path};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Style {
    OpenMpi,
    Hydra,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Files {
    directory: OsString,
    are_all: bool,
}

impl Files {
    pub fn parse(text: &OsStr) -> Self {
        let bare = text
            .as_bytes()
            .strip_suffix(b":nocopy")
            .map(OsStr::from_bytes);
        let directory = bare.unwrap_or(text);
        Self {
            // Another host's launcher may start in another directory.
            directory: path::absolute(directory).map_or(directory.into(), Into::into),
            are_all: bare.is_some(),
        }
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Labels {
    pub style: Option<Style>,
    pub files: Option<Files>,
}

impl Labels {
    pub fn are_wanted(&self) -> bool {
        self.style.is_some() || self.files.is_some()
    }

    pub fn tell_streams_apart(&self) -> bool {
        matches!(self.style, Some(Style::OpenMpi)) || self.files.is_some()
    }

    /// For the `stdout` or `stderr` of one of `pes` PEs. The files are named as Open MPI 4 names them.
    pub fn of(&self, stream: &str, pe: usize, pes: usize) -> Result<Labeller> {
        let create = |files: &Files| {
            let width = pes.to_string().len();
            let directory = Path::new(&files.directory).join(format!("1/rank.{pe:0width$}"));
            let file =
                fs::create_dir_all(&directory).and_then(|()| File::create(directory.join(stream)));
            file.with_context(|| {
                format!("--output-filename: cannot write in {}", directory.display())
            })
        };
        Ok(Labeller {
            label: match self.style {
                Some(Style::OpenMpi) => format!("[1,{pe}]<{stream}>:"),
                Some(Style::Hydra) => format!("[{pe}] "),
                None => String::new(),
            },
            file: self.files.as_ref().map(create).transpose()?,
            is_shown: !self.files.as_ref().is_some_and(|files| files.are_all),
            is_in_line: false,
            labelled: Vec::new(),
        })
    }
}

pub struct Labeller {
    label: String,
    file: Option<File>,
    is_shown: bool,
    is_in_line: bool,
    labelled: Vec<u8>,
}

impl Labeller {
    /// What is to be shown of the stream's next bytes.
    pub fn pass<'a>(&'a mut self, mut bytes: &'a [u8]) -> io::Result<&'a [u8]> {
        if !self.label.is_empty() {
            self.labelled.clear();
            for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
                if !std::mem::replace(&mut self.is_in_line, !piece.ends_with(b"\n")) {
                    self.labelled.extend(self.label.as_bytes());
                }
                self.labelled.extend(piece);
            }
            bytes = &self.labelled;
        }
        self.file
            .as_mut()
            .map_or(Ok(()), |file| file.write_all(bytes))?;
        Ok(if self.is_shown { bytes } else { &[] })
    }
}
