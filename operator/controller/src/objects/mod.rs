//! The Kubernetes objects that our resources yield. Nothing here needs a client.

mod backups;
mod job;
mod masters;
pub mod names;
mod pods;
mod security;
pub mod settings;
mod workers;

use howdah_api::{
    ClusterSpec, ClusterStatus, DEFAULT_HOST_PATH, HadoopCluster, manifest::FieldError,
};
use howdah_runtime::{Role, VERSION};
use kube::Resource;
use serde_json::{Value, json};

use self::names::{COMPONENT, INSTANCE, MANAGED_BY, MANAGER, Names, component};
pub use self::{
    backups::backup_place,
    job::{STEP_CONTAINER, application_tag, step_pod_name},
    masters::{MasterSet, claim_of_volume},
    pods::Template,
    workers::task_pod,
};
use crate::kubernetes::Kind;

/// What the operator's chart decides for all clusters.
#[derive(Clone, Debug, clap::Parser)]
pub struct Installation {
    /// The repository of the daemons' image. A cluster's version is the tag
    #[arg(long, value_name = "REPOSITORY", default_value = "howdah")]
    pub daemons_repository: String,
    /// The repository of the Java image
    #[arg(long, value_name = "REPOSITORY", default_value = "howdah-java")]
    pub java_repository: String,
    /// A folder of the nodes under which clusters may keep data. May be repeated
    #[arg(long = "host-path-prefix", value_name = "FOLDER", default_value = DEFAULT_HOST_PATH)]
    pub host_path_prefixes: Vec<String>,
    /// The Kubernetes cluster's DNS domain
    #[arg(long, value_name = "DOMAIN", default_value_t = own_domain())]
    pub cluster_domain: String,
    /// The operator's own namespace, which NetworkPolicies let in
    #[arg(long, value_name = "NAMESPACE", default_value = "howdah")]
    pub operator_namespace: String,
    /// Prometheus's namespace, which NetworkPolicies let in to the HTTP ports
    #[arg(long, value_name = "NAMESPACE")]
    pub monitoring_namespace: Option<String>,
}

/// In a pod, the search list holds `svc.DOMAIN`.
fn own_domain() -> String {
    let resolver = std::fs::read_to_string("/etc/resolv.conf").unwrap_or_default();
    let domain = resolver.split_whitespace().find_map(|word| word.strip_prefix("svc."));
    domain.unwrap_or("cluster.local").trim_end_matches('.').to_owned()
}

impl Default for Installation {
    fn default() -> Self {
        clap::Parser::parse_from(["installation"])
    }
}

/// A HadoopCluster with everything that its objects' contents depend on.
pub struct Cluster<'a> {
    pub names: Names,
    pub version: String,
    pub daemons_image: String,
    java_image: String,
    spec: &'a ClusterSpec,
    installation: &'a Installation,
    sets: Vec<MasterSet>,
    owner: Value,
}

/// The objects of a running cluster, before the plan fits them to what exists.
#[derive(Clone, Debug)]
pub struct Blueprint {
    /// Services, budgets, the NetworkPolicy, the client settings and the admin's ServiceAccount.
    pub fixed: Vec<Value>,
    /// In the order of [`Cluster::sets`].
    pub stateful_sets: Vec<Workload>,
    pub daemon_set: Workload,
    /// The folders on a node that hold blocks.
    pub block_folders: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Workload {
    pub object: Value,
    /// What a pod carries when it is up to date.
    pub revision: String,
}

impl<'a> Cluster<'a> {
    pub fn new(cluster: &'a HadoopCluster, installation: &'a Installation) -> Self {
        let spec = &cluster.spec;
        let names = Names::of(cluster);
        let pinned = cluster.status.as_ref().and_then(ClusterStatus::pin);
        let version = spec.version.as_deref().or(pinned).unwrap_or(VERSION).to_owned();
        let image = |given: &Option<String>, repository| {
            given.clone().unwrap_or_else(|| format!("{repository}:{version}"))
        };
        Self {
            daemons_image: image(&spec.images.daemons, &installation.daemons_repository),
            java_image: image(&spec.images.java, &installation.java_repository),
            sets: MasterSet::all(spec, &names),
            owner: owner(cluster),
            names,
            version,
            spec,
            installation,
        }
    }

    /// `authority` is the certificate of the cluster's own, which clients must trust.
    pub fn blueprint(&self, authority: &str) -> Result<Blueprint, FieldError> {
        self.check_host_paths()?;
        self.check_backups()?;
        let mut config =
            self.object(Kind::ConfigMap, &self.names.client_config(), component::CLIENT);
        self.publish(&self.client_view(), authority, &mut config);
        let admin = self.object(Kind::ServiceAccount, &self.names.admin(), component::CLIENT);
        let (mut fixed, mut stateful_sets) = (vec![config, admin, self.network_policy()], vec![]);
        for set in &self.sets {
            fixed.extend(self.master_services(set));
            fixed.push(self.master_budget(set));
            let template = self.master_template(set)?;
            let object = self.stateful_set(set, &template);
            stateful_sets.push(Workload { object, revision: template.revision });
        }
        let template = self.core_template()?;
        let daemon_set =
            Workload { object: self.daemon_set(&template), revision: template.revision };
        Ok(Blueprint { fixed, stateful_sets, daemon_set, block_folders: self.block_folders() })
    }

    /// JournalNodes, then each namespace's NameNodes, then any ResourceManagers.
    pub fn sets(&self) -> &[MasterSet] {
        &self.sets
    }

    pub fn sets_of(&self, role: Role) -> impl Iterator<Item = &MasterSet> {
        self.sets.iter().filter(move |set| set.role == role)
    }

    pub fn has_yarn(&self) -> bool {
        self.spec.resource_managers.replicas > 0
    }

    /// Whether `owner` is the uid of this very resource.
    pub fn owns(&self, owner: &str) -> bool {
        self.owner["uid"] == owner
    }

    /// An object of this cluster with nothing in it yet.
    pub fn object(&self, kind: Kind, name: &str, component: &str) -> Value {
        let mut object = kind.blank(&self.names.namespace, name);
        object["metadata"]["labels"] = self.labels(component);
        own(&mut object, &self.owner);
        object
    }

    fn labels(&self, component: &str) -> Value {
        json!({MANAGED_BY: MANAGER, INSTANCE: self.names.cluster, COMPONENT: component})
    }

    fn check_host_paths(&self) -> Result<(), FieldError> {
        let prefixes = &self.installation.host_path_prefixes;
        for (index, volume) in self.spec.core.volumes.iter().enumerate() {
            if !prefixes.iter().any(|it| std::path::Path::new(&volume.host_path).starts_with(it)) {
                return Err(FieldError::new(
                    format!("spec.core.volumes[{index}].hostPath"),
                    format!(
                        "must be under one of the operator's hostPathPrefixes: {}",
                        prefixes.join(", ")
                    ),
                ));
            }
        }
        Ok(())
    }
}

/// Null for a resource that no API server has stored.
fn owner<K: Resource<DynamicType = ()>>(resource: &K) -> Value {
    let mut owner = json!(resource.controller_owner_ref(&()));
    // Setting it would take the right to change the owner's finalizers.
    owner.as_object_mut().map(|fields| fields.remove("blockOwnerDeletion"));
    owner
}

fn own(object: &mut Value, owner: &Value) {
    if !owner.is_null() {
        object["metadata"]["ownerReferences"] = json!([owner]);
    }
}

/// Bytes as a quantity that people can read, such as `1.5Gi`.
pub fn size(bytes: u64) -> String {
    let power = (bytes.max(1).ilog2() / 10).min(5);
    let number = format!("{:.1}", bytes as f64 / (1u64 << (10 * power)) as f64);
    format!(
        "{}{}",
        number.trim_end_matches(".0"),
        ["", "Ki", "Mi", "Gi", "Ti", "Pi"][power as usize]
    )
}
