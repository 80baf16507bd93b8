//! TOML files. A name is the keys that lead to a value, joined by underscores.

use toml::de::{DeTable, DeValue};

use crate::error::excerpt;
use crate::file::Contents;
use crate::{Error, MAX_NESTING, Source};

pub(crate) fn parse(text: &str, contents: &mut Contents) -> Result<(), Error> {
    let lines = Lines(text.match_indices('\n').map(|(at, _)| at).collect());
    let table = DeTable::parse(text).map_err(|error| {
        let line = lines.at(error.span().map_or(0, |span| span.start));
        let shown = excerpt(text.lines().nth(line - 1).unwrap_or_default().trim());
        let problem = format!("invalid TOML in {shown:?}: {}", error.message());
        contents.malformed(line, problem)
    })?;
    flatten(table.get_ref(), &mut Vec::new(), &lines, contents)?;
    // Tables come sorted by key, but the last line to set a parameter must win.
    contents
        .settings
        .sort_by_key(|setting| match setting.source {
            Source::File { line, .. } => line,
            _ => 0,
        });
    Ok(())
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
