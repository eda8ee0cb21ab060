//! The protocol for the copies of checkpoints on core nodes, and the operator's calls in it.

use std::time::Duration;

use futures::future::join_all;
use howdah_runtime::{ClusterId, Role, grpc, settings::Address, tls::Tls};
use tonic::Status;

use self::copy_admin_client::CopyAdminClient;
use crate::{Epoch, TxId, client::within, protocol::Position};

tonic::include_proto!("howdah.copies.v1");

const QUESTION_TIMEOUT: Duration = Duration::from_secs(5);
const RETRIEVE_TIMEOUT: Duration = Duration::from_hours(2);

impl CheckpointCopy {
    /// Of two copies, the one for which this is greater is the more advanced.
    pub fn rank(&self) -> (u64, u64) {
        (self.epoch, self.id)
    }

    /// Whether this state grew out of `earlier`. It did not if the masters were rolled back in
    /// between, or if the journal was rebuilt, which makes ids jump.
    pub fn continues(&self, earlier: &Self) -> bool {
        self.epoch >= earlier.epoch
            && self.id.checked_sub(earlier.id).is_some_and(|gap| gap < crate::rebuild::ID_JUMP)
    }

    pub(crate) fn last(&self) -> Position {
        Position { epoch: Epoch(self.epoch), id: TxId(self.id) }
    }
}

/// Has those of the NameNodes that are active bring their copies up to date, within `limit`.
pub async fn refresh(tls: &Tls, name_nodes: &[Address], limit: Duration) {
    let refresh = async |address| within(limit, admin(tls, address).refresh(Done {})).await;
    join_all(name_nodes.iter().map(refresh)).await;
}

pub(crate) async fn find(tls: &Tls, name_node: &Address, cluster: &ClusterId) -> Found {
    let request = FindRequest { cluster_id: cluster.to_string() };
    within(QUESTION_TIMEOUT, admin(tls, name_node).find(request)).await.unwrap_or_default()
}

pub(crate) async fn retrieve(
    tls: &Tls,
    name_node: &Address,
    copy: CheckpointCopy,
) -> Result<Done, Status> {
    within(RETRIEVE_TIMEOUT, admin(tls, name_node).retrieve(copy)).await
}

fn admin(tls: &Tls, name_node: &Address) -> CopyAdminClient<grpc::Channel> {
    CopyAdminClient::new(grpc::channel(tls, Role::NameNode, name_node))
}
