//! A client's connection to one server, shared by concurrent calls.

use std::{collections::BTreeMap, convert::Infallible, io, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::{Buf, BufMut, Bytes, BytesMut};
use howdah_host::{
    net::{OwnedReadHalf, OwnedWriteHalf, TcpStream},
    task,
};
use parking_lot::Mutex;
use prost::Message;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    sync::{Notify, oneshot},
};
use tokio_util::task::AbortOnDropHandle;

use super::{
    Login, RpcError, frame,
    messages::{
        IpcConnectionContext, RpcRequestHeader, RpcResponseHeader, RpcSasl,
        ipc_connection_context::Users,
        rpc_response_header::Outcome,
        rpc_sasl::{Offer, Step},
    },
};
use crate::{
    RemoteError, Token, exception,
    sasl::{Layer, digest},
    writable::invalid,
};

type Answer = Result<Bytes, RpcError>;

/// Closes when dropped.
pub struct Connection {
    shared: Arc<Shared>,
    _task: AbortOnDropHandle<()>,
}

struct Shared {
    /// `None` once the connection has ended.
    traffic: Mutex<Option<Traffic>>,
    /// Tells the task that there is output to send.
    unsent: Notify,
}

struct Traffic {
    writer: Arc<OwnedWriteHalf>,
    buffers: Buffers,
    waiting: BTreeMap<i32, oneshot::Sender<Answer>>,
}

pub fn header(client_id: &Bytes, call_id: i32, retry_count: i32) -> RpcRequestHeader {
    let client_id = client_id.clone();
    RpcRequestHeader { kind: 2, call_id, client_id, retry_count, ..Default::default() }
}

impl Connection {
    pub async fn open(
        socket: TcpStream,
        login: &Login,
        protocol: &str,
        client_id: &Bytes,
    ) -> Result<Self, RpcError> {
        let mut link = Link { socket, input: BytesMut::new(), buffers: Buffers::default() };
        let auth = if login.token.is_some() { frame::AUTH_SASL } else { frame::AUTH_NONE };
        link.buffers.output.put_slice(&[b'h', b'r', b'p', b'c', frame::VERSION, 0, auth]);
        let proved = match &login.token {
            Some(token) => link.present(token).await?,
            None => false,
        };
        if login.private && login.token.is_some() && link.buffers.seal.is_none() {
            let message = "hadoop.rpc.protection asks for privacy, and the server offers none";
            return Err(RemoteError::new(exception::ACCESS_CONTROL, message).into());
        }
        let users = Users { effective: Some(login.user.clone()), real: login.real_user.clone() };
        let context = IpcConnectionContext {
            users: (!proved || login.real_user.is_some()).then_some(users),
            protocol: Some(protocol.to_owned()),
        };
        let mut greeting = BytesMut::new();
        frame::put(&mut greeting, |out| {
            frame::put_message(out, &header(client_id, frame::CALL_CONTEXT, -1));
            frame::put_message(out, &context);
        });
        link.buffers.put(&greeting)?;
        let Link { socket, input, buffers } = link;
        let (reader, writer) = socket.into_split();
        let traffic = Traffic { writer: Arc::new(writer), buffers, waiting: BTreeMap::new() };
        let shared = Arc::new(Shared { traffic: Mutex::new(Some(traffic)), unsent: Notify::new() });
        let task = task::spawn(Task(shared.clone()).run(reader, input));
        Ok(Self { shared, _task: AbortOnDropHandle::new(task) })
    }

    pub fn is_closed(&self) -> bool {
        self.shared.traffic.lock().is_none()
    }

    /// Sends a frame, and returns the message of its response.
    pub async fn call(&self, call_id: i32, frame: &[u8]) -> Answer {
        let (sender, answer) = oneshot::channel();
        self.shared.with(|traffic| {
            traffic.buffers.put(frame)?;
            traffic.waiting.insert(call_id, sender);
            // A lone call leaves at once. The task sends several in one write, and sees to errors.
            if traffic.waiting.len() > 1 || !traffic.send().unwrap_or(false) {
                self.shared.unsent.notify_one();
            }
            Ok(())
        })?;
        answer.await.map_err(|_| closed())?
    }
}

impl Shared {
    fn with<T>(
        &self,
        act: impl FnOnce(&mut Traffic) -> Result<T, RpcError>,
    ) -> Result<T, RpcError> {
        act(self.traffic.lock().as_mut().ok_or_else(closed)?)
    }
}

impl Traffic {
    /// Returns whether the socket took all of the output.
    fn send(&mut self) -> io::Result<bool> {
        let output = &mut self.buffers.output;
        while !output.is_empty() {
            match self.writer.try_send(output, false) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(false),
                written => output.advance(written?),
            }
        }
        Ok(true)
    }
}

/// Ends the connection when it is dropped, as it is if its runtime goes.
struct Task(Arc<Shared>);

impl Drop for Task {
    fn drop(&mut self) {
        self.0.traffic.lock().take();
    }
}

impl Task {
    async fn run(self, reader: OwnedReadHalf, input: BytesMut) {
        let Err(error) = tokio::select! {
            biased;
            ended = self.receive(reader, input) => ended,
            ended = self.send() => ended,
        };
        let waiting = self.0.traffic.lock().take().map(|traffic| traffic.waiting);
        for caller in waiting.unwrap_or_default().into_values() {
            let _ = caller.send(Err(match &error {
                RpcError::Remote(error) => error.clone().into(),
                RpcError::Io(error) => io::Error::new(error.kind(), error.to_string()).into(),
            }));
        }
    }

    async fn receive(
        &self,
        mut reader: OwnedReadHalf,
        mut input: BytesMut,
    ) -> Result<Infallible, RpcError> {
        loop {
            self.0.with(|Traffic { buffers, waiting, .. }| {
                while let Some((call_id, answer)) = buffers.next_response(&mut input)? {
                    if let Some(caller) = waiting.remove(&call_id) {
                        let _ = caller.send(answer);
                    }
                }
                Ok(())
            })?;
            frame::make_room(&mut input);
            if reader.read_buf(&mut input).await? == 0 {
                return Err(closed());
            }
        }
    }

    async fn send(&self) -> Result<Infallible, RpcError> {
        let writer = self.0.with(|traffic| Ok(traffic.writer.clone()))?;
        loop {
            self.0.unsent.notified().await;
            while !self.0.with(|traffic| Ok(traffic.send()?))? {
                writer.writable().await?;
            }
        }
    }
}

/// A connection that is logging in.
struct Link {
    socket: TcpStream,
    input: BytesMut,
    buffers: Buffers,
}

#[derive(Default)]
struct Buffers {
    output: BytesMut,
    seal: Option<Box<dyn Layer>>,
    /// What the seal has decrypted.
    unwrapped: BytesMut,
}

impl Buffers {
    fn put(&mut self, frame: &[u8]) -> io::Result<()> {
        match self.seal.as_mut().map(|seal| seal.wrap(frame)).transpose()? {
            Some(wrapped) => self.put_sasl(Step::Wrap, Some(wrapped), Vec::new()),
            None => self.output.put_slice(frame),
        }
        Ok(())
    }

    fn put_sasl(&mut self, step: Step, token: Option<Vec<u8>>, offers: Vec<Offer>) {
        frame::put(&mut self.output, |out| {
            frame::put_message(out, &header(&Bytes::new(), frame::CALL_SASL, -1));
            frame::put_message(out, &RpcSasl { step: step.into(), token, offers });
        });
    }

    fn next_response(&mut self, input: &mut BytesMut) -> Result<Option<(i32, Answer)>, RpcError> {
        let Some(seal) = &mut self.seal else { return next_response(input) };
        while let Some((_, outer)) = next_response(input)? {
            let wrapped = RpcSasl::decode(outer?).map_err(invalid)?;
            self.unwrapped.extend_from_slice(&seal.unwrap(wrapped.token())?);
        }
        next_response(&mut self.unwrapped)
    }
}

impl Link {
    /// Returns whether the server wanted the token.
    async fn present(&mut self, token: &Token) -> Result<bool, RpcError> {
        let menu = self.sasl(Step::Negotiate, None, Vec::new()).await?;
        if menu.step() == Step::Success {
            return Ok(false);
        }
        let Some(mut offer) = menu.offers.into_iter().find(|offer| offer.method == "TOKEN") else {
            let simple = Offer { method: "SIMPLE".into(), ..Offer::default() };
            self.buffers.put_sasl(Step::Initiate, None, vec![simple]);
            return Ok(false);
        };
        let challenge = offer.challenge.take().unwrap_or_default();
        let uri = format!("{}/{}", offer.protocol(), offer.server_id());
        let user = BASE64_STANDARD.encode(&token.identifier);
        let (answer, agreed) = digest::answer(&challenge, &user, &token.password, &uri)?;
        if self.sasl(Step::Initiate, Some(answer), vec![offer]).await?.token() != agreed.proof {
            return Err(invalid("the server does not know the token's password").into());
        }
        self.buffers.seal = agreed.seal.map(|seal| Box::new(seal) as _);
        Ok(true)
    }

    async fn sasl(
        &mut self,
        step: Step,
        token: Option<Vec<u8>>,
        offers: Vec<Offer>,
    ) -> Result<RpcSasl, RpcError> {
        let Self { socket, input, buffers } = self;
        buffers.put_sasl(step, token, offers);
        socket.write_all_buf(&mut buffers.output).await?;
        loop {
            if let Some((_, answer)) = buffers.next_response(input)? {
                return Ok(RpcSasl::decode(answer?).map_err(invalid)?);
            }
            frame::make_room(input);
            if socket.read_buf(input).await? == 0 {
                return Err(closed());
            }
        }
    }
}

/// The outer error ends the connection, and the inner one a call.
fn next_response(input: &mut BytesMut) -> Result<Option<(i32, Answer)>, RpcError> {
    let Some(mut rest) = frame::split(input, frame::MAX_RESPONSE_BYTES).map_err(invalid)? else {
        return Ok(None);
    };
    let header: RpcResponseHeader = frame::message(&mut rest).map_err(invalid)?;
    let (call_id, outcome) = (header.call_id as i32, header.outcome());
    if outcome == Outcome::Success {
        return Ok(Some((call_id, Ok(frame::part(&mut rest).map_err(invalid)?))));
    }
    let mut message = header.message.unwrap_or_default();
    // Apache's servers add a stack trace.
    message.truncate(message.find("\n\tat ").unwrap_or(message.len()));
    let error = RemoteError { class: header.exception.unwrap_or_default().into(), message };
    if outcome == Outcome::Fatal {
        return Err(error.into());
    }
    Ok(Some((call_id, Err(error.into()))))
}

fn closed() -> RpcError {
    io::Error::new(io::ErrorKind::ConnectionAborted, "the server closed the connection").into()
}
