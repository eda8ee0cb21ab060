//! Reading one replica, and what we remember about DataNodes between reads.

use std::{collections::HashMap, io, ops::Range, time::Duration};

use bytes::{Buf, Bytes};
use howdah_host::clock::Instant;
use howdah_wire::{
    hdfs::*,
    transfer::{Checksums, Link, Operation},
};
use parking_lot::Mutex;

use super::namenode::NameNode;

/// Apache's DataNodes hang up after four seconds.
const IDLE_LIMIT: Duration = Duration::from_secs(3);
const MAX_IDLE_LINKS: usize = 64;
const SHUN_FOR: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct DataNodes {
    idle: Mutex<Vec<(String, Link, Instant)>>,
    failed: Mutex<HashMap<String, Instant>>,
}

impl DataNodes {
    /// Starts an operation, on a connection left by an earlier one if there is any.
    pub async fn ask(
        &self,
        name_node: &NameNode,
        address: &str,
        operation: &Operation,
    ) -> io::Result<(Link, BlockOpResponse)> {
        if let Some(mut link) = self.reuse(address)
            && let Ok(response) = link.ask(operation).await
        {
            return Ok((link, response.into_result()?));
        }
        let key = name_node.stream_key().await?;
        let fresh = async {
            let mut link = Link::dial(address, key.as_ref()).await?;
            let response = link.ask(operation).await?;
            io::Result::Ok((link, response))
        };
        let (link, response) = fresh.await.inspect_err(|_| self.note_failure(address))?;
        Ok((link, response.into_result()?))
    }

    pub fn keep(&self, address: String, link: Link) {
        let mut idle = self.idle.lock();
        if idle.len() < MAX_IDLE_LINKS {
            idle.push((address, link, Instant::now()));
        }
    }

    pub fn note_failure(&self, address: &str) {
        let mut failed = self.failed.lock();
        failed.retain(|_, when| when.elapsed() < SHUN_FOR);
        failed.insert(address.to_owned(), Instant::now());
    }

    pub fn failed_lately(&self, address: &str) -> bool {
        self.failed.lock().get(address).is_some_and(|when| when.elapsed() < SHUN_FOR)
    }

    fn reuse(&self, address: &str) -> Option<Link> {
        let mut idle = self.idle.lock();
        idle.retain(|(_, _, since)| since.elapsed() < IDLE_LIMIT);
        let index = idle.iter().rposition(|(to, ..)| to == address)?;
        Some(idle.swap_remove(index).1)
    }
}

pub enum ReadFault {
    Corrupt { offset: u64 },
    Io(io::Error),
}

impl From<io::Error> for ReadFault {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

pub struct BlockReader {
    address: String,
    link: Link,
    checksums: Checksums,
    /// What is still to be returned, within the block.
    wanted: Range<u64>,
    /// Where a chunk failed its checksum, once the sound bytes before it have been returned.
    corrupt_at: Option<u64>,
}

impl BlockReader {
    pub async fn open(
        nodes: &DataNodes,
        name_node: &NameNode,
        address: String,
        header: ClientHeader,
        wanted: Range<u64>,
    ) -> io::Result<Self> {
        let (offset, length) = (wanted.start, wanted.end - wanted.start);
        let read = Operation::Read(OpReadBlock { header, offset, length, send_checksums: true });
        let (link, response) = nodes.ask(name_node, &address, &read).await?;
        let checksums = response.read_start.unwrap_or_default().checksum.try_into()?;
        Ok(Self { address, link, checksums, wanted, corrupt_at: None })
    }

    pub fn is_done(&self) -> bool {
        self.wanted.is_empty()
    }

    /// The next bytes, never none.
    pub async fn next(&mut self, verify: bool) -> Result<Bytes, ReadFault> {
        if let Some(offset) = self.corrupt_at {
            return Err(ReadFault::Corrupt { offset });
        }
        let packet = self.link.inbox.packet().await?;
        if !(packet.offset()..packet.end()).contains(&self.wanted.start) {
            return Err(
                io::Error::other("the DataNode sent other bytes than were asked for").into()
            );
        }
        if verify && let Err(bad) = self.checksums.verify(&packet.data, packet.sums()) {
            let offset = packet.offset() + bad as u64;
            if offset <= self.wanted.start {
                return Err(ReadFault::Corrupt { offset });
            }
            // The chunks before it may be the only sound copy of theirs.
            self.corrupt_at = Some(offset);
        }
        let end = self.corrupt_at.unwrap_or(packet.end()).min(self.wanted.end);
        let skip = self.wanted.start - packet.offset();
        let mut data = packet.data;
        data.advance(skip as usize);
        data.truncate((end - self.wanted.start) as usize);
        self.wanted.start = end;
        Ok(data)
    }

    /// Ends a finished read politely, so that its connection serves another.
    pub async fn finish(mut self, nodes: &DataNodes) {
        let status = ClientReadStatus { status: Status::ChecksumOk.into() };
        if self.link.inbox.packet().await.is_ok_and(|packet| packet.header.last)
            && self.link.send(&status).await.is_ok()
        {
            nodes.keep(self.address, self.link);
        }
    }
}
