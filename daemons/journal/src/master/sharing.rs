//! Masters copy each other's checkpoints, keep them sound, and trim the log to one that exists twice.

use std::{io, sync::Arc, time::Duration};

use futures::{StreamExt, TryStreamExt};
use howdah_host::{clock::Instant, task::blocking};
use howdah_runtime::{Daemon, Role, grpc, settings::Peer};
use tokio::{
    sync::{Mutex, watch},
    time::{sleep, timeout},
};

use super::{Pieces, file::Verified, folder::CheckpointFolder, write_pieces};
use crate::{
    TxId,
    client::{Log, within},
    probe::{PROBE_INTERVAL, watched},
    proto::{CheckpointId, NewestRequest, checkpoints_client::CheckpointsClient},
    protocol::Position,
};

const INTERVAL: Duration = Duration::from_secs(1);
const QUESTION_TIMEOUT: Duration = Duration::from_secs(2);
/// For a peer to write, or to check, a checkpoint of a billion files.
const WORK_TIMEOUT: Duration = Duration::from_mins(30);
const LEAST_SCRUB_PAUSE: Duration = Duration::from_mins(1);

type Client = CheckpointsClient<grpc::Channel>;

pub(super) struct Sharing {
    folder: Arc<CheckpointFolder>,
    pub role: &'static [Role; 1],
    peers: Vec<Client>,
    /// There is one file to download into.
    downloading: Mutex<()>,
    pub situation: watch::Sender<Situation>,
}

/// What decides whether a checkpoint is needed, and who must write it.
#[derive(Clone, Copy, Default)]
pub(super) struct Situation {
    /// The newest checkpoint of the peers whose disks work; `None` if no such peer answers.
    pub held_by_a_peer: Option<TxId>,
    /// Since when a JournalNode has needed the room that a trim would give it.
    pub pressed_since: Option<Instant>,
    /// This master's own disk hangs or fails.
    pub has_disk_fault: bool,
    /// The last record of the newest copy on the core nodes.
    pub copied: Option<Position>,
}

impl Sharing {
    pub fn new(
        daemon: &Daemon,
        folder: Arc<CheckpointFolder>,
        all: &[Peer],
        role: &'static [Role; 1],
    ) -> Self {
        let others = all.iter().filter(|peer| peer.name != daemon.instance.name);
        let peers = others
            .map(|peer| CheckpointsClient::new(grpc::channel(&daemon.tls, role[0], &peer.address)))
            .collect();
        let (downloading, situation) = Default::default();
        Self { folder, role, peers, downloading, situation }
    }

    pub fn has_peers(&self) -> bool {
        !self.peers.is_empty()
    }

    /// Has a standby write a checkpoint that reaches `id`, and fetches it. Says whether it came.
    pub async fn request(&self, id: TxId) -> bool {
        for mut peer in self.peers.clone() {
            if within(WORK_TIMEOUT, peer.make(CheckpointId { id: id.0 })).await.is_ok() {
                self.exchange().await;
                return self.folder.newest() >= id;
            }
        }
        false
    }

    /// Takes in a checkpoint that was kept elsewhere. Such a one lacks the secrets, so with
    /// `prefers_peer` it is dropped if a peer has one that is no older.
    pub async fn import(&self, source: Pieces, prefers_peer: bool) -> io::Result<()> {
        let _only_download = self.downloading.lock().await;
        self.accept(source, async |id| !prefers_peer || self.ask_peers().await.all(|it| it.1 < id))
            .await
    }

    pub async fn run(&self, log: &Log) {
        tokio::join!(self.keep_trimming(log), self.keep_scrubbing(), self.watch_disk());
    }

    async fn keep_trimming(&self, log: &Log) {
        let mut through = Position::default();
        loop {
            self.exchange().await;
            let situation = *self.situation.borrow();
            let safe = trim_point(&self.folder.ids(), self.has_peers(), &situation);
            if safe > through.id {
                let folder = self.folder.clone();
                through =
                    blocking(move || folder.verified(safe)).await.map_or(through, |it| it.last);
            }
            // Every round, as a node may have been away, and its answer says whether it is filling.
            let is_pressed = log.trim(spare_the_copy(through, &situation)).await;
            self.situation.send_modify(|it| {
                it.pressed_since =
                    is_pressed.then(|| it.pressed_since.unwrap_or_else(Instant::now));
            });
            sleep(INTERVAL).await;
        }
    }

    async fn keep_scrubbing(&self) {
        let mut pause = LEAST_SCRUB_PAUSE;
        loop {
            sleep(pause).await;
            let (began, folder) = (Instant::now(), self.folder.clone());
            blocking(move || folder.scrub()).await;
            pause = (began.elapsed() * 50).clamp(LEAST_SCRUB_PAUSE, Duration::from_hours(6));
        }
    }

    async fn watch_disk(&self) {
        let note = |has_fault| self.situation.send_modify(|it| it.has_disk_fault = has_fault);
        loop {
            sleep(PROBE_INTERVAL).await;
            let folder = self.folder.clone();
            let probed = watched(blocking(move || folder.probe()), || note(true)).await;
            note(probed.inspect_err(|error| tracing::error!(%error, "the disk fails")).is_err());
        }
    }

    /// Fetches any newer checkpoint.
    pub async fn exchange(&self) {
        let answers: Vec<_> = self.ask_peers().await.collect();
        let newest = answers.iter().map(|&(_, id)| id).max();
        self.situation.send_modify(|it| it.held_by_a_peer = newest);
        for (peer, id) in answers {
            let _only_download = self.downloading.lock().await;
            if id > self.folder.newest()
                && let Err(error) = self.download(peer, id).await
            {
                tracing::warn!(%error, %id, "cannot copy a peer's checkpoint");
            }
        }
    }

    /// The peers that answer, each with its newest checkpoint.
    async fn ask_peers(&self) -> impl Iterator<Item = (Client, TxId)> + use<> {
        let mut answers = Vec::new();
        for mut peer in self.peers.clone() {
            if let Ok(newest) = within(QUESTION_TIMEOUT, peer.newest(NewestRequest {})).await {
                answers.push((peer, TxId(newest.id)));
            }
        }
        answers.into_iter()
    }

    async fn download(&self, mut peer: Client, id: TxId) -> io::Result<()> {
        let answer = timeout(WORK_TIMEOUT, peer.download(CheckpointId { id: id.0 })).await?;
        let pieces = answer.map_err(io::Error::other)?.into_inner();
        let pieces = pieces.map_ok(|piece| piece.bytes).map_err(io::Error::other);
        self.accept(pieces.boxed(), async |_| true).await
    }

    async fn accept(
        &self,
        pieces: Pieces,
        is_wanted: impl AsyncFnOnce(TxId) -> bool,
    ) -> io::Result<()> {
        let (folder, path) = (self.folder.clone(), self.folder.download_path());
        let (written, draft) = (write_pieces(&path, pieces).await, path.clone());
        let checked = blocking(move || written.and_then(|_| Verified::open(&draft))).await;
        let is_wanted = match &checked {
            Ok(checked) => is_wanted(checked.last.id).await,
            Err(_) => false,
        };
        blocking(move || {
            let settled = checked.and_then(|checked| match is_wanted {
                true => folder.install(&path, checked.last.id),
                false => std::fs::remove_file(&path),
            });
            settled.inspect_err(|error| folder.discard(&path, error))
        })
        .await
    }
}

/// The newest of a master's `own` checkpoints that the log may be trimmed to. Two masters should
/// have it. Two checkpoints of one master do if it has no peer, or if the journal is filling.
fn trim_point(own: &[TxId], has_peers: bool, situation: &Situation) -> TxId {
    let shared = own.iter().find(|&&id| Some(id) <= situation.held_by_a_peer);
    let older = own.get(1).filter(|_| !has_peers || situation.pressed_since.is_some());
    shared.max(older).copied().unwrap_or_default()
}

/// While there is room, the log reaches back to the copy on the core nodes, so that the loss of
/// every NameNode's volume costs no change.
fn spare_the_copy(through: Position, situation: &Situation) -> Position {
    let copied = situation.copied.filter(|_| situation.pressed_since.is_none());
    copied.filter(|copied| copied.id < through.id).unwrap_or(through)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_master_whose_peer_is_away_trims_only_when_the_journal_is_filling() {
        let point = |own: &[u64], has_peers, peer: Option<u64>, is_pressed: bool| {
            let situation = Situation {
                held_by_a_peer: peer.map(TxId),
                pressed_since: is_pressed.then(Instant::now),
                ..Situation::default()
            };
            trim_point(&own.iter().copied().map(TxId).collect::<Vec<_>>(), has_peers, &situation).0
        };
        assert_eq!(point(&[9, 5], true, Some(9), false), 9);
        assert_eq!(point(&[9, 5], true, Some(7), false), 5);
        assert_eq!(point(&[9, 5], true, None, false), 0);
        assert_eq!(point(&[9, 5], true, None, true), 5);
        assert_eq!(point(&[9, 5], true, Some(2), true), 5);
        assert_eq!(point(&[9], true, None, true), 0);
        assert_eq!(point(&[9, 5], false, None, false), 5);
    }

    #[test]
    fn the_log_reaches_back_to_the_copy_on_the_core_nodes_unless_the_journal_is_filling() {
        let at = |id| Position { id: TxId(id), ..Position::default() };
        let roomy = Situation { copied: Some(at(5)), ..Situation::default() };
        assert_eq!([3, 9].map(|id| spare_the_copy(at(id), &roomy)), [at(3), at(5)]);
        let filling = Situation { pressed_since: Some(Instant::now()), ..roomy };
        assert_eq!(spare_the_copy(at(9), &filling), at(9));
    }
}
