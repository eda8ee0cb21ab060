//! The JournalNode daemon.

mod frame;
mod logs;
mod refill;
mod reserve;
mod scrub;
pub(crate) mod segments;
mod service;

use std::{
    io,
    sync::{Arc, atomic::Ordering},
};

use howdah_host::task::blocking;
use howdah_runtime::{
    Daemon, Health, Role, StartError, disk::Folder, grpc::Services, settings::JournalNodeSettings,
};
use tokio::time::sleep;

use self::{logs::Logs, service::Service};
use crate::{
    client::Nodes,
    probe::{ITS_DISK, PROBE_INTERVAL, watched},
    proto::{
        formatting_server::FormattingServer, inventory_server::InventoryServer,
        reading_server::ReadingServer, writing_server::WritingServer,
    },
};

#[derive(Debug, thiserror::Error)]
pub enum NodeError {
    #[error(transparent)]
    Start(#[from] StartError),
    #[error("the journal's disk failed: {0}")]
    Disk(#[from] io::Error),
}

/// Serves until shutdown, or until the disk fails: after a failed sync only a fresh read of the
/// files can tell what they hold.
pub async fn run(daemon: Daemon, settings: JournalNodeSettings) -> Result<(), NodeError> {
    daemon.shutdown.run_until_cancelled(serve(&daemon, settings)).await.unwrap_or(Ok(()))
}

async fn serve(daemon: &Daemon, settings: JournalNodeSettings) -> Result<(), NodeError> {
    use Role::*;
    let JournalNodeSettings { dir, journal_nodes } = settings;
    let peers = journal_nodes.iter().filter(|peer| peer.name != daemon.instance.name);
    let peers = Nodes::new(&daemon.tls, peers.map(|peer| &peer.address));
    daemon.health.set_waiting("its logs to be read");
    daemon.serve_http(Default::default()).await?;
    let folder = blocking(move || Folder::open(&dir)).await?;
    refill::learn_stamp(&folder, &peers, &daemon.health).await?;
    let health = daemon.health.clone();
    let logs = Arc::new(blocking(move || Logs::open(folder, health)).await?);

    let (service, mut failures) = Service::new(logs.clone(), daemon.metrics.calls.clone());
    let reporter = logs.clone();
    daemon.metrics.watch(move |scrape| reporter.report(scrape));
    let services = Services::default()
        .add(WritingServer::new(service.clone()), &[NameNode, ResourceManager])
        .add(ReadingServer::new(service.clone()), &[NameNode, ResourceManager, JournalNode])
        .add(
            InventoryServer::new(service.clone()),
            &[NameNode, ResourceManager, JournalNode, Operator],
        )
        .add(FormattingServer::new(service), &[Operator]);
    daemon.serve_control(services).await?;
    daemon.health.set_ready();

    let keep_whole = async {
        refill::until_voting(&logs, &peers, journal_nodes.len(), &daemon.health).await?;
        scrub::run(&logs, &peers).await
    };
    tokio::select! {
        Some(error) = failures.recv() => Err(error.into()),
        outcome = keep_whole => Ok(outcome?),
        outcome = watch_disk(&logs, &daemon.health) => Ok(outcome?),
    }
}

/// While the disk hangs, the node is not ready and refuses at once what would wait for it. It
/// still renews leases, so that reads go on.
async fn watch_disk(logs: &Arc<Logs>, health: &Health) -> io::Result<()> {
    loop {
        sleep(PROBE_INTERVAL).await;
        let prober = logs.clone();
        let leave_service = || {
            logs.is_hung.store(true, Ordering::Relaxed);
            health.set_waiting(ITS_DISK);
        };
        watched(blocking(move || prober.probe()), leave_service).await?;
        if logs.is_hung.swap(false, Ordering::Relaxed) {
            health.set_ready();
        }
    }
}
