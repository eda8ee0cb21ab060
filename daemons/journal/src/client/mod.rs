//! A master's side of the journal: following a log, standing for election, and writing.

mod campaign;
mod gate;
mod nodes;
mod writer;

use std::time::Duration;

use futures::{StreamExt, stream::FuturesUnordered};
use howdah_runtime::ClusterId;
use tokio::time::sleep;

pub(crate) use self::nodes::{Nodes, within};
pub use self::{
    gate::Gate,
    writer::{Deposed, Writer},
};
use crate::{
    proto::{Batch, LogName},
    protocol::{TxId, majority},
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
        loop {
            let mut answers: FuturesUnordered<_> =
                (0..self.len()).map(|node| self.list_one(node)).collect();
            let mut ids = Vec::new();
            while let Some(answer) = answers.next().await {
                let stamp = answer
                    .ok()
                    .filter(|it| it.voting)
                    .and_then(|it| it.cluster_id?.parse::<ClusterId>().ok());
                let Some(id) = stamp else { continue };
                ids.push(id.clone());
                if ids.iter().filter(|other| **other == id).count() >= majority(self.len()) {
                    return id;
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

    /// What one node has after `after`, committed or not.
    pub async fn read_from(&self, node: usize, after: TxId) -> Option<Batch> {
        (node < self.nodes.len()).then_some(())?;
        self.nodes.read(node, &self.name, after, false).await
    }

    /// Waits for committed records after `after`. They start later if the log was trimmed on every
    /// node that answers. `source` is the node to ask first, and is set to the one that answered.
    pub async fn read_committed(&self, after: TxId, source: &mut usize) -> Batch {
        loop {
            let first = *source;
            let ask = async |node| {
                if node != first {
                    sleep(HEDGE).await;
                }
                (node, self.nodes.read(node, &self.name, after, true).await)
            };
            let mut answers: FuturesUnordered<_> = (0..self.nodes.len()).map(ask).collect();
            let mut later = Vec::new();
            let mut patience = std::pin::pin!(sleep(nodes::CALL_TIMEOUT));
            loop {
                tokio::select! {
                    answer = answers.next() => match answer {
                        Some((node, Some(batch))) if batch.start().id == after => {
                            *source = node;
                            return batch;
                        }
                        Some((_, batch)) => later.extend(batch),
                        None => break,
                    },
                    () = &mut patience => break,
                }
            }
            if let Some(batch) = later.into_iter().min_by_key(|batch| batch.start().id) {
                return batch;
            }
        }
    }

    /// Lets the nodes drop records through `id`. One that does not hear of it drops them next time.
    pub async fn trim(&self, id: TxId) {
        futures::future::join_all(
            (0..self.nodes.len()).map(|node| self.nodes.trim(node, &self.name, id)),
        )
        .await;
    }
}
