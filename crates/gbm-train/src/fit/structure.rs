//! The structure of a table: whether its rows run through time, and whether they repeat the same entities.

use gbm_base::Result;

use crate::context::FitRows;
use crate::entities::{Entities, Evidence, Recurrence, find_entities};
use crate::validation::{Holdout, Timeline, later_holdout};

#[derive(Default)]
pub(crate) struct Structure {
    /// The rows' times, if the table has a time and enough rows come before its latest.
    pub timeline: Option<Timeline>,
    /// The entities that were found. With the option `group`, none are looked for.
    pub entities: Option<Entities>,
}

impl Structure {
    /// Finds what the options have not told. It may be called only once for a dataset.
    pub fn find(fit_rows: &FitRows) -> Result<Self> {
        let (dataset, config) = (fit_rows.dataset, fit_rows.dataset.job.config);
        let mut structure = Self::default();
        if dataset.time.is_some() {
            let timeline = Timeline::measure(dataset, fit_rows.rows)?;
            structure.timeline = later_holdout(dataset, &timeline)?.and(Some(timeline));
        }
        // A user who gives a gap has said how to keep an entity's rows from flattering each other.
        if dataset.may_find_structure && config.gap.is_none() {
            structure.entities = find_entities(fit_rows, structure.timeline.as_ref())?;
        }
        Ok(structure)
    }

    /// Returns the feature that identifies the entities, if there is one.
    pub fn id(&self) -> Option<usize> {
        match self.entities {
            Some(Entities { evidence: Evidence::Id(feature), .. }) => Some(feature),
            _ => None,
        }
    }

    /// Whether the rows that the model is most likely to be asked about must be validated on other entities.
    ///
    /// That holds without a time. With one, it holds unless an entity's earlier rows go on telling about its later
    /// rows.
    pub fn needs_other_entities(&self) -> bool {
        self.entities.as_ref().is_some_and(|entities| entities.recurrence != Recurrence::Lasts)
    }

    /// Returns the one holdout that suits those rows best. `chosen` is the holdout that the options alone call for.
    pub fn cautious_holdout(&self, fit_rows: &FitRows, chosen: Holdout) -> Result<Holdout> {
        let mut holdout = chosen;
        if matches!(chosen, Holdout::Random { .. }) && self.timeline.is_some() {
            let timeline = Timeline::measure(fit_rows.dataset, fit_rows.rows)?;
            holdout = later_holdout(fit_rows.dataset, &timeline)?.unwrap_or(chosen);
        }
        Ok(if self.needs_other_entities() || chosen.is_by_group() { holdout.by_group() } else { holdout })
    }
}
