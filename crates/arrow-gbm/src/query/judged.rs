//! The rows that an aggregate judges: which count, and how labels in different columns match.

use gbm_base::data::{FeatureType, Rows, Source, check_long_integers, factorize, survival};
use gbm_base::error::listed;
use gbm_base::numeric::ExactSum;
use gbm_base::{Column, Result, ensure, error, limits};
use gbm_model::metric::Scored;
use gbm_model::options::Settings;
use gbm_model::options::declared::{EVENT, LIST, POSITIVE_LABEL, SCORE_EXPOSURE, WEIGHT};

/// The rows with a weight and an exposure above zero, and nothing missing.
pub(super) struct Judged {
    rows: Vec<u32>,
    weight: Option<Vec<f64>>,
    group: Option<Vec<u32>>,
}

impl Judged {
    /// Picks from the first `rows` those on which each of `needed` has a value.
    pub fn new(rows: usize, needed: &[&Column], settings: &Settings) -> Result<Self> {
        Self::of(rows, needed, settings, false)
    }

    /// The same where predictions are averaged rather than judged, so that one of zero counts too.
    pub fn with_zero_exposure(rows: usize, needed: &[&Column], settings: &Settings) -> Result<Self> {
        Self::of(rows, needed, settings, true)
    }

    fn of(rows: usize, needed: &[&Column], settings: &Settings, keeps_zero: bool) -> Result<Self> {
        let (all, mut kept) = (Rows::Range(0..rows), vec![true; rows]);
        for column in needed.iter().copied().chain(settings.column(EVENT)) {
            if FeatureType::of(column.value_type()).is_some_and(|feature_type| feature_type != FeatureType::Text) {
                let values = Source::new(column, "column")?.numbers(&all);
                kept.iter_mut().zip(values).for_each(|(kept, value)| *kept &= !value.is_nan());
                continue;
            }
            let mut present = vec![true; rows];
            column.read(&all, &mut present, |array, places, out| {
                if let Some(nulls) = array.logical_nulls() {
                    places.each(out, |place, slot| *slot = nulls.is_valid(place));
                }
            });
            kept.iter_mut().zip(present).for_each(|(kept, present)| *kept &= present);
        }
        if let Some(column) = settings.column(SCORE_EXPOSURE) {
            let exposures = Source::numeric(column, "exposure")?.numbers(&all);
            kept.iter_mut()
                .zip(exposures)
                .for_each(|(kept, exposure)| *kept &= (keeps_zero || exposure != 0.0) && !exposure.is_nan());
        }
        let mut weight = None;
        if let Some(column) = settings.column(WEIGHT) {
            let weights = Source::numeric(column, "weight")?.numbers(&all);
            if let Some(wrong) = weights.iter().find(|weight| **weight < 0.0 || weight.is_infinite()) {
                let name = column.name();
                return Err(error!(Data, "weight '{name}' must be finite and 0 or more, but it holds {wrong}."));
            }
            kept.iter_mut().zip(&weights).for_each(|(kept, &weight)| *kept &= weight > 0.0);
            weight =
                Some(weights.into_iter().zip(&kept).filter(|(_, kept)| **kept).map(|(weight, _)| weight).collect());
        }
        let rows: Vec<_> = (0..rows as u32).filter(|&row| kept[row as usize]).collect();
        let mut group = None;
        if let Some(column) = settings.column(LIST) {
            let (source, rows) = (Source::new(column, "group")?, Rows::Picked(&rows));
            let (distinct, codes) = factorize(&source, &rows);
            check_long_integers(&source, "group", &rows, &distinct, &codes)?;
            group = Some(codes);
        }
        Ok(Self { group, rows, weight })
    }

    pub fn rows(&self) -> Rows<'_> {
        Rows::of_picked(&self.rows)
    }

    /// That of the `index`th of its rows.
    pub fn weight(&self, index: usize) -> f64 {
        self.weight.as_ref().map_or(1.0, |weight| weight[index])
    }

    pub fn total_weight(&self) -> f64 {
        self.weight
            .as_ref()
            .map_or(self.rows.len() as f64, |weight| ExactSum::from_iter(weight.iter().copied()).value())
    }

    /// A column's numbers, which must be finite.
    pub fn numbers(&self, column: &Column, role: &str) -> Result<Vec<f64>> {
        let source = Source::new(column, role)?;
        let source = if source.feature_type == FeatureType::Text { Source::numeric(column, role)? } else { source };
        let values = source.numbers(&self.rows());
        match values.iter().find(|value| value.is_infinite()) {
            Some(value) => Err(error!(Data, "{role} '{}' must be finite, but it holds {value}.", column.name())),
            None => Ok(values),
        }
    }

    /// The targets as times, each with its event.
    pub fn times(&self, column: &Column, settings: &Settings) -> Result<Vec<f64>> {
        let advice = "true for a row whose time ended in the event, false for one that is still waiting";
        let events =
            settings.column(EVENT).ok_or_else(|| error!(Option, "concordance needs the option 'event': {advice}."))?;
        let (times, events) = (self.numbers(column, "target")?, survival::events(events, &self.rows())?);
        let least = times.iter().fold(0.0, |least: f64, &time| least.min(time));
        ensure!(least == 0.0, Data, "target '{}' must be a time of 0 or more, but it holds {least}.", column.name());
        Ok(times.into_iter().zip(events).map(|(time, event)| survival::target(time, event == 1.0)).collect())
    }

    pub fn scored<'a>(&'a self, target: &'a [f64], predictions: &'a [f64], width: usize) -> Scored<'a> {
        Scored { target, predictions, width, weight: self.weight.as_deref(), group: self.group.as_deref() }
    }
}

/// A column of labels with no missing value.
pub(super) struct Labelled {
    /// The distinct labels as text, in ascending order.
    pub names: Vec<String>,
    pub codes: Vec<u32>,
    /// How the column would write false and true, unless it is text.
    truths: Option<[&'static str; 2]>,
}

const TRUTHS: [[&str; 2]; 2] = [["false", "true"], ["0", "1"]];

impl Labelled {
    pub fn read(column: &Column, role: &str, rows: &Rows) -> Result<Self> {
        let source = Source::new(column, role)?;
        let (categories, codes) = factorize(&source, rows);
        let (count, limit) = (categories.len(), limits::LABELS);
        ensure!(
            count <= limit,
            Limit,
            "{role} '{}' has {count} distinct values, past the limit of {limit} labels. Is it a label?",
            column.name()
        );
        let truths = (source.feature_type != FeatureType::Text).then(|| TRUTHS[usize::from(!source.is_boolean())]);
        let mut labelled = Self { names: vec![], codes, truths };
        labelled.names = (0..count).map(|code| labelled.spelt(&categories.text(code))).collect();
        Ok(labelled)
    }

    /// A label from elsewhere as this column writes it: `1` and `true` are one label.
    pub fn spelt(&self, label: &str) -> String {
        let truth = TRUTHS.iter().find_map(|pair| pair.iter().position(|known| *known == label));
        self.truths.zip(truth).map_or(label, |(own, truth)| own[truth]).into()
    }

    /// The label that the option `label` names.
    pub fn asked(&self, settings: &Settings) -> Option<String> {
        settings.text(POSITIVE_LABEL).map(|label| self.spelt(label))
    }

    /// Each row's place among `labels`, which gain those that they lack.
    pub fn places_in(&self, labels: &mut Vec<String>) -> Vec<f64> {
        let places: Vec<_> = self.names.iter().map(|name| place_of(name, labels) as f64).collect();
        self.codes.iter().map(|&code| places[code as usize]).collect()
    }

    /// As [`Self::places_in`], for the labels that have probabilities. A small group may hold only a label that is
    /// new, but a target of several with none among them is the wrong column.
    pub fn places_among_predicted(&self, labels: &mut Vec<String>) -> Result<Vec<f64>> {
        ensure!(
            self.names.len() < 2 || self.names.iter().any(|name| labels.contains(name)),
            Data,
            "the target's labels are {}, but the predictions are for {}. Pass the target as it was in training.",
            listed(&self.names),
            listed(&*labels)
        );
        Ok(self.places_in(labels))
    }
}

/// A label's place, which is the last if it is new.
pub(super) fn place_of(label: &str, labels: &mut Vec<String>) -> usize {
    labels.iter().position(|known| known == label).unwrap_or_else(|| {
        labels.push(label.into());
        labels.len() - 1
    })
}

/// `true` or `1`, if these are all false and true, or all 0 and 1.
pub(super) fn natural_positive(labels: &[String]) -> Option<&'static str> {
    TRUTHS.iter().find(|pair| labels.iter().all(|label| pair.contains(&label.as_str()))).map(|pair| pair[1])
}

/// The labels of all the lists. Lists that agree keep their order, and otherwise it is the one training would give.
pub(super) fn merged(mut lists: Vec<Vec<String>>) -> Vec<String> {
    lists.dedup();
    let mut labels = lists.concat();
    if lists.len() > 1 {
        let number = |label: &str| label.parse().unwrap_or(f64::NAN);
        labels.sort_by(|a, b| number(a).total_cmp(&number(b)).then_with(|| a.cmp(b)));
        labels.dedup();
    }
    labels
}

/// The place of the positive label among those that have probabilities, where one is asked for or natural.
pub(super) fn positive_place(asked: Option<String>, labels: &[String]) -> Result<Option<usize>> {
    let place = |label: &str| labels.iter().position(|known| known == label);
    match asked {
        Some(label) => place(&label).map(Some).ok_or_else(|| {
            error!(Option, "there is no probability for the label '{label}'. The labels are {}.", listed(labels))
        }),
        None => Ok(natural_positive(labels).and_then(place)),
    }
}

/// A threshold is for one label, so among more than two it needs the option `label`.
pub(super) fn check_threshold(settings: &gbm_model::metric::Settings, labels: &[String]) -> Result<()> {
    ensure!(
        settings.threshold.is_none() || settings.label.is_some() || labels.len() <= 2,
        Option,
        "option 'threshold' needs the option 'label', to say which of {} it is for.",
        listed(labels)
    );
    Ok(())
}
