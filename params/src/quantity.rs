//! Numbers with units.

/// Units by falling size. The first spelling of each is the one printed.
pub(crate) type Units = &'static [(u64, &'static [&'static str])];

pub(crate) const BYTES: Units = &[
    (1 << 40, &["T", "TB", "TiB"]),
    (1 << 30, &["G", "GB", "GiB"]),
    (1 << 20, &["M", "MB", "MiB"]),
    (1 << 10, &["K", "KB", "KiB"]),
    (1, &["", "B"]),
];

pub(crate) const NANOSECONDS: Units = &[
    (3_600_000_000_000, &["h"]),
    (60_000_000_000, &["min", "m"]),
    (1_000_000_000, &["s", "sec"]),
    (1_000_000, &["ms", "msec"]),
    (1_000, &["us", "usec", "µs"]),
    (1, &["ns", "nsec"]),
];

/// Reads a decimal number and its unit exactly, rounding up to the smallest unit.
pub(crate) fn parse(text: &str, units: Units) -> Option<u64> {
    if text == "0" {
        return Some(0);
    }
    let unit = text.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.' || c == '_');
    let number = text[..text.len() - unit.len()].replace('_', "");
    let unit = unit.trim_start();
    let (scale, _) = units
        .iter()
        .find(|(_, names)| names.iter().any(|name| name.eq_ignore_ascii_case(unit)))?;
    let (whole, fraction) = number.split_once('.').unwrap_or((&number, ""));
    // "4.096" without a unit is more likely a thousands separator than part of a byte.
    if *scale == 1 && !fraction.is_empty() {
        return None;
    }
    let digits: u128 = [whole, fraction].concat().parse().ok()?;
    let divisor = 10u128.checked_pow(fraction.len().try_into().ok()?)?;
    let amount = digits.checked_mul((*scale).into())?.div_ceil(divisor);
    amount.try_into().ok()
}

/// Writes an amount in the largest unit that loses nothing.
pub(crate) fn print(amount: u64, units: Units) -> String {
    match units.iter().find(|unit| amount.is_multiple_of(unit.0)) {
        Some((scale, names)) if amount != 0 => format!("{}{}", amount / scale, names[0]),
        _ => "0".to_owned(),
    }
}
