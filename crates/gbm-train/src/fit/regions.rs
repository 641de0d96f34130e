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

    let is_untold =
        matches!(holdout, Holdout::Random { by_group: false, .. }) && dataset.job.config.columns.time.is_none();
    let Studies { studies, region, ordinary_share } = match is_untold && dataset.may_add_trees() {
        true => study_each_region(fit_rows, &structure, holdout)?,
        false => Studies::of_one(study_for_all_rows(fit_rows, &structure, holdout)?),
    };
    // The summary gives the highest of the losses on rows that are unlike the training rows.
    let loss = |&index: &usize| studies[index].report.result().map_or(f64::NEG_INFINITY, |result| result.loss);
    let is_cautious = |&index: &usize| studies[index].plan.holdout != holdout;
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
        return study_hidden_entities(fit_rows, holdout);
    }
    Study::run(fit_rows, fit_rows.plan(cautious)?)
}

/// Returns a study for each kind of row that needs one. `random` is the holdout of random rows.
fn study_each_region<'a>(fit_rows: FitRows<'a, '_>, structure: &Structure, random: Holdout) -> Result<Studies<'a>> {
    let mut studies = vec![match (&structure.entities, structure.id()) {
        (Some(_), None) => study_hidden_entities(fit_rows, random)?,
        _ => Study::run(fit_rows, fit_rows.plan(random)?)?,
    }];
    if let Some(id) = structure.id() {
        studies.push(Study::run(fit_rows, SearchPlan { ignored_id: Some(id), ..fit_rows.plan(random.by_group())? })?);
    }
    let by_id = |known: Region| match structure.id() {
        Some(id) => Region::by_id(id, known, Region::Fit(1)),
        None => known,
    };
    let Some((time, timeline)) = fit_rows.dataset.time.as_ref().zip(structure.timeline.as_ref()) else {
        return Ok(Studies { studies, region: by_id(Region::Fit(0)), ordinary_share: 0.0 });
    };

    let later_fit = Region::Fit(studies.len());
    let by_time = |within: Region| Region::by_time(time, timeline.last_time, within, later_fit);
    let plan = plan_for_later_rows(fit_rows, structure, structure.cautious_holdout(&fit_rows, random)?)?;
    // Held-out entities cannot show what it costs to recall an entity whose effect has faded. So such later rows get no
    // share of the ordinary ensemble. Their fit has not relied on ids, so it serves the unseen ones too.
    if plan.holdout.is_by_group() {
        studies.push(Study::run(fit_rows, plan)?);
        return Ok(Studies { studies, region: by_time(by_id(Region::Fit(0))), ordinary_share: 0.0 });
    }
    let CautiousStudy { study, ordinary_share, .. } = cautious::study(fit_rows, plan, &studies[0], &FOR_LATER_ROWS)?;
    studies.push(study);
    Ok(Studies { studies, region: by_id(by_time(Region::Fit(0))), ordinary_share })
}

/// Returns one study that serves both known and new entities, for a model that cannot tell which a row is.
fn study_hidden_entities<'a>(fit_rows: FitRows<'a, '_>, random: Holdout) -> Result<Study<'a>> {
    let ordinary = Study::run(fit_rows, fit_rows.plan(random)?)?;
    Ok(cautious::study(fit_rows, fit_rows.plan(random.by_group())?, &ordinary, &FOR_NEW_ENTITIES)?.merge(ordinary))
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
