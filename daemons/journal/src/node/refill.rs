//! An emptied or damaged JournalNode copies its peers' logs and promises before it votes.

use std::{collections::BTreeMap, io, path::Path, time::Duration};

use howdah_host::task::block_in_place;
use howdah_runtime::{ClusterId, Health, disk::Folder};
use tokio::time::sleep;

use super::{
    logs::{Logs, is_log_name},
    segments::Segments,
};
use crate::{
    client::Nodes,
    probe::{DAMAGED_STAMP, readable_stamp},
    proto::{Contents, LogName},
    protocol::{Epoch, History, LEASE, Position, Store, peers_to_recover_from},
};

const RETRY: Duration = Duration::from_millis(500);

/// Replaces a damaged stamp with the peers' own. The logs beside it stay as good as they were.
pub(super) async fn learn_stamp(folder: &Folder, peers: &Nodes, health: &Health) -> io::Result<()> {
    while block_in_place(|| readable_stamp(folder))?.is_none()
        && folder.path().join(DAMAGED_STAMP).exists()
    {
        health.set_waiting("a peer to give the cluster's id, as its own stamp is damaged");
        match agreed_id(&voters(peers).await) {
            Some(id) => block_in_place(|| folder.stamp(&id))?,
            None => sleep(RETRY).await,
        }
    }
    Ok(())
}

async fn voters(peers: &Nodes) -> Vec<(usize, Contents)> {
    let answers = peers.list().await.into_iter().enumerate();
    answers.filter_map(|(peer, answer)| Some((peer, answer.ok().filter(|it| it.voting)?))).collect()
}

/// `nodes` counts this one too.
pub(super) async fn until_voting(
    logs: &Logs,
    peers: &Nodes,
    nodes: usize,
    health: &Health,
) -> io::Result<()> {
    // Whatever this node acknowledged before is, by then, either with its peers or no longer counted.
    sleep(LEASE).await;
    while !logs.contents().voting {
        let voters = voters(peers).await;
        if let Some(id) =
            agreed_id(&voters).filter(|_| voters.len() >= peers_to_recover_from(nodes))
            && let Some(draft) = logs.begin_refill(&id)?
        {
            health.set_waiting("its logs to be copied from its peers");
            if copy_logs(peers, &voters, &id, &draft).await? {
                block_in_place(|| logs.finish_refill(&draft))?;
                tracing::info!("copied the logs from peers");
                break;
            }
        }
        sleep(RETRY).await;
    }
    health.set_ready();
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
