//! A portal is Postgres' term for a statement with values for its parameters. It lasts from planning to the last row.

use std::collections::VecDeque;
use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::error::Result;
use gbm_postgres_types::{SqlState, postgres_type, sql_error};
use gbm_session::QueryMonitor;
use gbm_sql::headings;
use pgwire::api::results::{FieldFormat, FieldInfo};
use pgwire::messages::data::DataRow;
use tokio::sync::mpsc::{Receiver, channel};

use super::commands::Command;
use super::task::Task;
use crate::client::session::{ClientSession, Planned};

/// The protocol's format code for binary values. The code for text is 0.
const BINARY_FORMAT: i16 = 1;
/// The number of chunks of rows that a query may compute ahead of the connection.
const QUEUED_CHUNKS: usize = 2;

pub struct Portal {
    /// The columns of the result, or `None` if the statement returns no rows.
    pub columns: Option<Arc<Vec<FieldInfo>>>,
    pub stage: Stage,
}

pub enum Stage {
    /// The client's text has no statement.
    Empty,
    Command(Command),
    Planned(Box<Planned>),
    Running(RunningStatement),
    /// The statement has ended with this command tag.
    Done(&'static str),
}

impl Portal {
    /// `formats` holds the format codes of the result's columns. See [`is_binary`].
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
            return Err(sql_error(
                SqlState::TOO_MANY_COLUMNS,
                format!("a result may have at most {} columns", i16::MAX),
            ));
        }
        let field_info = |(index, (name, data_type)): (usize, (&str, _))| {
            let format = if is_binary(formats, index) { FieldFormat::Binary } else { FieldFormat::Text };
            FieldInfo::new(name.replace('\0', ""), None, None, postgres_type(data_type), format)
        };
        Ok(Self { columns: Some(Arc::new(columns.into_iter().enumerate().map(field_info).collect())), stage })
    }
}

/// Returns whether a column or a parameter is in the binary format.
/// `formats` has a code for each of them, or one code for all, or no codes if all are text.
pub fn is_binary(formats: &[i16], index: usize) -> bool {
    formats.get(index).or(formats.first()) == Some(&BINARY_FORMAT)
}

/// A statement that is running. Dropping it stops the statement, including any training.
pub struct RunningStatement {
    /// The command tag to send when the statement ends.
    pub tag: &'static str,
    pub monitor: Arc<QueryMonitor>,
    /// The task's result is the number of rows that the statement changed, if it counts them.
    pub task: Task<Option<u64>>,
    chunks: Receiver<Vec<DataRow>>,
    /// The unsent rows of the current chunk.
    rows: VecDeque<DataRow>,
}

impl RunningStatement {
    pub fn start(planned: Planned, columns: Arc<Vec<FieldInfo>>, session: &Arc<ClientSession>) -> Self {
        let (tag, monitor) = (planned.tag(), planned.monitor.clone());
        let (sender, chunks) = channel(QUEUED_CHUNKS);
        let task = Task::spawn(session, async move |session| session.run(planned, columns, sender).await);
        Self { tag, monitor, task, chunks, rows: VecDeque::new() }
    }

    /// Returns the next row. After `None`, join the task to learn whether the statement succeeded.
    pub async fn next_row(&mut self) -> Option<DataRow> {
        if self.rows.is_empty() {
            self.rows = self.chunks.recv().await?.into();
        }
        self.rows.pop_front()
    }
}

impl Drop for RunningStatement {
    fn drop(&mut self) {
        self.monitor.cancel();
    }
}
