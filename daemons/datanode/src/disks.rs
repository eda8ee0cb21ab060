//! Watches each disk: measures it, tries it, saves what NameNodes have said, and notices when it hangs.

use std::{collections::BTreeMap, io, pin::pin, sync::Arc, time::Duration};

use howdah_runtime::control::hdfs::Progress;
use tokio::time::{sleep, timeout};

use crate::{
    DataNode,
    store::{Store, blocking},
};

const TICK: Duration = Duration::from_secs(1);
const TICKS_PER_PROBE: u64 = 10;
/// In ticks and not in time, so that a process that was paused does not blame its disks.
const TICKS_UNTIL_HUNG: u32 = 60;

/// The epoch and the progress that a disk holds for each pool.
pub type Saved = BTreeMap<String, (u64, Progress)>;

/// Returns when the DataNode has no disk left.
pub async fn watch(node: Arc<DataNode>, number: usize) -> io::Result<()> {
    let (mut saved, store) = (Saved::new(), &node.store);
    let volume = &store.all_volumes()[number];
    for tick in 1.. {
        sleep(TICK).await;
        let (checked, is_thorough) = (node.clone(), tick % TICKS_PER_PROBE == 0);
        let mut check = pin!(blocking(move || {
            check(&checked.store, number, &mut saved, is_thorough);
            saved
        }));
        let mut waited = 0;
        saved = loop {
            match timeout(TICK, &mut check).await {
                Ok(saved) => break saved,
                Err(_) => waited += 1,
            }
            if waited == TICKS_UNTIL_HUNG {
                tracing::error!(volume = %volume.path().display(), "a disk hangs, and leaves service");
                volume.set_hung(true);
            }
            if volume.is_hung() {
                store.withdraw_replicas()?;
                if store.volumes().is_empty() {
                    node.daemon.health.set_waiting("a disk that answers");
                }
            }
        };
        if volume.is_hung() && !volume.is_failed() {
            tracing::warn!(volume = %volume.path().display(), "a disk answers again");
            store.end_hang(volume).await;
            node.daemon.health.set_ready();
        }
        store.withdraw_replicas()?;
    }
    Ok(())
}

/// Generations move on with every block, so only a check that `is_thorough` saves those.
pub fn check(store: &Store, number: usize, saved: &mut Saved, is_thorough: bool) {
    let volume = &store.all_volumes()[number];
    if volume.is_failed() {
        return;
    }
    store.measure(number);
    let mut is_suspect = false;
    for pool in store.pools() {
        let (epoch, progress) =
            Some(pool.index.lock()).map(|it| (it.epoch, it.progress.clone())).unwrap_or_default();
        let on_disk = saved.entry(pool.name.clone()).or_default();
        let is_due = is_thorough
            || epoch != on_disk.0
            || progress.era != on_disk.1.era
            || on_disk.1.generation == 0;
        if epoch != on_disk.0 {
            let written = volume.set_epoch(&pool.name, epoch);
            is_suspect |= written.map(|()| on_disk.0 = epoch).is_err();
        }
        if progress != on_disk.1 && is_due {
            let written = volume.set_progress(&pool.name, &progress);
            is_suspect |= written.map(|()| on_disk.1 = progress).is_err();
        }
    }
    if is_thorough || is_suspect {
        volume.probe();
    }
}
