//! The two places where a master's checkpoints can be, behind one face.

use std::{io, sync::Arc, time::Duration};

use howdah_host::task::block_in_place;
use howdah_runtime::{ClusterId, Daemon};
use tokio::time::timeout;

use super::{CheckpointPlace, StateMachine, folder::CheckpointFolder, in_log, sharing::Sharing};
use crate::{TxId, Writer, client::Log, protocol::Position};

/// An active master gives up on a checkpoint whose records do not commit in this time.
const COMMIT_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) enum Checkpoints {
    Folder(Arc<CheckpointFolder>, Sharing),
    InLog,
}

impl Checkpoints {
    pub fn open(daemon: &Daemon, place: &CheckpointPlace) -> io::Result<Self> {
        let CheckpointPlace::Folder { dir, peers, role } = place else { return Ok(Self::InLog) };
        let folder = Arc::new(CheckpointFolder::open(dir)?);
        folder.cluster_id()?.into_iter().for_each(|id| daemon.health.set_cluster_id(id));
        Ok(Self::Folder(folder.clone(), Sharing::new(daemon, folder, peers, role)))
    }

    pub fn folder(&self) -> io::Result<(&Arc<CheckpointFolder>, &Sharing)> {
        match self {
            Self::Folder(folder, sharing) => Ok((folder, sharing)),
            Self::InLog => Err(io::Error::other("this master keeps no checkpoint files")),
        }
    }

    /// Waits until the folder has a stamp, which a restore may give it.
    pub async fn stamped(&self) -> io::Result<ClusterId> {
        let Self::Folder(folder, _) = self else { return std::future::pending().await };
        loop {
            if let Some(id) = folder.cluster_id()? {
                return Ok(id);
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }

    pub fn stamp(&self, id: &ClusterId) -> io::Result<()> {
        match self {
            Self::Folder(folder, _) => folder.stamp(id),
            Self::InLog => Ok(()),
        }
    }

    /// Whether checkpoints are left to standbys, so that the active never stops for one.
    pub fn standby_writes(&self) -> bool {
        matches!(self, Self::Folder(_, sharing) if sharing.has_peers())
    }

    /// Copies checkpoints among masters, and trims the log to match, for ever.
    pub async fn share(self: Arc<Self>, log: Log) {
        if let Self::Folder(_, sharing) = &*self {
            sharing.run(&log).await;
        }
    }

    /// Loads the newest checkpoint at hand, or a new cluster's state, and returns its last record.
    pub fn load(&self, cluster: &ClusterId, machine: &dyn StateMachine) -> io::Result<Position> {
        if let Self::Folder(folder, _) = self
            && let Some((last, mut body)) = folder.open_newest()?
        {
            return machine.load(cluster, Some(&mut body)).map(|()| last);
        }
        machine.load(cluster, None).map(|()| Position::default())
    }

    /// Loads a checkpoint later than `applied`, if one turns up soon.
    pub async fn load_later_than(
        &self,
        applied: TxId,
        log: &Log,
        cluster: &ClusterId,
        machine: &dyn StateMachine,
    ) -> io::Result<Option<Position>> {
        match self {
            Self::Folder(folder, sharing) => {
                sharing.exchange().await;
                if folder.newest() > applied {
                    return block_in_place(|| self.load(cluster, machine)).map(Some);
                }
                tokio::time::sleep(Duration::from_millis(500)).await;
                Ok(None)
            }
            Self::InLog => {
                let Some((id, body)) = in_log::find_later_than(applied, log).await else {
                    return Ok(None);
                };
                let mut state = &body[..];
                let state = (!state.is_empty()).then_some(&mut state as _);
                // Only a salvage asks for the epoch, and there is none without a folder.
                block_in_place(|| machine.load(cluster, state))
                    .map(|()| Some(Position { id, ..Position::default() }))
            }
        }
    }

    /// `applied` is a standby's last record; an active master has a `writer`.
    pub async fn save(
        &self,
        machine: &dyn StateMachine,
        applied: Position,
        writer: Option<&Writer>,
        log: &Log,
    ) -> io::Result<TxId> {
        let mut last = None;
        let mut cut = || last = Some(writer.map_or(applied, Writer::end));
        let no_cut = || io::Error::other("the state machine did not mark its checkpoint");
        match (self, writer) {
            (Self::Folder(folder, _), _) => {
                let draft = block_in_place(|| folder.draft(|out| machine.save(out, &mut cut)))?;
                let last = last.ok_or_else(no_cut)?;
                if let Some(writer) = writer {
                    // Else it could hold changes that the next writer never sees.
                    wait_for_commit(writer, last.id).await?;
                }
                block_in_place(|| folder.publish(draft, last))?;
                Ok(last.id)
            }
            (Self::InLog, Some(writer)) => {
                let mut body = Vec::new();
                block_in_place(|| machine.save(&mut body, &mut cut))?;
                let id = last.ok_or_else(no_cut)?.id;
                wait_for_commit(writer, in_log::append(writer, id, &body)).await?;
                log.trim(id).await;
                Ok(id)
            }
            (Self::InLog, None) => {
                Err(io::Error::other("only the active master can write a checkpoint"))
            }
        }
    }
}

async fn wait_for_commit(writer: &Writer, id: TxId) -> io::Result<()> {
    timeout(COMMIT_TIMEOUT, writer.committed(id)).await?.map_err(io::Error::other)
}
