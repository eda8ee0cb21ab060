//! Sending one block's packets through a chain of DataNodes, and again when the chain is mended.

use std::{collections::VecDeque, io, time::Duration};

use bytes::Bytes;
use howdah_host::clock::Instant;
use howdah_wire::{
    hdfs::{client_protocol::*, op_write_block::Stage, *},
    transfer::{HEARTBEAT, Link, Packet, PipelineFault},
};
use tokio::time::timeout_at;

use super::{membership::Membership, open_file::OpenFile};
use crate::Error;

/// So few that their acknowledgements fit the socket's buffer while we are busy sending.
const MAX_UNACKED_PACKETS: usize = 32;
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(20);

pub struct Pipeline {
    members: Membership,
    link: Link,
    sent: u64,
    next_sequence: i64,
    unacked: VecDeque<Packet>,
    /// Whether the NameNode has been asked to remember this block.
    persisted: bool,
}

impl Pipeline {
    pub async fn create(file: &OpenFile, block: LocatedBlock) -> Result<Self, PipelineFault> {
        let members = Membership::new(block);
        let link = members.connect(file, Stage::Create, 0, 0).await?;
        Ok(Self::new(members, link))
    }

    pub async fn reopen(file: &mut OpenFile, block: LocatedBlock) -> Result<Self, Error> {
        let (length, mut members) = (block.block.length, Membership::new(block));
        let link = members.restamp(file, Stage::Append, length).await?;
        let mut pipeline = Self::new(members, link);
        pipeline.grow(file).await?;
        Ok(pipeline)
    }

    fn new(members: Membership, link: Link) -> Self {
        let sent = members.block.block.length;
        Self { members, link, sent, next_sequence: 0, unacked: VecDeque::new(), persisted: false }
    }

    pub fn length(&self) -> u64 {
        self.sent
    }

    pub async fn write(&mut self, file: &mut OpenFile, data: Bytes) -> Result<(), Error> {
        self.send(file, PacketHeader::default(), data, MAX_UNACKED_PACKETS).await
    }

    pub async fn flush(&mut self, file: &mut OpenFile, sync: bool) -> Result<(), Error> {
        let header = PacketHeader { sync: Some(sync), ..PacketHeader::default() };
        self.send(file, header, Bytes::new(), 0).await?;
        if !self.persisted {
            let (path, client) = (file.path(), file.client());
            let request = FsyncRequest { path, client, last_block_length: -1, file_id: file.id };
            file.rpc().call(FSYNC, &request).await?;
            self.persisted = true;
        }
        Ok(())
    }

    pub async fn finish(mut self, file: &mut OpenFile) -> Result<(), Error> {
        // Our DataNodes sync anyway. This asks Apache's to.
        let header = PacketHeader { last: true, sync: Some(true), ..PacketHeader::default() };
        self.send(file, header, Bytes::new(), 0).await?;
        file.last_block = Some(self.members.block.block);
        Ok(())
    }

    /// Listens while there is nothing to send, until a node fails or it is time for [`Self::tend`].
    /// It may be cancelled.
    pub async fn idle(&mut self, file: &OpenFile) -> Option<PipelineFault> {
        let heartbeat = Instant::now() + HEARTBEAT_INTERVAL;
        let due = self.members.next_growth(file).map_or(heartbeat, |growth| growth.min(heartbeat));
        loop {
            if let Err(fault) = timeout_at(due, self.receive_ack()).await.ok()? {
                return Some(fault);
            }
        }
    }

    /// Does what [`Self::idle`] returned for.
    pub async fn tend(
        &mut self,
        file: &mut OpenFile,
        fault: Option<PipelineFault>,
    ) -> Result<(), Error> {
        if let Some(fault) = fault {
            self.mend(file, fault, Duration::ZERO).await?;
            self.deliver(file, 0, 0).await?;
        }
        let header = PacketHeader { sequence: HEARTBEAT, ..PacketHeader::default() };
        self.send(file, header, Bytes::new(), 0).await
    }

    /// Sends a packet, and waits until no more than `window` are unacknowledged.
    async fn send(
        &mut self,
        file: &mut OpenFile,
        mut header: PacketHeader,
        data: Bytes,
        window: usize,
    ) -> Result<(), Error> {
        // A block that is about to end gets its other replicas from the NameNode.
        if !header.last && self.members.next_growth(file).is_some_and(|due| due <= Instant::now()) {
            self.deliver(file, self.unacked.len(), 0).await?;
            self.grow(file).await?;
        }
        if header.sequence != HEARTBEAT {
            (header.offset, header.sequence) = (self.sent as i64, self.next_sequence);
            self.next_sequence += 1;
        }
        self.sent += data.len() as u64;
        self.unacked.push_back(Packet::new(header, file.checksums(), data));
        self.deliver(file, self.unacked.len() - 1, window).await
    }

    /// Sends the unacknowledged packets from number `unsent` on, and all of them after a fault.
    async fn deliver(
        &mut self,
        file: &mut OpenFile,
        mut unsent: usize,
        window: usize,
    ) -> Result<(), Error> {
        loop {
            let started = Instant::now();
            let Err(fault) = self.exchange(unsent, window).await else { return Ok(()) };
            self.mend(file, fault, started.elapsed()).await?;
            unsent = 0;
        }
    }

    async fn mend(
        &mut self,
        file: &mut OpenFile,
        fault: PipelineFault,
        lost: Duration,
    ) -> Result<(), Error> {
        self.members.blame(file, fault, lost).await?;
        let is_ending = self.unacked.back().is_some_and(|packet| packet.header.last);
        if is_ending && self.members.block.block.length == self.sent {
            self.link = self.members.restamp(file, Stage::CloseRecovery, self.sent).await?;
            self.unacked.clear();
            return Ok(());
        }
        // The survivors go first, so that a replacement is copied from a node that is known to work.
        self.link = self.members.restamp(file, Stage::StreamingRecovery, self.sent).await?;
        self.grow(file).await
    }

    /// No packet may be on its way.
    async fn grow(&mut self, file: &mut OpenFile) -> Result<(), Error> {
        if self.members.grow(file).await {
            self.link = self.members.restamp(file, Stage::StreamingRecovery, self.sent).await?;
        }
        Ok(())
    }

    async fn exchange(&mut self, unsent: usize, mut window: usize) -> Result<(), PipelineFault> {
        let mut broken = Ok(());
        for packet in self.unacked.range(unsent..) {
            broken = self.link.send_bytes(packet.as_buf()).await;
            if broken.is_err() {
                // An acknowledgement may yet say whose fault it is.
                self.link.inbox.patience = Duration::from_secs(1);
                window = 0;
                break;
            }
        }
        while self.unacked.len() > window {
            self.receive_ack().await?;
        }
        broken.map_err(|cause| PipelineFault { node: 0, cause })
    }

    async fn receive_ack(&mut self) -> Result<(), PipelineFault> {
        let first = |cause| PipelineFault { node: 0, cause };
        let ack: PipelineAck = self.link.inbox.message().await.map_err(first)?;
        if let Some((node, status)) = ack.failure() {
            let cause = match status {
                // This notice answers no packet, and may come at any time.
                Status::OobRestart => io::Error::other("a DataNode is restarting"),
                _ => io::Error::new(
                    io::ErrorKind::InvalidInput,
                    format!("a DataNode answered {}", status.as_str_name()),
                ),
            };
            return Err(PipelineFault { node, cause });
        }
        let packet = self.unacked.pop_front_if(|packet| packet.header.sequence == ack.sequence);
        let packet = packet.ok_or_else(|| first(io::Error::other("an ack is out of order")))?;
        self.members.acknowledge(packet.end());
        Ok(())
    }
}
