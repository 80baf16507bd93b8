//! The formats for people, for scripts written for `ompi_info`, and for a new parameter file.

use std::io::{Result, Write};

use crate::cli::Options;
use crate::report::{ComponentFact, ParameterFact, Report, VariableFact};

const LABEL_WIDTH: usize = 24;
const PAGE_WIDTH: usize = 100;

pub fn pretty(out: &mut impl Write, report: &Report, options: &Options) -> Result<()> {
    let mut line = |label: &str, text: &str| match label {
        "" => writeln!(out, "{:LABEL_WIDTH$}  {text}", ""),
        _ => writeln!(out, "{label:>LABEL_WIDTH$}: {text}"),
    };
    if options.all || options.shows_summary() {
        line("oxshmem", report.version)?;
        line("commit", report.commit)?;
        line("build", report.build)?;
        line("OpenSHMEM", "1.6")?;
    }
    for path in &report.paths {
        line(path.name, &path.path)?;
    }
    for component in &report.components {
        line(
            &format!("MCA {}", component.framework),
            &headline(component),
        )?;
        if let (Some(outcome), Some(reason)) = (&component.outcome, &component.reason) {
            line("", &format!("{outcome}: {reason}"))?;
        } else if !component.help.is_empty() {
            line("", component.help)?;
        }
        for (ordinal, name) in component.devices.iter().enumerate() {
            line("", &format!("device {ordinal}: {name}"))?;
        }
        component.notes.iter().try_for_each(|note| line("", note))?;
    }
    for VariableFact {
        name,
        value,
        source,
    } in &report.variables
    {
        line("Variable", &format!("{name}={value:?}, from {source}"))?;
    }
    let has_plugins = report.components.iter().any(|it| it.file.is_some());
    if options.shows_summary() && !options.selected_only && !has_plugins {
        line(
            "Plugins",
            "none, so jobs are limited to one node and host memory",
        )?;
        line(
            "",
            "`cargo install` brings none; set OXSHMEM_PREFIX to an installation that has them",
        )?;
    }
    for skipped in &report.skipped {
        line("Skipped", &format!("{}: {}", skipped.file, skipped.reason))?;
    }
    for parameter in &report.parameters {
        let ParameterFact {
            name,
            value,
            source,
            level,
            kind,
            ..
        } = parameter;
        let audience = ["user", "tuner", "dev"][usize::from(level - 1) / 3];
        let depth = ["basic", "detail", "all"][usize::from(level - 1) % 3];
        line(
            &format!("MCA {} {}", parameter.framework, parameter.component),
            &format!(
                "parameter \"{name}\" (current value: {value:?}, data source: {source}, \
                 level: {level} {audience}/{depth}, type: {kind})"
            ),
        )?;
        for text in textwrap::wrap(&description(parameter), PAGE_WIDTH - LABEL_WIDTH - 2) {
            line("", &text)?;
        }
    }
    Ok(())
}

fn headline(component: &ComponentFact) -> String {
    let ComponentFact {
        name,
        version,
        priority,
        ..
    } = component;
    let file = component.file.as_deref().unwrap_or("built in");
    format!("{name} (v{version}, priority {priority}, {file})")
}

fn description(parameter: &ParameterFact) -> String {
    let ParameterFact {
        help,
        expects,
        default,
        ..
    } = parameter;
    let mut text = format!("{help}\nTakes {expects}. Default: {default:?}.");
    if parameter.must_agree {
        text += " All PEs must have the same value.";
    }
    for (label, names) in [
        ("Synonyms", &parameter.synonyms),
        ("Deprecated names", &parameter.deprecated_names),
    ] {
        if !names.is_empty() {
            text += &format!(" {label}: {}.", names.join(", "));
        }
    }
    text
}

pub fn parsable(out: &mut impl Write, report: &Report, options: &Options) -> Result<()> {
    // As in `ompi_info`, a value with a colon is quoted. A line break must not start a new fact.
    let mut fact = |key: String, value: &str| match value.contains([':', '"', '\n', '\r']) {
        true => writeln!(out, "{key}:{value:?}"),
        false => writeln!(out, "{key}:{value}"),
    };
    if options.all || options.shows_summary() {
        fact("oxshmem:version:full".into(), report.version)?;
        fact("oxshmem:version:repo".into(), report.commit)?;
        fact("oxshmem:build".into(), report.build)?;
    }
    for variable in &report.variables {
        fact(format!("env:{}", variable.name), &variable.value)?;
    }
    for path in &report.paths {
        fact(format!("path:{}", path.name), &path.path)?;
    }
    for component in &report.components {
        let key = |field| format!("mca:{}:{}:{field}", component.framework, component.name);
        fact(key("version"), &format!("component:{}", component.version))?;
        for (field, value) in [
            ("file", &component.file),
            ("outcome", &component.outcome),
            ("reason", &component.reason),
        ] {
            value.iter().try_for_each(|value| fact(key(field), value))?;
        }
        for (ordinal, name) in component.devices.iter().enumerate() {
            fact(format!("{}:{ordinal}", key("device")), name)?;
        }
        component
            .notes
            .iter()
            .try_for_each(|note| fact(key("note"), note))?;
    }
    for skipped in &report.skipped {
        fact("skipped:file".into(), &skipped.file)?;
        fact("skipped:reason".into(), &skipped.reason)?;
    }
    for parameter in &report.parameters {
        let ParameterFact {
            framework,
            component,
            name,
            ..
        } = parameter;
        let key = |field: &str| format!("mca:{framework}:{component}:param:{name}:{field}");
        fact(key("value"), &parameter.value)?;
        fact(key("source"), &parameter.source)?;
        fact(key("default"), &parameter.default)?;
        fact(key("level"), &parameter.level.to_string())?;
        fact(key("help"), parameter.help)?;
        for (number, word) in parameter.choices.iter().enumerate() {
            fact(key(&format!("enumerator:value:{number}")), word)?;
        }
        fact(key("type"), parameter.kind)?;
        fact(key("must_agree"), &parameter.must_agree.to_string())?;
        for synonym in parameter.synonyms.iter().chain(&parameter.deprecated_names) {
            fact(key("synonym:name"), synonym)?;
        }
    }
    Ok(())
}

/// Full names and quoted values, which both file formats read.
pub fn template(out: &mut impl Write, report: &Report) -> Result<()> {
    writeln!(
        out,
        "# Parameters of oxshmem {}, with their defaults. To change one, remove its #.\n\
         # Save this as ~/.oxshmem/mca-params.toml or PREFIX/etc/oxshmem/mca-params.toml.",
        report.version
    )?;
    let comment = textwrap::Options::new(PAGE_WIDTH)
        .initial_indent("# ")
        .subsequent_indent("# ");
    for parameter in &report.parameters {
        writeln!(
            out,
            "\n{}",
            textwrap::fill(&description(parameter), &comment)
        )?;
        writeln!(out, "#{}", assignment(&parameter.name, &parameter.default))?;
    }
    Ok(())
}

pub fn assignment(name: &str, value: &str) -> String {
    // A JSON string is a TOML string too.
    format!("{name} = {}", serde_json::Value::from(value))
}
