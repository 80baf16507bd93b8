use oxshmem_params::{Layer, Parameter, Params, Source};
use proptest::option;
use proptest::prelude::*;
use proptest::sample::select;

use crate::{Net, Site, seeded};

/// The documented order, the strongest first.
const LAYERS: [Layer; 6] = [
    Layer::OverrideFile,
    Layer::CommandLine,
    Layer::Environment,
    Layer::TuneFile,
    Layer::UserFile,
    Layer::SystemFile,
];

fn set_in(site: &mut Site, layer: Layer, name: &str, value: usize, extension: &str) {
    let write = |stem| {
        site.write(
            &format!("{stem}.{extension}"),
            format!("\n{name} = {value}"),
        )
    };
    match layer {
        Layer::OverrideFile => drop(write("etc/params-override")),
        Layer::UserFile => drop(write("dot/params")),
        Layer::SystemFile => drop(write("etc/params")),
        Layer::TuneFile => {
            let file = write("tune");
            site.sources.tune.push(file);
        }
        Layer::Environment => {
            let variable = (format!("APP_{name}").into(), value.to_string().into());
            site.sources.env.push(variable);
        }
        _ => site.set(name, &value.to_string()),
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn the_strongest_source_wins_under_any_name(
        choices in proptest::array::uniform6(option::weighted(
            0.35,
            (select(&["net_depth", "net_queue", "net_length"]), select(&["toml", "conf"])),
        )),
    ) {
        let mut site = Site::new();
        for (rank, choice) in choices.iter().enumerate() {
            if let Some((name, extension)) = choice {
                set_in(&mut site, LAYERS[rank], name, rank + 1, extension);
            }
        }
        let (settings, report) = site.load().unwrap();
        let found = settings.resolve(&Parameter::new("net", &Net::DECLARATIONS[0])).unwrap();

        let winner = choices.iter().position(Option::is_some);
        prop_assert_eq!(found.value, winner.map_or(256, |rank| rank + 1).to_string());
        prop_assert_eq!(found.source.layer(), winner.map_or(Layer::Default, |rank| LAYERS[rank]));
        if let Source::File { line, .. } = found.source {
            prop_assert_eq!(line, 2);
        }
        let overridden = report.warnings.iter().filter(|w| w.contains("ignored, because"));
        let others = choices[1..].iter().flatten().count();
        prop_assert_eq!(overridden.count(), if winner == Some(0) { others } else { 0 });
    }
}

#[test]
fn within_a_source_the_last_setting_wins() {
    let mut site = Site::with_tune_file("first.conf", "net_depth = 1\nnet_depth = 2");
    assert_eq!(site.net().depth.get(), 2);
    let second = site.write("second.toml", "net_queue = 3\n[net]\ndepth = 4");
    site.sources.tune.push(second);
    assert_eq!(site.net().depth.get(), 4);
    site.set("net_depth", "5");
    site.set("net_queue", "6");
    assert_eq!(site.net().depth.get(), 6);
}

#[test]
fn agreeing_with_the_override_file_draws_no_warning() {
    let mut site = Site::new();
    site.write("etc/params-override.conf", "net_fast = 1");
    site.set("net_fast", "yes");
    assert_eq!(site.warnings(), [""; 0]);
}

#[test]
fn listed_files_replace_the_standard_ones_but_not_the_override() {
    let mut site = Site::new();
    site.write("etc/params-override.conf", "net_fast = 1");
    site.write("etc/params.conf", "net_chunk = 1");
    let files = [("a", "net_depth = 1"), ("b", "net_depth = 2")].map(|f| site.write(f.0, f.1));
    let [a, b] = files.each_ref().map(|file| file.display());
    site.set("base_param_files", &format!("{a},{b},{b}.absent"));
    let net = site.net();
    assert_eq!(
        (net.fast, net.chunk.get(), net.depth.get()),
        (true, 1 << 20, 1)
    );
    site.assert_one_warning(&["b.absent", "does not exist"]);

    site.set("base_param_files", "none");
    assert_eq!((site.net().fast, site.net().depth.get()), (true, 256));
}

#[test]
fn a_standard_file_cannot_choose_the_files() {
    let site = Site::new();
    site.write("dot/params.conf", "base_param_files = none");
    site.assert_one_warning(&["params.conf:1", "base_param_files is ignored"]);
}

#[test]
fn doubtful_names_are_warned_of_once() {
    for (name, words) in [
        ("net_dpeth", "did you mean net_depth?"),
        ("net_length", "deprecated; use net_depth"),
        ("btl_tcp_if_include", "only Other has"),
    ] {
        let mut site = Site::with_tune_file("a.conf", format!("{name} = 1"));
        site.set(name, "2");
        site.assert_one_warning(&[name, words]);
    }
}

#[test]
fn a_bad_value_is_refused_even_if_it_is_beaten() {
    let mut site = Site::new();
    site.sources.env.push(("APP_net_fast".into(), "ja".into()));
    site.set("net_fast", "true");
    site.assert_refused(&["APP_net_fast", "\"ja\"", "true or false"]);
}
