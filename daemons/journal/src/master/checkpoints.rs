//! The two places where a master's checkpoints can be, behind one face.

use std::{io, sync::Arc, time::Duration};

use futures::future::BoxFuture;
use howdah_host::task::{block_in_place, blocking};
use howdah_runtime::{ClusterId, Daemon};
use tokio_util::sync::CancellationToken;

use super::{
    CheckpointPlace, StateMachine,
    folder::CheckpointFolder,
    in_log,
    sharing::{Sharing, Situation},
    spool::Spool,
};
use crate::{TxId, Writer, client::Log, protocol::Position};

pub(super) enum Checkpoints {
    Folder(Arc<CheckpointFolder>, Sharing),
    InLog,
}

impl Checkpoints {
    pub fn open(daemon: &Daemon, place: &CheckpointPlace) -> io::Result<Self> {
        let CheckpointPlace::Folder { dir, peers, role } = place else { return Ok(Self::InLog) };
        let folder = Arc::new(CheckpointFolder::open(dir)?);
        folder.cluster_id().into_iter().for_each(|id| daemon.health.set_cluster_id(id));
        Ok(Self::Folder(folder.clone(), Sharing::new(daemon, folder, peers, role)))
    }

    pub fn folder(&self) -> io::Result<(&Arc<CheckpointFolder>, &Sharing)> {
        match self {
            Self::Folder(folder, sharing) => Ok((folder, sharing)),
            Self::InLog => Err(io::Error::other("this master keeps no checkpoint files")),
        }
    }

    /// Waits until the folder has a stamp, which a restore may give it.
    pub async fn stamped(&self) -> ClusterId {
        let Self::Folder(folder, _) = self else { return std::future::pending().await };
        loop {
            if let Some(id) = folder.cluster_id() {
                return id;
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

    pub fn situation(&self) -> Situation {
        self.folder().map(|(_, sharing)| *sharing.situation.borrow()).unwrap_or_default()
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
            && let Some(newest) = folder.open_newest()?
        {
            let last = newest.last;
            return machine.load(cluster, Some(&mut newest.into_state()?)).map(|()| last);
        }
        machine.load(cluster, None).map(|()| Position::default())
    }

    /// Loads a checkpoint later than `applied`, if one turns up soon.
    pub async fn load_later_than(
        &self,
        applied: TxId,
        patience: Duration,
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
                let Some((id, body)) = in_log::find_later_than(applied, patience, log).await else {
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

    /// Reads the state, and returns the rest of the work, which needs the state no more. `applied`
    /// is a standby's last record; an active master has a `writer`.
    pub fn save(
        &self,
        machine: &dyn StateMachine,
        applied: Position,
        writer: Option<&Writer>,
        log: &Log,
        give_way: &CancellationToken,
    ) -> io::Result<BoxFuture<'static, io::Result<TxId>>> {
        let save_to = |out: &mut dyn io::Write| {
            let mut last = None;
            machine.save(out, &mut || last = Some(writer.map_or(applied, Writer::end)))?;
            last.ok_or_else(|| io::Error::other("the state machine did not mark its checkpoint"))
        };
        match (self, writer.cloned()) {
            (Self::Folder(folder, _), writer) => {
                let mut spool = Spool::new(folder.draft_path(), give_way.clone());
                let saved = save_to(&mut spool);
                Ok(Box::pin(publish(folder.clone(), spool, saved, writer)))
            }
            (Self::InLog, Some(writer)) => {
                let (mut body, log) = (Vec::new(), log.clone());
                let last = save_to(&mut body)?;
                let last_part = in_log::append(&writer, last.id, &body);
                Ok(Box::pin(async move {
                    writer.committed(last_part).await.map_err(io::Error::other)?;
                    log.trim(last).await;
                    Ok(last.id)
                }))
            }
            (Self::InLog, None) => {
                Err(io::Error::other("only the active master can write a checkpoint"))
            }
        }
    }
}

async fn publish(
    folder: Arc<CheckpointFolder>,
    spool: Spool,
    mut saved: io::Result<Position>,
    writer: Option<Writer>,
) -> io::Result<TxId> {
    if let (Ok(last), Some(writer)) = (&saved, writer)
        // Else it could hold changes that the next writer never sees.
        && let Err(deposed) = writer.committed(last.id).await
    {
        saved = Err(io::Error::other(deposed));
    }
    blocking(move || {
        let published = spool.finish().and_then(|draft| {
            let last = saved?;
            folder.publish(draft, last).map(|()| last.id)
        });
        published.inspect_err(|error| folder.discard(&folder.draft_path(), error))
    })
    .await
}
