//! `drift`: compares each feature's distribution on the rows of a group with its distribution in training.
//!
//! The comparison needs only counts, so an engine may pass the rows to a [`Drift`] a batch at a time.

use arrow_array::ArrayRef;
use arrow_schema::DataType::{Float64, Utf8View};
use gbm_base::data::{CategoryLookup, FeatureInput, MISSING_CODE, Rows, Vocabulary, natural_order};
use gbm_base::monitor::check_cancelled;
use gbm_base::numeric::{Merge, TASK_ROWS, tasks};
use gbm_base::threads::catch_panics_fork_safe;
use gbm_base::{Monitor, Result, ensure, error};
use gbm_model::metric::ObservedCounts;
use gbm_model::model::{Buckets, Distribution};
use gbm_model::predict::{FeatureColumns, ScoringInputs};
use serde::{Deserialize, Serialize};

use crate::query::arguments::Arguments;
use crate::query::function::Parameter::{Features, Model};
use crate::query::function::{Body, Function};
use crate::query::models::ModelColumn;
use crate::query::results::{floats, list_type, null, struct_type, table, texts};

const FLOAT_FIELDS: [&str; 5] = ["psi", "missing", "trained_missing", "unseen", "out_of_range"];
/// Roughly the memory of one feature's buckets and counts.
const BYTES_PER_FEATURE: usize = 640;
/// Numbers are read and counted in blocks of this many rows.
const BLOCK_ROWS: usize = 1_024;

pub(crate) const DRIFT: Function = Function {
    name: "drift",
    description: "How far each feature's values have moved from those of training, the largest change first.",
    parameters: &[Model, Features],
    options: &[],
    result_type: || {
        list_type(struct_type(&[&[("feature", Utf8View)], &FLOAT_FIELDS.map(|name| (name, Float64))[..]].concat()))
    },
    check_text: None,
    body: Body::Aggregate(|arguments, _, _, monitor| {
        let mut drift = Drift::default();
        drift.add(&arguments, monitor)?;
        drift.result()
    }),
};

/// The counts of the rows so far. They do not depend on how the rows were divided into batches.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Drift {
    /// The digest of the model, once a row has had one.
    model_digest: Option<u128>,
    features: Vec<TrainedFeature>,
    n_rows: usize,
    /// The counts of each feature.
    observed: Vec<ObservedCounts>,
}

/// What the result needs to know about one of the model's features.
#[derive(Debug, Serialize, Deserialize)]
struct TrainedFeature {
    name: String,
    /// The distribution in training, if the model recorded it.
    distribution: Option<Distribution>,
    /// Whether the model lists every category that training saw, so that any other is unseen.
    lists_all_seen: bool,
}

/// One row of the result, with a field for each of [`FLOAT_FIELDS`]. All but `psi` are fractions of the rows.
struct FeatureDrift<'a> {
    name: &'a str,
    /// The population stability index.
    psi: Option<f64>,
    missing: f64,
    trained_missing: Option<f64>,
    unseen: Option<f64>,
    out_of_range: Option<f64>,
}

impl Drift {
    /// Counts more rows. Rows with a NULL model are skipped.
    pub fn add(&mut self, arguments: &Arguments, monitor: &dyn Monitor) -> Result<()> {
        catch_panics_fork_safe(|| {
            let (models, n_rows) = (ModelColumn::read(&arguments.values[0])?, arguments.row_count()?);
            let Some(model) = models.distinct.first().filter(|_| n_rows > 0) else { return Ok(()) };
            models.digests.iter().try_for_each(|&digest| self.check_same_model(digest))?;
            if self.features.is_empty() {
                let features = model.data.features.iter().enumerate().map(|(index, feature)| TrainedFeature {
                    name: feature.name.clone(),
                    distribution: model.data.summary.distributions.get(index).cloned(),
                    lists_all_seen: feature.lists_all_seen,
                });
                self.features = features.collect();
            }
            let rows_with_model =
                models.has_nulls().then(|| tasks::filter(n_rows, |row| models.codes[row] != MISSING_CODE));
            let rows = Rows::subset_or_all(&rows_with_model, n_rows);
            let feature_columns = FeatureColumns::from_columns(&arguments.features)?;
            let inputs = feature_columns.inputs(model)?;
            let count_range = |range| {
                let rows = rows.slice(range);
                let count = |feature| check_cancelled(monitor).map(|()| count_feature(&inputs, feature, &rows));
                (0..self.features.len()).map(count).collect()
            };
            let parts: Vec<Result<Vec<ObservedCounts>>> =
                tasks::map(tasks::ranges(rows.len(), TASK_ROWS), rows.len(), count_range);
            self.n_rows += rows.len();
            parts.into_iter().try_for_each(|part| part.map(|part| self.observed.merge(part)))
        })
    }

    /// Records the first model's digest, and fails on any other.
    fn check_same_model(&mut self, digest: u128) -> Result<()> {
        ensure!(
            *self.model_digest.get_or_insert(digest) == digest,
            Model,
            "the model must be the same on every row of a group, since each remembers its own training rows. \
             Group by the column that it comes from."
        );
        Ok(())
    }

    /// Serialises the counts, for [`Self::merge`] in another process.
    pub fn state(&self) -> Vec<u8> {
        postcard::to_stdvec(self).expect("lists of known length always encode")
    }

    /// Adds the [state](Self::state) of other rows.
    pub fn merge(&mut self, state: &[u8]) -> Result<()> {
        let other: Self =
            postcard::from_bytes(state).map_err(|e| error!(Internal, "a state of drift is damaged: {e}"))?;
        let Some(digest) = other.model_digest else { return Ok(()) };
        self.check_same_model(digest)?;
        self.features = other.features;
        self.n_rows += other.n_rows;
        self.observed.merge(other.observed);
        Ok(())
    }

    /// Estimates the memory that the counts take.
    pub fn bytes(&self) -> usize {
        size_of::<Self>() + BYTES_PER_FEATURE * self.features.len()
    }

    /// Returns the result of `drift` on the rows so far.
    pub fn result(&self) -> Result<ArrayRef> {
        if self.n_rows == 0 {
            return Ok(null(&DRIFT.result_type()));
        }
        let features = self.features.iter().zip(&self.observed);
        let mut drifts: Vec<_> = features.map(|(feature, observed)| feature.compare(observed, self.n_rows)).collect();
        drifts.sort_by(|a, b| natural_order(a.name, b.name));
        // Features with the same `psi`, or with none, are ordered by the rows that the model must treat as missing.
        let severity = |drift: &FeatureDrift| (drift.psi, drift.missing + drift.unseen.unwrap_or(0.0));
        drifts.sort_by(|a, b| severity(b).partial_cmp(&severity(a)).unwrap_or(std::cmp::Ordering::Equal));
        table(vec![
            ("feature", texts(drifts.iter().map(|drift| drift.name))),
            ("psi", floats(drifts.iter().map(|drift| drift.psi))),
            ("missing", floats(drifts.iter().map(|drift| drift.missing))),
            ("trained_missing", floats(drifts.iter().map(|drift| drift.trained_missing))),
            ("unseen", floats(drifts.iter().map(|drift| drift.unseen))),
            ("out_of_range", floats(drifts.iter().map(|drift| drift.out_of_range))),
        ])
    }
}

impl TrainedFeature {
    fn compare(&self, observed: &ObservedCounts, n_rows: usize) -> FeatureDrift<'_> {
        let trained = self.distribution.as_ref();
        let novel_fraction = observed.novel as f64 / n_rows as f64;
        let unseen = self.lists_all_seen.then_some(novel_fraction);
        let (unseen, out_of_range) = match trained.map(|trained| &trained.buckets) {
            Some(Buckets::Numbers { .. }) => (Some(0.0), Some(novel_fraction)),
            Some(_) => (unseen, Some(0.0)),
            None => (unseen, None),
        };
        FeatureDrift {
            name: &self.name,
            psi: trained.map(|trained| observed.stability_index(n_rows, trained)),
            missing: observed.missing as f64 / n_rows as f64,
            trained_missing: trained.map(|trained| trained.missing as f64 / trained.rows as f64),
            unseen,
            out_of_range,
        }
    }
}

/// Counts one feature's values on some rows, in the [`Buckets`] of its distribution in training.
fn count_feature(inputs: &ScoringInputs, feature_index: usize, rows: &Rows) -> ObservedCounts {
    let (model, input) = (inputs.model, inputs.input(feature_index));
    let feature = &model.data.features[feature_index];
    let buckets = model.data.summary.distributions.get(feature_index).map(|trained| &trained.buckets);
    // Without a distribution, the two buckets that any kind of feature may use are counted and then ignored.
    let mut observed = ObservedCounts { counts: vec![0; buckets.map_or(2, Buckets::len)], ..ObservedCounts::default() };
    let most_common = buckets.and_then(|buckets| match buckets {
        Buckets::Categories { commonest, .. } | Buckets::Tokens { commonest } => Some(commonest),
        Buckets::Numbers { .. } => None,
    });
    match (model.lookup(feature_index), buckets) {
        _ if feature.has_tokens() => {
            let vocabulary = most_common.map(Vocabulary::new).unwrap_or_default();
            let token_sets = input.token_sets(feature.feature_type, &vocabulary, rows);
            let (other_bucket, empty_bucket) = (observed.counts.len() - 2, observed.counts.len() - 1);
            for index in 0..rows.len() {
                let Some(tokens) = token_sets.get(index) else {
                    observed.missing += 1;
                    continue;
                };
                tokens.codes.iter().for_each(|&code| observed.counts[code as usize] += 1);
                observed.counts[other_bucket] += tokens.token_count - tokens.codes.len();
                observed.counts[empty_bucket] += usize::from(tokens.token_count == 0);
            }
        }
        (Some(model_lookup), _) => {
            let bucket_lookup = most_common.map(CategoryLookup::new).unwrap_or_default();
            count_categories(input, &bucket_lookup, model_lookup, rows, &mut observed);
            // If the model lists only some categories, one that it lacks may still have been seen in training.
            if !feature.lists_all_seen {
                let other_count = observed.counts.last_mut().expect("the other categories have a bucket");
                *other_count += std::mem::take(&mut observed.novel);
            }
        }
        (None, Some(Buckets::Numbers { range, edges })) => count_numbers(input, *range, edges, rows, &mut observed),
        (None, _) => count_numbers(input, [f64::NEG_INFINITY, f64::INFINITY], &[], rows, &mut observed),
    }
    observed
}

/// Counts the numbers up to each edge. A number outside the range of training is novel.
fn count_numbers(input: FeatureInput, [min, max]: [f64; 2], edges: &[f64], rows: &Rows, observed: &mut ObservedCounts) {
    let mut block = [0.0; BLOCK_ROWS];
    for range in tasks::ranges(rows.len(), block.len()) {
        let values = &mut block[..range.len()];
        input.fill(&rows.slice(range), values);
        let count_up_to = |edge: f64| values.iter().filter(|&&value| (min <= value) & (value <= edge)).count();
        let n_missing = values.iter().filter(|value| value.is_nan()).count();
        let mut n_counted = 0;
        for (count, &edge) in observed.counts.iter_mut().zip(edges.iter().chain([&max])) {
            let cumulative = count_up_to(edge.min(max));
            *count += cumulative - n_counted;
            n_counted = cumulative;
        }
        observed.missing += n_missing;
        observed.novel += values.len() - n_missing - n_counted;
    }
}

/// Counts each category that has a bucket, and the model's other categories in the last bucket. Any other is novel.
fn count_categories(
    input: FeatureInput,
    bucket_lookup: &CategoryLookup,
    model_lookup: &CategoryLookup,
    rows: &Rows,
    observed: &mut ObservedCounts,
) {
    let (mut buckets, mut codes) = (vec![0; rows.len()], vec![0; rows.len()]);
    input.fill_codes(bucket_lookup, rows, &mut buckets);
    input.fill_codes(model_lookup, rows, &mut codes);
    let other_bucket = observed.counts.len() - 1;
    for (index, (bucket, code)) in buckets.into_iter().zip(codes).enumerate() {
        match (bucket, code) {
            (MISSING_CODE, MISSING_CODE) if input.is_missing(rows.get(index)) => observed.missing += 1,
            (MISSING_CODE, MISSING_CODE) => observed.novel += 1,
            _ => observed.counts[other_bucket.min(bucket as usize)] += 1,
        }
    }
}
