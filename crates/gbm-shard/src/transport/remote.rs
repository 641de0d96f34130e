//! Shards in other processes, which are reached through bytes.
//!
//! A message is one or more requests, each after its name. Its reply is a zero and the last request's answer, or else
//! the number of an error's kind and its text. Both ends must be the same release.

use std::sync::Mutex;

use gbm_base::numeric::{Merge, tasks};
use gbm_base::threads::lock;
use gbm_base::{Error, Result, error};

use crate::error::out_of_turn;
use crate::transport::wire::{KINDS, Named, decode, encode_request};

/// Sends a message to every shard, and gives their replies. `None` means that training is to end.
pub type Exchange<'a> = &'a (dyn Fn(Vec<u8>) -> Option<Vec<Vec<u8>>> + Sync);

/// All of a table's shards, as one. They get one message at a time.
pub struct RemoteShards<'a> {
    exchange: Exchange<'a>,
    /// The requests that wait for the next one.
    waiting: Mutex<Vec<u8>>,
}

impl<'a> RemoteShards<'a> {
    pub fn new(exchange: Exchange<'a>) -> Self {
        Self { exchange, waiting: Mutex::default() }
    }

    pub fn ask<R: Named>(&self, request: &R) -> Result<R::Answer> {
        let mut waiting = lock(&self.waiting);
        let message = encode_request(request, std::mem::take(&mut *waiting))?;
        if R::CAN_WAIT {
            *waiting = message;
            return Ok(decode(&[])?.0);
        }
        let replies = (self.exchange)(message).ok_or_else(|| error!(Cancelled, "the call was cancelled"))?;
        drop(waiting);
        let read = |reply: &Vec<u8>| match reply.split_first().ok_or_else(out_of_turn)? {
            (0, answer) => Ok(decode::<R::Answer>(answer)?.0),
            (kind, text) => Err(Error::new(KINDS[usize::from(kind - 1) % KINDS.len()], String::from_utf8_lossy(text))),
        };
        let answers = tasks::map(&replies, replies.iter().map(Vec::len).sum::<usize>() / 16, read);
        Merge::merge_all(answers.into_iter().collect::<Result<Vec<_>>>()?).ok_or_else(out_of_turn)
    }
}
