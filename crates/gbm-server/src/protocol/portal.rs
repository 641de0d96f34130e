//! A portal is Postgres' term for a statement with values for its parameters. It lasts from planning to the last row.

use std::collections::VecDeque;
use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::error::Result;
use gbm_postgres_types::{SqlState, postgres_type, sql_error};
use gbm_session::QueryMonitor;
use parking_lot::Mutex;
use pgwire::api::Type;
use pgwire::api::results::{FieldFormat, FieldInfo};
use pgwire::messages::PgWireBackendMessage as Reply;
use pgwire::messages::data::{DataRow, NoData, RowDescription};
use tokio::sync::mpsc::{Receiver, channel};

use super::commands::Command;
use super::errors::CHANGED_RESULT_TYPE;
use super::task::Task;
use crate::client::session::{ClientSession, Planned};
use crate::copy::statement::{ClientCopy, FormatKind};

/// The protocol's format code for binary values. The code for text is 0.
const BINARY_FORMAT: i16 = 1;
/// The number of chunks of rows that a query may compute ahead of the connection.
const QUEUED_CHUNKS: usize = 2;

pub struct Portal {
    /// The columns of the result, or `None` if the statement returns no rows.
    pub columns: Option<Arc<Vec<FieldInfo>>>,
    pub stage: Stage,
    /// If this is set, `columns` are those that are copied, and the statement has no result of the usual kind.
    pub copy: Option<Arc<ClientCopy>>,
    /// Whether the client has asked for this portal's columns.
    pub is_described: bool,
    /// The types that the client was last told for the portal's prepared statement.
    pub told_types: ToldTypes,
}

pub type ToldTypes = Arc<Mutex<Option<Vec<Type>>>>;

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
    pub fn new(stage: Stage, formats: &[i16], copy: Option<Arc<ClientCopy>>, told_types: ToldTypes) -> Result<Self> {
        let copy_format =
            copy.as_ref().map(|copy| [if copy.format.kind == FormatKind::Binary { BINARY_FORMAT } else { 0 }]);
        let formats = copy_format.as_ref().map_or(formats, |format| format);
        let columns: Vec<(&str, &DataType)> = match &stage {
            Stage::Command(Command::Show(name)) => vec![(name, &DataType::Utf8)],
            Stage::Planned(planned) if planned.is_query() => {
                let schema = planned.plan().schema().as_arrow();
                schema.fields().iter().map(|field| (field.name().as_str(), field.data_type())).collect()
            }
            _ => return Ok(Self { columns: None, stage, copy, is_described: false, told_types }),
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
        let columns = Some(Arc::new(columns.into_iter().enumerate().map(field_info).collect()));
        Ok(Self { columns, stage, copy, is_described: false, told_types })
    }

    /// Returns the message that tells the client the result's columns.
    pub fn describe(&mut self) -> Reply {
        self.is_described = true;
        *self.told_types.lock() = Some(self.types());
        match self.columns.as_ref().filter(|_| self.copy.is_none()) {
            Some(columns) => Reply::RowDescription(RowDescription::new(columns.iter().map(Into::into).collect())),
            None => Reply::NoData(NoData::new()),
        }
    }

    /// Fails if the client would read the rows by types that they no longer have, because a table has been replaced.
    pub fn check_types(&self) -> Result<()> {
        if !self.is_described && self.told_types.lock().as_ref().is_some_and(|told| *told != self.types()) {
            return Err(sql_error(SqlState::FEATURE_NOT_SUPPORTED, CHANGED_RESULT_TYPE));
        }
        Ok(())
    }

    fn types(&self) -> Vec<Type> {
        self.columns.iter().flat_map(|columns| columns.iter()).map(|column| column.datatype().clone()).collect()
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
