//! Chooses the flags, scores and count of each text or tags feature, for one set of training rows.

use std::borrow::Cow;
use std::cmp::Reverse;

use gbm_base::Result;
use gbm_base::data::Categories;
use gbm_model::model::{Encoding, TokenRule};
use gbm_shard::requests::counts::RowCounts;
use gbm_shard::requests::text_features::{SketchTextColumn, SumTermGradients, TextFeatureId};
use gbm_shard::{MAX_FLAGS, NumericTextColumn, Role, Selection, TextColumns};
use gbm_tree::binning::{FeatureBins, ValueSketch};
use gbm_tree::loss::gradients::GradientSum;

use super::ridge;
use crate::boost::{Booster, RunRows, Scores, TextEncodings};
use crate::context::FitContext;
use crate::input::MIN_ROWS_OF_A_TERM;
use crate::plan::BoostParams;
use crate::progress::Reporter;

/// The flags that go to the terms that gain most, in a text and among tags. Tags get the rest by their rows, since one
/// may matter only beside another feature.
const TEXT_FLAGS: usize = 48;
const TAG_FLAGS: usize = 96;
/// The outputs that get a score each. A classifier with more uses its first ones.
const MAX_SCORES: usize = 32;
/// Flags alone can follow this few terms.
const MAX_TERMS_WITHOUT_A_SCORE: usize = 16;

/// The encodings that these rows call for.
pub(crate) fn encode_text_features(
    context: &FitContext,
    train: &Selection,
    counts: &RowCounts,
) -> Result<Vec<TextEncodings>> {
    let (dataset, loss_stats, mapper) = (context.dataset, context.loss_stats, &context.dataset.mapper);
    if mapper.bags.is_empty() {
        return Ok(Vec::new());
    }
    // What the other features explain would drown the terms out, so a short run takes that away first.
    let rounds = if mapper.columns.is_empty() && mapper.encoded.is_empty() { 0 } else { 30 };
    let params = BoostParams::auxiliary(dataset, loss_stats, rounds, 0.2, (counts.len() / 500).clamp(4, 31), 20);
    let booster = Booster { dataset, loss_stats, reporter: &Reporter::silent(), keeps_train_scores: true };
    let (_, mut scores) = booster.run(&params, RunRows::train_only(train, counts))?;
    scores.restore_best(Role::Train)?;
    scores.update_gradients()?;
    mapper.bags.iter().map(|&feature| encode(context, feature, &scores)).collect()
}

fn encode(context: &FitContext, feature: usize, scores: &Scores) -> Result<TextEncodings> {
    let (dataset, max_bins) = (context.dataset, context.dataset.max_bins);
    let (shard, declared) = (dataset.shard, &dataset.mapper.features[feature]);
    let (terms, shuffle) =
        (declared.categories.as_ref().map_or(0, Categories::len), dataset.shuffle(!dataset.job.config.seed));
    let bags = TextFeatureId { run: scores.run, feature, shuffle };
    let sums = (0..dataset.task.outputs.min(MAX_SCORES))
        .map(|output| shard.ask(&SumTermGradients { text_feature: bags, output, terms }));
    let sums = sums.collect::<Result<Vec<_>>>()?;
    let chance: Vec<f64> = (0..sums.len()).map(|output| scores.scales(output).dispersion).collect();

    let is_known = |own: &GradientSum<i64>| (MIN_ROWS_OF_A_TERM..scores.rows).contains(&(own.rows as usize));
    let known: Vec<usize> = (0..terms).filter(|&code| is_known(&sums[0][code])).collect();
    let mut columns = TextColumns { feature, shuffle, terms, flag_terms: Vec::new(), numeric: Vec::new() };
    let mut meanings = Vec::new();
    let encoding = |values, rule| Encoding { feature: feature as u32, values, rule: Some(rule) };
    for code in flags(known.clone(), &sums, &chance, declared.is_free_text) {
        let rows = sums[0][code].rows as usize;
        let sketch = ValueSketch::of_counts([(0.0, scores.rows - rows), (1.0, rows)].into_iter(), max_bins);
        let bins = FeatureBins::of_numbers(feature, &sketch, max_bins).expect("some rows lack the term");
        columns.flag_terms.push(code as u32);
        meanings.push((bins, encoding(Vec::new(), TokenRule::Flag(code as u32))));
    }
    for (output, sums) in sums.iter().enumerate().filter(|_| known.len() > MAX_TERMS_WITHOUT_A_SCORE) {
        let ridge = ridge::Ridge { shard, bags, output, sums, known: &known, is_free_text: declared.is_free_text };
        let Some(weights) = ridge.fit(chance[output])? else { continue };
        let sketch =
            shard.ask(&SketchTextColumn { text_feature: bags, weights: Some(Cow::Borrowed(&weights)), max_bins })?;
        let Some(bins) = FeatureBins::out_of_fold(feature, &sketch, max_bins) else { continue };
        let (values, edges) = (weights.means()[..terms].into(), bins.edges().into());
        columns.numeric.push(NumericTextColumn { weights: Some(weights), edges });
        meanings.push((bins, encoding(values, TokenRule::Score)));
    }
    if let Some(bins) = FeatureBins::of_numbers(
        feature,
        &shard.ask(&SketchTextColumn { text_feature: bags, weights: None, max_bins })?,
        max_bins,
    ) {
        columns.numeric.push(NumericTextColumn { weights: None, edges: bins.edges().into() });
        meanings.push((bins, encoding(Vec::new(), TokenRule::Count)));
    }
    Ok(TextEncodings { columns, bins_and_encodings: meanings })
}

/// Chooses among some terms. For each output, `sums` has those of each term and then of all the rows, and `chance` what
/// a split gains by chance.
fn flags(mut codes: Vec<usize>, sums: &[Vec<GradientSum<i64>>], chance: &[f64], is_free_text: bool) -> Vec<usize> {
    let gain = |code: usize| -> f64 {
        let of_output = |(sums, chance): (&Vec<GradientSum<i64>>, &f64)| {
            let (own, all) = (sums[code], sums[sums.len() - 1]);
            let (share, prior) =
                (own.hessian as f64 / all.hessian.max(1) as f64, 5.0 * all.hessian as f64 / all.rows as f64);
            let gradient = own.gradient as f64 - share * all.gradient as f64;
            gradient * gradient / ((own.hessian as f64 * (1.0 - share) + prior) * chance).max(1.0)
        };
        sums.iter().zip(chance).map(of_output).sum()
    };
    codes.sort_by_cached_key(|&code| Reverse(gain(code).to_bits()));
    codes.get_mut(TAG_FLAGS..).unwrap_or_default().sort_by_key(|&code| Reverse(sums[0][code].rows));
    codes.truncate(if is_free_text { TEXT_FLAGS } else { MAX_FLAGS });
    codes
}
