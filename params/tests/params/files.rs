use std::path::Path;
use std::process::Command;
use std::time::Duration;

use oxshmem_params::{MAX_FILE_BYTES, MAX_NESTING};
use proptest::prelude::*;

use crate::{Mode, Site, seeded};

#[test]
fn every_format_gives_the_same_values() {
    let files = [
        (
            "a.conf",
            "\u{feff}# site\r\n\r\nnet_depth=7 # why\r\n\tNET_FAST = YES\r\nnet_chunk = '2 kb'\r\n\
             // old\r\nnet_patience = 3MS\r\nnet_mode = On\r\nnet_devices = a, b\r\nnet_log = /x#1",
        ),
        (
            "tune",
            "--mca net_depth 7 -mca net_fast 1 \\\n--mca net_chunk 2K # why\n--mca net_mode on\n\
             --mca net_patience 3ms\n--mca net_devices \"a, b\"\n--mca net_log /x#1\n",
        ),
        (
            "a.TOML",
            "net_depth = 0x7\r\nnet.fast = true\r\nnet.chunk = 2_048\r\nnet_patience = '3ms'\r\n\
             net_mode = true\r\nnet_devices = [\r\n 'a',\r\n 'b']\r\nnet_log = '/x#1' # why",
        ),
    ];
    for (name, text) in files {
        let site = Site::with_tune_file(name, text);
        let net = site.net();
        let numbers = (net.depth.get(), net.chunk.get(), net.patience);
        assert_eq!(numbers, (7, 2048, Duration::from_millis(3)), "{name}");
        assert_eq!((net.fast, net.mode), (true, Mode::On), "{name}");
        assert_eq!(net.devices, ["a", "b"], "{name}");
        assert_eq!(net.log, Path::new("/x#1"), "{name}");
        assert_eq!(site.warnings(), [""; 0], "{name}");
    }
}

#[test]
fn a_mistake_is_named_with_its_line() {
    let cases = [
        (
            "a.conf",
            "net_depth = 0",
            "net_depth is \"0\", but must be an integer from 1 to 4096",
        ),
        ("a.conf", "net_depth 5", "expected `name = value`"),
        ("a.conf", "net_log = \"x", "net_log has no closing quote"),
        ("a.conf", "net_log = “x”", "typographic"),
        ("a.conf", "[net]", ".toml"),
        ("a.conf", "--mca net_depth", "--mca net_depth"),
        ("a.conf", "--mca net_log --mca net_depth 5", "--mca net_log"),
        ("a.toml", "net_chunk = 2K", "net_chunk = 2K"),
        ("a.toml", "net.mode = 'fast'", "one of auto, on, off"),
        ("a.toml", "net_devices = [['a']]", "net_devices must be"),
    ];
    for (name, line, words) in cases {
        let site = Site::with_tune_file(name, format!("# first\n\n{line}\n"));
        site.assert_refused(&[&format!("{name}:3"), words]);
    }
}

#[test]
fn stray_bytes_matter_only_in_values() {
    let site = Site::with_tune_file("a.conf", b"# caf\xe9\nnet_depth = 3");
    assert_eq!(site.net().depth.get(), 3);
    Site::with_tune_file("a.conf", b"net_log = caf\xe9").assert_refused(&["a.conf:1", "UTF-8"]);
    Site::with_tune_file("a.conf", b"\xff\xfea\0=\0").assert_refused(&["a.conf", "UTF-16"]);
}

#[test]
fn a_tune_file_must_exist_and_be_no_pipe() {
    let mut site = Site::new();
    let path = site.root.path().join("named.conf");
    site.sources.tune.push(path.clone());
    site.assert_refused(&["named.conf", "No such file"]);
    assert!(Command::new("mkfifo").arg(path).status().unwrap().success());
    site.assert_refused(&["named.conf", "pipe"]);
}

#[test]
fn limits_are_exact() {
    let comment = |len| Site::with_tune_file("a.conf", "#".repeat(len));
    assert!(comment(MAX_FILE_BYTES as usize).load().is_ok());
    comment(MAX_FILE_BYTES as usize + 1).assert_refused(&["a.conf", "limit of 1 MiB"]);

    let nested = |depth| Site::with_tune_file("a.toml", vec!["a"; depth].join(".") + " = 1");
    assert!(nested(MAX_NESTING).load().is_ok());
    nested(MAX_NESTING + 1).assert_refused(&["a.toml:1", "limit of 8"]);
    nested(10_000).assert_refused(&["a.toml:1", "depth"]);
    let brackets = format!("a = {}", "[".repeat(10_000));
    Site::with_tune_file("a.toml", brackets).assert_refused(&["a.toml:1"]);
}

#[test]
fn a_file_of_unknown_names_does_not_flood_the_terminal() {
    let text: String = (0..1000).map(|n| format!("name{n} = 1\n")).collect();
    let (_, report) = Site::with_tune_file("a.conf", text).load().unwrap();
    assert_eq!((report.unknown.len(), report.warnings.len()), (1000, 21));
    assert!(report.warnings[20].contains("980 more"));
}

#[test]
fn an_exported_variable_in_a_file_is_not_silently_lost() {
    let site = Site::with_tune_file("tune", "-x A=1 --mca net_depth 3");
    assert_eq!(site.net().depth.get(), 3);
    site.assert_one_warning(&["tune:1", "A=1", "ignored"]);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn layout_does_not_change_a_value(
        value in "[a-z/]([a-z/ =.]{0,10}[a-z])?",
        form in 0..4usize,
        gap in "[ \t]{0,2}",
        comment in "( #[a-z \"'=]{0,6})?",
        newline in "\n|\r\n|\r",
        blank_lines in 0..3usize,
        has_last_newline: bool,
    ) {
        let (name, setting) = [
            ("a.conf", format!("net_log{gap}={gap}{value}")),
            ("a.conf", format!("net_log{gap}={gap}\"{value}\"")),
            ("a.conf", format!("--mca net_log {gap}'{value}'")),
            ("a.toml", format!("net.log{gap}={gap}\"{value}\"")),
        ][form].clone();
        let (before, after) = (newline.repeat(blank_lines), newline.repeat(has_last_newline.into()));
        let site = Site::with_tune_file(name, format!("{before}{gap}{setting}{comment}{after}"));
        prop_assert_eq!(site.net().log, Path::new(&value));
    }

    #[test]
    fn any_text_is_read_or_refused_with_its_file(
        text in "(net_log|net_depth|--mca|-x|[ =#\"'\\[\\]{},.\\\\\n\r]|[0-9aé]){0,20}",
        name in "a\\.(conf|toml)",
    ) {
        if let Err(error) = Site::with_tune_file(&name, text).load() {
            prop_assert!(error.to_string().contains(&name), "{}", error);
        }
    }
}
