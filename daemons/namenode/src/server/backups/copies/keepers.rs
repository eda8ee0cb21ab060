//! What each DataNode says that it holds, and the way to give it an order.

use std::{collections::BTreeMap, io, time::Duration};

use howdah_journal::copies::{CheckpointCopy, Holdings, order::Kind as Order};
use howdah_runtime::ClusterId;
use parking_lot::Mutex;
use tokio::{
    sync::{oneshot, watch},
    time::timeout,
};

use crate::server::backups::name::Name;

/// A DataNode that is between two reports is back within this time.
const BETWEEN_REPORTS: Duration = Duration::from_secs(2);
/// An order is lost if it crosses a new report.
const TRIES: usize = 3;

#[derive(Default)]
pub(super) struct Keepers {
    by_node: Mutex<BTreeMap<String, Keeper>>,
    reports: watch::Sender<u64>,
}

struct Keeper {
    holdings: Holdings,
    /// Answers its report. `None` while it carries out an order.
    answer: Option<oneshot::Sender<Order>>,
}

impl Keeper {
    fn is_listening(&self) -> bool {
        self.answer.as_ref().is_some_and(|answer| !answer.is_closed())
    }
}

impl Keepers {
    pub fn report(&self, holdings: Holdings) -> oneshot::Receiver<Order> {
        let (answer, order) = oneshot::channel();
        self.by_node
            .lock()
            .insert(holdings.node.clone(), Keeper { holdings, answer: Some(answer) });
        self.reports.send_modify(|count| *count += 1);
        order
    }

    /// Rises with each report.
    pub fn reports(&self) -> u64 {
        *self.reports.borrow()
    }

    /// The nodes that are listening, each with its most advanced copy of a namespace.
    pub fn newest_of(
        &self,
        namespace: &str,
        cluster: &ClusterId,
    ) -> BTreeMap<String, Option<CheckpointCopy>> {
        let is_ours = |copy: &&CheckpointCopy| {
            Name::parse(&copy.name)
                .is_some_and(|it| it.namespace == namespace && it.cluster == *cluster)
        };
        let newest = |it: &Keeper| {
            it.holdings.copies.iter().filter(is_ours).max_by_key(|it| it.rank()).cloned()
        };
        let by_node = self.by_node.lock();
        let listening = by_node.iter().filter(|(_, keeper)| keeper.is_listening());
        listening.map(|(node, keeper)| (node.clone(), newest(keeper))).collect()
    }

    pub async fn store(&self, node: &str, copy: &CheckpointCopy) -> io::Result<()> {
        for _ in 0..TRIES {
            if self.order(node, Order::Store(copy.clone())).await?.contains(copy) {
                return Ok(());
            }
        }
        Err(io::Error::other("it did not take the order"))
    }

    /// Returns what the node holds afterwards. If the node dies meanwhile, this waits until it is back.
    pub async fn order(&self, node: &str, order: Order) -> io::Result<Vec<CheckpointCopy>> {
        let mut reports = self.reports.subscribe();
        let send = async {
            loop {
                let answer = self.by_node.lock().get_mut(node).and_then(|it| it.answer.take());
                if answer.is_some_and(|answer| answer.send(order.clone()).is_ok()) {
                    return;
                }
                drop(reports.changed().await);
            }
        };
        timeout(BETWEEN_REPORTS, send)
            .await
            .map_err(|_| io::Error::other("it is not connected"))?;
        loop {
            if let Some(Keeper { holdings, answer: Some(_) }) = self.by_node.lock().get(node) {
                return match holdings.failure.as_str() {
                    "" => Ok(holdings.copies.clone()),
                    failure => Err(io::Error::other(failure)),
                };
            }
            drop(reports.changed().await);
        }
    }
}
