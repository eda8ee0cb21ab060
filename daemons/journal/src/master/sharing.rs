//! Masters copy each other's checkpoints, and trim the log only to one that exists twice.

use std::{io, sync::Arc, time::Duration};

use futures::{StreamExt, TryStreamExt};
use howdah_host::task::blocking;
use howdah_runtime::{Daemon, Role, grpc, settings::Peer};
use tokio::{sync::Mutex, time::timeout};

use super::{Pieces, folder::CheckpointFolder, write_pieces};
use crate::{
    TxId,
    client::Log,
    proto::{CheckpointId, NewestRequest, checkpoints_client::CheckpointsClient},
};

const INTERVAL: Duration = Duration::from_secs(2);
/// For a standby to catch up and write a checkpoint of a billion files.
const MAKE_TIMEOUT: Duration = Duration::from_mins(30);

pub(super) struct Sharing {
    folder: Arc<CheckpointFolder>,
    pub role: &'static [Role; 1],
    /// Locked for an exchange, since there is one file to download into.
    peers: Mutex<Vec<CheckpointsClient<grpc::Channel>>>,
    has_peers: bool,
}

impl Sharing {
    pub fn new(
        daemon: &Daemon,
        folder: Arc<CheckpointFolder>,
        all: &[Peer],
        role: &'static [Role; 1],
    ) -> Self {
        let others = all.iter().filter(|peer| peer.name != daemon.instance.name);
        let peers: Vec<_> = others
            .map(|peer| CheckpointsClient::new(grpc::channel(&daemon.tls, role[0], &peer.address)))
            .collect();
        Self { folder, role, has_peers: !peers.is_empty(), peers: Mutex::new(peers) }
    }

    pub fn has_peers(&self) -> bool {
        self.has_peers
    }

    /// Has a standby write a checkpoint that reaches `id`, and fetches it.
    pub async fn request(&self, id: TxId) {
        let peers = self.peers.lock().await.clone();
        for mut peer in peers {
            if let Ok(Ok(_)) = timeout(MAKE_TIMEOUT, peer.make(CheckpointId { id: id.0 })).await {
                self.exchange().await;
                return;
            }
        }
    }

    /// Takes in a checkpoint that was kept elsewhere.
    pub async fn import(&self, source: Pieces) -> io::Result<()> {
        let _only_download = self.peers.lock().await;
        self.accept(source).await
    }

    pub async fn run(&self, log: &Log) {
        let mut trimmed = TxId(0);
        loop {
            let safe = self.exchange().await;
            if safe > trimmed {
                log.trim(safe).await;
                trimmed = safe;
            }
            tokio::time::sleep(INTERVAL).await;
        }
    }

    /// Fetches any newer checkpoint, and returns the last record that two checkpoints hold.
    pub async fn exchange(&self) -> TxId {
        let mut held_by_a_peer = TxId(0);
        for peer in self.peers.lock().await.iter_mut() {
            let Ok(Ok(newest)) = timeout(INTERVAL, peer.newest(NewestRequest {})).await else {
                continue;
            };
            let id = TxId(newest.get_ref().id);
            held_by_a_peer = held_by_a_peer.max(id);
            if id > self.folder.newest()
                && let Err(error) = self.download(peer, id).await
            {
                tracing::warn!(%error, %id, "cannot copy a peer's checkpoint");
            }
        }
        let own = self.folder.ids();
        let safe = if self.has_peers {
            own.first().map(|&id| id.min(held_by_a_peer))
        } else {
            own.get(1).copied()
        };
        safe.unwrap_or_default()
    }

    async fn download(
        &self,
        peer: &mut CheckpointsClient<grpc::Channel>,
        id: TxId,
    ) -> io::Result<()> {
        let pieces = peer.download(CheckpointId { id: id.0 }).await.map_err(io::Error::other)?;
        let pieces = pieces.into_inner().map_ok(|piece| piece.bytes).map_err(io::Error::other);
        self.accept(pieces.boxed()).await
    }

    async fn accept(&self, pieces: Pieces) -> io::Result<()> {
        write_pieces(&self.folder.download_path(), pieces).await?;
        let folder = self.folder.clone();
        blocking(move || folder.accept_download()).await
    }
}
