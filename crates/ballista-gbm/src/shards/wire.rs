//! The gRPC methods of a shard, and the client for them.
//!
//! Every request carries the token of its shard. Every response is a stream, because the server's request timeout does
//! not apply to streams.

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

use crate::limits::MAX_MESSAGE_BYTES;
use crate::secret::with_secret;

pub const SERVICE: &str = "gbm.Shards";

/// An executor closes a shard whose lease has not been renewed for this long. A client considers a shard lost if a
/// renewal takes this long.
pub const LEASE: Duration = Duration::from_secs(15);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// Creates a shard, which is closed when the response stream is dropped. The body is the client's [`VERSION`].
pub const OPEN: &str = "/gbm.Shards/Open";
/// Renews the shard's lease.
pub const RENEW: &str = "/gbm.Shards/Renew";
/// Adds rows. The body is one batch, and `uploads` has the ID of the one upload that the batch belongs to.
pub const UPLOAD: &str = "/gbm.Shards/Upload";
/// Starts the shard with the rows of the listed `uploads`. The body is a sample row, which has the options.
pub const START: &str = "/gbm.Shards/Start";
/// Passes on a request of the core. The body is the request, and the response's body is the core's reply.
pub const ASK: &str = "/gbm.Shards/Ask";

/// The client and the executors must have the same version.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The request or the response of any method.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Message {
    #[prost(string, tag = "1")]
    pub token: String,
    #[prost(fixed64, repeated, tag = "2")]
    pub uploads: Vec<u64>,
    #[prost(bytes = "vec", tag = "3")]
    pub body: Vec<u8>,
}

/// A client for one shard on one executor. It does not connect until the first call.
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
        let channel = with_secret(endpoint).connect_timeout(CONNECT_TIMEOUT).tcp_nodelay(true).connect_lazy();
        Ok(Self { address: address.into(), token: token.into(), channel })
    }

    /// Calls a method, and returns the body of the first response together with the rest of the response stream.
    pub async fn call_streaming(
        &self,
        method: &'static str,
        uploads: Vec<u64>,
        body: Vec<u8>,
    ) -> Result<(Vec<u8>, Streaming<Message>), Status> {
        let mut grpc = Grpc::new(self.channel.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES as usize);
        grpc.ready().await.map_err(|error| Status::unavailable(error.to_string()))?;
        let request = Request::new(Message { token: self.token.clone(), uploads, body });
        let path = PathAndQuery::from_static(method);
        let mut response: Streaming<Message> =
            grpc.server_streaming(request, path, ProstCodec::default()).await?.into_inner();
        let first = response.message().await?.ok_or_else(|| Status::unavailable("there was no answer"))?;
        Ok((first.body, response))
    }

    /// Calls a method that has one response, and returns that response's body.
    pub async fn call(&self, method: &'static str, uploads: Vec<u64>, body: Vec<u8>) -> Result<Vec<u8>> {
        let response = async {
            let (body, mut rest) = self.call_streaming(method, uploads, body).await?;
            rest.message().await.and(Ok(body))
        };
        response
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
