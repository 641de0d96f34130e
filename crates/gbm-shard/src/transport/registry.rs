//! The list of all requests, and the server side of a remote shard, which finds a request in that list by its name.
//!
//! A request that is missing from the list cannot be passed to `ask`: the call does not compile.

use gbm_base::{Result, error};

use crate::requests::{
    bin, blend, columns, counts, hybrid, line_search, maps, neighbours, profile, read, residuals, run, sampled_tree,
    scores, survival, target, text_features, tree, trend, validation_sample, vector_tree, vocabulary,
};
use crate::transport::scanned::{Scannable, ScannedShard};
use crate::transport::shard::Shard;
use crate::transport::wire::{Named, answer_reply, decode};

/// Implements [`Named`] and [`Scannable`] for each request, and defines `answer_first`.
///
/// Requests are listed in groups, each headed by the method of [`ScannedShard`] that answers them.
macro_rules! register_requests {
    ($($scan_method:ident { $($request:ty,)+ })+) => {
        $($(
            impl Named for $request {
                const NAME: &'static str = stringify!($request);
            }

            impl Scannable for $request {
                fn answer_by_scan(&self, shard: &ScannedShard) -> Result<Self::Answer> {
                    shard.$scan_method(self)
                }
            }
        )+)+

        /// Answers the first request of a message. Returns the reply, and the rest of the message.
        fn answer_first<'a>(shard: &dyn Shard, message: &'a [u8]) -> Result<(Vec<u8>, &'a [u8])> {
            let (name, rest) = decode::<&str>(message)?;
            $($(if name == <$request>::NAME {
                let (request, rest) = decode::<$request>(rest)?;
                return Ok((answer_reply(&shard.ask(&request)?)?, rest));
            })+)+
            Err(error!(Internal, "a shard got the unknown request '{name}'"))
        }
    };
}

register_requests! {
    read_rows { read::ReadRows, }
    // These requests read the raw columns, so they come between `ReadRows` and `BinRows`.
    answer_from_blocks {
        profile::CompareOffsets, profile::ProfileFeatures<'_>,
        vocabulary::CountTextLengths, vocabulary::SampleTexts, vocabulary::TallyTermHashes, vocabulary::CountTerms<'_>,
    }
    bin_rows { bin::BinRows<'_>, }
    // These requests come after `BinRows`.
    answer_from_table {
        blend::BlendScores<'_>, blend::SumPredictions,
        columns::SumCategoryGradients, columns::GatherColumns<'_>,
        counts::CountRows<'_>, counts::CountGroups<'_>, counts::ProbeKeys<'_>, counts::SketchTimes<'_>,
        hybrid::SketchPairs<'_>, hybrid::SampleRows<'_>, hybrid::AddBlend<'_>,
        line_search::ProbeResiduals<'_>, line_search::SumMoments, line_search::FindNonFiniteLoss,
        maps::FindKeyRanges, maps::SumKeyMoments<'_>, maps::SketchKeys<'_>,
        neighbours::FindNeighbours<'_>, neighbours::AssignGroups,
        residuals::SumResiduals,
        run::StartRun<'_>, run::EndBoosting, run::EndRun,
        sampled_tree::SumBins<'_>, sampled_tree::RankCategories<'_>, sampled_tree::DrawSample, sampled_tree::RouteRows<'_>,
        sampled_tree::AddRoutedTree<'_>,
        scores::AddBaseScores<'_>, scores::AddBinEffects<'_>, scores::EvaluateLoss<'_>, scores::SaveBestScores,
        scores::Predict,
        survival::SumRisks,
        target::SketchTarget, target::SumTarget, target::TargetsByBin,
        text_features::SumTermGradients, text_features::EvaluateTermWeights<'_>, text_features::SketchTextColumn<'_>,
        tree::StartTree, tree::SplitLeaves<'_>, tree::SumLeaves, tree::AddTree<'_>,
        trend::SumDrift,
        validation_sample::SampleValidationRows,
        vector_tree::ProjectGradients<'_>, vector_tree::SumEachOutput<'_>, vector_tree::AddVectorTree<'_>,
    }
}

/// Answers each request of a message in order, and returns the reply to the last one.
pub fn reply(shard: &dyn Shard, mut message: &[u8]) -> Result<Vec<u8>> {
    loop {
        let (reply, rest) = answer_first(shard, message)?;
        if rest.is_empty() {
            return Ok(reply);
        }
        message = rest;
    }
}
