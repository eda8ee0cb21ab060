//! Takes the plan's steps. Each may be repeated, or cut short at any point.

use howdah_runtime::{ClusterId, Role, settings::Address};
use serde_json::{Value, json};

use super::{
    observe::address,
    plan::{Observation, Plan, Step},
};
use crate::{
    Context, Error,
    control::Control,
    kubernetes::{Key, Kind, News, views::Pod},
    objects::{self, Cluster, MasterSet, names},
};

pub struct Steps<'a> {
    pub context: &'a Context,
    pub control: &'a Control,
    pub model: &'a Cluster<'a>,
    pub observation: &'a Observation,
    pub plan: &'a Plan,
}

impl Steps<'_> {
    /// Returns the outcome of a [`Step::Format`].
    pub async fn take(&self, step: &Step) -> Result<Option<Result<ClusterId, String>>, Error> {
        let (kubernetes, names) = (&self.context.kubernetes, &self.model.names);
        let key = |kind, name: &str| Key::new(kind, &names.namespace, name);
        match step {
            Step::Label { node, core } => {
                let labels = json!({names.core_label(): core.then_some("true")});
                let patch = json!({"metadata": {"labels": labels}});
                kubernetes.patch(&Key::new(Kind::Node, "", node), &patch).await?;
            }
            Step::Retain { volume, cluster_id, version } => {
                kubernetes
                    .patch(
                        &Key::new(Kind::Volume, "", volume),
                        &self.retention(cluster_id, version),
                    )
                    .await?;
            }
            Step::Reclaim(volume) => {
                // Without the old claim's uid, the volume waits for a claim of the same name.
                let unbind = json!({"spec": {"claimRef": {"uid": null, "resourceVersion": null}}});
                kubernetes.patch(&Key::new(Kind::Volume, "", &volume.name), &unbind).await?;
                kubernetes.create(&objects::claim_of_volume(names, volume)).await?;
                self.announce("Reclaimed", format!("{} is {} again", volume.name, volume.claim))
                    .await;
            }
            Step::Grow { claim, size } => {
                let patch = json!({"spec": {"resources": {"requests": {"storage": size}}}});
                kubernetes.patch(&key(Kind::Claim, claim), &patch).await?;
            }
            Step::Format => return Ok(Some(self.format().await)),
            Step::SetWorkers { role, pod, workers } => {
                let workers = workers.clone();
                call(pod, *role, async |at| self.control.set_workers(*role, at, workers).await)
                    .await?;
            }
            Step::SetPolicy { role, pod, briefing } => {
                let policy = briefing.policy.clone();
                call(pod, *role, async |at| self.control.set_policy(*role, at, policy).await)
                    .await?;
            }
            Step::SetScheduling { pod, scheduling } => {
                let set =
                    async |at: &Address| self.control.set_scheduling(at, scheduling.clone()).await;
                call(pod, Role::ResourceManager, set).await?;
            }
            Step::HandOver { role, pod } => {
                call(pod, *role, async |at| self.control.step_down(*role, at).await).await?;
                self.announce("HandedOver", format!("{} handed over to a standby", pod.name)).await;
            }
            Step::Delete { pod, why } => {
                kubernetes.delete(&key(Kind::Pod, &pod.name), &pod.uid).await?;
                self.announce("DeletedPod", format!("deleted {}: {why}", pod.name)).await;
            }
            Step::CreateGuard { node } => kubernetes.create(&self.model.guard_pod(node)).await?,
            Step::CreateTask { group, name } => {
                let template = self.model.task_template(group)?;
                kubernetes.create(&objects::task_pod(group, &template, name)).await?;
            }
            Step::DrainTask(pod) => {
                let annotations =
                    json!({names::DRAINING_SINCE: self.observation.now_ms.to_string()});
                let patch = json!({"metadata": {"uid": pod.uid, "annotations": annotations}});
                kubernetes.patch(&key(Kind::Pod, &pod.name), &patch).await?;
            }
        }
        Ok(None)
    }

    fn retention(&self, cluster_id: &Option<String>, version: &Option<String>) -> Value {
        let names = &self.model.names;
        let journal_nodes = self.observation.cluster.spec.journal_nodes.replicas.to_string();
        json!({
            "metadata": {
                "labels": {names::CLUSTER_NAMESPACE: names.namespace, names::INSTANCE: names.cluster},
                "annotations": {
                    names::CLUSTER_ID: cluster_id,
                    names::PINNED_VERSION: version,
                    names::JOURNAL_NODES: cluster_id.as_ref().map(|_| journal_nodes),
                },
            },
            "spec": {"persistentVolumeReclaimPolicy": "Retain"},
        })
    }

    async fn format(&self) -> Result<ClusterId, String> {
        let pods = &self.observation.pods;
        let addresses = |set: &MasterSet| {
            let role = set.role;
            set.pods().map(move |name| address(pods.iter().find(|pod| pod.name == name)?, role))
        };
        let masters = |role| self.model.sets_of(role).flat_map(addresses);
        let data_nodes = self.plan.status.core_nodes.iter().map(|member| {
            let mut core = pods.iter().filter(|pod| pod.component == names::component::CORE);
            let pod = core.find(|pod| pod.node.as_ref() == Some(&member.name) && !pod.deleting)?;
            Some((Role::DataNode, address(pod, Role::DataNode)?))
        });
        let name_nodes = masters(Role::NameNode).map(|address| Some((Role::NameNode, address?)));
        let mut holders: Vec<_> = data_nodes.chain(name_nodes).collect();
        if self.plan.status.core_nodes.is_empty() {
            // No disk has been read.
            holders.push(None);
        }
        let recorded = self.plan.status.cluster_id.as_deref().map(str::parse::<ClusterId>);
        let recorded = recorded.transpose().map_err(|error| error.to_string())?;
        let journal_nodes: Vec<_> = masters(Role::JournalNode).flatten().collect();
        let outcome = if self.observation.cluster.spec.restore_from.is_some() {
            let logs = self.model.sets()[1..].iter().map(|set| match set.role {
                Role::NameNode => Some(set.log(addresses(set).collect::<Option<_>>()?)),
                _ => Some(set.log(vec![])),
            });
            let logs = logs.collect::<Option<_>>().ok_or("waiting for every NameNode to start")?;
            self.control.restore(&journal_nodes, &holders, recorded, logs).await
        } else {
            self.control.format(&journal_nodes, &holders, recorded).await
        };
        outcome.map_err(|error| error.to_string())
    }

    async fn announce(&self, reason: &'static str, text: String) {
        self.context
            .kubernetes
            .announce(&*self.observation.cluster, &News::new(reason, text))
            .await;
    }
}

async fn call(
    pod: &Pod,
    role: Role,
    request: impl AsyncFnOnce(&Address) -> Result<(), tonic::Status>,
) -> Result<(), Error> {
    let Some(address) = address(pod, role) else { return Ok(()) };
    request(&address).await.map_err(|status| Error::daemon(&pod.name, status))
}
