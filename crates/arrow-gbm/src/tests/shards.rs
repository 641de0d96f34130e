//! However a table is divided among shards, and with all that passes between them serialized, the result is the same.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow_array::BinaryArray;
use fastrand::Rng;
use gbm_base::{Column, Result};
use gbm_model::model::ObjectiveKind;
use gbm_model::options::Specs;
use gbm_model::options::declared::{FOLDING, TRAINING};
use gbm_shard::{LocalShard, RawColumns, RemoteShards, error_reply, reply};
use gbm_train::Job;
use gbm_tree::Loss;
use serde_json::{Value, json};

use super::awkward::Call;
use crate::{Model, train, train_with_loss};

struct LogCosh;

impl Loss for LogCosh {
    fn name(&self) -> &str {
        "log_cosh"
    }

    fn evaluate(&self, target: f64, score: f64) -> (f64, f64, f64) {
        let error = score - target;
        (error.cosh().ln(), error.tanh(), 1.0 - error.tanh().powi(2))
    }
}

/// Works on the call's rows in so many shards, with a job that has none of them.
fn on_shards<T>(
    call: &Call,
    specs: Specs,
    (init, loss): (Option<&Model>, Option<&dyn Loss>),
    (count, random): (usize, &mut Rng),
    work: impl FnOnce(Job, &RemoteShards) -> Result<T>,
) -> Result<T, String> {
    let init = init.map(|model| &model.inner);
    let shard = |part: Call| {
        let (target, features, options) = part.disguised(random);
        LocalShard::new(RawColumns::new(target, features, &options.settings(specs).unwrap()), init, loss, &())
    };
    let shards: Vec<_> = call.divided(count, &mut Rng::with_seed(count as u64)).into_iter().map(shard).collect();
    // The driver's threads wait for each other's messages, so the shards need others.
    let pool = rayon::ThreadPoolBuilder::new().num_threads(2).build().unwrap();
    let exchange = |message: Vec<u8>| {
        let replies = || shards.iter().map(|shard| reply(shard, &message).unwrap_or_else(error_reply)).collect();
        std::thread::scope(|scope| scope.spawn(|| pool.install(replies)).join().ok())
    };
    let (target, features, options) = &call.take(Vec::new()).plain();
    let settings = &options.settings(specs).unwrap();
    work(Job { target, features, settings, init, loss, monitor: &() }, &RemoteShards::new(&exchange))
        .map_err(|error| error.to_string())
}

#[test]
fn any_shards_give_the_same_model_for_every_objective_and_option() {
    let (mut random, mut objectives, mut given) = (Rng::with_seed(13), BTreeSet::new(), BTreeSet::new());
    let mut refused = 0;
    for seed in 1000..1250 {
        let mut call = Call::random(seed).with_more(&mut random);
        let loss = (call.constants["objective"] == "squared_error" && random.bool()).then_some(&LogCosh as &dyn Loss);
        if loss.is_some() {
            call.constants["objective"] = Value::Null;
        }
        let whole = |call: &Call, init: Option<&Model>| {
            let (target, features, mut options) = call.plain();
            if let Some(init) = init {
                let bytes = Arc::new(BinaryArray::from_iter_values([init.to_bytes()]));
                options = options.with_column("init_model", Column::new("init_model", bytes));
            }
            let model = match loss {
                Some(loss) => train_with_loss(&target, &features, loss, &options, &()),
                None => train(&target, &features, &options, &()),
            };
            (model.map_err(|error| error.to_string()), options.settings(TRAINING).unwrap())
        };
        // A call that is refused is compared as it is, and must be refused alike.
        let init = (seed % 5 == 0).then(|| whole(&call, None).0.ok()).flatten().flatten();
        if init.is_some() {
            call.constants["base_score"] = Value::Null;
        }
        let (expected, settings) = whole(&call, init.as_ref());
        refused += usize::from(expected.is_err());
        let count = random.usize(1..=8);
        let found = on_shards(&call, TRAINING, (init.as_ref(), loss), (count, &mut random), |job, shards| {
            Ok(job.train(shards)?.map(|inner| Model { inner }))
        });
        if let Some(model) =
            found.iter().flatten().find(|model| model.inner.data.trees.iter().any(|tree| tree.leaves.len() > 1))
        {
            objectives.insert(model.inner.data.objective.name().to_owned());
            given.extend(
                TRAINING.concat().into_iter().filter(|option| settings.has(option)).map(|option| option.name()),
            );
        }
        let bytes = |model: Result<Option<Model>, _>| model.map(|model| model.map(|model| model.to_bytes()));
        assert!(bytes(found) == bytes(expected), "seed {seed}, {count} shards: {}", call.constants);
    }
    assert!(refused < 25, "{refused} calls were refused");
    assert_eq!(
        objectives,
        ObjectiveKind::NAMES.iter().chain(&["log_cosh", "formula"]).map(|name| name.to_string()).collect()
    );
    assert_eq!(given, TRAINING.concat().into_iter().map(|option| option.name()).collect());
}

#[test]
fn any_shards_give_the_same_cross_validation() {
    let specs: Specs = [TRAINING, &[FOLDING]].concat().leak();
    let (mut random, mut compared) = (Rng::with_seed(14), 0);
    for seed in 2000..2060 {
        let mut call = Call::random(seed).with_more(&mut random);
        match seed % 3 {
            0 => call = call.with_fold_column(),
            _ => call.constants["folds"] = json!(random.usize(2..5)),
        }
        let [expected, found] = [1, random.usize(2..=8)].map(|count| {
            on_shards(&call, specs, (None, None), (count, &mut random), |job, shards| job.cross_validate(shards))
        });
        assert_eq!(found, expected, "seed {seed}: {}", call.constants);
        compared += usize::from(found.is_ok_and(|scores| scores.iter().any(|score| score.2.is_some())));
    }
    assert!(compared > 40);
}
