//! Standing for election.

use std::{io, time::Duration};

use futures::{StreamExt, stream::FuturesUnordered};
use howdah_host::{clock::Instant, random::random};
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};

use super::{Log, RETRY, Writer};
use crate::{
    proto::{Claim, ProbeReply},
    protocol::{Election, Epoch, Proposer, majority},
};

/// A winner that cannot commit in this time stands again: the only node with the end of the log
/// that it took over may have gone. What it copied meanwhile stays copied.
const OPENING_TIMEOUT: Duration = Duration::from_secs(5);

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
    pub async fn stand(&self, epoch: Epoch) -> io::Result<Option<Writer>> {
        let claim = Claim { epoch: epoch.0, nonce: random() };
        if let Some(proposer) = self.gather_promises(claim).await {
            let writer = Writer::start(self.clone(), proposer)?;
            if let Ok(Ok(())) = timeout(OPENING_TIMEOUT, writer.committed(writer.opening())).await {
                return Ok(Some(writer));
            }
            writer.resign().await;
        } else {
            self.nodes.release(&self.name, claim).await;
        }
        // At random, so that two losers do not split the vote again.
        sleep(RETRY.mul_f64(random())).await;
        Ok(None)
    }

    async fn gather_promises(&self, claim: Claim) -> Option<Proposer> {
        let mut election = Election::new(claim, self.nodes.len(), Instant::now());
        let ask = async |node| (node, self.nodes.promise(node, &self.name, claim).await);
        let mut replies: FuturesUnordered<_> = (0..self.nodes.len()).map(ask).collect();
        while let Some((node, reply)) = replies.next().await {
            if let Some(proposer) = election.count(node, reply.unwrap_or_default(), Instant::now())
            {
                return Some(proposer);
            }
        }
        None
    }
}
