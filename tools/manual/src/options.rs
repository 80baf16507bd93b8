//! Parses a command line on which long options may have one dash, as in Open MPI's commands.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use clap::error::{ContextKind, ErrorKind};
use clap::{Arg, ArgAction, Command, Parser};

/// Parses this process's arguments, and exits if they are wrong or ask for help or the manual.
pub fn parse<Options: Parser>() -> Options {
    parse_from(env::args_os().collect())
}

/// Whether `word` names one of the command's options, with one dash or two.
pub fn is_option(command: &Command, word: &OsStr) -> bool {
    let word = word.to_string_lossy();
    let name = word
        .trim_start_matches('-')
        .split('=')
        .next()
        .unwrap_or_default();
    word.starts_with('-') && find(command, name).is_some()
}

fn find<'a>(command: &'a Command, name: &str) -> Option<&'a Arg> {
    command.get_arguments().find(|option| {
        option.get_long() == Some(name)
            || option.get_all_aliases().is_some_and(|a| a.contains(&name))
            || option.get_short().is_some_and(|c| name.chars().eq([c]))
    })
}

/// The same for these arguments, of which the first is the command's name.
pub fn parse_from<Options: Parser>(arguments: Vec<OsString>) -> Options {
    crate::print_if_asked::<Options>();
    let mut parser = Options::command();
    parser.build();
    let matches = match with_two_dashes(&parser, arguments.into_iter()) {
        Ok(arguments) => parser.try_get_matches_from(arguments),
        Err(unknown) => {
            let message = format!("unexpected argument '{unknown}' found");
            Err(parser.error(ErrorKind::UnknownArgument, message))
        }
    };
    let options = matches.and_then(|matches| Options::from_arg_matches(&matches));
    options.unwrap_or_else(|mut error| {
        // Its tip would have an unknown option taken for a program or a file.
        error.remove(ContextKind::Suggested);
        error.exit()
    })
}

/// Turns `-np` into `--np`, leaving options' values and a program's arguments alone. The error is
/// a word that clap would take apart, and so read `-hosts` as `-h`.
fn with_two_dashes(
    parser: &Command,
    mut arguments: impl Iterator<Item = OsString>,
) -> Result<Vec<OsString>, String> {
    let runs_a_program = parser.get_positionals().any(Arg::is_trailing_var_arg_set);
    let mut result = Vec::from_iter(arguments.next());
    while let Some(argument) = arguments.next() {
        let text = argument.to_string_lossy().into_owned();
        if !text.starts_with('-') || text == "--" {
            result.push(argument);
            match runs_a_program || text == "--" {
                true => break,
                false => continue,
            }
        }
        let word = text.trim_start_matches('-');
        let (name, attached) = word
            .split_once('=')
            .map_or((word, 0), |(name, _)| (name, 1));
        let option = find(parser, name);
        let mut spelling = OsString::new();
        match option {
            _ if text.starts_with("--") => {}
            Some(_) if name.len() > 1 => spelling.push("-"),
            None if !are_short_options(parser, word) => return Err(text),
            _ => {}
        }
        spelling.push(argument);
        result.push(spelling);
        let values = option
            .and_then(Arg::get_num_args)
            .map_or(0, |n| n.min_values());
        let names = option.and_then(Arg::get_value_names).unwrap_or_default();
        // Hydra also takes a variable and its value as one word.
        if names == ["VAR", "VALUE"]
            && attached == 0
            && let Some(first) = arguments.next()
        {
            let parts = first.as_bytes().splitn(2, |byte| *byte == b'=');
            let parts = parts.map(|part| OsStr::from_bytes(part).into());
            result.extend(parts.chain(arguments.by_ref()).take(2));
            continue;
        }
        result.extend(arguments.by_ref().take(values.saturating_sub(attached)));
    }
    result.extend(arguments);
    Ok(result)
}

/// Whether `letters` are flags, as in `-as`, and perhaps an option with its value, as in `-n4`.
fn are_short_options(parser: &Command, letters: &str) -> bool {
    let mut rest = letters.chars();
    let Some(letter) = rest.next() else {
        return true;
    };
    let rest = rest.as_str();
    match parser
        .get_arguments()
        .find(|it| it.get_short() == Some(letter))
    {
        Some(option) if option.get_action().takes_values() => is_value(option, rest),
        Some(flag) => {
            matches!(flag.get_action(), ArgAction::SetTrue) && are_short_options(parser, rest)
        }
        None => false,
    }
}

/// Other launchers have `-nolocal` and `-xterm`, so after a small letter a word in small letters is
/// the rest of a name. `-Hnode` and `-xhttp_proxy` are values.
fn is_value(option: &Arg, text: &str) -> bool {
    let is_name = !text.is_empty() && text.chars().all(|it| it.is_ascii_lowercase() || it == '-');
    !is_name || option.get_short().is_some_and(char::is_uppercase) || env::var_os(text).is_some()
}
