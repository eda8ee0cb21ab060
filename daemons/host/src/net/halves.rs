//! The two directions of a connection.

use std::{
    fs::File,
    io::{self, IoSlice},
    ops::Range,
    os::fd::AsFd,
    pin::Pin,
    task::{Context, Poll},
};

use tokio::{
    io::{AsyncRead, AsyncWrite, Interest, ReadBuf},
    net::tcp,
};

use super::os;
#[cfg(feature = "simulation")]
use crate::simulation;

pub struct OwnedReadHalf(pub(super) Reader);

/// Dropping it ends the stream for the peer. Its `try_` methods fail with `WouldBlock` when the
/// socket is full, and otherwise return how many bytes it took.
pub struct OwnedWriteHalf(pub(super) Writer);

pub(super) enum Reader {
    Real(tcp::OwnedReadHalf),
    #[cfg(feature = "simulation")]
    Simulated(simulation::tcp::ReadHalf),
}

pub(super) enum Writer {
    Real(tcp::OwnedWriteHalf),
    #[cfg(feature = "simulation")]
    Simulated(simulation::tcp::WriteHalf),
}

impl OwnedReadHalf {
    pub(super) async fn peek(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        match &mut self.0 {
            Reader::Real(half) => half.peek(bytes).await,
            #[cfg(feature = "simulation")]
            Reader::Simulated(half) => half.peek(bytes).await,
        }
    }
}

impl AsyncRead for OwnedReadHalf {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        match &mut self.0 {
            Reader::Real(half) => Pin::new(half).poll_read(context, buffer),
            #[cfg(feature = "simulation")]
            Reader::Simulated(half) => half.poll_read(context, buffer),
        }
    }
}

impl OwnedWriteHalf {
    pub async fn writable(&self) -> io::Result<()> {
        match &self.0 {
            Writer::Real(half) => half.writable().await,
            #[cfg(feature = "simulation")]
            Writer::Simulated(_) => Ok(()),
        }
    }

    /// With `more`, the kernel holds the bytes to send them with those that follow.
    pub fn try_send(&self, bytes: &[u8], more: bool) -> io::Result<usize> {
        match &self.0 {
            Writer::Real(half) => {
                let socket = half.as_ref();
                socket.try_io(Interest::WRITABLE, || os::send_bytes(socket.as_fd(), bytes, more))
            }
            #[cfg(feature = "simulation")]
            Writer::Simulated(half) => half.send(bytes),
        }
    }

    /// Sends a part of a file without copying it. Zero means that the file ends before `part`.
    pub fn try_send_file(&self, file: &File, part: Range<u64>) -> io::Result<usize> {
        match &self.0 {
            Writer::Real(half) => {
                let socket = half.as_ref();
                socket.try_io(Interest::WRITABLE, || os::send_file(socket.as_fd(), file, part))
            }
            #[cfg(feature = "simulation")]
            Writer::Simulated(half) => half.send_file(file, part),
        }
    }
}

impl AsyncWrite for OwnedWriteHalf {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        match &mut self.0 {
            Writer::Real(half) => Pin::new(half).poll_write(context, bytes),
            #[cfg(feature = "simulation")]
            Writer::Simulated(half) => Poll::Ready(half.send(bytes)),
        }
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        slices: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        match &mut self.0 {
            Writer::Real(half) => Pin::new(half).poll_write_vectored(context, slices),
            #[cfg(feature = "simulation")]
            Writer::Simulated(half) => {
                let bytes: Vec<_> = slices.iter().map(|slice| &slice[..]).collect();
                Poll::Ready(half.send(&bytes.concat()))
            }
        }
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        match &mut self.0 {
            Writer::Real(half) => Pin::new(half).poll_shutdown(context),
            #[cfg(feature = "simulation")]
            Writer::Simulated(half) => {
                half.shut_down();
                Poll::Ready(Ok(()))
            }
        }
    }
}
