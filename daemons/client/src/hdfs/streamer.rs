//! The task behind a writer: it cuts bytes into blocks, and tells the NameNode about them.

use std::{io, time::Duration};

use bytes::Bytes;
use howdah_host::clock::Instant;
use howdah_wire::{
    exception,
    hdfs::{client_protocol::*, *},
};
use tokio::{
    sync::{mpsc, oneshot},
    time::sleep,
};

use super::{open_file::OpenFile, pipeline::Pipeline};
use crate::Error;

/// 504 default chunks: half of what one of our DataNodes keeps together on disk.
pub const PACKET_BYTES: usize = 504 * 512;

/// How long the NameNode may say that replicas have yet to be reported.
const REPORT_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_NEW_BLOCK_ATTEMPTS: usize = 8;

pub enum Command {
    Write(Bytes),
    Flush { sync: bool, done: oneshot::Sender<()> },
    Close,
}

pub struct Streamer {
    file: OpenFile,
    /// The last block of a file that is appended to, until the first write reopens it.
    unfinished: Option<LocatedBlock>,
    pipeline: Option<Pipeline>,
}

impl Streamer {
    pub fn new(file: OpenFile, unfinished: Option<LocatedBlock>) -> Self {
        Self { file, unfinished, pipeline: None }
    }

    pub async fn run(mut self, mut commands: mpsc::Receiver<Command>) -> Result<(), Error> {
        loop {
            let command = match &mut self.pipeline {
                None => commands.recv().await,
                Some(pipeline) => tokio::select! {
                    biased;
                    command = commands.recv() => command,
                    fault = pipeline.idle(&self.file) => {
                        pipeline.tend(&mut self.file, fault).await?;
                        continue;
                    }
                },
            };
            match command {
                Some(Command::Write(data)) => self.write(data).await?,
                Some(Command::Flush { sync, done }) => {
                    if let Some(pipeline) = &mut self.pipeline {
                        pipeline.flush(&mut self.file, sync).await?;
                    }
                    let _ = done.send(());
                }
                Some(Command::Close) | None => return self.close().await,
            }
        }
    }

    async fn write(&mut self, mut data: Bytes) -> Result<(), Error> {
        let chunk = self.file.checksums().chunk_bytes();
        while !data.is_empty() {
            let mut pipeline = match (self.pipeline.take(), self.unfinished.take()) {
                (Some(pipeline), _) => pipeline,
                (None, Some(block)) => Pipeline::reopen(&mut self.file, block).await?,
                (None, None) => self.new_block().await?,
            };
            // The rest of a partial chunk travels alone.
            let packet = match pipeline.length() as usize % chunk {
                0 => (PACKET_BYTES / chunk).max(1) * chunk,
                partial => chunk - partial,
            };
            let room = self.file.block_size.saturating_sub(pipeline.length());
            let part = data.split_to(data.len().min(packet).min(room as usize));
            pipeline.write(&mut self.file, part).await?;
            if pipeline.length() >= self.file.block_size {
                pipeline.finish(&mut self.file).await?;
            } else {
                self.pipeline = Some(pipeline);
            }
        }
        Ok(())
    }

    async fn new_block(&mut self) -> Result<Pipeline, Error> {
        let mut attempts = 0;
        loop {
            let block = self.add_block().await?;
            let started = Instant::now();
            let fault = match Pipeline::create(&self.file, block.clone()).await {
                Ok(pipeline) => return Ok(pipeline),
                Err(fault) => fault,
            };
            let (file, lost) = (&mut self.file, started.elapsed());
            let abandon = AbandonBlockRequest {
                block: block.block,
                path: file.path(),
                client: file.client(),
                file_id: file.id,
            };
            file.rpc().call(ABANDON_BLOCK, &abandon).await?;
            attempts += 1;
            match block.nodes.into_iter().nth(fault.node) {
                Some(node) if attempts < MAX_NEW_BLOCK_ATTEMPTS => {
                    tracing::warn!(path = file.route.path, %fault, "starting a block elsewhere");
                    file.exclusions.add(node, lost, Instant::now());
                }
                _ => return Err(fault.cause.into()),
            }
        }
    }

    async fn add_block(&mut self) -> Result<LocatedBlock, Error> {
        let file = &mut self.file;
        let request = AddBlockRequest {
            path: file.path(),
            client: file.client(),
            previous: file.last_block.clone(),
            excluded: file.exclusions.at(Instant::now()),
            file_id: file.id,
            ..AddBlockRequest::default()
        };
        let mut wait = Wait::new();
        loop {
            match file.rpc().call(ADD_BLOCK, &request).await {
                Err(error) if error.is(exception::NOT_REPLICATED_YET) && wait.more().await => {}
                response => return Ok(response?.block),
            }
        }
    }

    async fn close(mut self) -> Result<(), Error> {
        let file = &mut self.file;
        if let Some(pipeline) = self.pipeline {
            pipeline.finish(file).await?;
        }
        let request = CompleteRequest {
            path: file.path(),
            client: file.client(),
            last: file.last_block.clone(),
            file_id: file.id,
        };
        let mut wait = Wait::new();
        while !file.rpc().call(COMPLETE, &request).await?.result {
            if !wait.more().await {
                let message = format!("the last block of {} has too few replicas", request.path);
                return Err(io::Error::other(message).into());
            }
        }
        Ok(())
    }
}

struct Wait {
    since: Instant,
}

impl Wait {
    fn new() -> Self {
        Self { since: Instant::now() }
    }

    /// Pauses for longer each time, or returns false when it is time to give up.
    async fn more(&mut self) -> bool {
        sleep(self.since.elapsed().min(Duration::from_secs(1))).await;
        self.since.elapsed() < REPORT_TIMEOUT
    }
}
