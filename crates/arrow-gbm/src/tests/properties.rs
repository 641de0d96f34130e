//! What holds for every table and every set of options.

use gbm_base::Column;
use gbm_base::data::{Categories, FeatureType, Lookup, MISSING, Rows, Source};
use gbm_base::numeric::simd::forced;
use gbm_model::predict::Frame;
use gbm_model::{Options, predict};
use gbm_tree::loss;
use gbm_tree::loss::{Gain, Terms};
use serde_json::json;

use super::awkward::Call;
use crate::{Model, train};

fn bytes((target, features, options): (Column, Vec<Column>, Options), threads: usize) -> Option<Vec<u8>> {
    train(&target, &features, &options.with("threads", threads), &()).unwrap().map(|model| model.to_bytes())
}

#[test]
fn order_chunks_types_threads_and_instructions_change_no_byte() {
    let mut random = fastrand::Rng::with_seed(7);
    for seed in 0..120 {
        let call = Call::random(seed);
        let expected = bytes(call.plain(), 1);
        forced::on_each(|| {
            let found = bytes(call.disguised(&mut random), random.usize(2..6));
            assert!(found == expected, "seed {seed}: {}", call.constants);
        });
    }
}

#[test]
fn blocks_and_lanes_score_as_the_walk_does_and_storage_changes_nothing() {
    for seed in 200..280 {
        let (target, features, options) = Call::random(seed).plain();
        let Some(trained) = train(&target, &features, &options.with("n_trees", 6), &()).unwrap() else { continue };
        let model = Model::from_bytes(&trained.to_bytes()).unwrap();
        assert_eq!(model.to_bytes(), trained.to_bytes());
        // Other rows, so that some categories are new and some numbers lie between the edges.
        let (target, features, _) = Call::random(seed ^ 1).plain();
        let (frame, rows, rounds) =
            (Frame::new(&features).unwrap(), Rows::Range(0..target.len()), model.inner.data.layers());
        let mut walked = vec![0.0; rows.len() * model.inner.data.outputs()];
        predict::walk(&frame.inputs(&trained.inner).unwrap(), &rows, rounds, &mut walked);
        forced::on_each(|| {
            assert!(predict::scores(&frame.inputs(&model.inner).unwrap(), &rows, rounds) == walked, "seed {seed}")
        });
        let few = |index| predict::scores(&frame.inputs(&model.inner).unwrap(), &rows.block(index, 7), rounds);
        assert!((0..rows.len().div_ceil(7)).flat_map(few).eq(walked), "seed {seed}");
    }
}

/// A target, two features to fit, and the same two with other values. Some of each are NULL.
fn noise(seed: u64, rows: usize) -> (Column, [Column; 2], [Column; 2]) {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut column = |name: &str| {
        let values: arrow_array::Float64Array = (0..rows).map(|_| Some(random.f64()).filter(|&x| x < 0.97)).collect();
        Column::new(name, std::sync::Arc::new(values))
    };
    (column("y"), [column("a"), column("b")], [column("a"), column("b")])
}

#[test]
fn blocks_score_as_the_walk_does_at_every_size_of_tree_and_ladder() {
    let (target, fitted, others) = noise(7, 1300);
    let (frame, rows) = (Frame::new(&others).unwrap(), Rows::Range(0..1300));
    for leaves in [2, 7, 8, 9, 16, 17, 32, 33, 64, 65, 255, 256, 257, 512, 513] {
        let options = Options::new().with("n_trees", 5).with("max_leaves", leaves).with("min_leaf_rows", 1);
        let model = train(&target, &fitted, &options.with("max_bins", 2000), &()).unwrap().unwrap();
        assert_eq!(model.inner.data.trees[0].leaves.len(), leaves as usize);
        let (inputs, mut walked) = (frame.inputs(&model.inner).unwrap(), vec![0.0; rows.len()]);
        predict::walk(&inputs, &rows, 5, &mut walked);
        forced::on_each(|| assert!(predict::scores(&inputs, &rows, 5) == walked, "{leaves} leaves"));
    }
}

#[test]
fn trees_too_large_for_blocks_and_calls_that_threads_share_score_as_the_walk_does() {
    let (target, fitted, others) = noise(8, 9_000);
    let (frame, rows) = (Frame::new(&others).unwrap(), Rows::Range(0..9_000));
    for (trees, leaves) in [(2, 4_200), (101, 5)] {
        let options = Options::new().with("n_trees", trees).with("max_leaves", leaves).with("min_leaf_rows", 1);
        let model = train(&target, &fitted, &options.with("row_sample", 1), &()).unwrap().unwrap();
        assert_eq!(model.inner.data.trees[0].leaves.len(), leaves);
        let (inputs, mut walked) = (frame.inputs(&model.inner).unwrap(), vec![0.0; rows.len()]);
        predict::walk(&inputs, &rows, trees, &mut walked);
        assert!(predict::scores(&inputs, &rows, trees) == walked, "{leaves} leaves");
    }
}

#[test]
fn the_link_of_many_rows_is_that_of_each() {
    for seed in 400..460 {
        let (target, features, options) = Call::random(seed).plain();
        let Some(Model { inner: gbm_model::Model { data, .. } }) =
            train(&target, &features, &options.with("n_trees", 1), &()).unwrap()
        else {
            continue;
        };
        let mut random = fastrand::Rng::with_seed(seed);
        let (outputs, width) = (data.outputs(), data.width());
        let mut scores: Vec<f64> =
            (0..50 * outputs).map(|_| (random.f64() - 0.5) * 2_000.0 * random.f64().powi(8)).collect();
        scores[7 * outputs..][..outputs].fill(f64::NAN);
        let mut expected = vec![0.0; 50 * width];
        for (own, out) in scores.chunks(outputs).zip(expected.chunks_mut(width)) {
            data.objective.link((own, outputs), (out, width));
        }
        let known = |values: &[f64]| values.iter().map(|&own| (!own.is_nan()).then_some(own)).collect::<Vec<_>>();
        assert!(known(&expected).iter().enumerate().all(|(at, own)| own.is_none() == (at / width == 7)), "seed {seed}");
        forced::on_each(|| assert_eq!(known(&predict::predictions(&data, &scores)), known(&expected), "seed {seed}"));
    }
}

/// Training routes rows by their bins and prediction by their values. Equal losses show that they reach the same
/// leaves.
#[test]
fn recorded_losses_are_those_of_the_predictions() {
    let mut compared = 0;
    for seed in 300..400 {
        let mut call = Call::random(seed).without("exposure");
        call.constants["early_stopping"] = json!(null);
        // A fitted row's encoding leaves out the row itself, so only watched rows can be compared there.
        let is_watched = call.plain().2.columns().any(|(name, _)| name == "validation");
        if !is_watched {
            call.constants["max_bins"] = json!(pick_bins(seed));
            call.constants["interactions"] = json!(null);
            call.constants["text"] = json!(null);
            call = call.without("many").without("few").without("review").without("tags");
        }
        let (target, features, options) = call.plain();
        let Some(model) = train(&target, &features, &options, &()).unwrap() else { continue };
        let (data, summary, all) = (&model.inner.data, &model.inner.data.summary, Rows::Range(0..target.len()));
        let recorded = if is_watched { summary.validation_loss } else { summary.train_loss };
        // The ranking loss breaks ties by keys that are training's own, and Cox's is no sum over single rows.
        let Some(recorded) = recorded.filter(|_| !["lambdarank", "cox"].contains(&data.objective.name())) else {
            continue;
        };
        let option = |wanted: &str, default: f64| match options.columns().find(|(name, _)| *name == wanted) {
            Some((_, column)) => Source::new(column, "").unwrap().numbers(&all),
            None => vec![default; all.len()],
        };
        let (weight, offset, marks) = (option("weight", 1.0), option("offset", 0.0), option("validation", 1.0));
        let (source, labels) = (Source::new(&target, "").unwrap(), Categories::Text(data.labels.clone()));
        let mut target = source.numbers(&all);
        if source.feature_type == FeatureType::Text {
            let mut codes = vec![0; all.len()];
            Lookup::new(&labels).fill(&source, &all, &mut codes);
            target = codes.into_iter().map(|code| if code == MISSING { f64::NAN } else { code.into() }).collect();
        }
        let scores =
            predict::scores(&Frame::new(&features).unwrap().inputs(&model.inner).unwrap(), &all, data.layers());
        let objective = loss::objective(&data.objective, data.outputs(), None, Gain::Exponential);
        let (mut terms, mut total, mut weights) = (Terms::new(data.outputs()), 0.0, 0.0);
        for row in
            (0..all.len()).filter(|&row| marks[row] == 1.0 && (target[row] + weight[row] + offset[row]).is_finite())
        {
            let own: Vec<f64> =
                scores[row * data.outputs()..][..data.outputs()].iter().map(|own| own + offset[row]).collect();
            if weight[row] > 0.0 {
                objective.derive(&target[row..], 0..1, &own.chunks(1).collect::<Vec<_>>(), &mut terms);
                total += weight[row] * (terms.loss[0] + objective.constant(target[row]).unwrap_or(0.0));
                weights += weight[row];
            }
        }
        let found = total / weights;
        assert!((found - recorded).abs() < 1e-9 * (1.0 + recorded), "seed {seed}: {found} and {recorded}");
        compared += 1;
    }
    assert!(compared > 70);
}

/// Enough for the categories of `count`, so that it is not encoded.
fn pick_bins(seed: u64) -> u64 {
    [12, 255, 1000][seed as usize % 3]
}
