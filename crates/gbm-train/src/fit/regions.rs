//! Decides which fits a model needs, and which *region* of the features each of them serves.
//!
//! Random rows choose a model that recalls dates and ids. That is right for a row within the period of training, with a
//! known id, and wrong for any other. So each other kind of row gets a fit of its own, validated on rows of that kind.

use gbm_base::Result;

use super::cautious::{self, CautiousStudy, FOR_LATER_ROWS, FOR_NEW_ENTITIES};
use super::structure::Structure;
use super::study::Study;
use crate::context::FitRows;
use crate::entities::Recurrence;
use crate::finish::{Fit, Fits, Region, describe_holdout};
use crate::plan::SearchPlan;
use crate::validation::{Holdout, choose_holdout, groups_recur};

/// Makes the fits of one model.
pub(crate) fn fit_each_region<'a>(fit_rows: FitRows<'a, '_>) -> Result<Fits<'a>> {
    let FitRows { dataset, rows, counts, .. } = fit_rows;
    let mut notes = dataset.notes.clone();
    let holdout = choose_holdout(dataset, rows, counts, &mut notes)?;
    let structure = if holdout.fraction().is_some() { Structure::find(&fit_rows)? } else { Structure::default() };
    notes.extend(gap_note(fit_rows, &structure)?);

    let Studies { studies, region, ordinary_share } = match (holdout, structure.id()) {
        (Holdout::Random { by_group: false, .. }, _) if dataset.may_add_trees() => {
            study_each_region(fit_rows, &structure, holdout)?
        }
        // The latest rows of the same ids say nothing about unseen ones.
        (Holdout::Later { fraction, .. }, Some(id)) if dataset.may_add_trees() && !structure.needs_other_entities() => {
            let unseen = study_unseen_ids(fit_rows, id, Holdout::Random { fraction, by_group: true })?;
            let studies = vec![study_for_all_rows(fit_rows, &structure, holdout)?, unseen];
            Studies { studies, region: Region::by_id(id, Region::Fit(0), Region::Fit(1)), ordinary_share: 0.0 }
        }
        _ => Studies::of_one(study_for_all_rows(fit_rows, &structure, holdout)?),
    };
    // The summary gives the highest of the losses on rows that are unlike the training rows.
    let loss = |&index: &usize| studies[index].report.result().map_or(f64::NEG_INFINITY, |result| result.loss);
    // With the option `time`, it gives the loss on the rows that the user has said to expect.
    let is_cautious = |&index: &usize| studies[index].plan.holdout != holdout && !holdout.is_later();
    let reported = (0..studies.len()).filter(is_cautious).max_by(|a, b| loss(a).total_cmp(&loss(b))).unwrap_or(0);

    let fits = studies.into_iter().map(|study| study.into_fit(fit_rows)).collect::<Result<Vec<_>>>()?;
    notes.extend_from_slice(&fits[reported].report.notes);
    let holdout = describe_holdout(dataset, &fits, reported, structure.entities.as_ref());
    Ok(Fits { fits, region, ordinary_share, reported, holdout, notes })
}

/// Makes one fit, for a fold of cross-validation.
pub(crate) fn fit_once<'a>(fit_rows: FitRows<'a, '_>, structure: &Structure) -> Result<Fit<'a>> {
    let holdout = choose_holdout(fit_rows.dataset, fit_rows.rows, fit_rows.counts, &mut Vec::new())?;
    study_for_all_rows(fit_rows, structure, holdout)?.into_fit(fit_rows)
}

/// The studies of one model. The other fields are as in [`Fits`].
struct Studies<'a> {
    studies: Vec<Study<'a>>,
    region: Region,
    ordinary_share: f64,
}

impl<'a> Studies<'a> {
    fn of_one(study: Study<'a>) -> Self {
        Self { studies: vec![study], region: Region::Fit(0), ordinary_share: 0.0 }
    }
}

/// Returns the study for a model that has one region. `holdout` is the one that the options alone call for.
fn study_for_all_rows<'a>(fit_rows: FitRows<'a, '_>, structure: &Structure, holdout: Holdout) -> Result<Study<'a>> {
    let cautious = structure.cautious_holdout(&fit_rows, holdout)?;
    if cautious.is_later() {
        let plan = plan_for_later_rows(fit_rows, structure, cautious)?;
        // If the time was only found, rows within the period may be predicted too, and they need it as a feature.
        let serves_the_period = !holdout.is_later() && fit_rows.test_rows.is_none();
        return Study::run(
            fit_rows,
            if serves_the_period { SearchPlan { optional_features: Vec::new(), ..plan } } else { plan },
        );
    }
    if cautious != holdout && fit_rows.dataset.job.config.may_average_runs() {
        let ordinary = Study::run(fit_rows, fit_rows.plan(holdout)?)?;
        let cautious = study_hidden_entities(fit_rows, &ordinary)?.map(|cautious| cautious.merge(&ordinary));
        return Ok(cautious.unwrap_or(ordinary));
    }
    Study::run(fit_rows, fit_rows.plan(cautious)?)
}

/// Returns a study for each kind of row that needs one. `random` is the holdout of random rows.
fn study_each_region<'a>(fit_rows: FitRows<'a, '_>, structure: &Structure, random: Holdout) -> Result<Studies<'a>> {
    let by_time = |within: Region, later: usize| match fit_rows.dataset.time.as_ref().zip(structure.timeline.as_ref()) {
        Some((time, timeline)) => Region::by_time(time, timeline.last_time, within, Region::Fit(later)),
        None => within,
    };
    let n_regions = by_time(Region::Fit(0), 1).count() + usize::from(structure.id().is_some());
    let fit_rows = FitRows { n_regions, ..fit_rows };

    let ordinary = Study::run(fit_rows, fit_rows.plan(random)?)?;
    let has_hidden_entities = structure.entities.is_some() && structure.id().is_none();
    let for_entities = if has_hidden_entities { study_hidden_entities(fit_rows, &ordinary)? } else { None };
    let keeps_ordinary_trees = for_entities.as_ref().is_none_or(|cautious| cautious.ordinary_share == 1.0);
    let for_entities = for_entities.map(|cautious| cautious.merge(&ordinary));
    let for_unseen_ids = structure.id().map(|id| study_unseen_ids(fit_rows, id, random.by_group())).transpose()?;
    let later = structure.cautious_holdout(&fit_rows, random)?;
    let (for_later_rows, ordinary_share) = match later {
        // Held-out entities cannot show what it costs to recall an entity whose effect has faded. So such later rows
        // get no share of the ordinary ensemble.
        Holdout::Later { by_group: true, .. } => {
            (Some(Study::run(fit_rows, plan_for_later_rows(fit_rows, structure, later)?)?), 0.0)
        }
        Holdout::Later { .. } => {
            let plan = plan_for_later_rows(fit_rows, structure, later)?;
            let cautious = cautious::study(fit_rows, plan, &ordinary, &FOR_LATER_ROWS)?;
            // The later rows can share the ordinary trees only if the model has those for the rows within the period.
            match keeps_ordinary_trees {
                true => (Some(cautious.study), cautious.ordinary_share),
                false => (Some(cautious.merge(&ordinary)), 0.0),
            }
        }
        _ => (None, 0.0),
    };
    let studies: Vec<Study> =
        [for_entities.or(Some(ordinary)), for_unseen_ids, for_later_rows].into_iter().flatten().collect();

    let by_id = |known: Region| match structure.id() {
        Some(id) => Region::by_id(id, known, Region::Fit(1)),
        None => known,
    };
    let by_time = |within: Region| by_time(within, studies.len() - 1);
    // Later rows that were validated on other entities have not relied on ids, so their trees serve the unseen ids too.
    let region = if later.is_by_group() { by_time(by_id(Region::Fit(0))) } else { by_id(by_time(Region::Fit(0))) };
    Ok(Studies { studies, region, ordinary_share })
}

/// Returns how to serve both known and new entities, for a model that cannot tell which a row is.
/// Returns `None` if `ordinary`, the study of random rows, serves them both already.
fn study_hidden_entities<'a>(fit_rows: FitRows<'a, '_>, ordinary: &Study) -> Result<Option<CautiousStudy<'a>>> {
    let plan = fit_rows.plan(ordinary.plan.holdout.by_group())?;
    let cautious = cautious::study(fit_rows, plan, ordinary, &FOR_NEW_ENTITIES)?;
    Ok(cautious.is_harder.then_some(cautious))
}

fn study_unseen_ids<'a>(fit_rows: FitRows<'a, '_>, id: usize, holdout: Holdout) -> Result<Study<'a>> {
    Study::run(fit_rows, SearchPlan { ignored_id: Some(id), ..fit_rows.plan(holdout)? })
}

fn plan_for_later_rows(fit_rows: FitRows, structure: &Structure, holdout: Holdout) -> Result<SearchPlan> {
    Ok(SearchPlan {
        // Other entities cannot show whether an id helps, so it is left out.
        ignored_id: structure.id().filter(|_| holdout.is_by_group()),
        optional_features: fit_rows.dataset.time.iter().flat_map(|time| time.dating_features.clone()).collect(),
        ..fit_rows.plan(holdout)?
    })
}

/// Returns a note that advises the option `gap`, if the same entities recur over time and it was not given.
fn gap_note(fit_rows: FitRows, structure: &Structure) -> Result<Option<String>> {
    let (dataset, config) = (fit_rows.dataset, fit_rows.dataset.job.config);
    let Some(timeline) = structure.timeline.as_ref().filter(|_| config.gap.is_none()) else { return Ok(None) };
    let recurs = match &structure.entities {
        Some(entities) => entities.recurrence != Recurrence::None,
        None => config.has_group() && groups_recur(dataset, fit_rows.rows, timeline)?,
    };
    Ok(recurs.then(|| {
        "The same customers, or other entities, recur over time. If a target takes a while to be known, as when it \
         says who leaves within six months, give that time in the option 'gap'."
            .into()
    }))
}
