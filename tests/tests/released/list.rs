//! Compares an interface, as one fact a line, with its list in `tests/released/lists`.

use std::collections::BTreeSet;
use std::{env, fs};

use crate::released;

pub type Facts = BTreeSet<String>;

const UPDATE: &str = "UPDATE_REFERENCE=1 cargo xtask test --test released";
const MOST_SHOWN: usize = 30;

#[derive(Debug, PartialEq)]
enum Verdict {
    Same,
    Grown(String),
    Broken(String),
}

fn compare(listed: &Facts, current: &Facts) -> Verdict {
    let show = |sign, these: &Facts, others| {
        let facts = Vec::from_iter(these.difference(others));
        let lines = facts.iter().take(MOST_SHOWN);
        let mut text = String::from_iter(lines.map(|fact| format!("{sign} {fact}\n")));
        if facts.len() > MOST_SHOWN {
            text += &format!("{sign} and {} more\n", facts.len() - MOST_SHOWN);
        }
        text
    };
    match (show('-', listed, current), show('+', current, listed)) {
        (gone, new) if !gone.is_empty() => Verdict::Broken(gone + &new),
        (_, new) if !new.is_empty() => Verdict::Grown(new),
        _ => Verdict::Same,
    }
}

/// An update only ever adds to the list.
#[track_caller]
pub fn assert_as_listed(name: &str, current: &Facts) {
    assert!(!current.is_empty(), "found nothing for {name}");
    let path = released(&format!("lists/{name}.txt"));
    let listed = fs::read_to_string(&path).unwrap_or_default();
    let place = path.display();
    match compare(&listed.lines().map(String::from).collect(), current) {
        Verdict::Same => {}
        Verdict::Grown(_) if env::var_os("UPDATE_REFERENCE").is_some() => {
            let lines = current.iter().map(|fact| format!("{fact}\n"));
            fs::write(&path, String::from_iter(lines)).expect("a list");
        }
        Verdict::Grown(new) => {
            panic!("not yet in {place}:\n{new}If users are to rely on it, run\n{UPDATE}")
        }
        Verdict::Broken(changes) => panic!(
            "released in {place}, and now gone or changed:\n{changes}See docs/contributing.md"
        ),
    }
}

#[test]
fn any_change_to_any_list_is_noticed() {
    let lists = Vec::from_iter(fs::read_dir(released("lists")).unwrap());
    assert!(!lists.is_empty());
    for list in lists {
        let text = fs::read_to_string(list.unwrap().path()).unwrap();
        let listed = Facts::from_iter(text.lines().map(String::from));
        assert_eq!(compare(&listed, &listed), Verdict::Same);

        let mut current = listed.clone();
        let fact = current.pop_last().expect("a list is not empty");
        let (gone, new) = (format!("- {fact}\n"), format!("+ {fact}2\n"));
        assert_eq!(compare(&listed, &current), Verdict::Broken(gone.clone()));
        current.insert(format!("{fact}2"));
        assert_eq!(compare(&listed, &current), Verdict::Broken(gone + &new));
        current.insert(fact);
        assert_eq!(compare(&listed, &current), Verdict::Grown(new));
    }
}
