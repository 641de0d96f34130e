//! The aggregates' state: its memory use, and that partitioning and merging it do not change the model.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BinaryViewBuilder, DictionaryArray, Float64Array, Int32Array, RecordBatch, StringArray,
    StructArray,
};
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use datafusion::physical_expr::aggregate::AggregateExprBuilder;
use datafusion::physical_expr::expressions::col;
use datafusion::prelude::SessionConfig;

use crate::{query, session};

const ROWS: usize = 10_000;

fn numbers(rows: usize) -> ArrayRef {
    Arc::new(Float64Array::from_iter_values((0..rows).map(|row| (row % 51) as f64)))
}

fn struct_of(name: &str, values: ArrayRef) -> ArrayRef {
    Arc::new(StructArray::try_from(vec![(name, values)]).unwrap())
}

/// Returns an accumulator of `gbm_train` that has received these arguments `times` times, as one group.
fn train_accumulator(arguments: &[ArrayRef], times: usize) -> Box<dyn GroupsAccumulator> {
    let names = &["target", "features", "options"][..arguments.len()];
    let schema = RecordBatch::try_from_iter(names.iter().zip(arguments.to_vec())).unwrap().schema();
    let train = datafusion_gbm::aggregate_functions().into_iter().find(|f| f.name() == "gbm_train").unwrap();
    let columns = names.iter().map(|name| col(name, &schema).unwrap()).collect();
    let call = AggregateExprBuilder::new(train, columns).schema(schema).alias("model").build().unwrap();
    let mut accumulator = call.create_groups_accumulator().unwrap();
    for _ in 0..times {
        accumulator.update_batch(arguments, &[0; ROWS], None, 1).unwrap();
    }
    accumulator
}

fn plain_size(times: usize) -> usize {
    train_accumulator(&[numbers(ROWS), struct_of("x", numbers(ROWS))], times).size()
}

#[test]
fn size_counts_the_rows_and_the_working_memory_and_falls_after_emitting() {
    let mut accumulator = train_accumulator(&[numbers(ROWS), struct_of("x", numbers(ROWS))], 10);
    let min_size = 10 * ROWS * 16 + arrow_gbm::query::function("train").unwrap().working_bytes(10 * ROWS, 1);
    assert!((min_size..min_size + 20_000).contains(&accumulator.size()), "{} for {min_size}", accumulator.size());
    accumulator.state(EmitTo::All).unwrap();
    assert!(accumulator.size() < 1000);
}

#[test]
fn a_slice_does_not_pin_its_parent() {
    let slice = numbers(100 * ROWS).slice(5, ROWS);
    assert!(train_accumulator(&[slice.clone(), struct_of("x", slice)], 1).size() < plain_size(1) + 1000);
}

#[test]
fn a_few_categories_of_a_huge_dictionary_cost_only_their_own_bytes() {
    let values = StringArray::from_iter_values((0..2_500_000).map(|code| format!("a rather long category {code}")));
    let keys = Int32Array::from_iter_values((0..ROWS as i32).map(|row| row % 51 * 40_000));
    let categories = Arc::new(DictionaryArray::new(keys, Arc::new(values)));
    let mut accumulator = train_accumulator(&[numbers(ROWS), struct_of("x", categories)], 1);
    assert!(accumulator.size() < plain_size(1) + 60 * ROWS);
    let model = accumulator.evaluate(EmitTo::All).unwrap();
    let names = model.as_binary_view().value(0).windows(8).filter(|bytes| bytes == b"category").count();
    // The intervals and the distribution for drift may each store the categories once more.
    assert!((1..=3 * 51).contains(&names), "the model names {names} categories");
}

#[test]
fn an_option_repeated_on_every_row_is_stored_and_emitted_once() {
    let mut model = BinaryViewBuilder::new();
    model.try_append_value_n(vec![7; 1_000_000], ROWS).unwrap();
    let options = struct_of("init_model", Arc::new(model.finish()));
    let mut accumulator = train_accumulator(&[numbers(ROWS), struct_of("x", numbers(ROWS)), options], 10);
    assert!((1_000_000..1_020_000).contains(&(accumulator.size() - plain_size(10))));
    let state = accumulator.state(EmitTo::All).unwrap();
    assert_eq!(
        state.iter().map(|list| list.as_list::<i64>().value_length(0)).collect::<Vec<_>>(),
        [100_000, 100_000, 1]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn partitions_batches_and_skipped_partial_aggregation_do_not_change_the_model() {
    let sql = "SELECT g, gbm_train(y, t.*, {n_trees: 2 + g % 3, weight: w, categorical: ['a'], row_sample: 0.7})
                         FILTER (WHERE a <> 3)
               FROM (SELECT CASE WHEN value < 2000 THEN 0 ELSE value % 301 END AS g, sin(value) AS y, value % 11 AS a,
                            'some text that is not inlined ' || nullif(value % 5, 0) AS c, 1 + value / 3000 AS w
                     FROM range(6000)) t GROUP BY g ORDER BY g";
    let expected = query(&session(SessionConfig::new().with_target_partitions(1)), sql).await.unwrap();
    assert_eq!((expected.num_rows(), expected.column(1).null_count()), (301, 0));
    for (partitions, batch_size, skip_after) in [(2, 8192, 100_000), (7, 33, 100_000), (3, 500, 100), (4, 7, 1)] {
        let config = SessionConfig::new()
            .with_target_partitions(partitions)
            .with_batch_size(batch_size)
            .set_usize("datafusion.execution.skip_partial_aggregation_probe_rows_threshold", skip_after)
            .set_str("datafusion.execution.skip_partial_aggregation_probe_ratio_threshold", "0");
        assert_eq!(query(&session(config), sql).await.unwrap(), expected);
    }
}

#[tokio::test]
async fn drift_stores_counts_and_not_rows() {
    let sql = "SELECT gbm_train(value, {x: value % 51}, {n_trees: 1}) FROM range(1000)";
    let model = query(&session(SessionConfig::new()), sql).await.unwrap().column(0).clone();
    let models = datafusion::arrow::compute::take(&model, &Int32Array::from(vec![0; ROWS]), None).unwrap();
    let arguments = [models, struct_of("x", numbers(ROWS))];
    let schema =
        RecordBatch::try_from_iter(["model", "features"].into_iter().zip(arguments.to_vec())).unwrap().schema();
    let drift = datafusion_gbm::aggregate_functions().into_iter().find(|f| f.name() == "gbm_drift").unwrap();
    let columns = vec![col("model", &schema).unwrap(), col("features", &schema).unwrap()];
    let call = AggregateExprBuilder::new(drift, columns).schema(schema).alias("drift").build().unwrap();
    let after = |batches| {
        let mut accumulator = call.create_accumulator().unwrap();
        (0..batches).for_each(|_| accumulator.update_batch(&arguments).unwrap());
        accumulator
    };
    assert_eq!(after(1).size(), after(50).size());
    let mut merged = after(0);
    for batches in [0, 20, 30] {
        let state = after(batches).state().unwrap()[0].to_array().unwrap();
        assert!(state.as_binary::<i64>().value(0).len() < 500);
        merged.merge_batch(&[state]).unwrap();
    }
    assert_eq!(merged.evaluate().unwrap(), after(50).evaluate().unwrap());
}
