//! Whom a DataNode serves: those with a block token, which a NameNode signed with a key that it shares.

use std::{io, sync::Arc, time::Duration};

use howdah_auth::{BlockKeys, unproved};
use howdah_runtime::{
    Role,
    control::access::{WatchKeysRequest, block_keys_client::BlockKeysClient},
    grpc,
    settings::{Address, Security},
};
use howdah_wire::{
    RemoteError, Token, exception,
    hdfs::{AccessMode, DataEncryptionKey, ExtendedBlock, OpWriteBlock},
    rpc::{Caller, Server},
    transfer::{Link, Operation, PipelineFault, open_pipeline},
};
use tokio::{sync::Notify, time::sleep};

use crate::{DataNode, session};

const RETRY: Duration = Duration::from_millis(200);

pub struct Access {
    pub keys: BlockKeys,
    security: Security,
}

impl Access {
    pub fn new(security: Security) -> Self {
        Self { keys: BlockKeys::default(), security }
    }

    pub fn rpc_server(&self) -> Server {
        let server = Server::default().private(self.security.wire_encryption);
        match self.security.is_locked() {
            true => server.verify_tokens(Arc::new(self.keys.clone())),
            false => server,
        }
    }

    /// A call about no block takes a superuser.
    pub fn check_call(
        &self,
        caller: &Caller,
        block: Option<&ExtendedBlock>,
    ) -> Result<(), RemoteError> {
        if !self.security.is_locked() {
            return Ok(());
        }
        let (claims, _) =
            self.keys.open(&caller.token.as_ref().ok_or_else(unproved)?.identifier)?;
        let is_allowed = match block {
            Some(block) => claims.allows(&block.pool, block.id, AccessMode::Read),
            None => claims.allows(&claims.pool, 0, AccessMode::Replace),
        };
        let refusal = "The token is for another block or use. Superusers have `howdah dfsadmin`";
        is_allowed.then_some(()).ok_or(RemoteError::new(exception::ACCESS_CONTROL, refusal))
    }

    pub async fn greet(&self, link: &mut Link) -> io::Result<()> {
        if !self.security.wire_encryption {
            return Ok(());
        }
        link.accept_encryption(|key_id, nonce| self.keys.encryption_secret(key_id, nonce)).await
    }

    pub fn check(&self, operation: &Operation) -> Result<(), RemoteError> {
        let (header, mode) = operation.access();
        let end = match operation {
            Operation::Read(read) => read.offset.saturating_add(read.length),
            _ => header.block.length,
        };
        if end > BlockKeys::readable_bytes(&header.token) {
            let refusal = "The token is for a snapshot that holds less of the block";
            return Err(RemoteError::new(exception::ACCESS_CONTROL, refusal));
        }
        match self.security.is_locked() {
            true => self.keys.check(&header.token, &header.block.pool, header.block.id, mode),
            false => Ok(()),
        }
    }

    /// For a copy that a NameNode ordered.
    pub fn token_to_write(&self, pool: &str, id: i64) -> Token {
        self.keys.token(Role::DataNode.as_str(), pool, id as u64, AccessMode::Write)
    }

    /// For a rebuild that a NameNode ordered.
    pub fn token_to_read(&self, pool: &str, id: i64) -> Token {
        self.keys.token(Role::DataNode.as_str(), pool, id as u64, AccessMode::Read)
    }

    pub async fn dial(&self, pool: &str, address: &str) -> io::Result<Link> {
        Link::dial(address, self.encryption_key(pool)?.as_ref()).await
    }

    pub async fn open_pipeline(&self, request: OpWriteBlock) -> Result<Link, PipelineFault> {
        let key = self.encryption_key(&request.header.base.block.pool);
        open_pipeline(request, key.map_err(|cause| PipelineFault { node: 0, cause })?.as_ref())
            .await
    }

    fn encryption_key(&self, pool: &str) -> io::Result<Option<DataEncryptionKey>> {
        let key =
            || self.keys.encryption_key(pool).ok_or(io::Error::other("there is no block key"));
        self.security.wire_encryption.then(key).transpose()
    }
}

/// Follows a NameNode's keys. Its session waits for the first of them, so that no client is sent
/// here before they can be checked.
pub async fn join(node: Arc<DataNode>, name_node: Address) {
    let mut client =
        BlockKeysClient::new(grpc::channel(&node.daemon.tls, Role::NameNode, &name_node));
    let heard = Notify::new();
    let follow = async {
        loop {
            if let Ok(mut lists) = client.watch_keys(WatchKeysRequest {}).await {
                while let Ok(Some(list)) = lists.get_mut().message().await {
                    node.access.keys.learn(&list.keys);
                    heard.notify_one();
                }
            }
            sleep(RETRY).await;
        }
    };
    let report = async {
        heard.notified().await;
        session::keep(node.clone(), name_node).await
    };
    tokio::select! {
        _ = follow => {}
        _ = report => {}
    }
}
