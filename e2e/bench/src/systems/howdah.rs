//! `howdah local`, as it is by default.

use std::{fs, path::Path, process::Stdio};

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process};
use serde::Deserialize;
use tempfile::TempDir;

use super::{Client, Process, Processes, System, howdah_large::Large, run, wait_until};
use crate::sheet::Side;

pub struct Howdah {
    local: Process,
    client: Client,
    killed: Option<Daemon>,
    _dir: TempDir,
}

/// An entry of `processes.json`.
#[derive(Deserialize)]
pub struct Daemon {
    pub name: String,
    role: String,
    pid: Option<u32>,
    active: bool,
}

impl Howdah {
    pub fn start_with(parent: &Path, options: &str) -> Result<Self> {
        let dir = TempDir::with_prefix_in("howdah-", parent)?;
        let mut client = Client::new(dir.path());
        let mut command = client.ours(&format!("local --dir . {options}"));
        let command =
            command.stdout(Stdio::piped()).stderr(fs::File::create(dir.path().join("local.log"))?);
        let mut local = Process::spawn(command, Signal::TERM)?;
        let mut lines = local.lines()?;
        while !client.has_token() {
            let why = || fs::read_to_string(dir.path().join("local.log")).unwrap_or_default();
            client.export(&lines.next().with_context(why)??)?;
        }
        Ok(Self { local, client, killed: None, _dir: dir })
    }

    fn daemons(&self, roles: &[&str]) -> Result<Vec<Daemon>> {
        let all: Vec<Daemon> =
            serde_json::from_slice(&fs::read(self.client.dir.join("processes.json"))?)?;
        Ok(all.into_iter().filter(|daemon| roles.contains(&&*daemon.role)).collect())
    }

    fn processes(&self, roles: &[&str]) -> Result<Processes> {
        Ok(Processes(self.daemons(roles)?.iter().filter_map(|daemon| daemon.pid).collect()))
    }

    fn active(&self) -> Result<Option<Daemon>> {
        Ok(self.daemons(&["namenode"])?.into_iter().find(|daemon| daemon.active))
    }

    /// Kills a DataNode, and has it return with an empty disk.
    pub fn wipe_a_data_node(&self) -> Result<()> {
        let node = self.daemons(&["datanode"])?.pop().context("there is no DataNode")?;
        let (data, hold) = (self.client.dir.join("data"), self.client.dir.join("hold"));
        fs::write(hold.join(&node.name), "")?;
        node.kill()?;
        let aside = TempDir::new_in(&data)?.keep();
        fs::rename(data.join(&node.name), aside)?;
        Ok(fs::remove_file(hold.join(&node.name))?)
    }
}

impl Daemon {
    fn kill(&self) -> Result<()> {
        let pid = self.pid.and_then(|pid| Pid::from_raw(pid.cast_signed()));
        Ok(kill_process(pid.context("it does not run")?, Signal::KILL)?)
    }
}

const HDFS: [&str; 3] = ["journalnode", "namenode", "datanode"];

impl System for Howdah {
    const SIDE: Side = Side::Howdah;
    type Large = Large;

    async fn start(parent: &Path) -> Result<Self> {
        Self::start_with(parent, "")
    }

    fn client(&self) -> &Client {
        &self.client
    }

    fn hdfs_processes(&self) -> Result<Processes> {
        self.processes(&HDFS)
    }

    fn all_processes(&self) -> Result<Processes> {
        let mut all = self.processes(&[&HDFS[..], &["resourcemanager", "nodemanager"]].concat())?;
        all.0.push(self.local.id());
        Ok(all)
    }

    async fn kill_active(&mut self) -> Result<()> {
        let killed = self.active()?.context("no NameNode is active")?;
        fs::write(self.client.dir.join("hold").join(&killed.name), "")?;
        killed.kill()?;
        let taken_over = async || Ok(self.active()?.is_some_and(|it| it.name != killed.name));
        wait_until("the standby takes over", taken_over).await?;
        self.killed = Some(killed);
        Ok(())
    }

    async fn revive(&mut self) -> Result<()> {
        let name = self.killed.take().context("none was killed")?.name;
        let log = self.client.dir.join(format!("logs/{name}.log"));
        fs::remove_file(&log)?;
        fs::remove_file(self.client.dir.join("hold").join(name))?;
        let registered = || fs::read_to_string(&log).unwrap_or_default();
        let stands_by = async || Ok(registered().matches("a DataNode registered").count() >= 3);
        wait_until("it stands by", stands_by).await?;
        // This waits until the standby has replayed the journal, as Apache's has when it stands by.
        run(self.client.ours("dfsadmin -saveNamespace")).await.map(drop)
    }
}
