//! How connections are made and accepted.

use std::{io, net::SocketAddr, sync::OnceLock, time::Duration};

use futures::future::BoxFuture;
pub use howdah_host::net::{OwnedReadHalf, OwnedWriteHalf, TcpListener, TcpStream};
use tokio::time::{sleep, timeout};

type Tunnel = Box<dyn Fn(String) -> BoxFuture<'static, io::Result<TcpStream>> + Send + Sync>;

static TUNNEL: OnceLock<Tunnel> = OnceLock::new();

/// For a command outside the cluster's network: from now on, [`dial`] hands each `host:port` to
/// `tunnel`. Only the first call counts.
pub fn dial_through<F>(tunnel: impl Fn(String) -> F + Send + Sync + 'static)
where
    F: Future<Output = io::Result<TcpStream>> + Send + 'static,
{
    TUNNEL.get_or_init(|| Box::new(move |address| Box::pin(tunnel(address))));
}

/// Makes every connection of a client, resolving the name each time. A tunnel sets its own limit.
pub async fn dial(address: &str, limit: Duration) -> io::Result<TcpStream> {
    match TUNNEL.get() {
        Some(tunnel) => tunnel(address.to_owned()).await,
        None => timeout(limit, TcpStream::connect(address)).await?,
    }
}

/// Joins a host and a port, with brackets around an IPv6 address.
pub fn address(host: &str, port: impl Into<u32>) -> String {
    let port = port.into();
    if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
}

/// The next connection. A failure to accept one is logged, and waited out.
pub async fn accept(listener: &TcpListener) -> (TcpStream, SocketAddr) {
    loop {
        match listener.accept().await {
            Ok(connection) => return connection,
            Err(error) => {
                // Out of descriptors, most likely: trying again at once would spin.
                tracing::warn!(%error, "cannot accept a connection");
                sleep(Duration::from_millis(100)).await;
            }
        }
    }
}
