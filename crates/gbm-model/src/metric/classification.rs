//! Metrics of a probability for each label.
//!
//! Of two labels the second is the positive one. With more, each is set against the rest in turn and
//! the results are averaged with equal weight.

use gbm_base::Result;
use gbm_base::numeric::math;
use rayon::prelude::*;

use super::{Metric, Scored, Settings, check_domain};

/// The metric, or NaN where it is undefined.
pub(super) fn measure(metric: Metric, scored: &Scored, settings: &Settings) -> Result<f64> {
    let positive = settings.label.or((scored.width == 2).then_some(1));
    Ok(match metric {
        Metric::LogLoss | Metric::Brier => {
            // The last label's are shown first: they are the ones that a caller with two labels passed.
            let (last, all) = (scored.predictions.chunks(scored.width).map(|p| p[p.len() - 1]), scored.predictions);
            let is_probability = |p| (0.0..=1.0).contains(&p);
            check_domain(metric, "probabilities from 0 to 1", last, is_probability)?;
            check_domain(metric, "probabilities from 0 to 1", all.iter().copied(), is_probability)?;
            if metric == Metric::Brier { brier(scored, positive) } else { log_loss(scored, settings.label) }
        }
        Metric::Auc | Metric::AveragePrecision => match positive {
            Some(label) => curve_area(metric, scored, label),
            None => mean_of_defined((0..scored.width).map(|label| curve_area(metric, scored, label))),
        },
        _ => of_decisions(metric, scored, scored.width, positive, |p| match (positive, settings.threshold) {
            (Some(label), Some(threshold)) if p[label] >= threshold => label,
            (Some(_), Some(_)) => scored.width,
            _ => (0..p.len()).fold(0, |best, label| if p[label] > p[best] { label } else { best }),
        }),
    })
}

fn mean_of_defined(values: impl Iterator<Item = f64>) -> f64 {
    let defined: Vec<_> = values.filter(|value| !value.is_nan()).collect();
    math::sum(defined.iter().copied()) / defined.len() as f64
}

fn log_loss(scored: &Scored, label: Option<usize>) -> f64 {
    scored.mean(|y, p| {
        let given = match label {
            Some(label) if label != y as usize => 1.0 - p[label],
            _ => p[y as usize],
        };
        -libm::log(given.clamp(f64::EPSILON, 1.0 - f64::EPSILON))
    })
}

fn brier(scored: &Scored, positive: Option<usize>) -> f64 {
    scored.mean(|y, p| {
        let miss = |label: usize| p[label] - f64::from(label == y as usize);
        positive.map_or(0..p.len(), |label| label..label + 1).map(|label| miss(label) * miss(label)).sum()
    })
}

/// The area under one label's ROC curve or precision-recall curve. Tied rows form one step.
fn curve_area(metric: Metric, scored: &Scored, label: usize) -> f64 {
    // A negative weight marks a row of another label. Sorting by both fixes the order of the sums.
    let signed = |row| if scored.target[row] as usize == label { 1.0 } else { -1.0 } * scored.weight_of(row);
    let mut rows: Vec<_> = (0..scored.target.len()).map(|row| (scored.row(row)[label] + 0.0, signed(row))).collect();
    rows.par_sort_unstable_by(|a, b| b.0.total_cmp(&a.0).then_with(|| a.1.total_cmp(&b.1)));
    let (mut hits, mut misses, mut area) = (0.0, 0.0, 0.0);
    for tied in rows.chunk_by(|a, b| a.0 == b.0) {
        let new_hits: f64 = tied.iter().map(|row| row.1.max(0.0)).sum();
        let new_misses: f64 = tied.iter().map(|row| (-row.1).max(0.0)).sum();
        (hits, misses) = (hits + new_hits, misses + new_misses);
        area += match metric {
            Metric::Auc => new_misses * (hits - new_hits / 2.0),
            _ => new_hits * hits / (hits + misses),
        };
    }
    if metric == Metric::Auc { area / hits / misses } else { area / hits }
}

/// The weights of the rows that have a label, that were given it, and both.
#[derive(Clone, Default)]
struct ConfusionCounts {
    actual: Vec<f64>,
    given: Vec<f64>,
    both: Vec<f64>,
}

/// `choose` gives a row's label from its predictions.
pub(super) fn of_decisions(
    metric: Metric,
    scored: &Scored,
    labels: usize,
    positive: Option<usize>,
    choose: impl Fn(&[f64]) -> usize + Sync,
) -> f64 {
    // With a positive label, all others count as one: the index past the last.
    let merged = |label: usize| if positive.is_none_or(|positive| positive == label) { label } else { labels };
    let decide = |predictions: &[f64]| merged(choose(predictions));
    if metric == Metric::Accuracy {
        return scored.mean(|y, p| f64::from(merged(y as usize) == decide(p)));
    }
    let mut all_counts = vec![ConfusionCounts::default(); labels + 1];
    for (row, &y) in scored.target.iter().enumerate() {
        let (actual, given, weight) = (merged(y as usize), decide(scored.row(row)), scored.weight_of(row));
        all_counts[actual].actual.push(weight);
        all_counts[given].given.push(weight);
        if actual == given {
            all_counts[actual].both.push(weight);
        }
    }
    let ratio = |counts: &ConfusionCounts| {
        let [actual, given, both] = [&counts.actual, &counts.given, &counts.both].map(|w| math::sum(w.iter().copied()));
        match metric {
            Metric::Precision => both / given,
            Metric::Recall => both / actual,
            _ => 2.0 * both / (actual + given),
        }
    };
    match positive {
        Some(label) => ratio(&all_counts[label]),
        // A label that occurs but is never given, or the reverse, counts as 0: `max` turns its NaN into that.
        None => {
            let occurring = all_counts.iter().filter(|counts| counts.actual.len() + counts.given.len() > 0);
            mean_of_defined(occurring.map(|counts| ratio(counts).max(0.0)))
        }
    }
}
