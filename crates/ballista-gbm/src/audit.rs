//! Watches the scheduler's jobs: it fails one that has counted some rows twice, and reports one that has no client.
//!
//! When an executor is lost, Ballista 55 rolls back the stages that were reading from it and runs all their tasks
//! again, but keeps the output of those tasks that had already finished. The next stage then reads both copies.
//! Nothing outside Ballista can remove the first copy, so such a job is reported as failed rather than as a success.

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

/// Whether a job failed only because recovery from a lost executor went wrong, so that it is worth running again.
///
/// A session made by [`crate::connect`] does that itself. Any other client of the scheduler must check for it.
pub fn should_rerun(error: &DataFusionError) -> bool {
    error.to_string().ends_with(REPEATED_ROWS)
}

/// Whether more pieces of some stage's output were passed on than its tasks wrote.
fn repeats_rows(job: &ExecutionGraphBox) -> bool {
    let stage = |id: &usize| match job.stages().get(id) {
        Some(ExecutionStage::Successful(stage)) => Some(stage),
        _ => None,
    };
    job.stages().keys().filter_map(stage).any(|writer| {
        let written = pieces_written(writer);
        let mut inputs = writer.output_links.iter().filter_map(|reader| stage(reader)?.inputs.get(&writer.stage_id));
        inputs.any(|input| input.partition_locations.values().map(Vec::len).sum::<usize>() > written)
            || (writer.output_links.is_empty() && job.output_locations().len() > written)
    })
}

fn pieces_written(stage: &SuccessfulStage) -> usize {
    let pieces = stage.task_infos.iter().map(|task| match &task.task_status {
        task_status::Status::Successful(task) => task.partitions.len(),
        _ => 0,
    });
    pieces.sum()
}

/// Ballista's store of jobs, through which each result passes on its way to the client.
pub struct Audited {
    pub jobs: Arc<dyn JobState>,
    /// Takes the jobs that nobody waits for any more. Ballista would run them to their end.
    pub abandon: UnboundedSender<JobId>,
}

#[async_trait]
impl JobState for Audited {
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
