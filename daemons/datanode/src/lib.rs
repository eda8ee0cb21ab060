//! The HDFS DataNode: it stores replicas of blocks, streams them, and obeys the NameNodes.
//!
//! It may use wire, runtime, journal, auth and client, and never another daemon or `kube`.

mod access;
mod os;
mod pace;
mod rpc;
mod scrub;
mod session;
mod store;
mod streams;
#[cfg(test)]
mod tests;

use std::{
    io,
    sync::Arc,
    time::{Duration, Instant},
};

use howdah_client::webhdfs;
use howdah_runtime::{
    Daemon, StartError, control::hdfs::DataNodeAddress, grpc, settings::DataNodeSettings,
    telemetry::Scrape,
};
use howdah_wire::hdfs::client_datanode_protocol;
use tokio::{
    sync::{Semaphore, watch},
    task::JoinSet,
    time::sleep,
};

use self::{
    access::Access,
    store::{Store, blocking},
    streams::Copier,
};

const MEASURE_INTERVAL: Duration = Duration::from_secs(1);
/// An idle disk is tried once in so many measurements.
const MEASURES_PER_PROBE: u64 = 60;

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
    copier: Copier,
    report_wanted: watch::Sender<()>,
    started: Instant,
}

/// Runs until shutdown, or until the last disk has failed.
pub async fn run(daemon: Daemon, settings: DataNodeSettings) -> Result<(), Error> {
    let DataNodeSettings { volumes, transfer_port, rpc_port, name_nodes, namespaces } = settings;
    daemon.health.set_waiting("its disks");
    let namespaces = (namespaces.into_iter())
        .map(|(name, addresses)| (name, addresses.iter().map(ToString::to_string).collect()));
    let access = Arc::new(Access::new(daemon.security.clone()));
    let keys = access.keys.clone();
    let vouch = Box::new(move |namespace: &str, caller| keys.vouch_for(namespace, caller));
    let clients = webhdfs::Clients::new(namespaces.collect(), daemon.security.clone(), vouch);
    daemon.serve_http(webhdfs::data_node_routes(clients)).await?;
    let store = blocking(move || Store::open(&volumes)).await?;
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
    let mut jobs = JoinSet::new();
    jobs.spawn(streams::serve(node.clone(), transfers));
    let server = node.access.rpc_server().with(client_datanode_protocol::PROTOCOL, node.clone());
    jobs.spawn(server.serve(calls, shutdown.clone()));
    jobs.spawn(scrub::run(node.clone()));
    for name_node in name_nodes {
        jobs.spawn(access::join(node.clone(), name_node));
    }
    let outcome = shutdown.run_until_cancelled(watch_disks(&node)).await;
    jobs.shutdown().await;
    Ok(outcome.unwrap_or(Ok(()))?)
}

impl DataNode {
    fn open_streams(&self) -> u32 {
        (streams::MAX_STREAMS - self.streams.available_permits()) as u32
    }

    fn report(&self, scrape: &mut Scrape) {
        let space = self.store.space();
        scrape.gauge("datanode_capacity_bytes", "Its disks, without the reserve", space.capacity);
        scrape.gauge("datanode_used_bytes", "The space that its replicas take", space.used);
        scrape.gauge("datanode_remaining_bytes", "The space left for replicas", space.remaining);
        scrape.gauge("datanode_failed_volumes", "Disks given up", self.store.failed_volumes());
        scrape.gauge("datanode_open_streams", "Connections for blocks", self.open_streams());
    }
}

async fn watch_disks(node: &Arc<DataNode>) -> io::Result<()> {
    for round in 1.. {
        sleep(MEASURE_INTERVAL).await;
        let node = node.clone();
        let check = move || {
            if round % MEASURES_PER_PROBE == 0 {
                node.store.volumes().iter().for_each(|(volume, _)| volume.probe());
            }
            node.store.check_volumes()
        };
        blocking(check).await?;
    }
    Ok(())
}
