//! The life of a master: load a checkpoint, follow the log, stand for election, lead, and repeat.

mod checkpoints;
mod driver;
mod file;
mod folder;
mod in_log;
mod pieces;
mod saver;
mod service;
mod sharing;
mod spool;

use std::{
    io::{self, BufRead, Write},
    path::PathBuf,
    sync::Arc,
};

use howdah_host::task::{block_in_place, blocking, spawn};
use howdah_runtime::{
    ClusterId, Daemon, Role,
    grpc::Services,
    settings::{Address, Peer},
};
use tokio::sync::{mpsc, oneshot, watch};

pub(crate) use self::in_log::fresh_start;
use self::{
    checkpoints::Checkpoints,
    driver::{Driver, THE_JOURNAL},
    saver::Saver,
    service::Service,
};
pub use self::{
    file::{Export, Redact, is_damage, verify_checkpoint},
    pieces::{Pieces, read_pieces, write_pieces},
};
use crate::{
    Deposed, Epoch, TxId, Writer,
    client::{Log, Nodes},
    copies::CheckpointCopy,
    proto::{
        AdoptRequest, Offered, checkpoints_server::CheckpointsServer, salvage_server::SalvageServer,
    },
    protocol::QUIET,
};

/// The first byte of a record. An epoch's opening record is empty.
pub(crate) const CHANGE: u8 = 1;
const CHECKPOINT_PART: u8 = 2;

/// A master's replicated state. The methods may block, and are never called two at once, except
/// that `save` may run while the machine is active.
pub trait StateMachine: Send + Sync + 'static {
    /// Replaces the whole state: with what `save` wrote, or for `None` with that of a new cluster.
    /// It is called first, and again after a lost election left uncommitted changes in the state.
    fn load(&self, cluster: &ClusterId, checkpoint: Option<&mut dyn BufRead>) -> io::Result<()>;

    /// Applies a committed record that an active master passed to [`Writer::append`]. An error
    /// stops the master, since going on would serve a wrong state.
    fn apply(&self, id: TxId, record: &[u8]) -> io::Result<()>;

    /// Writes the state. Call `cut` once, while holding the lock under which records are appended:
    /// what is written must be the state at that moment.
    fn save(&self, out: &mut dyn Write, cut: &mut dyn FnMut()) -> io::Result<()>;

    /// Every committed record has been applied. From now on the machine changes its own state, and
    /// appends each change; `apply` is not called for those.
    fn activate(&self, writer: Writer);

    /// Append nothing after this returns. Records appended before still get a moment to commit.
    fn deactivate(&self);

    /// The journal is being rebuilt from this state. Later records existed, and are lost, so what
    /// they may have given out must not be given out again. A master with no folder is never asked.
    fn skip_lost_records(&self) -> io::Result<()> {
        Err(io::Error::other("a journal cannot be rebuilt from this master"))
    }
}

pub struct MasterOptions {
    /// Letters, digits and `-`.
    pub log: String,
    pub journal_nodes: Vec<Address>,
    pub checkpoints: CheckpointPlace,
    /// A checkpoint is due once the log has grown by this much.
    pub checkpoint_after_bytes: u64,
}

pub enum CheckpointPlace {
    /// Files in `dir`, copied among `peers`: all masters of the log, this one included. They have
    /// the role `role`.
    Folder { dir: PathBuf, peers: Vec<Peer>, role: &'static [Role; 1] },
    /// Records in the log itself, for a small state and a master with no disk.
    InLog,
}

#[derive(Debug, thiserror::Error)]
pub enum MasterError {
    #[error("cannot use the checkpoints: {0}")]
    Checkpoints(io::Error),
    #[error("cannot apply record {id} of the journal: {cause}")]
    Apply { id: TxId, cause: io::Error },
    #[error("cannot start writing to the journal: {0}")]
    Start(io::Error),
}

/// Drives one [`StateMachine`].
pub struct Master {
    daemon: Daemon,
    options: MasterOptions,
    checkpoints: Arc<Checkpoints>,
    orders: mpsc::Receiver<Order>,
    electing: watch::Sender<bool>,
    handle: MasterHandle,
}

/// Gives orders to a running [`Master`].
#[derive(Clone)]
pub struct MasterHandle {
    orders: mpsc::Sender<Order>,
    electing: watch::Receiver<bool>,
    floor: watch::Sender<Epoch>,
    checkpoints: Arc<Checkpoints>,
}

enum Order {
    StepDown(oneshot::Sender<()>),
    Checkpoint(Answer<TxId>),
    /// Answered once the state has this record.
    Reach(TxId, Answer<()>),
    /// Asks for the last record in the state.
    Offer(Answer<Offered>),
    Adopt(AdoptRequest, Answer<()>),
}

type Answer<T> = oneshot::Sender<io::Result<T>>;

impl Master {
    /// Locks the checkpoint folder, if there is one, and reports its stamp to the daemon's health.
    pub fn open(
        daemon: &Daemon,
        options: MasterOptions,
    ) -> Result<(Self, MasterHandle), MasterError> {
        let checkpoints = Arc::new(
            Checkpoints::open(daemon, &options.checkpoints).map_err(MasterError::Checkpoints)?,
        );
        let ((sender, orders), electing) = (mpsc::channel(8), watch::Sender::new(false));
        let handle = MasterHandle {
            orders: sender,
            electing: electing.subscribe(),
            floor: watch::Sender::default(),
            checkpoints: checkpoints.clone(),
        };
        let daemon = daemon.clone();
        Ok((
            Self { daemon, options, checkpoints, orders, electing, handle: handle.clone() },
            handle,
        ))
    }

    /// The start of the control port's services: add your own to these.
    pub fn services(&self) -> Services {
        let Ok((folder, sharing)) = self.checkpoints.folder() else { return Services::default() };
        let service = Service { folder: folder.clone(), master: self.handle.clone() };
        Services::default()
            .add(CheckpointsServer::new(service.clone()), sharing.role)
            .add(SalvageServer::new(service), &[Role::Operator])
    }

    /// Runs until the daemon's shutdown, before which an active master hands over. It keeps the
    /// daemon's health: ready once the state has caught up with the journal. It needs tokio's multi-threaded runtime.
    pub async fn run(self, machine: Arc<dyn StateMachine>) -> Result<(), MasterError> {
        let Self { daemon, options, checkpoints, orders, electing, handle } = self;
        daemon.health.set_waiting(THE_JOURNAL);
        let nodes = Nodes::new(&daemon.tls, &options.journal_nodes);
        let identify = async {
            tokio::select! {
                id = nodes.cluster_id() => checkpoints.stamp(&id).map(|()| id),
                // Such a folder needs no journal to load, so that it can be salvaged.
                id = checkpoints.stamped() => Ok(id),
            }
        };
        let Some(id) = daemon.shutdown.run_until_cancelled(identify).await else { return Ok(()) };
        let id = id.map_err(MasterError::Checkpoints)?;
        daemon.health.set_cluster_id(id.clone());

        let log = Log::new(nodes, &id, &options.log);
        let _sharing =
            tokio_util::task::AbortOnDropHandle::new(spawn(checkpoints.clone().share(log.clone())));
        let driver = Driver {
            daemon,
            log,
            cluster_id: id,
            machine,
            checkpoints,
            saver: Saver::new(options.checkpoint_after_bytes),
            electing,
            floor: handle.floor.subscribe(),
            progress: Default::default(),
        };
        driver.run(orders).await
    }
}

impl MasterHandle {
    /// Lets the changes in flight commit, frees the lease, and leaves it to the others for a moment.
    /// Fails on a standby.
    pub async fn step_down(&self) -> Result<(), Deposed> {
        let (done, answer) = oneshot::channel();
        self.orders.send(Order::StepDown(done)).await.map_err(|_| Deposed)?;
        answer.await.map_err(|_| Deposed)
    }

    /// Says that workers have obeyed `epoch`. If this master is active in no later one, it steps
    /// down, and it stands only for later ones from now on.
    pub fn outbid(&self, epoch: Epoch) {
        self.floor.send_if_modified(|floor| std::mem::replace(floor, epoch.max(*floor)) < epoch);
    }

    /// Waits while the writer is quiet or an election runs, so that a standby can hold a call that
    /// it may be about to serve. If the caller `suspects` the writer, the quiet gets time to show.
    pub async fn election_over(&self, suspects: bool) {
        let mut electing = self.electing.clone();
        if suspects {
            drop(tokio::time::timeout(QUIET, electing.wait_for(|&electing| electing)).await);
        }
        drop(electing.wait_for(|&electing| !electing).await);
    }

    /// Writes a checkpoint now, and returns the last record in it.
    pub async fn checkpoint(&self) -> io::Result<TxId> {
        self.ask(Order::Checkpoint).await
    }

    /// Gets a new checkpoint that reaches the committed record `id`. A standby writes it, if one can.
    pub async fn checkpoint_through(&self, id: TxId) -> io::Result<()> {
        if !self.checkpoints.folder()?.1.request(id).await {
            self.checkpoint().await?;
        }
        Ok(())
    }

    /// A checkpoint that reaches the committed record `id`, to be kept elsewhere.
    pub async fn export(&self, id: TxId, redact: Redact) -> io::Result<Export> {
        let folder = self.checkpoints.folder()?.0;
        let open = || {
            let folder = folder.clone();
            blocking(move || {
                let newest = folder.open_newest()?.filter(|it| it.last.id >= id);
                newest.ok_or_else(|| io::Error::other("its checkpoint is damaged"))?.export(redact)
            })
        };
        if folder.newest() >= id
            && let Ok(export) = open().await
        {
            return Ok(export);
        }
        self.checkpoint_through(id).await?;
        open().await
    }

    /// Says which is the newest copy on the core nodes, so that the log is kept from there on.
    pub fn note_copy(&self, copy: &CheckpointCopy) {
        if let Ok((_, sharing)) = self.checkpoints.folder() {
            sharing.situation.send_modify(|it| it.copied = Some(copy.last()));
        }
    }

    /// The last record in this master's newest checkpoint file.
    pub fn checkpointed(&self) -> Option<TxId> {
        Some(self.checkpoints.folder().ok()?.0.newest()).filter(|&id| id > TxId(0))
    }

    /// Takes in a file that [`Self::export`] gave, in the cluster `id`, unless a peer has a
    /// checkpoint that is no older: that one still has its secrets.
    pub async fn import(&self, id: &ClusterId, file: Pieces) -> io::Result<()> {
        self.take_in(id, file, true).await
    }

    /// Like [`Self::import`], whatever the peers have.
    pub async fn salvage(&self, id: &ClusterId, file: Pieces) -> io::Result<()> {
        self.take_in(id, file, false).await
    }

    async fn take_in(&self, id: &ClusterId, file: Pieces, prefers_peer: bool) -> io::Result<()> {
        let (folder, sharing) = self.checkpoints.folder()?;
        block_in_place(|| folder.stamp(id))?;
        sharing.import(file, prefers_peer).await
    }

    async fn ask<T>(&self, order: impl FnOnce(Answer<T>) -> Order) -> io::Result<T> {
        let (done, answer) = oneshot::channel();
        let sent = self.orders.send(order(done)).await;
        sent.map_err(|_| io::Error::other("the master has stopped"))?;
        answer.await.map_err(|_| io::Error::other("the master changed its role"))?
    }
}
