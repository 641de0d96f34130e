//! Chooses the flags, scores and count of each feature of text, tags or maps, for one set of training rows.

use std::borrow::Cow;
use std::cmp::Reverse;

use gbm_base::Result;
use gbm_base::data::{Categories, FeatureType};
use gbm_model::model::{Encoding, EncodingRule};
use gbm_shard::requests::counts::RowCounts;
use gbm_shard::requests::maps::SketchKeys;
use gbm_shard::requests::text_features::{SketchTextColumn, SumTermGradients, TextFeatureId};
use gbm_shard::{MAX_FLAGS, NumericTextColumn, Role, RowShuffle, Selection, TextColumns};
use gbm_tree::binning::{FeatureBins, ValueSketch};

use super::keys;
use super::ridge::Ridge;
use super::term_sums::TermSums;
use crate::boost::{Booster, RunRows, Scores, TextEncodings};
use crate::context::FitContext;
use crate::input::MIN_TERM_ROWS;
use crate::plan::BoostParams;
use crate::progress::Reporter;

/// A text gets flags for this many terms: those with the largest gains.
const TEXT_FLAGS: usize = 48;
/// Tags get this many flags by gain. Their remaining flags go to the most common tags, because a tag may matter only in
/// an interaction, and then it has no gain by itself.
const TAG_FLAGS_BY_GAIN: usize = 96;
/// Only this many outputs get a linear score: the first ones.
const MAX_SCORES: usize = 32;
/// A feature with this few terms gets no linear score, because the flags cover all its terms.
const MAX_TERMS_WITHOUT_A_SCORE: usize = 16;
/// The settings of the short run on the other features.
const RESIDUAL_ROUNDS: usize = 30;
const RESIDUAL_LEARNING_RATE: f64 = 0.2;
const RESIDUAL_MIN_LEAF_ROWS: usize = 20;

/// Fits the encodings of each text or tags feature to the rows `train`, whose counts are `counts`.
pub(crate) fn encode_text_features(
    context: &FitContext,
    train: &Selection,
    counts: &RowCounts,
) -> Result<Vec<TextEncodings>> {
    let (dataset, loss_stats, mapper) = (context.dataset, context.loss_stats, &context.dataset.mapper);
    if mapper.text_features.is_empty() {
        return Ok(Vec::new());
    }
    // The effects of the other features would drown out the terms. So a short run fits those features first, and the
    // terms are fitted to its residuals.
    let has_other_features = !mapper.columns.is_empty() || !mapper.encoded_features.is_empty();
    let rounds = if has_other_features { RESIDUAL_ROUNDS } else { 0 };
    let max_leaves = (counts.len() / 500).clamp(4, 31);
    let mut params =
        BoostParams::auxiliary(dataset, loss_stats, rounds, RESIDUAL_LEARNING_RATE, max_leaves, RESIDUAL_MIN_LEAF_ROWS);
    params.together = context.plan.together;
    params.tree.constraints.ignored_features.extend(context.plan.ignored_id);
    let booster = Booster { dataset, loss_stats, reporter: &Reporter::silent(), keeps_train_scores: true };
    let (_, mut scores) = booster.run(&params, RunRows::train_only(train, counts))?;
    scores.restore_best(Role::Train)?;
    scores.update_gradients()?;
    mapper.text_features.iter().map(|&feature| encode_feature(context, feature, &scores)).collect()
}

/// Returns one feature's flags, then its linear scores, and then its count. A map has the values of some keys, and
/// then its linear scores. They are fitted to the gradients at `scores`.
fn encode_feature(context: &FitContext, feature: usize, scores: &Scores) -> Result<TextEncodings> {
    let dataset = context.dataset;
    let (shard, max_bins) = (dataset.shard, dataset.max_bins);
    let is_free_text = dataset.mapper.features[feature].is_free_text;
    let is_map = dataset.mapper.features[feature].feature_type == FeatureType::Map;
    let terms = dataset.mapper.features[feature].categories.as_ref().map_or(0, Categories::len);
    let shuffle = RowShuffle { seed: !dataset.job.config.seed, together: context.plan.together };
    let text_feature = TextFeatureId { run: scores.run, feature, shuffle };

    let sum_output = |output: usize| {
        let sums = shard.ask(&SumTermGradients { text_feature, output, terms })?;
        Ok(TermSums { sums, chance_gain: scores.scales(output).dispersion })
    };
    let by_output = (0..dataset.task.outputs.min(MAX_SCORES)).map(sum_output).collect::<Result<Vec<_>>>()?;
    let term_rows = |code: usize| by_output[0].sums[code].rows as usize;
    // A term is usable if several training rows have it, but not all of them. A key's values may vary even so.
    let is_usable = |&code: &usize| term_rows(code) >= MIN_TERM_ROWS && (is_map || term_rows(code) < scores.rows);
    let usable_terms: Vec<usize> = (0..terms).filter(is_usable).collect();
    let key_statistics = if is_map { keys::measure(shard, text_feature, &by_output)? } else { Vec::new() };

    let mut columns =
        TextColumns { feature, shuffle, terms, flag_terms: Vec::new(), keys: Vec::new(), numeric: Vec::new() };
    let mut bins_and_encodings = Vec::new();
    let encoding = |rule| Encoding { feature: feature as u32, rule };

    if is_map {
        let codes = keys::choose(&usable_terms, &by_output[0], &key_statistics);
        let sketches = shard.ask(&SketchKeys { text_feature, keys: terms, codes: (&codes).into(), max_bins })?;
        for (code, sketch) in codes.into_iter().zip(sketches) {
            let Some(bins) = FeatureBins::from_sketch(feature, &sketch, max_bins) else { continue };
            columns.keys.push((code, bins.edges().into()));
            bins_and_encodings.push((bins, encoding(EncodingRule::KeyValue(code))));
        }
    } else {
        for code in choose_flag_terms(usable_terms.clone(), &by_output, is_free_text) {
            let rows = term_rows(code);
            let sketch = ValueSketch::from_counts([(0.0, scores.rows - rows), (1.0, rows)].into_iter(), max_bins);
            let bins = FeatureBins::from_sketch(feature, &sketch, max_bins).expect("some rows lack the term");
            columns.flag_terms.push(code as u32);
            bins_and_encodings.push((bins, encoding(EncodingRule::HasToken(code as u32))));
        }
    }

    if usable_terms.len() > MAX_TERMS_WITHOUT_A_SCORE {
        for (output, term_sums @ TermSums { sums, chance_gain }) in by_output.iter().enumerate() {
            let key_factors = key_statistics.get(output).map_or(&[][..], |statistics| &statistics.factors);
            let ridge =
                Ridge { shard, text_feature, output, sums, usable_terms: &usable_terms, is_free_text, key_factors };
            let Some(weights) = ridge.fit(*chance_gain)? else { continue };
            let sketch =
                shard.ask(&SketchTextColumn { text_feature, weights: Some(Cow::Borrowed(&weights)), max_bins })?;
            let Some(bins) = FeatureBins::from_out_of_fold_sketch(feature, &sketch, max_bins) else { continue };
            // The model stores each term's mean weight over the folds, and leaves out the intercept.
            let means: Vec<f32> = weights.means()[..terms].into();
            let rule = match key_statistics.get(output) {
                Some(statistics) => {
                    EncodingRule::KeyScore { shares: keys::shares(&means, statistics, term_sums), weights: means }
                }
                None => EncodingRule::TokenScore(means),
            };
            columns.numeric.push(NumericTextColumn { weights: Some(weights), edges: bins.edges().into() });
            bins_and_encodings.push((bins, encoding(rule)));
        }
    }

    // A map has no count, so that a key which the model does not know changes nothing.
    let count_sketch =
        (!is_map).then(|| shard.ask(&SketchTextColumn { text_feature, weights: None, max_bins })).transpose()?;
    if let Some(bins) = count_sketch.and_then(|sketch| FeatureBins::from_sketch(feature, &sketch, max_bins)) {
        columns.numeric.push(NumericTextColumn { weights: None, edges: bins.edges().into() });
        bins_and_encodings.push((bins, encoding(EncodingRule::TokenCount)));
    }
    Ok(TextEncodings { columns, bins_and_encodings })
}

/// Returns the terms among `codes` that get a flag.
fn choose_flag_terms(mut codes: Vec<usize>, by_output: &[TermSums], is_free_text: bool) -> Vec<usize> {
    let total_gain = |code: usize| -> f64 { by_output.iter().map(|output| output.flag_gain(code)).sum() };
    // Gains are never negative, so their bits sort as the gains do.
    codes.sort_by_cached_key(|&code| Reverse(total_gain(code).to_bits()));
    let remaining_codes = codes.get_mut(TAG_FLAGS_BY_GAIN..).unwrap_or_default();
    remaining_codes.sort_by_key(|&code| Reverse(by_output[0].sums[code].rows));
    codes.truncate(if is_free_text { TEXT_FLAGS } else { MAX_FLAGS });
    codes
}
