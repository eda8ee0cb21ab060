//! TCP. Every connection sends its bytes without waiting for more.

mod halves;
mod os;

use std::{
    io::{self, IoSlice},
    net::SocketAddr,
    pin::Pin,
    task::{Context, Poll},
    time::Duration,
};

use rustix::net::sockopt;
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::TcpSocket,
};

pub use self::halves::{OwnedReadHalf, OwnedWriteHalf};
use self::halves::{Reader, Writer};
#[cfg(feature = "simulation")]
use crate::simulation::{
    self,
    network::{self, Port},
    tcp,
};

/// After a failover all clients connect at once, and one that finds the queue full waits a second.
const BACKLOG: u32 = 4096;
const KEEP_ALIVE_IDLE: Duration = Duration::from_secs(60);

pub struct TcpListener(Listener);

pub struct TcpStream {
    reader: OwnedReadHalf,
    writer: OwnedWriteHalf,
}

enum Listener {
    Real(tokio::net::TcpListener),
    #[cfg(feature = "simulation")]
    Simulated(Port),
}

impl TcpListener {
    pub fn bind(address: SocketAddr) -> io::Result<Self> {
        #[cfg(feature = "simulation")]
        if simulation::is_running() {
            return Ok(Self(Listener::Simulated(Port::open(address.port())?)));
        }
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(BACKLOG).map(Self::from)
    }

    pub fn local_addr(&self) -> io::Result<SocketAddr> {
        match &self.0 {
            Listener::Real(listener) => listener.local_addr(),
            #[cfg(feature = "simulation")]
            Listener::Simulated(port) => Ok(port.address),
        }
    }

    /// Keep-alive probes end the connection if its peer vanishes, as pods do.
    pub async fn accept(&self) -> io::Result<(TcpStream, SocketAddr)> {
        match &self.0 {
            Listener::Real(listener) => {
                let (socket, peer) = listener.accept().await?;
                sockopt::set_socket_keepalive(&socket, true)?;
                sockopt::set_tcp_keepidle(&socket, KEEP_ALIVE_IDLE)?;
                Ok((socket.try_into()?, peer))
            }
            #[cfg(feature = "simulation")]
            Listener::Simulated(port) => {
                let (halves, peer) = port.accept().await;
                Ok((TcpStream::simulated(halves), peer))
            }
        }
    }

    /// For a protocol that is simulated above the level of bytes.
    #[cfg(feature = "simulation")]
    pub fn simulated(&self) -> Option<&Port> {
        match &self.0 {
            Listener::Real(_) => None,
            Listener::Simulated(port) => Some(port),
        }
    }
}

impl From<tokio::net::TcpListener> for TcpListener {
    fn from(listener: tokio::net::TcpListener) -> Self {
        Self(Listener::Real(listener))
    }
}

impl TcpStream {
    /// `address` is `host:port`.
    pub async fn connect(address: &str) -> io::Result<Self> {
        #[cfg(feature = "simulation")]
        if simulation::is_running() {
            return network::dial(address, None, tcp::streams).await.map(Self::simulated);
        }
        tokio::net::TcpStream::connect(address).await?.try_into()
    }

    #[cfg(feature = "simulation")]
    fn simulated((reader, writer): tcp::Halves) -> Self {
        let (reader, writer) = (Reader::Simulated(reader), Writer::Simulated(writer));
        Self { reader: OwnedReadHalf(reader), writer: OwnedWriteHalf(writer) }
    }

    pub fn into_split(self) -> (OwnedReadHalf, OwnedWriteHalf) {
        (self.reader, self.writer)
    }

    /// Waits for bytes, and leaves them to be read.
    pub async fn peek(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.reader.peek(bytes).await
    }
}

impl TryFrom<tokio::net::TcpStream> for TcpStream {
    type Error = io::Error;

    fn try_from(socket: tokio::net::TcpStream) -> io::Result<Self> {
        socket.set_nodelay(true)?;
        let (reader, writer) = socket.into_split();
        let (reader, writer) = (Reader::Real(reader), Writer::Real(writer));
        Ok(Self { reader: OwnedReadHalf(reader), writer: OwnedWriteHalf(writer) })
    }
}

impl AsyncRead for TcpStream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.reader).poll_read(context, buffer)
    }
}

impl AsyncWrite for TcpStream {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.writer).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        slices: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.writer).poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.writer).poll_shutdown(context)
    }
}
