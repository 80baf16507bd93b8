//! What the commands share: [`parse`], and with it `COMMAND --generate FORMAT`, which makes a man
//! page or a shell's completions from the command's options.

mod options;

use std::io::{self, Write};
use std::path::Path;
use std::{env, process};

use clap::{Command, CommandFactory};
use clap_complete::Shell;
use clap_mangen::Man;

pub use crate::options::{is_option, parse, parse_from};

/// Prints and exits if the first argument is `--generate`.
fn print_if_asked<Options: CommandFactory>() {
    let mut arguments = env::args_os();
    let program = arguments.next().unwrap_or_default();
    if arguments.next().is_none_or(|first| first != "--generate") {
        return;
    }
    // Debian's package has `oshrun` under a second name, and a shell completes by name.
    let name = Path::new(&program).file_name().unwrap_or_default();
    let name = &*name.to_string_lossy().into_owned().leak();
    let format = arguments.next().unwrap_or_default();
    if let Err(error) = print(Options::command().name(name), &format.to_string_lossy()) {
        eprintln!("{name}: {error}");
        process::exit(1);
    }
    process::exit(0);
}

fn print(mut command: Command, format: &str) -> io::Result<()> {
    let mut text = Vec::new();
    if format == "man" {
        let source = concat!("oxshmem ", env!("CARGO_PKG_VERSION"));
        Man::new(command).source(source).render(&mut text)?;
    } else {
        let unknown = |_| io::Error::other("--generate takes man, bash, zsh or fish");
        let shell: Shell = format.parse().map_err(unknown)?;
        let name = command.get_name().to_owned();
        clap_complete::generate(shell, &mut command, name, &mut text);
    }
    io::stdout().write_all(&text)
}
