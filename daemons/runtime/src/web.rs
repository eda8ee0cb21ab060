//! An HTTP port. It speaks TLS as well, so that logging in needs no port of its own.

use std::{convert::Infallible, net::SocketAddr, time::Duration};

use axum::{Router, extract::ConnectInfo, http::StatusCode, response::IntoResponse};
use howdah_host::{
    net::{TcpListener, TcpStream},
    task,
};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::time::{sleep, timeout};
use tokio_util::either::Either;
use tower::ServiceExt;

use crate::{Daemon, Role};

const GREETING_TIMEOUT: Duration = Duration::from_secs(60);
/// For the whole of a request's head. It also ends idle connections, later than clients' pools do.
const HEAD_TIMEOUT: Duration = Duration::from_secs(120);
/// The first byte of a TLS handshake, with which no HTTP method starts.
const TLS_HANDSHAKE: u8 = 0x16;
/// Kubelets and monitors reach these without TLS, whatever the settings.
const ALWAYS_PLAIN: [&str; 3] = ["/healthz", "/readyz", "/metrics"];

/// In the extensions of a request that came over TLS.
#[derive(Clone, Copy)]
pub struct Encrypted {
    /// That of the caller's certificate, if it showed one.
    pub role: Option<Role>,
}

impl Daemon {
    /// Serves `routes` in the background, until shutdown.
    pub fn serve_web(&self, listener: TcpListener, routes: Router) {
        // This prepares the handlers once, and not for each request.
        let (daemon, routes) = (self.clone(), routes.with_state(()));
        task::spawn(async move {
            while let Some(accepted) = daemon.shutdown.run_until_cancelled(listener.accept()).await
            {
                match accepted {
                    Ok((socket, peer)) => {
                        let connection = daemon.clone().converse(socket, peer, routes.clone());
                        task::spawn(async move {
                            if let Err(error) = connection.await {
                                tracing::debug!(%peer, %error, "an HTTP connection ended");
                            }
                        });
                    }
                    Err(error) => {
                        // Out of descriptors, most likely: trying again at once would spin.
                        tracing::warn!(%error, "cannot accept an HTTP connection");
                        sleep(Duration::from_millis(100)).await;
                    }
                }
            }
        });
    }

    async fn converse(
        self,
        mut socket: TcpStream,
        peer: SocketAddr,
        routes: Router,
    ) -> Result<(), tower::BoxError> {
        let mut first = [0];
        timeout(GREETING_TIMEOUT, socket.peek(&mut first)).await??;
        let (stream, encrypted) = if first == [TLS_HANDSHAKE] {
            let (stream, role) =
                timeout(GREETING_TIMEOUT, self.tls.accept_anyone(socket)).await??;
            (Either::Left(stream), Some(Encrypted { role }))
        } else {
            (Either::Right(socket), None)
        };
        let must_encrypt = self.security.wire_encryption && encrypted.is_none();
        let service = service_fn(move |mut request: http::Request<Incoming>| {
            request.extensions_mut().insert(ConnectInfo(peer));
            encrypted.map(|encrypted| request.extensions_mut().insert(encrypted));
            let routes = routes.clone();
            async move {
                if must_encrypt && !ALWAYS_PLAIN.contains(&request.uri().path()) {
                    let reason = "this cluster encrypts its traffic: use HTTPS, on the same port\n";
                    return Ok::<_, Infallible>((StatusCode::FORBIDDEN, reason).into_response());
                }
                routes.oneshot(request).await
            }
        });
        tokio::pin! {
            let connection = http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(HEAD_TIMEOUT)
                .serve_connection(TokioIo::new(stream), service);
        }
        if let Some(ended) = self.shutdown.run_until_cancelled(&mut connection).await {
            return Ok(ended?);
        }
        connection.as_mut().graceful_shutdown();
        Ok(connection.await?)
    }
}
