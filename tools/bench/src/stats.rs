//! Statistics that hold up when the machine's speed drifts.

use std::collections::BTreeMap;

/// A value for each round in which one was measured.
pub type Samples = BTreeMap<u32, f64>;

pub fn median(values: impl Iterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    let last = values.len().checked_sub(1)?;
    Some(values[last / 2].midpoint(values[last.div_ceil(2)]))
}

/// The median of `theirs / ours` over the rounds that both have.
pub fn paired_ratio(theirs: &Samples, ours: &Samples) -> Option<f64> {
    median(
        theirs
            .iter()
            .filter_map(|(round, value)| Some(value / ours.get(round)?)),
    )
}

pub fn geometric_mean(values: &[f64]) -> Option<f64> {
    let logarithms: f64 = values.iter().map(|value| value.ln()).sum();
    (!values.is_empty()).then(|| (logarithms / values.len() as f64).exp())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_median_is_the_middle_or_between_the_two_middles() {
        assert_eq!(median([900.0, 1.0, 2.0].into_iter()), Some(2.0));
        assert_eq!(median([900.0, 1.0, 2.0, 4.0].into_iter()), Some(3.0));
        assert_eq!(median([].into_iter()), None);
    }

    #[test]
    fn ratios_compare_only_values_of_the_same_round() {
        let ours = Samples::from([(0, 1.0), (1, 1.0), (2, 4.0)]);
        let theirs = Samples::from([(2, 8.0), (3, 100.0)]);
        assert_eq!(paired_ratio(&theirs, &ours), Some(2.0));
        assert_eq!(paired_ratio(&Samples::new(), &ours), None);
    }

    #[test]
    fn a_gain_and_an_equal_loss_cancel_in_the_mean() {
        assert!((geometric_mean(&[4.0, 0.25]).unwrap() - 1.0).abs() < 1e-12);
        assert_eq!(geometric_mean(&[]), None);
    }
}
