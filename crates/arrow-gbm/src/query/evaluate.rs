//! `evaluate`.

use arrow_array::{ArrayRef, new_null_array};
use arrow_schema::DataType::{Float64, Utf8View};
use gbm_base::data::{FeatureType, Rows, Source};
use gbm_base::monitor::check_cancelled;
use gbm_base::{Column, Monitor, Result, ensure};
use gbm_model::metric;
use gbm_model::metric::Metric;
use gbm_model::model::ObjectiveKind;
use gbm_model::options::Settings;
use gbm_model::options::declared::{DECIDING, EVENT, LIST, POSITIVE_LABEL, SCORE_OFFSET, SCORING, THRESHOLD, WEIGHT};
use gbm_model::predict::{Frame, predictions, raw_scores};
use rayon::prelude::*;

use super::Parameter::{Features, Model, Target};
use super::judged::{Judged, Labelled, check_threshold, merged, place_of, positive_place};
use super::models::{Models, Share};
use super::results::{floats, list_type, one_list, struct_type, structs, texts};
use super::{Arguments, Body, Function};

pub(super) const EVALUATE: Function = Function {
    name: "evaluate",
    description: "Every metric that suits the model, on the rows of a group. The model may differ from row to row.",
    parameters: &[Model, Target, Features],
    options: &[&[WEIGHT, EVENT], DECIDING, SCORING],
    result_type: || list_type(struct_type(&[("metric", Utf8View), ("value", Float64)])),
    check_text: None,
    body: Body::Aggregate(aggregate),
};

fn aggregate(arguments: Arguments, settings: &Settings, rows: usize, monitor: &dyn Monitor) -> Result<ArrayRef> {
    let (model, target) = (&arguments.values[0], &arguments.values[1]);
    let models = Models::read(model)?;
    let needed: Vec<_> = [model, target].into_iter().chain(settings.column(SCORE_OFFSET)).collect();
    let judged = Judged::new(rows, &needed, settings)?;
    let rows = judged.rows();
    let shares = models.shares(&rows);
    let Some(objective) = shared_objective(&shares, target, &rows, settings)? else {
        return Ok(new_null_array(&EVALUATE.result_type(), 1));
    };

    let is_target_numeric = FeatureType::of(target.value_type()) == Some(FeatureType::Number);
    let is_also_regression = objective.is_classifier()
        && is_target_numeric
        && shares.iter().all(|(model, _)| model.data.is_inferred_classifier);

    // `columns` holds, for each model, where each of its predictions goes among a row's.
    let mut own = metric::Settings { threshold: settings.number(THRESHOLD), ..metric::Settings::of(objective) };
    let (target, columns, width): (_, Vec<Vec<usize>>, _) = if objective.is_classifier() {
        let target = Labelled::read(target, "target", &rows)?;
        let spelt = |(model, _): &Share| model.data.labels.iter().map(|label| target.spelt(label)).collect();
        let lists: Vec<Vec<String>> = shares.iter().map(spelt).collect();
        let mut labels = merged(lists.clone());
        own.label = positive_place(target.asked(settings), &labels)?;
        let columns = lists.iter().map(|list| list.iter().map(|label| place_of(label, &mut labels)).collect());
        let (columns, target) = (columns.collect(), target.places_among_predicted(&mut labels)?);
        check_threshold(&own, &labels)?;
        (target, columns, labels.len())
    } else {
        let width = shares[0].0.data.outputs();
        let is_time = *objective == ObjectiveKind::Cox;
        let target = if is_time { judged.times(target, settings) } else { judged.numbers(target, "target") }?;
        (target, vec![(0..width).collect(); shares.len()], width)
    };

    let frame = Frame::new(&arguments.features)?;
    let predict = |(model, indices): &Share| {
        check_cancelled(monitor)?;
        let picked: Vec<_> = indices.iter().map(|&index| rows.get(index) as u32).collect();
        let (inputs, rows) = (frame.inputs(model)?, Rows::Picked(&picked));
        inputs.check_unseen(settings, &rows)?;
        inputs.report_unusual(&rows, monitor);
        let predicted = predictions(&model.data, &raw_scores(&inputs, settings, &rows)?);
        // The mean of a target of 0 and 1 is the probability of a 1.
        let is_mean_wanted = model.data.is_inferred_classifier && !objective.is_classifier();
        Ok(if is_mean_wanted { predicted.chunks(2).map(|row| row[1]).collect() } else { predicted })
    };
    let predicted: Vec<_> = shares.par_iter().map(predict).collect::<Result<_>>()?;
    let mut table = vec![0.0; rows.len() * width];
    for (((_, indices), columns), predicted) in shares.iter().zip(columns).zip(predicted) {
        for (index, predicted) in indices.iter().zip(predicted.chunks(columns.len())) {
            columns.iter().zip(predicted).for_each(|(column, value)| table[index * width + column] += value);
        }
    }

    let mut metrics = Metric::suited(objective, width);
    metrics.extend(Metric::OF_REGRESSION.into_iter().filter(|_| is_also_regression));
    let scored = judged.scored(&target, &table, width);
    let values: Vec<_> = metrics.iter().map(|metric| metric.of(&scored, &own)).collect::<Result<_>>()?;
    let fields = vec![("metric", texts(metrics.iter().map(|metric| metric.name()))), ("value", floats(values))];
    one_list(structs(fields, None)?)
}

/// The objective that all the models have, if there is any model. The options must suit it.
///
/// A classifier that was inferred from a target of 0 and 1 counts as a regression beside other regressions, and where
/// the target holds other numbers.
fn shared_objective<'a>(
    shares: &[Share<'a>],
    target: &Column,
    rows: &Rows,
    settings: &Settings,
) -> Result<Option<&'a ObjectiveKind>> {
    static REGRESSION: ObjectiveKind = ObjectiveKind::SquaredError;
    let models = || shares.iter().map(|(model, _)| &model.data);
    let is_quantity = models().any(|data| data.is_inferred_classifier)
        && (models().any(|data| data.objective == REGRESSION)
            || Source::new(target, "target")?.numbers(rows).iter().any(|&y| y != 0.0 && y != 1.0 && !y.is_nan()));
    let mut objectives =
        models().map(|data| if is_quantity && data.is_inferred_classifier { &REGRESSION } else { &data.objective });
    let Some(first) = objectives.next() else { return Ok(None) };
    let name = first.name();
    for other in objectives {
        ensure!(
            other.name() == name && metric::Settings::of(other) == metric::Settings::of(first),
            Model,
            "the models of one group must share an objective, with its quantiles, power or formula, \
             but here are {name} and {}. Group by the column that they come from.",
            other.name()
        );
    }
    let uses = [
        (THRESHOLD, *first == ObjectiveKind::LogLoss),
        (POSITIVE_LABEL, first.is_classifier()),
        (LIST, *first == ObjectiveKind::LambdaRank),
        (EVENT, *first == ObjectiveKind::Cox),
    ];
    for (option, is_used) in uses {
        let (option, given) = (option.name(), settings.has(option));
        ensure!(is_used || !given, Option, "option '{option}' changes no metric of a {name} model. Leave it out.");
    }
    Ok(Some(first))
}
