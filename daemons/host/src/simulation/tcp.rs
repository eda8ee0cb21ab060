//! A byte stream over a simulated connection. Its buffers never fill, but a write may be partial.

use std::{
    fs::File,
    future::poll_fn,
    io,
    ops::Range,
    os::unix::fs::FileExt,
    task::{Context, Poll, ready},
};

use rand::RngExt;
use tokio::io::ReadBuf;

use super::{End, Receiver, Sender};
use crate::random::rng;

pub type Halves = (ReadHalf, WriteHalf);

pub struct ReadHalf {
    lane: Receiver<Vec<u8>>,
    unread: Vec<u8>,
}

/// `None` after a shutdown.
pub struct WriteHalf(Option<Sender<Vec<u8>>>);

/// The halves of `end`, and those of the other.
pub fn streams(end: End) -> (Halves, Halves) {
    let ((up, from_us), (down, from_them)) = (end.lane(), end.other().lane());
    let halves = |lane, sender| (ReadHalf { lane, unread: Vec::new() }, WriteHalf(Some(sender)));
    (halves(from_them, up), halves(from_us, down))
}

impl ReadHalf {
    pub fn poll_read(&mut self, context: &mut Context, out: &mut ReadBuf) -> Poll<io::Result<()>> {
        ready!(self.poll_fill(context))?;
        let size = self.unread.len().min(out.remaining());
        out.put_slice(self.unread.drain(..size).as_slice());
        Poll::Ready(Ok(()))
    }

    pub async fn peek(&mut self, out: &mut [u8]) -> io::Result<usize> {
        poll_fn(|context| self.poll_fill(context)).await?;
        io::Read::read(&mut &self.unread[..], out)
    }

    /// Takes all that has arrived, and waits if that is nothing.
    fn poll_fill(&mut self, context: &mut Context) -> Poll<io::Result<()>> {
        loop {
            match self.lane.poll_next(context) {
                Poll::Ready(Ok(Some(bytes))) => self.unread.extend(bytes),
                _ if !self.unread.is_empty() => return Poll::Ready(Ok(())),
                Poll::Ready(Ok(None)) => return Poll::Ready(Ok(())),
                Poll::Ready(Err(_)) => {
                    return Poll::Ready(Err(io::ErrorKind::ConnectionReset.into()));
                }
                Poll::Pending => return Poll::Pending,
            }
        }
    }
}

impl WriteHalf {
    pub fn send(&self, mut bytes: &[u8]) -> io::Result<usize> {
        if bytes.len() > 1 && rng().random_ratio(1, 16) {
            bytes = &bytes[..rng().random_range(1..bytes.len())];
        }
        let sent = self.0.as_ref().and_then(|lane| lane.send(bytes.to_vec()).ok());
        sent.map(|()| bytes.len()).ok_or(io::ErrorKind::BrokenPipe.into())
    }

    pub fn send_file(&self, file: &File, part: Range<u64>) -> io::Result<usize> {
        let mut bytes = vec![0; (part.end - part.start) as usize];
        let size = file.read_at(&mut bytes, part.start)?;
        self.send(&bytes[..size])
    }

    pub fn shut_down(&mut self) {
        self.0 = None;
    }
}
