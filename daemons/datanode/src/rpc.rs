//! The calls that clients make to a DataNode over Hadoop RPC.

use std::io;

use howdah_runtime::VERSION;
use howdah_wire::{
    RemoteError, exception,
    hdfs::{client_datanode_protocol::Request, *},
    rpc::{Call, Reply, Service},
};

use crate::DataNode;

impl Service for DataNode {
    async fn call(&self, call: Call) -> Result<Reply, RemoteError> {
        let request = Request::decode(&call)?;
        let block = match &request {
            Request::GetReplicaVisibleLength(request) => Some(&request.block),
            _ => None,
        };
        self.access.check_call(&call.caller, block)?;
        Ok(match request {
            Request::GetReplicaVisibleLength(ReplicaRequest { block }) => {
                // Clients take "not found" to mean that nothing was written. A node whose disks
                // are missing, or newer than the block, cannot know that.
                let unsure = |error: io::Error| RemoteError::new(exception::IO, error.to_string());
                let pool = self.store.pool(&block.pool).map_err(unsure)?;
                let is_unsure =
                    pool.index.lock().predates_disks(block.generation) || self.store.lacks_disk();
                let replica = pool.find(block.id as i64, 0).map_err(|error| match is_unsure {
                    true => unsure(error),
                    false => RemoteError::new(exception::REPLICA_NOT_FOUND, error.to_string()),
                })?;
                if replica.generation < block.generation || replica.corrupt {
                    return Err(RemoteError::new(exception::IO, "the replica is stale or corrupt"));
                }
                Reply::new(&VisibleLength { length: replica.visible })
            }
            Request::GetDatanodeInfo(_) => Reply::new(&GetDatanodeInfoResponse {
                facts: DatanodeFacts {
                    version: VERSION.to_owned(),
                    settings_version: "howdah".to_owned(),
                    uptime_seconds: self.started.elapsed().as_secs(),
                },
            }),
            Request::GetVolumeReport(_) => {
                let volumes = self.store.volumes().into_iter().map(|(volume, usage)| VolumeInfo {
                    path: volume.path().display().to_string(),
                    storage_type: StorageType::Disk.into(),
                    used: usage.bytes,
                    free: volume.space().remaining,
                    reserved: volume.space().reserved,
                    reserved_for_replicas: 0,
                    replicas: usage.replicas,
                });
                Reply::new(&VolumeReport { volumes: volumes.collect() })
            }
            Request::TriggerBlockReport(TriggerBlockReportRequest { incremental }) => {
                // Changes are never held back, so an incremental report has nothing to add.
                if !incremental {
                    self.report_wanted.send_replace(());
                }
                Reply::empty()
            }
        })
    }
}
