//! The format of the bytes that pass between training and its remote shards. Both ends must run the same release.
//!
//! A message holds one or more requests, each after its name. A reply starts with a tag byte. The tag 0 is followed by
//! the answer to the message's last request. Any other tag gives the kind of an error, and is followed by its text.

use gbm_base::{Error, ErrorKind, Result, error};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::error::out_of_order;
use crate::requests::request::Request;

const ANSWER_TAG: u8 = 0;
/// The tag of an error is its kind's index in this list, plus 1.
const ERROR_KINDS: [ErrorKind; 7] = [
    ErrorKind::Internal,
    ErrorKind::Option,
    ErrorKind::Data,
    ErrorKind::Model,
    ErrorKind::Limit,
    ErrorKind::Cancelled,
    ErrorKind::Memory,
];

/// A request that has a name to identify it in a message.
pub trait Named: Request {
    const NAME: &'static str;
}

/// Appends a request to a message, and returns the message.
pub(crate) fn encode_request<R: Named>(request: &R, message: Vec<u8>) -> Result<Vec<u8>> {
    encode(&(R::NAME, request), message)
}

/// Returns the reply that carries an answer.
pub(crate) fn answer_reply(answer: &impl Serialize) -> Result<Vec<u8>> {
    encode(answer, vec![ANSWER_TAG])
}

/// Returns the reply that carries an error.
pub fn error_reply(error: Error) -> Vec<u8> {
    let index = ERROR_KINDS.iter().position(|&kind| kind == error.kind()).unwrap_or(0);
    [&[1 + index as u8], error.to_string().as_bytes()].concat()
}

/// Returns the answer or the error that a reply carries.
pub(crate) fn decode_reply<T: DeserializeOwned>(reply: &[u8]) -> Result<T> {
    let (&tag, body) = reply.split_first().ok_or_else(out_of_order)?;
    if tag != ANSWER_TAG {
        let kind = ERROR_KINDS[usize::from(tag - 1) % ERROR_KINDS.len()];
        return Err(Error::new(kind, String::from_utf8_lossy(body)));
    }
    decode(body).map(|(answer, _)| answer)
}

/// Appends a value to `bytes`, and returns them.
fn encode(value: &impl Serialize, bytes: Vec<u8>) -> Result<Vec<u8>> {
    postcard::to_extend(value, bytes).map_err(|cause| error!(Internal, "could not write a shard's message: {cause}"))
}

/// Returns the value at the start of `bytes`, and the bytes that follow it.
pub(crate) fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<(T, &'a [u8])> {
    postcard::take_from_bytes(bytes).map_err(|cause| error!(Internal, "could not read a shard's message: {cause}"))
}
