use std::time::Duration;

use oxshmem_params::{ByteSize, Kind, Params, Value};
use proptest::prelude::*;

use crate::{Mode, Net, seeded};

#[test]
fn spellings_of_one_value_agree() {
    let int = Kind::Integer(-5, 5000);
    let cases: [(Kind, &[&str], &str); 9] = [
        (Kind::Bool, &["TRUE", "Yes", " on ", "1", "t"], "true"),
        (Kind::Bool, &["False", "NO", "disabled", "0"], "false"),
        (int, &["4096", "+4096", "0x1000", "4_096"], "4096"),
        (Kind::Size, &["1.5m", "1536 KiB", "1572864B"], "1536K"),
        (Kind::Size, &["3.1M"], "3250586"),
        (Kind::Duration, &["1.5S", "1500 ms", ".025min"], "1500ms"),
        (Mode::KIND, &["ON", "true", "1"], "on"),
        (Kind::List, &[" a , b,", "a,,b"], "a,b"),
        (Kind::PathList, &["/a:/b c", "/a, /b c"], "/a:/b c"),
    ];
    for (kind, spellings, usual) in cases {
        for spelling in spellings {
            assert_eq!(kind.normalize(spelling).unwrap(), usual, "{spelling}");
        }
    }
}

#[test]
fn doubtful_values_are_refused() {
    let cases: [(Kind, &[&str]); 5] = [
        (Kind::Bool, &["", "2", "maybe"]),
        (Kind::Integer(-5, 5), &["6", "-6", "1.0", "0x-1", "1,0", ""]),
        (
            Kind::Size,
            &["-1", "K", ".", "1,5G", "4.096", "1.2.3K", "16777216T"],
        ),
        (Kind::Duration, &["5", "5 days", "-1s", "9999999999h"]),
        (Mode::KIND, &["", "au"]),
    ];
    for (kind, texts) in cases {
        for text in texts {
            assert_eq!(kind.normalize(text), None, "{text:?} as {}", kind.name());
        }
    }
}

#[test]
fn defaults_pass_through_the_parser() {
    let net = Net::default();
    assert_eq!((net.chunk.get(), net.mode), (1 << 20, Mode::Auto));
    assert_eq!(Net::DECLARATIONS[0].help, "Queue depth.");
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_size_is_its_number_times_its_unit(number in 0..1u64 << 23, unit in " ?([kKmMgGtT](i?[bB])?)?") {
        let letter = unit.trim().to_lowercase().chars().next();
        let power = letter.map_or(0, |letter| "kmgt".find(letter).unwrap() + 1);
        let size = ByteSize::parse(&format!("{number}{unit}")).unwrap();
        prop_assert_eq!(size.get(), number << (10 * power));
    }

    #[test]
    fn a_duration_survives_printing(nanoseconds: u64) {
        let duration = Duration::from_nanos(nanoseconds >> (nanoseconds % 64));
        prop_assert_eq!(Duration::parse(&format!("{duration:?}")), Some(duration));
    }

    #[test]
    fn the_usual_spelling_is_stable(text in "[0-9._]{0,45} ?[a-zµ]{0,2}|\\PC{0,8}") {
        for declaration in Net::DECLARATIONS {
            if let Some(usual) = declaration.kind.normalize(&text) {
                prop_assert_eq!(declaration.kind.normalize(&usual), Some(usual));
            }
        }
    }
}
