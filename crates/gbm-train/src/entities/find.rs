//! Runs the tests for entities in turn, and has the shard group the rows by the first that passes.

use gbm_base::Result;
use gbm_shard::requests::neighbours::AssignGroups;

use super::clusters::Clusters;
use super::probe::Probe;
use super::recurrence::{self, Recurrence};
use super::{attributes, ids};
use crate::context::FitRows;
use crate::progress::Reporter;
use crate::validation::Timeline;

/// With fewer rows than this, no test can tell entities from chance.
const MIN_ROWS: usize = 100;

/// The entities of a table. The shard holds each row's entity as its group.
pub(crate) struct Entities {
    pub evidence: Evidence,
    pub recurrence: Recurrence,
}

/// What gives a row's entity away.
pub(crate) enum Evidence {
    /// This categorical feature.
    Id(usize),
    /// The values of these features, which stay the same or nearly so.
    Values(Vec<usize>),
}

/// Looks for entities among the rows. It may be called only once for a dataset.
pub(crate) fn find_entities(fit_rows: &FitRows, timeline: Option<&Timeline>) -> Result<Option<Entities>> {
    let (dataset, rows) = (fit_rows.dataset, fit_rows.counts.len());
    if rows < MIN_ROWS || dataset.has_counts {
        return Ok(None);
    }
    let (id_candidates, attribute_candidates) = (ids::candidates(dataset, rows), attributes::candidates(dataset, rows));
    let clusters = Clusters::find(dataset, rows)?;
    if id_candidates.is_empty() && attribute_candidates.is_empty() && clusters.is_empty() {
        return Ok(None);
    }
    let reporter = Reporter::silent();
    let possible_ids = id_candidates.iter().map(|candidate| candidate.feature).collect();
    let Some(probe) = &Probe::run(fit_rows, possible_ids, &reporter)? else { return Ok(None) };

    let (evidence, grouping) = if let Some((feature, grouping)) = ids::find(&id_candidates, probe)? {
        (Evidence::Id(feature), grouping)
    } else if let Some(column) = attributes::find(dataset, &attribute_candidates, probe)? {
        (Evidence::Values(vec![dataset.mapper.columns[column].feature]), AssignGroups::ByBin { column })
    } else if let Some(clusters) = first_with_shared_residuals(clusters, probe)? {
        (Evidence::Values(clusters.main_features()), clusters.link()?)
    } else {
        return Ok(None);
    };
    dataset.shard.ask(&grouping)?;
    let is_classifier = !dataset.task.labels.is_empty();
    let recurrence = timeline
        .map_or(Ok(Recurrence::None), |timeline| recurrence::measure(probe, timeline, &grouping, is_classifier))?;
    Ok(Some(Entities { evidence, recurrence }))
}

fn first_with_shared_residuals<'a>(candidates: Vec<Clusters<'a>>, probe: &Probe) -> Result<Option<Clusters<'a>>> {
    for clusters in candidates {
        if clusters.share_residuals(probe)? {
            return Ok(Some(clusters));
        }
    }
    Ok(None)
}
