//! Checks the scheduler's jobs. It fails a job that has counted some rows twice, and reports a job whose client has
//! gone.
//!
//! When an executor is lost, Ballista 55 rolls back the stages that were reading from that executor and reruns all
//! their tasks, but keeps the output of the tasks that had already finished. The next stage then reads both copies.
//! Nothing outside Ballista can remove the first copy, so such a job is reported as failed.

use std::collections::HashSet;
use std::sync::Arc;

use async_trait::async_trait;
use ballista_core::error::Result;
use ballista_core::serde::protobuf::job_status::Status;
use ballista_core::serde::protobuf::{JobStatus, task_status};
use ballista_core::{JobId, JobStatusSubscriber};
use ballista_scheduler::cluster::{JobState, JobStateEventStream};
use ballista_scheduler::state::execution_graph::ExecutionGraphBox;
use ballista_scheduler::state::execution_stage::{ExecutionStage, SuccessfulStage};
use datafusion::error::DataFusionError;
use datafusion::prelude::{SessionConfig, SessionContext};
use tokio::sync::mpsc::UnboundedSender;

const REPEATED_ROWS: &str = "an executor was lost, and recovery repeated some rows. Run the query again";

/// Returns whether a job failed only because recovery from a lost executor repeated rows, so that it can be run again.
///
/// A session from [`crate::connect`] reruns such jobs itself. Any other client of the scheduler must check this.
pub fn should_rerun(error: &DataFusionError) -> bool {
    error.to_string().ends_with(REPEATED_ROWS)
}

/// Returns whether some stage passed on more output partitions than its tasks wrote.
fn repeats_rows(job: &ExecutionGraphBox) -> bool {
    let successful_stage = |id: &usize| match job.stages().get(id) {
        Some(ExecutionStage::Successful(stage)) => Some(stage),
        _ => None,
    };
    job.stages().keys().filter_map(successful_stage).any(|writer| {
        let n_written = count_written_partitions(writer);
        let readers = writer.output_links.iter().filter_map(successful_stage);
        let mut inputs = readers.filter_map(|reader| reader.inputs.get(&writer.stage_id));
        let is_final_stage = writer.output_links.is_empty();
        inputs.any(|input| input.partition_locations.values().map(Vec::len).sum::<usize>() > n_written)
            || (is_final_stage && job.output_locations().len() > n_written)
    })
}

fn count_written_partitions(stage: &SuccessfulStage) -> usize {
    let counts = stage.task_infos.iter().map(|task| match &task.task_status {
        task_status::Status::Successful(task) => task.partitions.len(),
        _ => 0,
    });
    counts.sum()
}

/// Wraps Ballista's store of jobs, which sees every result before the client does.
pub struct AuditedJobs {
    pub jobs: Arc<dyn JobState>,
    /// Receives each job whose client has disconnected. Ballista would run such a job to its end.
    pub abandon: UnboundedSender<JobId>,
}

#[async_trait]
impl JobState for AuditedJobs {
    async fn save_job(&self, id: &JobId, job: &ExecutionGraphBox) -> Result<()> {
        if job.is_successful() && repeats_rows(job) {
            let mut failed = job.cloned();
            failed.fail_job(REPEATED_ROWS.into());
            return self.jobs.save_job(id, &failed).await;
        }
        self.jobs.save_job(id, job).await
    }

    fn accept_job(&self, id: &JobId, name: &str, queued_at: u64) -> Result<()> {
        self.jobs.accept_job(id, name, queued_at)
    }

    fn pending_job_number(&self) -> usize {
        self.jobs.pending_job_number()
    }

    async fn submit_job(&self, id: JobId, job: &ExecutionGraphBox, client: Option<JobStatusSubscriber>) -> Result<()> {
        self.jobs.submit_job(id.clone(), job, client.clone()).await?;
        let (jobs, abandon) = (self.jobs.clone(), self.abandon.clone());
        tokio::spawn(async move {
            client?.closed().await;
            let status = jobs.get_job_status(&id).await.ok()??.status?;
            matches!(status, Status::Queued(_) | Status::Running(_)).then(|| abandon.send(id))
        });
        Ok(())
    }

    async fn get_jobs(&self) -> Result<HashSet<JobId>> {
        self.jobs.get_jobs().await
    }

    async fn get_all_jobs(&self) -> Result<HashSet<JobId>> {
        self.jobs.get_all_jobs().await
    }

    async fn get_job_status(&self, id: &JobId) -> Result<Option<JobStatus>> {
        self.jobs.get_job_status(id).await
    }

    async fn get_execution_graph(&self, id: &JobId) -> Result<Option<ExecutionGraphBox>> {
        self.jobs.get_execution_graph(id).await
    }

    async fn fail_unscheduled_job(&self, id: &JobId, reason: String) -> Result<()> {
        self.jobs.fail_unscheduled_job(id, reason).await
    }

    async fn remove_job(&self, id: &JobId) -> Result<()> {
        self.jobs.remove_job(id).await
    }

    async fn try_acquire_job(&self, id: &JobId) -> Result<Option<ExecutionGraphBox>> {
        self.jobs.try_acquire_job(id).await
    }

    async fn job_state_events(&self) -> Result<JobStateEventStream> {
        self.jobs.job_state_events().await
    }

    async fn create_or_update_session(&self, id: &str, config: &SessionConfig) -> Result<Arc<SessionContext>> {
        self.jobs.create_or_update_session(id, config).await
    }

    async fn remove_session(&self, id: &str) -> Result<()> {
        self.jobs.remove_session(id).await
    }

    fn produce_config(&self) -> SessionConfig {
        self.jobs.produce_config()
    }
}
