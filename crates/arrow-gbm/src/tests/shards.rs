//! Training gives the same result however a table is divided among shards, even with every message serialised.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow_array::BinaryArray;
use fastrand::Rng;
use gbm_base::{Column, Result};
use gbm_model::model::ObjectiveKind;
use gbm_model::options::Specs;
use gbm_model::options::declared::{FOLDING, TRAINING};
use gbm_shard::{LocalShard, RawColumns, RemoteShards, error_reply, reply};
use gbm_train::{Job, TrainConfig};
use gbm_tree::Loss;
use serde_json::{Value, json};

use super::random_calls::{RandomCall, Structure};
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

/// Divides a call's rows among `n_shards` shards, and runs `work` with a job that holds none of the rows itself.
fn on_shards<T>(
    call: &RandomCall,
    specs: Specs,
    (init, loss): (Option<&Model>, Option<&dyn Loss>),
    (n_shards, random): (usize, &mut Rng),
    work: impl FnOnce(Job, &RemoteShards) -> Result<T>,
) -> Result<T, String> {
    let init = init.map(|model| &model.inner);
    let shard = |part: RandomCall| {
        let (target, features, options) = part.disguised_arguments(random);
        LocalShard::new(RawColumns::new(target, features, &options.check(specs).unwrap()), init, loss, &())
    };
    let shards: Vec<_> = call.divide(n_shards, &mut Rng::with_seed(n_shards as u64)).into_iter().map(shard).collect();
    // The driver's threads block while they wait for replies, so the shards need threads of their own.
    let pool = rayon::ThreadPoolBuilder::new().num_threads(2).build().unwrap();
    let exchange = |message: Vec<u8>| {
        let replies = || shards.iter().map(|shard| reply(shard, &message).unwrap_or_else(error_reply)).collect();
        std::thread::scope(|scope| scope.spawn(|| pool.install(replies)).join().ok())
    };
    let (target, features, options) = &call.take(Vec::new()).arguments();
    let config = &TrainConfig::parse(&options.check(specs).unwrap()).map_err(|error| error.to_string())?;
    work(
        Job { target, features, config, init_model: init, custom_loss: loss, monitor: &() },
        &RemoteShards::new(&exchange),
    )
    .map_err(|error| error.to_string())
}

#[test]
fn any_shards_give_the_same_model_for_every_objective_and_option() {
    let (mut random, mut tested_objectives, mut tested_options) =
        (Rng::with_seed(13), BTreeSet::new(), BTreeSet::new());
    let mut n_refused = 0;
    for seed in 1000..1250 {
        let mut call = RandomCall::generate(seed).with_more_options(&mut random);
        let loss = (call.constants["objective"] == "squared_error" && random.bool()).then_some(&LogCosh as &dyn Loss);
        if loss.is_some() {
            call.constants["objective"] = Value::Null;
        }
        let train_in_memory = |call: &RandomCall, init: Option<&Model>| {
            let (target, features, mut options) = call.arguments();
            if let Some(init) = init {
                let bytes = Arc::new(BinaryArray::from_iter_values([init.to_bytes()]));
                options = options.with_column("init_model", Column::new("init_model", bytes));
            }
            let model = match loss {
                Some(loss) => train_with_loss(&target, &features, loss, &options, &()),
                None => train(&target, &features, &options, &()),
            };
            (model.map_err(|error| error.to_string()), options.check(TRAINING).unwrap())
        };
        // A call that fails is compared too, because it must fail in the same way on shards.
        let train_init_model = || {
            let (model, _) = train_in_memory(&call, None);
            model.ok().flatten()
        };
        let init = (seed % 5 == 0).then(train_init_model).flatten();
        if init.is_some() {
            call.constants["base_score"] = Value::Null;
        }
        let (expected, options) = train_in_memory(&call, init.as_ref());
        n_refused += usize::from(expected.is_err());
        let n_shards = random.usize(1..=8);
        let actual = on_shards(&call, TRAINING, (init.as_ref(), loss), (n_shards, &mut random), |job, shards| {
            Ok(gbm_train::train(job, shards)?.map(|inner| Model { inner }))
        });
        // An objective or an option counts as tested only if some tree has a split.
        let has_split = |model: &&Model| model.inner.data.trees.iter().any(|tree| tree.leaves.len() > 1);
        if let Some(model) = actual.iter().flatten().find(has_split) {
            tested_objectives.insert(model.inner.data.objective.name().to_owned());
            tested_options
                .extend(TRAINING.concat().into_iter().filter(|option| options.has(option)).map(|option| option.name()));
        }
        let bytes = |model: Result<Option<Model>, _>| model.map(|model| model.map(|model| model.to_bytes()));
        assert!(bytes(actual) == bytes(expected), "seed {seed}, {n_shards} shards: {}", call.constants);
    }
    assert!(n_refused < 25, "{n_refused} calls were refused");
    assert_eq!(
        tested_objectives,
        ObjectiveKind::NAMES.iter().chain(&["log_cosh", "formula"]).map(|name| name.to_string()).collect(),
        "add the objective to random_calls.rs"
    );
    assert_eq!(
        tested_options,
        TRAINING.concat().into_iter().map(|option| option.name()).collect(),
        "add the option to random_calls.rs"
    );
}

#[test]
fn any_shards_and_any_order_find_the_same_structure() {
    let random = &mut Rng::with_seed(15);
    for (structure, evidence) in [
        (Structure::Ids, "unseen values of 'customer'"),
        (Structure::Attributes, "(told apart by '"),
        (Structure::Clusters, "(told apart by '"),
        (Structure::Counts, "random"),
    ] {
        let call = RandomCall::with_structure(structure);
        let (target, features, options) = call.arguments();
        let expected = train(&target, &features, &options, &()).unwrap().unwrap();
        let (data, holdout) = (&expected.inner.data, expected.inner.data.summary.holdout.as_ref().unwrap());
        assert!(holdout.explanation.contains(evidence), "{}", holdout.explanation);
        assert!(data.n_rounds() > 0 && data.regions.is_some() == (structure != Structure::Counts), "{structure:?}");
        for n_shards in [1, 3, 7] {
            let on_shards = on_shards(&call, TRAINING, (None, None), (n_shards, random), |job, shards| {
                gbm_train::train(job, shards)
            });
            assert!(on_shards.unwrap().unwrap().to_bytes() == expected.to_bytes(), "{structure:?}, {n_shards} shards");
        }
    }
}

#[test]
fn any_shards_give_the_same_cross_validation() {
    let specs: Specs = [TRAINING, &[FOLDING]].concat().leak();
    let (mut random, mut n_compared) = (Rng::with_seed(14), 0);
    for seed in 2000..2060 {
        let mut call = RandomCall::generate(seed).with_more_options(&mut random);
        match seed % 3 {
            0 => call = call.with_fold_column(),
            _ => call.constants["folds"] = json!(random.usize(2..5)),
        }
        let [expected, actual] = [1, random.usize(2..=8)].map(|n_shards| {
            on_shards(&call, specs, (None, None), (n_shards, &mut random), |job, shards| {
                gbm_train::cross_validate(job, shards)
            })
        });
        assert_eq!(actual, expected, "seed {seed}: {}", call.constants);
        n_compared += usize::from(actual.is_ok_and(|scores| scores.iter().any(|score| score.value.is_some())));
    }
    assert!(n_compared > 40);
}
