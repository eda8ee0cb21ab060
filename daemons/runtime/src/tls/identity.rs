//! Handshakes with this process's certificate, which may be replaced while it runs.

use std::{
    fmt::Display,
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use parking_lot::Mutex;
use rustls::{
    ClientConfig, RootCertStore, ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::WebPkiClientVerifier,
};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::{TlsAcceptor, TlsConnector, client, server};

use super::{Credentials, TlsError, server_name};
use crate::Role;

/// A shared handle on one role's credentials.
#[derive(Clone)]
pub struct Tls {
    folder: Option<PathBuf>,
    loaded: Arc<Mutex<Arc<Loaded>>>,
}

struct Loaded {
    credentials: Credentials,
    acceptor: TlsAcceptor,
    /// Lets in clients with no certificate.
    open_acceptor: TlsAcceptor,
    connector: TlsConnector,
}

impl Tls {
    /// Reads the folder now, and again before each handshake.
    pub fn from_folder(folder: &Path) -> Result<Self, TlsError> {
        Ok(Self {
            folder: Some(folder.to_owned()),
            ..Self::from_credentials(Credentials::read(folder)?)?
        })
    }

    pub fn from_credentials(credentials: Credentials) -> Result<Self, TlsError> {
        Ok(Self { folder: None, loaded: Arc::new(Mutex::new(Arc::new(Loaded::new(credentials)?))) })
    }

    /// Fails unless the server holds a certificate of this cluster for `role`.
    pub async fn connect<S: AsyncRead + AsyncWrite + Unpin>(
        &self,
        socket: S,
        role: Role,
    ) -> io::Result<client::TlsStream<S>> {
        self.current().connector.connect(server_name(role), socket).await
    }

    /// Fails unless the client holds a certificate of this cluster, and returns its role.
    pub async fn accept<S: AsyncRead + AsyncWrite + Unpin>(
        &self,
        socket: S,
    ) -> io::Result<(server::TlsStream<S>, Role)> {
        let stream = self.current().acceptor.accept(socket).await?;
        let role =
            role_of(&stream).ok_or_else(|| io::Error::other("the certificate names no role"))?;
        Ok((stream, role))
    }

    /// For an HTTP port, where a client need show no certificate.
    pub(crate) async fn accept_anyone<S: AsyncRead + AsyncWrite + Unpin>(
        &self,
        socket: S,
    ) -> io::Result<(server::TlsStream<S>, Option<Role>)> {
        let stream = self.current().open_acceptor.accept(socket).await?;
        let role = role_of(&stream);
        Ok((stream, role))
    }

    fn current(&self) -> Arc<Loaded> {
        let mut loaded = self.loaded.lock();
        if let Some(folder) = &self.folder {
            // A read that straddles a renewal sees a key and a certificate that do not match.
            match Credentials::read(folder) {
                Ok(credentials) if credentials == loaded.credentials => {}
                read => match read.and_then(Loaded::new) {
                    Ok(renewed) => *loaded = Arc::new(renewed),
                    Err(error) => {
                        tracing::warn!(%error, "keeping the certificate that was loaded before")
                    }
                },
            }
        }
        loaded.clone()
    }
}

impl Loaded {
    fn new(credentials: Credentials) -> Result<Self, TlsError> {
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let roots = roots(&credentials.authority)?;
        let chain = vec![
            CertificateDer::from_pem_slice(credentials.certificate.as_bytes()).map_err(unusable)?,
        ];
        let key = PrivateKeyDer::from_pem_slice(credentials.key.as_bytes()).map_err(unusable)?;

        let verifier = WebPkiClientVerifier::builder_with_provider(roots.clone(), provider.clone());
        // Hadoop's clients stop at TLS 1.2.
        let open_server = ServerConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions()
            .map_err(unusable)?
            .with_client_cert_verifier(
                verifier.clone().allow_unauthenticated().build().map_err(unusable)?,
            )
            .with_single_cert(chain.clone(), key.clone_key())
            .map_err(unusable)?;
        let server = ServerConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(&[&rustls::version::TLS13])
            .map_err(unusable)?
            .with_client_cert_verifier(verifier.build().map_err(unusable)?)
            .with_single_cert(chain.clone(), key.clone_key())
            .map_err(unusable)?;
        let client = ClientConfig::builder_with_provider(provider)
            .with_protocol_versions(&[&rustls::version::TLS13])
            .map_err(unusable)?
            .with_root_certificates(roots)
            .with_client_auth_cert(chain, key)
            .map_err(unusable)?;
        Ok(Self {
            credentials,
            acceptor: Arc::new(server).into(),
            open_acceptor: Arc::new(open_server).into(),
            connector: Arc::new(client).into(),
        })
    }
}

/// What a client with no certificate has: the means to tell that a daemon is the cluster's.
#[derive(Clone)]
pub struct Trust(TlsConnector);

impl Trust {
    /// `authority` is in PEM.
    pub fn new(authority: &str) -> Result<Self, TlsError> {
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let client = ClientConfig::builder_with_provider(provider)
            .with_protocol_versions(&[&rustls::version::TLS13])
            .map_err(unusable)?
            .with_root_certificates(roots(authority)?)
            .with_no_client_auth();
        Ok(Self(Arc::new(client).into()))
    }

    /// Fails unless the server holds a certificate of this cluster for `role`.
    pub async fn connect<S: AsyncRead + AsyncWrite + Unpin>(
        &self,
        socket: S,
        role: Role,
    ) -> io::Result<client::TlsStream<S>> {
        self.0.connect(server_name(role), socket).await
    }
}

fn roots(authority: &str) -> Result<Arc<RootCertStore>, TlsError> {
    let mut roots = RootCertStore::empty();
    for root in CertificateDer::pem_slice_iter(authority.as_bytes()) {
        roots.add(root.map_err(unusable)?).map_err(unusable)?;
    }
    Ok(Arc::new(roots))
}

fn unusable(cause: impl Display) -> TlsError {
    TlsError::Unusable(cause.to_string())
}

fn role_of<S>(stream: &server::TlsStream<S>) -> Option<Role> {
    let certificate = stream.get_ref().1.peer_certificates()?.first()?;
    let certificate = webpki::EndEntityCert::try_from(certificate).ok()?;
    Role::ALL
        .into_iter()
        .find(|&role| certificate.verify_is_valid_for_subject_name(&server_name(role)).is_ok())
}
