//! A master's side of the journal: following a log, standing for election, and writing.

mod campaign;
mod gate;
mod nodes;
mod writer;

use std::time::Duration;

use futures::{StreamExt, stream::FuturesUnordered};
use howdah_runtime::ClusterId;
use tokio::time::{sleep, timeout};

pub(crate) use self::nodes::{Nodes, within};
pub use self::{
    gate::Gate,
    writer::{Deposed, Writer},
};
use crate::{
    proto::{Batch, Contents, LogName},
    protocol::{History, Position, TxId, majority},
};

/// The pause after a node has failed to answer.
const RETRY: Duration = Duration::from_millis(50);
/// How long one node has to answer a read before the others are asked too.
const HEDGE: Duration = Duration::from_millis(30);

/// One named log, on all JournalNodes.
#[derive(Clone)]
pub(crate) struct Log {
    pub nodes: Nodes,
    name: LogName,
}

impl Nodes {
    /// Waits until a majority is formatted.
    pub async fn cluster_id(&self) -> ClusterId {
        self.formatted_majority().await.0
    }

    async fn formatted_majority(&self) -> (ClusterId, Vec<Contents>) {
        loop {
            let mut answers: FuturesUnordered<_> =
                (0..self.len()).map(|node| self.list_one(node)).collect();
            let mut voters = Vec::<Contents>::new();
            while let Some(answer) = answers.next().await {
                let Some(contents) = answer.ok().filter(|it| it.voting) else { continue };
                let stamp = contents.cluster_id.clone();
                voters.push(contents);
                if voters.iter().filter(|it| it.cluster_id == stamp).count() >= majority(self.len())
                    && let Some(id) = stamp.as_ref().and_then(|stamp| stamp.parse().ok())
                {
                    voters.retain(|it| it.cluster_id == stamp);
                    return (id, voters);
                }
            }
            sleep(RETRY).await;
        }
    }
}

impl Log {
    pub fn new(nodes: Nodes, cluster: &ClusterId, name: &str) -> Self {
        Self { nodes, name: LogName { cluster_id: cluster.to_string(), name: name.to_owned() } }
    }

    /// The same log, over new connections that belong to the current runtime.
    pub fn reconnect(&self) -> Self {
        Self { nodes: self.nodes.reconnect(), name: self.name.clone() }
    }

    /// Waits until a majority is formatted, and returns their cluster and where the log ends.
    pub async fn end(&self) -> (ClusterId, Position) {
        let (id, nodes) = self.nodes.formatted_majority().await;
        let logs = nodes.into_iter().flat_map(|node| node.logs);
        let shapes = logs.filter(|log| log.name == self.name.name).filter_map(|log| log.shape);
        (id, shapes.map(|shape| History::from(shape).last()).max().unwrap_or_default())
    }

    /// What one node has after `after`, committed or not.
    pub async fn read_from(&self, node: usize, after: TxId) -> Option<Batch> {
        (node < self.nodes.len()).then_some(())?;
        self.nodes.read(node, &self.name, after, false).await
    }

    /// Waits for committed records after `after`. They start later if the log was trimmed on every
    /// node that answers. `source` is the node to ask first, and is set to the one that answered.
    pub async fn read_committed(&self, after: TxId, source: &mut usize) -> Batch {
        let first = *source;
        // Each node is asked at its own pace, so that a slow disk is neither waited for nor given up on.
        let ask = async |node| {
            if node != first {
                sleep(HEDGE).await;
            }
            loop {
                match self.nodes.read(node, &self.name, after, true).await {
                    Some(batch) => return (node, batch),
                    None => sleep(RETRY).await,
                }
            }
        };
        let mut answers: FuturesUnordered<_> = (0..self.nodes.len()).map(ask).collect();
        let (mut node, mut batch) = answers.next().await.expect("a journal has nodes");
        while batch.start().id != after
            && let Ok(Some(other)) = timeout(nodes::CALL_TIMEOUT, answers.next()).await
        {
            if other.1.start().id < batch.start().id {
                (node, batch) = other;
            }
        }
        *source = node;
        batch
    }

    /// Lets the nodes drop records through a checkpoint's last. Says whether any needs more room.
    pub async fn trim(&self, through: Position) -> bool {
        let trims = (0..self.nodes.len()).map(|node| self.nodes.trim(node, &self.name, through));
        futures::future::join_all(trims).await.into_iter().flatten().any(|reply| reply.is_pressed)
    }
}
