//! The one rule by which masters speak: only of what is committed, and only as the leader.

use std::time::Duration;

use tokio::time::timeout;

use super::{Deposed, Writer};
use crate::TxId;

/// How long an answer waits for a majority of the JournalNodes before its client is sent on.
const PATIENCE: Duration = Duration::from_secs(15);

/// Holds back an answer or an order that was drawn from a master's state.
#[must_use = "nothing drawn from the state may be revealed before this is passed"]
pub struct Gate {
    writer: Writer,
    /// The last record that the state can have held.
    last: TxId,
    /// No other master can have been elected before the state was read.
    was_leading: bool,
}

impl Writer {
    /// Call this after reading or changing the state, under the lock that orders its changes.
    pub fn gate(&self) -> Gate {
        Gate { writer: self.clone(), last: self.last(), was_leading: self.check_lease().is_ok() }
    }
}

impl Gate {
    pub fn last(&self) -> TxId {
        self.last
    }

    /// Waits until the answer may be given. After an error, a change may or may not survive.
    pub async fn pass(self) -> Result<(), Deposed> {
        // Most reads need no timer.
        if self.was_leading && self.is_committed() {
            return Ok(());
        }
        timeout(PATIENCE, self.pass_whenever()).await.unwrap_or(Err(Deposed))
    }

    /// Like [`Self::pass`], for an order that nobody would ask for again: it fails only when this
    /// master's epoch is over.
    pub async fn pass_whenever(self) -> Result<(), Deposed> {
        if !self.is_committed() {
            self.writer.committed(self.last).await?;
        }
        // A lease that comes back proves that nobody was elected while it had lapsed.
        if self.was_leading { Ok(()) } else { self.writer.lease().await }
    }

    fn is_committed(&self) -> bool {
        self.writer.is_committed(self.last)
    }
}
