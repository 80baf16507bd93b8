//! The file that `--tune` writes, which is replaced whole or not at all.

use std::fs::{self, File, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tempfile::{Builder, NamedTempFile};

pub struct Destination(PathBuf);

impl Destination {
    /// Fails if it could not be written, and leaves nothing behind.
    pub fn new(path: &Path) -> Result<Self> {
        let try_out = || {
            // A link stays, and its target is replaced.
            let file = Self(fs::canonicalize(path).or_else(|_| path::absolute(path))?);
            let names_directory = path.as_os_str().as_encoded_bytes().ends_with(b"/");
            let is_file = !names_directory && (file.0.is_file() || !file.0.exists());
            ensure!(is_file, "it is not a regular file");
            if file.0.try_exists()? {
                File::options().write(true).open(&file.0)?;
            }
            file.draft()?;
            Ok(file)
        };
        try_out()
            .with_context(|| format!("cannot write {}: give --tune another file", path.display()))
    }

    fn draft(&self) -> Result<NamedTempFile> {
        let directory = self.0.parent().context("it is in no directory")?;
        let as_usual = Permissions::from_mode(0o666);
        let draft = Builder::new().permissions(as_usual).tempfile_in(directory);
        draft.with_context(|| format!("cannot create a file in {}", directory.display()))
    }

    pub fn replace(&self, text: &str) -> Result<()> {
        let write = || -> Result<()> {
            let mut draft = self.draft()?;
            draft.write_all(text.as_bytes())?;
            if let Ok(old) = fs::metadata(&self.0) {
                draft.as_file().set_permissions(old.permissions())?;
            }
            draft.as_file().sync_all()?;
            draft.persist(&self.0)?;
            Ok(())
        };
        write().with_context(|| format!("cannot write {}", self.0.display()))
    }
}
