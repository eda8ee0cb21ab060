//! Reaches the masters of a local cluster for `howdah cluster recover`.

use std::{
    collections::BTreeMap,
    env, fs,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use howdah_journal::{MasterSet, Rebuild, RebuildError};
use howdah_operator::control::Control;
use howdah_runtime::{
    ClusterId, Role,
    disk::{self, Folder},
    settings::{Address, DataNodeSettings, MAIN_NAMESPACE, NameNodeSettings, Settings},
    tls::Tls,
};
use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::{
    Cluster, Locks, Shape, TICK,
    layout::{HOST, tls_dir},
};

/// For daemons that have just started to answer.
const PATIENCE: Duration = Duration::from_secs(20);

/// The folder of the local cluster that `HADOOP_CONF_DIR` belongs to, if it does to one.
pub fn folder_in_use() -> Option<PathBuf> {
    let dir = PathBuf::from(env::var_os("HADOOP_CONF_DIR")?).parent()?.to_owned();
    tls_dir(&dir, Role::Operator).is_dir().then_some(dir)
}

/// Gives `work` the cluster's id and a plan. Daemons that do not run are started for the purpose.
pub async fn with_rebuild(
    dir: &Path,
    work: impl AsyncFnOnce(&ClusterId, Rebuild) -> Result<()>,
) -> Result<()> {
    ensure!(dir.join("stamp").exists(), "{} is not a local cluster's folder", dir.display());
    let is_stopped = Folder::open(dir).is_ok();
    let daemons = Daemons::read(dir, is_stopped)?;
    if !is_stopped {
        let (id, rebuild) = daemons.plan(dir).await?;
        return work(&id, rebuild).await;
    }
    let mut cluster = Cluster::launch(Some(dir), &daemons.shape(), &Locks::default()).await?;
    let recover = async {
        // They may have other ports now.
        let (id, rebuild) = Daemons::read(dir, true)?.plan(dir).await?;
        work(&id, rebuild).await
    };
    let outcome = recover.await;
    let ended = cluster.supervisor.fail_if_any_ended();
    cluster.supervisor.stop().await;
    outcome.or_else(|error| ended.and(Err(error)))
}

/// The control ports, as the settings files give them.
#[derive(Default)]
struct Daemons {
    journal_nodes: Vec<Address>,
    name_nodes: BTreeMap<String, Vec<(String, Address)>>,
    data_nodes: Vec<Address>,
}

impl Daemons {
    /// Those that run, or with `all` every one that the folder has had.
    fn read(dir: &Path, all: bool) -> Result<Self> {
        let (settings, processes) = (dir.join("settings"), dir.join("processes.json"));
        let running: Vec<Value> = match all {
            true => Vec::new(),
            false => serde_json::from_slice(&fs::read(&processes).map_err(disk::at(&processes))?)?,
        };
        let mut daemons = Self::default();
        for entry in fs::read_dir(&settings).map_err(disk::at(&settings))? {
            let path = entry?.path();
            let name = path.file_stem().unwrap_or_default().to_string_lossy();
            if !all && running.iter().all(|it| it["name"] != *name) {
                continue;
            }
            if name.starts_with("namenode-") {
                let settings = Settings::<NameNodeSettings>::read(&path)?.role;
                let peers = settings.name_nodes.into_iter().map(|peer| (peer.name, peer.address));
                daemons.name_nodes.insert(settings.namespace, peers.collect());
                daemons.journal_nodes = settings.journal_nodes;
            } else if name.starts_with("datanode-") {
                let port = Settings::<DataNodeSettings>::read(&path)?.process.control_port;
                daemons.data_nodes.push(Address::new(HOST.to_string(), port));
            }
        }
        Ok(daemons)
    }

    fn shape(&self) -> Shape {
        let mounted = self.name_nodes.keys().filter(|name| *name != MAIN_NAMESPACE);
        let mounts = mounted.map(|name| (name.clone(), format!("/{name}"))).collect();
        Shape::of_hdfs(self.data_nodes.len() as u16, mounts)
    }

    async fn plan(&self, dir: &Path) -> Result<(ClusterId, Rebuild)> {
        let control = Control::new(Tls::from_folder(&tls_dir(dir, Role::Operator))?);
        let deadline = Instant::now() + PATIENCE;
        loop {
            let is_last_try = Instant::now() > deadline;
            match self.try_plan(&control).await {
                Ok((id, rebuild))
                    if is_last_try || rebuild.has_heard_all(self.data_nodes.len()) =>
                {
                    return Ok((id, rebuild));
                }
                Err(error) if is_last_try => return Err(error),
                // Masters take an election to find that they cannot use the journal.
                Err(error)
                    if error.downcast_ref() == Some(&RebuildError::NotLost)
                        && Instant::now() + PATIENCE * 3 / 4 > deadline =>
                {
                    return Err(error);
                }
                _ => sleep(TICK).await,
            }
        }
    }

    async fn try_plan(&self, control: &Control) -> Result<(ClusterId, Rebuild)> {
        let mut id = None;
        for address in &self.data_nodes {
            id = id.or(control
                .describe(Role::DataNode, address)
                .await
                .ok()
                .and_then(|it| it.cluster_id));
        }
        let id: ClusterId = id.context("no DataNode says which cluster this is")?.parse()?;
        let sets =
            self.name_nodes.iter().map(|(name, set)| MasterSet::of_namespace(name, set.clone()));
        let sets = sets.chain([MasterSet::of_yarn()]).collect();
        let rebuild =
            Rebuild::plan_with_copies(control.tls(), &self.journal_nodes, id.clone(), sets).await?;
        Ok((id, rebuild))
    }
}
