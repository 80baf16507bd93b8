//! A part's `copyright` file: its terms, and the notices of the crates that are compiled into it.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::Path;

use anyhow::Result;

use crate::parts::Part;
use crate::tree::{names_in, read};
use crate::workspace::Workspace;

const OURS: &str = "\
oxshmem's own code is Copyright (c) The oxshmem developers, under the Apache License 2.0 or the MIT
licence, at your choice. Its declarations for hwloc, PMIx, UCC and UCX (BSD-3-Clause), for libfabric
and libibverbs (under their BSD option) and for Level Zero (MIT) were generated from their headers;
those libraries are opened at run time and not included.

It is compiled together with Rust's standard library (Apache-2.0 OR MIT), and with these crates,
whose unmodified sources are at https://crates.io:
";

pub fn of(part: &Part, workspace: &Workspace) -> Result<String> {
    let crates = workspace.linked_into(part.crates)?;
    let mut page = format!("{}: {}\n\n", part.name, part.summary);
    // Many crates carry the same text.
    let mut texts = BTreeMap::<_, Vec<_>>::new();
    let mut quote = |owner: &str, directory: &Path, file: &str| -> Result<()> {
        let text = String::from_utf8_lossy(&read(&directory.join(file))?).into_owned();
        let owners = texts.entry(text).or_default();
        owners.push(format!("{owner}/{file}"));
        Ok(())
    };

    writeln!(page, "{OURS}")?;
    for it in &crates {
        writeln!(page, "  {} {}: {}", it.name, it.version, it.licence)?;
    }
    let others = crates.iter().map(|it| (&*it.name, &*it.directory));
    for (owner, directory) in others.chain([("oxshmem", Path::new("."))]) {
        for file in names_in(directory)? {
            let file = file.to_string_lossy();
            if is_notice(&file) && directory.join(&*file).is_file() {
                quote(owner, directory, &file)?;
            }
        }
    }
    for (text, owners) in texts {
        let (rule, owners) = ("=".repeat(80), owners.join("\n"));
        write!(page, "\n{rule}\n{owners}\n{rule}\n{text}")?;
    }
    Ok(page)
}

fn is_notice(file: &str) -> bool {
    let starts = ["LICEN", "COPYING", "COPYRIGHT", "NOTICE"];
    starts.iter().any(|it| file.to_uppercase().starts_with(it))
}
