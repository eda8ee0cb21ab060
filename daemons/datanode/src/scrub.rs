//! Reads every replica now and then, to find rot before a client does.

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, sleep, sleep_until};

use crate::{
    DataNode,
    pace::Pace,
    store::{Pool, State},
};

/// A DataNode that has just started has better things to do.
const FIRST_PASS_AFTER: Duration = Duration::from_secs(60);
const SHORTEST_PASS: Duration = Duration::from_secs(24 * 3600);
const LONGEST_PASS: Duration = Duration::from_secs(14 * 24 * 3600);
const MIN_BYTES_PER_SECOND: u64 = 1 << 20;
/// What opening a file costs a disk, in bytes read.
const SEEK_BYTES: u64 = 64 << 10;

pub async fn run(node: Arc<DataNode>) {
    sleep(FIRST_PASS_AFTER).await;
    let pace = Pace::new();
    loop {
        let began = Instant::now();
        let rate = (node.store.space().used / LONGEST_PASS.as_secs()).max(MIN_BYTES_PER_SECOND);
        for pool in node.store.pools() {
            scrub_pool(&pool, &pace, rate).await;
        }
        sleep_until(began + SHORTEST_PASS).await;
    }
}

/// Starts at a random replica, so that frequent restarts do not keep the last ones from their turn.
pub async fn scrub_pool(pool: &Arc<Pool>, pace: &Pace, rate: u64) {
    let start = {
        let index = pool.index.lock();
        let count: u64 = index.usage().iter().map(|usage| usage.replicas).sum();
        index
            .after(None)
            .nth((howdah_host::random::random::<u64>() % count.max(1)) as usize)
            .map(|(id, _)| id)
    };
    let Some(start) = start else { return };
    for (mut after, until) in [(Some(start), i64::MAX), (None, start)] {
        loop {
            let next = pool.index.lock().after(after).next();
            let Some((id, replica)) = next.filter(|&(id, _)| id <= until) else { break };
            after = Some(id);
            if replica.state != State::BeingWritten && !replica.corrupt {
                pace.spend(SEEK_BYTES, rate).await;
                pool.verify(id, pace, rate).await;
            }
        }
    }
}
