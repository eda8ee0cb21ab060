//! Creating and appending to files.

use std::io;

use bytes::{Bytes, BytesMut};
use howdah_host::task::spawn;
use howdah_wire::{
    RemoteError, exception,
    hdfs::{client_protocol::*, *},
};
use tokio::{
    io::{AsyncRead, AsyncReadExt},
    sync::{mpsc, oneshot},
    task::JoinHandle,
};

use super::{
    Hdfs, not_found,
    open_file::OpenFile,
    streamer::{Command, PACKET_BYTES, Streamer},
};
use crate::Error;

#[derive(Clone, Debug)]
pub struct CreateOptions {
    pub overwrite: bool,
    pub create_parent: bool,
    pub mode: u32,
    /// `None` takes the client's setting.
    pub umask: Option<u32>,
    /// `None` takes the client's setting, or else the NameNode's.
    pub replication: Option<u32>,
    pub block_size_bytes: Option<u64>,
}

impl Default for CreateOptions {
    fn default() -> Self {
        Self {
            overwrite: false,
            create_parent: true,
            mode: 0o666,
            umask: None,
            replication: None,
            block_size_bytes: None,
        }
    }
}

impl CreateOptions {
    pub fn overwriting() -> Self {
        Self { overwrite: true, ..Self::default() }
    }
}

impl Hdfs {
    pub async fn create(&self, path: &str, options: CreateOptions) -> Result<FileWriter, Error> {
        let (route, settings) = (self.route(path)?, &self.0.settings);
        let block_size = match options.block_size_bytes.or(settings.block_size_bytes) {
            Some(size) => size,
            None => route.name_node.defaults().await?.block_size,
        };
        let replication = match options.replication.or(settings.replication) {
            Some(replication) => replication,
            None => route.name_node.defaults().await?.replication,
        };
        let chunk = settings.checksums.chunk_bytes() as u64;
        if block_size == 0 || block_size % chunk != 0 {
            let message = format!("the block size, {block_size}, must be a multiple of {chunk}");
            return Err(RemoteError::new(exception::HADOOP_ILLEGAL_ARGUMENT, message).into());
        }
        let request = CreateRequest {
            path: route.path.clone(),
            masked: (options.mode & !options.umask.unwrap_or(settings.umask)).into(),
            unmasked: Some(options.mode.into()),
            client: route.name_node.client_name.clone(),
            flags: create_flag::CREATE | if options.overwrite { create_flag::OVERWRITE } else { 0 },
            create_parent: options.create_parent,
            replication,
            block_size,
            ..CreateRequest::default()
        };
        let status = route.name_node.rpc.call(CREATE, &request).await?.status;
        let status = status.ok_or_else(|| not_found(path))?;
        Ok(FileWriter::start(OpenFile::new(self.clone(), route, &status), None))
    }

    /// With `new_block`, writing does not fill up the file's last block.
    pub async fn append(&self, path: &str, new_block: bool) -> Result<FileWriter, Error> {
        let route = self.route(path)?;
        let request = AppendRequest {
            path: route.path.clone(),
            client: route.name_node.client_name.clone(),
            flags: Some(create_flag::APPEND | if new_block { create_flag::NEW_BLOCK } else { 0 }),
        };
        let AppendResponse { last_block, status } =
            route.name_node.rpc.call(APPEND, &request).await?;
        let mut file = OpenFile::new(self.clone(), route, &status.ok_or_else(|| not_found(path))?);
        file.last_block = last_block.as_ref().map(|last| last.block.clone());
        Ok(FileWriter::start(file, last_block.filter(|_| !new_block)))
    }

    /// Makes or replaces a small file.
    pub async fn write(&self, path: &str, content: &[u8]) -> Result<(), Error> {
        let mut writer = self.create(path, CreateOptions::overwriting()).await?;
        writer.write(content).await?;
        writer.close().await
    }
}

/// An open file. Only [`Self::close`] tells that all of it is stored: a writer that is dropped
/// closes its file with some of the bytes, in the background.
pub struct FileWriter {
    buffer: BytesMut,
    commands: mpsc::Sender<Command>,
    streamer: Option<JoinHandle<Result<(), Error>>>,
}

impl FileWriter {
    fn start(file: OpenFile, unfinished: Option<LocatedBlock>) -> Self {
        let (commands, queue) = mpsc::channel(4);
        let streamer = Some(spawn(Streamer::new(file, unfinished).run(queue)));
        Self { buffer: BytesMut::new(), commands, streamer }
    }

    pub async fn write(&mut self, mut data: &[u8]) -> Result<(), Error> {
        while !data.is_empty() {
            let part;
            (part, data) = data.split_at(data.len().min(PACKET_BYTES - self.buffer.len()));
            self.buffer.extend_from_slice(part);
            if self.buffer.len() == PACKET_BYTES {
                self.send_buffer().await?;
            }
        }
        Ok(())
    }

    /// Like [`Self::write`], but copies nothing if `data` is large.
    pub async fn write_bytes(&mut self, data: Bytes) -> Result<(), Error> {
        if data.len() < PACKET_BYTES {
            return self.write(&data).await;
        }
        self.send_buffer().await?;
        self.send(Command::Write(data)).await
    }

    /// Writes all of `source`, and returns its length.
    pub async fn copy_from(&mut self, source: &mut (impl AsyncRead + Unpin)) -> Result<u64, Error> {
        let mut total = 0;
        loop {
            let room = PACKET_BYTES - self.buffer.len();
            self.buffer.reserve(room);
            match source.take(room as u64).read_buf(&mut self.buffer).await? {
                0 => return Ok(total),
                read => total += read as u64,
            }
            if self.buffer.len() == PACKET_BYTES {
                self.send_buffer().await?;
            }
        }
    }

    /// Returns once new readers can see all that was written.
    pub async fn hflush(&mut self) -> Result<(), Error> {
        self.flush(false).await
    }

    /// Returns once all that was written is on the DataNodes' disks.
    pub async fn hsync(&mut self) -> Result<(), Error> {
        self.flush(true).await
    }

    pub async fn close(mut self) -> Result<(), Error> {
        self.send_buffer().await?;
        self.send(Command::Close).await?;
        self.outcome().await
    }

    async fn flush(&mut self, sync: bool) -> Result<(), Error> {
        self.send_buffer().await?;
        let (done, flushed) = oneshot::channel();
        self.send(Command::Flush { sync, done }).await?;
        match flushed.await {
            Ok(()) => Ok(()),
            Err(_) => self.outcome().await,
        }
    }

    async fn send_buffer(&mut self) -> Result<(), Error> {
        if self.buffer.is_empty() {
            return Ok(());
        }
        let data = self.buffer.split().freeze();
        self.send(Command::Write(data)).await
    }

    async fn send(&mut self, command: Command) -> Result<(), Error> {
        match self.commands.send(command).await {
            Ok(()) => Ok(()),
            Err(_) => self.outcome().await,
        }
    }

    async fn outcome(&mut self) -> Result<(), Error> {
        let streamer = self.streamer.take().ok_or(io::Error::other("an earlier write failed"))?;
        streamer.await.map_err(io::Error::other)?
    }
}
