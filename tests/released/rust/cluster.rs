//! A cluster's client with a monitor.

use std::sync::Arc;

use datafusion::error::Result;
use datafusion::prelude::SessionContext;

#[tokio::test]
async fn a_monitored_client_plans_with_no_scheduler() -> Result<()> {
    let silent = std::net::TcpListener::bind("127.0.0.1:0")?;
    let (url, state) = (format!("df://{}", silent.local_addr()?), SessionContext::new().state());
    let ctx = ballista_gbm::connect_with_monitor(&url, state, Arc::new(())).await?;
    let plan = ctx.state().create_logical_plan("SELECT gbm_train(value, {x: value}) AS model FROM range(3)").await?;
    assert_eq!(plan.schema().field(0).name(), "model");
    Ok(())
}
