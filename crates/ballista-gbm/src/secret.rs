//! Admits only the callers that know the cluster's shared secret, which every role reads from `GBM_CLUSTER_SECRET`.
//!
//! Ballista lets us set up its connections but not its single calls, and `user-agent` is the only header that a
//! connection adds to every call. So the secret travels there.

use std::net::IpAddr;
use std::sync::{Arc, LazyLock};

use ballista_core::extension::EndpointOverrideFn;
use datafusion::common::exec_err;
use datafusion::error::Result;
use subtle::ConstantTimeEq;
use tonic::transport::Endpoint;
use tonic::{Request, Status};

pub const VARIABLE: &str = "GBM_CLUSTER_SECRET";
const MIN_SECRET_BYTES: usize = 16;

/// The secret as hexadecimal digits, which any header can hold.
static SECRET: LazyLock<Option<String>> = LazyLock::new(|| {
    Some(std::env::var_os(VARIABLE)?.as_encoded_bytes().iter().map(|byte| format!("{byte:02x}")).collect())
});

pub fn is_set() -> bool {
    SECRET.is_some()
}

/// Fails if a scheduler or an executor that listens on this address needs a shared secret, and has none or a short one.
///
/// Any address but loopback needs one, because whoever can call a cluster can read and write its files.
pub fn check_address(address: IpAddr) -> Result<()> {
    match &*SECRET {
        Some(secret) if secret.len() < 2 * MIN_SECRET_BYTES => {
            exec_err!("{VARIABLE} must have at least {MIN_SECRET_BYTES} characters")
        }
        None if !address.is_loopback() => exec_err!(
            "{address} is not on loopback, so it needs a shared secret. Set {VARIABLE} to the same random text for the \
             scheduler, the executors and the shell"
        ),
        _ => Ok(()),
    }
}

/// Makes a connection send the secret with every call.
pub fn with_secret(endpoint: Endpoint) -> Endpoint {
    match &*SECRET {
        Some(secret) => endpoint.user_agent(secret).expect("hexadecimal digits are a valid header"),
        None => endpoint,
    }
}

/// Returns [`with_secret`] in the form that Ballista takes, to follow any `earlier` set-up of connections.
pub fn endpoint_setup(earlier: Option<EndpointOverrideFn>) -> EndpointOverrideFn {
    Arc::new(move |endpoint| {
        Ok(with_secret(match &earlier {
            Some(set_up) => set_up(endpoint)?,
            None => endpoint,
        }))
    })
}

/// Refuses a call that lacks the secret.
pub fn admit(request: Request<()>) -> Result<Request<()>, Status> {
    let Some(secret) = &*SECRET else { return Ok(request) };
    let agent = request.metadata().get("user-agent").map(|agent| agent.as_bytes()).unwrap_or_default();
    // tonic appends its own name after a space.
    let sent = agent.split(|&byte| byte == b' ').next().unwrap_or_default();
    if sent.ct_eq(secret.as_bytes()).into() {
        return Ok(request);
    }
    Err(Status::unauthenticated(format!("the cluster needs its shared secret in {VARIABLE}")))
}
