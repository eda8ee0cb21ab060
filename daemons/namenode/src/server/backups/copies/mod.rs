//! Keeps a recent checkpoint on core nodes in different racks, in case every master loses its volume.

mod keepers;
mod service;

use std::{collections::BTreeMap, io, sync::Arc, time::Duration};

use futures::future::join_all;
use howdah_host::clock::{self, Instant};
use howdah_journal::{
    Epoch, Export, TxId, Writer,
    copies::{CheckpointCopy, order::Kind as Order},
};
use howdah_runtime::control::{hdfs::DataNodeStatus, workers::Intent};
use parking_lot::Mutex;
use tokio::time::{sleep, timeout};

use self::keepers::Keepers;
pub(in crate::server) use self::service::CopyService;
use super::name::Name;
use crate::server::{NameNode, admin::data_nodes};

const COPIES: usize = 3;
const TICK: Duration = Duration::from_secs(1);
const LEAST_PAUSE: Duration = Duration::from_secs(5);
/// With no change and no news from a DataNode, the choice of nodes is reviewed this often.
const REVIEW: Duration = Duration::from_secs(30);
/// A node that could not store a copy is chosen last for this long.
const SHUNNED_FOR: Duration = Duration::from_mins(10);
/// A failover fails a round or two, which is no cause for alarm.
const FAILURES_TO_REPORT: u32 = 3;
/// A node that takes a copy more slowly is given up on.
const SLOWEST_BYTES_PER_SECOND: u64 = 2 << 20;

#[derive(Default)]
pub(in crate::server) struct Copies {
    keepers: Keepers,
    /// What DataNodes may fetch.
    offered: Mutex<Option<(CheckpointCopy, Export)>>,
    /// What a DataNode may give back.
    wanted: Mutex<Option<CheckpointCopy>>,
    /// When each node last failed. Locked for a round.
    failed_at: tokio::sync::Mutex<BTreeMap<String, Instant>>,
    /// Why no copy can be stored, or empty.
    pub failure: Mutex<String>,
}

/// A DataNode that could keep a copy.
struct Candidate {
    node: String,
    rack: String,
    held: Option<CheckpointCopy>,
    is_shunned: bool,
    remaining_bytes: u64,
}

impl NameNode {
    pub(in crate::server) async fn keep_copies(self: Arc<Self>) {
        let (mut seen, mut reviewed, mut failures) = (None, Instant::now(), 0);
        loop {
            sleep(TICK).await;
            let last = self.inner.read().leader().map(Writer::last);
            let facts = Some((last, self.copies.keepers.reports()));
            if facts == seen && reviewed.elapsed() < REVIEW {
                continue;
            }
            (seen, reviewed) = (facts, Instant::now());
            self.note_newest_copy();
            let (cost, failure) = match self.refresh_copies().await {
                Ok(cost) => (cost, None),
                Err(error) => (None, Some(error)),
            };
            failures = if failure.is_some() { failures + 1 } else { 0 };
            let failure = failure.map(|it| format!("cannot copy a checkpoint to core nodes: {it}"));
            failure.iter().for_each(|failure| tracing::warn!("{failure}"));
            *self.copies.failure.lock() =
                failure.filter(|_| failures >= FAILURES_TO_REPORT).unwrap_or_default();
            if let Some(cost) = cost {
                self.rest(cost).await;
                seen = None;
            } else if failures > 0 {
                sleep(LEAST_PAUSE.max(reviewed.elapsed() * 2)).await;
                seen = None;
            }
        }
    }

    /// A checkpoint that is written anyway cuts the pause short, as the log cannot be trimmed to it
    /// until it has been copied.
    async fn rest(&self, cost: Duration) {
        let (end, copied) = (Instant::now() + pause_after(cost), self.master.checkpointed());
        self.note_newest_copy();
        sleep(cost * 10).await;
        while Instant::now() < end && self.master.checkpointed() == copied {
            sleep(TICK).await;
        }
    }

    fn note_newest_copy(&self) {
        let Ok(cluster) = self.cluster_id() else { return };
        let held = self.copies.keepers.newest_of(&self.settings.namespace, &cluster);
        if let Some(newest) = held.into_values().flatten().max_by_key(CheckpointCopy::rank) {
            self.master.note_copy(&newest);
        }
    }

    /// Returns how long a copy took, if one was needed.
    async fn refresh_copies(&self) -> io::Result<Option<Duration>> {
        let (mut failed_at, began) = (self.copies.failed_at.lock().await, Instant::now());
        let (gate, epoch, nodes) = {
            let inner = self.inner.read();
            // Until the DataNodes have reported, this may be a master that was rolled back.
            let is_in_doubt = inner.state.is_in_safe_mode() && !inner.state.is_read_only;
            let Some(writer) = inner.leader().filter(|_| !is_in_doubt) else { return Ok(None) };
            (writer.gate(), writer.epoch(), data_nodes(&inner.state))
        };
        let name = Name::new(clock::now_ms(), &self.settings.namespace, self.cluster_id()?);
        failed_at.retain(|_, time| time.elapsed() < SHUNNED_FOR);
        let mut held = self.copies.keepers.newest_of(&name.namespace, &name.cluster);
        if let Some(later) = held.values().flatten().find(|it| it.rank() > (epoch.0, gate.last().0))
        {
            // The masters were rolled back. In a later epoch, nodes keep this copy aside and take ours.
            tracing::warn!(name = later.name, "a core node has a later checkpoint than this state");
            self.master.outbid(Epoch(later.epoch));
            return Ok(None);
        }
        let candidate = |node: DataNodeStatus| {
            Some(Candidate {
                held: held
                    .get(&node.node)
                    .filter(|_| node.live && node.intent() == Intent::Serve)?
                    .clone(),
                is_shunned: failed_at.contains_key(&node.node),
                node: node.node,
                rack: node.rack,
                remaining_bytes: node.remaining_bytes,
            })
        };
        let chosen = choose(nodes.into_iter().filter_map(candidate).collect());
        let last = gate.last();
        let is_current = |it: &&Candidate| it.held.as_ref().is_some_and(|it| TxId(it.id) == last);
        if chosen.iter().all(|it| is_current(&it)) {
            chosen.iter().for_each(|it| drop(held.remove(&it.node)));
            let current = chosen.get(COPIES - 1).and_then(|it| it.held.as_ref());
            for (node, old) in held {
                if let Some((old, current)) = old.zip(current)
                    && old.name != current.name
                    && old.rank() <= current.rank()
                {
                    drop(
                        timeout(
                            TICK,
                            self.copies.keepers.order(&node, Order::Release(current.clone())),
                        )
                        .await,
                    );
                }
            }
            return Ok(None);
        }

        gate.pass().await.map_err(io::Error::other)?;
        let export = self.master.export(last, howdah_auth::without_secrets).await?;
        let ((epoch, id), bytes) = (export.last(), export.bytes());
        let copy = CheckpointCopy { name: name.to_string(), epoch: epoch.0, id: id.0 };
        *self.copies.offered.lock() = Some((copy.clone(), export));
        let limit = Duration::from_secs(20 + bytes / SLOWEST_BYTES_PER_SECOND);
        let store = async |to: &Candidate| {
            let stored = timeout(limit, self.copies.keepers.store(&to.node, &copy)).await;
            (
                to.node.clone(),
                stored.unwrap_or_else(|late| Err(late.into())).map(|()| began.elapsed()),
            )
        };
        let outcomes = join_all(chosen.iter().filter(|it| !is_current(it)).map(store)).await;
        *self.copies.offered.lock() = None;

        let (mut cost, mut failure) = (None, String::new());
        for (node, outcome) in outcomes {
            match outcome {
                Ok(took) => cost = cost.max(Some(took)),
                Err(error) => {
                    failure = format!("{node}: {error}");
                    failed_at.insert(node, Instant::now());
                }
            }
        }
        match cost {
            Some(_) => tracing::debug!(name = copy.name, "copied a checkpoint to core nodes"),
            None if chosen.iter().any(|it| is_current(&it)) => cost = Some(began.elapsed()),
            None => return Err(io::Error::other(failure)),
        }
        // A small image that took long has met a stall, which says nothing of the next time.
        let most = Duration::from_millis(100 + bytes * 1000 / SLOWEST_BYTES_PER_SECOND);
        Ok(cost.map(|cost| cost.min(most)))
    }
}

/// Copies take a fiftieth of a standby's time. Once that would make them five minutes old they take
/// more, and never above a tenth.
fn pause_after(cost: Duration) -> Duration {
    (cost * 50).clamp(LEAST_PAUSE, Duration::from_mins(5)).max(cost * 10)
}

/// Takes nodes from as many racks as there are, and prefers those that have a copy already.
fn choose(mut candidates: Vec<Candidate>) -> Vec<Candidate> {
    let mut chosen = Vec::<Candidate>::new();
    while chosen.len() < COPIES {
        let merit = |it: &Candidate| {
            let has_new_rack = chosen.iter().all(|other| other.rack != it.rack);
            (
                !it.is_shunned,
                has_new_rack,
                it.held.as_ref().map(CheckpointCopy::rank),
                it.remaining_bytes,
            )
        };
        let Some(best) = (0..candidates.len()).max_by_key(|&index| merit(&candidates[index]))
        else {
            break;
        };
        chosen.push(candidates.swap_remove(best));
    }
    chosen
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn copies_go_to_different_racks_and_stay_where_they_are() {
        let pick = |nodes: &[(&str, bool, bool)]| {
            let candidates = nodes.iter().map(|&(node, holds, is_shunned)| Candidate {
                node: node.into(),
                rack: node[..1].into(),
                held: holds.then(CheckpointCopy::default),
                is_shunned,
                remaining_bytes: u64::from(!holds),
            });
            let mut chosen: Vec<_> =
                choose(candidates.collect()).into_iter().map(|it| it.node).collect();
            chosen.sort();
            chosen.join(" ")
        };
        let (a1, a2, b1, b2) =
            (("a1", true, false), ("a2", false, false), ("b1", false, false), ("b2", true, false));
        assert_eq!(pick(&[a1, a2, b1, b2, ("c1", false, false)]), "a1 b2 c1");
        assert_eq!(pick(&[a1, a2, b2, ("c1", true, true)]), "a1 a2 b2");
        assert_eq!(pick(&[a1, ("c1", true, true)]), "a1 c1");
    }

    #[test]
    fn a_large_image_is_copied_less_often() {
        let pauses =
            [10, 1000, 20_000, 60_000].map(|ms| pause_after(Duration::from_millis(ms)).as_secs());
        assert_eq!(pauses, [5, 50, 300, 600]);
    }
}
