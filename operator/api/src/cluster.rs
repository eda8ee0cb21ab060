//! HadoopCluster's spec. Field comments are the text of `kubectl explain`.

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Amount, Backup, Capacity, ClusterStatus, PLACE_PATTERN, Placement, Portion, Resources,
    Security, Span, Tracing,
};

/// What the cluster should be. Every field has a default.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "howdah.dev",
    version = "v1alpha1",
    kind = "HadoopCluster",
    doc = "A highly available, rack-aware HDFS and YARN cluster.",
    namespaced,
    shortname = "hadoop",
    category = "howdah",
    status = "ClusterStatus",
    derive = "PartialEq",
    scale(
        spec_replicas_path = ".spec.core.replicas",
        status_replicas_path = ".status.replicas",
        label_selector_path = ".status.selector"
    ),
    printcolumn(
        name = "Ready",
        type_ = "string",
        json_path = ".status.conditions[?(@.type=='Ready')].status"
    ),
    printcolumn(
        name = "Degraded",
        type_ = "string",
        json_path = ".status.conditions[?(@.type=='Degraded')].status"
    ),
    printcolumn(name = "Core", type_ = "integer", json_path = ".spec.core.replicas"),
    printcolumn(name = "DataNodes", type_ = "integer", json_path = ".status.hdfs.liveDataNodes"),
    printcolumn(name = "Used", type_ = "string", json_path = ".status.hdfs.used"),
    printcolumn(name = "Capacity", type_ = "string", json_path = ".status.hdfs.capacity"),
    printcolumn(name = "Auth", type_ = "string", json_path = ".status.authentication"),
    printcolumn(name = "Version", type_ = "string", json_path = ".status.version"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(name = "Waiting for", type_ = "string", json_path = ".status.waitingFor[0]")
)]
#[serde(default, rename_all = "camelCase")]
// Daemons of two modes could not copy blocks to one another during a rolling change.
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "self.stopped || oldSelf.stopped || (self.security.authentication == oldSelf.security.authentication && self.security.wireEncryption == oldSelf.security.wireEncryption)",
    "fieldPath": ".security",
    "message": "authentication and wireEncryption can change only while the cluster is stopped",
}]))]
pub struct ClusterSpec {
    /// The Howdah version to run. Omitted: the last that all its pods have run, or for a new cluster the operator's.
    #[schemars(pattern("^[A-Za-z0-9_][A-Za-z0-9_.-]{0,127}$"))]
    pub version: Option<String>,
    /// Images to run in place of the version's own.
    pub images: Images,
    /// How nodes map to racks.
    pub topology: Topology,
    /// They hold the masters' logs, and elect the active masters.
    pub journal_nodes: JournalNodes,
    /// They serve an HDFS namespace: one is active, the others stand by.
    pub name_nodes: NameNodes,
    /// They schedule YARN applications: one is active, the others stand by.
    pub resource_managers: ResourceManagers,
    /// The workers that store data. Each runs a DataNode and a NodeManager, on a node of its own.
    pub core: Core,
    /// HDFS's policies.
    pub hdfs: Hdfs,
    /// YARN's policies.
    pub yarn: Yarn,
    /// Who may use the cluster, and as whom.
    pub security: Security,
    /// Copies of HDFS's metadata: names, permissions and the lists of blocks, but not the blocks.
    pub backup: Backup,
    /// If the journal is lost, NameNodes that have no checkpoint start from this backup, or from
    /// the newest in this folder. While it is set, no new cluster is formatted.
    #[schemars(length(max = 512), pattern(PLACE_PATTERN))]
    pub restore_from: Option<String>,
    /// Properties to add to the published client settings, or to override there.
    pub client_config: ClientConfig,
    /// OpenTelemetry traces of the daemons' work.
    pub tracing: Tracing,
    /// Stops every pod and keeps all data.
    pub stopped: bool,
    /// The operator changes nothing in this cluster, and only reports on it.
    pub paused: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Images {
    /// Runs every daemon but the NodeManager.
    #[schemars(length(min = 1))]
    pub daemons: Option<String>,
    /// Runs NodeManagers, and so jobs. Build yours on howdah-java to add libraries.
    #[schemars(length(min = 1))]
    pub java: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Topology {
    /// Node labels, outermost first. A node's rack is /value/value.
    #[schemars(length(min = 1, max = 4), inner(length(min = 1, max = 317)))]
    pub rack_labels: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct JournalNodes {
    /// 3 survive the loss of one, 5 of two. Fixed at creation.
    #[schemars(extend("enum" = [1, 3, 5, 7], "x-kubernetes-validations" = [
        {"rule": "self == oldSelf", "message": "is fixed when the cluster is created"},
    ]))]
    pub replicas: u32,
    /// Each one's volume.
    pub storage: Storage,
    /// Each one's requests and limits.
    pub resources: Option<Resources>,
    #[serde(flatten)]
    pub placement: Placement,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct NameNodes {
    /// How many serve each namespace.
    #[schemars(range(min = 1, max = 3))]
    pub replicas: u32,
    /// Each one's volume, for checkpoints.
    pub storage: Storage,
    /// Each one's requests and limits.
    pub resources: Option<Resources>,
    #[serde(flatten)]
    pub placement: Placement,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ResourceManagers {
    /// 0 makes a cluster with HDFS only.
    #[schemars(range(max = 3))]
    pub replicas: u32,
    /// Each one's requests and limits.
    pub resources: Option<Resources>,
    #[serde(flatten)]
    pub placement: Placement,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.storageClassName) ? has(oldSelf.storageClassName) && self.storageClassName == oldSelf.storageClassName : !has(oldSelf.storageClassName)",
    "fieldPath": ".storageClassName",
    "message": "is fixed when the cluster is created",
}]))]
pub struct Storage {
    /// May grow, if the storage class allows it.
    #[schemars(extend("x-kubernetes-validations" = [
        {
            "rule": "quantity(string(self)).compareTo(quantity('64Mi')) >= 0",
            "message": "must be at least 64Mi",
        },
        {
            "rule": "quantity(string(self)).compareTo(quantity(string(oldSelf))) >= 0",
            "message": "cannot shrink",
        },
    ]))]
    pub size: Amount,
    /// Omitted: the default class. Fixed at creation.
    #[schemars(length(max = 253))]
    pub storage_class_name: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Core {
    /// How many nodes store data. Lowering it first moves the data off those that leave.
    #[schemars(range(min = 1, max = 2000))]
    pub replicas: u32,
    /// One for each disk of a node. Data lives in the folder NAMESPACE/NAME of each.
    #[schemars(length(min = 1, max = 48))]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["hostPath"]))]
    pub volumes: Vec<CoreVolume>,
    /// What each NodeManager offers to jobs.
    pub capacity: Capacity,
    /// Each DataNode's requests and limits. The NodeManager's follow from capacity.
    pub resources: Option<Resources>,
    #[serde(flatten)]
    pub placement: Placement,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CoreVolume {
    /// A folder on the node, under one of the prefixes that the operator allows.
    #[schemars(length(max = 200), pattern("^(/[A-Za-z0-9_][A-Za-z0-9_.:-]*)+$"))]
    pub host_path: String,
    /// The part of the disk that blocks leave free for shuffle data: 25%, or 100Gi.
    #[serde(default = "default_reserve")]
    pub reserved: Portion,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Hdfs {
    /// Copies of each block, for new files.
    #[schemars(range(min = 1, max = 16))]
    pub replication: u16,
    /// The block size of new files.
    #[schemars(extend("x-kubernetes-validations" = [{
        "rule": "quantity(string(self)).isInteger() && quantity(string(self)).asInteger() >= 1048576 && quantity(string(self)).asInteger() % 512 == 0",
        "message": "must be at least 1Mi, and a multiple of 512",
    }]))]
    pub block_size: Amount,
    /// How long deleted files stay in the trash. 0s turns it off.
    pub trash: Span,
    /// Evens out the DataNodes' use of their disks.
    pub balancer: Balancer,
    /// Further namespaces, each with NameNodes of its own, on the same DataNodes. They cannot be
    /// removed, since their blocks would no longer be looked after.
    #[schemars(length(max = 16))]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    #[schemars(extend("x-kubernetes-validations" = [
        {
            "rule": "self.all(a, self.all(b, a.name == b.name || !(a.mountPath + '/').startsWith(b.mountPath + '/')))",
            "message": "no mountPath may equal or lie inside another",
        },
        {
            "rule": "oldSelf.all(before, self.exists(now, now.name == before.name))",
            "message": "a namespace cannot be removed",
        },
    ]))]
    pub namespaces: Vec<Namespace>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Balancer {
    /// Blocks move when a DataNode's use differs from the mean by more than this many percent.
    #[schemars(range(min = 1, max = 100))]
    pub threshold: u32,
    /// Bytes a second that each DataNode may spend on it.
    pub bandwidth: Amount,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Namespace {
    /// Its URI is hdfs://CLUSTER-NAME.
    #[schemars(length(max = 16), pattern("^[a-z][a-z0-9]*$"))]
    #[schemars(extend("x-kubernetes-validations" = [
        {"rule": "self != 'main'", "message": "main is the namespace at /"},
    ]))]
    pub name: String,
    /// Where clients see it, such as /logs.
    #[schemars(length(max = 128), pattern("^(/[A-Za-z0-9_][A-Za-z0-9_.-]*)+$"))]
    pub mount_path: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Yarn {
    /// Changes apply with no restart. A queue named default always exists; unless it is listed,
    /// it has the share that the others leave.
    #[schemars(length(max = 64))]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    #[schemars(extend("x-kubernetes-validations" = [{
        "rule": "self.map(queue, queue.name.contains('.') ? 0 : queue.share).sum() <= 100",
        "message": "the shares of the outermost queues add up to more than 100",
    }]))]
    pub queues: Vec<Queue>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!has(self.max) || self.max >= self.share",
    "fieldPath": ".max",
    "message": "must be at least share",
}]))]
pub struct Queue {
    /// Dots nest queues: etl.nightly is inside etl, which must be listed too.
    #[schemars(length(max = 128), pattern(r"^[A-Za-z0-9_-]+(\.[A-Za-z0-9_-]+)*$"))]
    pub name: String,
    /// The percentage of its parent that it is guaranteed.
    #[schemars(range(max = 100))]
    pub share: u32,
    /// The percentage of its parent that it may reach by borrowing. Omitted: 100.
    #[schemars(range(min = 1, max = 100))]
    pub max: Option<u32>,
    /// Fifo serves its oldest job first; Fair shares among its jobs.
    #[serde(default)]
    pub ordering: Ordering,
    /// Who may submit to it. Omitted: anyone.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub users: Vec<String>,
    /// Jobs beyond this many wait.
    #[schemars(range(min = 1, max = 1_000_000))]
    pub max_running_jobs: Option<u32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Ordering {
    #[default]
    Fifo,
    Fair,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "kebab-case")]
pub struct ClientConfig {
    /// Properties of core-site.xml. Values are strings, so quote numbers.
    pub core_site: BTreeMap<String, String>,
    /// Properties of hdfs-site.xml.
    pub hdfs_site: BTreeMap<String, String>,
    /// Properties of yarn-site.xml.
    pub yarn_site: BTreeMap<String, String>,
    /// Properties of mapred-site.xml.
    pub mapred_site: BTreeMap<String, String>,
}

impl Default for Topology {
    fn default() -> Self {
        Self { rack_labels: vec!["topology.kubernetes.io/zone".to_owned()] }
    }
}

impl Default for JournalNodes {
    fn default() -> Self {
        let storage = Storage { size: Amount::of("2Gi"), storage_class_name: None };
        Self { replicas: 3, storage, resources: None, placement: Placement::default() }
    }
}

impl Default for NameNodes {
    fn default() -> Self {
        let storage = Storage { size: Amount::of("10Gi"), storage_class_name: None };
        Self { replicas: 2, storage, resources: None, placement: Placement::default() }
    }
}

impl Default for ResourceManagers {
    fn default() -> Self {
        Self { replicas: 2, resources: None, placement: Placement::default() }
    }
}

impl Default for Core {
    fn default() -> Self {
        Self {
            replicas: 3,
            volumes: vec![CoreVolume {
                host_path: DEFAULT_HOST_PATH.to_owned(),
                reserved: default_reserve(),
            }],
            capacity: Capacity::default(),
            resources: None,
            placement: Placement::default(),
        }
    }
}

pub const DEFAULT_HOST_PATH: &str = "/var/lib/howdah";

fn default_reserve() -> Portion {
    Portion::Percent(25)
}

impl Default for Hdfs {
    fn default() -> Self {
        Self {
            replication: 3,
            block_size: Amount::of("128Mi"),
            trash: Span::of("24h"),
            balancer: Balancer::default(),
            namespaces: vec![],
        }
    }
}

impl Default for Balancer {
    fn default() -> Self {
        Self { threshold: 10, bandwidth: Amount::of("100Mi") }
    }
}
