//! A client that finds the active server, and follows it through failovers.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicI32, AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use bytes::{Bytes, BytesMut};
use prost::Message;
use tokio::{
    sync::Mutex,
    time::{Instant, sleep, timeout},
};

use super::{
    CallerContext, Method,
    connection::{Connection, header},
    frame,
    messages::{RequestHeader, RpcRequestHeader},
};
use crate::{RemoteError, Token, exception, net, writable::invalid};

/// Who a client says it is.
#[derive(Clone, Default)]
pub struct Login {
    pub user: String,
    /// A proxy user, who acts as `user`.
    pub real_user: Option<String>,
    /// Presented if the server takes tokens, and then decides who the user is.
    pub token: Option<Token>,
    /// With a token: give up on a server that does not encrypt.
    pub private: bool,
    /// Goes with every call.
    pub context: Option<CallerContext>,
}

impl Login {
    pub fn simple(user: impl Into<String>) -> Self {
        Self { user: user.into(), ..Self::default() }
    }

    pub fn with_token(self, token: Option<Token>) -> Self {
        Self { token, ..self }
    }
}

#[derive(Clone)]
pub struct ClientOptions {
    pub connect_timeout: Duration,
    /// How long one server may take over one call.
    pub call_timeout: Duration,
    /// How long to look for an active server. With zero, each is tried once.
    pub retry_for: Duration,
}

impl Default for ClientOptions {
    fn default() -> Self {
        Self {
            connect_timeout: Duration::from_secs(2),
            call_timeout: Duration::from_secs(60),
            retry_for: Duration::from_secs(90),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum RpcError {
    /// The server's own answer.
    #[error(transparent)]
    Remote(#[from] RemoteError),
    /// No answer came, so the call may or may not have had its effect.
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl RpcError {
    /// Whether the server answered with this class of exception.
    pub fn is(&self, class: &str) -> bool {
        matches!(self, Self::Remote(error) if error.is(class))
    }
}

impl From<RpcError> for io::Error {
    fn from(error: RpcError) -> Self {
        match error {
            RpcError::Io(error) => error,
            RpcError::Remote(error) => {
                let kind = match &*error.class {
                    exception::FILE_NOT_FOUND => io::ErrorKind::NotFound,
                    exception::FILE_ALREADY_EXISTS => io::ErrorKind::AlreadyExists,
                    exception::ACCESS_CONTROL => io::ErrorKind::PermissionDenied,
                    _ => io::ErrorKind::Other,
                };
                Self::new(kind, error)
            }
        }
    }
}

/// A shared handle. It connects when first used.
///
/// A call keeps its client id and call id through retries, so a server's retry cache applies it once.
#[derive(Clone)]
pub struct Client(Arc<Shared>);

struct Shared {
    servers: Vec<Server>,
    login: Login,
    options: ClientOptions,
    client_id: Bytes,
    next_call_id: AtomicI32,
    /// The server that answered last.
    preferred: AtomicUsize,
}

struct Server {
    address: String,
    connection: Mutex<Option<Arc<Connection>>>,
}

impl Client {
    /// `addresses` are the `host:port` of servers of which one is active.
    pub fn new(addresses: Vec<String>, login: Login, options: ClientOptions) -> Self {
        let server = |address| Server { address, connection: Mutex::default() };
        Self(Arc::new(Shared {
            servers: addresses.into_iter().map(server).collect(),
            login,
            options,
            client_id: Bytes::copy_from_slice(&howdah_host::random::random::<[u8; 16]>()),
            next_call_id: AtomicI32::new(0),
            preferred: AtomicUsize::new(0),
        }))
    }

    /// The address of the server that answered last.
    pub fn current_address(&self) -> Option<&str> {
        self.0.servers.get(self.0.preferred.load(Relaxed)).map(|server| server.address.as_str())
    }

    pub async fn call<Q: Message, R: Message + Default>(
        &self,
        method: Method<Q, R>,
        request: &Q,
    ) -> Result<R, RpcError> {
        let response = self.0.call(method.protocol, method.name, &request.encode_to_vec()).await?;
        Ok(R::decode(response).map_err(invalid)?)
    }
}

impl Shared {
    async fn call(
        &self,
        protocol: &'static str,
        method: &'static str,
        request: &[u8],
    ) -> Result<Bytes, RpcError> {
        let count = self.servers.len();
        if count == 0 {
            return Err(io::Error::other(format!("no server is configured for {protocol}")).into());
        }
        let call_id = self.next_call_id.fetch_add(1, Relaxed) & i32::MAX;
        let names =
            RequestHeader { method: method.into(), protocol: protocol.into(), protocol_version: 1 };
        let deadline = Instant::now() + self.options.retry_for;
        let mut pause = Duration::from_millis(5);
        let mut index = self.preferred.load(Relaxed);
        let mut attempts = 0;
        loop {
            let mut bytes = BytesMut::with_capacity(request.len() + 160);
            let header = RpcRequestHeader {
                caller_context: self.login.context.clone(),
                ..header(&self.client_id, call_id, attempts as i32)
            };
            frame::put(&mut bytes, |out| {
                frame::put_message(out, &header);
                frame::put_message(out, &names);
                frame::put_part(out, request);
            });
            let server = &self.servers[index];
            let error = match self.attempt(server, protocol, call_id, &bytes).await {
                Err(error) if error.is(exception::RETRIABLE) => error,
                Err(error) if error.is(exception::STANDBY) => {
                    index = (index + 1) % count;
                    error
                }
                Err(RpcError::Io(cause)) => {
                    index = (index + 1) % count;
                    let message = format!("cannot reach {}: {cause}", server.address);
                    io::Error::new(cause.kind(), message).into()
                }
                answer => {
                    self.preferred.store(index, Relaxed);
                    return answer;
                }
            };
            attempts += 1;
            if attempts % count == 0 {
                if Instant::now() >= deadline {
                    return Err(error);
                }
                tracing::debug!(method, %error, "trying again");
                sleep(pause).await;
                pause = (pause * 2).min(Duration::from_millis(200));
            }
        }
    }

    async fn attempt(
        &self,
        server: &Server,
        protocol: &str,
        call_id: i32,
        frame: &[u8],
    ) -> Result<Bytes, RpcError> {
        let mut used = None;
        let exchange = async {
            let connection = used.insert(self.connection(server, protocol).await?);
            connection.call(call_id, frame).await
        };
        if let Ok(answer) = timeout(self.options.call_timeout, exchange).await {
            return answer;
        }
        // The peer may be gone without a word, so the next attempt dials again.
        if let Some(used) = used {
            server.connection.lock().await.take_if(|current| Arc::ptr_eq(current, &used));
        }
        Err(io::Error::from(io::ErrorKind::TimedOut).into())
    }

    async fn connection(
        &self,
        server: &Server,
        protocol: &str,
    ) -> Result<Arc<Connection>, RpcError> {
        let asked = Instant::now();
        let mut slot = server.connection.lock().await;
        if let Some(open) = slot.as_ref().filter(|connection| !connection.is_closed()) {
            return Ok(open.clone());
        }
        // Time spent behind other callers counts, or each would wait out a dead address in turn.
        let limit = self.options.connect_timeout.saturating_sub(asked.elapsed());
        // Boxed, or every call's future would have room for it.
        let open = Box::pin(async {
            let socket = net::dial(&server.address, limit).await?;
            Connection::open(socket, &self.login, protocol, &self.client_id).await
        });
        Ok(slot.insert(Arc::new(open.await?)).clone())
    }
}
