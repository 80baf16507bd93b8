//! Open MPI's file format: `name = value` and `--mca name value` lines.

use crate::Error;
use crate::error::excerpt;
use crate::file::Contents;

const FORMS: &str = "expected `name = value` or `--mca name value`";

pub(crate) fn parse(text: &str, contents: &mut Contents) -> Result<(), Error> {
    for (line, number) in text.lines().map(str::trim).zip(1..) {
        if line.starts_with('-') {
            options(line, number, contents)?;
        } else if !is_blank(line) {
            let (name, value) = assignment(line).map_err(|why| contents.malformed(number, why))?;
            contents.set(number, name, value)?;
        }
    }
    Ok(())
}

fn is_blank(text: &str) -> bool {
    text.is_empty() || text.starts_with('#') || text.starts_with("//")
}

fn assignment(line: &str) -> Result<(&str, &str), String> {
    if line.starts_with('[') {
        return Err(format!(
            "{FORMS}; a file with [tables] needs a name that ends in .toml"
        ));
    }
    let is_name = |name: &str| {
        let allowed = |c: char| c.is_ascii_alphanumeric() || "_-.".contains(c);
        !name.is_empty() && name.chars().all(allowed)
    };
    let (name, value) = line
        .split_once('=')
        .map(|(name, value)| (name.trim_end(), value))
        .filter(|(name, _)| is_name(name))
        .ok_or_else(|| format!("{FORMS}, not {:?}", excerpt(line)))?;
    let value = unquote(value).map_err(|why| format!("the value of {} {why}", excerpt(name)))?;
    Ok((name, value))
}

/// A value without its quotes and trailing comment.
fn unquote(text: &str) -> Result<&str, &'static str> {
    let trimmed = text.trim_start();
    match trimmed.chars().next() {
        Some(quote @ ('"' | '\'')) => match trimmed[1..].split_once(quote) {
            Some((value, rest)) if is_blank(rest.trim_start()) => Ok(value),
            Some(_) => Err("goes on after its closing quote; quote the whole value"),
            None => Err("has no closing quote"),
        },
        Some('“' | '”' | '‘' | '’') => Err("has typographic quotes; use \" or '"),
        _ => {
            // As in a shell, a `#` inside a word is part of it.
            let mut marks = text.match_indices('#').map(|(at, _)| at);
            let comment = marks.find(|&at| text[..at].ends_with(char::is_whitespace));
            Ok(text[..comment.unwrap_or(text.len())].trim())
        }
    }
}

/// A line of command-line options, split as a shell would.
fn options(line: &str, number: usize, contents: &mut Contents) -> Result<(), Error> {
    let words = shlex::split(line.trim_end_matches('\\'))
        .ok_or_else(|| contents.malformed(number, "a quote is not closed"))?;
    let words: Vec<&str> = words.iter().map(String::as_str).collect();
    let mut words = words.as_slice();
    loop {
        words = match words {
            [] => return Ok(()),
            ["--mca" | "-mca", name, value, rest @ ..] if !matches!(*value, "--mca" | "-mca") => {
                contents.set(number, name, value)?;
                rest
            }
            ["-x", variable, rest @ ..] => {
                let (source, variable) = (contents.source(number), excerpt(variable));
                contents.warnings.push(format!(
                    "{source}: -x {variable:?} is ignored in a file; give it to the launcher, or write env_NAME = VALUE"
                ));
                rest
            }
            rest => {
                let problem = format!("{FORMS}, not {:?}", excerpt(&rest.join(" ")));
                return Err(contents.malformed(number, problem));
            }
        };
    }
}
