//! Training by scanning the rows, in one process or on several shards, gives the same model as training in memory.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Sender, channel};

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, BinaryArray};
use fastrand::Rng;
use gbm_base::{Column, Result};
use serde_json::{Value, json};

use super::random_calls::RandomCall;
use super::tables::{numbers, options, texts};
use crate::query::large::{Scan, Training};
use crate::query::{Arguments, function, large};

/// The stored model, which is `None` if no row was usable, or the error's message.
type Outcome = Result<Option<Vec<u8>>, String>;

fn outcome(result: Result<ArrayRef>) -> Outcome {
    let first_model = |models: ArrayRef| models.as_binary_view().iter().next().flatten().map(Vec::from);
    result.map(first_model).map_err(|error| error.to_string())
}

struct Case {
    call: RandomCall,
    /// The stored model from which training continues, if there is one.
    init_model: Option<Vec<u8>>,
}

impl Case {
    fn generate(seed: u64, random: &mut Rng) -> Self {
        let mut case = Self { call: RandomCall::generate(seed).with_more_options(random), init_model: None };
        if seed.is_multiple_of(5) {
            case.init_model = case.train_in_memory().ok().flatten();
            case.call.constants["base_score"] = Value::Null;
        }
        case
    }

    fn all_rows(&self) -> Vec<u32> {
        (0..self.call.n_rows() as u32).collect()
    }

    fn arguments(&self, rows: &[u32]) -> Arguments {
        let (target, features, mut options) = self.call.take(rows.into()).arguments();
        if let Some(init) = &self.init_model {
            options = options.with_column("init_model", Column::new("m", Arc::new(BinaryArray::from(vec![&init[..]]))));
        }
        Arguments::new(vec![target], features, options)
    }

    fn train_in_memory(&self) -> Outcome {
        outcome(function("train").unwrap().consume(self.arguments(&self.all_rows()), &()))
    }

    /// Scans some rows. Each scan has a different order and different blocks.
    fn scan(&self, rows: &[u32], n_scans: &AtomicUsize) -> Scan<'static> {
        let (mut random, mut rows) = (Rng::with_seed(n_scans.fetch_add(1, Relaxed) as u64), rows.to_vec());
        random.shuffle(&mut rows);
        let size = (rows.len() / random.usize(2..5)).saturating_sub(1).max(1);
        Box::new(rows.chunks(size).map(|rows| Ok(self.arguments(rows))).collect::<Vec<_>>().into_iter())
    }
}

#[test]
fn scanning_gives_the_same_model_as_training_in_memory() {
    let (mut random, mut n_trained) = (Rng::with_seed(21), 0);
    for seed in 3000..3100 {
        let (case, n_scans) = (Case::generate(seed, &mut random), AtomicUsize::new(0));
        let actual = outcome(large::train(&|| case.scan(&case.all_rows(), &n_scans), &()).map(Option::unwrap));
        assert!(actual == case.train_in_memory(), "seed {seed}: {:?} for {}", actual.err(), case.call.constants);
        n_trained += usize::from(actual.is_ok() && n_scans.into_inner() > 1);
    }
    assert!(n_trained > 70);
}

#[test]
fn shards_that_scan_their_rows_give_the_same_model_as_training_in_memory() {
    let mut random = Rng::with_seed(22);
    for seed in 4000..4060 {
        let (case, n_shards, n_scans) = (&Case::generate(seed, &mut random), random.usize(1..5), &AtomicUsize::new(0));
        let training = &Training::from_block(&case.arguments(&[0])).unwrap();
        let shard_of_row = training.assign_shards(&case.arguments(&case.all_rows()), n_shards).unwrap();
        // The driver's threads wait for the shards, which outside this test are in other processes. So it gets a pool.
        let pool = &rayon::ThreadPoolBuilder::new().num_threads(2).build().unwrap();
        let actual = std::thread::scope(|scope| {
            let serve = |shard: usize| {
                let (sender, messages) = channel::<(Vec<u8>, Sender<Vec<u8>>)>();
                let rows: Vec<u32> =
                    case.all_rows().into_iter().filter(|&row| shard_of_row[row as usize] as usize == shard).collect();
                let messages = messages
                    .into_iter()
                    .map(|(message, reply_sender)| (message, move |reply| reply_sender.send(reply).unwrap()));
                scope.spawn(move || training.serve(&|| case.scan(&rows, n_scans), messages, &()));
                sender
            };
            let shards: Vec<_> = (0..n_shards).map(serve).collect();
            let ask = |shard: &Sender<_>, message: &Vec<u8>| {
                let (reply_sender, reply) = channel();
                shard.send((message.clone(), reply_sender)).ok().and_then(|()| reply.recv().ok())
            };
            pool.install(|| training.drive(&|message| shards.iter().map(|shard| ask(shard, &message)).collect(), &()))
        });
        assert!(outcome(actual) == case.train_in_memory(), "seed {seed}, {n_shards} shards: {}", case.call.constants);
    }
}

/// Scans a small table in two blocks. `cell` may override a number, given the scan's number, the column and the row.
fn scan_small_table(
    scan: usize,
    text: fn(usize) -> String,
    cell: impl Fn(usize, &str, usize) -> Option<f64>,
) -> Scan<'static> {
    let block = |rows: std::ops::Range<usize>| {
        let column =
            |name, step| numbers(name, rows.clone().map(|row| cell(scan, name, row).unwrap_or((row % step) as f64)));
        let options = options(json!({"n_trees": 2, "objective": "poisson"}))
            .with_column("offset", column("offset", 2))
            .with_column("seed", column("seed", 1));
        let features = vec![column("x", 5), texts("t", rows.clone().map(|row| Some(text(row))))];
        Ok(Arguments::new(vec![column("y", 7)], features, options))
    };
    Box::new([block(0..60), block(60..120)].into_iter())
}

#[test]
fn numbers_and_categories_take_two_scans_and_free_text_takes_five() {
    let texts: [fn(usize) -> String; 2] =
        [|row| format!("a name of kind{}", row % 3), |row| format!("the parcel came on day {row} and it was wet")];
    let n_scans = texts.map(|text| {
        let n_scans = AtomicUsize::new(0);
        large::train(&|| scan_small_table(n_scans.fetch_add(1, Relaxed), text, |_, _, _| None), &()).unwrap().unwrap();
        n_scans.into_inner()
    });
    assert_eq!(n_scans, [2, 5]);
}

#[test]
fn one_value_that_differs_in_the_second_scan_is_an_error() {
    for (column, value) in [("x", 4.0), ("y", 4.0), ("offset", 0.0), ("y", f64::NAN), ("x", 1.0 + 1e-12)] {
        let n_scans = AtomicUsize::new(0);
        let cell = |scan, name: &str, row| (scan == 1 && name == column && row == 71).then_some(value);
        let error =
            large::train(&|| scan_small_table(n_scans.fetch_add(1, Relaxed), |_| "a".into(), cell), &()).unwrap_err();
        assert!(error.to_string().starts_with("the input changed"), "{column}: {error}");
    }
}

#[test]
fn an_option_that_differs_between_blocks_is_refused() {
    let cell = |_, name: &str, row| (name == "seed" && row >= 60).then_some(3.0);
    let error = large::train(&|| scan_small_table(0, |_| "a".into(), cell), &()).unwrap_err();
    assert!(error.to_string().contains("'seed' must be the same on every row of a group, but it is both 0 and 3"));
}
