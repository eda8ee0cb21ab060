//! The names and labels of what the operator makes.

use std::collections::BTreeMap;

use howdah_api::HadoopCluster;
use howdah_runtime::{Role, access, settings::MAIN_NAMESPACE};
use kube::ResourceExt;
use sha2::{Digest, Sha256};

pub const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
pub const MANAGER: &str = "howdah";
pub const INSTANCE: &str = "app.kubernetes.io/instance";
pub const COMPONENT: &str = "app.kubernetes.io/component";

/// On masters' pods: their StatefulSet. On task pods: their group. On jobs' pods: their job.
pub const SET: &str = "howdah.dev/set";
/// On a guard pod: its own name, for its disruption budget to select.
pub const GUARD: &str = "howdah.dev/guard";
/// On retained volumes, beside [`INSTANCE`].
pub const CLUSTER_NAMESPACE: &str = "howdah.dev/namespace";

/// On pods: a digest of the template that they were made from.
pub const REVISION: &str = "howdah.dev/revision";
/// On a task pod that is to go: since when, in milliseconds.
pub const DRAINING_SINCE: &str = "howdah.dev/draining-since";
/// On retained volumes: the cluster that they belong to, and its number of JournalNodes.
pub const CLUSTER_ID: &str = "howdah.dev/cluster-id";
pub const PINNED_VERSION: &str = "howdah.dev/version";
pub const JOURNAL_NODES: &str = "howdah.dev/journal-nodes";
/// Users set this on a Node that will return with its disks, so that a drain moves no data.
pub const REBOOT: &str = "howdah.dev/reboot";

pub const CORE_LABEL_PREFIX: &str = "core.howdah.dev/";

pub mod component {
    pub const CORE: &str = "core";
    pub const TASK: &str = "task";
    pub const GUARD: &str = "guard";
    pub const JOB: &str = "job";
    pub const CLIENT: &str = "client";
}

const LABEL_LIMIT: usize = 63;
/// Kubernetes appends a revision to a StatefulSet's name, and uses the result as a label.
const STATEFUL_SET_LIMIT: usize = 52;

/// One cluster's names.
#[derive(Clone, Debug)]
pub struct Names {
    pub cluster: String,
    pub namespace: String,
}

impl Names {
    pub fn of(cluster: &HadoopCluster) -> Self {
        Self { cluster: cluster.name_any(), namespace: cluster.namespace().unwrap_or_default() }
    }

    /// `hdfs_namespace` matters for NameNodes only.
    pub fn masters(&self, role: Role, hdfs_namespace: &str) -> String {
        let suffix = match hdfs_namespace {
            MAIN_NAMESPACE => format!("-{role}"),
            _ => format!("-{role}-{hdfs_namespace}"),
        };
        fit(&self.cluster, &suffix, STATEFUL_SET_LIMIT)
    }

    pub fn core(&self) -> String {
        fit(&self.cluster, "-core", STATEFUL_SET_LIMIT)
    }

    pub fn guard(&self, node: &str) -> String {
        fit(&format!("{}-guard-{node}", self.cluster), "", LABEL_LIMIT)
    }

    pub fn web_hdfs(&self) -> String {
        fit(&self.cluster, "-webhdfs", LABEL_LIMIT)
    }

    pub fn client_config(&self) -> String {
        format!("{}-client", self.cluster)
    }

    /// A ServiceAccount, and the Hadoop superuser that it stands for.
    pub fn admin(&self) -> String {
        format!("{}-admin", self.cluster)
    }

    /// What a ServiceAccount's token must be made out to.
    pub fn audience(&self) -> String {
        access::audience(&self.namespace, &self.cluster)
    }

    pub fn authority_secret(&self) -> String {
        format!("{}-ca", self.cluster)
    }

    pub fn tls_secret(&self, role: Role) -> String {
        format!("{}-{role}-tls", self.cluster)
    }

    /// Marks the nodes that run this cluster's core pods, and outlives the cluster as its data does.
    pub fn core_label(&self) -> String {
        let name = fit(&format!("{}.{}", self.namespace, self.cluster), "", LABEL_LIMIT);
        format!("{CORE_LABEL_PREFIX}{name}")
    }

    /// Whether these are the labels of one of this cluster's objects.
    pub fn are_on(&self, labels: &BTreeMap<String, String>) -> bool {
        labels.get(MANAGED_BY).is_some_and(|it| it == MANAGER)
            && labels.get(INSTANCE) == Some(&self.cluster)
    }

    pub fn core_selector(&self) -> String {
        format!("{INSTANCE}={},{COMPONENT}={}", self.cluster, component::CORE)
    }
}

/// The claim that a master's StatefulSet makes for it.
pub fn claim(pod: &str) -> String {
    format!("data-{pod}")
}

pub fn task_pod(group: &str, index: usize) -> String {
    fit(group, &format!("-task-{index}"), LABEL_LIMIT)
}

pub fn task_selector(group: &str) -> String {
    format!("{SET}={group},{COMPONENT}={}", component::TASK)
}

/// `start` and `suffix`, with the end of `start` replaced by a digest of it if they are too long.
pub fn fit(start: &str, suffix: &str, limit: usize) -> String {
    if start.len() + suffix.len() <= limit {
        return format!("{start}{suffix}");
    }
    let digest = &digest(start)[..8];
    let kept = start[..limit - suffix.len() - digest.len() - 1].trim_end_matches(['-', '.']);
    format!("{kept}-{digest}{suffix}")
}

pub fn digest(text: &str) -> String {
    hex::encode(&Sha256::digest(text)[..8])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_names_fit_and_stay_apart() {
        let names = |last| Names { cluster: "a".repeat(62) + last, namespace: "n".repeat(63) };
        let (one, two) = (names("1"), names("2"));
        let set = |names: &Names| names.masters(Role::NameNode, &"x".repeat(16));
        assert_eq!(set(&one).len(), STATEFUL_SET_LIMIT);
        assert_ne!(set(&one), set(&two));
        assert_ne!(one.core_label(), two.core_label());
        assert_ne!(one.guard("node-1"), one.guard("node-2"));
        assert!(one.guard(&"node.".repeat(40)).len() <= LABEL_LIMIT);
    }
}
