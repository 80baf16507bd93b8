//! A file of either format gives settings or an error, and the same with CRLF.

#![no_main]

use oxshmem_framework::NAMING;
use oxshmem_params::{Settings, Sources};

fn is_accepted(suffix: &str, bytes: &[u8]) -> bool {
    oxshmem_fuzz::with_file(suffix, bytes, |path| {
        let sources = Sources {
            tune: vec![path.into()],
            ..Sources::default()
        };
        let report = Settings::load(&NAMING, &sources).and_then(|settings| settings.check(&[]));
        report.map_err(|error| error.to_string()).is_ok()
    })
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let lines = Vec::from_iter(bytes.split(|&byte| byte == b'\n'));
    for suffix in [".toml", ".conf"] {
        let verdict = is_accepted(suffix, bytes);
        if !bytes.contains(&b'\r') {
            assert_eq!(is_accepted(suffix, &lines.join(&b"\r\n"[..])), verdict);
        }
    }
});
