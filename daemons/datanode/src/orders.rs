//! Carries out a NameNode's orders, each as a task of its own.

use std::{io, pin::pin, sync::Arc, time::Duration};

use howdah_host::task::spawn;
use howdah_runtime::control::hdfs::{
    data_node_message::Body as Up, name_node_message::Body as Down, *,
};
use tokio::{sync::Semaphore, time::timeout};

use crate::{
    DataNode,
    pace::Pace,
    rebuild::{NoSoundChunk, rebuild},
    session::Outbox,
    store::{Authority, Pool, blocking},
};

/// Work that takes longer goes on without its slot, so that one hung disk cannot hold them all.
const SLOT_TIME: Duration = Duration::from_mins(1);

/// Verifications, rebuilds and revivals each read whole blocks, and share the disks with clients.
pub fn inspection_slots() -> Semaphore {
    Semaphore::new(4)
}

#[derive(Clone)]
pub struct Order {
    pub node: Arc<DataNode>,
    pub pool: Arc<Pool>,
    pub out: Outbox,
    pub authority: Authority,
}

impl Order {
    pub fn start(self, body: Down) {
        match body {
            Down::Delete(order) => drop(spawn(self.pool.delete(&self.authority, order.blocks))),
            Down::Progress(progress) => self.pool.index.lock().observe_progress(&progress),
            Down::Registered(_) | Down::ReportAgain(_) => {}
            body => drop(spawn(async move {
                let session = self.authority.session.clone();
                if let Some(Some(answer)) = session.run_until_cancelled(self.answer(body)).await {
                    let _ = self.out.send(answer).await;
                }
            })),
        }
    }

    async fn answer(&self, body: Down) -> Option<Up> {
        let Self { node, pool, authority, .. } = self;
        match body {
            Down::Copy(order) => {
                let block = order.block;
                failure(block, node.copier.copy(pool.clone(), order).await).map(Up::CopyFailed)
            }
            Down::Rebuild(order) => {
                let block = order.block;
                let outcome = self
                    .in_slot(rebuild(&node.access, pool.clone(), authority.clone(), order))
                    .await;
                failure(block, outcome).map(Up::RebuildFailed)
            }
            Down::BeginRecovery(order) => {
                let lacked_disk = node.store.lacks_disk();
                let answer = pool.begin_recovery(authority, order).await?;
                let lacks_disk = lacked_disk || node.store.lacks_disk();
                Some(Up::RecoveryReplica(RecoveryReplica { lacks_disk, ..answer }))
            }
            Down::FinishRecovery(order) => {
                if let Err(error) = pool.clone().finish_recovery(authority.clone(), order).await {
                    tracing::warn!(block = order.block_id, %error, "cannot finish a recovery");
                }
                None
            }
            Down::Verify(Verify { block_id }) => {
                let verified = self.in_slot(pool.verify(block_id, &Pace::new(), 0)).await;
                pool.index.lock().report_on(block_id, verified);
                None
            }
            Down::Revive(order) => {
                for missing in order.blocks.into_iter().filter(|it| pool.may_revive(it)) {
                    // The NameNode asks again for as long as the block is missing.
                    if node.inspections.available_permits() == 0 {
                        break;
                    }
                    let (pool, block) = (pool.clone(), missing.block);
                    let revive = async { blocking(move || pool.revive(&missing)).await };
                    if let Err(error) = self.in_slot(revive).await {
                        tracing::warn!(?block, %error, "cannot take a replica back");
                    }
                }
                None
            }
            Down::Measure(order) => Some(Up::Measured(self.measure(order).await)),
            Down::Delete(_) | Down::Progress(_) | Down::Registered(_) | Down::ReportAgain(_) => {
                None
            }
        }
    }

    async fn in_slot<T>(&self, work: impl Future<Output = T>) -> T {
        let (slot, mut work) = (self.node.inspections.acquire().await, pin!(work));
        let early = timeout(SLOT_TIME, &mut work).await;
        drop(slot);
        match early {
            Ok(outcome) => outcome,
            Err(_) => work.await,
        }
    }

    async fn measure(&self, Measure { round, block_ids, syncs }: Measure) -> Measured {
        let mut measurements = Vec::with_capacity(block_ids.len());
        for block_id in block_ids {
            let is_unsynced = syncs && !self.pool.sync_acknowledged(block_id).await;
            let found = self.pool.index.lock().get(block_id);
            let replica = found.filter(|_| !is_unsynced).map(|it| it.synced_part(block_id));
            let in_doubt = replica.is_none() && (found.is_some() || self.node.store.lacks_disk());
            let (length, is_corrupt) = found.map(|it| (it.length, it.corrupt)).unwrap_or_default();
            measurements.push(Measurement { block_id, replica, in_doubt, length, is_corrupt });
        }
        Measured { round, measurements }
    }
}

fn failure(block: Option<Block>, outcome: io::Result<()>) -> Option<CopyFailed> {
    let (block_id, error) = (block.unwrap_or_default().id, outcome.err()?);
    tracing::warn!(block = block_id, %error, "cannot copy or rebuild a replica");
    let lacks_bytes = error.get_ref().is_some_and(|it| it.is::<NoSoundChunk>());
    Some(CopyFailed { block_id, reason: error.to_string(), lacks_bytes })
}
