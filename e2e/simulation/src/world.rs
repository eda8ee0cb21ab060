//! The cluster: its machines, their settings, and all that the simulation knows about it.

use std::{
    cell::{Cell, OnceCell, RefCell},
    fs::File,
    net::{IpAddr, Ipv4Addr},
    path::Path,
    sync::LazyLock,
    time::Duration,
};

use futures::{FutureExt, TryFutureExt, future::join_all};
use howdah_client::{Config, Hdfs, Identity};
use howdah_datanode::Nets;
use howdah_host::{
    clock::{Instant, now_ms},
    simulation::{Process, network},
};
use howdah_runtime::{
    Daemon, Instance, Role,
    disk::VolatileDisk,
    settings::{self, *},
    tls::{Authority, Tls},
};
use tokio::{sync::Notify, time::sleep};
use tokio_util::sync::CancellationToken;

use crate::{
    machine::{CONTROL_PORT, HTTP_PORT, Launch, Machine, RPC_PORT, TRANSFER_PORT},
    model::Model,
    operator::Operator,
    plan::{Plan, between},
    replicas::Witnesses,
    time_travel::Archive,
};

const SUPERUSER: &str = "hdfs";

/// Daemons want credentials, though no simulated connection shows them.
pub static TLS: LazyLock<Tls> = LazyLock::new(|| {
    let credentials = Authority::generate(now_ms()).unwrap().issue(Role::Operator, now_ms());
    Tls::from_credentials(credentials.unwrap()).unwrap()
});

pub struct World {
    pub plan: Plan,
    /// The operator's, and the administrator's.
    pub process: Process,
    pub machines: Vec<Machine>,
    pub operator: Operator,
    pub model: RefCell<Model>,
    /// Holds the backups.
    shelf: VolatileDisk,
    pub restore_from: RefCell<Option<String>>,
    /// No fault starts once this is cancelled.
    pub storm_over: CancellationToken,
    /// Every fault has ended.
    pub calm: CancellationToken,
    /// A client has just been told that something is done.
    pub acknowledged: Notify,
    /// The masters have gone back to an earlier state.
    pub travelled: Notify,
    pub archive: RefCell<Archive>,
    pub witnesses: RefCell<Witnesses>,
    pub last_rotted: Cell<Option<i64>>,
    pub damaged_name_node: OnceCell<IpAddr>,
    pub faults: Cell<u32>,
    pub operations: Cell<u32>,
}

/// A client's process, which is killed when this is dropped.
pub struct Client {
    pub process: Process,
    pub hdfs: Hdfs,
}

impl World {
    pub fn new(plan: Plan, dir: &Path) -> Self {
        let roles =
            [(Role::JournalNode, 3), (Role::NameNode, 2), (Role::DataNode, plan.data_nodes)];
        let machines = roles.into_iter().flat_map(|(role, count)| {
            (0..count).map(move |number| Machine::new(role, number, dir))
        });
        let machines: Vec<_> = machines.collect();
        for machine in &machines {
            machine.set_disk_latency(plan.disk_latency_ms);
            if plan.balances && machine.role == Role::DataNode {
                machine.disk.set_capacity(between(2..=6) << 20);
            }
        }
        network::set_delays(plan.delays.0, plan.delays.1);
        Self {
            process: Process::new("operator", [10, 1, 0, 0].into()),
            operator: Operator::new(&plan, &machines),
            plan,
            machines,
            model: RefCell::default(),
            shelf: VolatileDisk::new(dir.join("backups"), 0).unwrap(),
            restore_from: RefCell::default(),
            storm_over: CancellationToken::new(),
            calm: CancellationToken::new(),
            acknowledged: Notify::new(),
            travelled: Notify::new(),
            archive: RefCell::default(),
            witnesses: RefCell::default(),
            last_rotted: Cell::default(),
            damaged_name_node: OnceCell::new(),
            faults: Cell::default(),
            operations: Cell::default(),
        }
    }

    pub fn of(&self, role: Role) -> impl Iterator<Item = &Machine> + Clone {
        self.machines.iter().filter(move |machine| machine.role == role)
    }

    pub fn masters(&self) -> impl Iterator<Item = &Machine> + Clone {
        self.machines.iter().filter(|machine| machine.role != Role::DataNode)
    }

    pub fn addresses(&self, role: Role, port: u16) -> Vec<Address> {
        self.of(role).map(|machine| machine.address(port)).collect()
    }

    pub async fn supervise(&self) {
        join_all(self.machines.iter().map(|it| it.supervise(|dir| self.launch(it, dir)))).await;
    }

    pub async fn until_calm(&self) {
        self.calm.cancelled().await;
    }

    /// Clients with one `number` share a host.
    pub fn client(&self, name: &str, number: usize) -> Client {
        Client { process: Process::new(name, Self::client_host(number)), hdfs: self.hdfs() }
    }

    pub fn client_host(number: usize) -> IpAddr {
        [10, 2, 0, number as u8].into()
    }

    pub fn hdfs(&self) -> Hdfs {
        let mut config = Config::default();
        config.set("fs.defaultFS", "hdfs://main");
        config.set("ipc.client.rpc-timeout.ms", "30000");
        config.set("dfs.ha.namenodes.main", "namenode-0,namenode-1");
        for machine in self.of(Role::NameNode) {
            for (kind, port) in [("rpc", RPC_PORT), ("http", HTTP_PORT)] {
                let name = format!("dfs.namenode.{kind}-address.main.{}", machine.name);
                config.set(&name, machine.address(port).to_string());
            }
        }
        Hdfs::new(&config, &Identity::named(SUPERUSER)).unwrap()
    }

    fn launch(&self, machine: &Machine, dir: &Path) -> Launch {
        let instance =
            Instance { name: machine.name.clone(), host: machine.host, node: machine.name.clone() };
        let process = settings::Process {
            bind: Ipv4Addr::UNSPECIFIED.into(),
            control_port: CONTROL_PORT,
            http_port: HTTP_PORT,
            tls_dir: Default::default(),
        };
        let mut daemon = Daemon::with_tls(instance, TLS.clone(), process);
        daemon.security.authentication = Authentication::None;
        daemon.security.superusers = vec![SUPERUSER.into()];
        let (shutdown, dir) = (daemon.shutdown.clone(), dir.to_owned());
        let peer = |it: &Machine| Peer { name: it.name.clone(), address: it.address(CONTROL_PORT) };
        let life = match machine.role {
            Role::JournalNode => {
                lay_a_reserve(&dir);
                let journal_nodes = self.of(Role::JournalNode).map(peer).collect();
                let settings = JournalNodeSettings { dir, journal_nodes };
                howdah_journal::run(daemon, settings).map_err(|it| it.to_string()).boxed()
            }
            Role::NameNode => {
                let settings = NameNodeSettings {
                    dir,
                    namespace: MAIN_NAMESPACE.into(),
                    rpc_port: RPC_PORT,
                    journal_nodes: self.addresses(Role::JournalNode, CONTROL_PORT),
                    name_nodes: self.of(Role::NameNode).map(peer).collect(),
                    rpc_addresses: self.addresses(Role::NameNode, RPC_PORT),
                    hdfs: self.policy(),
                };
                howdah_namenode::run(daemon, settings).map_err(|it| it.to_string()).boxed()
            }
            _ => {
                let settings = DataNodeSettings {
                    volumes: vec![Volume { dir, reserved: Reserve::Bytes(0) }],
                    transfer_port: TRANSFER_PORT,
                    rpc_port: RPC_PORT,
                    name_nodes: self.addresses(Role::NameNode, CONTROL_PORT),
                    namespaces: Default::default(),
                };
                // The nets would hide a loss.
                howdah_datanode::run_with(daemon, settings, Nets::OFF)
                    .map_err(|it| it.to_string())
                    .boxed()
            }
        };
        (life, shutdown)
    }

    fn policy(&self) -> HdfsPolicy {
        HdfsPolicy {
            block_size_bytes: self.plan.block_bytes,
            min_block_size_bytes: 1,
            balancer_threshold_percent: 1,
            backups: Backups {
                destination: Some(self.shelf.root().to_string_lossy().into()),
                restore_from: self.restore_from.borrow().clone(),
                ..Backups::default()
            },
            ..HdfsPolicy::default()
        }
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.process.kill();
    }
}

/// A JournalNode takes a sparse file for its reserve, and allocating one would take most of a run.
fn lay_a_reserve(dir: &Path) {
    let file = File::options().append(true).create(true).open(dir.join("reserve")).unwrap();
    if file.metadata().unwrap().len() == 0 {
        file.set_len(8 << 20).unwrap();
    }
}

/// Tries until `attempt` succeeds, or gives its last complaint when `limit` has passed.
pub async fn patiently<T>(
    limit: Duration,
    mut attempt: impl AsyncFnMut() -> Result<T, String>,
) -> Result<T, String> {
    let start = Instant::now();
    loop {
        match attempt().await {
            Err(_) if start.elapsed() < limit => {
                let pause = start.elapsed() / 4;
                sleep(pause.clamp(Duration::from_millis(100), Duration::from_secs(5))).await
            }
            outcome => return outcome,
        }
    }
}
