//! Rereads the logs, and mends a damaged frame in place from a peer's records. The node votes all
//! the while, so rot on several nodes at once does not cost the majority.

use std::{io, sync::Arc, time::Duration};

use howdah_host::{clock::Instant, task::blocking};
use tokio::time::{sleep, timeout};

use super::logs::{Log, Logs};
use crate::{
    client::Nodes,
    proto::{Batch, LogName},
    protocol::TxId,
};

const FIRST_PAUSE: Duration = Duration::from_secs(15);
const LEAST_PAUSE: Duration = Duration::from_mins(1);
/// After each batch, during which the log took no appends.
const BREATH: Duration = Duration::from_millis(20);

/// Returns only when the disk fails.
pub(super) async fn run(logs: &Logs, peers: &Nodes) -> io::Result<()> {
    let mut pause = FIRST_PAUSE;
    loop {
        drop(timeout(pause, logs.damage_seen.notified()).await);
        let began = Instant::now();
        for (name, log) in logs.all() {
            scrub(&name, log, peers).await?;
        }
        pause = LEAST_PAUSE.max(began.elapsed() * 20);
        // Damage that cannot be mended yet is met again and again.
        sleep(Duration::from_secs(1)).await;
    }
}

async fn scrub(name: &LogName, log: Arc<Log>, peers: &Nodes) -> io::Result<()> {
    let files = log.clone();
    blocking(move || files.replica.with_store(|store, _| store.segments.begin_scrub())).await?;
    let (mut after, end) = (TxId(0), log.replica.summary().1.last().id);
    while after < end {
        let reader = log.clone();
        after = match blocking(move || reader.replica.read(after, false)).await {
            Ok(Some(batch)) => batch.end().id,
            Ok(None) => break,
            Err(error) => {
                tracing::error!(%error, "a frame of the journal is damaged");
                mend(name, &log, peers, after).await?.max(TxId(after.0 + 1))
            }
        };
        sleep(BREATH).await;
    }
    Ok(())
}

/// Tries to mend the frame that follows `after`, and returns its last record.
async fn mend(name: &LogName, log: &Arc<Log>, peers: &Nodes, after: TxId) -> io::Result<TxId> {
    let reader = log.clone();
    let span = move || {
        reader.replica.with_store(|store, history| store.segments.span(after, history.last().id))
    };
    let (after, through) = blocking(span).await;
    for peer in 0..peers.len() {
        let Some(batch) = fetch(name, peers, peer, after, through).await else { continue };
        let log = log.clone();
        let rewrite = move || {
            log.replica.with_store(|store, history| {
                // Two logs that hold the same position are equal up to it.
                let is_ours = history.holds(batch.start()) && history.holds(batch.end());
                if is_ours { store.segments.mend(&batch, history.last().id) } else { Ok(false) }
            })
        };
        if blocking(rewrite).await? {
            tracing::info!(log = name.name, %after, %through, "mended a frame from a peer");
            break;
        }
    }
    Ok(through)
}

/// A peer may have the records in other frames than ours.
async fn fetch(
    name: &LogName,
    peers: &Nodes,
    peer: usize,
    after: TxId,
    through: TxId,
) -> Option<Batch> {
    let mut batch = peers.read(peer, name, after, false).await?;
    while batch.end().id < through {
        let more = peers.read(peer, name, batch.end().id, false).await;
        let more = more.filter(|it| it.start() == batch.end() && it.epoch == batch.epoch)?;
        batch.records.extend(more.records);
    }
    batch.keep_through(through);
    (batch.start().id == after).then_some(batch)
}
