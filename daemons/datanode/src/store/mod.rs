//! The replicas on a DataNode's disks.

mod aside;
mod claims;
mod file;
mod header;
mod index;
mod inspection;
mod load;
mod name;
mod orders;
mod pool;
mod repair;
mod revival;
mod volume;
mod writer;

use std::{
    collections::BTreeMap,
    io,
    sync::{
        Arc,
        atomic::{
            AtomicBool, AtomicU64,
            Ordering::{Relaxed, SeqCst},
        },
    },
};

use howdah_host::clock::now_ms;
pub use howdah_host::task::blocking;
use howdah_runtime::{ClusterId, settings};
use parking_lot::{Mutex, RwLock};

pub use self::{
    claims::Claim,
    file::{RUN_BYTES, ReplicaFile},
    index::{Authority, Replica, State, Usage},
    pool::Pool,
    volume::{Space, Volume},
    writer::{Arrival, Writer},
};

/// How long after an empty disk appears the DataNode allows that the real one may come back.
const DOUBT_MS: u64 = 30 * 24 * 3_600_000;
/// It is well below the five minutes for which a recovery waits, or an empty block would count as missing.
const DOUBT_AFTER_HANG_MS: u64 = 60_000;

/// Its methods block on the disk, but for those that only look and those that are async.
pub struct Store {
    pub uuid: String,
    volumes: Arc<[Volume]>,
    unopened_volumes: usize,
    /// A disk was found empty beside others, and may only not be mounted; or one has just stopped hanging.
    in_doubt_until_ms: AtomicU64,
    /// The disks that answer again, and whose replicas are not back yet.
    returning_volumes: AtomicU64,
    is_stamped: AtomicBool,
    pools: RwLock<BTreeMap<String, Arc<Pool>>>,
    /// Held while the disks are stamped or given a new pool.
    cluster_id: Mutex<Option<ClusterId>>,
}

impl Store {
    pub async fn open(settings: Vec<settings::Volume>, sets_aside: bool) -> io::Result<Self> {
        let (store, pools) = blocking(move || Self::open_volumes(&settings, sets_aside)).await?;
        for name in pools.into_iter().filter(|name| is_pool_name(name)) {
            if store.pool(&name).is_err() {
                let pool = Pool::load_in_parallel(&name, store.volumes.clone()).await?;
                store.pools.write().insert(name, pool);
            }
        }
        blocking(move || {
            (0..store.volumes.len()).for_each(|number| store.measure(number));
            store.withdraw_replicas().map(|()| store)
        })
        .await
    }

    /// Also returns the names of the pools.
    fn open_volumes(
        settings: &[settings::Volume],
        sets_aside: bool,
    ) -> io::Result<(Self, Vec<String>)> {
        let (mut volumes, mut faults) = (Vec::new(), Vec::new());
        let (mut uuid, mut cluster_id, mut pools) = (None, None, Vec::new());
        let mut has_blank = false;
        for settings in settings {
            let read = Volume::open(settings, sets_aside).and_then(|volume| {
                Ok((volume.uuid()?, volume.cluster_id()?, volume.pool_names()?, volume))
            });
            match read {
                Ok((its_uuid, its_cluster, its_pools, volume)) => {
                    has_blank |= its_cluster.is_none();
                    agree(&mut cluster_id, its_cluster, "cluster", &volume)?;
                    agree(&mut uuid, its_uuid, "DataNode", &volume)?;
                    pools.extend(its_pools);
                    volumes.push(volume);
                }
                Err(error)
                    if matches!(
                        error.kind(),
                        io::ErrorKind::ResourceBusy | io::ErrorKind::Unsupported
                    ) =>
                {
                    return Err(error);
                }
                Err(error) => {
                    tracing::error!(volume = %settings.dir.display(), %error, "a disk failed");
                    faults.push(error);
                }
            }
        }
        let unopened_volumes = faults.len();
        // The disk that cannot be read may be the one that says this cluster is not new.
        if let Some(fault) = faults.pop().filter(|_| cluster_id.is_none()) {
            return Err(fault);
        }
        let uuid = uuid.unwrap_or_else(howdah_host::random::uuid);
        for volume in volumes.iter().filter(|volume| matches!(volume.uuid(), Ok(None))) {
            let _ = volume.after_sync(volume.set_uuid(&uuid));
        }
        if has_blank && cluster_id.is_some() {
            // The empty disk is stamped next, so a later start could not tell.
            volumes.iter().for_each(|it| _ = it.after_sync(it.set_blank_seen(now_ms())));
        }
        let blank_seen_ms = volumes.iter().filter_map(|it| it.blank_seen_ms().ok()).max();
        let just_now = (has_blank && cluster_id.is_some()).then(now_ms);
        let store = Self {
            uuid,
            volumes: volumes.into(),
            unopened_volumes,
            in_doubt_until_ms: (blank_seen_ms.max(just_now).unwrap_or(0) + DOUBT_MS).into(),
            returning_volumes: 0.into(),
            is_stamped: AtomicBool::new(false),
            pools: RwLock::default(),
            cluster_id: Mutex::new(cluster_id),
        };
        Ok((store, pools))
    }

    pub fn cluster_id(&self) -> Option<ClusterId> {
        self.cluster_id.lock().clone()
    }

    /// Stamps the disks, unless they are another cluster's, and returns a pool, made if it is new.
    pub fn join(&self, cluster: &ClusterId, pool: &str) -> io::Result<Arc<Pool>> {
        let mut stamped = self.cluster_id.lock();
        if let Some(ours) = stamped.as_ref().filter(|ours| *ours != cluster) {
            return Err(io::Error::other(format!("the disks belong to {ours}, not {cluster}")));
        }
        if !is_pool_name(pool) {
            return Err(io::Error::other(format!("{pool:?} cannot name a block pool")));
        }
        // Only once, so that a disk that hangs later keeps no session from starting.
        if !self.is_stamped.load(Relaxed) {
            for volume in self.volumes.iter().filter(|volume| volume.is_in_service()) {
                // The session starts again, without this disk if it has failed.
                volume.folder.stamp(cluster).inspect_err(|_| volume.probe())?;
            }
            self.is_stamped.store(true, Relaxed);
        }
        *stamped = Some(cluster.clone());
        self.pool(pool).or_else(|_| {
            let loaded = Pool::load(pool, self.volumes.clone())?;
            self.pools.write().insert(pool.to_owned(), loaded.clone());
            Ok(loaded)
        })
    }

    pub fn pool(&self, name: &str) -> io::Result<Arc<Pool>> {
        let unknown = || format!("this DataNode has no block pool {name:.200}");
        let pool = self.pools.read().get(name).cloned();
        pool.ok_or_else(|| io::Error::new(io::ErrorKind::NotFound, unknown()))
    }

    pub fn pools(&self) -> Vec<Arc<Pool>> {
        self.pools.read().values().cloned().collect()
    }

    /// The disks in service, each with what all pools have on it.
    pub fn volumes(&self) -> Vec<(&Volume, Usage)> {
        let mut volumes: Vec<_> = self.volumes.iter().map(|v| (v, Usage::default())).collect();
        for pool in self.pools() {
            for ((_, total), usage) in volumes.iter_mut().zip(pool.index.lock().usage()) {
                total.bytes += usage.bytes;
                total.replicas += usage.replicas;
            }
        }
        volumes.retain(|(volume, _)| volume.is_in_service());
        volumes
    }

    /// Of all disks in service.
    pub fn space(&self) -> Space {
        self.volumes().iter().fold(Space::default(), |total, (volume, usage)| {
            let space = volume.space();
            Space {
                capacity: total.capacity + space.capacity,
                reserved: total.reserved + space.reserved,
                used: total.used + usage.bytes,
                remaining: total.remaining + space.remaining,
                set_aside: total.set_aside + space.set_aside,
            }
        })
    }

    /// Those out of service too.
    pub fn all_volumes(&self) -> &[Volume] {
        &self.volumes
    }

    pub fn failed_volumes(&self) -> usize {
        self.unopened_volumes + self.volumes.iter().filter(|it| !it.is_in_service()).count()
    }

    /// Whether it may have had replicas that it cannot see now.
    pub fn lacks_disk(&self) -> bool {
        self.failed_volumes() > 0
            || self.returning_volumes.load(SeqCst) > 0
            || now_ms() < self.in_doubt_until_ms.load(SeqCst)
    }

    /// Puts a disk back in service, and brings its replicas back.
    pub async fn end_hang(&self, volume: &Volume) {
        self.returning_volumes.fetch_add(1, SeqCst);
        volume.set_hung(false);
        let pools = self.pools();
        blocking(move || pools.iter().for_each(|pool| pool.readmit_replicas())).await;
        // An answer that missed them may still be on its way.
        self.in_doubt_until_ms.fetch_max(now_ms() + DOUBT_AFTER_HANG_MS, SeqCst);
        self.returning_volumes.fetch_sub(1, SeqCst);
    }

    pub fn measure(&self, number: usize) {
        let used = self.pools().iter().map(|pool| pool.index.lock().usage()[number].bytes).sum();
        let volume = &self.volumes[number];
        let _ = volume.after_sync(volume.measure(used));
    }

    /// Reports the replicas of disks out of service as gone. Fails when every disk has failed.
    pub fn withdraw_replicas(&self) -> io::Result<()> {
        self.pools().iter().for_each(|pool| pool.withdraw_replicas());
        if self.volumes.iter().all(Volume::is_failed) {
            return Err(io::Error::other("no disk is left in service"));
        }
        Ok(())
    }
}

fn agree<T: PartialEq + std::fmt::Display>(
    known: &mut Option<T>,
    found: Option<T>,
    owner: &str,
    volume: &Volume,
) -> io::Result<()> {
    match (&*known, found) {
        (Some(known), Some(found)) if *known != found => Err(io::Error::other(format!(
            "{} belongs to the {owner} {found}, and the other disks to {known}",
            volume.path().display()
        ))),
        (_, found) => {
            *known = found.or(known.take());
            Ok(())
        }
    }
}

fn is_pool_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

fn damaged(how: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, how.into())
}
