//! The bytes that pass between training and its remote shards.

use gbm_base::{Error, ErrorKind, Result, error};
use serde::{Deserialize, Serialize};

use crate::requests::request::Request;

pub(super) const KINDS: [ErrorKind; 7] = {
    use ErrorKind::*;
    [Internal, Option, Data, Model, Limit, Cancelled, Memory]
};

pub trait Named: Request {
    const NAME: &'static str;
}

/// The reply that carries an error.
pub fn error_reply(error: Error) -> Vec<u8> {
    let kind = KINDS.iter().position(|&kind| kind == error.kind()).unwrap_or(0);
    [&[1 + kind as u8], error.to_string().as_bytes()].concat()
}

pub(crate) fn encode_request<R: Named>(request: &R, after: Vec<u8>) -> Result<Vec<u8>> {
    encode(&(R::NAME, request), after)
}

pub fn encode(value: &impl Serialize, after: Vec<u8>) -> Result<Vec<u8>> {
    postcard::to_extend(value, after).map_err(|fault| error!(Internal, "could not write a shard's message: {fault}"))
}

/// A value, and the bytes after it.
pub fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<(T, &'a [u8])> {
    postcard::take_from_bytes(bytes).map_err(|fault| error!(Internal, "could not read a shard's message: {fault}"))
}
