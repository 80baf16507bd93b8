//! Whether a value is better than the default by more than the noise.

use crate::stats::{Samples, paired_ratio};

/// A smaller gain is not worth a setting, however sure it is.
pub const LEAST_GAIN: f64 = 1.05;

/// A value's samples and the default's, for one call.
pub type Contest<'a> = (&'a Samples, &'a Samples);

/// Three standard deviations above what a coin would win.
pub fn wins_needed(rounds: usize) -> usize {
    (rounds as f64 / 2.0 + 1.5 * (rounds as f64).sqrt()).ceil() as usize
}

/// How many times as fast `one` is as `other`, if it is clearly faster.
pub fn clear_gain((one, other): Contest) -> Option<f64> {
    let wins = one
        .values()
        .zip(other.values())
        .filter(|(one, other)| one < other);
    let is_sure = wins.count() >= wins_needed(one.len());
    paired_ratio(other, one).filter(|&gain| is_sure && gain >= LEAST_GAIN)
}

/// The product of a value's clear gains, if it has some, has no clear loss, and gains overall.
pub fn merit(contests: &[Contest]) -> Option<f64> {
    let loses = |&(value, default): &Contest| clear_gain((default, value)).is_some();
    let gain = |&(value, default): &Contest| paired_ratio(default, value);
    if contests.iter().any(loses) || contests.iter().filter_map(gain).product::<f64>() <= 1.0 {
        return None;
    }
    let gains = contests.iter().copied().filter_map(clear_gain);
    gains.reduce(|so_far, gain| so_far * gain)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Against a default that drifts, a value takes `shares[call][round % 2]` of its time.
    fn merit_of(rounds: u32, shares: &[[f64; 2]]) -> Option<f64> {
        let samples = |shares: &[f64; 2]| {
            let time = |round| f64::from(1 + round % 4) * shares[round as usize % 2];
            Samples::from_iter((0..rounds).map(|round| (round, time(round))))
        };
        let (default, values) = (
            samples(&[1.0; 2]),
            Vec::from_iter(shares.iter().map(samples)),
        );
        merit(&Vec::from_iter(
            values.iter().map(|value| (value, &default)),
        ))
    }

    #[test]
    fn steady_gains_count_and_noise_does_not() {
        assert_eq!(merit_of(30, &[[0.5; 2], [0.25; 2], [0.5, 1.1]]), Some(8.0));
        assert_eq!(merit_of(9, &[[0.5; 2]]), Some(2.0));
    }

    #[test]
    fn the_default_stays_unless_it_is_clearly_beaten() {
        for (why, rounds, shares) in [
            ("too few rounds", 8, &[[0.5; 2]][..]),
            ("too small a gain", 30, &[[0.97; 2]]),
            ("wins by chance", 30, &[[0.2, 1.01]]),
            ("a clear loss", 30, &[[0.25; 2], [1.2; 2]]),
            ("an unsteady but greater loss", 30, &[[0.9; 2], [0.99, 9.0]]),
        ] {
            assert_eq!(merit_of(rounds, shares), None, "{why}");
        }
    }
}
