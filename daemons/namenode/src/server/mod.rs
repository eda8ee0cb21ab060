//! The NameNode daemon.

mod admin;
mod backups;
mod gate;
mod homes;
mod housekeeping;
mod http;
mod machine;
mod metrics;
mod rpc;
mod sessions;

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use howdah_auth::{Guard, Issuer};
use howdah_host::{random::random, task::spawn};
use howdah_journal::{
    CheckpointPlace, Master, MasterError, MasterHandle, MasterOptions, MasterSet, Writer,
};
use howdah_runtime::{
    Daemon, Role, StartError, clock,
    control::hdfs::{
        block_management_server::BlockManagementServer, name_node_admin_server::NameNodeAdminServer,
    },
    settings::NameNodeSettings,
    telemetry::Calls,
};
use parking_lot::RwLock;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use self::{
    backups::{
        Backups,
        copies::{Copies, CopyService},
    },
    sessions::Session,
};
use crate::{
    namespace::Namespace,
    replicas::NodeIndex,
    state::{Now, State},
};

/// About half a million edits, which replay in a second or two.
const CHECKPOINT_AFTER_BYTES: u64 = 64 << 20;

#[derive(Debug, thiserror::Error)]
pub enum NameNodeError {
    #[error(transparent)]
    Start(#[from] StartError),
    #[error(transparent)]
    Master(#[from] MasterError),
    #[error("cannot use the security settings: {0}")]
    Security(std::io::Error),
    #[error("cannot make backups: {0}")]
    Backups(std::io::Error),
}

struct NameNode {
    settings: NameNodeSettings,
    master: MasterHandle,
    health: howdah_runtime::Health,
    guard: Arc<Guard>,
    /// The Kerberos users whose folders have been seen to.
    welcomed: RwLock<HashSet<String>>,
    backups: Backups,
    copies: Copies,
    calls: Calls,
    comparison: rpc::Unfinished,
    inner: RwLock<Inner>,
    /// A DataNode has reported something that a held call may be waiting for.
    progress: Notify,
    /// Housekeeping has something to do before its next tick.
    chores: Notify,
    started_ms: u64,
}

/// All under one lock, which also orders the journal's records.
struct Inner {
    state: State,
    /// Both empty until the state is loaded.
    cluster_id: String,
    block_pool: String,
    /// Present while active.
    writer: Option<Writer>,
    sessions: HashMap<NodeIndex, Session>,
}

/// Serves until shutdown, and hands over first if it is the active NameNode.
pub async fn run(daemon: Daemon, settings: NameNodeSettings) -> Result<(), NameNodeError> {
    let options = MasterOptions {
        log: MasterSet::log_of(&settings.namespace),
        journal_nodes: settings.journal_nodes.clone(),
        checkpoints: CheckpointPlace::Folder {
            dir: settings.dir.clone(),
            peers: settings.name_nodes.clone(),
            role: &[Role::NameNode],
        },
        checkpoint_after_bytes: CHECKPOINT_AFTER_BYTES,
    };
    let (master, handle) = Master::open(&daemon, options)?;
    let listener = daemon.listen(settings.rpc_port).await?;
    let state = State::new(Namespace::new(), settings.hdfs.clone(), random(), now().instant);
    let inner = Inner {
        state,
        cluster_id: String::new(),
        block_pool: String::new(),
        writer: None,
        sessions: HashMap::default(),
    };
    let issuer = Issuer::NameNode { namespace: settings.namespace.clone() };
    let guard = Guard::new(&daemon, issuer).map_err(NameNodeError::Security)?;
    let name_node = Arc::new(NameNode {
        guard: guard.clone(),
        welcomed: RwLock::default(),
        backups: Backups::new(&settings.hdfs.backups).map_err(NameNodeError::Backups)?,
        copies: Copies::default(),
        calls: daemon.metrics.calls.clone(),
        comparison: rpc::Unfinished::default(),
        settings,
        master: handle,
        health: daemon.health.clone(),
        inner: RwLock::new(inner),
        progress: Notify::new(),
        chores: Notify::new(),
        started_ms: clock::now_ms(),
    });

    guard.set_homes(name_node.clone());
    let watched = name_node.clone();
    daemon.metrics.watch(move |scrape| watched.report(scrape));
    let services = guard
        .services(master.services())
        .add(BlockManagementServer::new(sessions::Sessions(name_node.clone())), &[Role::DataNode])
        .add(NameNodeAdminServer::from_arc(name_node.clone()), &[Role::Operator]);
    daemon.serve_control(CopyService(name_node.clone()).add_to(services)).await?;
    daemon.serve_http(http::routes(name_node.clone())).await?;
    let handed_over = CancellationToken::new();
    let clients = spawn(rpc::server(&name_node).serve(listener, handed_over.clone()));
    spawn(name_node.clone().keep_house());
    spawn(name_node.clone().keep_backups());
    spawn(name_node.clone().keep_copies());

    master.run(guard.around(name_node)).await?;
    // Only now, so that calls in flight are answered, and later ones are sent on to the new active.
    handed_over.cancel();
    drop(tokio::time::timeout(gate::HOLD / 4, clients).await);
    Ok(())
}

fn now() -> Now {
    Now { ms: clock::now_ms(), instant: clock::Instant::now().into_std() }
}
