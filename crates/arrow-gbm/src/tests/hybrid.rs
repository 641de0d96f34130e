//! Hybrid models have the same bytes and the same scores everywhere, and a damaged one cannot panic.

use gbm_base::Column;
use gbm_base::data::Rows;
use gbm_base::numeric::simd::forced;
use gbm_model::Options;
use gbm_model::predict::{FeatureColumns, score_rows, score_rows_naively};
use serde_json::json;

use super::stored_format::with_header;
use super::tables::{fit, numbers, options, predict, texts};
use crate::Model;

/// Returns a smooth target with little noise, and its features, on the rows with these numbers.
fn smooth_table(rows: impl Iterator<Item = u64> + Clone) -> (Column, Vec<Column>) {
    let value = |row: u64, column: u64| 1.0 + fastrand::Rng::with_seed(8 * row + column).f64();
    let target = |row| (4.0 * value(row, 0) * value(row, 1)).sin() + value(row, 2) + (row % 3) as f64 / 4.0;
    let column = |index: u64| numbers(&format!("x{index}"), rows.clone().map(|row| value(row, index)));
    let kind = texts("kind", rows.clone().map(|row| ["a", "b"].get(row as usize % 3)));
    (numbers("y", rows.clone().map(target)), vec![column(0), column(1), column(2), kind])
}

#[test]
fn a_hybrid_model_does_not_depend_on_row_order_threads_or_simd() {
    let hybrid = options(json!({"hybrid": true, "effort": "fast", "refit": false}));
    let (target, features) = smooth_table(0..90);
    let expected = fit(&target, &features, &hybrid.clone().with("threads", 1));
    assert!(!expected.inner.data.blends.is_empty());
    let (target, features) = smooth_table((0..90).rev());
    forced::on_each_level(|| assert!(fit(&target, &features, &hybrid).to_bytes() == expected.to_bytes()));
}

#[test]
fn a_row_gets_the_same_score_in_any_batch_and_a_damaged_model_never_panics() {
    let (target, features) = smooth_table(0..400);
    let trained = fit(&target, &features, &options(json!({"hybrid": true})));
    let (bytes, data) = (trained.to_bytes(), &trained.inner.data);
    assert!(!data.blends.is_empty() && data.encodings.iter().any(|encoding| encoding.second_feature().is_some()));

    let (model, (_, features)) = (Model::from_bytes(&bytes).unwrap(), smooth_table(1_000..1_100));
    let (columns, rows, mut reference) =
        (FeatureColumns::from_columns(&features).unwrap(), Rows::Range(0..100), [0.0; 100]);
    score_rows_naively(&columns.inputs(&trained.inner).unwrap(), &rows, data.n_layers(), &mut reference);
    let inputs = columns.inputs(&model.inner).unwrap();
    forced::on_each_level(|| assert_eq!(score_rows(&inputs, &rows, data.n_layers()), reference));
    let alone = (0..100).flat_map(|row| score_rows(&inputs, &rows.block(row, 1), data.n_layers()));
    assert!(alone.eq(reference));

    // Most of the section is weights. The lengths and the indices are near its two ends.
    let start = bytes.windows(6).rposition(|tag| tag == b"hybrid").unwrap();
    let (mut random, mut n_refused, header) = (fastrand::Rng::with_seed(3), 0, with_header(2, &[]).len());
    for position in (start..start + 500).chain(bytes.len() - 500..bytes.len()) {
        let mut damaged = bytes.clone();
        damaged[position] = random.u8(..);
        match Model::from_bytes(&with_header(2, &damaged[header..])) {
            Ok(model) => assert!(!predict(&model, &features, &Options::new()).iter().any(|score| score.is_nan())),
            Err(_) => n_refused += 1,
        }
    }
    assert!((50..950).contains(&n_refused), "{n_refused}");
}
