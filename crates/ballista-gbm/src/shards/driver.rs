//! The client's hold on one model's shards, and training on them.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arrow_gbm::Monitor;
use arrow_gbm::query::large::Training;
use datafusion::arrow::array::{ArrayRef, new_null_array};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::runtime::SpawnedTask;
use datafusion::error::{DataFusionError, Result};
use datafusion::logical_expr::Expr;
use datafusion_gbm::large::{failure, sample_arguments};
use futures::future::{join_all, select_all, try_join_all};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{sleep, timeout};
use tonic::{Code, Status, Streaming};

use super::load::{Receipt, ticket};
use super::wire::{ASK, Connection, LEASE, Message, OPEN, RELEASE, RENEW, START, encode};

/// A shard on each executor. They go when this is dropped.
pub struct Shards {
    token: String,
    connections: Vec<Connection>,
    /// Empty once they are closed.
    leases: Mutex<Vec<Streaming<Message>>>,
}

impl Shards {
    /// Leaves out, with a warning, each executor that gives no shard.
    pub async fn open(addresses: &[String], monitor: &dyn Monitor) -> Result<Self> {
        let token = uuid::Uuid::new_v4().to_string();
        let all = addresses.iter().map(|address| Connection::new(address, &token)).collect::<Result<Vec<_>>>()?;
        let answers =
            join_all(all.iter().map(|own| timeout(LEASE / 3, own.begin(OPEN, Vec::new(), RELEASE.into())))).await;
        let (mut connections, mut leases) = (Vec::new(), Vec::new());
        for (connection, answer) in all.into_iter().zip(answers) {
            match answer.unwrap_or_else(|_| Err(Status::unavailable(""))) {
                Ok((_, lease)) => {
                    connections.push(connection);
                    leases.push(lease);
                }
                Err(status) => {
                    let why = match status.code() {
                        Code::Unavailable | Code::Unknown => "it cannot be reached",
                        Code::Unimplemented => "it serves no shards",
                        _ => status.message(),
                    };
                    monitor.warning(&format!("The executor at {} was left out: {why}.", connection.address));
                }
            }
        }
        Ok(Self { token, connections, leases: leases.into() })
    }

    pub fn is_empty(&self) -> bool {
        self.connections.is_empty()
    }

    fn leases(&self) -> MutexGuard<'_, Vec<Streaming<Message>>> {
        self.leases.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Lets them go, so that the next model has their memory.
    pub fn close(&self) {
        self.leases().clear();
    }

    /// What lets a job's tasks bring them rows.
    pub fn ticket(&self) -> Expr {
        ticket(&self.token, self.connections.iter().map(|own| own.address.as_str()))
    }

    /// Renews every lease, and says whether it could.
    pub async fn renew(&self) -> bool {
        join_all(self.connections.iter().map(renew)).await.into_iter().all(|is_held| is_held)
    }

    /// Renews the leases until a shard is lost. One that is slow to answer keeps no other's waiting.
    pub async fn hold(&self) {
        let hold = async |connection| {
            while renew(connection).await {
                sleep(LEASE / 10).await;
            }
        };
        select_all(self.connections.iter().map(|connection| Box::pin(hold(connection)))).await;
        if self.leases().is_empty() {
            std::future::pending().await
        }
    }

    /// Trains on the rows whose receipts a load has given.
    pub async fn train(&self, receipts: &ArrayRef, monitor: Arc<dyn Monitor + Send>) -> Result<ArrayRef> {
        let receipts = Receipt::read(receipts)?;
        let Some(Receipt { sample, .. }) = receipts.first() else {
            return Ok(new_null_array(&DataType::BinaryView, 1));
        };
        let training = Training::new(&sample_arguments(sample)).map_err(failure)?;
        receipts.iter().try_for_each(|own| training.check(&sample_arguments(&own.sample))).map_err(failure)?;
        self.call_all(START, receipts.iter().map(|own| own.upload).collect(), encode(sample)?).await?;

        // The core blocks, so its messages pass through this task. If that is dropped, training ends.
        let (sender, mut messages) = mpsc::unbounded_channel();
        let model = SpawnedTask::spawn_blocking(move || {
            let exchange = |message| {
                let (back, replies) = oneshot::channel();
                sender.send((message, back)).ok().and_then(|()| replies.blocking_recv().ok())
            };
            training.drive(&exchange, monitor.as_ref())
        });
        while let Some((message, back)) = messages.recv().await {
            _ = back.send(self.call_all(ASK, Vec::new(), message).await?);
        }
        model.join().await.map_err(|error| DataFusionError::ExecutionJoin(error.into()))?.map_err(failure)
    }

    async fn call_all(&self, method: &'static str, uploads: Vec<u64>, body: Vec<u8>) -> Result<Vec<Vec<u8>>> {
        try_join_all(self.connections.iter().map(|own| own.call(method, uploads.clone(), body.clone()))).await
    }
}

async fn renew(connection: &Connection) -> bool {
    timeout(LEASE, connection.call(RENEW, Vec::new(), Vec::new())).await.is_ok_and(|answer| answer.is_ok())
}
