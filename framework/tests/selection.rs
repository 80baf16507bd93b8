//! The selection routine, over built-in components whose answers are parameters.

use std::sync::Arc;

use oxshmem_framework::{
    Channel, Component, Error, Fate, Host, Launch, Reach, Registry, Result, Selection, Sharing,
    Spml, Standalone, Verdict, enumeration, params, plugin,
};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

enumeration! {
    enum Answer { Far = "far", Near = "near", Decline = "decline", Fail = "fail", Panic = "panic" }
}

params! {
    struct Script {
        /// What the query does.
        answer: Answer = "far", level = 9;
    }
}

struct Scripted(Reach);

impl Component for Scripted {
    type Params = Script;

    fn query(script: Script, host: Arc<dyn Host>) -> Result<Self> {
        host.log(0, "queried")?;
        match script.answer {
            Answer::Far => Ok(Self(Reach::Everywhere)),
            Answer::Near => Ok(Self(Reach::Node)),
            Answer::Decline => Err(Error::declined("no device")),
            Answer::Fail => Err(Error::failed("impossible request")),
            Answer::Panic => panic!("oops"),
        }
    }
}

impl Spml for Scripted {
    fn reach(&self) -> Result<Reach> {
        Ok(self.0)
    }

    fn open_channel(&self, _: Sharing) -> Result<Arc<dyn Channel>> {
        Err(Error::unsupported("it is only ever queried"))
    }
}

plugin! {
    static COMPONENTS:
    spml "c" => Scripted, priority 10;
    spml "a" => Scripted, priority 30;
    spml "b" => Scripted, priority 20;
}

fn discover(mca: &[(&str, &str)]) -> Result<Registry> {
    let mca = mca.iter().chain(&[("mca_base_param_files", "none")]);
    let launch = Launch {
        mca: mca.map(|&(n, v)| (n.into(), v.into())).collect(),
        ..Launch::default()
    };
    Registry::discover(&launch, COMPONENTS, &[])
}

/// Selects until every PE is reached. Also returns the number of queries.
fn select(mca: &[(&str, &str)]) -> Result<(Selection<dyn Spml>, usize)> {
    let host = Arc::new(Standalone::default());
    let selection = discover(mca)?.select::<dyn Spml>(&|_| host.clone(), &mut |_, spml| {
        Ok(match spml.reach()? {
            Reach::Everywhere => Verdict::Enough,
            Reach::Node => Verdict::More,
        })
    })?;
    Ok((selection, host.warnings().len()))
}

fn chosen(selection: &Selection<dyn Spml>) -> String {
    selection.chosen.iter().map(|c| c.0.as_str()).collect()
}

#[track_caller]
fn assert_refused(mca: &[(&str, &str)], words: &[&str]) {
    let message = select(mca).err().expect("an error").to_string();
    assert!(words.iter().all(|word| message.contains(word)), "{message}");
}

#[test]
fn only_what_is_needed_is_queried() {
    let (selection, queries) = select(&[("spml_a_answer", "near")]).unwrap();
    assert_eq!((chosen(&selection).as_str(), queries), ("ab", 2));
    let fates: Vec<_> = selection.outcomes.iter().map(|o| o.fate).collect();
    assert_eq!(fates, [Fate::Won, Fate::Won, Fate::Lost]);
}

#[test]
fn a_decline_is_quiet_unless_the_component_was_listed() {
    let (selection, _) = select(&[("spml_a_answer", "decline")]).unwrap();
    assert_eq!(
        (chosen(&selection), selection.warnings),
        ("b".into(), vec![])
    );

    let (selection, _) = select(&[("spml", "c,a"), ("spml_c_answer", "decline")]).unwrap();
    assert_eq!(chosen(&selection), "a");
    assert_eq!(selection.warnings, ["spml c declined: no device"]);
}

#[test]
fn a_panic_skips_the_component_and_a_failure_stops_everything() {
    let (selection, _) = select(&[("spml_a_answer", "panic")]).unwrap();
    assert_eq!(chosen(&selection), "b");
    assert_eq!(selection.warnings, ["spml a skipped: panicked: oops"]);
    assert_refused(
        &[("spml_a_answer", "fail")],
        &["spml a: impossible request"],
    );
}

#[test]
fn what_is_excluded_is_no_fallback() {
    let mca = [("spml", "^b,c"), ("spml_a_answer", "decline")];
    assert_refused(&mca, &["no spml", "a declined: no device", "c excluded"]);
}

#[test]
fn a_list_must_be_of_one_form_and_ask_for_what_exists() {
    assert_refused(&[("spml", "a,^b")], &["command line", "not a mix"]);
    assert_refused(&[("spml", "a,z")], &["\"z\"", "installed: a, b, c"]);
    assert_refused(&[("ctx", "a")], &["no ctx component \"a\""]);
    let warnings = discover(&[("spml", "^z")]).unwrap().warnings();
    assert!(matches!(&warnings[..], [only] if only.contains("\"z\"")));
}

#[test]
fn an_unsuitable_component_keeps_its_reason() {
    let mut judge = |name: &str, _: &Arc<dyn Spml>| {
        Ok(match name {
            "a" => Verdict::Unsuitable("too slow".into()),
            _ => Verdict::Enough,
        })
    };
    let registry = discover(&[]).unwrap();
    let selection = registry.select(&|_| Arc::new(Standalone::default()), &mut judge);
    assert_eq!(
        selection.unwrap().outcomes[0].to_string(),
        "a lost: too slow"
    );
}

proptest! {
    #![proptest_config(Config {
        rng_seed: RngSeed::Fixed(16),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn the_best_allowed_component_that_can_run_wins(
        components in proptest::array::uniform3((-1..2i32, any::<bool>(), any::<bool>())),
        excludes: bool,
    ) {
        let all = || ["a", "b", "c"].into_iter().zip(components);
        let listed: Vec<_> = all().filter(|(_, c)| c.2).map(|(name, _)| name).collect();
        let mut mca = vec![("spml".to_owned(), "^".repeat(excludes.into()) + &listed.join(","))];
        for (name, (priority, runs, _)) in all() {
            mca.push((format!("spml_{name}_priority"), priority.to_string()));
            mca.push((format!("spml_{name}_answer"), if runs { "far" } else { "decline" }.into()));
        }
        let mca: Vec<_> = mca.iter().map(|(n, v)| (n.as_str(), v.as_str())).collect();

        let able = all().filter(|(_, c)| c.1 && (listed.is_empty() || c.2 != excludes));
        let best = able.min_by_key(|&(name, c)| (-c.0, name)).map(|(name, _)| name.to_owned());
        prop_assert_eq!(select(&mca).ok().map(|(selection, _)| chosen(&selection)), best);
    }
}
