//! The connection to one namespace, and the lease that keeps its open files ours.

use std::{
    io,
    sync::{Arc, Weak},
    time::Duration,
};

use howdah_host::{clock::Instant, random::random, task::spawn};
use howdah_wire::{
    hdfs::{DataEncryptionKey, RenewLeaseRequest, ServerDefaults, client_protocol::*},
    rpc::{Client, ClientOptions, Login},
};
use parking_lot::Mutex;
use tokio::{sync::OnceCell, time::sleep};
use tokio_util::task::AbortOnDropHandle;

use super::{NameService, Settings};
use crate::Error;

/// A third of the time after which another writer may take a file.
const RENEWAL_INTERVAL: Duration = Duration::from_secs(20);
/// With one NameNode there is no failover to wait for, only a quick restart.
const LONE_RETRY: Duration = Duration::from_secs(10);
/// Far less than a key lasts.
const KEY_REUSE: Duration = Duration::from_mins(10);

pub struct NameNode {
    pub rpc: Client,
    /// The holder of our lease.
    pub client_name: String,
    defaults: OnceCell<ServerDefaults>,
    is_private: bool,
    stream_key: Mutex<Option<(Instant, DataEncryptionKey)>>,
    lease: Mutex<Weak<Lease>>,
}

/// Renewed for as long as a writer holds it.
pub struct Lease {
    _renewal: AbortOnDropHandle<()>,
}

impl NameNode {
    pub fn new(login: Login, service: NameService, settings: &Settings) -> Self {
        let mut options =
            ClientOptions { call_timeout: settings.call_timeout, ..Default::default() };
        if service.rpc.len() == 1 {
            options.retry_for = LONE_RETRY;
        }
        Self {
            is_private: login.private,
            stream_key: Mutex::default(),
            rpc: Client::new(service.rpc, login, options),
            client_name: format!("DFSClient_howdah_{:016x}", random::<u64>()),
            defaults: OnceCell::new(),
            lease: Mutex::default(),
        }
    }

    pub async fn defaults(&self) -> Result<&ServerDefaults, Error> {
        let fetch =
            async || Ok(self.rpc.call(GET_SERVER_DEFAULTS, &Default::default()).await?.defaults);
        self.defaults.get_or_try_init(fetch).await
    }

    /// What block streams are encrypted with, if they are.
    pub async fn stream_key(&self) -> Result<Option<DataEncryptionKey>, Error> {
        if !self.is_private {
            return Ok(None);
        }
        let known = self.stream_key.lock().clone();
        if let Some((_, key)) = known.filter(|(since, _)| since.elapsed() < KEY_REUSE) {
            return Ok(Some(key));
        }
        let key = self.rpc.call(GET_DATA_ENCRYPTION_KEY, &Default::default()).await?.key;
        let key = key.ok_or(io::Error::other("the NameNode has no key to encrypt blocks with"))?;
        *self.stream_key.lock() = Some((Instant::now(), key.clone()));
        Ok(Some(key))
    }

    pub fn lease(&self) -> Arc<Lease> {
        let mut current = self.lease.lock();
        current.upgrade().unwrap_or_else(|| {
            let renewal = spawn(renew(self.rpc.clone(), self.client_name.clone()));
            let lease = Arc::new(Lease { _renewal: AbortOnDropHandle::new(renewal) });
            *current = Arc::downgrade(&lease);
            lease
        })
    }
}

async fn renew(rpc: Client, client: String) {
    let request = RenewLeaseRequest { client };
    loop {
        sleep(RENEWAL_INTERVAL).await;
        if let Err(error) = rpc.call(RENEW_LEASE, &request).await {
            tracing::warn!(%error, "cannot renew the lease on open files");
        }
    }
}
