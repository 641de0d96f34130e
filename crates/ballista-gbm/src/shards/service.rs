//! The executor's side of distributed training: a gRPC service that holds shards. It shares a port with Ballista's
//! Flight service, which serves shuffled rows.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::convert::Infallible;
use std::sync::{Arc, OnceLock, mpsc};
use std::task::{Context, Poll};
use std::time::Instant;

use arrow_flight::flight_service_server::FlightServiceServer;
use arrow_gbm::query::large::Training;
use ballista_core::error::BallistaError;
use ballista_core::utils::create_grpc_server;
use ballista_executor::ArrowFlightServerProvider;
use ballista_executor::flight_service::BallistaFlightService;
use datafusion::execution::memory_pool::MemoryPool;
use datafusion_gbm::large::{Rows, into_blocks, monitor_with_pool, sample_arguments};
use futures::future::{BoxFuture, ready};
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt};
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tonic::body::Body;
use tonic::codegen::{Service, http};
use tonic::server::{Grpc, NamedService, ServerStreamingService};
use tonic::service::InterceptorLayer;
use tonic::{Request, Response, Status};
use tonic_prost::ProstCodec;

use super::spool::Spool;
use super::wire::{ASK, LEASE, Message, OPEN, RENEW, SERVICE, START, UPLOAD, VERSION, decode};
use crate::limits::MAX_MESSAGE_BYTES;
use crate::secret;

/// Returns a replacement for Ballista's Flight server that also serves shards. The shards reserve memory from `pool`.
pub fn serve(pool: Arc<dyn MemoryPool>) -> Arc<ArrowFlightServerProvider> {
    Arc::new(move |folder, address, mut shutdown, config| {
        let shards = ShardService { shards: Arc::default(), pool: pool.clone(), folder: folder.clone() };
        let flight = FlightServiceServer::new(BallistaFlightService::new(folder))
            .max_decoding_message_size(MAX_MESSAGE_BYTES as usize)
            .max_encoding_message_size(MAX_MESSAGE_BYTES as usize);
        tokio::spawn(async move {
            let server = create_grpc_server(&config)
                .layer(InterceptorLayer::new(secret::admit))
                .add_service(flight)
                .add_service(shards);
            server.serve_with_shutdown(address, shutdown.recv()).await.map_err(BallistaError::TonicError)
        })
    })
}

/// One of the core's messages, and the channel for its reply.
type CoreRequest = (Vec<u8>, oneshot::Sender<Vec<u8>>);
type ResponseStream = BoxStream<'static, Result<Message, Status>>;

#[derive(Clone)]
struct ShardService {
    /// The open shards, by token.
    shards: Arc<Mutex<HashMap<String, Shard>>>,
    pool: Arc<dyn MemoryPool>,
    /// The folder in which the shards spool their rows.
    folder: String,
}

/// Dropping a shard stops its thread, which frees its rows.
struct Shard {
    spool: Arc<Spool>,
    renewed_at: Instant,
    /// Sends requests to the shard's thread. Unset until [`START`].
    requests: OnceLock<mpsc::Sender<CoreRequest>>,
    /// The thread holds a weak reference to this, and abandons its current work once this is dropped.
    alive: Arc<()>,
}

/// Closes a shard when it is dropped.
struct Lease {
    service: ShardService,
    token: String,
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.service.shards.lock().remove(&self.token);
    }
}

fn internal_error(error: impl ToString) -> Status {
    Status::internal(error.to_string())
}

fn no_shard_error() -> Status {
    Status::permission_denied("no shard here has this job's token")
}

impl ShardService {
    fn with_shard<T>(&self, token: &str, work: impl FnOnce(&mut Shard) -> Result<T, Status>) -> Result<T, Status> {
        work(self.shards.lock().get_mut(token).ok_or_else(no_shard_error)?)
    }

    /// Handles one call of any method.
    fn handle(&self, method: &str, Message { token, uploads, body }: Message) -> Result<ResponseStream, Status> {
        let empty_reply = || ready(Ok(Vec::new())).boxed();
        let reply: BoxFuture<Result<Vec<u8>, Status>> = match (method, &uploads[..]) {
            (OPEN, _) => return self.open(token, &body),
            (RENEW, _) => {
                self.with_shard(&token, |shard| {
                    shard.renewed_at = Instant::now();
                    Ok(())
                })?;
                empty_reply()
            }
            (UPLOAD, &[upload]) => {
                let spool = self.with_shard(&token, |shard| Ok(shard.spool.clone()))?;
                let written = tokio::task::spawn_blocking(move || spool.write(upload, &body));
                let disk_error =
                    |error| internal_error(format!("cannot write a shard's rows in its --work-dir: {error}"));
                written
                    .map(move |written| written.map_err(internal_error)?.map_err(disk_error).and(Ok(Vec::new())))
                    .boxed()
            }
            (START, _) => {
                self.start(&token, uploads, &body)?;
                empty_reply()
            }
            (ASK, _) => {
                let (reply_sender, reply) = oneshot::channel();
                self.with_shard(&token, |shard| {
                    let requests = shard.requests.get().ok_or_else(no_shard_error)?;
                    requests.send((body, reply_sender)).map_err(|_| no_shard_error())
                })?;
                reply.map(|reply| reply.map_err(|_| no_shard_error())).boxed()
            }
            _ => return Err(Status::unimplemented(method)),
        };
        Ok(reply.map(|body| Ok(Message { body: body?, ..Message::default() })).into_stream().boxed())
    }

    /// Creates a shard. The returned stream owns the shard's lease, and ends with an error if the lease expires.
    fn open(&self, token: String, client_version: &[u8]) -> Result<ResponseStream, Status> {
        if client_version != VERSION.as_bytes() {
            return Err(Status::failed_precondition(format!("it is of another release, {VERSION}")));
        }
        let spool = Arc::new(Spool::new(&self.folder).map_err(internal_error)?);
        match self.shards.lock().entry(token.clone()) {
            Entry::Occupied(_) => return Err(Status::already_exists("the job has a shard here")),
            Entry::Vacant(entry) => entry.insert(Shard {
                spool,
                renewed_at: Instant::now(),
                requests: OnceLock::new(),
                alive: Arc::new(()),
            }),
        };
        let lease = Lease { service: self.clone(), token };
        let expiry = async move {
            let time_left = |shard: &mut Shard| Ok(LEASE.checked_sub(shard.renewed_at.elapsed()));
            while let Some(duration) = lease.service.with_shard(&lease.token, time_left)? {
                tokio::time::sleep(duration).await;
            }
            Err(Status::deadline_exceeded("the shard's lease ran out"))
        };
        Ok(stream::iter([Ok(Message::default())]).chain(expiry.into_stream()).boxed())
    }

    /// Starts the thread that answers the core's requests, using the rows of `uploads`.
    fn start(&self, token: &str, mut uploads: Vec<u64>, sample: &[u8]) -> Result<(), Status> {
        let (sender, requests) = mpsc::channel();
        let (spool, alive) = self.with_shard(token, |shard| {
            shard.requests.set(sender).map_err(|_| Status::already_exists("the shard has started"))?;
            Ok((shard.spool.clone(), Arc::downgrade(&shard.alive)))
        })?;
        let (sample, pool) = (decode(sample).map_err(internal_error)?, self.pool.clone());
        let training = Training::from_block(&sample_arguments(&sample)).map_err(internal_error)?;
        uploads.sort_unstable();
        let serve = move || {
            let rows = |batch: datafusion::error::Result<_>| Ok(Rows { sample: sample.clone(), batch: batch? });
            let requests = requests
                .into_iter()
                .map(|(message, reply_sender)| (message, move |reply| _ = reply_sender.send(reply)));
            let scan = || into_blocks(spool.read(&uploads).map(&rows), pool.as_ref());
            training.serve(&scan, requests, &monitor_with_pool(&(), &pool, alive));
        };
        std::thread::Builder::new().name("gbm-shard".into()).spawn(serve).map(drop).map_err(internal_error)
    }
}

impl NamedService for ShardService {
    const NAME: &'static str = SERVICE;
}

impl Service<http::Request<Body>> for ShardService {
    type Response = http::Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: http::Request<Body>) -> Self::Future {
        let method = Method { service: self.clone(), path: request.uri().path().into() };
        let mut grpc = Grpc::new(ProstCodec::default()).max_decoding_message_size(MAX_MESSAGE_BYTES as usize);
        async move { Ok(grpc.server_streaming(method, request).await) }.boxed()
    }
}

/// One gRPC method of the service.
struct Method {
    service: ShardService,
    path: String,
}

impl ServerStreamingService<Message> for Method {
    type Response = Message;
    type ResponseStream = ResponseStream;
    type Future = futures::future::Ready<Result<Response<ResponseStream>, Status>>;

    fn call(&mut self, request: Request<Message>) -> Self::Future {
        ready(self.service.handle(&self.path, request.into_inner()).map(Response::new))
    }
}

#[cfg(test)]
mod tests {
    use datafusion::execution::memory_pool::UnboundedMemoryPool;
    use tonic::transport::Server;
    use tonic::transport::server::TcpIncoming;

    use super::*;
    use crate::shards::wire::Connection;

    #[tokio::test]
    async fn a_shard_answers_only_to_its_token_and_only_while_it_is_held() {
        let (folder, port) = (tempfile::tempdir().unwrap(), TcpIncoming::bind(([127, 0, 0, 1], 0).into()).unwrap());
        let (pool, address) = (Arc::new(UnboundedMemoryPool::default()), port.local_addr().unwrap().to_string());
        let service = ShardService { shards: Arc::default(), pool, folder: folder.path().display().to_string() };
        tokio::spawn(Server::builder().add_service(service.clone()).serve_with_incoming(port));

        let [owner, other] = ["owner", "other"].map(|token| Connection::new(&address, token).unwrap());
        assert!(owner.call_streaming(OPEN, Vec::new(), "0.0.0".into()).await.is_err());
        let lease = owner.call_streaming(OPEN, Vec::new(), VERSION.into()).await.unwrap();
        assert!(owner.call_streaming(OPEN, Vec::new(), VERSION.into()).await.is_err());
        owner.call(UPLOAD, vec![1], vec![1, 2, 3]).await.unwrap();
        for method in [RENEW, UPLOAD, START, ASK] {
            let refusal = other.call(method, vec![1], Vec::new()).await.unwrap_err();
            assert!(refusal.to_string().contains("no shard here has this job's token"), "{refusal}");
        }
        drop(lease);
        for _ in (0..1_000).take_while(|_| !service.shards.lock().is_empty()) {
            tokio::time::sleep(LEASE / 2_000).await;
        }
        assert!(service.shards.lock().is_empty());
    }
}
