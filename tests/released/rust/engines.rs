//! `datafusion-gbm` and `ballista-gbm`.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use ballista_core::config::TaskSchedulingPolicy;
use ballista_executor::executor_process::ExecutorProcessConfig;
use ballista_scheduler::config::SchedulerConfig;
use datafusion::arrow::array::AsArray;
use datafusion::arrow::datatypes::Float64Type;
use datafusion::error::{DataFusionError, Result};
use datafusion::logical_expr::{AggregateUDF, ScalarUDF};
use datafusion::prelude::SessionContext;
use datafusion_gbm::{Monitor, Progress};
use tokio::net::TcpListener;

/// The prediction for the second of three salaries, which one tree by hand puts at 61.
async fn second_salary(ctx: &SessionContext, features: &str) -> Result<f64> {
    let options =
        "{row_sample: 1, feature_sample: 1, l2: 0, min_leaf_rows: 1, learning_rate: 0.1, max_leaves: 3, n_trees: 1}";
    let sql = format!(
        "SELECT round(gbm_predict(gbm_train(y, {features}, {options}), {{x: 3}}), 4)
         FROM (VALUES (2, 50), (3, 70), (4, 60)) t(x, y)"
    );
    Ok(ctx.sql(&sql).await?.collect().await?[0].column(0).as_primitive::<Float64Type>().value(0))
}

#[tokio::test]
async fn the_three_ways_to_register() -> Result<()> {
    let ctx = SessionContext::new();
    datafusion_gbm::register(&ctx)?;
    assert_eq!(second_salary(&ctx, "x").await?, 61.0);

    struct Rounds(AtomicUsize);
    impl Monitor for Rounds {
        fn progress(&self, progress: &Progress) {
            self.0.store(progress.round, Relaxed);
        }
    }
    let (ctx, rounds) = (SessionContext::new(), Arc::new(Rounds(AtomicUsize::new(0))));
    datafusion_gbm::register_with_monitor(&ctx, rounds.clone())?;
    assert_eq!((second_salary(&ctx, "t.*").await?, rounds.0.load(Relaxed)), (61.0, 1));

    let ctx = SessionContext::new();
    datafusion_gbm::scalar_functions().into_iter().for_each(|f: Arc<ScalarUDF>| ctx.register_udf((*f).clone()));
    datafusion_gbm::aggregate_functions().into_iter().for_each(|f: Arc<AggregateUDF>| ctx.register_udaf((*f).clone()));
    assert_eq!(second_salary(&ctx, "{x: x}").await?, 61.0);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cluster_in_one_program() -> Result<()> {
    let listen = || TcpListener::bind("127.0.0.1:0");
    let (listener, folder) = (listen().await?, tempfile::tempdir()?);
    let [results, tasks] = [listen().await?, listen().await?].map(|free| free.local_addr().unwrap().port());
    let port = listener.local_addr()?.port();
    let scheduler = SchedulerConfig { scheduling_policy: TaskSchedulingPolicy::PullStaged, ..Default::default() };
    let executor = ExecutorProcessConfig {
        scheduler_host: "127.0.0.1".into(),
        scheduler_port: port,
        bind_host: "127.0.0.1".into(),
        external_host: Some("127.0.0.1".into()),
        port: results,
        grpc_port: tasks,
        work_dir: Some(folder.path().display().to_string()),
        task_scheduling_policy: TaskSchedulingPolicy::PullStaged,
        ..Default::default()
    };
    tokio::spawn(ballista_gbm::run_scheduler(scheduler, listener));
    let client = async {
        let ctx = ballista_gbm::connect(&format!("df://127.0.0.1:{port}"), SessionContext::new().state()).await?;
        second_salary(&ctx, "x").await
    };
    tokio::select! {
        ended = ballista_gbm::run_executor(executor) => panic!("the executor ended: {ended:?}"),
        salary = client => assert_eq!(salary?, 61.0),
    }
    assert!(!ballista_gbm::should_rerun(&DataFusionError::Execution("some other failure".into())));
    Ok(())
}
