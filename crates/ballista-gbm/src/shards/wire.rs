//! The calls that a shard takes, over gRPC on its executor's port.
//!
//! Every call names its job's token, and is answered by a stream, to which the server's time limit does not apply.

use std::time::Duration;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::ipc::reader::StreamReader;
use datafusion::arrow::ipc::writer::StreamWriter;
use datafusion::common::exec_datafusion_err;
use datafusion::error::Result;
use tonic::client::Grpc;
use tonic::codegen::http::uri::PathAndQuery;
use tonic::transport::{Channel, Endpoint};
use tonic::{Request, Status, Streaming};
use tonic_prost::ProstCodec;

use crate::MESSAGE_BYTES;

pub const SERVICE: &str = "gbm.Shards";

/// A shard goes when its client has been silent for this long, and a client gives up a shard after as long.
pub const LEASE: Duration = Duration::from_secs(15);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// Makes a shard, which lasts no longer than the stream of its answer. The body is the client's [`RELEASE`].
pub const OPEN: &str = "/gbm.Shards/Open";
/// Renews the lease.
pub const RENEW: &str = "/gbm.Shards/Renew";
/// The body is a batch of rows, which belongs to the one upload that is named.
pub const UPLOAD: &str = "/gbm.Shards/Upload";
/// The rows of the named uploads are the shard's. The body is a sample row.
pub const START: &str = "/gbm.Shards/Start";
/// The body is one of the core's messages, and the answer its reply.
pub const ASK: &str = "/gbm.Shards/Ask";

pub const RELEASE: &str = env!("CARGO_PKG_VERSION");

#[derive(Clone, PartialEq, prost::Message)]
pub struct Message {
    #[prost(string, tag = "1")]
    pub token: String,
    #[prost(fixed64, repeated, tag = "2")]
    pub uploads: Vec<u64>,
    #[prost(bytes = "vec", tag = "3")]
    pub body: Vec<u8>,
}

/// A way to one job's shard on one executor. It connects at its first call.
#[derive(Clone)]
pub struct Connection {
    pub address: String,
    token: String,
    channel: Channel,
}

impl Connection {
    pub fn new(address: &str, token: &str) -> Result<Self> {
        let endpoint = Endpoint::from_shared(format!("http://{address}"))
            .map_err(|error| exec_datafusion_err!("the executor at {address} cannot be reached: {error}"))?;
        let channel = endpoint.connect_timeout(CONNECT_TIMEOUT).tcp_nodelay(true).connect_lazy();
        Ok(Self { address: address.into(), token: token.into(), channel })
    }

    /// The answer's first message, and the rest of its stream.
    pub async fn begin(
        &self,
        method: &'static str,
        uploads: Vec<u64>,
        body: Vec<u8>,
    ) -> Result<(Vec<u8>, Streaming<Message>), Status> {
        let mut grpc = Grpc::new(self.channel.clone()).max_decoding_message_size(MESSAGE_BYTES as usize);
        grpc.ready().await.map_err(|error| Status::unavailable(error.to_string()))?;
        let (request, path) =
            (Request::new(Message { token: self.token.clone(), uploads, body }), PathAndQuery::from_static(method));
        let mut answer: Streaming<Message> =
            grpc.server_streaming(request, path, ProstCodec::default()).await?.into_inner();
        let first = answer.message().await?.ok_or_else(|| Status::unavailable("there was no answer"))?;
        Ok((first.body, answer))
    }

    pub async fn call(&self, method: &'static str, uploads: Vec<u64>, body: Vec<u8>) -> Result<Vec<u8>> {
        let answer = async {
            let (body, mut rest) = self.begin(method, uploads, body).await?;
            rest.message().await.and(Ok(body))
        };
        answer
            .await
            .map_err(|status| exec_datafusion_err!("the executor at {} failed: {}", self.address, status.message()))
    }
}

pub fn encode(batch: &RecordBatch) -> Result<Vec<u8>> {
    let mut writer = StreamWriter::try_new(Vec::new(), batch.schema_ref())?;
    writer.write(batch)?;
    Ok(writer.into_inner()?)
}

pub fn decode(bytes: impl std::io::Read) -> Result<RecordBatch> {
    Ok(StreamReader::try_new(bytes, None)?.next().ok_or_else(|| exec_datafusion_err!("a message has no rows"))??)
}
