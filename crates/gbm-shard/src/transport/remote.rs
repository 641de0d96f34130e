//! The client of shards in other processes. It sends each request to all of them, and merges their answers.

use std::sync::Mutex;

use gbm_base::numeric::{Merge, tasks};
use gbm_base::threads::lock;
use gbm_base::{Result, error};

use crate::error::out_of_order;
use crate::transport::wire::{Named, decode, decode_reply, encode_request};

/// Decoding this many bytes of a reply counts as one operation, when choosing a number of threads.
const BYTES_PER_OPERATION: usize = 16;

/// A function that sends a message to every shard, and returns their replies. It returns `None` to cancel training.
pub type Exchange<'a> = &'a (dyn Fn(Vec<u8>) -> Option<Vec<Vec<u8>>> + Sync);

/// All of a table's remote shards, acting as one. Only one message is in flight at a time.
pub struct RemoteShards<'a> {
    exchange: Exchange<'a>,
    /// The encoded requests that will be sent with the next request that cannot be deferred.
    deferred: Mutex<Vec<u8>>,
}

impl<'a> RemoteShards<'a> {
    pub fn new(exchange: Exchange<'a>) -> Self {
        Self { exchange, deferred: Mutex::default() }
    }

    /// Sends or defers a request, and returns the merged answer.
    pub(crate) fn send<R: Named>(&self, request: &R) -> Result<R::Answer> {
        let mut deferred = lock(&self.deferred);
        let message = encode_request(request, std::mem::take(&mut *deferred))?;
        if R::CAN_BE_DEFERRED {
            *deferred = message;
            // The answer is `()`, which is encoded as no bytes.
            return decode(&[]).map(|(answer, _)| answer);
        }
        let replies = (self.exchange)(message).ok_or_else(|| error!(Cancelled, "the call was cancelled"))?;
        drop(deferred);
        let operations = replies.iter().map(Vec::len).sum::<usize>() / BYTES_PER_OPERATION;
        let answers = tasks::map(&replies, operations, |reply| decode_reply::<R::Answer>(reply));
        Merge::merge_all(answers.into_iter().collect::<Result<Vec<_>>>()?).ok_or_else(out_of_order)
    }
}
