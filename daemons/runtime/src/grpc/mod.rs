//! gRPC over mutual TLS. Each service names the roles that may call it.

mod client;
mod server;
#[cfg(feature = "rig")]
mod simulated;

use std::time::Duration;

pub use client::{Channel, channel};
pub use server::Services;

/// Both ends ping, so that a frozen or cut-off peer ends its streams.
const PING_INTERVAL: Duration = Duration::from_secs(2);
const PING_TIMEOUT: Duration = Duration::from_secs(10);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);

/// HTTP/2 flow-control windows, large enough for checkpoints to move at disk speed.
const STREAM_WINDOW_BYTES: u32 = 4 << 20;
const CONNECTION_WINDOW_BYTES: u32 = 16 << 20;
