//! Runs one job from the client. It returns the job's rows, reports the notes of new models, and rewords errors as they
//! would read on one machine.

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

use crate::audit::should_rerun;

/// The number of times that a job is tried on a cluster that keeps losing executors.
const MAX_TRIES: usize = 3;

#[derive(Clone)]
pub struct Job {
    /// Ballista's plan, which submits the job and fetches its rows.
    pub plan: Arc<dyn ExecutionPlan>,
    pub schema: SchemaRef,
    /// The scheduler's address, for error messages.
    pub scheduler: String,
    pub monitor: Arc<dyn Monitor + Send>,
    /// Whether the job calls `gbm_train`, so that its rows may hold new models.
    pub trains: bool,
}

impl Job {
    pub fn into_plan(self) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(StreamingTableExec::try_new(self.schema.clone(), vec![Arc::new(self)], None, [], false, None)?))
    }

    /// Returns the job's rows, and runs the job again if recovery from a lost executor has repeated some rows.
    ///
    /// That is safe within any statement: a job writes nothing, and returns no row until it has passed the audit.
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
            let batch = batch.map_err(|error| reword_error(error, &job.scheduler))?;
            if job.trains {
                report_notes(&batch, &mut seen, job.monitor.as_ref());
            }
            Ok(batch)
        });
        Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), batches))
    }
}

/// A model's header. It includes the model's digest, and so identifies the model.
type Header = [u8; 28];

/// Gives the monitor the notes of each model in `batch` that is not in `seen`.
fn report_notes(batch: &RecordBatch, seen: &mut HashSet<Header>, monitor: &dyn Monitor) {
    let values = batch.columns().iter().filter_map(|column| column.as_binary_view_opt()).flatten().flatten();
    let unseen = values.filter(|bytes| bytes.first_chunk().is_some_and(|header| seen.insert(*header)));
    for model in unseen.filter_map(|bytes| Model::from_bytes(bytes).ok()) {
        model.notes().for_each(|note| monitor.note(note));
    }
}

/// Returns an error as it would read on one machine. Ballista passes errors on as text, mostly in their `Debug` form.
fn reword_error(error: DataFusionError, scheduler: &str) -> DataFusionError {
    const BROKEN_CONNECTION_SIGNS: [&str; 4] =
        ["h2 protocol error", "transport error", "tonic::transport", "Stream closed without"];
    let (DataFusionError::Execution(text) | DataFusionError::Internal(text)) = error.find_root() else { return error };
    if let Some((_, failure)) = text.strip_prefix("Job ").and_then(|rest| rest.split_once(" failed: ")) {
        let Some((_, debug)) = failure.split_once("DataFusionError(") else { return exec_datafusion_err!("{failure}") };
        return parse_debug_error(debug);
    }
    match BROKEN_CONNECTION_SIGNS.iter().any(|sign| text.contains(sign)) {
        true => exec_datafusion_err!(
            "the connection to the scheduler at {scheduler} failed. Check that it is running, and run the query again"
        ),
        false => error,
    }
}

/// Returns the innermost error in `Debug` text such as `Shared(External(Execution("gbm_train: ...")))`.
fn parse_debug_error(debug: &str) -> DataFusionError {
    let (mut wrappers, mut rest) = (String::new(), debug.to_owned());
    let is_wrapper = |text: &str| text.starts_with(char::is_uppercase) && !text.contains(' ') && text.ends_with('(');
    while let Some((before, quoted)) = rest.split_once('"').filter(|(before, _)| is_wrapper(before)) {
        wrappers += before;
        let (text, after) = parse_debug_string(quoted);
        // `Context("context", cause)` has its cause after the string. Other wrappers have it inside the string.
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

/// Parses a string in Rust's `Debug` form, starting after its opening quote. Returns the string and the text after it.
fn parse_debug_string(text: &str) -> (String, &str) {
    let (mut unescaped, mut chars) = (String::new(), text.chars());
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
        unescaped.extend(next);
    }
    (unescaped, chars.as_str())
}
