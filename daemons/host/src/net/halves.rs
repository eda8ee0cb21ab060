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

use super::{Either, os};

pub struct OwnedReadHalf(pub(super) Either<tcp::OwnedReadHalf>);

/// Dropping it ends the stream for the peer. Its `try_` methods fail with `WouldBlock` when the
/// socket is full, and otherwise return how many bytes it took.
pub struct OwnedWriteHalf(pub(super) Either<tcp::OwnedWriteHalf>);

impl OwnedReadHalf {
    pub(super) async fn peek(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        match &mut self.0 {
            Either::Real(half) => half.peek(bytes).await,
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
            Either::Real(half) => Pin::new(half).poll_read(context, buffer),
        }
    }
}

impl OwnedWriteHalf {
    pub async fn writable(&self) -> io::Result<()> {
        match &self.0 {
            Either::Real(half) => half.writable().await,
        }
    }

    /// With `more`, the kernel holds the bytes to send them with those that follow.
    pub fn try_send(&self, bytes: &[u8], more: bool) -> io::Result<usize> {
        match &self.0 {
            Either::Real(half) => {
                let socket = half.as_ref();
                socket.try_io(Interest::WRITABLE, || os::send_bytes(socket.as_fd(), bytes, more))
            }
        }
    }

    /// Sends a part of a file without copying it. Zero means that the file ends before `part`.
    pub fn try_send_file(&self, file: &File, part: Range<u64>) -> io::Result<usize> {
        match &self.0 {
            Either::Real(half) => {
                let socket = half.as_ref();
                socket.try_io(Interest::WRITABLE, || os::send_file(socket.as_fd(), file, part))
            }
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
            Either::Real(half) => Pin::new(half).poll_write(context, bytes),
        }
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        slices: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        match &mut self.0 {
            Either::Real(half) => Pin::new(half).poll_write_vectored(context, slices),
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
            Either::Real(half) => Pin::new(half).poll_shutdown(context),
        }
    }
}
