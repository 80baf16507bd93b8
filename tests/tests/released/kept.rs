//! What users made with the first release: parameter files, a script, a trace.

use std::fs;

use oxshmem_tests::{Process, Shell};
use serde_json::Value;

use crate::tools::parse;
use crate::{built, released};

#[test]
fn the_parameter_files_mean_the_same() {
    let expected = fs::read_to_string(released("parameters.expected")).unwrap();
    for file in ["parameters.toml", "parameters.conf"] {
        let oshinfo = |arguments: &str| {
            let process = Process::new(built("oshinfo")).args(arguments.split(' '));
            process.args([released(file)]).run().assert_success()
        };
        // It fails on a name that is not known.
        oshinfo("--check");
        let report = parse(&oshinfo("--all --json --tune").stdout);
        let parameters = report["parameters"].as_array().unwrap();
        for (name, value) in expected.lines().map(|it| it.split_once(" = ").unwrap()) {
            let is_it = |parameter: &&Value| {
                let mut former = parameter["deprecated_names"].as_array().unwrap().iter();
                parameter["name"] == name || former.any(|it| it == name)
            };
            let parameter = parameters.iter().find(is_it).expect(name);
            assert_eq!(parameter["value"], value, "{name} in {file}");
            assert_ne!(parameter["source"], "default", "{name} in {file}");
        }
    }
}

#[test]
fn the_script_runs() {
    let shell = Shell::default();
    let script = shell.script(r#"PATH=$BIN:$PATH sh -x "$CHECKOUT/tests/released/script.sh""#);
    let script = script.env("BIN", built("oshrun").with_file_name(""));
    script.run().assert_success();
}

/// Later releases may add fields.
#[track_caller]
fn assert_has(current: &Value, kept: &Value, path: &str) {
    match kept {
        Value::Object(fields) => {
            for (name, field) in fields.iter().filter(|it| it.0 != "version") {
                assert_has(&current[name], field, &format!("{path}.{name}"));
            }
        }
        Value::Array(items) => {
            let count = current.as_array().map(Vec::len);
            assert_eq!(count, Some(items.len()), "the length of {path}");
            for (index, item) in items.iter().enumerate() {
                assert_has(&current[index], item, &format!("{path}[{index}]"));
            }
        }
        _ => assert_eq!(current, kept, "{path}"),
    }
}

#[test]
fn the_parts_of_the_trace_give_its_timeline() {
    let shell = Shell::default();
    let script = shell.script(r#"tar -xf "$PARTS" && "$OSHTRACE" trace.json"#);
    let script = script.env("PARTS", released("trace.json.parts.tar.gz"));
    let script = script.env("OSHTRACE", built("oshtrace"));
    script.run().assert_success();
    let kept = parse(&fs::read_to_string(released("trace.json")).unwrap());
    assert_has(&parse(&shell.read("trace.json")), &kept, "trace");
    assert!(shell.read("trace.html").contains("shmem_long_put"));
}
