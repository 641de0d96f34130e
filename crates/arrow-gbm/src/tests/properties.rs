//! Properties that hold for every table and every set of options.

use gbm_base::Column;
use gbm_base::data::{Categories, CategoryLookup, ColumnReader, FeatureType, MISSING_CODE, Rows};
use gbm_base::numeric::simd::forced;
use gbm_model::predict::FeatureColumns;
use gbm_model::{Options, predict};
use gbm_tree::loss;
use gbm_tree::loss::{LossBlock, RelevanceGain};
use serde_json::json;

use super::random_calls::RandomCall;
use crate::{Model, train};

/// Trains on `threads` threads, and returns the stored model.
fn train_to_bytes((target, features, options): (Column, Vec<Column>, Options), threads: usize) -> Option<Vec<u8>> {
    train(&target, &features, &options.with("threads", threads), &()).unwrap().map(|model| model.to_bytes())
}

#[test]
fn the_model_does_not_depend_on_row_order_chunks_types_threads_or_simd() {
    let mut random = fastrand::Rng::with_seed(7);
    for seed in 0..120 {
        let call = RandomCall::generate(seed);
        let expected = train_to_bytes(call.arguments(), 1);
        forced::on_each_level(|| {
            let actual = train_to_bytes(call.disguised_arguments(&mut random), random.usize(2..6));
            assert!(actual == expected, "seed {seed}: {}", call.constants);
        });
    }
}

#[test]
fn a_reloaded_model_scores_like_the_reference_walk_in_large_and_small_batches() {
    for seed in 200..280 {
        let (target, features, options) = RandomCall::generate(seed).arguments();
        let Some(trained) = train(&target, &features, &options.with("n_trees", 6), &()).unwrap() else { continue };
        let model = Model::from_bytes(&trained.to_bytes()).unwrap();
        assert_eq!(model.to_bytes(), trained.to_bytes());
        // Other rows are scored, so that some categories are new and some numbers lie between the bins' edges.
        let (target, features, _) = RandomCall::generate(seed ^ 1).arguments();
        let (feature_columns, rows, rounds) = (
            FeatureColumns::from_columns(&features).unwrap(),
            Rows::Range(0..target.len()),
            model.inner.data.n_layers(),
        );
        let mut reference = vec![0.0; rows.len() * model.inner.data.n_outputs()];
        predict::score_rows_naively(&feature_columns.inputs(&trained.inner).unwrap(), &rows, rounds, &mut reference);
        forced::on_each_level(|| {
            assert!(
                predict::score_rows(&feature_columns.inputs(&model.inner).unwrap(), &rows, rounds) == reference,
                "seed {seed}"
            )
        });
        let score_block =
            |index| predict::score_rows(&feature_columns.inputs(&model.inner).unwrap(), &rows.block(index, 7), rounds);
        assert!((0..rows.len().div_ceil(7)).flat_map(score_block).eq(reference), "seed {seed}");
    }
}

/// Returns a random target, two features to train on, and the same two with other values. Each column has some NULLs.
fn noise(seed: u64, rows: usize) -> (Column, [Column; 2], [Column; 2]) {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut column = |name: &str| {
        let values: arrow_array::Float64Array = (0..rows).map(|_| Some(random.f64()).filter(|&x| x < 0.97)).collect();
        Column::new(name, std::sync::Arc::new(values))
    };
    (column("y"), [column("a"), column("b")], [column("a"), column("b")])
}

#[test]
fn the_block_kernel_scores_like_the_reference_walk_at_every_tree_size() {
    let (target, train_features, test_features) = noise(7, 1300);
    let (feature_columns, rows) = (FeatureColumns::from_columns(&test_features).unwrap(), Rows::Range(0..1300));
    for leaves in [2, 7, 8, 9, 16, 17, 32, 33, 64, 65, 255, 256, 257, 512, 513] {
        let options = Options::new().with("n_trees", 5).with("max_leaves", leaves).with("min_leaf_rows", 1);
        let model = train(&target, &train_features, &options.with("max_bins", 2000), &()).unwrap().unwrap();
        assert_eq!(model.inner.data.trees[0].leaves.len(), leaves as usize);
        let (inputs, mut reference) = (feature_columns.inputs(&model.inner).unwrap(), vec![0.0; rows.len()]);
        predict::score_rows_naively(&inputs, &rows, 5, &mut reference);
        forced::on_each_level(|| assert!(predict::score_rows(&inputs, &rows, 5) == reference, "{leaves} leaves"));
    }
}

#[test]
fn huge_trees_and_parallel_calls_score_like_the_reference_walk() {
    let (target, train_features, test_features) = noise(8, 9_000);
    let (feature_columns, rows) = (FeatureColumns::from_columns(&test_features).unwrap(), Rows::Range(0..9_000));
    for (trees, leaves) in [(2, 4_200), (101, 5)] {
        let options = Options::new().with("n_trees", trees).with("max_leaves", leaves).with("min_leaf_rows", 1);
        let model = train(&target, &train_features, &options.with("row_sample", 1), &()).unwrap().unwrap();
        assert_eq!(model.inner.data.trees[0].leaves.len(), leaves);
        let (inputs, mut reference) = (feature_columns.inputs(&model.inner).unwrap(), vec![0.0; rows.len()]);
        predict::score_rows_naively(&inputs, &rows, trees, &mut reference);
        assert!(predict::score_rows(&inputs, &rows, trees) == reference, "{leaves} leaves");
    }
}

#[test]
fn the_link_function_gives_the_same_result_on_a_batch_as_on_each_row() {
    for seed in 400..460 {
        let (target, features, options) = RandomCall::generate(seed).arguments();
        let Some(Model { inner: gbm_model::Model { data, .. } }) =
            train(&target, &features, &options.with("n_trees", 1), &()).unwrap()
        else {
            continue;
        };
        let mut random = fastrand::Rng::with_seed(seed);
        let (outputs, predictions_per_row) = (data.n_outputs(), data.predictions_per_row());
        let mut scores: Vec<f64> =
            (0..50 * outputs).map(|_| (random.f64() - 0.5) * 2_000.0 * random.f64().powi(8)).collect();
        scores[7 * outputs..][..outputs].fill(f64::NAN);
        let mut expected = vec![0.0; 50 * predictions_per_row];
        for (row_scores, out) in scores.chunks(outputs).zip(expected.chunks_mut(predictions_per_row)) {
            data.objective.apply_inverse_link((row_scores, outputs), (out, predictions_per_row));
        }
        let nan_to_none =
            |values: &[f64]| Vec::from_iter(values.iter().map(|&value| (!value.is_nan()).then_some(value)));
        let is_nan_only_on_row_7 =
            expected.iter().enumerate().all(|(index, value)| value.is_nan() == (index / predictions_per_row == 7));
        assert!(is_nan_only_on_row_7, "seed {seed}");
        forced::on_each_level(|| {
            assert_eq!(
                nan_to_none(&predict::scores_to_predictions(&data, &scores)),
                nan_to_none(&expected),
                "seed {seed}"
            )
        });
    }
}

/// Training routes rows by their bins, and prediction by their values. Equal losses show that both reach the same
/// leaves.
#[test]
fn the_recorded_loss_equals_the_loss_of_the_predictions() {
    let mut n_compared = 0;
    for seed in 300..400 {
        let mut call = RandomCall::generate(seed).without("exposure");
        call.constants["early_stopping"] = json!(null);
        // A training row is target-encoded by cross fitting, unlike a row that is predicted. So without a validation
        // set to compare on, the encoded features are left out.
        let has_validation_set = call.column("validation").is_some();
        if !has_validation_set {
            call.constants["max_bins"] = json!(max_bins_for(seed));
            call.constants["interactions"] = json!(null);
            call.constants["text"] = json!(null);
            call = call.without("many").without("few").without("review").without("tags");
        }
        let (target, features, options) = call.arguments();
        let Some(model) = train(&target, &features, &options, &()).unwrap() else { continue };
        let (data, summary, all_rows) = (&model.inner.data, &model.inner.data.summary, Rows::Range(0..target.len()));
        let recorded = if has_validation_set { summary.validation_loss } else { summary.train_loss };
        // The ranking loss breaks ties by keys that only training has, and the Cox loss is not a sum over single rows.
        let Some(recorded) = recorded.filter(|_| !["lambdarank", "cox"].contains(&data.objective.name())) else {
            continue;
        };
        let per_row_option = |wanted: &str, default: f64| match options.columns().find(|(name, _)| *name == wanted) {
            Some((_, column)) => ColumnReader::new(column, "").unwrap().numbers(&all_rows),
            None => vec![default; all_rows.len()],
        };
        let (weight, offset, mask) =
            (per_row_option("weight", 1.0), per_row_option("offset", 0.0), per_row_option("validation", 1.0));
        let (reader, labels) = (ColumnReader::new(&target, "").unwrap(), Categories::Text(data.labels.clone()));
        let mut target = reader.numbers(&all_rows);
        if reader.feature_type == FeatureType::Text {
            let mut codes = vec![0; all_rows.len()];
            CategoryLookup::new(&labels).fill(&reader, &all_rows, &mut codes);
            target = codes.into_iter().map(|code| if code == MISSING_CODE { f64::NAN } else { code.into() }).collect();
        }
        let scores = predict::score_rows(
            &FeatureColumns::from_columns(&features).unwrap().inputs(&model.inner).unwrap(),
            &all_rows,
            data.n_layers(),
        );
        let objective = loss::build_objective(&data.objective, data.n_outputs(), None, RelevanceGain::Exponential);
        let (mut terms, mut total_loss, mut total_weight) = (LossBlock::new(data.n_outputs()), 0.0, 0.0);
        let is_counted = |&row: &usize| mask[row] == 1.0 && (target[row] + weight[row] + offset[row]).is_finite();
        for row in (0..all_rows.len()).filter(is_counted) {
            let row_scores = &scores[row * data.n_outputs()..][..data.n_outputs()];
            let row_scores: Vec<f64> = row_scores.iter().map(|score| score + offset[row]).collect();
            if weight[row] > 0.0 {
                objective.evaluate_block(&target[row..], 0..1, &row_scores.chunks(1).collect::<Vec<_>>(), &mut terms);
                total_loss += weight[row] * (terms.loss[0] + objective.constant_term(target[row]).unwrap_or(0.0));
                total_weight += weight[row];
            }
        }
        let actual = total_loss / total_weight;
        assert!((actual - recorded).abs() < 1e-9 * (1.0 + recorded), "seed {seed}: {actual} and {recorded}");
        n_compared += 1;
    }
    assert!(n_compared > 70);
}

/// Returns a `max_bins` that is enough for the categories of the column `count`, so that it is not target-encoded.
fn max_bins_for(seed: u64) -> u64 {
    [12, 255, 1000][seed as usize % 3]
}
