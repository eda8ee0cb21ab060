//! The operator's part: formatting, the worker list, and watching the NameNodes.

use std::{
    cell::{Cell, OnceCell, RefCell},
    time::Duration,
};

use futures::future::join_all;
use howdah_journal::Evidence;
use howdah_runtime::{
    ClusterId, Role,
    control::{
        hdfs::{NameNodeStatus, name_node_admin_client::NameNodeAdminClient},
        workers::{Intent, StatusRequest, Worker, WorkerList},
    },
    grpc::{self, Channel},
};
use tokio::time::{sleep, timeout};
use tonic::{Response, Status};

use crate::{
    machine::{CONTROL_PORT, Machine},
    plan::Plan,
    user::Home,
    world::{TLS, World, patiently},
};

const LOOK_EVERY: Duration = Duration::from_secs(2);
const QUESTION_TIMEOUT: Duration = Duration::from_secs(2);
pub const COMMAND_TIMEOUT: Duration = Duration::from_secs(15);

pub type Admin = NameNodeAdminClient<Channel>;

pub struct Operator {
    pub cluster_id: OnceCell<ClusterId>,
    pub workers: RefCell<WorkerList>,
    /// How often the masters have gone back in time, and the highest epoch that one has shown since.
    epoch: Cell<(u32, u64)>,
    admins: Vec<Admin>,
}

impl Operator {
    pub fn new(plan: &Plan, machines: &[Machine]) -> Self {
        let of = |role| machines.iter().filter(move |machine| machine.role == role);
        let workers = of(Role::DataNode).enumerate().map(|(number, machine)| Worker {
            node: machine.name.clone(),
            rack: format!("/rack-{}", number % plan.racks),
            intent: Intent::Serve.into(),
        });
        let admin = |machine: &Machine| {
            Admin::new(grpc::channel(&TLS, Role::NameNode, &machine.address(CONTROL_PORT)))
        };
        Self {
            cluster_id: OnceCell::new(),
            workers: RefCell::new(WorkerList { workers: workers.collect() }),
            epoch: Cell::default(),
            admins: of(Role::NameNode).map(admin).collect(),
        }
    }

    /// The active NameNode and its status, once it has the worker list.
    pub async fn look(&self) -> Result<(Admin, NameNodeStatus), String> {
        let ask = async |admin: &Admin| {
            let (mut admin, (era, known)) = (admin.clone(), self.epoch.get());
            let status = within(QUESTION_TIMEOUT, admin.status(StatusRequest {})).await.ok()?;
            (status.active && era == self.epoch.get().0).then(|| {
                assert!(status.epoch >= known, "two writers: epoch {} after {known}", status.epoch);
                self.epoch.update(|known| known.max((era, status.epoch)));
                (admin, status)
            })
        };
        let actives = join_all(self.admins.iter().map(ask)).await.into_iter().flatten();
        let (mut admin, status) =
            actives.max_by_key(|(_, status)| status.epoch).ok_or("no NameNode is active")?;
        let workers = self.workers.borrow().clone();
        if status.workers.as_ref() != Some(&workers) {
            within(COMMAND_TIMEOUT, admin.set_workers(workers)).await?;
            return Err("the worker list has only just been given".into());
        }
        Ok((admin, status))
    }

    pub fn forget_epochs(&self) {
        self.epoch.update(|(era, _)| (era + 1, 0));
    }

    pub fn intend(&self, machine: &Machine, intent: Intent) {
        tracing::info!("{} is to {intent:?}", machine.name);
        let workers = &mut self.workers.borrow_mut().workers;
        workers
            .iter_mut()
            .filter(|it| it.node == machine.name)
            .for_each(|it| it.set_intent(intent));
    }

    /// Waits a while for the active NameNode to let a node go.
    pub async fn is_released(&self, machine: &Machine) -> bool {
        let released = async || {
            let (_, status) = self.look().await?;
            let mut nodes = status.data_nodes.iter().filter(|node| node.node == machine.name);
            nodes.all(|node| node.released).then_some(()).ok_or(String::new())
        };
        patiently(Duration::from_secs(15), released).await.is_ok()
    }

    pub fn rack_of(&self, machine: &Machine) -> String {
        let workers = &self.workers.borrow().workers;
        workers.iter().find(|it| it.node == machine.name).expect("it is a worker").rack.clone()
    }
}

impl World {
    pub async fn operate(&self) {
        loop {
            sleep(LOOK_EVERY).await;
            drop(self.operator.look().await);
        }
    }

    /// Formats the cluster, and makes the clients' directories.
    pub async fn set_up(&self) {
        let limit = Duration::from_mins(1);
        let id = patiently(limit, async || self.ensure_formatted(Evidence::NoneFound).await).await;
        self.operator.cluster_id.set(id.expect("a new cluster is formatted")).unwrap();
        patiently(limit, async || self.is_serving().await).await.expect("a new cluster serves");
        let hdfs = self.hdfs();
        hdfs.mkdirs(crate::namers::DIRECTORY, 0o777).await.unwrap();
        for home in (0..self.plan.users).map(Home) {
            for directory in home.directories() {
                hdfs.mkdirs(&directory, 0o777).await.unwrap();
            }
            hdfs.allow_snapshots(&home.snapshot_root()).await.unwrap();
        }
    }

    pub async fn ensure_formatted(&self, evidence: Evidence) -> Result<ClusterId, String> {
        let nodes = self.addresses(Role::JournalNode, CONTROL_PORT);
        howdah_journal::ensure_formatted(&TLS, &nodes, evidence).await.map_err(|it| it.to_string())
    }

    pub async fn is_journal_whole(&self) -> bool {
        let nodes = self.addresses(Role::JournalNode, CONTROL_PORT);
        let states = howdah_journal::survey(&TLS, &nodes).await;
        states.iter().all(|state| state.as_ref().is_some_and(|it| it.voting))
    }

    /// Whether every DataNode has reported to an active NameNode that takes changes.
    pub async fn is_serving(&self) -> Result<NameNodeStatus, String> {
        let (_, status) = self.operator.look().await?;
        let live = status.data_nodes.iter().filter(|node| node.live).count();
        if status.safe_mode || live < self.plan.data_nodes {
            return Err(format!(
                "{live} DataNodes are live, and safe mode is {}",
                status.safe_mode
            ));
        }
        Ok(status)
    }
}

pub async fn within<T>(
    limit: Duration,
    call: impl Future<Output = Result<Response<T>, Status>>,
) -> Result<T, String> {
    let answer = timeout(limit, call).await.map_err(|_| "no answer")?;
    answer.map(Response::into_inner).map_err(|status| status.message().into())
}
