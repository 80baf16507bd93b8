//! Files to be laid out under a directory that may be in use.

use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::{io, process};

use anyhow::{Context, Result};

#[derive(Clone)]
pub enum Node {
    Program(Vec<u8>),
    Data(Vec<u8>),
    /// The admin's, once it exists.
    Setting(Vec<u8>),
    Link(PathBuf),
    Directory,
}

/// Paths and what goes there, in the order of writing.
#[derive(Default)]
pub struct Tree(pub Vec<(PathBuf, Node)>);

impl Tree {
    pub fn add(&mut self, path: impl Into<PathBuf>, node: Node) {
        self.0.push((path.into(), node));
    }

    /// Adds a file, or all the files under a directory.
    pub fn copy(&mut self, path: impl AsRef<Path>, source: impl AsRef<Path>) -> Result<()> {
        let (path, source) = (path.as_ref(), source.as_ref());
        if !source.is_dir() {
            self.add(path, Node::Data(read(source)?));
            return Ok(());
        }
        let mut names = names_in(source)?.into_iter();
        names.try_for_each(|name| self.copy(path.join(&name), source.join(&name)))
    }

    pub fn bytes(&self) -> usize {
        let size = |(_, node): &(_, Node)| match node {
            Node::Program(bytes) | Node::Data(bytes) | Node::Setting(bytes) => bytes.len(),
            Node::Link(_) | Node::Directory => 0,
        };
        self.0.iter().map(size).sum()
    }

    pub fn write(&self, root: &Path) -> Result<()> {
        self.0.iter().try_for_each(|(path, node)| {
            let path = root.join(path);
            place(&path, node).with_context(|| format!("cannot write {}", path.display()))
        })
    }
}

pub fn read(file: &Path) -> Result<Vec<u8>> {
    fs::read(file).with_context(|| format!("cannot read {}", file.display()))
}

pub fn names_in(directory: &Path) -> Result<Vec<OsString>> {
    let names: io::Result<Vec<_>> = fs::read_dir(directory)
        .and_then(|entries| entries.map(|entry| Ok(entry?.file_name())).collect());
    let mut names = names.with_context(|| format!("cannot list {}", directory.display()))?;
    names.sort();
    Ok(names)
}

/// Makes the directory if it is missing.
pub fn check_writable(directory: &Path) -> io::Result<()> {
    let probe = directory.join(format!(".probe-{}", process::id()));
    place(&probe, &Node::Data(Vec::new()))?;
    fs::remove_file(probe)
}

/// By a rename, so that a running job keeps the old file and a starting one gets a whole one.
fn place(path: &Path, node: &Node) -> io::Result<()> {
    path.parent().map_or(Ok(()), make_directory)?;
    let unfinished = path.with_file_name(format!(".unfinished-{}", process::id()));
    let write = |bytes, mode| {
        fs::write(&unfinished, bytes)?;
        fs::set_permissions(&unfinished, Permissions::from_mode(mode))
    };
    let written = match node {
        Node::Directory => return make_directory(path),
        Node::Setting(_) if path.symlink_metadata().is_ok() => return Ok(()),
        Node::Program(bytes) => write(bytes, 0o755),
        Node::Data(bytes) | Node::Setting(bytes) => write(bytes, 0o644),
        Node::Link(target) => symlink(target, &unfinished),
    };
    written
        .and_then(|()| fs::rename(&unfinished, path))
        .inspect_err(|_| drop(fs::remove_file(&unfinished)))
}

/// New directories are open to every user, whatever the admin's umask.
fn make_directory(path: &Path) -> io::Result<()> {
    if path.is_dir() {
        return Ok(());
    }
    path.parent().map_or(Ok(()), make_directory)?;
    fs::create_dir(path)?;
    fs::set_permissions(path, Permissions::from_mode(0o755))
}
