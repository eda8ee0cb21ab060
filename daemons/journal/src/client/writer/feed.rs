//! Sends one node its records, and decides when.

use std::{ops::Range, sync::atomic::Ordering, time::Duration};

use futures::{StreamExt, stream::FuturesUnordered};
use howdah_host::clock::Instant;
use howdah_runtime::telemetry::traces;
use tokio::time::{sleep, timeout};

use super::{Link, Shared};
use crate::{
    client::RETRY,
    proto::{AppendReply, AppendRequest, append_reply::Outcome},
    protocol::{Step, TxId},
};

/// With so many clients at work, a batch waits a moment for most of them. A larger one has no need to.
const CROWD: Range<u64> = 4..256;
const GATHER_LIMIT: Duration = Duration::from_millis(1);
/// The spare node is sent its records this often, or after this long with no commit.
const SPARE_PACE: Duration = Duration::from_millis(20);
const SPARE_PATIENCE: Duration = Duration::from_millis(5);

impl Shared {
    /// One request at a time: what arrives meanwhile shares the next sync.
    pub(super) async fn feed(&self, node: usize) {
        let (link, mut stream) = (&self.links[node], None);
        loop {
            self.wait_while_spare(node).await;
            let (step, traced) = {
                let proposer = self.proposer.lock();
                (proposer.step(node), link.traced.lock().take())
            };
            let request = match step {
                Step::Rest => {
                    link.wake.notified().await;
                    continue;
                }
                Step::Send(request) => Ok(request),
                Step::Fetch(after) => self.fetch(node, after).await,
            };
            let address = self.log.nodes.address(node);
            let batch = request.iter().flat_map(|request| &request.batch).next();
            let sent = batch.map(|batch| batch.start().id..batch.end().id).unwrap_or_default();
            let append =
                async { self.log.nodes.append(node, &mut stream, &self.log.name, request?).await };
            let reply = traces::child(traced, || format!("append to {address}"), append).await;
            let was_failing = link.refuses_records.swap(reply.is_err(), Ordering::Relaxed);
            match reply {
                Ok(reply) => {
                    if was_failing {
                        tracing::info!(%address, "a JournalNode takes records again");
                    }
                    link.room.store(reply.room, Ordering::Relaxed);
                    self.on_appended(node, reply);
                    self.gather(link, sent).await;
                }
                Err(status) => {
                    if !was_failing {
                        tracing::warn!(%address, reason = status.message(), "a JournalNode takes no records");
                    }
                    sleep(RETRY * 2).await;
                }
            }
        }
    }

    /// Clients that a commit sets free are soon back. On a fast disk, sending the first to return at
    /// once would spend more on batches than on calls.
    async fn gather(&self, link: &Link, sent: Range<TxId>) {
        let last = || self.proposer.lock().last().0;
        let clients = last().saturating_sub(sent.start.0);
        if !CROWD.contains(&clients) {
            return;
        }
        let wanted = sent.end.0 + clients * 3 / 4;
        link.wanted.store(wanted, Ordering::SeqCst);
        let gathered = async {
            while last() < wanted {
                link.wake.notified().await;
            }
        };
        drop(timeout(GATHER_LIMIT, gathered).await);
        link.wanted.store(0, Ordering::SeqCst);
    }

    /// A node whose answer comes after the commit becomes the spare, until it is needed for one.
    fn on_appended(&self, node: usize, reply: AppendReply) {
        self.update(|proposer| {
            let committed = proposer.committed().0;
            let is_late = matches!(reply.outcome, Some(Outcome::Stored(id)) if id <= committed);
            proposer.on_appended(node, reply, Instant::now());
            self.spare.send_if_modified(|spare| {
                let next = if is_late { Some(node) } else { spare.filter(|&spare| spare != node) };
                std::mem::replace(spare, next) != next
            });
        });
    }

    /// While the others keep committing, the spare takes its records in fewer and larger writes.
    async fn wait_while_spare(&self, node: usize) {
        let (end, mut spare) = (Instant::now() + SPARE_PACE, self.spare.subscribe());
        while Instant::now() < end {
            let before = self.standing.borrow().committed;
            let is_relieved = spare.wait_for(|&spare| spare != Some(node));
            if timeout(SPARE_PATIENCE, is_relieved).await.is_ok()
                || self.standing.borrow().committed == before
            {
                return;
            }
        }
    }

    async fn fetch(&self, node: usize, after: TxId) -> Result<AppendRequest, tonic::Status> {
        let read = |source| self.log.nodes.read(source, &self.log.name, after, false);
        let mut reads: FuturesUnordered<_> =
            (0..self.log.nodes.len()).filter(|&other| other != node).map(read).collect();
        while let Some(batch) = reads.next().await {
            if let Some(request) = batch.and_then(|batch| self.proposer.lock().relay(after, batch))
            {
                return Ok(request);
            }
        }
        Err(tonic::Status::unavailable("no other node gave the records that it lacks"))
    }
}
