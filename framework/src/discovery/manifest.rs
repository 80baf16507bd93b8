//! A plugin's manifest: written at compile time, read without running the plugin.
//!
//! It is a run of `key=value` strings, each ending in a zero byte, so `readelf -p` shows it. `abi`
//! comes first. `framework` starts a component and `param` a parameter of the last component.
//! `interface` may be left out if it is the framework's name.
//! Unknown keys are skipped, which lets later releases add some.

use std::sync::{Mutex, PoisonError};

use oxshmem_abi::ABI_VERSION;
use oxshmem_params::{Declaration, Kind};

use crate::{BuiltIn, Description};

/// Counts bytes, and stores those that fit.
struct Writer<const N: usize> {
    bytes: [u8; N],
    len: usize,
}

impl<const N: usize> Writer<N> {
    const fn of(components: &[BuiltIn]) -> Self {
        let mut writer = Self {
            bytes: [0; N],
            len: 0,
        };
        writer.number("abi", ABI_VERSION as i64);
        let mut rest = components;
        while let [component, tail @ ..] = rest {
            writer.component(&component.description);
            rest = tail;
        }
        writer
    }

    const fn component(&mut self, component: &Description) {
        self.text("framework", component.framework);
        self.text("interface", component.interface);
        self.text("name", component.name);
        self.text("version", component.version);
        self.text("about", component.help);
        self.text("priority", component.priority);
        let mut rest = component.params;
        while let [param, tail @ ..] = rest {
            self.param(param);
            rest = tail;
        }
    }

    const fn param(&mut self, param: &Declaration) {
        self.text("param", param.name);
        self.text("type", param.kind.name());
        match param.kind {
            Kind::Integer(min, max) => {
                self.number("min", min);
                self.number("max", max);
            }
            Kind::Choice(words) => self.each("choice", words),
            _ => {}
        }
        self.text("default", param.default);
        self.number("level", param.level as i64);
        self.text("help", param.help);
        self.each("synonym", param.synonyms);
        self.each("deprecated", param.deprecated);
    }

    const fn each(&mut self, key: &str, mut values: &[&str]) {
        while let [value, tail @ ..] = values {
            self.text(key, value);
            values = tail;
        }
    }

    const fn text(&mut self, key: &str, value: &str) {
        self.push(key.as_bytes());
        self.push(b"=");
        self.push(value.as_bytes());
        self.push(b"\0");
    }

    const fn number(&mut self, key: &str, value: i64) {
        self.push(key.as_bytes());
        self.push(if value < 0 { b"=-" } else { b"=" });
        self.digits(value.unsigned_abs());
        self.push(b"\0");
    }

    const fn digits(&mut self, value: u64) {
        if value >= 10 {
            self.digits(value / 10);
        }
        self.push(&[b'0' + (value % 10) as u8]);
    }

    const fn push(&mut self, bytes: &[u8]) {
        if self.len + bytes.len() <= N {
            let free = self.bytes.split_at_mut(self.len).1;
            free.split_at_mut(bytes.len()).0.copy_from_slice(bytes);
        }
        self.len += bytes.len();
    }
}

/// The size of the manifest of `components`.
pub const fn manifest_len(components: &[BuiltIn]) -> usize {
    Writer::<0>::of(components).len
}

/// The manifest of `components`.
pub const fn manifest<const N: usize>(components: &[BuiltIn]) -> [u8; N] {
    Writer::of(components).bytes
}

pub(crate) type Parsed = Result<&'static [Description], String>;

/// The components in a manifest, or what is wrong with it.
pub(crate) fn parse(bytes: &[u8]) -> Parsed {
    // Declarations are `'static`. Keeping each text once bounds the memory that this takes.
    static KEPT: Mutex<Vec<(&str, Parsed)>> = Mutex::new(Vec::new());

    let text = str::from_utf8(bytes).map_err(|_| DAMAGED)?;
    let mut kept = KEPT.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((_, parsed)) = kept.iter().find(|known| known.0 == text) {
        return parsed.clone();
    }
    let text = &*text.to_owned().leak();
    let parsed = components(text);
    kept.push((text, parsed.clone()));
    parsed
}

const DAMAGED: &str = "its manifest is damaged";

type Field = (&'static str, &'static str);

/// Fails unless `stated`, a plugin's ABI version, is ours.
pub(crate) fn check_version(stated: &str) -> Result<(), String> {
    if stated.parse() == Ok(ABI_VERSION) {
        return Ok(());
    }
    Err(format!(
        "it was built for plugin ABI {}, and this is ABI {ABI_VERSION}; rebuild it against this \
         release, as the changelog describes, or remove it",
        stated.escape_debug()
    ))
}

fn components(text: &'static str) -> Parsed {
    let fields: Vec<Field> = text.split('\0').filter_map(|f| f.split_once('=')).collect();
    let [("abi", abi), fields @ ..] = fields.as_slice() else {
        return Err(DAMAGED.into());
    };
    check_version(abi)?;
    let components: Option<Vec<_>> = records(fields, "framework").map(component).collect();
    Ok(components
        .filter(|all| !all.is_empty())
        .ok_or(DAMAGED)?
        .leak())
}

/// The runs of fields that start with `key`.
fn records<'a>(fields: &'a [Field], key: &'a str) -> impl Iterator<Item = &'a [Field]> {
    let runs = fields.chunk_by(move |_, next| next.0 != key);
    runs.filter(move |run| run[0].0 == key)
}

fn one(fields: &[Field], key: &str) -> Option<&'static str> {
    Some(fields.iter().find(|field| field.0 == key)?.1)
}

fn all(fields: &[Field], key: &str) -> &'static [&'static str] {
    let matching = fields.iter().filter(|field| field.0 == key);
    matching.map(|field| field.1).collect::<Vec<_>>().leak()
}

fn component(fields: &[Field]) -> Option<Description> {
    let params: Option<Vec<_>> = records(fields, "param").map(param).collect();
    Some(Description {
        framework: one(fields, "framework")?,
        interface: one(fields, "interface").or(one(fields, "framework"))?,
        name: one(fields, "name")?,
        version: one(fields, "version")?,
        help: one(fields, "about")?,
        priority: one(fields, "priority")?,
        params: params?.leak(),
    })
}

fn param(fields: &[Field]) -> Option<Declaration> {
    let number = |key| one(fields, key)?.parse::<i64>().ok();
    let kind = match one(fields, "type")? {
        "int" => Kind::Integer(number("min")?, number("max")?),
        "enum" => Kind::Choice(all(fields, "choice")),
        name => {
            use Kind::{Bool, Duration, List, Path, PathList, Size};
            let mut plain = [Bool, Size, Duration, List, Path, PathList].into_iter();
            // A type from a later release passes as text, and the plugin checks it.
            plain.find(|kind| kind.name() == name).unwrap_or(Kind::Text)
        }
    };
    let level = number("level").filter(|level| (1..=9).contains(level))?;
    let (name, default) = (one(fields, "param")?, one(fields, "default")?);
    let declaration = Declaration::new(name, kind, default, level as u8, one(fields, "help")?);
    Some(declaration.also_named(all(fields, "synonym"), all(fields, "deprecated")))
}
