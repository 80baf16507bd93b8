//! The parameters, the commands' options, and the fields of what they write as JSON.

use oxshmem_tests::{Process, Program, Shell};
use serde_json::Value;

use crate::built;
use crate::list::{Facts, assert_as_listed};

fn output_of(tool: &str, arguments: &str) -> String {
    let process = Process::new(built(tool)).args(arguments.split(' '));
    process.run().assert_success().stdout
}

pub fn parse(json: &str) -> Value {
    serde_json::from_str(json).unwrap_or_else(|error| panic!("{error}: {json}"))
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().expect("a list").iter()
}

#[test]
fn parameters() {
    let report = parse(&output_of("oshinfo", "--all --json"));
    let mut facts = Facts::new();
    for parameter in items(&report["parameters"]) {
        let text = |field| parameter[field].as_str().unwrap();
        // One line for each word, so that another is an addition.
        let takes = match text("type") {
            "enum" => Vec::from_iter(items(&parameter["choices"]).map(Value::to_string)),
            "int" => vec![text("expects").into()],
            name => vec![name.into()],
        };
        // So a parameter may be renamed, as long as the old name sets it.
        let others = items(&parameter["synonyms"]).chain(items(&parameter["deprecated_names"]));
        for name in others.map(|it| it.as_str().unwrap()).chain([text("name")]) {
            facts.extend(takes.iter().map(|value| format!("{name}: {value}")));
        }
    }
    assert_as_listed("parameters", &facts);
}

#[test]
fn options() {
    let mut facts = Facts::new();
    for tool in ["oshrun", "oshinfo", "oshtrace", "oshbench"] {
        let help = output_of(tool, "-h");
        // An option is `-n, --np <N>  Help [possible values: a, b]`, maybe on several lines.
        for option in help.replace("\n          ", "  ").lines().map(str::trim) {
            let usage = option.split("  ").next().unwrap_or_default();
            let (names, values): (Vec<_>, Vec<_>) =
                usage.split(' ').partition(|word| word.starts_with('-'));
            let values = values.iter().map(|it| match it.starts_with('[') {
                true => " [VALUE]",
                false => " VALUE",
            });
            let values = String::from_iter(values);
            let choices = option.split("[possible values: ").skip(1);
            let choices = choices.flat_map(|it| it.trim_end_matches(']').split(", "));
            for name in names.iter().filter(|_| usage.starts_with('-')) {
                let name = name.trim_end_matches(',');
                facts.insert(format!("{tool} {name}{values}"));
                facts.extend(choices.clone().map(|it| format!("{tool} {name} {it}")));
            }
        }
    }
    assert_as_listed("options", &facts);
}

/// A field that is null here is listed with no type.
fn add_fields(path: &str, value: &Value, facts: &mut Facts) {
    let kind = match value {
        Value::Null => "",
        Value::Bool(_) => ": boolean",
        Value::Number(number) if path.ends_with(".format") => &format!(" = {number}"),
        Value::Number(_) => ": number",
        Value::String(_) => ": string",
        Value::Array(items) => {
            for item in items {
                add_fields(&format!("{path}[]"), item, facts);
            }
            ": list"
        }
        Value::Object(fields) => {
            for (name, field) in fields {
                add_fields(&format!("{path}.{name}"), field, facts);
            }
            ""
        }
    };
    facts.extend([path.to_owned(), format!("{path}{kind}")]);
}

#[test]
fn json_fields() {
    let shell = Shell::default();
    let script = r#"
        mkdir plugins && touch plugins/empty.so
        "$BIN/oshinfo" --all --json --mca mca_base_component_path plugins >oshinfo
        "$BIN/oshinfo" --explain --json --mca mca_base_component_path plugins >oshinfo.explain
        "$BIN/oshbench" --rounds 1 --slice 1 --timeout 60 --json oshbench barrier
        "$BIN/oshrun" -n 2 --mca shmem_trace trace "$PROGRAM"
    "#;
    let bin = built("oshrun").with_file_name("");
    let program = Program::at(crate::released("program.c")).build();
    let process = shell.script(script).env("BIN", bin).env("PROGRAM", program);
    process.run().assert_success();

    let mut facts = Facts::new();
    for file in ["oshinfo", "oshinfo.explain", "oshbench", "trace"] {
        let format = file.trim_end_matches(".explain");
        add_fields(format, &parse(&shell.read(file)), &mut facts);
    }
    // Whether calls come close enough to be a burst is chance. The kept trace has one.
    facts.retain(|fact| !fact.starts_with("trace.traceEvents[].args.calls"));
    assert_as_listed("json", &facts);
}
