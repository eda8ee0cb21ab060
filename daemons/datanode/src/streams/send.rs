//! Serving a read. The client verifies the checksums, so large runs go from file to socket uncopied.

use std::{io, ops::Range, sync::Arc, time::Duration};

use howdah_auth::BlockKeys;
use howdah_wire::{
    hdfs::*,
    transfer::{Link, Outbox},
};
use prost::Message;
use tokio::time::timeout;

use super::refusal;
use crate::store::{Pool, Replica, ReplicaFile, Store, blocking};

/// Clients stop reading while they work on what they have.
const STALL_TIMEOUT: Duration = Duration::from_secs(8 * 60);
/// Below this, one write of everything beats a write and a `sendfile`.
const COPY_BELOW_BYTES: u64 = 16 << 10;

/// Returns the link if it can carry another operation.
pub async fn send(store: &Store, mut link: Link, request: OpReadBlock) -> io::Result<Link> {
    let pool = store.pool(&request.header.base.block.pool);
    if let Ok(pool) = &pool {
        let end = request.offset.saturating_add(request.length);
        pool.await_length(request.header.base.block.id as i64, end).await;
    }
    let started;
    (link, started) = blocking(move || {
        let started = pool.and_then(|pool| Sender::open(pool, &request)).map(|mut sender| {
            let sent = sender.pump(&mut link.outbox);
            (sender, sent)
        });
        (link, started)
    })
    .await;
    let (mut sender, mut sent) = match started {
        Ok(started) => started,
        Err(error) => return link.send(&refusal(&error)).await.and(Err(error)),
    };
    // No thread waits on a slow reader.
    while sent.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock) {
        timeout(STALL_TIMEOUT, link.outbox.socket().writable()).await??;
        (sent, sender, link) =
            blocking(move || (sender.pump(&mut link.outbox), sender, link)).await;
    }
    sent?;
    drop(sender);
    link.inbox.patience = STALL_TIMEOUT;
    link.inbox.message::<ClientReadStatus>().await?;
    Ok(link)
}

struct Sender {
    pool: Arc<Pool>,
    replica: Replica,
    file: ReplicaFile,
    /// The part of the block that no packet holds yet.
    left: Range<u64>,
    sequence: i64,
    ended: bool,
    /// Goes out first, from `buffer_sent` on.
    buffer: Vec<u8>,
    buffer_sent: usize,
    /// How much of it has been encrypted, where the link is.
    buffer_ready: usize,
    /// Then this part of the file.
    body: Range<u64>,
}

impl Sender {
    fn open(pool: Arc<Pool>, request: &OpReadBlock) -> io::Result<Self> {
        let block = &request.header.base.block;
        let end = request.offset.saturating_add(request.length);
        let (replica, mut file) = pool.read(block.id as i64, block.generation, end)?;
        let start = file.chunk_start(request.offset);
        let mut left = start..end.next_multiple_of(file.chunk_bytes()).min(replica.length);
        // Whole chunks are sent, but not the part of one that is later than the reader's snapshot.
        let readable = BlockKeys::readable_bytes(&request.header.base.token);
        if readable < left.end {
            (file.end, left.end) = (file.mark_at(readable)?, readable);
        }
        let read_start = Some(ReadStart { checksum: file.checksums().into(), offset: start });
        let response = BlockOpResponse { read_start, ..BlockOpResponse::success() };
        let buffer = response.encode_length_delimited_to_vec();
        Ok(Self {
            pool,
            replica,
            file,
            left,
            sequence: 0,
            ended: false,
            buffer,
            buffer_sent: 0,
            buffer_ready: 0,
            body: 0..0,
        })
    }

    /// Sends until all is sent, or fails with `WouldBlock` when the socket is full.
    fn pump(&mut self, outbox: &mut Outbox) -> io::Result<()> {
        loop {
            while self.body.is_empty()
                && !self.ended
                && self.buffer.len() < COPY_BELOW_BYTES as usize * 2
            {
                let must_copy = outbox.is_encrypted();
                self.add_packet(must_copy).inspect_err(|error| self.suspect(error))?;
            }
            outbox.encrypt(&mut self.buffer[self.buffer_ready..]);
            self.buffer_ready = self.buffer.len();
            let socket = outbox.socket();
            while let unsent @ [_, ..] = &self.buffer[self.buffer_sent..] {
                self.buffer_sent += socket.try_send(unsent, !self.ended)?;
            }
            self.buffer.clear();
            (self.buffer_sent, self.buffer_ready) = (0, 0);
            while !self.body.is_empty() {
                match socket.try_send_file(&self.file.file, self.body.clone())? {
                    0 => {
                        let error = io::ErrorKind::UnexpectedEof.into();
                        self.suspect(&error);
                        return Err(error);
                    }
                    sent => self.body.start += sent as u64,
                }
            }
            if self.ended {
                return Ok(());
            }
        }
    }

    fn add_packet(&mut self, must_copy: bool) -> io::Result<()> {
        let run = self.file.run(self.left.clone());
        let size = run.end - run.start;
        self.ended = size == 0;
        let header = PacketHeader {
            offset: run.start as i64,
            sequence: self.sequence,
            last: self.ended,
            data_length: size as i32,
            sync: None,
        };
        self.buffer.extend(header.start_packet(self.file.checksums().size_for(size as usize)));
        (self.left.start, self.sequence) = (run.end, self.sequence + 1);
        if self.ended {
            return Ok(());
        }
        self.file.read_sums(&run, &mut self.buffer)?;
        if must_copy || size < COPY_BELOW_BYTES {
            return self.file.read_data(&run, &mut self.buffer);
        }
        let position = self.file.position(run.start);
        self.body = position..position + size;
        Ok(())
    }

    fn suspect(&self, error: &io::Error) {
        self.pool.suspect(self.file.header.id, &self.replica, error);
    }
}
