//! Rows that are scanned, here or on several shards, give the model that they give in memory.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Sender, channel};

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, BinaryArray};
use fastrand::Rng;
use gbm_base::{Column, Result};
use serde_json::{Value, json};

use super::awkward::Call;
use super::tables::{numbers, options, texts};
use crate::query::large::{Scan, Training};
use crate::query::{Arguments, function, large};

type Outcome = Result<Option<Vec<u8>>, String>;

fn outcome(result: Result<ArrayRef>) -> Outcome {
    result.map(|models| models.as_binary_view().iter().next().flatten().map(Vec::from)).map_err(|own| own.to_string())
}

/// A call, which may go on from a model.
struct Case(Call, Option<Vec<u8>>);

impl Case {
    fn new(seed: u64, random: &mut Rng) -> Self {
        let mut case = Self(Call::random(seed).with_more(random), None);
        if seed.is_multiple_of(5) {
            case.1 = case.in_memory().ok().flatten();
            case.0.constants["base_score"] = Value::Null;
        }
        case
    }

    fn all_rows(&self) -> Vec<u32> {
        (0..self.0.plain().0.len() as u32).collect()
    }

    fn arguments(&self, rows: &[u32]) -> Arguments {
        let (target, features, mut options) = self.0.take(rows.into()).plain();
        if let Some(init) = &self.1 {
            options = options.with_column("init_model", Column::new("m", Arc::new(BinaryArray::from(vec![&init[..]]))));
        }
        Arguments::new(vec![target], features, options)
    }

    fn in_memory(&self) -> Outcome {
        outcome(function("train").unwrap().call(&self.arguments(&self.all_rows()), &()))
    }

    /// Each scan has another order, and other blocks.
    fn scan(&self, rows: &[u32], scans: &AtomicUsize) -> Scan<'static> {
        let (mut random, mut rows) = (Rng::with_seed(scans.fetch_add(1, Relaxed) as u64), rows.to_vec());
        random.shuffle(&mut rows);
        let size = (rows.len() / random.usize(2..5)).saturating_sub(1).max(1);
        Box::new(rows.chunks(size).map(|rows| Ok(self.arguments(rows))).collect::<Vec<_>>().into_iter())
    }
}

#[test]
fn scans_give_the_model_that_memory_gives() {
    let (mut random, mut trained) = (Rng::with_seed(21), 0);
    for seed in 3000..3100 {
        let (case, scans) = (Case::new(seed, &mut random), AtomicUsize::new(0));
        let found = outcome(large::train(&|| case.scan(&case.all_rows(), &scans), &()).map(Option::unwrap));
        assert!(found == case.in_memory(), "seed {seed}: {:?} for {}", found.err(), case.0.constants);
        trained += usize::from(found.is_ok() && scans.into_inner() > 1);
    }
    assert!(trained > 70);
}

#[test]
fn shards_that_scan_the_rows_dealt_to_them_give_that_model_too() {
    let mut random = Rng::with_seed(22);
    for seed in 4000..4060 {
        let (case, count, scans) = (&Case::new(seed, &mut random), random.usize(1..5), &AtomicUsize::new(0));
        let training = &Training::new(&case.arguments(&[0])).unwrap();
        let dealt = training.shards(&case.arguments(&case.all_rows()), count).unwrap();
        // The driver's threads wait for the shards, which are in other processes but for this test.
        let pool = &rayon::ThreadPoolBuilder::new().num_threads(2).build().unwrap();
        let found = std::thread::scope(|scope| {
            let serve = |shard: usize| {
                let (sender, messages) = channel::<(Vec<u8>, Sender<Vec<u8>>)>();
                let rows: Vec<u32> =
                    (0..).zip(&dealt).filter(|own| *own.1 as usize == shard).map(|own| own.0).collect();
                let messages =
                    messages.into_iter().map(|(message, back)| (message, move |own| back.send(own).unwrap()));
                scope.spawn(move || training.serve(&|| case.scan(&rows, scans), messages, &()));
                sender
            };
            let shards: Vec<_> = (0..count).map(serve).collect();
            let ask = |shard: &Sender<_>, message: &Vec<u8>| {
                let (back, reply) = channel();
                shard.send((message.clone(), back)).ok().and_then(|()| reply.recv().ok())
            };
            pool.install(|| training.drive(&|message| shards.iter().map(|own| ask(own, &message)).collect(), &()))
        });
        assert!(outcome(found) == case.in_memory(), "seed {seed}, {count} shards: {}", case.0.constants);
    }
}

/// Two blocks of a small table. `cell` may change each number, given its scan, its column and its row.
fn small(scan: usize, text: fn(usize) -> String, cell: impl Fn(usize, &str, usize) -> Option<f64>) -> Scan<'static> {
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
fn numbers_and_categories_take_two_scans_and_prose_takes_more() {
    let texts: [fn(usize) -> String; 2] =
        [|row| format!("a name of kind{}", row % 3), |row| format!("the parcel came on day {row} and it was wet")];
    let scans = texts.map(|text| {
        let scans = AtomicUsize::new(0);
        large::train(&|| small(scans.fetch_add(1, Relaxed), text, |_, _, _| None), &()).unwrap().unwrap();
        scans.into_inner()
    });
    assert_eq!(scans, [2, 5]);
}

#[test]
fn one_value_that_differs_in_the_second_scan_is_an_error() {
    for (column, value) in [("x", 4.0), ("y", 4.0), ("offset", 0.0), ("y", f64::NAN), ("x", 1.0 + 1e-12)] {
        let scans = AtomicUsize::new(0);
        let cell = |scan, name: &str, row| (scan == 1 && name == column && row == 71).then_some(value);
        let error = large::train(&|| small(scans.fetch_add(1, Relaxed), |_| "a".into(), cell), &()).unwrap_err();
        assert!(error.to_string().starts_with("the input changed"), "{column}: {error}");
    }
}

#[test]
fn an_option_that_differs_between_blocks_is_refused() {
    let cell = |_, name: &str, row| (name == "seed" && row >= 60).then_some(3.0);
    let error = large::train(&|| small(0, |_| "a".into(), cell), &()).unwrap_err();
    assert!(error.to_string().contains("'seed' must be the same on every row of a group, but it is both 0 and 3"));
}
