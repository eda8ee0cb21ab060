//! Finding out how a replica really stands: whether it is sound, and how much of it is synced.

use std::{io, sync::Arc};

use howdah_runtime::disk;
use tokio::time::sleep;

use super::{
    Pool, Replica, State, blocking,
    claims::Claim,
    pool::{BETWEEN_LOOKS, LOOKS},
};
use crate::pace::Pace;

impl Pool {
    /// Reads a replica from the disk at `rate`, and returns it if it is sound. A bad one is reported.
    pub async fn verify(self: &Arc<Self>, id: i64, pace: &Pace, rate: u64) -> Option<Replica> {
        let pool = self.clone();
        let open = move || {
            let (replica, file) = pool.read(id, 0, 0)?;
            if replica.state == State::Finalized && replica.length > 0 {
                // Or else it is the memory that would be verified.
                file.start_write_back(0..replica.length);
            }
            io::Result::Ok((replica, Arc::new(file)))
        };
        let (replica, file) = blocking(open).await.ok()?;
        let mut offset = 0;
        while offset < file.end.length {
            let file = file.clone();
            let read = blocking(move || file.read_verified(offset)).await;
            let size = read.inspect_err(|error| _ = self.suspect(id, &replica, error)).ok()?.len();
            pace.spend(size as u64, rate).await;
            offset += size as u64;
        }
        Some(replica)
    }

    /// Makes all that an open replica has acknowledged durable, and returns whether that is done.
    pub async fn sync_acknowledged(self: &Arc<Self>, id: i64) -> bool {
        let wanted = self.index.lock().get(id).map_or(0, |replica| replica.visible);
        for _ in 0..LOOKS {
            if self.index.lock().get(id).is_none_or(|it| it.synced >= wanted || it.corrupt) {
                return true;
            }
            if let Some(claim) = self.claims.try_take(id) {
                let pool = self.clone();
                return blocking(move || pool.sync_unattended(claim, id)).await.is_ok();
            }
            self.claims.ask_for_sync(id);
            sleep(BETWEEN_LOOKS).await;
        }
        false
    }

    /// Syncs a replica whose writer has gone.
    fn sync_unattended(&self, _: Claim, id: i64) -> io::Result<()> {
        let replica = self.find(id, 0)?;
        if replica.state == State::BeingWritten {
            let volume = self.volume(replica.volume);
            volume.after_sync(self.open(id, &replica, true)?.sync(0))?;
            volume.after_sync(disk::sync_dir(&volume.shard_dir(&self.name, id)))?;
            self.index.lock().mark_synced(id, replica.length);
        }
        Ok(())
    }
}
