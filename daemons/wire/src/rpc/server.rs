//! Accepts connections, and runs their calls.

use std::{io, net::SocketAddr, sync::Arc, time::Duration};

use bytes::{Buf, BytesMut};
use futures::{FutureExt, StreamExt, future::BoxFuture, stream::FuturesUnordered};
use howdah_host::{
    net::{TcpListener, TcpStream},
    task::inherit,
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    time::{sleep, timeout},
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{Call, Reply, Session, TokenVerifier, call::ReturnAddress, frame, session::Methods};
use crate::{RemoteError, exception, net, sasl::Kerberos};

const MAX_CONNECTIONS: usize = 50_000;
/// Past any of these, a connection is not read until it has caught up.
const MAX_PENDING_CALLS: usize = 1024;
const MAX_PENDING_BYTES: usize = frame::MAX_REQUEST_BYTES;
const MAX_UNSENT_BYTES: usize = 1 << 20;

const GREETING_TIMEOUT: Duration = Duration::from_secs(60);
const FAREWELL_TIMEOUT: Duration = Duration::from_secs(1);

/// Answers the calls of a protocol.
///
/// A connection's calls start in order and run concurrently, but on one task, so long work must
/// yield. A call runs to its end even if its client goes away.
pub trait Service: Send + Sync + 'static {
    fn call(&self, call: Call) -> impl Future<Output = Result<Reply, RemoteError>> + Send;
}

trait BoxedService: Send + Sync {
    fn start(&self, call: Call) -> BoxFuture<'_, Result<Reply, RemoteError>>;
}

impl<S: Service> BoxedService for S {
    fn start(&self, call: Call) -> BoxFuture<'_, Result<Reply, RemoteError>> {
        Box::pin(self.call(call))
    }
}

/// The protocols of one port.
#[derive(Default)]
pub struct Server {
    services: Vec<(&'static str, Arc<dyn BoxedService>)>,
    methods: Methods,
}

impl Server {
    pub fn with(mut self, protocol: &'static str, service: Arc<impl Service>) -> Self {
        self.services.push((protocol, service));
        self
    }

    /// Offers token logins. Clients without a token are still let in, with no [`super::Caller::token`].
    pub fn verify_tokens(mut self, verifier: Arc<impl TokenVerifier>) -> Self {
        self.methods.tokens = Some(verifier);
        self
    }

    /// Offers Kerberos beside tokens.
    pub fn kerberos(mut self, kerberos: Option<Kerberos>) -> Self {
        self.methods.kerberos = kerberos;
        self
    }

    /// Makes every caller who proves who they are encrypt the connection too.
    pub fn private(mut self, private: bool) -> Self {
        self.methods.private = private;
        self
    }

    /// Serves until `shutdown`, then answers the calls that have begun, and returns.
    pub async fn serve(self, listener: TcpListener, shutdown: CancellationToken) {
        let (server, connections) = (Arc::new(self), TaskTracker::new());
        while let Some((socket, peer)) = shutdown.run_until_cancelled(net::accept(&listener)).await
        {
            if connections.len() >= MAX_CONNECTIONS {
                let mut output = BytesMut::new();
                let message = format!("the server has its limit of {MAX_CONNECTIONS} connections");
                ReturnAddress::reserved(frame::CALL_FAILED_LOGIN)
                    .put_fatal(&mut output, RemoteError::new(exception::RETRIABLE, message));
                let _ = socket.into_split().1.try_send(&output, false);
                continue;
            }
            // A token of its own keeps connections from contending for the parent's lock.
            let (server, shutdown) = (server.clone(), shutdown.child_token());
            connections.spawn(inherit(async move {
                if let Err(error) = server.converse(socket, peer, shutdown).await {
                    tracing::debug!(%peer, %error, "an RPC connection ended");
                }
            }));
        }
        drop(listener);
        connections.close();
        connections.wait().await;
    }

    fn start(&self, call: Call) -> BoxFuture<'_, Result<Reply, RemoteError>> {
        let protocol = call.protocol();
        match self.services.iter().find(|(name, _)| *name == protocol) {
            Some((_, service)) => service.start(call),
            None => {
                let message = format!("this port does not serve {protocol:.200}");
                Box::pin(async { Err(RemoteError::new(exception::NO_SUCH_PROTOCOL, message)) })
            }
        }
    }

    async fn converse(
        &self,
        socket: TcpStream,
        peer: SocketAddr,
        shutdown: CancellationToken,
    ) -> io::Result<()> {
        let (mut reader, mut writer) = socket.into_split();
        let mut session = Session::offering(peer, self.methods.clone());
        let (mut input, mut output) = (BytesMut::new(), BytesMut::new());
        let (mut pending, mut pending_bytes) = (FuturesUnordered::new(), 0);
        tokio::pin! {
            let greeting_deadline = sleep(GREETING_TIMEOUT);
            let stop = shutdown.cancelled();
        }
        let outcome = 'connection: loop {
            let starved = loop {
                if pending.len() >= MAX_PENDING_CALLS
                    || pending_bytes >= MAX_PENDING_BYTES
                    || output.len() >= MAX_UNSENT_BYTES
                {
                    break false;
                }
                let call = match session.next_call(&mut input, &mut output) {
                    Ok(Some(call)) => call,
                    Ok(None) => break true,
                    Err(error) => break 'connection Err(io::Error::other(error)),
                };
                let (address, size) = (call.return_address(), call.size());
                let mut answer = self.start(call);
                // Most reads finish at once, and need no place in the queue.
                match (&mut answer).now_or_never() {
                    Some(result) => session.send(&mut output, |out| address.put(out, result)),
                    None => {
                        pending_bytes += size;
                        pending.push(answer.map(move |result| (address, size, result)));
                    }
                }
            };
            frame::make_room(&mut input);
            // In this order, answers that are ready together leave in one write.
            tokio::select! {
                biased;
                Some((address, size, result)) = pending.next(), if !pending.is_empty() => {
                    pending_bytes -= size;
                    session.send(&mut output, |out| address.put(out, result));
                }
                // Not `write_buf`, whose `writev` takes the long way through the kernel.
                written = writer.write(&output), if !output.is_empty() => match written {
                    Ok(count) => output.advance(count),
                    Err(error) => break Err(error),
                },
                () = &mut stop => break Ok(()),
                read = reader.read_buf(&mut input), if starved => match read {
                    Ok(1..) => {}
                    ended => break ended.map(drop),
                },
                () = &mut greeting_deadline, if !session.is_open() => {
                    break Err(io::ErrorKind::TimedOut.into());
                }
            }
        };
        while let Some((address, _, result)) = pending.next().await {
            session.send(&mut output, |out| address.put(out, result));
        }
        timeout(FAREWELL_TIMEOUT, writer.write_all(&output)).await??;
        outcome
    }
}
