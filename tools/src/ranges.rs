//! Sets of numbers, as `oshrun` and `oshtrace` show them.

/// For example `0-2,5`.
pub fn ranges(numbers: impl Iterator<Item = usize>) -> String {
    let numbers = Vec::from_iter(std::collections::BTreeSet::from_iter(numbers));
    let runs = numbers.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    Vec::from_iter(runs).join(",")
}
