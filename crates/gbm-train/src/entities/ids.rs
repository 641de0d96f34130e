//! Finds a categorical feature that is an id: it has many values that repeat, and each has an effect of its own.

use gbm_base::Result;
use gbm_base::numeric::Merge;
use gbm_shard::requests::neighbours::AssignGroups;
use gbm_shard::requests::residuals::{Cells, ResidualSums};

use super::probe::{Probe, squares_within};
use crate::input::{BinnedDataset, MIN_IDS, MIN_ROWS_PER_ID, is_named_as_id};

/// The rows of one id must have residuals that are correlated by at least this much.
const MIN_CORRELATION: f64 = 0.2;
/// A feature that is named as an id needs less.
const MIN_CORRELATION_IF_NAMED: f64 = 0.04;
/// The correlation must be this many standard errors above 0.
const MIN_STANDARD_ERRORS: f64 = 4.0;
/// The test reads about this many of a feature's categories.
const MAX_TESTED_CATEGORIES: usize = 8_192;

pub(super) struct Candidate {
    pub feature: usize,
    categories: usize,
    /// The column that has a bin for each category, if the feature is not target-encoded.
    column: Option<usize>,
    is_named_as_id: bool,
}

/// Returns the fewest entities that a table of `rows` rows is taken to have.
///
/// Things such as cities and products are few compared with the rows, and new rows are expected to repeat them.
pub(super) fn min_entities(rows: usize) -> usize {
    (rows.isqrt() * 4 / 5).max(20)
}

/// Returns the categorical features whose numbers of values suit an id, in a table of `rows` rows.
pub(super) fn candidates(dataset: &BinnedDataset, rows: usize) -> Vec<Candidate> {
    let mapper = &dataset.mapper;
    let to_candidate = |feature: usize| {
        let description = &mapper.features[feature];
        let categories = description.categories.as_ref().filter(|_| !description.has_tokens())?.len();
        let column = match mapper.encoded_features.contains(&feature) {
            true => None,
            false => Some(mapper.columns.iter().position(|column| column.feature == feature)?),
        };
        let is_named_as_id = is_named_as_id(&description.name);
        let min_categories = if is_named_as_id { MIN_IDS } else { min_entities(rows) };
        let is_candidate = categories >= min_categories && MIN_ROWS_PER_ID * categories as f64 <= rows as f64;
        is_candidate.then_some(Candidate { feature, categories, column, is_named_as_id })
    };
    (0..mapper.features.len()).filter_map(to_candidate).collect()
}

/// Returns the feature whose values have the strongest effects, and the request that groups the rows by it.
pub(super) fn find(candidates: &[Candidate], probe: &Probe) -> Result<Option<(usize, AssignGroups)>> {
    let cells = |&Candidate { feature, categories, column, .. }: &Candidate| match column {
        Some(column) => Cells::Bins { column },
        None => Cells::Categories { feature, step: categories.div_ceil(MAX_TESTED_CATEGORIES) },
    };
    let sums = probe.sum(candidates.iter().map(cells).collect())?;
    let strength = |(candidate, sums): (&Candidate, &Vec<ResidualSums>)| {
        // The bin after the categories holds the missing values.
        let correlation = intraclass_correlation(&sums[..sums.len().min(candidate.categories)])?;
        Some(correlation / if candidate.is_named_as_id { MIN_CORRELATION_IF_NAMED } else { MIN_CORRELATION })
    };
    let strengths = candidates.iter().zip(&sums).map(|pair| (pair.0, strength(pair).unwrap_or(0.0)));
    let strongest = strengths.filter(|&(_, strength)| strength >= 1.0).max_by(|a, b| a.1.total_cmp(&b.1));
    Ok(strongest.map(|(&Candidate { feature, categories, column, .. }, _)| match column {
        Some(column) => (feature, AssignGroups::ByBin { column }),
        None => (feature, AssignGroups::ByCategory { feature, categories }),
    }))
}

/// Returns the correlation between two residuals of one cell, by an analysis of variance.
/// Returns `None` if chance could explain it.
fn intraclass_correlation(cells: &[ResidualSums]) -> Option<f64> {
    let filled = || cells.iter().filter(|cell| cell.rows > 0);
    let total = Merge::merge_all(filled().copied())?;
    let (n_cells, rows) = (filled().count() as f64, total.rows as f64);
    let within: f64 = filled().map(squares_within).sum();
    let (variance_within, variance_between) =
        (within / (rows - n_cells), (squares_within(&total) - within) / (n_cells - 1.0));
    let standard_error = (2.0 / n_cells + 2.0 / (rows - n_cells)).sqrt();
    (variance_between > variance_within * (1.0 + MIN_STANDARD_ERRORS * standard_error))
        .then(|| (variance_between - variance_within) / (variance_between + (rows / n_cells - 1.0) * variance_within))
}
