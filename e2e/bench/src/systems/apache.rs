//! Apache Hadoop with each daemon in a JVM of its own, and one ZooKeeper server.

use std::{collections::BTreeMap, fs, path::Path, process::Command};

use anyhow::{Result, bail};
use howdah_runtime::site::{AGGREGATED_LOGS_DIR, JOB_HISTORY_DIR};
use tempfile::TempDir;

use super::{
    Client, Process, Processes, System,
    apache_large::Large,
    apache_settings::{self, JOURNAL_NODES, NAME_NODES, ZOOKEEPER_PORT},
    run, wait_for_port, wait_until,
};
use crate::sheet::Side;

const ZOOKEEPER: &str = "zookeeper.server.ZooKeeperServerMain";
const JOURNAL_NODE: &str = "hadoop.hdfs.qjournal.server.JournalNode";
pub(super) const NAME_NODE: &str = "hadoop.hdfs.server.namenode.NameNode";
const CONTROLLER: &str = "hadoop.hdfs.tools.DFSZKFailoverController";
const DATA_NODE: &str = "hadoop.hdfs.server.datanode.DataNode";
const RESOURCE_MANAGER: &str = "hadoop.yarn.server.resourcemanager.ResourceManager";
const NODE_MANAGER: &str = "hadoop.yarn.server.nodemanager.NodeManager";
const HISTORY: &str = "hadoop.mapreduce.v2.hs.JobHistoryServer";

const MADE_ACTIVE: &str = "to active state";

/// A class within `org.apache`, and a number within that role.
type Daemon = (&'static str, usize);

pub struct Apache {
    daemons: BTreeMap<Daemon, Process>,
    client: Client,
    syncs: bool,
    active: usize,
    _dir: TempDir,
}

impl Apache {
    /// With no daemons yet.
    pub(super) fn new(parent: &Path, is_whole: bool) -> Result<Self> {
        let dir = TempDir::with_prefix_in("apache-", parent)?;
        apache_settings::write(dir.path(), is_whole)?;
        let client = Client::new(dir.path());
        Ok(Self { daemons: BTreeMap::new(), client, syncs: true, active: 0, _dir: dir })
    }

    pub(super) fn command(&self, (class, slot): Daemon, arguments: &str) -> Command {
        let options = [
            format!("-Xmx{}g", if class.contains("namenode") { 6 } else { 1 }),
            format!("-Ddir={}", self.client.dir.display()),
            format!("-Dslot={slot}"),
            format!("-Dsync={}", self.syncs),
            "-Dzookeeper.admin.enableServer=false".into(),
        ];
        let line = format!("org.apache.{class} {arguments}");
        let mut command = self.client.java_with(&self.client.dir.join("servers"), &options, &line);
        command.env("JAVA_HOME", java_home());
        command
    }

    pub(super) fn spawn(&mut self, daemon: Daemon, arguments: &str) -> Result<()> {
        self.kill(daemon);
        let process = Process::daemon(self.command(daemon, arguments), &self.log_path(daemon))?;
        self.daemons.insert(daemon, process);
        Ok(())
    }

    pub(super) fn kill(&mut self, daemon: Daemon) {
        self.daemons.remove(&daemon);
    }

    fn spawn_all(&mut self, class: &'static str, count: usize) -> Result<()> {
        (0..count).try_for_each(|slot| self.spawn((class, slot), ""))
    }

    fn log_path(&self, (class, slot): Daemon) -> std::path::PathBuf {
        self.client.dir.join(format!("logs/{class}-{slot}.log"))
    }

    /// Until a daemon's log says something so many times.
    async fn wait_for(&mut self, daemon: Daemon, words: &str, times: usize) -> Result<()> {
        wait_until(&format!("{daemon:?} says {words:?}"), async || {
            self.check_running()?;
            Ok(self.log(daemon)?.matches(words).count() >= times)
        })
        .await
    }

    fn log(&self, daemon: Daemon) -> Result<String> {
        Ok(fs::read_to_string(self.log_path(daemon))?)
    }

    fn check_running(&mut self) -> Result<()> {
        let mut daemons = self.daemons.iter_mut();
        match daemons.find_map(|(&daemon, process)| process.has_ended().then_some(daemon)) {
            Some(daemon) => bail!(
                "{daemon:?} has ended. Its log:
{}",
                self.log(daemon)?
            ),
            None => Ok(()),
        }
    }

    async fn wait_for_data_nodes(&mut self) -> Result<()> {
        for slot in 0..3 {
            self.wait_for((DATA_NODE, slot), "Successfully sent block report", 2).await?;
        }
        Ok(())
    }

    /// In whichever order they won.
    async fn find_active(&mut self) -> Result<()> {
        wait_until("a NameNode is active", async || {
            self.check_running()?;
            let has_won = |slot| self.log((CONTROLLER, slot)).map(|log| log.contains(MADE_ACTIVE));
            let [first, second] = [has_won(0)?, has_won(1)?];
            self.active = usize::from(second);
            Ok(first || second)
        })
        .await
    }

    pub(super) fn processes(&self, wanted: impl Fn(&str) -> bool) -> Processes {
        let daemons = self.daemons.iter().filter(|((class, _), _)| wanted(class));
        Processes(daemons.map(|(_, process)| process.id()).collect())
    }
}

/// NodeManagers start containers with `$JAVA_HOME/bin/java`.
fn java_home() -> std::path::PathBuf {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let java = std::env::split_paths(&path).find_map(|dir| dir.join("java").canonicalize().ok());
    java.iter().flat_map(|java| java.ancestors().nth(2)).collect()
}

impl System for Apache {
    const SIDE: Side = Side::Apache;
    type Large = Large;

    async fn start(parent: &Path) -> Result<Self> {
        let mut it = Self::new(parent, true)?;
        let settings =
            format!("clientPortAddress=127.0.0.1\nclientPort={ZOOKEEPER_PORT}\ndataDir=zk");
        fs::write(it.client.dir.join("zoo.cfg"), settings)?;
        it.spawn((ZOOKEEPER, 0), "./zoo.cfg")?;
        it.spawn_all(JOURNAL_NODE, 3)?;
        for address in JOURNAL_NODES {
            wait_for_port(address).await?;
        }
        let format = run(it.command((NAME_NODE, 0), "-format"));
        tokio::try_join!(format, run(it.command((CONTROLLER, 0), "-formatZK")))?;
        // Quicker than `-bootstrapStandby`, and to the same end.
        let mut copy = Command::new("cp");
        copy.args(["-r", "0/dfs", "1/"]).current_dir(it.client.dir.join("data"));
        run(copy).await?;

        for (class, count) in [
            (NAME_NODE, 2),
            (CONTROLLER, 2),
            (DATA_NODE, 3),
            (RESOURCE_MANAGER, 2),
            (NODE_MANAGER, 3),
        ] {
            it.spawn_all(class, count)?;
        }
        it.find_active().await?;
        it.wait_for_data_nodes().await?;
        let hdfs = it.client.hdfs()?;
        for folder in [AGGREGATED_LOGS_DIR, JOB_HISTORY_DIR] {
            hdfs.mkdirs(folder, 0o777).await?;
            hdfs.set_permission(folder, 0o1777).await?;
        }
        it.spawn((HISTORY, 0), "")?;
        for slot in 0..3 {
            it.wait_for((NODE_MANAGER, slot), "Registered with ResourceManager", 1).await?;
        }
        Ok(it)
    }

    fn client(&self) -> &Client {
        &self.client
    }

    fn hdfs_processes(&self) -> Result<Processes> {
        Ok(self.processes(|class| class.contains(".hdfs.")))
    }

    fn all_processes(&self) -> Result<Processes> {
        Ok(self.processes(|_| true))
    }

    async fn kill_active(&mut self) -> Result<()> {
        let (next, words) = ((CONTROLLER, 1 - self.active), MADE_ACTIVE);
        let before = self.log(next)?.matches(words).count();
        self.kill((NAME_NODE, self.active));
        self.active = next.1;
        self.wait_for(next, words, before + 1).await
    }

    async fn revive(&mut self) -> Result<()> {
        let (slot, words) = (1 - self.active, "to standby state");
        let before = self.log((CONTROLLER, slot))?.matches(words).count();
        self.spawn((NAME_NODE, slot), "")?;
        wait_for_port(NAME_NODES[slot]).await?;
        self.wait_for((NAME_NODE, slot), "Leaving safe mode", 1).await?;
        self.wait_for((CONTROLLER, slot), words, before + 1).await
    }

    async fn stop_syncing(&mut self) -> Result<bool> {
        self.syncs = false;
        self.spawn_all(DATA_NODE, 3)?;
        self.wait_for_data_nodes().await.map(|()| true)
    }
}
