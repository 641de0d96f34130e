//! One job as its client sees it: rows, the notes of new models, and errors as they would read on one machine.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use arrow_gbm::{Model, Monitor};
use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::{exec_datafusion_err, exec_err};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use futures::{Stream, StreamExt, TryStreamExt, stream};

use crate::should_rerun;

/// How often a job runs before a cluster that keeps losing executors is given up.
const MAX_TRIES: usize = 3;

#[derive(Clone)]
pub struct Job {
    /// Ballista's plan, which submits the job and fetches its rows.
    pub plan: Arc<dyn ExecutionPlan>,
    pub schema: SchemaRef,
    pub scheduler: String,
    pub monitor: Arc<dyn Monitor + Send>,
    /// Whether its rows may hold new models.
    pub trains: bool,
}

impl Job {
    pub fn into_plan(self) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(StreamingTableExec::try_new(self.schema.clone(), vec![Arc::new(self)], None, [], false, None)?))
    }

    /// Returns the job's rows. If recovery from a lost executor has repeated some, it runs the job again. That is safe
    /// under any statement, because a job writes nothing, and gives its first row only once it has passed the audit.
    async fn run(self, task: Arc<TaskContext>) -> Result<impl Stream<Item = Result<RecordBatch>>> {
        for _ in 0..MAX_TRIES {
            let mut batches = execute_stream(self.plan.clone(), task.clone())?;
            match batches.next().await {
                Some(Err(error)) if should_rerun(&error) => {
                    self.monitor.warning("An executor was lost, so a job began again.");
                }
                first => return Ok(stream::iter(first).chain(batches)),
            }
        }
        exec_err!(
            "the cluster lost an executor in each of {MAX_TRIES} tries. If they run out of memory, \
             give them a lower --memory-limit or fewer --tasks"
        )
    }
}

impl fmt::Debug for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.plan.fmt(f)
    }
}

impl PartitionStream for Job {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, task: Arc<TaskContext>) -> SendableRecordBatchStream {
        let (job, mut seen) = (self.clone(), HashSet::new());
        let batches = stream::once(self.clone().run(task)).try_flatten().map(move |batch| {
            let batch = batch.map_err(|error| reworded(error, &job.scheduler))?;
            if job.trains {
                pass_on_notes(&batch, &mut seen, job.monitor.as_ref());
            }
            Ok(batch)
        });
        Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), batches))
    }
}

/// A model's header holds its digest.
type Header = [u8; 28];

fn pass_on_notes(batch: &RecordBatch, seen: &mut HashSet<Header>, monitor: &dyn Monitor) {
    let values = batch.columns().iter().filter_map(|column| column.as_binary_view_opt()).flatten().flatten();
    let new = values.filter(|bytes| bytes.first_chunk().is_some_and(|header| seen.insert(*header)));
    for model in new.filter_map(|bytes| Model::from_bytes(bytes).ok()) {
        model.notes().for_each(|note| monitor.note(note));
    }
}

/// Ballista passes errors on as text, and mostly in their debug form.
fn reworded(error: DataFusionError, scheduler: &str) -> DataFusionError {
    const BROKEN_LINK: [&str; 4] =
        ["h2 protocol error", "transport error", "tonic::transport", "Stream closed without"];
    let (DataFusionError::Execution(text) | DataFusionError::Internal(text)) = error.find_root() else { return error };
    if let Some((_, failure)) = text.strip_prefix("Job ").and_then(|rest| rest.split_once(" failed: ")) {
        let Some((_, debug)) = failure.split_once("DataFusionError(") else { return exec_datafusion_err!("{failure}") };
        return from_debug(debug);
    }
    match BROKEN_LINK.iter().any(|sign| text.contains(sign)) {
        true => exec_datafusion_err!(
            "the connection to the scheduler at {scheduler} failed. Check that it is running, and run the query again"
        ),
        false => error,
    }
}

/// The innermost error in text such as `Shared(External(Execution("gbm_train: ...")))`.
fn from_debug(debug: &str) -> DataFusionError {
    let (mut wrappers, mut rest) = (String::new(), debug.to_owned());
    let is_wrapper = |text: &str| text.starts_with(char::is_uppercase) && !text.contains(' ') && text.ends_with('(');
    while let Some((before, quoted)) = rest.split_once('"').filter(|(before, _)| is_wrapper(before)) {
        wrappers += before;
        let (text, after) = unquoted(quoted);
        // A context comes before its cause.
        rest = after.strip_prefix(", ").filter(|_| before.ends_with("Context(")).map_or(text, String::from);
    }
    match wrappers.trim_end_matches('(').rsplit('(').next() {
        Some("ResourcesExhausted") => DataFusionError::ResourcesExhausted(rest),
        Some("Plan") => DataFusionError::Plan(rest),
        _ if wrappers.is_empty() && rest.contains("DivideByZero") => {
            datafusion::arrow::error::ArrowError::DivideByZero.into()
        }
        _ => DataFusionError::Execution(rest),
    }
}

/// Reads a string in Rust's debug form from after its opening quote, and also gives what follows it.
fn unquoted(text: &str) -> (String, &str) {
    let (mut plain, mut chars) = (String::new(), text.chars());
    while let Some(next) = chars.next().filter(|&next| next != '"') {
        let next = if next != '\\' {
            Some(next)
        } else {
            match chars.next() {
                Some('n') => Some('\n'),
                Some('r') => Some('\r'),
                Some('t') => Some('\t'),
                Some('0') => Some('\0'),
                Some('u') => {
                    let digits: String = chars.by_ref().skip(1).take_while(|&digit| digit != '}').collect();
                    u32::from_str_radix(&digits, 16).ok().and_then(char::from_u32)
                }
                other => other,
            }
        };
        plain.extend(next);
    }
    (plain, chars.as_str())
}
