//! A connection that carries the data transfer protocol.

use std::{io, time::Duration};

use bytes::{Buf, BufMut, BytesMut};
use howdah_host::net::{OwnedReadHalf, OwnedWriteHalf, TcpStream};
use prost::Message;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    time::timeout,
};

use super::{CONNECT_TIMEOUT, Operation, Packet, encryption::Keystream, patience};
use crate::{
    hdfs::{BlockOpResponse, DataEncryptionKey, Status},
    net,
    writable::invalid,
};

const MAX_MESSAGE_BYTES: usize = 256 << 10;
const MIN_READ_BYTES: usize = 16 << 10;
const MAX_READ_BYTES: usize = 1 << 20;

pub struct Link {
    pub inbox: Inbox,
    pub outbox: Outbox,
}

/// The sending half.
pub struct Outbox {
    socket: OwnedWriteHalf,
    pub(super) cipher: Option<Box<Keystream>>,
}

/// The receiving half. Its methods may be cancelled without losing bytes.
pub struct Inbox {
    socket: OwnedReadHalf,
    cipher: Option<Box<Keystream>>,
    buffer: BytesMut,
    /// Grows while reads come back full, so that only busy streams hold large buffers.
    read_bytes: usize,
    /// The longest silence before a read fails.
    pub patience: Duration,
}

impl Link {
    pub fn new(socket: TcpStream) -> Self {
        let (reader, socket) = socket.into_split();
        let inbox = Inbox {
            socket: reader,
            cipher: None,
            buffer: BytesMut::new(),
            read_bytes: MIN_READ_BYTES,
            patience: patience(0),
        };
        Self { inbox, outbox: Outbox { socket, cipher: None } }
    }

    /// With a `key`, the link is encrypted.
    pub async fn dial(address: &str, key: Option<&DataEncryptionKey>) -> io::Result<Self> {
        let mut link = Self::new(net::dial(address, CONNECT_TIMEOUT).await?);
        if let Some(key) = key {
            link.encrypt(key).await?;
        }
        Ok(link)
    }

    pub async fn send(&mut self, message: &impl Message) -> io::Result<()> {
        self.send_bytes(&message.encode_length_delimited_to_vec()[..]).await
    }

    pub async fn send_bytes(&mut self, bytes: impl Buf) -> io::Result<()> {
        timeout(self.inbox.patience, self.outbox.send(bytes)).await?
    }

    /// Asks for an operation, and returns the answer, whatever its status.
    pub async fn ask(&mut self, operation: &Operation) -> io::Result<BlockOpResponse> {
        self.send_bytes(&operation.encode()[..]).await?;
        self.inbox.message().await
    }
}

impl Outbox {
    pub async fn send(&mut self, mut bytes: impl Buf) -> io::Result<()> {
        if !self.is_encrypted() {
            return self.socket.write_all_buf(&mut bytes).await;
        }
        let mut copy = Vec::with_capacity(bytes.remaining());
        copy.put(bytes);
        self.encrypt(&mut copy);
        self.socket.write_all(&copy).await
    }

    pub fn is_encrypted(&self) -> bool {
        self.cipher.is_some()
    }

    /// Whoever writes to [`Self::socket`] must pass each byte through this, once and in order.
    pub fn encrypt(&mut self, bytes: &mut [u8]) {
        if let Some(cipher) = &mut self.cipher {
            cipher.apply(bytes);
        }
    }

    pub fn socket(&self) -> &OwnedWriteHalf {
        &self.socket
    }
}

impl BlockOpResponse {
    pub fn success() -> Self {
        Self { status: Status::Success.into(), ..Self::default() }
    }

    pub fn into_result(self) -> io::Result<Self> {
        if self.status == Status::Success as i32 {
            return Ok(self);
        }
        let status = Status::try_from(self.status).unwrap_or(Status::Error).as_str_name();
        Err(io::Error::other(format!("{status}: {}", self.message())))
    }
}

impl Inbox {
    pub async fn message<M: Message + Default>(&mut self) -> io::Result<M> {
        self.next(split_message).await
    }

    pub async fn packet(&mut self) -> io::Result<Packet> {
        self.next(Packet::split).await
    }

    pub async fn operation(&mut self) -> io::Result<Operation> {
        self.next(Operation::split).await
    }

    /// The next packet, if it has already arrived.
    pub fn buffered_packet(&mut self) -> io::Result<Option<Packet>> {
        Packet::split(&mut self.buffer)
    }

    /// Reads until the peer hangs up. Closing with bytes unread would reset the connection, and the
    /// peer might never see our last words.
    pub async fn drain(&mut self) {
        while self.fill().await.is_ok() {
            self.buffer.clear();
        }
    }

    pub(super) async fn bytes<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        self.next(|input| Ok(input.first_chunk().copied().inspect(|_| input.advance(N)))).await
    }

    /// From the next unread byte on.
    pub(super) fn decrypt_with(&mut self, cipher: Box<Keystream>) {
        self.cipher.insert(cipher).apply(&mut self.buffer);
    }

    async fn next<T>(
        &mut self,
        split: impl Fn(&mut BytesMut) -> io::Result<Option<T>>,
    ) -> io::Result<T> {
        loop {
            match split(&mut self.buffer)? {
                Some(item) => return Ok(item),
                None => self.fill().await?,
            }
        }
    }

    async fn fill(&mut self) -> io::Result<()> {
        if self.buffer.capacity() - self.buffer.len() < self.read_bytes / 4 {
            self.buffer.reserve(self.read_bytes);
        }
        let before = self.buffer.len();
        if timeout(self.patience, self.socket.read_buf(&mut self.buffer)).await?? == 0 {
            return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the peer hung up"));
        }
        if let Some(cipher) = &mut self.cipher {
            cipher.apply(&mut self.buffer[before..]);
        }
        if self.buffer.len() == self.buffer.capacity() {
            self.read_bytes = (self.read_bytes * 4).min(MAX_READ_BYTES);
        }
        Ok(())
    }
}

fn split_message<M: Message + Default>(input: &mut BytesMut) -> io::Result<Option<M>> {
    let Some((message, size)) = peek_message(input)? else { return Ok(None) };
    input.advance(size);
    Ok(Some(message))
}

/// The message at the start of `input`, if it is whole, and how many bytes it took.
pub(super) fn peek_message<M: Message + Default>(input: &[u8]) -> io::Result<Option<(M, usize)>> {
    let too_long = || invalid(format!("a message has {MAX_MESSAGE_BYTES} bytes at most"));
    let Some(last) = input.iter().take(5).position(|&byte| byte < 0x80) else {
        return if input.len() < 5 { Ok(None) } else { Err(too_long()) };
    };
    let length = prost::decode_length_delimiter(&input[..=last])?;
    if length > MAX_MESSAGE_BYTES {
        return Err(too_long());
    }
    let Some(body) = input[last + 1..].get(..length) else { return Ok(None) };
    Ok(Some((M::decode(body)?, last + 1 + length)))
}
