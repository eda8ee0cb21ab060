//! HadoopCluster's status: what the daemons report, and the operator's record of core nodes.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Authentication, Conditions, Moment};

pub const READY: &str = "Ready";
pub const PROGRESSING: &str = "Progressing";
pub const DEGRADED: &str = "Degraded";
pub const RACK_TOLERANT: &str = "RackTolerant";

/// What the cluster is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ClusterStatus {
    /// The generation of the spec that this describes.
    pub observed_generation: Option<i64>,
    /// Ready, Progressing, Degraded and RackTolerant.
    pub conditions: Conditions,
    /// What the changes under way wait for.
    pub waiting_for: Vec<String>,
    /// The id that is stamped on every disk of the cluster.
    pub cluster_id: Option<String>,
    /// The Howdah version that the cluster runs, or is moving to.
    pub version: Option<String>,
    /// The last version that every pod has run. It holds while `spec.version` is omitted.
    pub pinned_version: Option<String>,
    /// How users prove who they are: Kubernetes, Kerberos, or None.
    pub authentication: Authentication,
    /// Whether clients' traffic is encrypted.
    pub wire_encryption: bool,
    /// How many nodes hold data.
    pub replicas: u32,
    /// Selects the core pods.
    pub selector: String,
    /// The nodes that hold data.
    pub core_nodes: Vec<CoreNode>,
    /// From the active NameNodes. Absent while the namespace at / has none.
    pub hdfs: Option<HdfsStatus>,
    /// From the active ResourceManager. Absent while there is none.
    pub yarn: Option<YarnStatus>,
}

impl ClusterStatus {
    /// The version to run if the spec names none. Until the first rest, it is the one that formatted the cluster.
    pub fn pin(&self) -> Option<&str> {
        let formatted_by = self.cluster_id.as_ref().and(self.version.as_deref());
        self.pinned_version.as_deref().or(formatted_by)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CoreNode {
    /// The Node's name.
    pub name: String,
    /// The rack that its labels name.
    pub rack: String,
    /// Serving; Restarting for a change; Evacuating before it loses a disk; in Maintenance for a
    /// drain; or Decommissioning, to leave for good.
    pub state: NodeState,
    /// When it entered that state.
    pub since: Moment,
    /// The rack in which HDFS has its DataNode. Absent unless that is live.
    pub data_node_rack: Option<String>,
    /// The rack in which YARN has its NodeManager. Absent unless that is live.
    pub node_manager_rack: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum NodeState {
    Serving,
    Restarting,
    Evacuating,
    Maintenance,
    Decommissioning,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HdfsStatus {
    /// The active NameNode's pod, for each namespace that has one. The first serves /.
    pub active_name_nodes: Vec<String>,
    /// DataNodes that are connected and have reported their blocks.
    pub live_data_nodes: u32,
    /// The space that the live DataNodes offer.
    pub capacity: String,
    /// The space that replicas take.
    pub used: String,
    /// Blocks with no live replica.
    pub missing_blocks: u64,
    /// Blocks with fewer replicas than their file asks for.
    pub under_replicated_blocks: u64,
    /// Which records the NameNodes may write. No version that lacks this level can load them.
    pub feature_level: u32,
    /// The level to which `howdah cluster finalize` would raise it. Absent if that is no higher.
    pub pending_feature_level: Option<u32>,
    /// The newest backup of the namespace at /.
    pub last_backup: Option<LastBackup>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LastBackup {
    /// Where it is, as restoreFrom takes it.
    pub location: String,
    /// When it was made.
    pub time: Moment,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct YarnStatus {
    /// The active ResourceManager's pod.
    pub active_resource_manager: String,
    /// NodeManagers that are connected, on core nodes and in task groups.
    pub live_node_managers: u32,
    /// The cores that they offer.
    pub cores: u32,
    /// The memory that they offer.
    pub memory: String,
    /// Applications that have not finished.
    pub running_applications: u32,
}
