//! Requests to daemons' HTTP ports.

use std::{io, time::Duration};

use axum::body::Body;
use futures::TryStreamExt;
use howdah_runtime::{
    Role,
    site::AUTHORITY_PROPERTY,
    tls::{Tls, Trust},
};
use howdah_wire::{RemoteError, Token, net};
use http::{
    Request, Response,
    header::{AUTHORIZATION, HOST},
};
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use serde::de::DeserializeOwned;
use tokio::{
    io::{AsyncBufRead, AsyncReadExt},
    time::timeout,
};
use tokio_util::{either::Either, io::StreamReader};

use crate::Config;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Http(Channel);

#[derive(Clone)]
enum Channel {
    Plain,
    Encrypted(Trust),
    /// With a daemon's own certificate.
    Certified(Tls),
}

impl Http {
    /// It encrypts wherever the cluster has a login, since requests then carry secrets.
    pub fn new(config: &Config) -> io::Result<Self> {
        let trust = config.get(AUTHORITY_PROPERTY).map(|authority| Trust::new(&authority));
        Ok(Self(
            trust.transpose().map_err(io::Error::other)?.map_or(Channel::Plain, Channel::Encrypted),
        ))
    }

    /// For bulk data with proof of its own: it encrypts only under wire encryption.
    pub fn for_data(config: &Config) -> io::Result<Self> {
        if config.is_private() { Self::new(config) } else { Ok(Self(Channel::Plain)) }
    }

    pub(crate) fn certified(tls: Tls) -> Self {
        Self(Channel::Certified(tls))
    }

    pub(crate) fn is_encrypted(&self) -> bool {
        !matches!(self.0, Channel::Plain)
    }

    /// A connection to the daemon of `role` at `host:port`, for any number of requests.
    pub async fn connect(&self, role: Role, address: &str) -> io::Result<SendRequest<Body>> {
        let socket = net::dial(address, CONNECT_TIMEOUT).await?;
        let secure = async {
            io::Result::Ok(match &self.0 {
                Channel::Plain => Either::Left(socket),
                Channel::Encrypted(trust) => Either::Right(trust.connect(socket, role).await?),
                Channel::Certified(tls) => Either::Right(tls.connect(socket, role).await?),
            })
        };
        let stream = TokioIo::new(timeout(CONNECT_TIMEOUT, secure).await??);
        let (sender, connection) = http1::handshake(stream).await.map_err(io::Error::other)?;
        howdah_host::task::spawn(connection);
        Ok(sender)
    }

    /// The request's URI is a path and a query.
    pub async fn send(
        &self,
        role: Role,
        address: &str,
        mut request: Request<Body>,
    ) -> io::Result<Response<Body>> {
        request.headers_mut().entry(HOST).or_insert(address.parse().map_err(io::Error::other)?);
        let response = self.connect(role, address).await?.send_request(request).await;
        Ok(response.map_err(io::Error::other)?.map(Body::new))
    }

    /// The body of a page. `target` is a path and a query, which errors do not repeat.
    pub async fn get(
        &self,
        role: Role,
        address: &str,
        target: &str,
        token: Option<&Token>,
    ) -> io::Result<impl AsyncBufRead + Unpin + use<>> {
        let fault = |cause: &dyn std::fmt::Display| io::Error::other(format!("{address}: {cause}"));
        let mut request = Request::get(target);
        if let Some(token) = token {
            request = request.header(AUTHORIZATION, format!("Bearer {}", token.to_url_string()));
        }
        let request = request.body(Body::empty()).map_err(|cause| fault(&cause))?;
        let response = self.send(role, address, request).await;
        let (head, body) = response.map_err(|cause| fault(&cause))?.into_parts();
        let mut body = StreamReader::new(body.into_data_stream().map_err(io::Error::other));
        if !head.status.is_success() {
            let mut reason = String::new();
            body.read_to_string(&mut reason).await?;
            let reason = RemoteError::from_json(reason.as_bytes()).map_or(reason, |it| it.message);
            return Err(fault(&format_args!("{}: {reason}", head.status)));
        }
        Ok(body)
    }

    pub async fn get_json<T: DeserializeOwned>(
        &self,
        role: Role,
        address: &str,
        target: &str,
        token: Option<&Token>,
    ) -> io::Result<T> {
        let mut json = Vec::new();
        self.get(role, address, target, token).await?.read_to_end(&mut json).await?;
        Ok(serde_json::from_slice(&json)?)
    }
}

impl Config {
    /// Whether the cluster has wire encryption.
    pub fn is_private(&self) -> bool {
        self.list("hadoop.rpc.protection") == ["privacy"]
    }
}
