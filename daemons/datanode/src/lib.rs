//! The HDFS DataNode: it stores replicas of blocks, streams them, and obeys the NameNodes.
//!
//! It may use wire, runtime, journal, auth and client, and never another daemon or `kube`.

mod access;
mod checkpoints;
mod disks;
mod orders;
mod os;
mod pace;
mod rebuild;
mod rpc;
mod scrub;
mod session;
mod store;
mod streams;
#[cfg(test)]
mod tests;

use std::{io, sync::Arc, time::Duration};

use howdah_client::webhdfs;
use howdah_host::{clock::Instant, task::inherit};
use howdah_runtime::{
    Daemon, StartError, control::hdfs::DataNodeAddress, grpc, settings::DataNodeSettings,
    telemetry::Scrape,
};
use howdah_wire::hdfs::client_datanode_protocol;
use tokio::{
    sync::{Semaphore, watch},
    task::JoinSet,
    time::timeout,
};
use tokio_util::task::TaskTracker;

use self::{
    access::Access,
    store::{State, Store, blocking},
    streams::Copier,
};

/// How long a DataNode that is stopping gives its disks to sync what is open.
const LAST_SYNC: Duration = Duration::from_secs(10);

/// What a DataNode keeps beyond its replicas. A simulation turns these off, so that they hide no fault.
#[derive(Clone, Copy)]
pub struct Nets {
    /// Replicas that the system discards by its own judgement are kept for a day.
    pub set_aside: bool,
    /// NameNodes may store their checkpoints here.
    pub checkpoint_copies: bool,
}

impl Nets {
    pub const ON: Self = Self { set_aside: true, checkpoint_copies: true };
    pub const OFF: Self = Self { set_aside: false, checkpoint_copies: false };
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Start(#[from] StartError),
    #[error("cannot use the disks: {0}")]
    Disks(#[from] io::Error),
}

struct DataNode {
    daemon: Daemon,
    address: DataNodeAddress,
    store: Store,
    access: Arc<Access>,
    streams: Semaphore,
    /// The clients' writes, which are told before the DataNode stops.
    pipelines: TaskTracker,
    inspections: Semaphore,
    copier: Copier,
    report_wanted: watch::Sender<()>,
    started: Instant,
}

/// Runs until shutdown, or until the last disk has failed.
pub async fn run(daemon: Daemon, settings: DataNodeSettings) -> Result<(), Error> {
    run_with(daemon, settings, Nets::ON).await
}

pub async fn run_with(daemon: Daemon, settings: DataNodeSettings, nets: Nets) -> Result<(), Error> {
    let DataNodeSettings { volumes, transfer_port, rpc_port, name_nodes, namespaces } = settings;
    daemon.health.set_waiting("its disks");
    let namespaces = (namespaces.into_iter())
        .map(|(name, addresses)| (name, addresses.iter().map(ToString::to_string).collect()));
    let access = Arc::new(Access::new(daemon.security.clone()));
    let keys = access.keys.clone();
    let vouch = Box::new(move |namespace: &str, caller| keys.vouch_for(namespace, caller));
    let clients = webhdfs::Clients::new(namespaces.collect(), daemon.security.clone(), vouch);
    daemon.serve_http(webhdfs::data_node_routes(clients)).await?;
    let store = Store::open(volumes, nets.set_aside).await?;
    if let Some(id) = store.cluster_id() {
        daemon.health.set_cluster_id(id);
    }
    daemon.health.set_waiting("a NameNode");
    daemon.serve_control(grpc::Services::default()).await?;
    let (transfers, calls) = (daemon.listen(transfer_port).await?, daemon.listen(rpc_port).await?);

    let node = Arc::new(DataNode {
        address: DataNodeAddress {
            uuid: store.uuid.clone(),
            host: daemon.instance.host.to_string(),
            transfer_port: transfer_port.into(),
            rpc_port: rpc_port.into(),
            http_port: daemon.http_port().into(),
        },
        daemon,
        store,
        streams: Semaphore::new(streams::MAX_STREAMS),
        pipelines: TaskTracker::new(),
        inspections: orders::inspection_slots(),
        copier: Copier::new(access.clone()),
        access,
        report_wanted: watch::Sender::new(()),
        started: Instant::now(),
    });
    let watched = Arc::downgrade(&node);
    node.daemon
        .metrics
        .watch(move |scrape| watched.upgrade().iter().for_each(|it| it.report(scrape)));
    let shutdown = &node.daemon.shutdown;
    let (mut jobs, mut streams, mut disks) = (JoinSet::new(), JoinSet::new(), JoinSet::new());
    streams.spawn(inherit(streams::serve(node.clone(), transfers)));
    let server = node.access.rpc_server().with(client_datanode_protocol::PROTOCOL, node.clone());
    jobs.spawn(inherit(server.serve(calls, shutdown.clone())));
    jobs.spawn(inherit(scrub::run(node.clone())));
    if nets.checkpoint_copies {
        jobs.spawn(inherit(checkpoints::keep(node.clone(), name_nodes.clone())));
    }
    for name_node in name_nodes {
        jobs.spawn(inherit(access::join(node.clone(), name_node)));
    }
    for number in 0..node.store.all_volumes().len() {
        disks.spawn(inherit(disks::watch(node.clone(), number)));
    }
    if let Some(Some(Ok(watched))) = shutdown.run_until_cancelled(disks.join_next()).await {
        watched?;
    }
    // The sessions end first, so that no NameNode sends a client here again.
    jobs.shutdown().await;
    disks.shutdown().await;
    streams.join_all().await;
    let _ = timeout(LAST_SYNC, node.save()).await;
    Ok(())
}

impl DataNode {
    /// Syncs what clients have only flushed, as the machine may be about to restart.
    async fn save(self: &Arc<Self>) {
        for pool in self.store.pools() {
            let open: Vec<_> = (pool.index.lock().after(None))
                .filter(|(_, replica)| replica.state == State::BeingWritten)
                .collect();
            for (id, _) in open {
                pool.sync_acknowledged(id).await;
            }
        }
        for (number, _) in
            self.store.all_volumes().iter().enumerate().filter(|it| it.1.is_in_service())
        {
            let node = self.clone();
            blocking(move || disks::check(&node.store, number, &mut disks::Saved::new(), false))
                .await;
        }
    }

    fn open_streams(&self) -> u32 {
        (streams::MAX_STREAMS - self.streams.available_permits()) as u32
    }

    fn report(&self, scrape: &mut Scrape) {
        let space = self.store.space();
        scrape.gauge("datanode_capacity_bytes", "Its disks, without the reserve", space.capacity);
        scrape.gauge("datanode_used_bytes", "The space that its replicas take", space.used);
        scrape.gauge("datanode_remaining_bytes", "The space left for replicas", space.remaining);
        scrape.gauge(
            "datanode_set_aside_bytes",
            "Discarded replicas that are still kept",
            space.set_aside,
        );
        scrape.gauge(
            "datanode_failed_volumes",
            "Disks that failed or hang",
            self.store.failed_volumes(),
        );
        scrape.gauge("datanode_open_streams", "Connections for blocks", self.open_streams());
    }
}
