//! A JournalNode's folder: its stamp, and a folder for each log under `logs/`.
//!
//! It votes only while it has both the stamp and `logs/`.

use std::{
    collections::BTreeMap,
    fs, io,
    path::{Path, PathBuf},
    sync::{Arc, atomic::AtomicBool},
};

use howdah_host::{
    clock::{self, Instant},
    random::random,
};
use howdah_runtime::{
    ClusterId, Health,
    disk::{self, Folder},
    telemetry::Scrape,
};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tonic::Status;

use super::{
    reserve::{Reserve, ReservedStore},
    segments::Segments,
};
use crate::{
    probe::probe,
    proto::{AppendRequest, Batch, Contents, LogName, LogSummary, Room, append_reply::Outcome},
    protocol::{LEASE, Position, Replica},
};

pub(super) struct Log {
    pub replica: Replica<ReservedStore>,
    pub committed: Notify,
    pub released: Notify,
    pub trimming: Arc<tokio::sync::Mutex<()>>,
}

pub(super) struct Logs {
    folder: Folder,
    health: Health,
    state: Mutex<State>,
    reserve: Arc<Reserve>,
    pub is_hung: AtomicBool,
    /// A read has met a damaged frame.
    pub damage_seen: Notify,
}

struct State {
    cluster_id: Option<ClusterId>,
    /// `None` while this node may not vote.
    logs: Option<BTreeMap<String, Arc<Log>>>,
    /// Any lease that this node granted before it started has ended by then.
    forgotten_leases_end: Instant,
}

impl Logs {
    pub fn open(folder: Folder, health: Health) -> io::Result<Self> {
        let state = State {
            cluster_id: folder.cluster_id()?,
            logs: None,
            forgotten_leases_end: Instant::now() + LEASE,
        };
        let (reserve, (is_hung, damage_seen)) =
            (Arc::new(Reserve::open(folder.path())), Default::default());
        let logs = Self { folder, health, state: Mutex::new(state), reserve, is_hung, damage_seen };
        let mut state = logs.state.lock();
        match state.cluster_id.clone() {
            Some(id) => {
                logs.health.set_cluster_id(id);
                match logs.load(&mut state) {
                    Err(error)
                        if matches!(
                            error.kind(),
                            io::ErrorKind::InvalidData | io::ErrorKind::NotFound
                        ) =>
                    {
                        tracing::error!(%error, "the logs are damaged or missing, and will be copied from peers");
                    }
                    loaded => loaded?,
                }
            }
            // Formatting was cut short, at most. Logs with no stamp are not ours to remove.
            None if logs.logs_dir().exists() => {
                fs::remove_dir(logs.logs_dir()).map_err(disk::at(&logs.logs_dir()))?
            }
            None => {}
        }
        drop(state);
        logs.reserve.refill()?;
        Ok(logs)
    }

    pub fn room(&self) -> Room {
        self.reserve.room()
    }

    pub fn probe(&self) -> io::Result<()> {
        let id = self.state.lock().cluster_id.clone();
        probe(&self.folder, id.as_ref())?;
        self.reserve.refill().map(drop)
    }

    /// Says whether the log should be trimmed further, for the disk not to fill.
    pub fn trim(&self, log: &Log, through: Position) -> io::Result<bool> {
        log.replica.note_committed(through);
        log.replica.trim(through.id)?;
        let available = self.reserve.refill()?;
        let trimmable = log.replica.with_store(|store, _| store.segments.trimmable_bytes());
        Ok(available < trimmable * 2)
    }

    pub fn all(&self) -> Vec<(LogName, Arc<Log>)> {
        let state = self.state.lock();
        let cluster_id = state.cluster_id.as_ref().map(ClusterId::to_string).unwrap_or_default();
        let named = |name: &String| LogName { cluster_id: cluster_id.clone(), name: name.clone() };
        state.logs.iter().flatten().map(|(name, log)| (named(name), log.clone())).collect()
    }

    pub fn contents(&self) -> Contents {
        let state = self.state.lock();
        let logs = state.logs.iter().flatten().map(|(name, log)| {
            let (promised, history) = log.replica.summary();
            LogSummary { name: name.clone(), promised: promised.0, shape: Some((&history).into()) }
        });
        let cluster_id = state.cluster_id.as_ref().map(ClusterId::to_string);
        Contents { cluster_id, voting: state.logs.is_some(), logs: logs.collect() }
    }

    pub fn report(&self, scrape: &mut Scrape) {
        let state = self.state.lock();
        scrape.flag("journal_voting", "Whether it holds the logs, and votes", state.logs.is_some());
        let logs = state.logs.iter().flatten();
        let rows = logs.map(|(name, log)| (name.as_str(), log.replica.committed().0));
        scrape.gauges("journal_committed_id", "The last record known to be committed", "log", rows);
    }

    /// The named log, which is empty when first asked for.
    pub fn get(&self, name: Option<&LogName>) -> Result<Arc<Log>, Status> {
        let LogName { cluster_id, name } =
            name.ok_or_else(|| Status::invalid_argument("no log is named"))?;
        let State { cluster_id: Some(own_id), logs: Some(logs), forgotten_leases_end } =
            &mut *self.state.lock()
        else {
            return Err(Status::unavailable(
                "this JournalNode is blank, or is copying its logs from its peers",
            ));
        };
        if own_id.as_str() != cluster_id {
            return Err(Status::failed_precondition(format!(
                "this JournalNode belongs to {own_id}, not {cluster_id}"
            )));
        }
        if let Some(log) = logs.get(name) {
            return Ok(log.clone());
        }
        if !is_log_name(name) {
            return Err(Status::invalid_argument(format!("{name:?} is not a log's name")));
        }
        let log = self.open_log(&self.logs_dir().join(name), *forgotten_leases_end)?;
        logs.insert(name.clone(), log.clone());
        Ok(log)
    }

    pub fn format(&self, id: &ClusterId) -> io::Result<()> {
        let mut state = self.state.lock();
        if state.cluster_id.is_some() {
            return self.folder.stamp(id);
        }
        disk::create_dir(&self.logs_dir())?;
        self.stamp(&mut state, id)?;
        // A blank node has granted no lease, so a new cluster starts at once.
        (state.logs, state.forgotten_leases_end) = (Some(BTreeMap::new()), Instant::now());
        tracing::info!(%id, "formatted");
        Ok(())
    }

    /// An empty folder to copy peers' logs into, unless this node has come to vote meanwhile.
    pub fn begin_refill(&self, id: &ClusterId) -> io::Result<Option<PathBuf>> {
        let mut state = self.state.lock();
        if state.logs.is_some() {
            return Ok(None);
        }
        self.stamp(&mut state, id)?;
        self.empty_folder("logs.draft").map(Some)
    }

    pub fn finish_refill(&self, draft: &Path) -> io::Result<()> {
        let mut state = self.state.lock();
        if state.logs.is_some() { Ok(()) } else { self.install(&mut state, draft) }
    }

    /// Makes the named logs start again with `first`. A node that did not vote does from now on.
    pub fn rebuild(&self, id: &ClusterId, names: &[String], first: &Batch) -> io::Result<()> {
        let mut state = self.state.lock();
        if let Some(name) = names.iter().find(|name| !is_log_name(name)) {
            return Err(io::Error::other(format!("{name:?} is not a log's name")));
        }
        self.stamp(&mut state, id)?;
        let request = AppendRequest {
            epoch: first.epoch,
            batch: Some(first.clone()),
            restart: true,
            ..AppendRequest::default()
        };
        let restart = |log: &Log| match log.replica.append(request.clone())?.outcome {
            Some(Outcome::Stored(_)) => Ok(()),
            _ => Err(io::Error::other("a log is ahead of where it should start again")),
        };
        if state.logs.is_some() {
            drop(state);
            return names.iter().try_for_each(|name| {
                let name = LogName { cluster_id: id.to_string(), name: name.clone() };
                restart(&*self.get(Some(&name)).map_err(io::Error::other)?)
            });
        }
        // All at once, as a voter with an empty log could help to elect a master with nothing.
        let draft = self.empty_folder("logs.rebuilt")?;
        names
            .iter()
            .try_for_each(|name| restart(&*self.open_log(&draft.join(name), Instant::now())?))?;
        self.install(&mut state, &draft)
    }

    fn empty_folder(&self, name: &str) -> io::Result<PathBuf> {
        let dir = self.folder.path().join(name);
        if dir.exists() {
            fs::remove_dir_all(&dir)?;
        }
        disk::create_dir(&dir)?;
        Ok(dir)
    }

    fn install(&self, state: &mut State, draft: &Path) -> io::Result<()> {
        if self.logs_dir().exists() {
            fs::rename(
                self.logs_dir(),
                self.folder.path().join(format!("damaged-{}", clock::now_ms())),
            )?;
        }
        fs::rename(draft, self.logs_dir())?;
        disk::sync_dir(self.folder.path())?;
        self.load(state)
    }

    fn stamp(&self, state: &mut State, id: &ClusterId) -> io::Result<()> {
        self.folder.stamp(id)?;
        state.cluster_id = Some(id.clone());
        self.health.set_cluster_id(id.clone());
        Ok(())
    }

    fn load(&self, state: &mut State) -> io::Result<()> {
        let mut logs = BTreeMap::new();
        for entry in fs::read_dir(self.logs_dir())? {
            let entry = entry?;
            logs.insert(
                entry.file_name().to_string_lossy().into_owned(),
                self.open_log(&entry.path(), state.forgotten_leases_end)?,
            );
        }
        state.logs = Some(logs);
        Ok(())
    }

    fn logs_dir(&self) -> PathBuf {
        self.folder.path().join("logs")
    }

    fn open_log(&self, dir: &Path, lease_end: Instant) -> io::Result<Arc<Log>> {
        let (segments, promised, history) = Segments::open(dir)?;
        let store = ReservedStore { segments, reserve: self.reserve.clone() };
        let replica = Replica::new(store, promised, history, random(), lease_end);
        Ok(Arc::new(Log {
            replica,
            committed: Notify::new(),
            released: Notify::new(),
            trimming: Arc::default(),
        }))
    }
}

/// A log's name becomes a folder's.
pub(super) fn is_log_name(name: &str) -> bool {
    (1..=100).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
}
