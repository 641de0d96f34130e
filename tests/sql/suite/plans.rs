//! What the planner rules and the monitor do to a whole query.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use datafusion::arrow::array::AsArray;
use datafusion::execution::memory_pool::GreedyMemoryPool;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::physical_plan::{ExecutionPlan, collect, displayable};
use datafusion::prelude::{SessionConfig, SessionContext, col, lit, named_struct};
use datafusion_gbm::{Monitor, Progress};

use crate::{query, session};

const TABLE: &str = "CREATE TABLE t AS SELECT value % 10 AS a, value % 7 AS b, value % 70 AS y FROM range(700)";

#[tokio::test]
async fn reading_several_fields_of_a_result_calls_the_function_once() {
    let ctx = session(SessionConfig::new());
    query(&ctx, TABLE).await.unwrap();
    query(&ctx, "CREATE TABLE m AS SELECT b, gbm_train(y, a, {n_trees: 2}) AS model FROM t GROUP BY b").await.unwrap();
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("m.parquet").display().to_string();
    query(&ctx, &format!("COPY m TO '{file}'")).await.unwrap();
    ctx.register_parquet("stored", &file, Default::default()).await.unwrap();

    let fields = "objective n_trees features labels rows skipped_rows train_loss validation_loss options notes";
    let read =
        |from: &str| fields.split(' ').map(|f| format!("{from}['{f}'] AS \"{f}\"")).collect::<Vec<_>>().join(", ");
    let explained = "(SELECT gbm_explain(model, a) AS e FROM t JOIN m USING (b))";
    for sql in [
        format!("SELECT {} FROM m", read("gbm_summary(model)")),
        format!("SELECT {} FROM stored", read("gbm_summary(model)")),
        format!("SELECT {} FROM (SELECT gbm_summary(model) AS s FROM m)", read("s")),
        format!("SELECT {} FROM (SELECT gbm_summary(model) AS s FROM stored) ORDER BY s.n_trees", read("s")),
        format!("SELECT e.baseline AS x, e.contributions[1] AS y, e.contributions[2] AS z FROM {explained}"),
        format!("SELECT sum(e.baseline) AS x, max(e.contributions[1]['contribution']) AS y FROM {explained}"),
    ] {
        let plan = ctx.sql(&sql).await.unwrap().create_physical_plan().await.unwrap();
        let text = displayable(plan.as_ref()).indent(false).to_string();
        assert_eq!(text.matches("(model@").count(), 1, "{sql}\n{text}");
        assert!(!collect(plan, ctx.task_ctx()).await.unwrap().is_empty());
    }
}

#[tokio::test]
async fn the_dataframe_api_gives_the_model_that_sql_gives() {
    let ctx = session(SessionConfig::new());
    datafusion_gbm::register(&ctx).unwrap();
    query(&ctx, TABLE).await.unwrap();
    let train = ctx.state().aggregate_functions()["gbm_train"].clone();
    let options = named_struct(vec![lit("n_trees"), lit(5)]);
    let call = train.call(vec![col("y"), col("a"), (col("b") * lit(2)).alias("twice"), options]);
    let frame = ctx.table("t").await.unwrap().aggregate(vec![], vec![call]).unwrap();
    let expected = query(&ctx, "SELECT gbm_train(y, {a: a, twice: b * 2}, {n_trees: 5}) FROM t").await.unwrap();
    assert!(expected.column(0).is_valid(0));
    assert_eq!(frame.collect().await.unwrap()[0].column(0), expected.column(0));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_monitor_sees_rounds_and_stops_training() {
    struct StopsAtTen(AtomicUsize);
    impl Monitor for StopsAtTen {
        fn progress(&self, progress: &Progress) {
            self.0.store(progress.round, Relaxed);
        }
        fn cancelled(&self) -> bool {
            self.0.load(Relaxed) >= 10
        }
    }
    let (ctx, monitor) = (SessionContext::new(), Arc::new(StopsAtTen(AtomicUsize::new(0))));
    datafusion_gbm::register_with_monitor(&ctx, monitor.clone()).unwrap();
    query(&ctx, TABLE).await.unwrap();
    let error = query(&ctx, "SELECT gbm_train(y, a, b, {n_trees: 1000}) FROM t").await.unwrap_err();
    assert!(error.to_string().contains("cancelled"), "{error}");
    assert_eq!(monitor.0.load(Relaxed), 10);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_file_that_changes_between_the_scans_is_an_error() {
    /// Replaces the file when training first reserves memory. The first scan has opened the old file by then.
    struct Replaces(std::path::PathBuf, std::path::PathBuf);
    impl Monitor for Replaces {
        fn reserve(&self, _: usize) -> bool {
            std::fs::rename(&self.0, &self.1).ok();
            true
        }
    }
    let folder = tempfile::tempdir().unwrap();
    let [new, old] = ["new.csv", "old.csv"].map(|name| folder.path().join(name));
    let rows = |odd| (0..100_000).map(move |row| format!("{},{}\n", row % 7, if row == odd { 9 } else { row % 5 }));
    std::fs::write(&old, ["y,x\n".into()].into_iter().chain(rows(-1)).collect::<String>()).unwrap();
    std::fs::write(&new, ["y,x\n".into()].into_iter().chain(rows(77)).collect::<String>()).unwrap();
    let ctx = SessionContext::new_with_config(SessionConfig::new().with_target_partitions(1));
    datafusion_gbm::register_with_monitor(&ctx, Arc::new(Replaces(new, old.clone()))).unwrap();
    ctx.register_csv("t", old.to_str().unwrap(), Default::default()).await.unwrap();
    query(&ctx, "SET datafusion.runtime.memory_limit = '8M'").await.unwrap();
    let error = query(&ctx, "SELECT gbm_train(y, x, {n_trees: 1}) FROM t").await.unwrap_err();
    assert!(error.to_string().contains("the input changed between the two scans"), "{error}");
}

fn spills(plan: &Arc<dyn ExecutionPlan>) -> usize {
    let spill_count = plan.metrics().and_then(|metrics| metrics.spill_count()).unwrap_or(0);
    spill_count + plan.children().into_iter().map(spills).sum::<usize>()
}

#[tokio::test(flavor = "multi_thread")]
async fn groups_that_exceed_the_memory_limit_spill_and_give_the_same_models() {
    // 600,000 rows of 48 bytes, under a limit of 8 MiB.
    let rows = "(SELECT value % 1999 AS g, value % 13 AS y, value % 11 AS a, value % 7 AS b, value % 5 AS c, value AS d
                 FROM range(600000)) t";
    let sql = format!("SELECT g, gbm_train(y, t.*, {{n_trees: 1, max_leaves: 3}}) FROM {rows} GROUP BY g ORDER BY g");
    let config = SessionConfig::new().with_target_partitions(2).with_batch_size(1024);
    let runtime =
        RuntimeEnvBuilder::new().with_memory_pool(Arc::new(GreedyMemoryPool::new(8 << 20))).build_arc().unwrap();
    let limited = SessionContext::new_with_config_rt(config, runtime);
    datafusion_gbm::register(&limited).unwrap();

    let plan = limited.sql(&sql).await.unwrap().create_physical_plan().await.unwrap();
    let batches = collect(plan.clone(), limited.task_ctx()).await.unwrap();
    let expected = query(&session(SessionConfig::new()), &sql).await.unwrap();
    assert!(spills(&plan) > 0);
    assert!(batches.iter().flat_map(|batch| batch.column(1).as_binary_view()).eq(expected.column(1).as_binary_view()));

    let error = query(&limited, &format!("SELECT gbm_train(y, t.*) FROM {rows}")).await.unwrap_err();
    assert!(error.to_string().contains("Resources exhausted"), "{error}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_limit_from_a_set_statement_sorts_the_groups_and_evaluates_a_random_key_once() {
    let ctx = session(SessionConfig::new().with_target_partitions(2));
    query(&ctx, "SET datafusion.runtime.memory_limit = '500M'").await.unwrap();
    let sql = "SELECT floor(random() * 4), gbm_summary(gbm_train(value, {x: value % 7}, {n_trees: 1}))['rows']
               FROM range(20000) GROUP BY 1";
    let plan = ctx.sql(sql).await.unwrap().create_physical_plan().await.unwrap();
    assert!(displayable(plan.as_ref()).indent(false).to_string().contains("GbmHeadroomExec"));
    let groups = query(&ctx, sql).await.unwrap();
    let rows = groups.column(1).as_primitive::<datafusion::arrow::datatypes::Int64Type>();
    assert_eq!((rows.len(), rows.values().iter().sum::<i64>()), (4, 20_000));
}
