//! The one place that reads the wall clock. Decisions take the time as an argument.

use std::time::{SystemTime, UNIX_EPOCH};

pub use tokio::time::Instant;

/// Milliseconds since 1970, as Hadoop counts time.
#[expect(clippy::disallowed_methods, reason = "this is the wrapper")]
pub fn now_ms() -> u64 {
    #[cfg(feature = "simulation")]
    if let Some(now) = crate::simulation::now_ms() {
        return now;
    }
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |elapsed| elapsed.as_millis() as u64)
}
