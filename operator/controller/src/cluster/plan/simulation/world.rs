//! Kubernetes and the daemons, as they answer the plan's steps. It panics at a step that does harm.

use std::{collections::BTreeMap, sync::Arc};

use howdah_api::{ClusterSpec, HadoopCluster};
use howdah_runtime::{
    ClusterId, Role,
    control::{
        hdfs::NameNodeStatus,
        workers::WorkerList,
        yarn::{NodeManagerStatus, ResourceManagerStatus},
    },
};
use serde_json::Value;

use super::hdfs::Hdfs;
use crate::{
    cluster::plan::{Briefing, Observation, Plan, Step, Workloads, plan},
    control::MasterStatus,
    kubernetes::views::{Claim, Node, Pod, Volume},
    objects::{Blueprint, Cluster, Installation, MasterSet, Workload, names},
};

pub const ZONE: &str = "topology.kubernetes.io/zone";
pub const BROKEN_IMAGE: &str = "broken";
const ROUND_MS: u64 = 2000;

pub struct World {
    pub now_ms: u64,
    pub cluster: HadoopCluster,
    pub nodes: Vec<Node>,
    pub pods: BTreeMap<String, Pod>,
    pub hdfs: Hdfs,
    pub blueprint: Blueprint,
    /// As last applied.
    stored: Option<(Blueprint, Workloads)>,
    installation: Installation,
    sets: Vec<MasterSet>,
    volumes: BTreeMap<String, Volume>,
    id: Option<ClusterId>,
    /// By set.
    active: BTreeMap<String, String>,
    yarn_workers: WorkerList,
    briefed: BTreeMap<String, Briefing>,
    pods_made: u64,
}

impl World {
    pub fn new(zones: &[&str]) -> Self {
        let mut cluster = HadoopCluster::new("demo", ClusterSpec::default());
        cluster.metadata.namespace = Some("hadoop".into());
        let installation = Installation::default();
        let model = Cluster::new(&cluster, &installation);
        let node = |(index, zone): (usize, &&str)| Node {
            name: format!("node-{index}"),
            labels: [(ZONE.to_owned(), zone.to_string())].into(),
            ..Node::default()
        };
        Self {
            now_ms: 0,
            nodes: zones.iter().enumerate().map(node).collect(),
            pods: BTreeMap::new(),
            hdfs: Hdfs::default(),
            blueprint: model.blueprint("").unwrap(),
            stored: None,
            sets: model.sets().to_vec(),
            volumes: BTreeMap::new(),
            id: None,
            active: BTreeMap::new(),
            yarn_workers: WorkerList::default(),
            briefed: BTreeMap::new(),
            pods_made: 0,
            cluster,
            installation,
        }
    }

    pub fn edit(&mut self, change: impl FnOnce(&mut ClusterSpec)) {
        change(&mut self.cluster.spec);
        self.blueprint = Cluster::new(&self.cluster, &self.installation).blueprint("").unwrap();
    }

    /// One round of the operator, which is killed after `requests` of them, and then of the rest.
    pub fn round(&mut self, requests: usize) -> Plan {
        let observation = self.observe();
        let model = Cluster::new(&observation.cluster, &self.installation);
        let plan = plan(&observation, &model, Ok(&self.blueprint));
        let is_at_rest = !plan.status.conditions.holds(howdah_api::PROGRESSING);
        assert!(!is_at_rest || !plan.steps.iter().any(Step::is_disruptive), "{:?}", plan.steps);
        if requests > 0 {
            self.cluster.status = Some(plan.status.clone());
        }
        if let Some(workloads) = plan.workloads.as_ref().filter(|_| requests > 1) {
            self.store(workloads);
        }
        // Steps go out together, so any of them may be the ones that arrive.
        let steps = plan.steps.iter().cycle().skip(self.pods_made as usize);
        for step in steps.take(plan.steps.len().min(requests.saturating_sub(2))) {
            self.take(step);
        }
        self.pass_time();
        plan
    }

    fn store(&mut self, workloads: &Workloads) {
        let revisions = |blueprint: &Blueprint| -> Vec<String> {
            blueprint
                .stateful_sets
                .iter()
                .chain([&blueprint.daemon_set])
                .map(|it| it.revision.clone())
                .collect()
        };
        let kept = self
            .stored
            .take()
            .filter(|(stored, _)| revisions(stored) == revisions(&self.blueprint));
        self.stored =
            Some((kept.map_or_else(|| self.blueprint.clone(), |(it, _)| it), workloads.clone()));
    }

    fn observe(&self) -> Observation {
        let claims = self.sets.iter().filter(|set| set.storage.is_some()).flat_map(MasterSet::pods);
        let claim = |pod: String| Claim {
            name: names::claim(&pod),
            volume: Some(pod),
            requested_bytes: u64::MAX,
            ..Claim::default()
        };
        let answers = self.pods.values().filter(|pod| pod.is_ready());
        Observation {
            now_ms: self.now_ms,
            cluster: Arc::new(self.cluster.clone()),
            groups: vec![],
            nodes: self.nodes.iter().cloned().map(Arc::new).collect(),
            pods: self.pods.values().cloned().map(Arc::new).collect(),
            claims: claims.map(claim).map(Arc::new).collect(),
            volumes: self.volumes.values().cloned().map(Arc::new).collect(),
            stateful_sets: self.sets.iter().map(|set| set.name.clone()).collect(),
            masters: answers
                .filter_map(|pod| Some((pod.name.clone(), self.answer(pod)?)))
                .collect(),
            voters: self.ready(&self.sets[0].name).count(),
            formatted: self.id.clone().map(Ok),
            signing_keys: Ok("keys".into()),
            briefed: self.briefed.clone(),
            failures: vec![],
        }
    }

    fn answer(&self, pod: &Pod) -> Option<MasterStatus> {
        let active = self.active.get(&pod.set) == Some(&pod.name);
        let node_manager = |node: &String| {
            let intent = self
                .yarn_workers
                .workers
                .iter()
                .find(|it| it.node == *node)
                .map_or(0, |it| it.intent);
            NodeManagerStatus {
                node: node.clone(),
                live: true,
                intent,
                released: true,
                ..Default::default()
            }
        };
        match pod.component.as_str() {
            "namenode" => {
                Some(MasterStatus::NameNode(NameNodeStatus { active, ..self.hdfs.status() }))
            }
            "resourcemanager" => Some(MasterStatus::ResourceManager(ResourceManagerStatus {
                active,
                node_managers: self.hdfs.live.iter().map(node_manager).collect(),
                workers: Some(self.yarn_workers.clone()),
                ..ResourceManagerStatus::default()
            })),
            _ => None,
        }
    }

    fn ready(&self, set: &str) -> impl Iterator<Item = &Pod> {
        self.pods.values().filter(move |pod| pod.set == set && pod.is_ready())
    }

    fn take(&mut self, step: &Step) {
        match step {
            Step::Label { node, core } => {
                let label = names::Names::of(&self.cluster).core_label();
                if !core {
                    self.check_may_stop(node, step);
                }
                let labels = &mut self.nodes.iter_mut().find(|it| it.name == *node).unwrap().labels;
                labels.remove(&label);
                labels.extend(core.then(|| (label, "true".into())));
            }
            Step::Retain { volume, cluster_id, version } => {
                let (name, cluster_id) = (volume.clone(), cluster_id.clone());
                self.volumes.insert(
                    volume.clone(),
                    Volume {
                        name,
                        retained: true,
                        cluster_id,
                        version: version.clone(),
                        ..Volume::default()
                    },
                );
            }
            Step::Format => drop(self.id.get_or_insert_with(ClusterId::random)),
            Step::SetWorkers { role: Role::NameNode, workers, .. } => {
                self.hdfs.workers = workers.clone()
            }
            Step::SetWorkers { workers, .. } => self.yarn_workers = workers.clone(),
            Step::SetPolicy { pod, briefing, .. } => {
                self.briefed.insert(pod.set.clone(), briefing.clone());
            }
            Step::HandOver { pod, .. } => {
                let heir = self
                    .ready(&pod.set)
                    .find(|it| it.name != pod.name)
                    .expect("a handover to nobody");
                self.active.insert(pod.set.clone(), heir.name.clone());
            }
            Step::Delete { pod, .. } => {
                self.check_may_delete(pod, step);
                let mut disks = pod.host_paths.iter().filter(|path| path.ends_with("/hdfs"));
                if disks.any(|path| !self.blueprint.block_folders.contains(path)) {
                    // At worst, every replica was on the disk that it will not get back.
                    for block in &mut self.hdfs.blocks {
                        block.holders.retain(|node| pod.node.as_ref() != Some(node));
                    }
                }
                self.pods.get_mut(&pod.name).unwrap().deleting = true;
            }
            Step::CreateGuard { node } => {
                let name = names::Names::of(&self.cluster).guard(node);
                let guard = Pod {
                    name: name.clone(),
                    component: "guard".into(),
                    node: Some(node.clone()),
                    ..Pod::default()
                };
                self.pods.insert(name, guard);
            }
            other => panic!("nothing here calls for {other:?}"),
        }
    }

    fn check_may_delete(&self, pod: &Pod, step: &Step) {
        let node = pod.node.as_deref().unwrap();
        match pod.component.as_str() {
            "guard" if self.hdfs.live.contains(node) => self.check_may_stop(node, step),
            "core" if pod.is_ready() => self.check_may_stop(node, step),
            "journalnode" | "namenode" | "resourcemanager" if pod.is_ready() => {
                let needed = if pod.component == "journalnode" { 2 } else { 1 };
                assert!(self.ready(&pod.set).count() > needed, "{step:?} breaks a quorum");
                assert_ne!(self.active.get(&pod.set), Some(&pod.name), "{step:?} with no handover");
            }
            _ => {}
        }
    }

    fn check_may_stop(&self, node: &str, step: &Step) {
        let block = self.hdfs.endangered_by(node);
        assert!(block.is_none(), "{step:?} takes the last replica of {block:?}");
    }

    /// What kubelets, workload controllers and daemons do between two rounds.
    fn pass_time(&mut self) {
        self.now_ms += ROUND_MS;
        let label = names::Names::of(&self.cluster).core_label();
        let nodes = self.nodes.clone();
        let node_of =
            |pod: &Pod| nodes.iter().find(|it| pod.node.as_ref() == Some(&it.name)).unwrap();
        // A pod on a node that is down stays until its kubelet confirms.
        self.pods.retain(|_, pod| !pod.deleting || node_of(pod).down_since_ms.is_some());
        for pod in self.pods.values_mut() {
            let node = node_of(pod);
            pod.deleting |= pod.component == "core" && !node.labels.contains_key(&label);
            let runs = node.down_since_ms.is_none() && pod.image != BROKEN_IMAGE;
            pod.trouble = (pod.image == BROKEN_IMAGE).then(|| "its image is broken".into());
            pod.ip = Some("10.0.0.1".into());
            pod.ready_since_ms = runs.then(|| pod.ready_since_ms.unwrap_or(self.now_ms));
            pod.ready_containers = if runs { vec!["datanode".into()] } else { vec![] };
        }
        self.make_pods(&label);

        let core = self.pods.values().filter(|pod| pod.component == "core" && pod.is_ready());
        self.hdfs.live = core.filter_map(|pod| pod.node.clone()).collect();
        let has_journal = self.id.is_some() && self.ready(&self.sets[0].name).count() >= 2;
        for set in &self.sets[1..] {
            let before = self.active.remove(&set.name);
            let heir = self.ready(&set.name).max_by_key(|pod| before.as_ref() == Some(&pod.name));
            let heir = heir.filter(|_| has_journal).map(|pod| (set.name.clone(), pod.name.clone()));
            self.active.extend(heir);
        }
        if self.active.contains_key(&self.sets[1].name) {
            self.hdfs.repair((self.now_ms / ROUND_MS) as usize);
        }
    }

    fn make_pods(&mut self, label: &str) {
        let Some((blueprint, workloads)) = self.stored.take() else { return };
        for (offset, set) in self.sets.clone().iter().enumerate() {
            for (index, name) in set.pods().enumerate() {
                let node = self.nodes[(offset + index * 2) % self.nodes.len()].name.clone();
                self.make_pod(
                    name,
                    set.role.as_str(),
                    &set.name,
                    node,
                    &blueprint.stateful_sets[offset],
                );
            }
        }
        for node in self.nodes.clone().into_iter().filter(|node| node.labels.contains_key(label)) {
            self.make_pod(
                format!("core-{}", node.name),
                "core",
                "",
                node.name,
                &blueprint.daemon_set,
            );
        }
        self.stored = Some((blueprint, workloads));
    }

    fn make_pod(
        &mut self,
        name: String,
        component: &str,
        set: &str,
        node: String,
        workload: &Workload,
    ) {
        if self.pods.contains_key(&name) {
            return;
        }
        let spec = &workload.object["spec"]["template"]["spec"];
        let text = |value: &Value| value.as_str().map(String::from);
        let volumes = spec["volumes"].as_array().unwrap().iter();
        let host_paths: Vec<_> = volumes.filter_map(|it| text(&it["hostPath"]["path"])).collect();
        self.pods_made += 1;
        let pod = Pod {
            name: name.clone(),
            uid: self.pods_made.to_string(),
            component: component.into(),
            set: set.into(),
            revision: workload.revision.clone(),
            image: text(&spec["containers"][0]["image"]).unwrap(),
            node: Some(node),
            created_ms: self.now_ms,
            host_paths,
            ..Pod::default()
        };
        self.pods.insert(name, pod);
    }
}
