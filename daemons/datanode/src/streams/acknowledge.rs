//! What a pipeline's node says upstream: acknowledgements, failures, and that it is about to restart.

use std::io;

use bytes::BytesMut;
use howdah_wire::{
    hdfs::{PipelineAck, Status},
    transfer::{Inbox, Outbox, patience},
};
use prost::Message;
use tokio::{sync::mpsc, time::timeout};
use tokio_util::sync::CancellationToken;

use crate::store::Pool;

/// The sequence number of a message that answers no packet.
const OUT_OF_BAND: i64 = -2;
const ACKS_PER_WRITE: usize = 16;

/// A packet that this node is done with.
pub struct Stored {
    pub sequence: i64,
    pub end: u64,
    pub is_last: bool,
    pub status: Status,
}

pub struct Responder<'a> {
    pub pool: &'a Pool,
    pub id: i64,
    pub generation: u64,
    pub outbox: Outbox,
    pub acks: Option<Inbox>,
    pub stored: mpsc::Receiver<Stored>,
    pub stopping: CancellationToken,
}

impl Responder<'_> {
    /// Returns once the last packet is acknowledged, or a failure has been told.
    pub async fn run(mut self) -> io::Result<()> {
        let (mut out, stopping) = (BytesMut::new(), self.stopping.clone());
        for count in 1.. {
            let (stored, replies) = match stopping.run_until_cancelled(self.next()).await {
                Some(next) => next?,
                None => (None, vec![Status::OobRestart.into()]),
            };
            let sequence = stored.as_ref().map_or(OUT_OF_BAND, |stored| stored.sequence);
            let flags = replies.iter().map(|&reply| reply as u32).collect();
            let ack = PipelineAck { sequence, replies, flags };
            ack.encode_length_delimited(&mut out)?;
            let done = stored.filter(|_| ack.failure().is_none());
            if let Some(stored) = &done {
                self.pool.index.lock().acknowledge(self.id, self.generation, stored.end);
            }
            let goes_on = done.is_some_and(|stored| !stored.is_last);
            if !goes_on || self.stored.is_empty() || count % ACKS_PER_WRITE == 0 {
                timeout(patience(0), self.outbox.send(&mut out)).await??;
            }
            if let Some((node, status)) = ack.failure() {
                return Err(io::Error::other(format!("node {node} from here gave {status:?}")));
            }
            if !goes_on {
                break;
            }
        }
        Ok(())
    }

    /// The next packet, or none for news from downstream, with each node's reply from here on.
    async fn next(&mut self) -> io::Result<(Option<Stored>, Vec<i32>)> {
        let ended = || io::Error::other("the packets have ended");
        let Some(acks) = &mut self.acks else {
            let stored = self.stored.recv().await.ok_or_else(ended)?;
            let replies = vec![stored.status.into()];
            return Ok((Some(stored), replies));
        };
        // The next node is heard even while the writer is idle, so that it learns of a failure at once.
        let (stored, early) = loop {
            tokio::select! {
                biased;
                stored = self.stored.recv() => break (stored, None),
                ack = acks.message::<PipelineAck>() => match ack {
                    Ok(ack) if ack.sequence != OUT_OF_BAND => break (self.stored.recv().await, Some(ack)),
                    Err(error) if error.kind() == io::ErrorKind::TimedOut => {}
                    news => return Ok((None, after_success(news.ok()))),
                },
            }
        };
        let stored = stored.ok_or_else(ended)?;
        if stored.status != Status::Success {
            let replies = vec![stored.status.into()];
            return Ok((Some(stored), replies));
        }
        let ack = match early {
            Some(ack) => Some(ack),
            None => acks.message::<PipelineAck>().await.ok(),
        };
        Ok(match ack {
            Some(ack) if ack.sequence == OUT_OF_BAND => (None, after_success(Some(ack))),
            ack => {
                let replies = after_success(ack.filter(|ack| ack.sequence == stored.sequence));
                (Some(stored), replies)
            }
        })
    }
}

/// This node's success, then the replies from downstream, or a failure of the next node.
fn after_success(downstream: Option<PipelineAck>) -> Vec<i32> {
    let is_sensible = |ack: &PipelineAck| ack.sequence != OUT_OF_BAND || ack.failure().is_some();
    let rest = downstream.filter(is_sensible).map_or(vec![Status::Error.into()], |ack| ack.replies);
    [vec![Status::Success.into()], rest].concat()
}
