//! `drift`. It needs only counts of its rows, so an engine may pass them a batch at a time.
//!
//! [`Drift`] serves the adapters of this workspace. It is not part of the public interface.

use arrow_array::{ArrayRef, new_null_array};
use arrow_schema::DataType::{Float64, Utf8View};
use gbm_base::data::{Input, Lookup, MISSING, Rows, Vocabulary, natural_order};
use gbm_base::monitor::check_cancelled;
use gbm_base::numeric::{Merge, TASK_ROWS, tasks};
use gbm_base::threads::guarded;
use gbm_base::{Monitor, Result, ensure, error};
use gbm_model::metric::Observed;
use gbm_model::model::{Buckets, Distribution};
use gbm_model::predict::{Frame, Inputs};
use serde::{Deserialize, Serialize};

use super::Parameter::{Features, Model};
use super::models::Models;
use super::results::{floats, list_type, one_list, struct_type, structs, texts};
use super::{Arguments, Body, Function};

const SHARES: [&str; 5] = ["psi", "missing", "trained_missing", "unseen", "out_of_range"];

pub(super) const DRIFT: Function = Function {
    name: "drift",
    description: "How far each feature's values have moved from those of training, the largest change first.",
    parameters: &[Model, Features],
    options: &[],
    result_type: || {
        list_type(struct_type(&[&[("feature", Utf8View)], &SHARES.map(|name| (name, Float64))[..]].concat()))
    },
    check_text: None,
    body: Body::Aggregate(|arguments, _, _, monitor| {
        let mut drift = Drift::default();
        drift.add(&arguments, monitor)?;
        drift.result()
    }),
};

/// The counts of the rows so far. They do not depend on how the rows were divided.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Drift {
    /// That of the model, once a row has had one.
    identity: Option<u128>,
    features: Vec<Remembered>,
    rows: usize,
    observed: Vec<Observed>,
}

/// All that the result needs of one of the model's features.
#[derive(Debug, Serialize, Deserialize)]
struct Remembered {
    name: String,
    trained: Option<Distribution>,
    lists_all_seen: bool,
}

impl Drift {
    /// Counts more rows. Those with a NULL model are skipped.
    pub fn add(&mut self, arguments: &Arguments, monitor: &dyn Monitor) -> Result<()> {
        guarded(|| {
            let (models, rows) = (Models::read(&arguments.values[0])?, arguments.rows()?);
            let Some(model) = models.distinct.first().filter(|_| rows > 0) else { return Ok(()) };
            models.identities.iter().try_for_each(|&identity| self.expect(identity))?;
            if self.features.is_empty() {
                let remembered = model.data.features.iter().enumerate().map(|(index, feature)| Remembered {
                    name: feature.name.clone(),
                    trained: model.data.summary.distributions.get(index).cloned(),
                    lists_all_seen: feature.lists_all_seen,
                });
                self.features = remembered.collect();
            }
            let picked =
                models.codes.contains(&MISSING).then(|| tasks::filter(rows, |row| models.codes[row] != MISSING));
            let (rows, frame) = (Rows::of(&picked, rows), Frame::new(&arguments.features)?);
            let inputs = frame.inputs(model)?;
            let count = |part| {
                let (rows, features) = (rows.slice(part), 0..self.features.len());
                features.map(|feature| check_cancelled(monitor).map(|()| observe(&inputs, feature, &rows))).collect()
            };
            let parts: Vec<Result<Vec<Observed>>> = tasks::map(tasks::ranges(rows.len(), TASK_ROWS), rows.len(), count);
            self.rows += rows.len();
            parts.into_iter().try_for_each(|part| part.map(|part| self.observed.merge(part)))
        })
    }

    fn expect(&mut self, identity: u128) -> Result<()> {
        ensure!(
            *self.identity.get_or_insert(identity) == identity,
            Model,
            "the model must be the same on every row of a group, since each remembers its own training rows. \
             Group by the column that it comes from."
        );
        Ok(())
    }

    /// The counts, for [`Self::merge`] in another process.
    pub fn state(&self) -> Vec<u8> {
        postcard::to_stdvec(self).expect("lists of known length always encode")
    }

    /// Takes in the [state](Self::state) of other rows.
    pub fn merge(&mut self, state: &[u8]) -> Result<()> {
        let other: Self =
            postcard::from_bytes(state).map_err(|e| error!(Internal, "a state of drift is damaged: {e}"))?;
        let Some(identity) = other.identity else { return Ok(()) };
        self.expect(identity)?;
        self.features = other.features;
        self.rows += other.rows;
        self.observed.merge(other.observed);
        Ok(())
    }

    /// Roughly the memory that it holds.
    pub fn bytes(&self) -> usize {
        size_of::<Self>() + 640 * self.features.len()
    }

    /// The function's result for the rows so far.
    pub fn result(&self) -> Result<ArrayRef> {
        if self.rows == 0 {
            return Ok(new_null_array(&DRIFT.result_type(), 1));
        }
        let entries = self.features.iter().zip(&self.observed);
        let mut entries: Vec<_> =
            entries.map(|(feature, seen)| (&feature.name, feature.shares(seen, self.rows))).collect();
        entries.sort_by(|a, b| natural_order(a.0, b.0));
        // With no index to go by, the rows that the model must treat as missing come first.
        let rank =
            |[psi, missing, _, unseen, _]: [Option<f64>; 5]| (psi, missing.unwrap_or(0.0) + unseen.unwrap_or(0.0));
        entries.sort_by(|a, b| rank(b.1).partial_cmp(&rank(a.1)).unwrap_or(std::cmp::Ordering::Equal));
        let shares = SHARES.iter().zip(0..).map(|(&name, at)| (name, floats(entries.iter().map(|own| own.1[at]))));
        let names = ("feature", texts(entries.iter().map(|own| own.0)));
        one_list(structs([names].into_iter().chain(shares).collect(), None)?)
    }
}

impl Remembered {
    /// The value of each of [`SHARES`].
    fn shares(&self, observed: &Observed, rows: usize) -> [Option<f64>; 5] {
        let (trained, share) = (self.trained.as_ref(), |count: usize| Some(count as f64 / rows as f64));
        let unseen = share(observed.novel).filter(|_| self.lists_all_seen);
        let (unseen, out_of_range) = match trained.map(|own| &own.buckets) {
            Some(Buckets::Numbers { .. }) => (share(0), share(observed.novel)),
            Some(_) => (unseen, share(0)),
            None => (unseen, None),
        };
        let trained_missing = trained.map(|own| own.missing as f64 / own.rows as f64);
        let psi = trained.map(|own| observed.stability_index(rows, own));
        [psi, share(observed.missing), trained_missing, unseen, out_of_range]
    }
}

fn observe(inputs: &Inputs, feature: usize, rows: &Rows) -> Observed {
    let (model, input) = (inputs.model, inputs.input(feature));
    let (declared, trained) = (&model.data.features[feature], model.data.summary.distributions.get(feature));
    let buckets = trained.map(|own| &own.buckets);
    let mut found = Observed { counts: vec![0; buckets.map_or(2, Buckets::len)], ..Observed::default() };
    let commonest = buckets.and_then(|buckets| match buckets {
        Buckets::Categories { commonest, .. } | Buckets::Terms { commonest } => Some(commonest),
        Buckets::Numbers { .. } => None,
    });
    match (model.lookup(feature), buckets) {
        _ if declared.is_bag() => {
            let bags = input.bags(declared.feature_type, &commonest.map(Vocabulary::new).unwrap_or_default(), rows);
            let rest = found.counts.len() - 2;
            for row in 0..rows.len() {
                found.missing += usize::from(bags.get(row).is_none());
                if let Some(bag) = bags.get(row) {
                    bag.codes.iter().for_each(|&code| found.counts[code as usize] += 1);
                    found.counts[rest] += bag.terms - bag.codes.len();
                    found.counts[rest + 1] += usize::from(bag.terms == 0);
                }
            }
        }
        (Some(known), _) => {
            count_categories(input, [&commonest.map(Lookup::new).unwrap_or_default(), known], rows, &mut found);
            if !declared.lists_all_seen {
                *found.counts.last_mut().expect("the rest have a bucket") += std::mem::take(&mut found.novel);
            }
        }
        (None, Some(Buckets::Numbers { range, edges })) => count_numbers(input, *range, edges, rows, &mut found),
        (None, _) => count_numbers(input, [f64::NEG_INFINITY, f64::INFINITY], &[], rows, &mut found),
    }
    found
}

fn count_numbers(input: Input, [low, high]: [f64; 2], edges: &[f64], rows: &Rows, found: &mut Observed) {
    let mut block = [0.0; 1_024];
    for part in tasks::ranges(rows.len(), block.len()) {
        let values = &mut block[..part.len()];
        input.fill(&rows.slice(part), values);
        let at_most = |edge: f64| values.iter().filter(|&&value| (low <= value) & (value <= edge)).count();
        let (missing, mut below) = (values.iter().filter(|value| value.is_nan()).count(), 0);
        for (count, &edge) in found.counts.iter_mut().zip(edges.iter().chain([&high])) {
            let through = at_most(edge.min(high));
            *count += through - std::mem::replace(&mut below, through);
        }
        found.missing += missing;
        found.novel += values.len() - missing - below;
    }
}

fn count_categories(input: Input, [listed, known]: [&Lookup; 2], rows: &Rows, found: &mut Observed) {
    let [mut buckets, mut codes] = [(); 2].map(|()| vec![0; rows.len()]);
    input.fill_codes(listed, rows, &mut buckets);
    input.fill_codes(known, rows, &mut codes);
    let rest = found.counts.len() - 1;
    for (index, (bucket, code)) in buckets.into_iter().zip(codes).enumerate() {
        match (bucket, code) {
            (MISSING, MISSING) if input.is_missing(rows.get(index)) => found.missing += 1,
            (MISSING, MISSING) => found.novel += 1,
            _ => found.counts[rest.min(bucket as usize)] += 1,
        }
    }
}
