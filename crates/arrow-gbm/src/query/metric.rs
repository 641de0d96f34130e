//! `metric`.

use arrow_array::ArrayRef;
use arrow_schema::DataType;
use gbm_base::data::{FeatureType, Source};
use gbm_base::error::listed;
use gbm_base::{Column, Monitor, Result, ensure, error};
use gbm_model::metric;
use gbm_model::metric::Metric;
use gbm_model::options::declared::{
    DECIDING, EVENT, LIST, MEASURING, PINBALL_LEVEL, POSITIVE_LABEL, POWER, THRESHOLD, WEIGHT,
};
use gbm_model::options::{Settings, constant};

use super::Parameter::{Name, Prediction, Target};
use super::judged::{Judged, Labelled, check_threshold, merged, natural_positive, place_of, positive_place};
use super::probabilities::Entries;
use super::results::floats;
use super::{Arguments, Body, Function};

pub(super) const METRIC: Function = Function {
    name: "metric",
    description: "One metric of predictions from any source, such as 'rmse' or 'auc'. It is NULL where undefined.",
    parameters: &[Name, Target, Prediction],
    options: &[&[WEIGHT, EVENT], DECIDING, MEASURING],
    result_type: || DataType::Float64,
    check_text: Some(|name| Metric::parse(name).map(drop)),
    body: Body::Aggregate(aggregate),
};

fn aggregate(arguments: Arguments, settings: &Settings, rows: usize, _: &dyn Monitor) -> Result<ArrayRef> {
    let (name, target, prediction) = (&arguments.values[0], &arguments.values[1], &arguments.values[2]);
    let metric = match constant("name", name)? {
        serde_json::Value::Null => return Ok(floats([None])),
        serde_json::Value::String(name) => Metric::parse(&name)?,
        other => {
            return Err(error!(Option, "the metric's name comes first, as text such as 'rmse', but it is {other}."));
        }
    };
    check_options(metric, settings)?;
    let judged = Judged::new(rows, &[target, prediction], settings)?;
    if judged.rows().len() == 0 {
        return Ok(floats([None]));
    }
    if metric.is_for_labels() {
        let call = Call { metric, settings, target: Labelled::read(target, "target", &judged.rows())?, judged };
        return Ok(floats([call.measure(prediction)?]));
    }
    let defaults = metric::Settings::DEFAULT;
    let level = settings.number(PINBALL_LEVEL);
    let own = metric::Settings {
        quantiles: if level.is_some() { level.as_slice() } else { defaults.quantiles },
        tweedie_power: settings.number(POWER).unwrap_or(defaults.tweedie_power),
        ..defaults
    };
    let target =
        if metric == Metric::Concordance { judged.times(target, settings) } else { judged.numbers(target, "target") }?;
    let prediction = judged.numbers(prediction, "prediction")?;
    Ok(floats([metric.of(&judged.scored(&target, &prediction, 1), &own)?]))
}

fn check_options(metric: Metric, settings: &Settings) -> Result<()> {
    let uses = [
        (THRESHOLD, metric.counts_decisions(), "accuracy, precision, recall and f1"),
        (POSITIVE_LABEL, metric.is_for_labels(), "the metrics of a classifier"),
        (PINBALL_LEVEL, metric == Metric::Pinball, "pinball"),
        (POWER, metric == Metric::TweedieDeviance, "tweedie_deviance"),
        (LIST, metric == Metric::Ndcg, "ndcg"),
        (EVENT, metric == Metric::Concordance, "concordance"),
    ];
    for (option, is_used, users) in uses {
        let (option, given) = (option.name(), settings.has(option));
        ensure!(is_used || !given, Option, "option '{option}' is for {users}, not {}. Leave it out.", metric.name());
    }
    Ok(())
}

/// A metric whose target is a label.
struct Call<'a> {
    metric: Metric,
    settings: &'a Settings,
    target: Labelled,
    judged: Judged,
}

impl Call<'_> {
    fn measure(&self, prediction: &Column) -> Result<Option<f64>> {
        let data_type = prediction.value_type();
        let decides = self.metric.counts_decisions() && !self.settings.has(THRESHOLD);
        match data_type {
            DataType::List(_) | DataType::LargeList(_) => self.of_probabilities(prediction),
            _ if FeatureType::of(data_type) == Some(FeatureType::Text) => {
                ensure!(
                    decides,
                    Data,
                    "prediction '{}' holds labels, but {} needs probabilities. Use predict or predict_proba.",
                    prediction.name(),
                    if self.settings.has(THRESHOLD) { "a threshold" } else { self.metric.name() }
                );
                self.of_labels(prediction)
            }
            _ if decides && (data_type.is_integer() || data_type == &DataType::Boolean) => self.of_labels(prediction),
            _ => self.of_scores(prediction),
        }
    }

    /// The predictions are the labels that the rows were given.
    fn of_labels(&self, prediction: &Column) -> Result<Option<f64>> {
        let mut given = Labelled::read(prediction, "prediction", &self.judged.rows())?;
        given.names = given.names.iter().map(|name| self.target.spelt(name)).collect();
        let mut labels = Vec::new();
        let (target, given) = (self.target.places_in(&mut labels), given.places_in(&mut labels));
        let (asked, natural) = (self.target.asked(self.settings), natural_positive(&labels));
        // Against a label that occurs nowhere, perhaps a misspelt one, every row would count as right.
        if asked.as_deref().is_some_and(|asked| Some(asked) != natural && labels.iter().all(|label| label != asked)) {
            return Ok(None);
        }
        let positive = asked.or(natural.map(Into::into));
        let positive = positive.map(|label| place_of(&label, &mut labels));
        Ok(self.metric.of_decisions(&self.judged.scored(&target, &given, 1), labels.len(), positive))
    }

    /// The predictions are one label's probabilities, or scores that rise with them.
    fn of_scores(&self, prediction: &Column) -> Result<Option<f64>> {
        let names = &self.target.names;
        let positive =
            self.target.asked(self.settings).or(natural_positive(names).map(Into::into)).ok_or_else(|| {
                error!(
                    Option,
                    "the target's labels are {}. Say with the option 'label' whose probability '{}' is, \
                 or pass the result of predict_proba.",
                    listed(names),
                    prediction.name()
                )
            })?;
        let is_positive: Vec<_> = names.iter().map(|name| f64::from(*name == positive)).collect();
        let target: Vec<_> = self.target.codes.iter().map(|&code| is_positive[code as usize]).collect();
        let scores = Source::numeric(prediction, "prediction")?.numbers(&self.judged.rows());
        let both: Vec<_> = scores.iter().flat_map(|&score| [1.0 - score, score]).collect();
        let threshold = self.settings.number(THRESHOLD).or(Some(0.5));
        let own = metric::Settings { threshold, ..metric::Settings::DEFAULT };
        self.metric.of(&self.judged.scored(&target, &both, 2), &own)
    }

    /// The predictions are lists of labels and probabilities. A label that a list lacks has probability 0.
    fn of_probabilities(&self, prediction: &Column) -> Result<Option<f64>> {
        let Entries { ranges, labels: entries, probabilities } = Entries::read(prediction, &self.judged.rows())?;
        let names: Vec<_> = entries.names.iter().map(|name| self.target.spelt(name)).collect();
        let mut lists: Vec<_> = ranges.iter().map(|range| &entries.codes[range.clone()]).collect();
        lists.dedup();
        lists.sort_unstable();
        lists.dedup();
        let named = |codes: &&[u32]| codes.iter().map(|&code| names[code as usize].clone()).collect();
        let mut labels = merged(lists.iter().map(named).collect());
        let label = positive_place(self.target.asked(self.settings), &labels)?;
        let own = metric::Settings { label, threshold: self.settings.number(THRESHOLD), ..metric::Settings::DEFAULT };
        let target = self.target.places_among_predicted(&mut labels)?;
        check_threshold(&own, &labels)?;
        let places: Vec<_> = names.iter().map(|name| labels.iter().position(|label| label == name)).collect();
        let mut table = vec![0.0; ranges.len() * labels.len()];
        for (row, range) in table.chunks_mut(labels.len()).zip(ranges) {
            range.for_each(|at| row[places[entries.codes[at] as usize].unwrap_or(0)] += probabilities[at]);
        }
        self.metric.of(&self.judged.scored(&target, &table, labels.len()), &own)
    }
}
