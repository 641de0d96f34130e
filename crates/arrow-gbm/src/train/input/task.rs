//! Settles what is to be learned: the objective, and a classifier's labels.

use rayon::prelude::*;

use super::job::Job;
use super::{misread, rows};
use crate::data::Dataset;
use crate::data::rows_by_key;
use crate::data::{Categories, Family, Source, factorize};
use crate::error::{ensure, error, listed, shortened};
use crate::loss::{Gain, Residual, weighted_quantile};
use crate::model::ObjectiveKind;
use crate::numeric::TASK_ROWS;
use crate::numeric::math;
use crate::options::declared::*;
use crate::{Result, limits};

pub(crate) struct Task {
    pub objective: ObjectiveKind,
    pub labels: Vec<String>,
    pub outputs: usize,
    pub gain: Gain,
}

/// The objective that the options and the target's type ask for. A Huber delta that is left to the data is NaN.
pub(super) fn objective(job: &Job) -> Result<ObjectiveKind> {
    let (settings, target) = (job.settings, Source::new(job.target, "target")?);
    let inherited = job.init.map(|init| &init.data.objective);
    let by_type = if target.family == Family::Text || target.is_boolean() { "log_loss" } else { "squared_error" };
    let named = settings.text(OBJECTIVE);
    let objective = match (job.loss, named.or(inherited.map(ObjectiveKind::name)).unwrap_or(by_type), inherited) {
        (Some(loss), ..) => {
            ensure!(named.is_none(), Option, "option 'objective' conflicts with a loss of your own. Leave it out.");
            ObjectiveKind::Custom { name: loss.name().into() }
        }
        (_, _, Some(ObjectiveKind::Custom { name })) => {
            return Err(error!(
                Option,
                "'init_model' was trained with the loss '{name}', which only its author's program has."
            ));
        }
        (_, name, inherited) => {
            let parameters = PARAMETERS.iter().find(|(owner, ..)| *owner == name).map(|&(_, option, default)| {
                let given = settings.numbers(option).or(settings.number(option).map(|number| vec![number]));
                let known = inherited.filter(|own| own.name() == name).map(|own| own.parameters().to_vec());
                given.or(known).unwrap_or(vec![default])
            });
            let (parameters, limit) = (parameters.unwrap_or_default(), limits::LABELS);
            ensure!(parameters.len() <= limit, Limit, "{} quantiles are past the limit of {limit}", parameters.len());
            ObjectiveKind::named(name, &parameters).ok_or_else(|| error!(Internal, "'{name}' is not declared"))?
        }
    };
    if let Some(inherited) = inherited.filter(|&inherited| *inherited != objective) {
        return Err(error!(
            Option,
            "'init_model' has the objective {inherited:?}, but the options ask for {objective:?}. Leave 'objective' and its settings out."
        ));
    }
    ensure!(
        target.family != Family::Text || objective.is_classifier() || job.target.is_all_null(),
        Data,
        "target '{}' holds text, but the objective '{}' needs numbers. Cast it to a number, or use 'log_loss'.",
        target.name,
        objective.name()
    );
    Ok(objective)
}

impl Task {
    /// Checks the targets. For a classifier, it turns them into label indexes and applies `class_weight`.
    pub(super) fn new(
        job: &Job,
        mut objective: ObjectiveKind,
        texts: Option<Categories>,
        dataset: &mut Dataset,
        notes: &mut Vec<String>,
    ) -> Result<Self> {
        let needs = |what| format!("{what} for the objective '{}'", objective.name());
        if let Some((what, test)) = objective.targets() {
            rows::require(job.target, "target", &dataset.target, &needs(what), test)?;
        }
        if let Some(loss) = job.loss {
            rows::require(job.target, "target", &dataset.target, &needs("in the domain"), |target| {
                loss.accepts(target)
            })?;
        }
        let outputs = match &mut objective {
            ObjectiveKind::Huber { delta } if delta.is_nan() => {
                *delta = typical_deviation(dataset);
                1
            }
            ObjectiveKind::Quantile { levels } => levels.len(),
            _ => 1,
        };
        let is_steep =
            objective == ObjectiveKind::LambdaRank && dataset.target.iter().any(|&grade| grade > Gain::MOST_GRADE);
        let gain = if is_steep { Gain::Linear } else { Gain::Exponential };
        if !objective.is_classifier() {
            return Ok(Self { objective, labels: Vec::new(), outputs, gain });
        }

        let labels = label(job, texts, dataset, notes)?;
        let count = labels.len();
        let outputs = job.init.map_or(if count == 2 { 1 } else { count }, |init| init.data.outputs());
        ensure!(
            outputs == 1 || objective == ObjectiveKind::LogLoss,
            Data,
            "the objective 'hinge' takes two labels, but target '{}' has {count}. Use 'log_loss'.",
            job.target.name()
        );
        for (option, why) in [
            (OFFSET, "it would shift every label alike"),
            (BASE_SCORE, "it would shift every label alike"),
            (MONOTONE, "the probabilities could not follow it"),
        ] {
            ensure!(
                outputs == 1 || !job.settings.has(option),
                Option,
                "option '{}' cannot be used with {count} labels: {why}.",
                option.name()
            );
        }
        weigh_classes(job, &labels, dataset, notes)?;
        Ok(Self { objective, labels, outputs, gain })
    }
}

/// The median distance of the targets from their median, or the mean distance where that is zero.
fn typical_deviation(dataset: &Dataset) -> f64 {
    let residual =
        |row| Residual { value: dataset.target[row] - dataset.offset_of(row), weight: dataset.weight_of(row) };
    let mut residuals: Vec<Residual> = (0..dataset.len()).map(residual).collect();
    let median = weighted_quantile(&mut residuals, 0.5);
    residuals.iter_mut().for_each(|residual| residual.value = (residual.value - median).abs());
    let mean = math::sum(residuals.iter().map(|r| r.weight * r.value)) / dataset.total_weight();
    [weighted_quantile(&mut residuals, 0.5), mean].into_iter().find(|&size| size > 0.0).unwrap_or(1.0)
}

/// Finds the labels, and replaces each target with its label's index.
fn label(job: &Job, texts: Option<Categories>, dataset: &mut Dataset, notes: &mut Vec<String>) -> Result<Vec<String>> {
    let source = Source::new(job.target, "target")?;
    let (name, limit) = (&source.name, limits::LABELS);
    let fixed: Option<Vec<String>> =
        job.settings.texts(LABELS).map(|labels| labels.into_iter().map(String::from).collect());
    let inherited = job.init.map(|init| init.data.labels.clone());
    ensure!(
        fixed.is_none() || inherited.is_none() || fixed == inherited,
        Option,
        "option 'labels' differs from the labels of 'init_model'. Leave it out."
    );
    let fixed = fixed.or(inherited);

    let is_binary = texts.is_none() && dataset.target.par_iter().with_min_len(TASK_ROWS).all(|&y| y == 0.0 || y == 1.0);
    let pair = if source.is_boolean() { ["false", "true"] } else { ["0", "1"] }.map(String::from);
    if is_binary && fixed.is_none() {
        return Ok(pair.into());
    }
    let (values, codes) = factorize(&source, &dataset.rows());
    if let (Categories::Text(values), None) = (&values, &fixed) {
        notes.extend(misread::check("target", name, values, "list them in the option 'labels'")?);
    }
    let count = fixed.as_ref().map_or(0, Vec::len).max(values.len());
    ensure!(
        count <= limit,
        Limit,
        "target '{name}' has {count} distinct values, and a classifier takes at most {limit} labels. \
         If it is a quantity, cast it to a number and use an objective for numbers."
    );
    let text = |code| if source.is_boolean() { (values.text(code) == "1").to_string() } else { values.text(code) };
    let found: Vec<String> = (0..values.len()).map(text).collect();
    let labels = fixed.unwrap_or_else(|| found.clone());
    let index = |value: &String| {
        let index = labels.iter().position(|label| label == value).map(|index| index as f64);
        index.ok_or_else(|| {
            error!(
                Data,
                "target '{name}' holds '{}', which is not among the labels {}.",
                shortened(value),
                listed(&labels)
            )
        })
    };
    let indexes: Vec<f64> = found.iter().map(index).collect::<Result<_>>()?;
    dataset.target = codes.into_par_iter().with_min_len(TASK_ROWS).map(|code| indexes[code as usize]).collect();
    Ok(labels)
}

fn weigh_classes(job: &Job, labels: &[String], dataset: &mut Dataset, notes: &mut Vec<String>) -> Result<()> {
    if !job.settings.has(CLASS_WEIGHT) {
        return Ok(());
    }
    let mut factors = vec![1.0; labels.len()];
    if let Some(entries) = job.settings.entries(CLASS_WEIGHT) {
        for (label, factor) in entries {
            let index = labels.iter().position(|known| known == label).ok_or_else(|| {
                error!(
                    Option,
                    "option 'class_weight' names the label '{label}', but the labels are {}. \
                     The option 'labels' fixes them for groups that lack one.",
                    listed(labels)
                )
            })?;
            factors[index] = factor;
        }
    } else {
        let (rows, starts) =
            rows_by_key(&dataset.target.iter().map(|&label| label as u32).collect::<Vec<_>>(), labels.len());
        let total =
            |ends: &[usize]| math::sum(rows[ends[0]..ends[1]].iter().map(|&row| dataset.weight_of(row as usize)));
        let totals: Vec<f64> = starts.windows(2).map(total).collect();
        let share = dataset.total_weight() / totals.iter().filter(|&&total| total > 0.0).count() as f64;
        factors = totals.iter().map(|total| share / total).collect();
    }
    let weight = |row| dataset.weight_of(row) * factors[dataset.target[row] as usize];
    dataset.weight = Some((0..dataset.len()).into_par_iter().with_min_len(TASK_ROWS).map(weight).collect());
    notes.push(
        "class_weight has shifted the probabilities: they are those of the reweighted labels, not of the data.".into(),
    );
    Ok(())
}
