//! The interface through which training reaches the rows, wherever they are.

use gbm_base::Result;

use crate::error::out_of_order;
use crate::requests::request::Request;
use crate::state::local_shard::LocalShard;
use crate::transport::remote::RemoteShards;
use crate::transport::scanned::{Scannable, ScannedShard};
use crate::transport::wire::Named;

/// Some or all of a table's rows. Training holds a `&dyn Shard` and calls its `ask`.
///
/// Requests about different runs, or about different trees, may arrive at the same time.
pub trait Shard: Sync {
    /// Answers a call, using the method of [`Call`] that suits this kind of shard.
    fn dispatch(&self, call: &mut dyn Call) -> Result<()>;

    /// Returns whether a request about the raw columns costs a scan of the input, unless it was prefetched.
    fn scans_input(&self) -> bool {
        false
    }

    /// Returns whether a request costs a round trip to another process.
    fn is_remote(&self) -> bool {
        false
    }
}

impl dyn Shard + '_ {
    /// Sends a request, and returns the answer for all of the shard's rows.
    ///
    /// The list in `transport/registry.rs` implements both of the traits that the request needs.
    pub fn ask<R: Named + Scannable>(&self, request: &R) -> Result<R::Answer> {
        let mut call = TypedCall { request, answer: None };
        self.dispatch(&mut call)?;
        call.answer.ok_or_else(out_of_order)
    }
}

/// A request of any type, with room for its answer.
///
/// Hiding the type lets [`Shard`] be a trait object, so that training is compiled once for all kinds of shard.
pub trait Call {
    fn request_name(&self) -> &'static str;
    fn answer_locally(&mut self, shard: &LocalShard) -> Result<()>;
    fn answer_by_scan(&mut self, shard: &ScannedShard) -> Result<()>;
    fn answer_remotely(&mut self, shards: &RemoteShards) -> Result<()>;
}

struct TypedCall<'a, R: Request> {
    request: &'a R,
    answer: Option<R::Answer>,
}

impl<R: Named + Scannable> Call for TypedCall<'_, R> {
    fn request_name(&self) -> &'static str {
        R::NAME
    }

    fn answer_locally(&mut self, shard: &LocalShard) -> Result<()> {
        self.answer = Some(self.request.answer(shard)?);
        Ok(())
    }

    fn answer_by_scan(&mut self, shard: &ScannedShard) -> Result<()> {
        self.answer = Some(self.request.answer_by_scan(shard)?);
        Ok(())
    }

    fn answer_remotely(&mut self, shards: &RemoteShards) -> Result<()> {
        self.answer = Some(shards.send(self.request)?);
        Ok(())
    }
}

impl Shard for LocalShard<'_> {
    fn dispatch(&self, call: &mut dyn Call) -> Result<()> {
        call.answer_locally(self)
    }
}

impl Shard for ScannedShard<'_> {
    fn dispatch(&self, call: &mut dyn Call) -> Result<()> {
        call.answer_by_scan(self)
    }

    fn scans_input(&self) -> bool {
        true
    }
}

impl Shard for RemoteShards<'_> {
    fn dispatch(&self, call: &mut dyn Call) -> Result<()> {
        call.answer_remotely(self)
    }

    fn scans_input(&self) -> bool {
        true
    }

    fn is_remote(&self) -> bool {
        true
    }
}
