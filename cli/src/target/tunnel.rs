//! Reaches a cluster's pods from outside, through the API server.

use std::{io, net::Ipv4Addr};

use howdah_operator::objects::names::{INSTANCE, SET};
use howdah_runtime::settings::Address;
use howdah_wire::net;
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, ResourceExt, api::ListParams};
use tokio::net::{TcpListener, TcpStream};

#[derive(Clone)]
pub struct Tunnel {
    pub pods: Api<Pod>,
    pub cluster: String,
}

impl Tunnel {
    /// `address` is `host:port`, where the host is a master's Service or a pod's IP.
    pub async fn open(self, address: String) -> io::Result<net::TcpStream> {
        let (host, port) = address.rsplit_once(':').ok_or(io::ErrorKind::InvalidInput)?;
        let port = port.parse().map_err(io::Error::other)?;
        let pod = self.pod_at(host.trim_matches(['[', ']'])).await?;
        let (near, far) = socket_pair().await?;
        self.forward(far.try_into()?, &pod, port).await?;
        near.try_into()
    }

    /// A port of this machine that leads to a pod's. Any user here can connect to it, so it is
    /// only for ports that ask for a certificate.
    pub async fn listen(self, pod: String, port: u16) -> io::Result<Address> {
        let listener = net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0).into())?;
        let address = listener.local_addr()?;
        tokio::spawn(async move {
            loop {
                let (socket, _) = net::accept(&listener).await;
                if let Err(error) = self.forward(socket, &pod, port).await {
                    tracing::debug!(%error, pod, "cannot forward a connection");
                }
            }
        });
        Ok(Address::new(address.ip().to_string(), address.port()))
    }

    async fn forward(&self, mut far: net::TcpStream, pod: &str, port: u16) -> io::Result<()> {
        // A daemon that is away is refused in the same way, and clients then try its peer.
        let refused = |error| io::Error::new(io::ErrorKind::ConnectionRefused, error);
        let mut forwarder = self.pods.portforward(pod, &[port]).await.map_err(refused)?;
        let mut remote = forwarder.take_stream(port).ok_or(io::ErrorKind::NotConnected)?;
        tokio::spawn(async move {
            // Either end learns of a failure when its connection closes.
            let _ = tokio::io::copy_bidirectional(&mut far, &mut remote).await;
            forwarder.abort();
        });
        Ok(())
    }

    async fn pod_at(&self, host: &str) -> io::Result<String> {
        let ours = ListParams::default().labels(&format!("{INSTANCE}={}", self.cluster));
        let pods = self.pods.list(&ours).await.map_err(io::Error::other)?;
        let service = host.split('.').next().unwrap_or_default();
        let pod = pods.iter().find(|pod| {
            pod.name_any() == service
                || pod.labels().get(SET).is_some_and(|set| set == service)
                || pod.status.as_ref().and_then(|status| status.pod_ip.as_deref()) == Some(host)
        });
        pod.map(ResourceExt::name_any).ok_or_else(|| {
            let message = format!("no pod of {} is at {host}", self.cluster);
            io::Error::new(io::ErrorKind::ConnectionRefused, message)
        })
    }
}

async fn socket_pair() -> io::Result<(TcpStream, TcpStream)> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let near = TcpStream::connect(listener.local_addr()?).await?;
    loop {
        // Another user of this machine must not get our tunnel.
        let (far, peer) = listener.accept().await?;
        if peer == near.local_addr()? {
            return Ok((near, far));
        }
    }
}
