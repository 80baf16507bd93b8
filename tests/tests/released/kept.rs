//! What users made with the first release: a plugin, parameter files, a script, a trace.

use std::fs;
use std::sync::Arc;

use oxshmem_framework::conformance::Kit;
use oxshmem_framework::{Extension, Launch, Registry, Spml, Standalone, Traffic};
use oxshmem_tests::{Installation, Process, Shell, target_directory};
use serde_json::Value;

use crate::tools::parse;
use crate::{built, released};

#[test]
fn the_plugin_loads_conforms_and_carries_a_job() {
    // Beside the example plugin, whose compiled dependencies it can share.
    let target = target_directory().join("example-plugin");
    let script = r#"cd tests/released/plugin && cargo build --locked --target-dir "$TARGET""#;
    let shell = Shell::default();
    let build = shell.script_with_cargo(script).env("TARGET", &target);
    build.run().assert_success();
    let file = target.join("debug/libkept_plugin.so");
    built("oshrun");
    let site = Installation::default().with("lib/oxshmem/kept.so", fs::read(&file).unwrap());

    let options = "--mca spml kept --mca spml_base_verbose 1 --mca spml_kept_size 2K";
    let outcome = site.job(options).run();
    assert!(outcome.stderr.contains("carried a put"), "{outcome}");
    outcome.assert_success_saying(&["PE 2: spml kept: 2 of 3, with size 2K"]);
    let refusing = site.job("--mca spml kept --mca spml_kept_size 0").run();
    refusing.assert_failure_saying(&["kept declined", "its size is 0"]);
    let kit = Kit::<dyn Spml>::in_plugin(&file, "kept");
    kit.run().assert_passed();

    // It knows no extension, as it will know none of those that are yet to come.
    let launch = Launch {
        mca: vec![("mca_base_param_files".into(), "none".into())],
        prefix: Some(fs::canonicalize(site.path(".")).unwrap()),
        ..Launch::default()
    };
    let registry = Registry::discover(&launch, &[], &[]).unwrap();
    let spml = registry.query::<dyn Spml>("kept", Arc::new(Standalone::default()));
    assert!(spml.unwrap().extension(Traffic::ID).unwrap().is_none());
}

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
