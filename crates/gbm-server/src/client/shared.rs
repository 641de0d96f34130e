//! The state that the sessions of all clients share.

use std::sync::Arc;

use gbm_session::Session;
use tokio::runtime::Handle;

use crate::limits::root::Root;
use crate::limits::stores::RecordingRegistry;

pub struct Shared {
    /// The session of the set-up files. Clients may read and write every table in its databases.
    pub setup: Arc<Session>,
    pub stores: Arc<RecordingRegistry>,
    pub root: Arc<Root>,
    /// The runtime for queries. Connections use another, so they notice a cancel request however busy this one is.
    pub query_runtime: Handle,
}
