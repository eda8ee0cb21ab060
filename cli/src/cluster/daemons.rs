//! Calls a cluster's daemons as the operator does, whether or not one runs. That takes the rights
//! to read the Secret of the cluster's authority, and to port-forward to its pods.

use std::time::Duration;

use anyhow::{Context, Result};
use futures::future::{join_all, try_join_all};
use howdah_api::{HadoopCluster, READY};
use howdah_operator::{
    certificates,
    control::{Control, MasterStatus},
    kubernetes::Kubernetes,
    objects::{
        Cluster, Installation, MasterSet,
        names::{INSTANCE, MANAGED_BY, MANAGER},
        settings::control_port,
    },
};
use howdah_runtime::{Role, clock, settings::Address};
use k8s_openapi::api::core::v1::Pod;
use kube::{ResourceExt, api::ListParams};
use tokio::time::{Instant, sleep};

use crate::{Target, target::Tunnel};

/// How long a master may take to answer, or to be elected.
const PATIENCE: Duration = Duration::from_secs(30);

pub struct Daemons {
    pub control: Control,
    pub sets: Vec<Masters>,
}

/// The replicas of one master, each with the address at which this machine reaches it.
pub struct Masters {
    pub set: MasterSet,
    pub addresses: Vec<Address>,
}

pub struct Answer {
    pub pod: String,
    pub address: Address,
    pub status: MasterStatus,
}

impl Daemons {
    pub async fn connect(target: &Target, cluster: &HadoopCluster) -> Result<Self> {
        let installation = Installation::default();
        let model = Cluster::new(cluster, &installation);
        let kubernetes = Kubernetes::connect(MANAGER).await?;
        let authority = certificates::authority(&kubernetes, &model.names).await?;
        let authority = authority.context("the operator has not started this cluster yet")?;
        let tunnel = Tunnel { pods: target.api().await?, cluster: model.names.cluster.clone() };
        let mut sets = vec![];
        for set in model.sets() {
            let listeners =
                set.pods().map(|pod| tunnel.clone().listen(pod, control_port(set.role)));
            sets.push(Masters { set: set.clone(), addresses: try_join_all(listeners).await? });
        }
        let tls = certificates::operator_tls(&authority, clock::now_ms())?;
        Ok(Self { control: Control::new(tls), sets })
    }

    /// The cluster id on the disks of the first DataNode that gives one.
    pub async fn stamp_on_core_nodes(
        &self,
        target: &Target,
        cluster: &HadoopCluster,
    ) -> Result<Option<String>> {
        let tunnel = Tunnel { pods: target.api().await?, cluster: cluster.name_any() };
        for pod in pods(target, cluster).await? {
            if roles(&pod).any(|role| role == Role::DataNode) {
                let address =
                    tunnel.clone().listen(pod.name_any(), control_port(Role::DataNode)).await?;
                let said = self.control.describe(Role::DataNode, &address).await;
                if let Some(id) = said.ok().and_then(|it| it.cluster_id) {
                    return Ok(Some(id));
                }
            }
        }
        Ok(None)
    }

    pub fn of(&self, role: Role) -> impl Iterator<Item = &Masters> {
        self.sets.iter().filter(move |masters| masters.set.role == role)
    }

    /// Asks NameNodes or ResourceManagers until `pick` finds in their answers what it waits for.
    pub async fn wait_for<T>(
        &self,
        Masters { set, addresses }: &Masters,
        what: &str,
        pick: impl Fn(Vec<Answer>) -> Option<T>,
    ) -> Result<T> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let answers = set.pods().zip(addresses).map(async |(pod, address)| {
                let status = self.control.status(set.role, address).await.ok()?;
                Some(Answer { pod, address: address.clone(), status })
            });
            let found = pick(join_all(answers).await.into_iter().flatten().collect());
            if found.is_some() || Instant::now() > deadline {
                return found.with_context(|| format!("waited {PATIENCE:?} for {what}"));
            }
            sleep(Duration::from_millis(200)).await;
        }
    }
}

/// Takes the active master out of `answers`.
pub fn take_active(answers: &mut Vec<Answer>) -> Option<Answer> {
    answers.sort_by_key(|answer| (answer.status.is_active(), answer.status.epoch()));
    answers.pop_if(|answer| answer.status.is_active())
}

/// The cluster's pods that run daemons.
pub async fn pods(target: &Target, cluster: &HadoopCluster) -> Result<Vec<Pod>> {
    let ours = format!("{MANAGED_BY}={MANAGER},{INSTANCE}={}", cluster.name_any());
    let mut pods =
        target.api::<Pod>().await?.list(&ListParams::default().labels(&ours)).await?.items;
    pods.retain(|pod| roles(pod).next().is_some());
    Ok(pods)
}

/// Each is also the name of a container.
pub fn roles(pod: &Pod) -> impl Iterator<Item = Role> {
    let containers = pod.spec.iter().flat_map(|spec| &spec.containers);
    containers.filter_map(|it| Role::ALL.into_iter().find(|role| role.as_str() == it.name))
}

pub fn is_ready(pod: &Pod) -> bool {
    let mut conditions = pod.status.iter().flat_map(|status| &status.conditions).flatten();
    conditions.any(|it| it.type_ == READY && it.status == "True")
}
