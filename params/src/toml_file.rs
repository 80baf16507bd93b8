//! TOML files. A name is the keys that lead to a value, joined by underscores.
//! What is under `[hosts.PATTERN]` is for the hosts that match.

use glob::Pattern;
use toml::de::{DeTable, DeValue};

use crate::error::excerpt;
use crate::file::Contents;
use crate::source::Setting;
use crate::{Error, MAX_NESTING, Source};

const HOSTS: &str = "hosts";

pub(crate) fn parse(text: &str, host: &str, contents: &mut Contents) -> Result<(), Error> {
    let lines = Lines(text.match_indices('\n').map(|(at, _)| at).collect());
    let mut table = DeTable::parse(text).map_err(|error| {
        let line = lines.at(error.span().map_or(0, |span| span.start));
        let shown = excerpt(text.lines().nth(line - 1).unwrap_or_default().trim());
        let problem = format!("invalid TOML in {shown:?}: {}", error.message());
        contents.malformed(line, problem)
    })?;
    let hosts = table.get_mut().remove(HOSTS);
    flatten(table.get_ref(), &mut Vec::new(), &lines, contents)?;
    sort(&mut contents.settings);
    let common = contents.settings.len();
    if let Some(hosts) = hosts {
        sections(
            hosts.get_ref(),
            lines.at(hosts.span().start),
            host,
            &lines,
            contents,
        )?;
    }
    sort(&mut contents.settings[common..]);
    Ok(())
}

/// Tables come sorted by key, but the last line to set a parameter must win.
fn sort(settings: &mut [Setting]) {
    settings.sort_by_key(|setting| match setting.source {
        Source::File { line, .. } => line,
        _ => 0,
    });
}

fn sections(
    hosts: &DeValue<'_>,
    line: usize,
    host: &str,
    lines: &Lines,
    contents: &mut Contents,
) -> Result<(), Error> {
    const FORM: &str = r#"settings for some hosts go under a pattern, as in [hosts."gpu*"]"#;
    let DeValue::Table(hosts) = hosts else {
        return Err(contents.malformed(line, FORM));
    };
    for (pattern, section) in hosts {
        let (line, before) = (lines.at(pattern.span().start), contents.settings.len());
        let DeValue::Table(section) = section.get_ref() else {
            return Err(contents.malformed(line, FORM));
        };
        let is_ours =
            matches(pattern.get_ref(), host).map_err(|why| contents.malformed(line, why))?;
        flatten(section, &mut Vec::new(), lines, contents)?;
        if !is_ours {
            contents.elsewhere.extend(contents.settings.drain(before..));
        }
    }
    Ok(())
}

/// With or without the host's domain, and in any case.
fn matches(patterns: &str, host: &str) -> Result<bool, String> {
    let wrong = |why: &str| format!("the host pattern {:?} {why}", excerpt(patterns));
    // To Slurm `[01-16]` is sixteen numbers, and to a shell it is one digit.
    let mut classes = patterns
        .split('[')
        .skip(1)
        .filter_map(|it| it.split(']').next());
    let is_numbers = |class: &str| {
        class.contains(',')
            || class.split('-').any(|it| {
                it.len() > 1 && class.contains('-') && it.bytes().all(|b| b.is_ascii_digit())
            })
    };
    if classes.any(is_numbers) {
        return Err(wrong(
            "has a list of numbers, but [] matches one character; write node0[1-9],node1[0-6]",
        ));
    }
    let host = host.to_lowercase();
    let names = [&*host, host.split('.').next().unwrap_or_default()];
    patterns.split(',').try_fold(false, |found, pattern| {
        let pattern = Pattern::new(&pattern.trim().to_lowercase())
            .map_err(|error| wrong(&format!("is wrong: {}", error.msg)))?;
        Ok(found || names.iter().any(|name| pattern.matches(name)))
    })
}

/// The offsets of a text's line ends.
struct Lines(Vec<usize>);

impl Lines {
    fn at(&self, offset: usize) -> usize {
        self.0.partition_point(|&end| end < offset) + 1
    }
}

fn flatten<'a>(
    table: &'a DeTable<'_>,
    keys: &mut Vec<&'a str>,
    lines: &Lines,
    contents: &mut Contents,
) -> Result<(), Error> {
    for (key, value) in table {
        let line = lines.at(key.span().start);
        keys.push(key.get_ref());
        if keys.len() > MAX_NESTING {
            let problem = format!("tables nest deeper than the limit of {MAX_NESTING}");
            return Err(contents.malformed(line, problem));
        }
        if let DeValue::Table(inner) = value.get_ref() {
            flatten(inner, keys, lines, contents)?;
        } else {
            let name = keys.join("_");
            let text = text_of(value.get_ref()).ok_or_else(|| {
                let expected = "a string, number or boolean, or an array of them without commas";
                contents.malformed(line, format!("{} must be {expected}", excerpt(&name)))
            })?;
            contents.set(line, &name, &text)?;
        }
        keys.pop();
    }
    Ok(())
}

/// A value as the other sources would spell it.
fn text_of(value: &DeValue<'_>) -> Option<String> {
    let DeValue::Array(items) = value else {
        return scalar(value);
    };
    let items = items.iter().map(|item| scalar(item.get_ref()));
    let items = items.map(|item| item.filter(|text| !text.contains(',')));
    Some(items.collect::<Option<Vec<_>>>()?.join(","))
}

fn scalar(value: &DeValue<'_>) -> Option<String> {
    match value {
        DeValue::String(text) => Some(text.to_string()),
        DeValue::Integer(number) => Some(
            i128::from_str_radix(number.as_str(), number.radix())
                .map_or_else(|_| number.to_string(), |number| number.to_string()),
        ),
        DeValue::Float(number) => Some(number.to_string()),
        DeValue::Boolean(truth) => Some(truth.to_string()),
        DeValue::Datetime(_) | DeValue::Array(_) | DeValue::Table(_) => None,
    }
}
