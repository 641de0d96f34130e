//! Divides the count of a row that stands for many rows, as a random division of those rows would.

use gbm_base::numeric::math::mix;

/// Up to this count, each of the counted rows is drawn separately.
const MAX_EXACT_COUNT: f64 = 64.0;

/// Returns how many of `count` rows fall in `fold`. `fractions` has the probability of each fold but the last.
pub(crate) fn count_in_fold(count: f64, fractions: &[f64], fold: usize, seed: u64) -> f64 {
    let (mut remaining_count, mut remaining_fraction) = (count, 1.0);
    for (index, fraction) in fractions.iter().enumerate() {
        let drawn = draw_binomial(remaining_count, fraction / remaining_fraction, mix(seed ^ index as u64));
        if index == fold {
            return drawn;
        }
        remaining_count -= drawn;
        remaining_fraction -= fraction;
    }
    remaining_count
}

/// Draws the number of successes in `count` trials. For a large count it uses the normal approximation.
fn draw_binomial(count: f64, probability: f64, seed: u64) -> f64 {
    let uniform = |index: u64| mix(seed.wrapping_add(index)) as f64 / u64::MAX as f64;
    if count <= MAX_EXACT_COUNT {
        return (0..count as u64).filter(|&index| uniform(index) < probability).count() as f64;
    }
    // Twelve uniform numbers add up to a nearly normal one, with a variance of 1.
    let normal = (0..12).map(uniform).sum::<f64>() - 6.0;
    let mean = count * probability;
    (mean + normal * (mean * (1.0 - probability)).sqrt()).round().clamp(0.0, count)
}

#[test]
fn the_folds_share_the_count_as_a_multinomial_draw_would() {
    for count in [1.0, 20.0, 5_000.0] {
        let draw = |seed| [0, 1, 2].map(|fold| count_in_fold(count, &[0.2, 0.3], fold, mix(seed)));
        let draws: Vec<[f64; 3]> = (0..4_000).map(draw).collect();
        assert!(draws.iter().all(|counts| counts.iter().sum::<f64>() == count));
        for (fold, probability) in [0.2, 0.3, 0.5].into_iter().enumerate() {
            let squares: f64 = draws.iter().map(|counts| (counts[fold] - count * probability).powi(2)).sum();
            let ratio = squares / 4_000.0 / (count * probability * (1.0 - probability));
            assert!((0.9..1.1).contains(&ratio), "count {count}, fold {fold}: {ratio}");
        }
    }
}
