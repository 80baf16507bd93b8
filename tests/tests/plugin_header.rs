//! `oxshmem/abi.h` is what the ABI's crate and the traits' documentation say.

use std::{env, fs};

use cbindgen::{Builder, Config, Language, RenameRule, Style};
use oxshmem_tests::repository;
use regex::{Captures, Regex};
use tempfile::TempDir;

const HEADER: &str = "runtime/include/oxshmem/abi.h";
const PREAMBLE: &str = "\
/*
 * The plugin ABI. Include oxshmem/plugin.h, which adds macros to it.
 *
 * Generated from framework/abi and the traits of framework/src/interfaces. Do not edit.
 * A comment that speaks of a default describes Rust's: in C, every entry of a table is filled.
 */
#ifndef OXSHMEM_ABI_H
#define OXSHMEM_ABI_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
";

fn sources(directory: &str) -> String {
    let entries = fs::read_dir(repository().join(directory)).unwrap();
    let mut files = Vec::from_iter(entries.map(|entry| entry.unwrap().path()));
    files.retain(|file| !file.ends_with("lib.rs"));
    files.sort();
    String::from_iter(files.iter().map(|file| fs::read_to_string(file).unwrap()))
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).unwrap()
}

fn replaced(text: &str, old: &str, new: impl regex::Replacer) -> String {
    pattern(old).replace_all(text, new).into()
}

/// cbindgen does not expand `constants!`.
fn with_constants(abi: &str) -> String {
    replaced(abi, r"(?ms)^constants! \{$(.*?)^\}", |all: &Captures| {
        replaced(
            &all[1],
            r"(?ms)^    (\w+) \{$(.*?)^    \}",
            |list: &Captures| {
                let name = &list[1];
                let constants = replaced(
                    &list[2],
                    r"(\w+) = (\d+),",
                    format!("pub const $1: {name} = {name}($2);"),
                );
                format!(
                    "#[repr(transparent)] pub struct {name}(pub u8); impl {name} {{{constants}}}"
                )
            },
        )
    })
}

/// Gives each table, and each of its entries, the text and the parameters' names of its trait.
fn with_contracts(mut abi: String) -> String {
    let traits = sources("framework/src/interfaces");
    let each_trait = pattern(
        r"(?ms)((?:^    ///[^\n]*\n)*)    pub (?:unsafe )?trait \w+ through (\w+) \{$(.*?)^    \}",
    );
    let each_method =
        pattern(r"(?m)((?:^ *///.*\n)*)(?: *requires.*\n)? *(?:unsafe )?fn (\w+)\(([^)]*)\)");
    let parameter = pattern(r"(\w+): ");
    for found in each_trait.captures_iter(&traits) {
        let start = abi
            .find(&format!("pub struct {} {{", &found[2]))
            .expect(&found[2]);
        let mut rest = abi.split_off(start);
        for method in each_method.captures_iter(&found[3]) {
            let names = parameter
                .captures_iter(&method[3])
                .map(|it| format!(", {}", &it[1]));
            let (field, names) = (format!("pub {}:", &method[2]), String::from_iter(names));
            rest = rest.replacen(
                &field,
                &format!("/// (this{names})\n{}{field}", &method[1]),
                1,
            );
        }
        abi = abi + &found[1] + &rest;
    }
    abi
}

fn generate() -> String {
    let abi = with_contracts(with_constants(&sources("framework/abi/src")));
    // What only Rust has a use for.
    let abi = replaced(&abi, r"(?m)^//!.*\n|^///.*\npub type Checked.*\n", "");
    let abi = replaced(&abi, r"Checked<(\w+)>", "$1");
    let abi = replaced(&abi, r"(?ms)^impl (Amo|Strided) \{.*?^\}", "");
    let abi = replaced(
        &abi,
        r"\[(`[^`]*`)\](\([^)]*\))?|\[(\w+)\]\([^)]*\)",
        "$1$3",
    );
    let directory = TempDir::new().unwrap();
    fs::write(directory.path().join("abi.rs"), abi).unwrap();

    let mut config = Config::default();
    (config.language, config.style) = (Language::C, Style::Tag);
    (
        config.no_includes,
        config.usize_is_size_t,
        config.cpp_compat,
    ) = (true, true, true);
    config.export.prefix = Some("Oxshmem".into());
    config.export.include = Vec::from_iter(
        pattern(r"pub struct (\w+Table|Root)\b")
            .captures_iter(&sources("framework/abi/src"))
            .map(|it| it[1].into()),
    );
    config.export.mangle.rename_types = RenameRule::PascalCase;
    config.export.mangle.remove_underscores = true;
    config.enumeration.rename_variants = RenameRule::ScreamingSnakeCase;
    config.enumeration.prefix_with_name = true;
    let bindings = Builder::new()
        .with_config(config)
        .with_src(directory.path().join("abi.rs"));
    let mut text = Vec::new();
    bindings.generate().unwrap().write(&mut text);
    let text = String::from_utf8(text).unwrap();

    // Constants are spelt as C spells them, and the tables name each other before they are defined.
    let text = replaced(
        &text,
        r"Oxshmem(\w*?)_?([A-Z][A-Z0-9_]+)\b( =| \(?\d|,\n)",
        |it: &Captures| {
            let family = replaced(&it[1], "([A-Z])", "_$1").to_uppercase();
            format!("OXSHMEM{family}_{}{}", &it[2], &it[3])
        },
    );
    let structures = pattern(r"(?m)^struct (\w+) \{");
    let names = structures
        .captures_iter(&text)
        .map(|it| format!("typedef struct {0} {0};\n", &it[1]));
    let (names, text) = (
        String::from_iter(names),
        replaced(&text, r"([ (])struct ", "$1"),
    );
    format!("{PREAMBLE}\n{names}\n{}\n\n#endif\n", text.trim())
}

#[test]
fn the_header_is_current() {
    let (file, current) = (repository().join(HEADER), generate());
    if env::var_os("UPDATE_REFERENCE").is_some() {
        fs::write(&file, &current).unwrap();
    }
    assert!(
        fs::read_to_string(file).unwrap() == current,
        "{HEADER} is out of date: run UPDATE_REFERENCE=1 cargo xtask test --test plugin_header"
    );
}
