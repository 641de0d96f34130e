//! The state that the sessions of all clients share.

use std::sync::Arc;

use datafusion::execution::SessionState;
use gbm_session::Catalogs;
use tokio::runtime::Handle;

use crate::limits::root::Root;
use crate::limits::stores::RecordingRegistry;
use crate::limits::table_memory::TableMemory;

pub struct Shared {
    /// The state of the set-up session after its last statement.
    pub state: SessionState,
    /// The catalogs of the set-up session. Clients may read and write every table in them.
    pub catalogs: Catalogs,
    pub stores: Arc<RecordingRegistry>,
    pub root: Arc<Root>,
    pub table_memory: TableMemory,
    /// The runtime for queries. Connections use another, so they notice a cancel request however busy this one is.
    pub query_runtime: Handle,
}
