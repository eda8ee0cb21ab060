use std::{collections::HashMap, convert::Infallible, sync::Arc, time::Duration};

use axum::response::IntoResponse;
use howdah_host::net::{TcpListener, TcpStream};
use hyper::{body::Incoming, server::conn::http2};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::time::{sleep, timeout};
use tonic::{Status, body::Body, server::NamedService, service::Routes};
use tower::{Service, ServiceExt};

use super::{
    CONNECTION_WINDOW_BYTES, HANDSHAKE_TIMEOUT, PING_INTERVAL, PING_TIMEOUT, STREAM_WINDOW_BYTES,
};
use crate::{
    Role,
    telemetry::traces::{self, Parent},
    tls::Tls,
};

/// The services of one control port. A handler finds its caller's [`Role`] in the request's extensions.
#[derive(Default)]
pub struct Services {
    routes: Routes,
    callers: HashMap<&'static str, &'static [Role]>,
}

impl Services {
    /// Adds a service that only `callers` may use.
    pub fn add<S>(mut self, service: S, callers: &'static [Role]) -> Self
    where
        S: Service<http::Request<Body>, Error = Infallible>
            + NamedService
            + Clone
            + Send
            + Sync
            + 'static,
        S::Response: IntoResponse,
        S::Future: Send + 'static,
    {
        self.routes = self.routes.add_service(service);
        self.callers.insert(S::NAME, callers);
        self
    }

    /// Serves until dropped, which also closes the connections.
    pub async fn serve(self, listener: TcpListener, tls: Tls) {
        let services = Arc::new(Self { routes: self.routes.prepare(), ..self });
        #[cfg(feature = "rig")]
        if let Some(port) = listener.simulated() {
            return super::simulated::serve(services, port).await;
        }
        let mut connections = tokio::task::JoinSet::new();
        loop {
            while connections.try_join_next().is_some() {}
            match listener.accept().await {
                Ok((socket, peer)) => {
                    let connection = services.clone().serve_connection(socket, tls.clone());
                    connections.spawn(async move {
                        if let Err(error) = connection.await {
                            tracing::debug!(%peer, %error, "a control connection ended");
                        }
                    });
                }
                Err(error) => {
                    // Out of descriptors, most likely: trying again at once would spin.
                    tracing::warn!(%error, "cannot accept a control connection");
                    sleep(Duration::from_millis(100)).await;
                }
            }
        }
    }

    async fn serve_connection(
        self: Arc<Self>,
        socket: TcpStream,
        tls: Tls,
    ) -> Result<(), tower::BoxError> {
        let (stream, role) = timeout(HANDSHAKE_TIMEOUT, tls.accept(socket)).await??;
        let service = hyper::service::service_fn(move |request: http::Request<Incoming>| {
            self.clone().call(role, request.map(Body::new))
        });
        http2::Builder::new(TokioExecutor::new())
            .timer(TokioTimer::new())
            .keep_alive_interval(PING_INTERVAL)
            .keep_alive_timeout(PING_TIMEOUT)
            .initial_stream_window_size(STREAM_WINDOW_BYTES)
            .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
            .serve_connection(TokioIo::new(stream), service)
            .await?;
        Ok(())
    }

    pub(super) async fn call(
        self: Arc<Self>,
        role: Role,
        mut request: http::Request<Body>,
    ) -> Result<http::Response<Body>, Infallible> {
        let path = request.uri().path();
        let service = path.split('/').nth(1).unwrap_or_default();
        match self.callers.get(service) {
            None => {
                Ok(Status::unimplemented(format!("this daemon does not serve {service}"))
                    .into_http())
            }
            Some(callers) if !callers.contains(&role) => {
                Ok(Status::permission_denied(format!("a {role} may not call {path}")).into_http())
            }
            Some(_) => {
                request.extensions_mut().insert(role);
                let (parent, uri) =
                    (Parent::from_headers(request.headers()), request.uri().clone());
                let name = move || uri.path()[1..].to_owned();
                traces::child(parent, name, self.routes.clone().oneshot(request)).await
            }
        }
    }
}
