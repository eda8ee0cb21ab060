//! One changer of a replica at a time. The latest wins: it stops the one before, and waits for it.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

#[derive(Clone, Default)]
pub struct Claims(Arc<Mutex<HashMap<i64, Signals>>>);

#[derive(Clone, Default)]
struct Signals {
    stop: CancellationToken,
    released: CancellationToken,
    sync: Arc<Notify>,
}

/// The right to change one replica's file. Whoever does the I/O holds it, so that it outlasts a
/// write that is still under way.
pub struct Claim {
    claims: Claims,
    id: i64,
    signals: Signals,
}

impl Claims {
    pub async fn take(&self, id: i64) -> Claim {
        loop {
            let holder = {
                let mut held = self.0.lock();
                let Some(holder) = held.get(&id) else {
                    let signals = held.entry(id).or_default().clone();
                    return Claim { claims: self.clone(), id, signals };
                };
                holder.clone()
            };
            holder.stop.cancel();
            holder.released.cancelled().await;
        }
    }

    /// For work in the background, which stops nobody.
    pub fn try_take(&self, id: i64) -> Option<Claim> {
        let mut held = self.0.lock();
        (!held.contains_key(&id)).then(|| {
            let signals = held.entry(id).or_default().clone();
            Claim { claims: self.clone(), id, signals }
        })
    }

    pub fn ask_for_sync(&self, id: i64) {
        self.0.lock().get(&id).inspect(|holder| holder.sync.notify_one());
    }

    pub fn is_held(&self, id: i64) -> bool {
        self.0.lock().contains_key(&id)
    }
}

impl Claim {
    /// Cancelled when someone else wants the replica.
    pub fn wanted(&self) -> CancellationToken {
        self.signals.stop.clone()
    }

    pub async fn sync_wanted(&self) {
        self.signals.sync.notified().await
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.claims.0.lock().remove(&self.id);
        self.signals.released.cancel();
    }
}
