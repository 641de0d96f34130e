//! Shards in other processes, which are reached through bytes.
//!
//! A message is one or more requests, each after its name. Its reply is a zero and the last request's answer, or else
//! the number of an error's kind and its text. Both ends must be the same release.

use std::sync::Mutex;

use gbm_base::numeric::{Merge, tasks};
use gbm_base::threads::lock;
use gbm_base::{Error, ErrorKind, Result, error};
use serde::{Deserialize, Serialize};

use crate::{
    Request, Shard, bags, bin, blend, columns, features, held_out, out_of_turn, read, run, selection, steps, survey,
    survival, terms, tree,
};

const KINDS: [ErrorKind; 7] = {
    use ErrorKind::*;
    [Internal, Option, Data, Model, Limit, Cancelled, Memory]
};

pub trait Named {
    const NAME: &'static str;
}

macro_rules! requests {
    ($($request:ty,)+) => {
        $(impl Named for $request {
            const NAME: &'static str = stringify!($request);
        })+

        /// The reply to a message's first request, and the rest of the message.
        fn answer_first<'a>(shard: &dyn Shard, message: &'a [u8]) -> Result<(Vec<u8>, &'a [u8])> {
            let (name, rest) = decode::<&str>(message)?;
            $(if name == <$request>::NAME {
                let (request, rest) = decode::<$request>(rest)?;
                return Ok((encode(&shard.ask(&request)?, vec![0])?, rest));
            })+
            Err(error!(Internal, "a shard got the unknown request '{name}'"))
        }
    };
}

requests! {
    bags::SumTerms, bags::TermGradients<'_>, bags::SketchBags<'_>,
    bin::BinRows<'_>,
    blend::EndBoosting, blend::Blend<'_>, blend::SumPredictions,
    columns::SumCells, columns::GatherColumns<'_>, columns::AddEffects<'_>,
    features::CompareOffsets, features::ProfileFeatures<'_>,
    held_out::SampleHeldOut,
    read::ReadRows,
    run::StartRun<'_>, run::AddBase<'_>, run::Evaluate<'_>, run::KeepScores, run::Predict, run::EndRun,
    selection::CountRows<'_>, selection::CountGroups<'_>, selection::KeySpans<'_>,
    steps::ResidualSpans<'_>, steps::SumMoments, steps::FindFault,
    survey::ProfileTarget, survey::SumTarget, survey::TargetsByBin, survey::MarkCombinations<'_>,
    survival::SumRisks,
    terms::CountLengths, terms::SampleTexts, terms::TallyTerms, terms::CountTerms<'_>,
    tree::StartTree, tree::SplitLeaves<'_>, tree::SumLeaves, tree::AddTree<'_>,
}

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

    pub fn ask<R: Request>(&self, request: &R) -> Result<R::Answer> {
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

/// A shard's reply to a message.
pub fn reply(shard: &dyn Shard, mut message: &[u8]) -> Result<Vec<u8>> {
    loop {
        let reply;
        (reply, message) = answer_first(shard, message)?;
        if message.is_empty() {
            return Ok(reply);
        }
    }
}

/// The reply that carries an error.
pub fn refusal(error: Error) -> Vec<u8> {
    let kind = KINDS.iter().position(|&kind| kind == error.kind()).unwrap_or(0);
    [&[1 + kind as u8], error.to_string().as_bytes()].concat()
}

pub(crate) fn encode_request<R: Request>(request: &R, after: Vec<u8>) -> Result<Vec<u8>> {
    encode(&(R::NAME, request), after)
}

pub fn encode(value: &impl Serialize, after: Vec<u8>) -> Result<Vec<u8>> {
    postcard::to_extend(value, after).map_err(|fault| error!(Internal, "could not write a shard's message: {fault}"))
}

/// A value, and the bytes after it.
pub fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<(T, &'a [u8])> {
    postcard::take_from_bytes(bytes).map_err(|fault| error!(Internal, "could not read a shard's message: {fault}"))
}
