//! The client's side of distributed training. It opens one model's shards, renews their leases, and drives training.

use std::sync::Arc;
use std::time::Duration;

use arrow_gbm::Monitor;
use arrow_gbm::query::large::Training;
use datafusion::arrow::array::{ArrayRef, new_null_array};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::runtime::SpawnedTask;
use datafusion::error::{DataFusionError, Result};
use datafusion::logical_expr::Expr;
use datafusion_gbm::large::{sample_arguments, train_error};
use futures::future::{join_all, select_all, try_join_all};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{sleep, timeout};
use tonic::{Code, Status, Streaming};

use super::load::{Receipt, ticket};
use super::wire::{ASK, Connection, LEASE, Message, OPEN, RENEW, START, VERSION, encode};

/// An executor that takes longer than this to open a shard is left out.
const OPEN_TIMEOUT: Duration = LEASE.checked_div(3).unwrap();
/// The time between two renewals of a lease.
const RENEWAL_INTERVAL: Duration = LEASE.checked_div(10).unwrap();

/// One model's shards, one on each executor. Dropping this closes them.
pub struct Shards {
    /// The random secret that identifies this model's shard on each executor.
    token: String,
    connections: Vec<Connection>,
    /// The response stream of each [`OPEN`] call. Dropping a stream closes its shard. Empty after [`Self::close`].
    leases: Mutex<Vec<Streaming<Message>>>,
}

impl Shards {
    /// Opens a shard on each executor. An executor that cannot open one is left out, with a warning.
    pub async fn open(addresses: &[String], monitor: &dyn Monitor) -> Result<Self> {
        let token = uuid::Uuid::new_v4().to_string();
        let candidates =
            addresses.iter().map(|address| Connection::new(address, &token)).collect::<Result<Vec<_>>>()?;
        let requests = candidates.iter().map(|connection| connection.call_streaming(OPEN, Vec::new(), VERSION.into()));
        let responses = join_all(requests.map(|request| timeout(OPEN_TIMEOUT, request))).await;
        let (mut connections, mut leases) = (Vec::new(), Vec::new());
        for (connection, response) in candidates.into_iter().zip(responses) {
            match response.unwrap_or_else(|_| Err(Status::unavailable(""))) {
                Ok((_, lease)) => {
                    connections.push(connection);
                    leases.push(lease);
                }
                Err(status) => {
                    let reason = match status.code() {
                        Code::Unavailable | Code::Unknown => "it cannot be reached",
                        Code::Unimplemented => "it serves no shards",
                        _ => status.message(),
                    };
                    monitor.warning(&format!("The executor at {} was left out: {reason}.", connection.address));
                }
            }
        }
        Ok(Self { token, connections, leases: leases.into() })
    }

    pub fn is_empty(&self) -> bool {
        self.connections.is_empty()
    }

    /// Closes the shards, which frees their memory for the next model.
    pub fn close(&self) {
        self.leases.lock().clear();
    }

    /// Returns the argument that tells a job's tasks where to upload the rows.
    pub fn ticket(&self) -> Expr {
        ticket(&self.token, self.connections.iter().map(|connection| connection.address.as_str()))
    }

    /// Renews every lease once, and returns whether all of them were renewed.
    pub async fn renew(&self) -> bool {
        join_all(self.connections.iter().map(renew)).await.into_iter().all(|is_renewed| is_renewed)
    }

    /// Keeps renewing the leases, and returns when a shard is lost. It never returns after [`Self::close`].
    ///
    /// Each lease has its own loop, so a slow executor does not delay the renewal of the others.
    pub async fn renew_until_lost(&self) {
        let keep_renewing = async |connection| {
            while renew(connection).await {
                sleep(RENEWAL_INTERVAL).await;
            }
        };
        select_all(self.connections.iter().map(|connection| Box::pin(keep_renewing(connection)))).await;
        let is_closed = self.leases.lock().is_empty();
        if is_closed {
            std::future::pending().await
        }
    }

    /// Trains on the uploaded rows, and returns the model. `receipts` is the result of the upload aggregate.
    pub async fn train(&self, receipts: &ArrayRef, monitor: Arc<dyn Monitor + Send>) -> Result<ArrayRef> {
        let receipts = Receipt::parse_all(receipts)?;
        let Some(Receipt { sample, .. }) = receipts.first() else {
            return Ok(new_null_array(&DataType::BinaryView, 1));
        };
        let training = Training::from_block(&sample_arguments(sample)).map_err(train_error)?;
        for receipt in &receipts {
            training.check(&sample_arguments(&receipt.sample)).map_err(train_error)?;
        }
        self.call_all(START, receipts.iter().map(|receipt| receipt.upload).collect(), encode(sample)?).await?;

        // The core blocks its thread, so this task sends the core's messages for it. Dropping this task ends training.
        let (sender, mut messages) = mpsc::unbounded_channel();
        let model = SpawnedTask::spawn_blocking(move || {
            let exchange = |message| {
                let (reply_sender, replies) = oneshot::channel();
                sender.send((message, reply_sender)).ok().and_then(|()| replies.blocking_recv().ok())
            };
            training.drive(&exchange, monitor.as_ref())
        });
        while let Some((message, reply_sender)) = messages.recv().await {
            _ = reply_sender.send(self.call_all(ASK, Vec::new(), message).await?);
        }
        model.join().await.map_err(|error| DataFusionError::ExecutionJoin(error.into()))?.map_err(train_error)
    }

    /// Makes the same call to every shard, and returns the replies in the shards' order.
    async fn call_all(&self, method: &'static str, uploads: Vec<u64>, body: Vec<u8>) -> Result<Vec<Vec<u8>>> {
        try_join_all(self.connections.iter().map(|connection| connection.call(method, uploads.clone(), body.clone())))
            .await
    }
}

async fn renew(connection: &Connection) -> bool {
    timeout(LEASE, connection.call(RENEW, Vec::new(), Vec::new())).await.is_ok_and(|response| response.is_ok())
}
