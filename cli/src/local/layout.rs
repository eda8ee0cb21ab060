//! A local cluster's daemons: their names, ports, settings files and certificates.

use std::{
    collections::BTreeMap,
    fs,
    net::{IpAddr, Ipv4Addr},
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use howdah_auth::AccountIssuer;
use howdah_runtime::{
    Role, clock,
    control::{
        access::Policy,
        workers::{Intent, Worker, WorkerList},
        yarn::Scheduling,
    },
    disk,
    settings::*,
    site::{ClientView, HdfsView, MasterView, NamespaceView, YarnView},
    tls::{Authority, Tls},
};
use serde::{Serialize, de::DeserializeOwned};

use super::{
    locks::Locks,
    ports::Ports,
    shape::{MAX_MOUNTS, Shape},
};
use crate::login::LOCAL_ISSUER_PROPERTY;

pub const HOST: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);
const NAME: &str = "local";

const JOURNAL_NODES: u16 = 3;
const MASTERS: u16 = 2;

/// Where each role's ports begin in the block. Every daemon has four, so that adding workers or
/// namespaces moves nobody.
const PORTS_EACH: u16 = 4;
const FIRST_JOURNAL_NODE: u16 = 1;
const FIRST_RESOURCE_MANAGER: u16 = FIRST_JOURNAL_NODE + JOURNAL_NODES * PORTS_EACH;
const FIRST_NAME_NODE: u16 = FIRST_RESOURCE_MANAGER + MASTERS * PORTS_EACH;
const FIRST_WORKER: u16 = FIRST_NAME_NODE + (MAX_MOUNTS as u16 + 1) * MASTERS * PORTS_EACH;

/// One daemon.
#[derive(Clone)]
pub struct Member {
    pub role: Role,
    pub name: String,
    pub node: String,
    /// A NameNode's namespace.
    pub namespace: Option<String>,
    first_port: u16,
}

impl Member {
    pub fn control(&self) -> Address {
        self.address(0)
    }

    pub fn http(&self) -> Address {
        self.address(1)
    }

    pub fn rpc(&self) -> Address {
        self.address(2)
    }

    /// A DataNode's blocks, or a NodeManager's shuffle.
    fn data(&self) -> Address {
        self.address(3)
    }

    fn address(&self, offset: u16) -> Address {
        Address::new(HOST.to_string(), self.first_port + offset)
    }

    fn peer(&self) -> Peer {
        Peer { name: self.name.clone(), address: self.control() }
    }

    fn view(&self) -> MasterView {
        MasterView { rpc: self.rpc(), http: self.http() }
    }

    pub fn settings_file(&self, dir: &Path) -> PathBuf {
        dir.join("settings").join(format!("{}.json", self.name))
    }
}

pub struct Layout {
    pub members: Vec<Member>,
    pub workers: WorkerList,
    pub scheduling: Scheduling,
    pub access: Policy,
    pub may_restore: bool,
    pub security: Security,
    /// `HADOOP_CONF_DIR`.
    pub conf: PathBuf,
    /// The operator's credentials.
    pub tls: Tls,
    pub dir: PathBuf,
}

impl Layout {
    /// Writes everything but the daemons' data anew.
    pub fn write(dir: &Path, shape: &Shape, locks: &Locks, ports: &Ports) -> Result<Self> {
        ensure!(dir.to_str().is_some(), "the name of {} is not UTF-8", dir.display());
        let authority = Authority::generate(clock::now_ms())?;
        for role in Role::ALL {
            authority.issue(role, clock::now_ms())?.write(&tls_dir(dir, role))?;
        }
        // With it, the daemons' certificates can be renewed while they run.
        let key_file = tls_dir(dir, Role::Operator).join("ca.key");
        disk::replace_unsynced(&key_file, authority.key.as_bytes())?;
        let issuer_key = AccountIssuer::generate()?;
        disk::replace_unsynced(&issuer_file(dir), &issuer_key)?;
        let worker = |index: u16| Worker {
            node: worker_node(index),
            rack: format!("/rack-{}", index % shape.racks),
            intent: Intent::Serve.into(),
        };
        let layout = Self {
            members: members(shape, ports),
            workers: WorkerList { workers: (0..shape.workers).map(worker).collect() },
            scheduling: Scheduling {
                queues: shape.queues.iter().map(howdah_operator::control::queue).collect(),
                task_node_sizes: vec![],
            },
            access: locks.policy(AccountIssuer::new(&issuer_key)?.signing_keys()),
            security: locks.security()?,
            may_restore: shape.restore_from.is_some(),
            conf: dir.join("conf"),
            tls: Tls::from_folder(&tls_dir(dir, Role::Operator))?,
            dir: dir.to_owned(),
        };
        let policy = HdfsPolicy {
            replication: shape.workers.min(3),
            block_size_bytes: shape.block_size.whole(),
            min_block_size_bytes: shape.min_block_size.whole(),
            backups: shape.backups()?,
            ..HdfsPolicy::default()
        };
        fs::create_dir_all(&layout.conf)?;
        let view = layout.client_view(shape, &policy);
        for (name, bytes) in view.publish(&layout.security, &authority.certificate) {
            disk::replace_unsynced(&layout.conf.join(name), &bytes)?;
        }
        fs::create_dir_all(dir.join("settings"))?;
        for member in &layout.members {
            let settings = layout.settings(member, shape, &policy);
            disk::replace_unsynced(&member.settings_file(dir), settings.as_bytes())?;
        }
        Ok(layout)
    }

    pub fn of(&self, role: Role) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(move |member| member.role == role)
    }

    pub fn controls(&self, role: Role) -> Vec<Address> {
        self.of(role).map(Member::control).collect()
    }

    fn name_nodes(&self, namespace: &str) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(move |member| member.namespace.as_deref() == Some(namespace))
    }

    fn client_view(&self, shape: &Shape, policy: &HdfsPolicy) -> ClientView {
        let namespace = |name_service, name: &str, mount_path: &str| NamespaceView {
            name_service,
            mount_path: mount_path.to_owned(),
            name_nodes: self.name_nodes(name).map(Member::view).collect(),
        };
        let mounted =
            shape.mounts.iter().map(|(name, path)| namespace(format!("{NAME}-{name}"), name, path));
        let main = namespace(NAME.to_owned(), MAIN_NAMESPACE, "/");
        let issuer = issuer_file(&self.dir).display().to_string();
        ClientView {
            hdfs: HdfsView {
                namespaces: [main].into_iter().chain(mounted).collect(),
                replication: policy.replication,
                block_size_bytes: policy.block_size_bytes,
            },
            yarn: (!shape.hdfs_only).then(|| YarnView {
                cluster_name: NAME.to_owned(),
                resource_managers: self.of(Role::ResourceManager).map(Member::view).collect(),
                any_resource_manager: (self.of(Role::ResourceManager).map(Member::view).next())
                    .expect("a cluster with YARN has a ResourceManager"),
            }),
            overrides: BTreeMap::from([(
                "core-site".into(),
                [(LOCAL_ISSUER_PROPERTY.into(), issuer)].into(),
            )]),
        }
    }

    fn settings(&self, member: &Member, shape: &Shape, policy: &HdfsPolicy) -> String {
        let dir = self.dir.join("data").join(&member.name);
        let rpc_port = member.rpc().port;
        let journal_nodes = self.controls(Role::JournalNode);
        match member.role {
            Role::JournalNode => {
                let journal_nodes = self.of(Role::JournalNode).map(Member::peer).collect();
                self.file(member, JournalNodeSettings { dir, journal_nodes })
            }
            Role::NameNode => {
                let namespace = member.namespace.clone().unwrap_or_default();
                let settings = NameNodeSettings {
                    name_nodes: self.name_nodes(&namespace).map(Member::peer).collect(),
                    rpc_addresses: self.name_nodes(&namespace).map(Member::rpc).collect(),
                    hdfs: policy.clone(),
                    dir,
                    namespace,
                    rpc_port,
                    journal_nodes,
                };
                self.file(member, settings)
            }
            Role::DataNode => {
                let settings = DataNodeSettings {
                    // A laptop's disk is often more than three quarters full.
                    volumes: vec![Volume { dir, reserved: Reserve::Bytes(256 << 20) }],
                    transfer_port: member.data().port,
                    rpc_port,
                    name_nodes: self.controls(Role::NameNode),
                    namespaces: (self.of(Role::NameNode).flat_map(|member| &member.namespace))
                        .map(|name| {
                            (name.clone(), self.name_nodes(name).map(Member::rpc).collect())
                        })
                        .collect(),
                };
                self.file(member, settings)
            }
            Role::ResourceManager => {
                let client_config_dir = self.conf.clone();
                let settings =
                    ResourceManagerSettings { rpc_port, journal_nodes, client_config_dir };
                self.file(member, settings)
            }
            Role::NodeManager => {
                let settings = NodeManagerSettings {
                    local_dirs: vec![dir],
                    rpc_port,
                    shuffle_port: member.data().port,
                    resource_managers: self.controls(Role::ResourceManager),
                    client_config_dir: self.conf.clone(),
                    memory_mib: shape.memory.whole() >> 20,
                    cores: shape.cores,
                    runs_application_masters: true,
                    job_uids: None,
                };
                self.file(member, settings)
            }
            Role::Operator => unreachable!("this process does the operator's work"),
        }
    }

    fn file<T: Serialize + DeserializeOwned>(&self, member: &Member, role: T) -> String {
        let process = Process {
            bind: HOST,
            control_port: member.control().port,
            http_port: member.http().port,
            tls_dir: tls_dir(&self.dir, member.role),
        };
        Settings::secured(process, self.security.clone(), role).to_json()
    }
}

fn members(shape: &Shape, ports: &Ports) -> Vec<Member> {
    let member = |role: Role, index: u16, first: u16, slot: u16| {
        let name = format!("{role}-{index}");
        let first_port = ports.at(first + slot * PORTS_EACH);
        Member { role, node: name.clone(), name, namespace: None, first_port }
    };
    let mut members: Vec<_> = (0..JOURNAL_NODES)
        .map(|index| member(Role::JournalNode, index, FIRST_JOURNAL_NODE, index))
        .collect();
    let mounted = shape.mounts.iter().map(|(name, _)| name.as_str());
    for (set, namespace) in (0..).zip([MAIN_NAMESPACE].into_iter().chain(mounted)) {
        for index in 0..MASTERS {
            let mut member = member(Role::NameNode, index, FIRST_NAME_NODE, set * MASTERS + index);
            if set > 0 {
                member.name = format!("namenode-{namespace}-{index}");
            }
            members.push(Member { namespace: Some(namespace.to_owned()), ..member });
        }
    }
    for index in 0..MASTERS {
        members.push(member(Role::ResourceManager, index, FIRST_RESOURCE_MANAGER, index));
    }
    for index in 0..shape.workers {
        for (half, role) in [(0, Role::DataNode), (1, Role::NodeManager)] {
            let member = member(role, index, FIRST_WORKER, index * 2 + half);
            members.push(Member { node: worker_node(index), ..member });
        }
    }
    let of_yarn = |role| matches!(role, Role::ResourceManager | Role::NodeManager);
    members.retain(|member| !(shape.hdfs_only && of_yarn(member.role)));
    members
}

fn worker_node(index: u16) -> String {
    format!("worker-{index}")
}

/// Whoever can read it can log in as anybody, so it is in a folder that only its owner can enter.
fn issuer_file(dir: &Path) -> PathBuf {
    tls_dir(dir, Role::Operator).join("issuer.key")
}

pub fn tls_dir(dir: &Path, role: Role) -> PathBuf {
    dir.join("tls").join(role.as_str())
}
