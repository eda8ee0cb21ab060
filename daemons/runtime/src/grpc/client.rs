use std::{io, time::Duration};

use hyper_util::rt::TokioIo;
use tokio::{net::TcpStream, time::timeout};
use tonic::{body::Body, transport::Endpoint};
use tower::util::MapRequest;

#[cfg(feature = "rig")]
use super::simulated::Transport;
use super::{
    CONNECTION_WINDOW_BYTES, HANDSHAKE_TIMEOUT, PING_INTERVAL, PING_TIMEOUT, STREAM_WINDOW_BYTES,
};
use crate::{Role, settings::Address, telemetry::traces::Parent, tls::Tls};

/// A Service with no pod behind it may drop packets. Starting again beats TCP's back-off.
pub(super) const DIAL_TIMEOUT: Duration = Duration::from_secs(1);

#[cfg(not(feature = "rig"))]
type Transport = tonic::transport::Channel;
type Request = http::Request<Body>;

/// It passes the current trace on.
pub type Channel = MapRequest<Transport, fn(Request) -> Request>;

/// A channel to the daemon of `role` at `address`. It connects when first used, and again after a
/// failure, resolving the name each time.
pub fn channel(tls: &Tls, role: Role, address: &Address) -> Channel {
    #[cfg(feature = "rig")]
    let transport = Transport::new(address, || over_tls(tls, role, address));
    #[cfg(not(feature = "rig"))]
    let transport = over_tls(tls, role, address);
    Channel::new(transport, |mut request| {
        Parent::current().inspect(|parent| parent.to_headers(request.headers_mut()));
        request
    })
}

fn over_tls(tls: &Tls, role: Role, address: &Address) -> tonic::transport::Channel {
    let (tls, address) = (tls.clone(), address.clone());
    let connector = tower::service_fn(move |_| {
        let (tls, address) = (tls.clone(), address.clone());
        async move {
            let resolved: Vec<_> =
                tokio::net::lookup_host((address.host.as_str(), address.port)).await?.collect();
            let socket = timeout(DIAL_TIMEOUT, TcpStream::connect(&resolved[..])).await??;
            socket.set_nodelay(true)?;
            let stream = timeout(HANDSHAKE_TIMEOUT, tls.connect(socket, role)).await??;
            Ok::<_, io::Error>(TokioIo::new(stream))
        }
    });
    // The connector ignores this address, and does the TLS itself.
    Endpoint::from_static("http://howdah.internal")
        .http2_keep_alive_interval(PING_INTERVAL)
        .keep_alive_timeout(PING_TIMEOUT)
        .initial_stream_window_size(STREAM_WINDOW_BYTES)
        .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
        .connect_with_connector_lazy(connector)
}
