//! Finds entities whose features move a little from row to row, or which show only in a combination of
//! coarse features. Either way their rows form tight clusters.
//!
//! It looks at the neighbours of a sample of rows. In a table of entities, a row's first neighbours are far nearer than
//! a smooth spread of rows would put them, and only those neighbours share its residual.

use std::borrow::Cow;
use std::cmp::Reverse;

use gbm_base::Result;
use gbm_model::model::Distribution;
use gbm_shard::requests::neighbours::{AssignGroups, FindNeighbours, Neighbour};
use gbm_shard::requests::residuals::Residuals;
use gbm_shard::{Distance, DistanceTerm};
use gbm_tree::binning::FeatureBins;

use super::ids::min_entities;
use super::linking;
use super::probe::{Probe, dot};
use crate::input::BinnedDataset;

/// A *coarse* column has fewer bins than this, and makes rows alike by chance.
const MIN_BINS: usize = 13;
/// The distance has at most this many columns, and each adds at most `MAX_TERM` to it.
const MAX_COLUMNS: usize = 24;
const MAX_TERM: f64 = 2_700.0;
/// The fine columns' bins must allow this many combinations for each row.
const MIN_COMBINATIONS_PER_ROW: f64 = 100.0;
/// Coarse columns must allow this many combinations for each entity, and agree among this fraction of near rows.
const MIN_SPARSITY: f64 = 8.0;
const MIN_EXACT_FRACTION: f64 = 0.95;
/// In a smaller table, coarse columns form such combinations too easily.
const MIN_ROWS_FOR_COARSE_COLUMNS: usize = 500;
/// A difference of more than one part in this many of a column's bins counts as no larger.
const PARTS_OF_RANGE: usize = 6;
/// A column's weight stops growing when near rows differ in it by less than about this fraction of its bins.
const NEGLIGIBLE_DIFFERENCE: f64 = 0.008;
/// Two different categories are as far apart as two random numbers are: by this fraction of the bins.
const CATEGORY_DIFFERENCE: f64 = 1.0 / 3.0;

/// The *near* neighbours of a row are its first few. Its *far* neighbours are the last quarter of a longer list.
const NEAR_NEIGHBOURS: usize = 2;
const MAX_NEIGHBOURS: usize = 48;
/// The sizes of the samples that measure the distances, and the residuals.
const ROWS_FOR_DISTANCES: usize = 64;
const ROWS_FOR_RESIDUALS: usize = 256;
/// The most that the tightness may be in each pass. Each pass weights the columns by what the one before it found.
const MAX_TIGHTNESS_BY_PASS: [f64; 3] = [0.95, 0.8, 0.7];
/// Near neighbours' residuals must be correlated with a row's by this much more than far neighbours' are.
const MIN_CORRELATION: f64 = 0.25;
/// Correlated features alone can make rows look nearly this tight. Looser clusters need plainer residuals.
const MAX_PLAIN_TIGHTNESS: f64 = 0.55;
const MIN_CORRELATION_IF_LOOSE: f64 = 0.35;
const MAX_FAR_CORRELATION_IF_LOOSE: f64 = 0.05;

/// A table whose rows form tight clusters.
pub(super) struct Clusters<'a> {
    dataset: &'a BinnedDataset<'a>,
    rows: usize,
    distance: Distance,
    /// The usual distance from a row to its last near neighbour.
    near_distance: f64,
    /// Whether an ordinary table could have clusters like these, so that only the residuals can tell.
    needs_plain_residuals: bool,
}

/// A sampled row and its neighbours, with the nearest first.
struct Neighbourhood {
    centre: Neighbour,
    neighbours: Vec<Neighbour>,
}

impl Neighbourhood {
    fn near(&self) -> &[Neighbour] {
        &self.neighbours[..NEAR_NEIGHBOURS]
    }

    fn far(&self) -> &[Neighbour] {
        &self.neighbours[self.neighbours.len() * 3 / 4..]
    }
}

impl<'a> Clusters<'a> {
    /// Returns each way in which the rows cluster: in fine columns, and then in a combination of coarse ones.
    pub fn find(dataset: &'a BinnedDataset<'a>, rows: usize) -> Result<Vec<Self>> {
        let mut found = Vec::new();
        let fine_columns = choose_columns(dataset, |bins| bins.missing_bin >= MIN_BINS);
        if count_combinations(dataset, fine_columns.iter().copied()) >= MIN_COMBINATIONS_PER_ROW * rows as f64 {
            found.extend(Self::find_in(dataset, rows, &fine_columns, false)?);
        }
        let repeating_columns = choose_columns(dataset, |bins| dataset.repeated_values[bins.feature].is_some());
        if repeating_columns.len() > 1 && rows >= MIN_ROWS_FOR_COARSE_COLUMNS {
            found.extend(Self::find_in(dataset, rows, &repeating_columns, true)?);
        }
        Ok(found)
    }

    /// Learns which of `columns` stay nearly the same among near rows. Returns `None` unless the rows cluster in those.
    /// With `is_exact`, the rows of a cluster must agree exactly.
    fn find_in(dataset: &'a BinnedDataset<'a>, rows: usize, columns: &[usize], is_exact: bool) -> Result<Option<Self>> {
        let mut neighbourhoods = Vec::new();
        let mut weights = vec![1.0; columns.len()];
        let mut clusters = Self {
            dataset,
            rows,
            distance: Distance { terms: Vec::new() },
            near_distance: 0.0,
            needs_plain_residuals: true,
        };
        for max_tightness in MAX_TIGHTNESS_BY_PASS {
            let term = |(&column, &weight): (&usize, &f64)| distance_term(dataset, column, weight);
            clusters.distance.terms = columns.iter().zip(&weights).map(term).collect();
            neighbourhoods = clusters.sample_neighbourhoods(ROWS_FOR_DISTANCES, None)?;
            let tightness =
                if neighbourhoods.is_empty() { f64::INFINITY } else { tightness(&neighbourhoods, &weights) };
            if tightness > max_tightness {
                return Ok(None);
            }
            clusters.needs_plain_residuals = is_exact || tightness > MAX_PLAIN_TIGHTNESS;
            clusters.near_distance = median(neighbourhoods.iter().map(|around| last_distance(around.near())));
            weights = clusters.weights_by_stability(&neighbourhoods);
        }
        Ok(if is_exact { clusters.keep_exact_columns(&neighbourhoods) } else { Some(clusters) })
    }

    /// Keeps the columns in which near neighbours always agree. Returns `None` unless the rows have far fewer
    /// combinations of those than they could, and yet as many as a table has entities.
    fn keep_exact_columns(mut self, neighbourhoods: &[Neighbourhood]) -> Option<Self> {
        let agrees =
            |around: &Neighbourhood, index: usize| around.neighbours[0].point[index] == around.centre.point[index];
        let is_exact = |&index: &usize| {
            let agreements = neighbourhoods.iter().filter(|around| agrees(around, index)).count();
            agreements as f64 >= MIN_EXACT_FRACTION * neighbourhoods.len() as f64
        };
        let exact: Vec<usize> = (0..self.distance.terms.len()).filter(is_exact).collect();
        let count_alike = |around: &Neighbourhood| {
            let is_alike = |row: &&Neighbour| exact.iter().all(|&index| row.point[index] == around.centre.point[index]);
            1.0 + around.neighbours.iter().filter(is_alike).count() as f64
        };
        let rows_per_entity = median(neighbourhoods.iter().map(count_alike));
        self.distance.terms = exact.iter().map(|&index| self.distance.terms[index]).collect();
        self.near_distance = 0.0;

        let entities = self.rows as f64 / rows_per_entity;
        let combinations = count_combinations(self.dataset, self.distance.terms.iter().map(|term| term.column));
        let is_fingerprint = rows_per_entity > NEAR_NEIGHBOURS as f64 && combinations >= MIN_SPARSITY * entities;
        (is_fingerprint && entities >= min_entities(self.rows) as f64).then_some(self)
    }

    /// Whether the rows of a cluster have residuals that are alike, as those of other nearby rows are not.
    pub fn share_residuals(&self, probe: &Probe) -> Result<bool> {
        let neighbourhoods = self.sample_neighbourhoods(ROWS_FOR_RESIDUALS, Some(&probe.residuals))?;
        let correlation = |choose: fn(&Neighbourhood) -> &[Neighbour]| {
            let (mut products, mut squares) = (0.0, 0.0);
            for around in &neighbourhoods {
                for neighbour in choose(around) {
                    let [first, second] = [&around.centre, neighbour].map(|row| row.residual.map(|part| part as f64));
                    products += dot(first, second);
                    squares += dot(first, first).midpoint(dot(second, second));
                }
            }
            products / squares
        };
        let (near, far) = (correlation(Neighbourhood::near), correlation(Neighbourhood::far));
        Ok(match self.needs_plain_residuals {
            false => near - far >= MIN_CORRELATION,
            true => near >= MIN_CORRELATION_IF_LOOSE && far <= MAX_FAR_CORRELATION_IF_LOOSE,
        })
    }

    /// Returns the features that do most to tell the clusters apart.
    pub fn main_features(&self) -> Vec<usize> {
        const MAX_FEATURES: usize = 3;
        let mut terms = self.distance.terms.clone();
        terms.sort_by_key(|term| Reverse(term.weight * u16::from(term.max_difference)));
        terms.iter().take(MAX_FEATURES).map(|term| self.dataset.mapper.columns[term.column].feature).collect()
    }

    /// Links a sample of the rows into clusters, and returns the request that gives every row the nearest cluster.
    pub fn link(self) -> Result<AssignGroups> {
        let sample = self.sample(linking::sample_size(self.rows, &self.distance), None)?;
        Ok(linking::link(sample.into_iter().map(|row| row.point).collect(), self.distance, self.near_distance))
    }

    fn find_neighbours(
        &self,
        points: &[Vec<u8>],
        count: usize,
        residuals: Option<&Residuals>,
    ) -> Result<Vec<Vec<Neighbour>>> {
        let (distance, residuals) = (Cow::Borrowed(&self.distance), residuals.cloned());
        let (points, copies_together) = (points.into(), self.dataset.copies_together());
        let found = self.dataset.shard.ask(&FindNeighbours { distance, points, count, copies_together, residuals })?;
        Ok(found.into_iter().map(|neighbours| neighbours.rows).collect())
    }

    fn sample(&self, count: usize, residuals: Option<&Residuals>) -> Result<Vec<Neighbour>> {
        Ok(self.find_neighbours(&[Vec::new()], count, residuals)?.swap_remove(0))
    }

    /// Returns the neighbourhoods of `count` random rows, or none if the table has too few distinct rows.
    fn sample_neighbourhoods(&self, count: usize, residuals: Option<&Residuals>) -> Result<Vec<Neighbourhood>> {
        let n_neighbours = MAX_NEIGHBOURS.min(self.rows / 8);
        let centres = self.sample(count, residuals)?;
        let points: Vec<Vec<u8>> = centres.iter().map(|row| row.point.clone()).collect();
        // A row is among its own nearest rows, so one more is asked for.
        let lists = self.find_neighbours(&points, n_neighbours + 1, residuals)?;
        let to_neighbourhood = |(centre, mut neighbours): (Neighbour, Vec<Neighbour>)| {
            neighbours.retain(|neighbour| neighbour.key != centre.key);
            (neighbours.len() >= n_neighbours).then_some(Neighbourhood { centre, neighbours })
        };
        Ok(centres.into_iter().zip(lists).filter_map(to_neighbourhood).collect())
    }

    /// Returns a weight of up to 1 for each column. It is larger the less that near neighbours differ in the column.
    fn weights_by_stability(&self, neighbourhoods: &[Neighbourhood]) -> Vec<f64> {
        let stability = |(index, term): (usize, &DistanceTerm)| {
            let bins = &self.dataset.mapper.columns[term.column];
            let differences = neighbourhoods.iter().flat_map(|around| {
                around.near().iter().map(move |row| row.point[index].abs_diff(around.centre.point[index]))
            });
            let total: f64 = differences.map(|difference| fraction_of_bins(bins, difference)).sum();
            1.0 / (total / (NEAR_NEIGHBOURS * neighbourhoods.len()) as f64 + NEGLIGIBLE_DIFFERENCE)
        };
        let stabilities: Vec<f64> = self.distance.terms.iter().enumerate().map(stability).collect();
        let largest = stabilities.iter().copied().fold(0.0, f64::max);
        stabilities.iter().map(|stability| stability / largest).collect()
    }
}

/// Returns the columns to measure distances in, among those that are `wanted`.
fn choose_columns(dataset: &BinnedDataset, wanted: impl Fn(&FeatureBins) -> bool) -> Vec<usize> {
    let all = &dataset.mapper.columns;
    let is_suitable = |&column: &usize| {
        let FeatureBins { feature, missing_bin, .. } = all[column];
        let Distribution { rows, missing, counts, .. } = &dataset.distributions[feature];
        // The last count of a categorical feature is of all its rarer categories together.
        let n_buckets = counts.len() - usize::from(all[column].edges.is_none());
        let is_mostly_one_value = counts[..n_buckets].iter().chain([missing]).any(|count| 2 * count > *rows);
        // A flag or a short list of categories is often mostly one value, and is no worse for that.
        let is_usable = missing_bin <= u8::MAX.into() && !(is_mostly_one_value && missing_bin >= MIN_BINS);
        is_usable && wanted(&all[column]) && !dataset.is_time_feature(feature)
    };
    let mut columns: Vec<usize> = (0..all.len()).filter(is_suitable).collect();
    columns.sort_by_key(|&column| Reverse(all[column].missing_bin));
    columns.truncate(MAX_COLUMNS);
    columns
}

fn count_combinations(dataset: &BinnedDataset, columns: impl Iterator<Item = usize>) -> f64 {
    columns.map(|column| dataset.mapper.columns[column].missing_bin as f64).product()
}

fn distance_term(dataset: &BinnedDataset, column: usize, weight: f64) -> DistanceTerm {
    let bins = &dataset.mapper.columns[column];
    let max_difference = if bins.edges.is_some() { (bins.missing_bin / PARTS_OF_RANGE).max(1) as u8 } else { 1 };
    DistanceTerm { column, max_difference, weight: ((weight * MAX_TERM / f64::from(max_difference)) as u16).max(1) }
}

/// Converts a difference between two bins of a column to a fraction of all its bins.
fn fraction_of_bins(bins: &FeatureBins, difference: u8) -> f64 {
    match bins.edges {
        Some(_) => f64::from(difference) / bins.missing_bin as f64,
        None => f64::from(difference.min(1)) * CATEGORY_DIFFERENCE,
    }
}

/// Returns the usual ratio of a row's near distance to its far distance, over the ratio that evenly spread rows give.
fn tightness(neighbourhoods: &[Neighbourhood], weights: &[f64]) -> f64 {
    let ratio = |around: &Neighbourhood| (last_distance(around.near()) + 1.0) / (last_distance(around.far()) + 1.0);
    // Among evenly spread rows, the number within a distance grows as that distance to the power of the dimension.
    let dimension = weights.iter().sum::<f64>().powi(2) / weights.iter().map(|weight| weight * weight).sum::<f64>();
    let near_fraction = NEAR_NEIGHBOURS as f64 / neighbourhoods[0].neighbours.len() as f64;
    median(neighbourhoods.iter().map(ratio)) / libm::pow(near_fraction, 1.0 / dimension)
}

fn last_distance(neighbours: &[Neighbour]) -> f64 {
    neighbours.last().map_or(0.0, |last| last.distance.into())
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
