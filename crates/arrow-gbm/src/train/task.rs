//! Settles what is to be learned: the objective, and a classifier's labels.

use rayon::prelude::*;

use super::{Job, misread, rows};
use crate::column::rows_by_key;
use crate::error::{ensure, error, listed, shortened};
use crate::loss::{self, Gain, Residual, weighted_quantile};
use crate::model::Objective;
use crate::options::declared::*;
use crate::read::{Categories, Family, Source, factorize};
use crate::sample::{Sample, TASK_ROWS};
use crate::{Result, limits, math};

pub(crate) struct Task {
    pub objective: Objective,
    pub labels: Vec<String>,
    pub outputs: usize,
    pub gain: Gain,
}

/// The objective that the options and the target's type ask for. A Huber delta that is left to the data is NaN.
pub(super) fn objective(job: &Job) -> Result<Objective> {
    let (settings, target) = (job.settings, Source::new(job.target, "target")?);
    let inherited = job.init.map(|init| &init.parts.objective);
    let by_type = if target.family == Family::Text || target.is_boolean() { "log_loss" } else { "squared_error" };
    let named = settings.text(OBJECTIVE);
    let objective = match (job.loss, named.or(inherited.map(Objective::name)).unwrap_or(by_type), inherited) {
        (Some(loss), ..) => {
            ensure!(named.is_none(), Option, "option 'objective' conflicts with a loss of your own. Leave it out.");
            Objective::Custom { name: loss.name().into() }
        }
        (_, _, Some(Objective::Custom { name })) => {
            return Err(error!(
                Option,
                "'init_model' was trained with the loss '{name}', which only its author's program has."
            ));
        }
        (_, "absolute_error", _) => Objective::AbsoluteError,
        (_, "huber", inherited) => {
            let known = if let Some(&Objective::Huber { delta }) = inherited { delta } else { f64::NAN };
            Objective::Huber { delta: settings.number(HUBER_DELTA).unwrap_or(known) }
        }
        (_, "quantile", inherited) => {
            let known = if let Some(Objective::Quantile { levels }) = inherited { levels.clone() } else { vec![0.5] };
            let levels = settings.numbers(QUANTILES).unwrap_or(known);
            ensure!(
                levels.len() <= limits::LABELS,
                Limit,
                "{} quantiles are past the limit of {}",
                levels.len(),
                limits::LABELS
            );
            Objective::Quantile { levels }
        }
        (_, "poisson", _) => Objective::Poisson,
        (_, "gamma", _) => Objective::Gamma,
        (_, "tweedie", inherited) => {
            let known = if let Some(&Objective::Tweedie { power }) = inherited { power } else { 1.5 };
            Objective::Tweedie { power: settings.number(TWEEDIE_POWER).unwrap_or(known) }
        }
        (_, "log_loss", _) => Objective::LogLoss,
        (_, "hinge", _) => Objective::Hinge,
        (_, "lambdarank", _) => Objective::LambdaRank,
        _ => Objective::SquaredError,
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
        mut objective: Objective,
        texts: Option<Categories>,
        sample: &mut Sample,
        notes: &mut Vec<String>,
    ) -> Result<Self> {
        let needs = |what| format!("{what} for the objective '{}'", objective.name());
        if let Some((what, test)) = loss::domain(&objective) {
            rows::require(job.target, "target", &sample.target, &needs(what), test)?;
        }
        if let Some(loss) = job.loss {
            rows::require(job.target, "target", &sample.target, &needs("in the domain"), |target| {
                loss.accepts(target)
            })?;
        }
        let outputs = match &mut objective {
            Objective::Huber { delta } if delta.is_nan() => {
                *delta = typical_deviation(sample);
                1
            }
            Objective::Quantile { levels } => levels.len(),
            _ => 1,
        };
        let is_steep =
            objective == Objective::LambdaRank && sample.target.iter().any(|&grade| grade > Gain::MOST_GRADE);
        let gain = if is_steep { Gain::Linear } else { Gain::Exponential };
        if !objective.is_classifier() {
            return Ok(Self { objective, labels: Vec::new(), outputs, gain });
        }

        let labels = label(job, texts, sample, notes)?;
        let count = labels.len();
        let outputs = job.init.map_or(if count == 2 { 1 } else { count }, |init| init.parts.outputs());
        ensure!(
            outputs == 1 || objective == Objective::LogLoss,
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
        weigh_classes(job, &labels, sample, notes)?;
        Ok(Self { objective, labels, outputs, gain })
    }
}

/// The median distance of the targets from their median, or the mean distance where that is zero.
fn typical_deviation(sample: &Sample) -> f64 {
    let residual = |row| Residual { value: sample.target[row] - sample.offset_of(row), weight: sample.weight_of(row) };
    let mut residuals: Vec<Residual> = (0..sample.len()).map(residual).collect();
    let median = weighted_quantile(&mut residuals, 0.5);
    residuals.iter_mut().for_each(|residual| residual.value = (residual.value - median).abs());
    let mean = math::sum(residuals.iter().map(|r| r.weight * r.value)) / sample.total_weight();
    [weighted_quantile(&mut residuals, 0.5), mean].into_iter().find(|&size| size > 0.0).unwrap_or(1.0)
}

/// Finds the labels, and replaces each target with its label's index.
fn label(job: &Job, texts: Option<Categories>, sample: &mut Sample, notes: &mut Vec<String>) -> Result<Vec<String>> {
    let source = Source::new(job.target, "target")?;
    let (name, limit) = (&source.name, limits::LABELS);
    let fixed: Option<Vec<String>> =
        job.settings.texts(LABELS).map(|labels| labels.into_iter().map(String::from).collect());
    let inherited = job.init.map(|init| init.parts.labels.clone());
    ensure!(
        fixed.is_none() || inherited.is_none() || fixed == inherited,
        Option,
        "option 'labels' differs from the labels of 'init_model'. Leave it out."
    );
    let fixed = fixed.or(inherited);

    let is_binary = texts.is_none() && sample.target.par_iter().with_min_len(TASK_ROWS).all(|&y| y == 0.0 || y == 1.0);
    let pair = if source.is_boolean() { ["false", "true"] } else { ["0", "1"] }.map(String::from);
    if is_binary && fixed.is_none() {
        return Ok(pair.into());
    }
    let (values, codes) = factorize(&source, &sample.rows());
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
    sample.target = codes.into_par_iter().with_min_len(TASK_ROWS).map(|code| indexes[code as usize]).collect();
    Ok(labels)
}

fn weigh_classes(job: &Job, labels: &[String], sample: &mut Sample, notes: &mut Vec<String>) -> Result<()> {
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
            rows_by_key(&sample.target.iter().map(|&label| label as u32).collect::<Vec<_>>(), labels.len());
        let total =
            |ends: &[usize]| math::sum(rows[ends[0]..ends[1]].iter().map(|&row| sample.weight_of(row as usize)));
        let totals: Vec<f64> = starts.windows(2).map(total).collect();
        let share = sample.total_weight() / totals.iter().filter(|&&total| total > 0.0).count() as f64;
        factors = totals.iter().map(|total| share / total).collect();
    }
    let weight = |row| sample.weight_of(row) * factors[sample.target[row] as usize];
    sample.weight = Some((0..sample.len()).into_par_iter().with_min_len(TASK_ROWS).map(weight).collect());
    notes.push(
        "class_weight has shifted the probabilities: they are those of the reweighted labels, not of the data.".into(),
    );
    Ok(())
}
