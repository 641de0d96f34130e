//! An executor's shards, which are served beside its shuffled rows.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::convert::Infallible;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, mpsc};
use std::task::{Context, Poll};
use std::time::Instant;

use arrow_flight::flight_service_server::FlightServiceServer;
use arrow_gbm::query::large::Training;
use ballista_core::error::BallistaError;
use ballista_core::utils::create_grpc_server;
use ballista_executor::ArrowFlightServerProvider;
use ballista_executor::flight_service::BallistaFlightService;
use datafusion::execution::memory_pool::MemoryPool;
use datafusion_gbm::large::{Rows, blocks, sample_arguments, within_pool};
use futures::future::{BoxFuture, ready};
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt};
use tokio::sync::oneshot;
use tonic::body::Body;
use tonic::codegen::{Service, http};
use tonic::server::{Grpc, NamedService, ServerStreamingService};
use tonic::{Request, Response, Status};
use tonic_prost::ProstCodec;

use super::spool::Spool;
use super::wire::{ASK, LEASE, Message, OPEN, RELEASE, RENEW, SERVICE, START, UPLOAD, decode};
use crate::MESSAGE_BYTES;

/// What takes the place of Ballista's own server. The shards take their memory from `pool`.
pub fn serve(pool: Arc<dyn MemoryPool>) -> Arc<ArrowFlightServerProvider> {
    Arc::new(move |folder, address, mut shutdown, config| {
        let shards = Shards { open: Arc::default(), pool: pool.clone(), folder: folder.clone() };
        let flight = FlightServiceServer::new(BallistaFlightService::new(folder))
            .max_decoding_message_size(MESSAGE_BYTES as usize)
            .max_encoding_message_size(MESSAGE_BYTES as usize);
        tokio::spawn(async move {
            let server = create_grpc_server(&config).add_service(flight).add_service(shards);
            server.serve_with_shutdown(address, shutdown.recv()).await.map_err(BallistaError::TonicError)
        })
    })
}

/// One of the core's messages, and what takes its reply.
type Question = (Vec<u8>, oneshot::Sender<Vec<u8>>);
type Answer = BoxStream<'static, Result<Message, Status>>;

#[derive(Clone)]
struct Shards {
    /// By their tokens.
    open: Arc<Mutex<HashMap<String, Shard>>>,
    pool: Arc<dyn MemoryPool>,
    folder: String,
}

/// Dropping it stops its thread, which lets the rows go.
struct Shard {
    spool: Arc<Spool>,
    renewed: Instant,
    /// To its thread, once that has started.
    messages: OnceLock<mpsc::Sender<Question>>,
    wanted: Arc<()>,
}

/// Dropping it closes a shard.
struct Lease(Shards, String);

impl Drop for Lease {
    fn drop(&mut self) {
        self.0.all().remove(&self.1);
    }
}

fn failure(error: impl ToString) -> Status {
    Status::internal(error.to_string())
}

fn closed() -> Status {
    Status::permission_denied("no shard here has this job's token")
}

impl Shards {
    fn all(&self) -> MutexGuard<'_, HashMap<String, Shard>> {
        self.open.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn with<T>(&self, token: &str, work: impl FnOnce(&mut Shard) -> Result<T, Status>) -> Result<T, Status> {
        work(self.all().get_mut(token).ok_or_else(closed)?)
    }

    fn answer(&self, method: &str, Message { token, uploads, body }: Message) -> Result<Answer, Status> {
        let reply: BoxFuture<Result<Vec<u8>, Status>> = match (method, &uploads[..]) {
            (OPEN, _) => return self.open(token, &body),
            (RENEW, _) => {
                self.with(&token, |shard| Ok(std::mem::replace(&mut shard.renewed, Instant::now())))?;
                ready(Ok(Vec::new())).boxed()
            }
            (UPLOAD, &[upload]) => {
                let spool = self.with(&token, |shard| Ok(shard.spool.clone()))?;
                let written = tokio::task::spawn_blocking(move || spool.write(upload, &body));
                let full = |error| failure(format!("cannot write a shard's rows in its --work-dir: {error}"));
                written.map(move |written| written.map_err(failure)?.map_err(full).and(Ok(Vec::new()))).boxed()
            }
            (START, _) => ready(Ok(self.start(&token, uploads, &body).and(Ok(Vec::new()))?)).boxed(),
            (ASK, _) => {
                let (back, reply) = oneshot::channel();
                self.with(&token, |shard| {
                    shard.messages.get().and_then(|own| own.send((body, back)).ok()).ok_or_else(closed)
                })?;
                reply.map(|reply| reply.map_err(|_| closed())).boxed()
            }
            _ => return Err(Status::unimplemented(method)),
        };
        Ok(reply.map(|body| Ok(Message { body: body?, ..Message::default() })).into_stream().boxed())
    }

    fn open(&self, token: String, release: &[u8]) -> Result<Answer, Status> {
        if release != RELEASE.as_bytes() {
            return Err(Status::failed_precondition(format!("it is of another release, {RELEASE}")));
        }
        let spool = Arc::new(Spool::new(&self.folder).map_err(failure)?);
        match self.all().entry(token.clone()) {
            Entry::Occupied(_) => return Err(Status::already_exists("the job has a shard here")),
            Entry::Vacant(entry) => {
                entry.insert(Shard { spool, renewed: Instant::now(), messages: OnceLock::new(), wanted: Arc::new(()) })
            }
        };
        let lease = Lease(self.clone(), token);
        let expiry = async move {
            let left = |shard: &mut Shard| Ok(LEASE.checked_sub(shard.renewed.elapsed()));
            while let Some(left) = lease.0.with(&lease.1, left)? {
                tokio::time::sleep(left).await;
            }
            Err(Status::deadline_exceeded("the shard's lease ran out"))
        };
        Ok(stream::iter([Ok(Message::default())]).chain(expiry.into_stream()).boxed())
    }

    fn start(&self, token: &str, mut uploads: Vec<u64>, sample: &[u8]) -> Result<(), Status> {
        let (sender, messages) = mpsc::channel();
        let (spool, wanted) = self.with(token, |shard| {
            shard.messages.set(sender).map_err(|_| Status::already_exists("the shard has started"))?;
            Ok((shard.spool.clone(), Arc::downgrade(&shard.wanted)))
        })?;
        let (sample, pool) = (decode(sample).map_err(failure)?, self.pool.clone());
        let training = Training::new(&sample_arguments(&sample)).map_err(failure)?;
        uploads.sort_unstable();
        let serve = move || {
            let rows = |batch: datafusion::error::Result<_>| Ok(Rows { sample: sample.clone(), batch: batch? });
            let messages = messages.into_iter().map(|(message, back)| (message, move |reply| _ = back.send(reply)));
            let scan = || blocks(spool.read(&uploads).map(&rows), pool.as_ref());
            training.serve(&scan, messages, &within_pool(&(), &pool, wanted));
        };
        std::thread::Builder::new().name("gbm-shard".into()).spawn(serve).map(drop).map_err(failure)
    }
}

impl NamedService for Shards {
    const NAME: &'static str = SERVICE;
}

impl Service<http::Request<Body>> for Shards {
    type Response = http::Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: http::Request<Body>) -> Self::Future {
        let method = Method(self.clone(), request.uri().path().into());
        let mut grpc = Grpc::new(ProstCodec::default()).max_decoding_message_size(MESSAGE_BYTES as usize);
        async move { Ok(grpc.server_streaming(method, request).await) }.boxed()
    }
}

struct Method(Shards, String);

impl ServerStreamingService<Message> for Method {
    type Response = Message;
    type ResponseStream = Answer;
    type Future = futures::future::Ready<Result<Response<Answer>, Status>>;

    fn call(&mut self, request: Request<Message>) -> Self::Future {
        ready(self.0.answer(&self.1, request.into_inner()).map(Response::new))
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
        let shards = Shards { open: Arc::default(), pool, folder: folder.path().display().to_string() };
        tokio::spawn(Server::builder().add_service(shards.clone()).serve_with_incoming(port));

        let [own, other] = ["own", "other"].map(|token| Connection::new(&address, token).unwrap());
        assert!(own.begin(OPEN, Vec::new(), "0.0.0".into()).await.is_err());
        let lease = own.begin(OPEN, Vec::new(), RELEASE.into()).await.unwrap();
        assert!(own.begin(OPEN, Vec::new(), RELEASE.into()).await.is_err());
        own.call(UPLOAD, vec![1], vec![1, 2, 3]).await.unwrap();
        for method in [RENEW, UPLOAD, START, ASK] {
            let refusal = other.call(method, vec![1], Vec::new()).await.unwrap_err();
            assert!(refusal.to_string().contains("no shard here has this job's token"), "{refusal}");
        }
        drop(lease);
        for _ in (0..1_000).take_while(|_| !shards.all().is_empty()) {
            tokio::time::sleep(LEASE / 2_000).await;
        }
        assert!(shards.all().is_empty());
    }
}
