//! What the plans need to know of Kubernetes' objects. A change to anything else wakes nobody.

use std::collections::BTreeMap;

use howdah_api::{Amount, HadoopCluster, HadoopJob, HadoopTaskGroup};
use k8s_openapi::{api::core::v1::Taint, jiff::Timestamp};
use kube::{Resource, ResourceExt, api::DynamicObject};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Key, Kind};
use crate::objects::names::{self, component};

/// What is kept of one kind of object.
pub trait View: PartialEq + Send + Sync + Sized + 'static {
    /// `None` for an object that is of no use to us.
    fn of(object: DynamicObject) -> Option<Self>;

    /// The resources that must be looked at again when this changes.
    fn concerns(&self, key: &Key) -> Vec<Key>;

    /// Whether the change from `before` calls for that.
    fn differs(&self, before: &Self) -> bool {
        self != before
    }
}

/// Stands for every cluster in [`View::concerns`].
pub fn all_clusters() -> Key {
    Key::new(Kind::Cluster, "", "")
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    pub name: String,
    pub labels: BTreeMap<String, String>,
    pub taints: Vec<Taint>,
    pub cordoned: bool,
    /// It is marked as one that returns from its drain.
    pub reboots: bool,
    /// `None` while it is Ready.
    pub down_since_ms: Option<u64>,
}

impl View for Node {
    fn of(object: DynamicObject) -> Option<Self> {
        let (spec, ready) = (&object.data["spec"], condition(&object.data, "Ready"));
        let since = time_ms(&ready["lastTransitionTime"]).unwrap_or(created_ms(&object));
        Some(Self {
            name: object.name_any(),
            taints: serde_json::from_value(spec["taints"].clone()).unwrap_or_default(),
            cordoned: spec["unschedulable"] == true,
            reboots: object.annotations().get(names::REBOOT).is_some_and(|it| it != "false"),
            down_since_ms: (ready["status"] != "True").then_some(since),
            labels: object.metadata.labels.unwrap_or_default(),
        })
    }

    fn concerns(&self, _: &Key) -> Vec<Key> {
        vec![all_clusters()]
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pod {
    pub name: String,
    pub uid: String,
    /// The cluster that it is part of; empty for a job's.
    pub instance: String,
    pub component: String,
    /// Its StatefulSet, task group or job.
    pub set: String,
    /// The uid of its controller.
    pub owner: String,
    pub revision: String,
    /// Its first container's.
    pub image: String,
    /// Where it runs. A DaemonSet's pod is for its node before it is scheduled.
    pub node: Option<String>,
    pub ip: Option<String>,
    pub host_paths: Vec<String>,
    pub created_ms: u64,
    pub ready_since_ms: Option<u64>,
    pub ready_containers: Vec<String>,
    pub deleting: bool,
    pub draining_since_ms: Option<u64>,
    /// Why it does not run, where Kubernetes knows more than that it is starting.
    pub trouble: Option<String>,
    /// How it ended, or how a job's step did.
    pub ending: Option<Ending>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Ending {
    pub exit_code: Option<i32>,
    pub message: String,
}

impl Pod {
    pub fn is_ready(&self) -> bool {
        self.ready_since_ms.is_some() && !self.deleting
    }
}

impl View for Pod {
    fn of(object: DynamicObject) -> Option<Self> {
        let (spec, status) = (&object.data["spec"], &object.data["status"]);
        let label = |name| object.labels().get(name).cloned().unwrap_or_default();
        let ready = condition(&object.data, "Ready");
        let ready_containers = list(&status["containerStatuses"]).filter(|it| it["ready"] == true);
        let meant_for = spec.pointer(
            "/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution\
             /nodeSelectorTerms/0/matchFields/0/values/0",
        );
        let controller = object.owner_references().iter().find(|it| it.controller == Some(true));
        Some(Self {
            name: object.name_any(),
            uid: object.uid()?,
            instance: label(names::INSTANCE),
            component: label(names::COMPONENT),
            set: label(names::SET),
            owner: controller.map(|owner| owner.uid.clone()).unwrap_or_default(),
            revision: object.annotations().get(names::REVISION).cloned().unwrap_or_default(),
            image: text(&spec["containers"][0]["image"]).unwrap_or_default(),
            node: text(&spec["nodeName"]).or(meant_for.and_then(text)),
            ip: text(&status["podIP"]),
            host_paths: list(&spec["volumes"])
                .filter_map(|it| text(&it["hostPath"]["path"]))
                .collect(),
            created_ms: created_ms(&object),
            ready_since_ms: time_ms(&ready["lastTransitionTime"])
                .filter(|_| ready["status"] == "True"),
            ready_containers: ready_containers.filter_map(|it| text(&it["name"])).collect(),
            deleting: object.metadata.deletion_timestamp.is_some(),
            draining_since_ms: object
                .annotations()
                .get(names::DRAINING_SINCE)
                .and_then(|it| it.parse().ok()),
            trouble: trouble(&object.data),
            ending: ending(status),
        })
    }

    fn concerns(&self, key: &Key) -> Vec<Key> {
        match self.component.as_str() {
            component::JOB => vec![Key::new(Kind::Job, &key.namespace, &self.set)],
            _ => vec![Key::new(Kind::Cluster, &key.namespace, &self.instance)],
        }
    }
}

fn trouble(pod: &Value) -> Option<String> {
    let scheduled = condition(pod, "PodScheduled");
    if scheduled["status"] == "False" {
        return Some(format!("it fits no node: {}", text(&scheduled["message"])?));
    }
    let status = &pod["status"];
    let mut containers =
        list(&status["initContainerStatuses"]).chain(list(&status["containerStatuses"]));
    containers.find_map(|container| {
        let name = text(&container["name"])?;
        match container["state"]["waiting"]["reason"].as_str() {
            Some(
                "ErrImagePull" | "ImagePullBackOff" | "ErrImageNeverPull" | "InvalidImageName",
            ) => Some(format!("the image {} cannot be pulled", text(&container["image"])?)),
            Some("CreateContainerConfigError") => text(&container["state"]["waiting"]["message"]),
            _ if container["ready"] == true => None,
            _ => {
                let said = text(&container["lastState"]["terminated"]["message"])?;
                Some(format!("{name} keeps ending: {}", last_line(&said)))
            }
        }
    })
}

fn ending(status: &Value) -> Option<Ending> {
    let step =
        list(&status["containerStatuses"]).find(|it| it["name"] == crate::objects::STEP_CONTAINER);
    let ended = step.map_or(&Value::Null, |step| &step["state"]["terminated"]);
    if ended.is_null() && !matches!(status["phase"].as_str(), Some("Failed" | "Succeeded")) {
        return None;
    }
    let said = [&status["message"], &ended["message"], &ended["reason"]].into_iter().find_map(text);
    Some(Ending {
        exit_code: ended["exitCode"].as_i64().map(|code| code as i32),
        message: last_line(&said.unwrap_or_default()).to_owned(),
    })
}

fn last_line(log: &str) -> &str {
    let line = log.trim_end().lines().next_back().unwrap_or_default();
    &line[..line.floor_char_boundary(300)]
}

/// A master's PersistentVolumeClaim.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Claim {
    pub name: String,
    pub instance: String,
    pub volume: Option<String>,
    pub requested_bytes: u64,
    pub deleting: bool,
}

impl View for Claim {
    fn of(object: DynamicObject) -> Option<Self> {
        let spec = &object.data["spec"];
        let requested = text(&spec["resources"]["requests"]["storage"])?.parse::<Amount>();
        Some(Self {
            name: object.name_any(),
            instance: object.labels().get(names::INSTANCE)?.clone(),
            volume: text(&spec["volumeName"]),
            requested_bytes: requested.map_or(u64::MAX, |amount| amount.whole()),
            deleting: object.metadata.deletion_timestamp.is_some(),
        })
    }

    fn concerns(&self, key: &Key) -> Vec<Key> {
        vec![Key::new(Kind::Cluster, &key.namespace, &self.instance)]
    }
}

/// A PersistentVolume that the operator has labelled.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Volume {
    pub name: String,
    pub namespace: String,
    pub instance: String,
    /// The claim that it is or was bound to.
    pub claim: String,
    pub retained: bool,
    pub cluster_id: Option<String>,
    pub journal_nodes: Option<u32>,
    pub version: Option<String>,
    pub size: String,
    pub class: String,
    pub created_ms: u64,
}

impl View for Volume {
    fn of(object: DynamicObject) -> Option<Self> {
        let spec = &object.data["spec"];
        Some(Self {
            name: object.name_any(),
            namespace: object.labels().get(names::CLUSTER_NAMESPACE)?.clone(),
            instance: object.labels().get(names::INSTANCE)?.clone(),
            claim: text(&spec["claimRef"]["name"]).unwrap_or_default(),
            retained: spec["persistentVolumeReclaimPolicy"] == "Retain",
            cluster_id: object.annotations().get(names::CLUSTER_ID).cloned(),
            journal_nodes: object
                .annotations()
                .get(names::JOURNAL_NODES)
                .and_then(|it| it.parse().ok()),
            version: object.annotations().get(names::PINNED_VERSION).cloned(),
            size: text(&spec["capacity"]["storage"])?,
            class: text(&spec["storageClassName"]).unwrap_or_default(),
            created_ms: created_ms(&object),
        })
    }

    fn concerns(&self, _: &Key) -> Vec<Key> {
        vec![Key::new(Kind::Cluster, &self.namespace, &self.instance)]
    }
}

/// Something that the operator applies for a cluster.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Owned {
    pub name: String,
    pub instance: String,
    pub uid: String,
    /// The uid of its controller.
    pub owner: String,
    /// Changes when anything but its status does.
    pub version: String,
    /// The size and class of a StatefulSet's claims, which cannot change.
    pub claim_template: Option<Value>,
}

impl View for Owned {
    fn of(object: DynamicObject) -> Option<Self> {
        let controller = object.owner_references().iter().find(|it| it.controller == Some(true));
        let generation = object.metadata.generation.map(|generation| generation.to_string());
        Some(Self {
            name: object.name_any(),
            instance: object.labels().get(names::INSTANCE)?.clone(),
            uid: object.uid()?,
            owner: controller.map(|owner| owner.uid.clone()).unwrap_or_default(),
            version: generation.or(object.resource_version())?,
            claim_template: object.data.pointer("/spec/volumeClaimTemplates/0/spec").cloned(),
        })
    }

    fn concerns(&self, key: &Key) -> Vec<Key> {
        vec![Key::new(Kind::Cluster, &key.namespace, &self.instance)]
    }
}

impl View for HadoopCluster {
    fn of(object: DynamicObject) -> Option<Self> {
        parse(object)
    }

    fn concerns(&self, key: &Key) -> Vec<Key> {
        vec![key.clone()]
    }

    fn differs(&self, before: &Self) -> bool {
        edited(self, before)
    }
}

impl View for HadoopTaskGroup {
    fn of(object: DynamicObject) -> Option<Self> {
        parse(object)
    }

    fn concerns(&self, key: &Key) -> Vec<Key> {
        vec![Key::new(Kind::Cluster, &key.namespace, &self.spec.cluster)]
    }

    fn differs(&self, before: &Self) -> bool {
        edited(self, before)
    }
}

impl View for HadoopJob {
    fn of(object: DynamicObject) -> Option<Self> {
        parse(object)
    }

    fn concerns(&self, key: &Key) -> Vec<Key> {
        vec![key.clone()]
    }

    fn differs(&self, before: &Self) -> bool {
        edited(self, before)
    }
}

/// Our own reports are no news to us.
fn edited<K: Resource>(now: &K, before: &K) -> bool {
    let (now, before) = (now.meta(), before.meta());
    (&now.uid, now.generation, &now.deletion_timestamp)
        != (&before.uid, before.generation, &before.deletion_timestamp)
}

/// A resource that cannot be read is passed over, so that it holds up no other.
fn parse<K: Resource + DeserializeOwned>(mut object: DynamicObject) -> Option<K> {
    object.metadata.managed_fields = None;
    object.metadata.annotations = None;
    let (namespace, name) = (object.namespace(), object.name_any());
    let parsed = serde_json::to_value(object).and_then(serde_json::from_value);
    parsed
        .inspect_err(|error| tracing::error!(namespace, name, %error, "cannot read a resource"))
        .ok()
}

fn condition<'a>(object: &'a Value, kind: &str) -> &'a Value {
    list(&object["status"]["conditions"]).find(|it| it["type"] == kind).unwrap_or(&Value::Null)
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn text(value: &Value) -> Option<String> {
    value.as_str().filter(|text| !text.is_empty()).map(str::to_owned)
}

fn time_ms(value: &Value) -> Option<u64> {
    value.as_str()?.parse::<Timestamp>().ok()?.as_millisecond().try_into().ok()
}

pub fn created_ms(resource: &impl Resource) -> u64 {
    let created = resource.meta().creation_timestamp.as_ref();
    created.map_or(0, |time| time.0.as_millisecond().max(0) as u64)
}
