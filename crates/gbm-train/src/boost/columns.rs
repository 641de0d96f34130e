//! Prepares the binned columns that a run's trees split on: the features, and their encodings.

use std::borrow::Cow;

use gbm_base::Result;
use gbm_base::data::Categories;
use gbm_model::model::{Encoding, EncodingRule};
use gbm_shard::requests::columns::{GatherColumns, SumCategoryGradients};
use gbm_shard::requests::hybrid::Pair;
use gbm_shard::{RowShuffle, RunId};
use gbm_tree::binning::FeatureBins;

use super::category_ranks::columns_to_rank;
use super::run_rows::TextEncodings;
use crate::input::BinnedDataset;
use crate::plan::BoostParams;

/// The sampled learner keeps each row's leaf, its rounded gradient and hessian, and whether it is drawn.
const SAMPLING_ROW_BYTES: usize = 5;

pub(super) struct RunColumns<'a> {
    /// The bins of each column. The dataset's columns come first, and then one column for each encoding.
    pub bins: Cow<'a, [FeatureBins]>,
    pub encodings: Vec<Encoding>,
}

/// Fits the run's target and count encodings, and has the shard gather every column for the run's rows.
///
/// A target encoding is computed from the gradients, so those must be up to date.
pub(super) fn gather_columns<'a>(
    dataset: &'a BinnedDataset,
    run: RunId,
    params: &BoostParams,
    text_encodings: &[TextEncodings],
) -> Result<RunColumns<'a>> {
    let (shard, mapper) = (dataset.shard, &dataset.mapper);
    let shuffle = RowShuffle { seed: !params.seed, together: params.together };
    let mut columns = RunColumns { bins: Cow::from(&mapper.columns), encodings: Vec::new() };
    let mut encoded = Vec::new();
    for &feature in
        mapper.encoded_features.iter().filter(|feature| !params.tree.constraints.ignored_features.contains(feature))
    {
        let categories = mapper.features[feature].categories.as_ref().map_or(0, Categories::len);
        let sums = shard.ask(&SumCategoryGradients { run, feature, categories, shuffle })?;
        let (category_bins, bins_and_encodings) = sums.encode(feature, columns.encodings.len(), dataset.max_bins);
        encoded.push(category_bins);
        for (bins, encoding) in bins_and_encodings {
            columns.bins.to_mut().push(bins);
            columns.encodings.push(encoding);
        }
    }
    let pair_encodings = params.pairs.iter().map(|&(Pair { features: [first, second], operator }, ref bins)| {
        (bins.clone(), Encoding { feature: first as u32, rule: EncodingRule::Pair { operator, second: second as u32 } })
    });
    for (bins, encoding) in
        text_encodings.iter().flat_map(|text| &text.bins_and_encodings).cloned().chain(pair_encodings)
    {
        columns.bins.to_mut().push(FeatureBins { encoding: Some(columns.encodings.len()), ..bins });
        columns.encodings.push(encoding);
    }
    let text_columns = text_encodings.iter().map(|text| Cow::Borrowed(&text.columns)).collect();
    let pairs = params.pairs.iter().map(|(pair, bins)| (*pair, bins.edges().into())).collect();
    let needs_histograms = params.sampling.is_none() || params.gam_init;
    let rank_bytes = columns_to_rank(params, &columns.bins).len() * params.trees_to_grow(dataset.task.outputs);
    let sampling_row_bytes = if params.sampling.is_some() { SAMPLING_ROW_BYTES + rank_bytes } else { 0 };
    shard.ask(&GatherColumns { run, encoded, text_columns, pairs, shuffle, needs_histograms, sampling_row_bytes })?;
    Ok(columns)
}
