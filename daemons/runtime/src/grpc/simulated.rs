//! gRPC between simulated processes. The real clients and services talk over lanes, which stand in
//! for HTTP/2's streams. A process's name, up to its first hyphen, stands in for its certificate.

use std::{
    future::poll_fn,
    io,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use howdah_host::{
    simulation::{
        self, End, Receiver, Sender,
        network::{self, Port},
    },
    task,
};
use hyper::body::{Body as _, Bytes, Frame};
use tokio::{sync::Mutex, time::timeout};
use tonic::{Status, body::Body};
use tower::{BoxError, Service, ServiceExt};

use super::{HANDSHAKE_TIMEOUT, PING_TIMEOUT, Services, client::DIAL_TIMEOUT};
use crate::{Role, settings::Address};

type Request = http::Request<Body>;
type Response = http::Response<Body>;

/// What a channel sends its calls through.
#[derive(Clone)]
pub enum Transport {
    Real(tonic::transport::Channel),
    Simulated(Arc<Dialer>),
}

pub struct Dialer {
    address: String,
    connection: Mutex<Option<Connection>>,
}

struct Connection {
    end: End,
    calls: Sender<Call>,
}

/// The server's side of a connection.
struct Caller {
    role: Role,
    handshake: Sender<()>,
    calls: Receiver<Call>,
}

struct Call {
    request: http::Request<Incoming>,
    response: Sender<Part>,
}

enum Part {
    Head(Box<http::response::Parts>),
    Frame(Frame<Bytes>),
    /// A lane that ends without this was cancelled.
    End,
}

/// `None` after its end.
struct Incoming(Option<Receiver<Part>>);

impl Transport {
    pub(super) fn new(address: &Address, real: impl FnOnce() -> tonic::transport::Channel) -> Self {
        if !simulation::is_running() {
            return Self::Real(real());
        }
        Self::Simulated(Arc::new(Dialer { address: address.to_string(), connection: None.into() }))
    }
}

impl Service<Request> for Transport {
    type Response = Response;
    type Error = BoxError;
    type Future = Pin<Box<dyn Future<Output = Result<Response, BoxError>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request) -> Self::Future {
        match self.clone() {
            Self::Real(channel) => Box::pin(async { Ok(channel.oneshot(request).await?) }),
            Self::Simulated(dialer) => Box::pin(async move { Ok(dialer.call(request).await?) }),
        }
    }
}

impl Dialer {
    async fn call(&self, request: Request) -> Result<Response, Status> {
        let mut slot = self.connection.lock().await;
        let Connection { end, calls } = match &mut *slot {
            Some(open) if !open.end.is_broken() => open,
            slot => slot.insert(
                self.connect().await.map_err(|error| Status::unavailable(error.to_string()))?,
            ),
        };
        let ((up, incoming), (response, mut down)) = (end.lane(), end.other().lane());
        let (head, mut body) = request.into_parts();
        let request = http::Request::from_parts(head, Incoming(Some(incoming)));
        calls.send(Call { request, response }).map_err(|_| broken())?;
        drop(slot);
        // Most requests are whole at once, and need no task.
        if poll_fn(|context| Poll::Ready(poll_pump(&mut body, &up, context))).await.is_pending() {
            task::spawn(pump(body, up));
        }
        match down.next().await {
            Ok(Some(Part::Head(head))) => {
                Ok(Response::from_parts(*head, Body::new(Incoming(Some(down)))))
            }
            _ => Err(broken()),
        }
    }

    async fn connect(&self) -> io::Result<Connection> {
        let build = |end: End| {
            let name = end.process().name().split('-').next();
            let role = Role::ALL.into_iter().find(|role| Some(role.as_str()) == name);
            let ((calls, queue), (handshake, welcome)) = (end.lane(), end.other().lane());
            let caller = Caller { role: role.expect("it has a role"), handshake, calls: queue };
            ((Connection { end, calls }, welcome), caller)
        };
        let dialing = network::dial(&self.address, Some(PING_TIMEOUT), build);
        let (connection, mut welcome) = timeout(DIAL_TIMEOUT, dialing).await??;
        match timeout(HANDSHAKE_TIMEOUT, welcome.next()).await? {
            Ok(Some(())) => Ok(connection),
            _ => Err(io::ErrorKind::ConnectionReset.into()),
        }
    }
}

pub(super) async fn serve(services: Arc<Services>, port: &Port) {
    loop {
        let (Caller { role, handshake, mut calls }, _) = port.accept().await;
        let services = services.clone();
        task::spawn(async move {
            let _ = handshake.send(());
            while let Ok(Some(call)) = calls.next().await {
                task::spawn(answer(services.clone(), role, call));
            }
        });
    }
}

async fn answer(services: Arc<Services>, role: Role, Call { request, mut response }: Call) {
    // As in hyper, a handler is dropped when its caller goes away.
    let (head, body) = tokio::select! {
        biased;
        Ok(answer) = services.call(role, request.map(Body::new)) => answer.into_parts(),
        () = poll_fn(|context| response.poll_closed(context)) => return,
    };
    if response.send(Part::Head(Box::new(head))).is_ok() {
        pump(body, response).await;
    }
}

async fn pump(mut body: Body, mut lane: Sender<Part>) {
    poll_fn(|context| match poll_pump(&mut body, &lane, context) {
        Poll::Pending => lane.poll_closed(context),
        done => done,
    })
    .await
}

fn poll_pump(body: &mut Body, lane: &Sender<Part>, context: &mut Context) -> Poll<()> {
    loop {
        let (part, is_last) = match std::task::ready!(Pin::new(&mut *body).poll_frame(context)) {
            Some(Ok(frame)) => (Part::Frame(frame), false),
            Some(Err(_)) => return Poll::Ready(()),
            None => (Part::End, true),
        };
        if lane.send(part).is_err() || is_last {
            return Poll::Ready(());
        }
    }
}

impl hyper::body::Body for Incoming {
    type Data = Bytes;
    type Error = Status;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context,
    ) -> Poll<Option<Result<Frame<Bytes>, Status>>> {
        let Some(lane) = &mut self.0 else { return Poll::Ready(None) };
        lane.poll_next(context).map(|part| match part {
            Ok(Some(Part::Frame(frame))) => Some(Ok(frame)),
            last => {
                self.0 = None;
                (!matches!(last, Ok(Some(Part::End)))).then(|| Err(broken()))
            }
        })
    }
}

fn broken() -> Status {
    Status::unknown("transport error")
}
