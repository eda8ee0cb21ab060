//! An emptied or damaged JournalNode copies its peers' logs and promises before it votes.

use std::{collections::BTreeMap, io, path::Path, time::Duration};

use howdah_host::task::block_in_place;
use howdah_runtime::{ClusterId, Daemon, settings::Peer};
use tokio::time::sleep;

use super::{
    logs::{Logs, is_log_name},
    segments::Segments,
};
use crate::{
    client::Nodes,
    proto::{Contents, LogName},
    protocol::{Epoch, History, LEASE, Position, Store, peers_to_recover_from},
};

const RETRY: Duration = Duration::from_millis(500);

pub(super) async fn until_voting(logs: &Logs, daemon: &Daemon, all: &[Peer]) -> io::Result<()> {
    // Whatever this node acknowledged before is, by then, either with its peers or no longer counted.
    sleep(LEASE).await;
    let peers =
        all.iter().filter(|peer| peer.name != daemon.instance.name).map(|peer| &peer.address);
    let peers = Nodes::new(&daemon.tls, peers);
    while !logs.contents().voting {
        let answers = peers.list().await.into_iter().enumerate();
        let voters: Vec<_> = answers
            .filter_map(|(peer, answer)| Some((peer, answer.ok().filter(|it| it.voting)?)))
            .collect();
        if let Some(id) =
            agreed_id(&voters).filter(|_| voters.len() >= peers_to_recover_from(all.len()))
            && let Some(draft) = logs.begin_refill(&id)?
        {
            daemon.health.set_waiting("its logs to be copied from its peers");
            if copy_logs(&peers, &voters, &id, &draft).await? {
                block_in_place(|| logs.finish_refill(&draft))?;
                tracing::info!("copied the logs from peers");
                break;
            }
        }
        sleep(RETRY).await;
    }
    daemon.health.set_ready();
    Ok(())
}

fn agreed_id(voters: &[(usize, Contents)]) -> Option<ClusterId> {
    let id = &voters.first()?.1.cluster_id;
    voters
        .iter()
        .all(|(_, contents)| contents.cluster_id == *id)
        .then(|| id.as_ref()?.parse().ok())?
}

/// What must be had of one log: the highest promise, and the most advanced copy.
#[derive(Default)]
struct Wanted {
    promised: Epoch,
    source: usize,
    history: History,
}

/// Returns false if a peer failed or changed meanwhile.
async fn copy_logs(
    peers: &Nodes,
    voters: &[(usize, Contents)],
    id: &ClusterId,
    draft: &Path,
) -> io::Result<bool> {
    let mut logs = BTreeMap::<&str, Wanted>::new();
    for (peer, contents) in voters {
        for summary in contents.logs.iter().filter(|summary| is_log_name(&summary.name)) {
            let wanted = logs.entry(&summary.name).or_default();
            let history = History::from(summary.shape.clone().unwrap_or_default());
            wanted.promised = wanted.promised.max(Epoch(summary.promised));
            if history.last() > wanted.history.last() {
                (wanted.source, wanted.history) = (*peer, history);
            }
        }
    }
    for (name, Wanted { promised, source, history }) in logs {
        let log = LogName { cluster_id: id.to_string(), name: name.to_owned() };
        let (mut segments, ..) = Segments::open(&draft.join(name))?;
        segments.save_promise(promised)?;
        let mut copied = Position::default();
        while copied != history.last() {
            let Some(mut batch) = peers.read(source, &log, copied.id, false).await else {
                return Ok(false);
            };
            batch.keep_through(history.last().id);
            if batch.records.is_empty() || !history.holds(batch.end()) {
                return Ok(false);
            }
            block_in_place(|| segments.write(&batch, batch.start() == copied))?;
            copied = batch.end();
        }
    }
    Ok(true)
}
