//! The boosting loop: fit a tree to the gradients, step its leaves, and measure the losses.

use super::config::Config;
use super::stopping::Stopping;
use super::{Prepared, misread};
use crate::bins::{Binning, Bins, FOLDS, Panel, Schema};
use crate::gradients::{Evaluator, Gradients};
use crate::grow::{Cut, Grower, Partition, Valuation};
use crate::math::mix;
use crate::metric::Scored;
use crate::model::{Objective, Round, Tree};
use crate::monitor::proceed;
use crate::options::declared::BASE_SCORE;
use crate::predict::{self, Frame};
use crate::read::{Categories, Source};
use crate::sample::Sample;
use crate::{Progress, Result, loss};

/// Up to this many rows, leaf values are summed again from unrounded gradients, which costs little.
const MOST_ROWS_ALWAYS_FINE: usize = 1 << 16;

/// The outcome of boosting on one set of rows.
pub(super) struct Run {
    pub schema: Schema,
    pub base: Vec<f64>,
    /// Up to the best round.
    pub trees: Vec<Tree>,
    /// The losses before the first round and after each one tried.
    pub losses: Vec<Round>,
    pub notes: Vec<String>,
}

impl Run {
    pub fn rounds(&self) -> usize {
        self.trees.len() / self.base.len()
    }
}

pub(super) struct Booster<'a> {
    pub prepared: &'a Prepared<'a>,
    pub config: &'a Config,
}

/// Rows that trees are applied to but not fitted to.
struct Watch<'a> {
    sample: &'a Sample,
    table: Vec<Bins>,
    /// The feature behind each column of the table.
    sources: Vec<&'a Source<'a>>,
    partition: Partition,
    scores: Vec<Vec<f64>>,
    evaluator: Evaluator<'a>,
}

impl Booster<'_> {
    /// Boosts for `rounds` rounds, or until the loss on the `watched` rows stops falling.
    pub fn run(
        &self,
        fitted: &mut Sample,
        mut watched: Option<&mut Sample>,
        rounds: usize,
        refitting: bool,
    ) -> Result<Run> {
        let (prepared, config) = (self.prepared, self.config);
        let (job, outputs) = (&prepared.job, prepared.task.outputs);
        let is_ranking = prepared.task.objective == Objective::LambdaRank;
        if config.row_sample < 1.0 || is_ranking {
            prepared.rank(fitted);
        }
        watched.iter_mut().filter(|_| is_ranking).for_each(|watched| prepared.rank(watched));
        let (fitted, rows) = (&*fitted, fitted.len());

        proceed(job.monitor)?;
        let mut evaluator = self.evaluator(fitted);
        let (base, mut scores) = self.start(&evaluator, fitted)?;
        let always_fine = rows <= MOST_ROWS_ALWAYS_FINE || fitted.weight.is_some();
        let mut gradients: Vec<_> = (0..outputs).map(|_| Gradients::new(rows, always_fine)).collect();
        let mut train_loss = evaluator.evaluate(&scores, &mut gradients)?;

        let categorical = &prepared.features.categorical;
        let (max_bins, seed, monitor) = (config.max_bins, config.seed, job.monitor);
        let binning = Binning { sample: fitted, categorical, max_bins, gradients: &gradients, monitor };
        let (schema, table) = binning.run(prepared.sources(), || self.encoding_folds(fitted))?;
        let mut notes = self.check_categories(&schema)?;
        if table.is_empty() {
            // With no column there is no histogram to give the sums of the one leaf.
            gradients = (0..outputs).map(|_| Gradients::new(rows, true)).collect();
            evaluator.evaluate(&scores, &mut gradients)?;
        }
        let panels = Panel::all(&table, rows);
        proceed(monitor)?;
        let mut grower = Grower::new(&config.shape, &schema.columns, &table, &panels, rows);
        let mut unsampled = (config.row_sample < 1.0).then(|| Partition::new(rows));
        let mut watch = watched.map(|sample| self.watch(sample, &schema, &base)).transpose()?;

        let starts_at_best = job.init.is_none() && !job.settings.has(BASE_SCORE);
        let is_constant =
            starts_at_best && fitted.offset.is_none() && fitted.target.iter().all(|&y| y == fitted.target[0]);
        let mut losses = vec![Round { train_loss: Some(train_loss), validation_loss: self.measure(&mut watch)? }];
        let (mut trees, mut stopping) = (Vec::new(), Stopping::new(config, &losses[0]));
        for round in (1..=rounds).take_while(|_| !is_constant) {
            proceed(monitor)?;
            let salt = mix(mix(seed).wrapping_add(round as u64));
            for (output, gradients) in gradients.iter().enumerate() {
                match &mut unsampled {
                    Some(unsampled) => {
                        let cutoff = (config.row_sample * u64::MAX as f64) as u64;
                        grower.partition.reset_to(unsampled, |row| fitted.chance(row, salt) < cutoff);
                    }
                    None => grower.partition.reset(),
                }
                let mut grown = grower.grow(gradients, mix(salt ^ output as u64), config.guesses(round), monitor)?;
                let cuts = std::mem::take(&mut grown.cuts);
                unsampled.iter_mut().for_each(|unsampled| unsampled.cut(&cuts, &table, rows));
                let valuation = Valuation {
                    shape: &config.shape,
                    learning_rate: config.learning_rate,
                    criterion: &*evaluator.criterion,
                    output,
                    sample: fitted,
                    scores: &scores[output],
                    gradients,
                    fitted: &grower.partition,
                    unsampled: unsampled.as_ref(),
                };
                let tree = valuation.tree(grown);
                let values: Vec<f64> = tree.leaves.iter().map(|leaf| leaf.value).collect();
                unsampled.iter().chain([&grower.partition]).for_each(|rows| rows.add(&values, &mut scores[output]));
                watch.iter_mut().for_each(|watch| watch.apply(&cuts, &values, output));
                trees.push(tree);
            }
            train_loss = evaluator.evaluate(&scores, &mut gradients)?;
            let validation_loss = self.measure(&mut watch)?;
            losses.push(Round { train_loss: Some(train_loss), validation_loss });
            let searching = watch.is_some() && config.patience.is_some();
            monitor.progress(&Progress {
                round,
                rounds: (!searching).then_some(rounds),
                train_loss,
                validation_loss,
                refitting,
            });
            if searching && stopping.ends(round, validation_loss) {
                break;
            }
        }

        if watch.is_some() && config.patience.is_some() && !trees.is_empty() {
            notes.extend(stopping.note(rounds, losses.len() - 1));
            trees.truncate(stopping.best_round.unwrap_or(rounds) * outputs);
        }
        if rounds > 0 && trees.iter().all(|tree| tree.splits.is_empty()) {
            notes.push("No split was possible, so no feature changes the prediction.".into());
            trees.retain(|_| !starts_at_best);
            losses.truncate(if starts_at_best { 1 } else { usize::MAX });
        }
        Ok(Run { schema, base, trees, losses, notes })
    }

    /// Refuses text that was meant as numbers or dates, and returns the notes on the categorical features.
    fn check_categories(&self, schema: &Schema) -> Result<Vec<String>> {
        let mut notes = Vec::new();
        for (feature, &declared) in schema.features.iter().zip(&self.prepared.features.declared) {
            let (name, count) = (&feature.name, feature.categories.as_ref().map_or(0, Categories::len));
            if let (Some(Categories::Text(values)), false) = (&feature.categories, declared) {
                notes.extend(misread::respelt(name, values));
                notes.extend(misread::check("feature", name, values, "name it in the option 'categorical'")?);
            }
            if count > self.config.max_bins {
                notes.push(format!(
                    "Feature '{name}' has more categories than max_bins, so rare ones were pooled, \
                     and are told apart only by their counts and their targets."
                ));
            }
        }
        Ok(notes)
    }

    fn encoding_folds(&self, sample: &Sample) -> Vec<u8> {
        let ranks = match sample.group.as_ref().or(sample.ranks.as_ref()) {
            Some(known) => known,
            None => &self.prepared.ranks(sample),
        };
        let salt = mix(!self.config.seed);
        ranks.iter().map(|&rank| (mix(salt.wrapping_add(rank.into())) % FOLDS as u64) as u8).collect()
    }

    fn evaluator<'s>(&'s self, sample: &'s Sample) -> Evaluator<'s> {
        let Prepared { job, task, .. } = self.prepared;
        Evaluator::new(loss::criterion(&task.objective, task.outputs, job.loss, task.gain, sample), sample)
    }

    /// The starting score of each output, and the scores of the fitted rows.
    fn start(&self, evaluator: &Evaluator, sample: &Sample) -> Result<(Vec<f64>, Vec<Vec<f64>>)> {
        let Prepared { job, task, .. } = self.prepared;
        let base = match (job.init, job.settings.number(BASE_SCORE)) {
            (Some(init), _) => init.parts.base.clone(),
            (_, Some(base)) => vec![base; task.outputs],
            _ => evaluator.criterion.start(),
        };
        let scores = self.scores(&base, sample)?;
        Ok((base, scores))
    }

    /// For each output, the score of each row before this run's trees.
    fn scores(&self, base: &[f64], sample: &Sample) -> Result<Vec<Vec<f64>>> {
        let job = &self.prepared.job;
        let mut scores: Vec<Vec<f64>> = match job.init {
            Some(init) => {
                let all =
                    predict::scores(&Frame::new(job.features)?.inputs(init)?, &sample.rows(), init.parts.layers());
                (0..base.len()).map(|output| all[output..].iter().copied().step_by(base.len()).collect()).collect()
            }
            None => base.iter().map(|&base| vec![base; sample.len()]).collect(),
        };
        for scores in &mut scores {
            scores.iter_mut().zip(sample.offset.iter().flatten()).for_each(|(score, offset)| *score += offset);
        }
        Ok(scores)
    }

    fn watch<'s>(&'s self, sample: &'s Sample, schema: &Schema, base: &[f64]) -> Result<Watch<'s>> {
        Ok(Watch {
            sample,
            table: schema.bin(self.prepared.sources(), &sample.rows()),
            sources: schema.columns.iter().map(|layout| &self.prepared.sources()[layout.feature]).collect(),
            partition: Partition::new(sample.len()),
            scores: self.scores(base, sample)?,
            evaluator: self.evaluator(sample),
        })
    }

    /// The loss, or the chosen metric, on the watched rows.
    fn measure(&self, watch: &mut Option<Watch>) -> Result<Option<f64>> {
        let Some(Watch { sample, scores, evaluator, .. }) = watch else { return Ok(None) };
        let Some(metric) = self.config.metric else { return evaluator.evaluate(scores, &mut []).map(Some) };
        let task = &self.prepared.task;
        let width = task.outputs.max(task.labels.len());
        let (mut predictions, mut own) = (vec![0.0; sample.len() * width], vec![0.0; task.outputs]);
        for (row, predictions) in predictions.chunks_mut(width).enumerate() {
            own.iter_mut().zip(&*scores).for_each(|(own, scores)| *own = scores[row]);
            task.objective.link(&own, predictions);
        }
        let (weight, group) = (sample.weight.as_deref(), sample.group.as_deref());
        metric.of_model(
            &task.objective,
            &Scored { target: &sample.target, predictions: &predictions, width, weight, group },
        )
    }
}

impl Watch<'_> {
    fn apply(&mut self, cuts: &[Cut], values: &[f64], output: usize) {
        self.partition.reset();
        let (rows, sources) = (self.sample.rows(), &self.sources);
        self.partition.route(cuts, &self.table, &|column, row| {
            let mut value = [0.0];
            sources[column].fill(&rows.slice(row..row + 1), &mut value);
            value[0]
        });
        self.partition.add(values, &mut self.scores[output]);
    }
}
