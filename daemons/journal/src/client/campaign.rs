//! Standing for election.

use std::{io, time::Duration};

use futures::{StreamExt, stream::FuturesUnordered};
use howdah_host::{clock::Instant, random::random};
use tokio::{
    sync::watch,
    time::{sleep, timeout, timeout_at},
};
use tokio_util::sync::CancellationToken;

use super::{Log, RETRY, Writer};
use crate::{
    proto::{Claim, ProbeReply},
    protocol::{Election, Epoch, Proposer, majority},
};

impl Log {
    /// Waits until the lease is free on a majority, and returns the epoch to stand for. Meanwhile
    /// it keeps `electing` true whenever the writer has gone quiet.
    pub async fn vacancy(&self, electing: &watch::Sender<bool>) -> Epoch {
        let majority = majority(self.nodes.len());
        loop {
            let was_quiet = *electing.borrow();
            let probe = |node| self.nodes.probe(node, &self.name, was_quiet);
            let mut probes: FuturesUnordered<_> = (0..self.nodes.len()).map(probe).collect();
            let mut replies = Vec::new();
            while let Some(reply) = probes.next().await {
                replies.extend(reply);
                let count = |test: fn(&&ProbeReply) -> bool| replies.iter().filter(test).count();
                if count(|reply| reply.quiet).max(count(|reply| !reply.quiet)) >= majority {
                    electing.send_replace(count(|reply| reply.quiet) >= majority);
                }
                if count(|reply| reply.vacant) >= majority {
                    return Epoch(
                        replies.iter().map(|reply| reply.promised).max().unwrap_or(0) + 1,
                    );
                }
                if count(|reply| !reply.vacant) >= majority || *electing.borrow() != was_quiet {
                    break;
                }
            }
            sleep(if replies.len() < majority { RETRY } else { RETRY / 10 }).await;
        }
    }

    /// Returns a writer whose opening record is committed, or `None` if the election is lost.
    /// The promises may take as long as `patience`, and so may that record: the only node with the
    /// end of the log may have gone. What the winner copied meanwhile stays copied.
    pub async fn stand(
        &self,
        epoch: Epoch,
        patience: Duration,
        shutdown: &CancellationToken,
    ) -> io::Result<Option<Writer>> {
        let claim = Claim { epoch: epoch.0, nonce: random() };
        let promises = timeout(patience, self.gather_promises(claim));
        let Some(Ok(Some(proposer))) = shutdown.run_until_cancelled(promises).await else {
            tracing::info!(%epoch, "lost an election: no majority promised");
            self.nodes.release(&self.name, claim).await;
            return Ok(None);
        };
        let writer = Writer::start(self.clone(), proposer)?;
        let opening = timeout(patience, writer.committed(writer.opening()));
        if let Some(Ok(Ok(()))) = shutdown.run_until_cancelled(opening).await {
            return Ok(Some(writer));
        }
        tracing::warn!(%epoch, ?patience, "lost an election: no majority stored its first record");
        writer.resign().await;
        Ok(None)
    }

    /// Promises count only if they come quickly, so nodes with slow disks are asked until they can
    /// answer from memory.
    async fn gather_promises(&self, claim: Claim) -> Option<Proposer> {
        loop {
            let mut election = Election::new(claim, self.nodes.len(), Instant::now());
            let ask = async |node| (node, self.nodes.promise(node, &self.name, claim).await);
            let mut replies: FuturesUnordered<_> = (0..self.nodes.len()).map(ask).collect();
            let mut is_refused = false;
            while let Ok(next) = timeout_at(election.deadline(), replies.next()).await {
                let (node, Ok(reply)) = next? else { continue };
                is_refused |= reply.shape.is_none();
                if let Some(proposer) = election.count(node, reply, Instant::now()) {
                    return Some(proposer);
                }
            }
            // It may be holding the very promise that a rival lacks.
            if is_refused {
                return None;
            }
        }
    }
}
