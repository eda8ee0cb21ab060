//! From what was seen of a cluster to what should happen next. No I/O and no clock.
//!
//! The plan remembers nothing. What must outlive a round is in the status, which is stored before
//! any step is taken, so an operator may be killed between any two requests.

mod masters;
mod members;
mod placement;
mod release;
#[cfg(test)]
mod simulation;
mod status;
mod tasks;
mod version;
mod volumes;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use howdah_api::{
    ClusterSpec, ClusterStatus, CoreNode, HadoopCluster, HadoopTaskGroup, READY, TaskGroupStatus,
    manifest::FieldError,
};
use howdah_runtime::{
    ClusterId, Role,
    control::{
        access::Policy,
        hdfs::NameNodeStatus,
        workers::{Worker, WorkerList},
        yarn::{ResourceManagerStatus, Scheduling},
    },
};

use crate::{
    control::{self, MasterStatus},
    kubernetes::{
        News,
        views::{Claim, Node, Pod, Volume},
    },
    objects::{Blueprint, Cluster, MasterSet, names::component},
};

/// All that a plan depends on.
#[derive(Clone, Debug)]
pub struct Observation {
    pub now_ms: u64,
    pub cluster: Arc<HadoopCluster>,
    pub groups: Vec<Arc<HadoopTaskGroup>>,
    /// In the order of their names.
    pub nodes: Vec<Arc<Node>>,
    /// Likewise.
    pub pods: Vec<Arc<Pod>>,
    pub claims: Vec<Arc<Claim>>,
    pub volumes: Vec<Arc<Volume>>,
    /// The names of the StatefulSets that exist.
    pub stateful_sets: Vec<String>,
    /// The masters that answered, by pod.
    pub masters: BTreeMap<String, MasterStatus>,
    /// How many JournalNodes hold the logs and vote. They are asked only when one is to restart.
    pub voters: usize,
    /// What the last [`Step::Format`] gave.
    pub formatted: Option<Result<ClusterId, String>>,
    /// The API server's, or why they cannot be read.
    pub signing_keys: Result<Arc<str>, String>,
    /// What each set of masters has taken from this operator, by the set's name.
    pub briefed: BTreeMap<String, Briefing>,
    /// What went wrong in the last round.
    pub failures: Vec<String>,
}

/// An access policy, and the epoch of the master that is given it. A later epoch may follow a
/// restore, which brings an older policy back.
#[derive(Clone, Debug, PartialEq)]
pub struct Briefing {
    pub epoch: u64,
    pub policy: Policy,
}

#[derive(Debug)]
pub struct Plan {
    /// `None` leaves every object as it is.
    pub workloads: Option<Workloads>,
    pub steps: Vec<Step>,
    pub status: ClusterStatus,
    /// In the order of the observation's groups.
    pub groups: Vec<TaskGroupStatus>,
    /// To announce once the status is stored.
    pub news: Vec<News>,
    /// When to ask the daemons again.
    pub pace: Duration,
}

/// How much of the blueprint should exist.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Workloads {
    /// For each set of masters; `None` while its StatefulSet must not be made.
    pub replicas: Vec<Option<u32>>,
    pub core: bool,
    /// The nodes whose drain must wait.
    pub guards: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// Puts a core pod on the node, or takes it away.
    Label {
        node: String,
        core: bool,
    },
    /// Makes a master's volume outlive its claim, and marks it as this cluster's.
    Retain {
        volume: String,
        cluster_id: Option<String>,
        version: Option<String>,
    },
    /// Binds a retained volume to a new claim of its old name.
    Reclaim(Arc<Volume>),
    Grow {
        claim: String,
        size: String,
    },
    Format,
    SetWorkers {
        role: Role,
        pod: Arc<Pod>,
        workers: WorkerList,
    },
    SetPolicy {
        role: Role,
        pod: Arc<Pod>,
        briefing: Briefing,
    },
    SetScheduling {
        pod: Arc<Pod>,
        scheduling: Scheduling,
    },
    HandOver {
        role: Role,
        pod: Arc<Pod>,
    },
    Delete {
        pod: Arc<Pod>,
        why: &'static str,
    },
    CreateGuard {
        node: String,
    },
    CreateTask {
        group: Arc<HadoopTaskGroup>,
        name: String,
    },
    DrainTask(Arc<Pod>),
}

impl Step {
    /// Such a step is taken only on what the API server says now, never on the cache's word.
    pub fn is_disruptive(&self) -> bool {
        matches!(
            self,
            Self::Label { core: false, .. } | Self::HandOver { .. } | Self::Delete { .. }
        )
    }
}

/// While something is under way; often enough for a task group to answer demand; and at rest.
const BUSY: Duration = Duration::from_millis(250);
const ALERT: Duration = Duration::from_millis(500);
const AT_REST: Duration = Duration::from_secs(3);

pub fn plan(
    observation: &Observation,
    cluster: &Cluster,
    blueprint: Result<&Blueprint, &FieldError>,
) -> Plan {
    let seen = Seen::new(observation, cluster);
    let mut out = Draft::default();
    let mut members = seen.recorded_members();
    let workloads = match blueprint {
        Err(error) => {
            out.problem("InvalidSpec", error.to_string());
            None
        }
        Ok(_) if seen.spec.paused => None,
        Ok(_) if version::is_being_taken_back(&seen) => {
            out.wait("the version of the retained volumes to be recorded");
            None
        }
        Ok(_) if seen.spec.stopped => Some(stop(&seen, &mut out)),
        Ok(blueprint) => Some(run(&seen, blueprint, &mut members, &mut out)),
    };
    let groups = observation.groups.iter().map(|group| tasks::status(&seen, group)).collect();
    let mut status = status::report(&seen, members, &mut out);
    let is_at_rest = workloads.is_some() && out.waits.is_empty() && status.conditions.holds(READY);
    status.pinned_version =
        if is_at_rest { status.version.clone() } else { version::pinned(&seen) };
    let has_daemons = observation.pods.iter().any(|pod| pod.ip.is_some());
    let pace = if !has_daemons || !observation.failures.is_empty() {
        AT_REST
    } else if !out.waits.is_empty() || !out.steps.is_empty() {
        BUSY
    } else if observation.groups.iter().any(|group| group.spec.autoscale.is_some()) {
        ALERT
    } else {
        AT_REST
    };
    Plan { workloads, steps: out.steps, status, groups, news: out.news, pace }
}

fn run(
    seen: &Seen,
    blueprint: &Blueprint,
    members: &mut Vec<CoreNode>,
    out: &mut Draft,
) -> Workloads {
    let withheld = volumes::keep(seen, out);
    let replicas = seen.cluster.sets().iter().map(|set| masters::replicas(seen, set));
    let replicas = replicas.zip(withheld).map(|(count, withheld)| (!withheld).then_some(count));
    masters::format(seen, out);
    let masters_are_current = masters::roll(seen, blueprint, out);
    placement::choose(seen, members, out);
    let guards = members::tend(seen, blueprint, masters_are_current, members, out);
    let task_workers = tasks::scale(seen, out);
    instruct_masters(seen, release::workers(members).workers, task_workers, out);
    brief_masters(seen, out);
    Workloads { replicas: replicas.collect(), core: true, guards }
}

/// Gives racks, intents and queues to each active master that lacks them.
fn instruct_masters(seen: &Seen, core: Vec<Worker>, tasks: Vec<Worker>, out: &mut Draft) {
    for set in seen.cluster.sets() {
        let Some((pod, status)) = seen.active(set) else { continue };
        let mut workers = WorkerList { workers: core.clone() };
        if set.role == Role::ResourceManager {
            workers.workers.extend(tasks.iter().cloned());
            let scheduling = Scheduling {
                queues: seen.spec.yarn.queues.iter().map(control::queue).collect(),
                task_node_sizes: tasks::sizes(seen),
            };
            if status.lacks_scheduling(&scheduling) {
                out.steps.push(Step::SetScheduling { pod: pod.clone(), scheduling });
            }
        }
        if !status.has_workers(&workers) {
            out.steps.push(Step::SetWorkers { role: set.role, pod: pod.clone(), workers });
        }
    }
}

/// Tells each active master who may log in. With no keys to send, it keeps those that it has.
fn brief_masters(seen: &Seen, out: &mut Draft) {
    let policy = match seen.signing_keys() {
        Ok(keys) => seen.cluster.policy(keys),
        Err(why) => return out.problem("NoSigningKeys", why),
    };
    for set in seen.cluster.sets() {
        let Some((pod, status)) = seen.active(set) else { continue };
        let briefing = Briefing { epoch: status.epoch(), policy: policy.clone() };
        if seen.observation.briefed.get(&set.name) != Some(&briefing) {
            out.wait(format!("{} to take the access policy", pod.name));
            out.steps.push(Step::SetPolicy { role: set.role, pod: pod.clone(), briefing });
        }
    }
}

/// Stops each daemon while those that it depends on still answer.
fn stop(seen: &Seen, out: &mut Draft) -> Workloads {
    let pods = &seen.observation.pods;
    let layers = pods.iter().filter(|pod| pod.component != component::GUARD).map(|pod| {
        match pod.component.as_str() {
            "journalnode" => 0,
            "namenode" => 1,
            _ => 2,
        }
    });
    let last_layer = layers.max().unwrap_or(0);
    for pod in
        pods.iter().filter(|pod| [component::GUARD, component::TASK].contains(&&*pod.component))
    {
        out.delete(pod, "the cluster is stopped");
    }
    if !pods.is_empty() {
        out.wait(format!("{} pods to stop", pods.len()));
    }
    volumes::retain(seen, out);
    let replicas = seen.cluster.sets().iter().map(|set| {
        let needed = match set.role {
            Role::JournalNode => last_layer > 0,
            Role::NameNode => last_layer > 1,
            _ => false,
        };
        // One made now would make claims of its own at the start, and pass over retained volumes.
        let exists = seen.observation.stateful_sets.contains(&set.name);
        exists.then_some(if needed { set.replicas } else { 0 })
    });
    Workloads { replicas: replicas.collect(), core: false, guards: vec![] }
}

/// What the parts of the plan have decided so far.
#[derive(Default)]
struct Draft {
    steps: Vec<Step>,
    /// Each completes "waiting for ...".
    waits: Vec<String>,
    /// Why the cluster is degraded.
    problems: Vec<(&'static str, String)>,
    news: Vec<News>,
}

impl Draft {
    fn wait(&mut self, what: impl Into<String>) {
        let what = what.into();
        if !self.waits.contains(&what) {
            self.waits.push(what);
        }
    }

    fn problem(&mut self, reason: &'static str, message: impl Into<String>) {
        self.problems.push((reason, message.into()));
    }

    fn delete(&mut self, pod: &Arc<Pod>, why: &'static str) {
        if !pod.deleting {
            self.steps.push(Step::Delete { pod: pod.clone(), why });
        }
    }
}

/// An observation, with the questions that several parts of the plan ask of it.
struct Seen<'a> {
    observation: &'a Observation,
    cluster: &'a Cluster<'a>,
    spec: &'a ClusterSpec,
    now_ms: u64,
    core_label: String,
    core_pods: BTreeMap<&'a str, &'a Arc<Pod>>,
}

impl<'a> Seen<'a> {
    fn new(observation: &'a Observation, cluster: &'a Cluster<'a>) -> Self {
        let mut core: Vec<_> =
            observation.pods.iter().filter(|pod| pod.component == component::CORE).collect();
        // Where a node has two, the one that is not on its way out counts.
        core.sort_by_key(|pod| !pod.deleting);
        Self {
            spec: &observation.cluster.spec,
            now_ms: observation.now_ms,
            core_label: cluster.names.core_label(),
            core_pods: core
                .into_iter()
                .filter_map(|pod| Some((pod.node.as_deref()?, pod)))
                .collect(),
            observation,
            cluster,
        }
    }

    fn status(&self) -> Option<&'a ClusterStatus> {
        self.observation.cluster.status.as_ref()
    }

    fn signing_keys(&self) -> Result<&'a str, &'a String> {
        match self.cluster.is_authenticated() {
            true => self.observation.signing_keys.as_deref(),
            false => Ok(""),
        }
    }

    fn recorded_members(&self) -> Vec<CoreNode> {
        self.status().map(|status| status.core_nodes.clone()).unwrap_or_default()
    }

    /// From the status, a retained volume, the journal or a NameNode.
    fn cluster_id(&self) -> Option<String> {
        let Observation { volumes, formatted, .. } = self.observation;
        let recorded = self.status().and_then(|status| status.cluster_id.clone());
        recorded
            .or_else(|| volumes.iter().find_map(|volume| volume.cluster_id.clone()))
            .or_else(|| Some(formatted.as_ref()?.as_ref().ok()?.to_string()))
            .or_else(|| Some(self.main_name_node()?.cluster_id.clone()))
    }

    fn node(&self, name: &str) -> Option<&'a Node> {
        let nodes = &self.observation.nodes;
        Some(&nodes[nodes.binary_search_by(|node| node.name.as_str().cmp(name)).ok()?])
    }

    fn pod(&self, name: &str) -> Option<&'a Arc<Pod>> {
        let pods = &self.observation.pods;
        Some(&pods[pods.binary_search_by(|pod| pod.name.as_str().cmp(name)).ok()?])
    }

    fn core_pod(&self, node: &str) -> Option<&'a Arc<Pod>> {
        self.core_pods.get(node).copied()
    }

    /// Those beyond its replicas too.
    fn pods_of(&self, set: &MasterSet) -> impl Iterator<Item = &'a Arc<Pod>> {
        let pods = self.observation.pods.iter();
        pods.filter(|pod| pod.set == set.name && pod.component == set.role.as_str())
    }

    fn active(&self, set: &MasterSet) -> Option<(&'a Arc<Pod>, &'a MasterStatus)> {
        let answers = self
            .pods_of(set)
            .filter_map(|pod| Some((pod, self.observation.masters.get(&pod.name)?)));
        answers.filter(|(_, status)| status.is_active()).max_by_key(|(_, status)| status.epoch())
    }

    fn name_node(&self, set: &MasterSet) -> Option<&'a NameNodeStatus> {
        match self.active(set)? {
            (_, MasterStatus::NameNode(status)) => Some(status),
            _ => None,
        }
    }

    fn main_name_node(&self) -> Option<&'a NameNodeStatus> {
        self.name_node(self.cluster.sets_of(Role::NameNode).next()?)
    }

    fn resource_manager(&self) -> Option<&'a ResourceManagerStatus> {
        match self.active(self.cluster.sets_of(Role::ResourceManager).next()?)? {
            (_, MasterStatus::ResourceManager(status)) => Some(status),
            _ => None,
        }
    }

    fn data_node_is_live(&self, node: &str) -> bool {
        self.main_name_node().is_some_and(|status| {
            status.data_nodes.iter().any(|data_node| data_node.live && data_node.node == node)
        })
    }

    /// A pod that is only slow may yet return, which its successor will not while the new
    /// settings keep another pod from starting.
    fn has_nothing_to_lose(&self, blueprint: &Blueprint, unready: &Pod) -> bool {
        let workloads = || blueprint.stateful_sets.iter().chain([&blueprint.daemon_set]);
        let mut failing = self.observation.pods.iter().filter(|pod| pod.trouble.is_some());
        unready.trouble.is_some()
            || !failing.any(|pod| workloads().any(|it| it.revision == pod.revision))
    }

    fn has_passed(&self, since_ms: u64, length: Duration) -> bool {
        u128::from(self.now_ms.saturating_sub(since_ms)) >= length.as_millis()
    }
}

/// Completes "waiting for ...".
fn to_be_ready(name: &str, pod: Option<&Arc<Pod>>) -> String {
    match pod.and_then(|pod| pod.trouble.as_ref()) {
        Some(trouble) => format!("{name} to be ready ({trouble})"),
        None => format!("{name} to be ready"),
    }
}
