//! A statement with its parameters, from its plan to its last row.

use std::collections::VecDeque;
use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::error::{DataFusionError, Result};
use pgwire::api::results::FieldInfo;
use pgwire::messages::data::DataRow;
use tokio::runtime::Handle;
use tokio::sync::mpsc::{Receiver, channel};
use tokio::task::JoinHandle;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::commands::Command;
use super::session::{Planned, Session};
use crate::failure::coded;
use crate::output::headings;
use crate::watch::Watch;
use crate::wire;

pub struct Portal {
    /// `None` unless it gives rows.
    pub columns: Option<Arc<Vec<FieldInfo>>>,
    pub stage: Stage,
}

pub enum Stage {
    /// It has no statement.
    Empty,
    Command(Command),
    Planned(Box<Planned>),
    Running(Running),
    Done(&'static str),
}

impl Portal {
    /// `formats` is 1 for each binary column, or has one entry for all columns, or none for text.
    pub fn new(stage: Stage, formats: &[i16]) -> Result<Self> {
        let columns: Vec<(&str, &DataType)> = match &stage {
            Stage::Command(Command::Show(name)) => vec![(name, &DataType::Utf8)],
            Stage::Planned(planned) if planned.is_query() => {
                let schema = planned.plan.schema().as_arrow();
                headings(schema).zip(schema.fields().iter().map(|field| field.data_type())).collect()
            }
            _ => return Ok(Self { columns: None, stage }),
        };
        if columns.len() > i16::MAX as usize {
            return Err(coded("54011", format!("a result may have at most {} columns", i16::MAX)));
        }
        let column = |(place, (name, data_type)): (usize, (&str, _))| {
            wire::column(&name.replace('\0', ""), data_type, is_binary(formats, place))
        };
        Ok(Self { columns: Some(Arc::new(columns.into_iter().enumerate().map(column).collect())), stage })
    }
}

pub fn is_binary(formats: &[i16], place: usize) -> bool {
    formats.get(place).or(formats.first()) == Some(&1)
}

/// Work on a thread of its own, so that planning, which never pauses, holds up no other client.
/// Dropping it ends the work at its next pause.
pub struct Task<T> {
    thread: JoinHandle<Option<Result<T>>>,
    _wanted: DropGuard,
}

impl<T: Send + 'static> Task<T> {
    pub fn spawn<F: Future<Output = Result<T>> + Send + 'static>(
        session: &Arc<Session>,
        work: impl FnOnce(Arc<Session>) -> F,
    ) -> Self {
        let (engine, dropped) = (&session.server.engine, CancellationToken::new());
        let work = dropped.clone().run_until_cancelled_owned(work(session.clone()));
        Self { thread: engine.spawn_blocking(|| Handle::current().block_on(work)), _wanted: dropped.drop_guard() }
    }

    /// A panic is an error like any other.
    pub async fn join(&mut self) -> Result<T> {
        let outcome = (&mut self.thread).await.map_err(|error| DataFusionError::ExecutionJoin(error.into()))?;
        outcome.expect("only a drop cancels the work")
    }
}

/// Dropping it also stops any training.
pub struct Running {
    pub tag: &'static str,
    pub watch: Arc<Watch>,
    pub task: Task<Option<u64>>,
    parcels: Receiver<Vec<DataRow>>,
    rows: VecDeque<DataRow>,
}

impl Running {
    pub fn start(planned: Planned, columns: Arc<Vec<FieldInfo>>, session: &Arc<Session>) -> Self {
        let ((sender, parcels), tag, watch) = (channel(2), planned.tag(), planned.watch.clone());
        let task = Task::spawn(session, async move |session| session.run(planned, columns, sender).await);
        Self { tag, watch, task, parcels, rows: VecDeque::new() }
    }

    /// After `None`, the task says whether those were all the rows.
    pub async fn next_row(&mut self) -> Option<DataRow> {
        if self.rows.is_empty() {
            self.rows = self.parcels.recv().await?.into();
        }
        self.rows.pop_front()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.watch.set_cancelled(true);
    }
}
