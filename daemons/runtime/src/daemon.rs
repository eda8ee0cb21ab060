//! The context that each daemon's `run` receives.

use std::{
    io,
    net::{IpAddr, SocketAddr},
};

use howdah_host::{net::TcpListener, task};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tonic::{Request, Response, Status};

use crate::{
    Health, Role, VERSION,
    control::daemon::{DescribeRequest, Description, LogFilter, LogFilterSet, daemon_server},
    grpc,
    settings::{Process, Security},
    telemetry::{Metrics, logs},
    tls::{Tls, TlsError},
};

/// What tells one process from the others that share its settings file.
#[derive(Clone, Debug)]
pub struct Instance {
    /// Its pod's name. A master finds itself among its peers by this.
    pub name: String,
    /// The address that it advertises: its pod's IP.
    pub host: IpAddr,
    /// What a worker list calls it: its Kubernetes node, or for a task pod, the pod.
    pub node: String,
}

#[derive(Clone)]
pub struct Daemon {
    pub instance: Instance,
    pub tls: Tls,
    pub security: Security,
    pub health: Health,
    pub metrics: Metrics,
    /// Cancelled when the daemon should finish its calls and return.
    pub shutdown: CancellationToken,
    process: Process,
}

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("cannot listen on {address}: {cause}")]
    Listen { address: SocketAddr, cause: io::Error },
    #[error("cannot watch for signals: {0}")]
    Signals(io::Error),
    #[error(transparent)]
    Tls(#[from] TlsError),
}

impl Daemon {
    pub fn new(instance: Instance, process: Process) -> Result<Self, StartError> {
        Ok(Self::with_tls(instance, Tls::from_folder(&process.tls_dir)?, process))
    }

    /// With credentials other than those in the folder that `process` names.
    pub fn with_tls(instance: Instance, tls: Tls, process: Process) -> Self {
        let (health, metrics) = (Health::default(), Metrics::default());
        let watched = health.clone();
        metrics.watch(move |scrape| {
            scrape.flag("ready", "Whether the daemon serves", watched.waiting_for().is_none())
        });
        Self {
            instance,
            tls,
            security: Security::default(),
            health,
            metrics,
            shutdown: CancellationToken::new(),
            process,
        }
    }

    /// Makes SIGTERM and SIGINT cancel [`Self::shutdown`].
    pub fn stop_on_signals(&self) -> Result<(), StartError> {
        for kind in [SignalKind::terminate(), SignalKind::interrupt()] {
            let mut signals = signal(kind).map_err(StartError::Signals)?;
            let shutdown = self.shutdown.clone();
            task::spawn(async move {
                signals.recv().await;
                shutdown.cancel();
            });
        }
        Ok(())
    }

    pub async fn listen(&self, port: u16) -> Result<TcpListener, StartError> {
        let address = SocketAddr::new(self.process.bind, port);
        TcpListener::bind(address).map_err(|cause| StartError::Listen { address, cause })
    }

    pub fn http_port(&self) -> u16 {
        self.process.http_port
    }

    /// Serves `routes` with health and metrics on the HTTP port, in the background, until shutdown.
    pub async fn serve_http(&self, routes: axum::Router) -> Result<(), StartError> {
        let listener = self.listen(self.process.http_port).await?;
        self.serve_web(listener, routes.merge(self.health.routes()).merge(self.metrics.routes()));
        Ok(())
    }

    /// Serves `services` and `Describe` on the control port, in the background, for the life of the
    /// process: a master that is stopping still needs its sessions.
    pub async fn serve_control(&self, services: grpc::Services) -> Result<(), StartError> {
        let listener = self.listen(self.process.control_port).await?;
        let services =
            services.add(daemon_server::DaemonServer::new(self.clone()), &[Role::Operator]);
        task::spawn(services.serve(listener, self.tls.clone()));
        Ok(())
    }
}

#[tonic::async_trait]
impl daemon_server::Daemon for Daemon {
    async fn describe(&self, _: Request<DescribeRequest>) -> Result<Response<Description>, Status> {
        Ok(Response::new(Description {
            name: self.instance.name.clone(),
            version: VERSION.to_owned(),
            cluster_id: self.health.cluster_id().map(|id| id.to_string()),
            waiting_for: self.health.waiting_for(),
        }))
    }

    async fn set_log_filter(
        &self,
        request: Request<LogFilter>,
    ) -> Result<Response<LogFilterSet>, Status> {
        logs::set_filter(&request.get_ref().filter).map_err(Status::invalid_argument)?;
        Ok(Response::new(LogFilterSet {}))
    }
}
