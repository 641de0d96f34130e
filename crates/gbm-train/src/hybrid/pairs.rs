//! Offers the trees differences, products and ratios of features. A tree needs many splits to follow a boundary such
//! as `debt / income > 0.4`, and one split if it has that ratio.

use std::borrow::Cow;

use gbm_base::Result;
use gbm_base::data::FeatureType;
use gbm_model::model::Operator;
use gbm_shard::requests::hybrid::{Pair, SketchPairs};
use gbm_tree::binning::FeatureBins;

use crate::context::FitContext;
use crate::plan::BoostParams;
use crate::search::{Candidate, Folds, Search};

/// Pairs are made of this many features: the numbers with the highest gains.
const PAIRED_FEATURES: usize = 8;
/// A number with fewer bins than this is a flag or a grade, which trees combine easily.
const MIN_BINS: usize = 5;
/// A difference is nearly one of its two features, unless their spreads are within this factor.
const MAX_RATIO_OF_SPREADS: f64 = 8.0;
/// No other run has this variant of the seed.
const SEED_VARIANT: usize = 1 << 24;
/// The validation loss is noisy on later rows and on other entities. There, pairs must lower it by this fraction.
const MIN_GAIN_ON_UNLIKE_ROWS: f64 = 0.05;

/// Adds a candidate with pairs to a search whose other candidates have been screened.
pub(crate) fn try_pairs<'a, 'b>(folds: &Folds<'a, 'b>, search: &mut Search<'a, 'b>) -> Result<()> {
    let Some(&(best, without_pairs)) = search.ranking().first() else { return Ok(()) };
    let Some(params) = with_pairs(&folds.context, &search.candidates[best])? else { return Ok(()) };
    folds.screen(search, [params])?;
    let result = search.result_of(search.candidates.len() - 1);
    let gains_much = result.is_some_and(|result| result.excess_over(without_pairs) < -MIN_GAIN_ON_UNLIKE_ROWS);
    let holdout = folds.context.plan.holdout;
    if (holdout.is_later() || holdout.is_by_group()) && !gains_much {
        search.candidates.pop();
    }
    Ok(())
}

/// Returns a candidate's settings with pairs of the features that gained most, or `None` if there are no such pairs.
fn with_pairs(context: &FitContext, best: &Candidate) -> Result<Option<BoostParams>> {
    let dataset = context.dataset;
    let gain = |column: &FeatureBins| best.trials.iter().map(|trial| trial.run.gains[column.feature]).sum::<f64>();
    let is_useful = |column: &&FeatureBins| column.edges().len() + 1 >= MIN_BINS && gain(column) > 0.0;
    let mut columns: Vec<&FeatureBins> = dataset.mapper.columns.iter().filter(is_useful).collect();
    columns.sort_by(|a, b| gain(b).total_cmp(&gain(a)));
    columns.truncate(PAIRED_FEATURES);
    let mut pairs = Vec::new();
    for (index, first) in columns.iter().enumerate() {
        columns[index + 1..].iter().for_each(|second| pairs.extend(pairs_of(context, [first, second])));
    }
    if pairs.is_empty() {
        return Ok(None);
    }

    let sketches = dataset.shard.ask(&SketchPairs { pairs: Cow::Borrowed(&pairs), max_bins: dataset.max_bins })?;
    let with_bins = |(pair, sketch): (Pair, _)| {
        Some((pair, FeatureBins::from_sketch(pair.features[0], &sketch, dataset.max_bins)?))
    };
    let pairs: Vec<_> = pairs.into_iter().zip(sketches).filter_map(with_bins).collect();
    Ok(Some(BoostParams { pairs, ..best.params.with_seed_variant(SEED_VARIANT) }))
}

/// Returns the pairs of two columns that can mean something.
fn pairs_of(context: &FitContext, columns: [&FeatureBins; 2]) -> Vec<Pair> {
    let features = columns.map(|column| column.feature);
    let pair = |operator| Pair { features, operator };
    let types = features.map(|feature| context.dataset.mapper.features[feature].feature_type);
    // A time has no natural zero, so only the difference of two times means anything.
    if types.iter().any(|feature_type| matches!(feature_type, FeatureType::Timestamp | FeatureType::Time)) {
        return Vec::from_iter((types[0] == types[1]).then(|| pair(Operator::Difference)));
    }
    let edges = columns.map(FeatureBins::edges);
    let [first_spread, second_spread] = edges.map(|edges| edges[3 * edges.len() / 4] - edges[edges.len() / 4]);
    let have_like_spreads = (first_spread / second_spread).max(second_spread / first_spread) <= MAX_RATIO_OF_SPREADS;
    // A divisor must not change its sign.
    let ratio = match edges.map(|edges| edges[0] >= 0.0) {
        [_, true] => Some(pair(Operator::Ratio)),
        [true, false] => Some(Pair { features: [features[1], features[0]], operator: Operator::Ratio }),
        [false, false] => None,
    };
    let difference = have_like_spreads.then(|| pair(Operator::Difference));
    [Some(pair(Operator::Product)), ratio, difference].into_iter().flatten().collect()
}
