//! The operator's work for a local cluster: formatting, racks, and saying what runs.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Result, bail};
use futures::future::try_join_all;
use howdah_journal::{FormatError, MasterSet, copies};
use howdah_operator::control::{Control, MasterStatus};
use howdah_runtime::{ClusterId, Role, control::access::access_client::AccessClient, disk, grpc};
use parking_lot::Mutex;
use serde::Serialize;
use tokio::time::timeout;

use super::layout::{Layout, Member};

const POLICY_TIMEOUT: Duration = Duration::from_secs(15);
const LAST_COPY_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Steward {
    layout: Layout,
    control: Control,
    /// The id that the cluster's folder records.
    recorded: Option<ClusterId>,
    formatted: Option<ClusterId>,
    /// The sets of masters that have journaled the policy.
    given_policy: Mutex<Vec<(Role, Option<String>)>>,
    processes_file: PathBuf,
    published: String,
}

/// What the masters said in one round.
pub struct View {
    /// In the order of the members.
    active: Vec<bool>,
    /// `None` when every daemon serves.
    pub waiting_for: Option<String>,
    /// Why NameNodes refuse changes.
    pub refusals: Vec<String>,
}

/// One entry of `processes.json`.
#[derive(Serialize)]
struct Entry<'a> {
    name: &'a str,
    role: &'a str,
    pid: Option<u32>,
    active: bool,
    http: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    rpc: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    namespace: Option<&'a str>,
}

impl Steward {
    pub fn new(dir: &Path, recorded: Option<ClusterId>, layout: Layout) -> Self {
        Self {
            control: Control::new(layout.tls.clone()),
            layout,
            recorded,
            formatted: None,
            given_policy: Mutex::default(),
            processes_file: dir.join("processes.json"),
            published: String::new(),
        }
    }

    /// The cluster's id, or what formatting waits for.
    pub async fn format(&mut self) -> Result<Result<ClusterId, String>> {
        if let Some(id) = &self.formatted {
            return Ok(Ok(id.clone()));
        }
        let holders = self.layout.of(Role::DataNode).chain(self.layout.of(Role::NameNode));
        let holders: Vec<_> = holders.map(|member| Some((member.role, member.control()))).collect();
        let journal_nodes = self.layout.controls(Role::JournalNode);
        let (control, recorded) = (&self.control, self.recorded.clone());
        let outcome = match self.layout.may_restore {
            true => control.restore(&journal_nodes, &holders, recorded, self.logs()).await,
            false => control.format(&journal_nodes, &holders, recorded).await,
        };
        match outcome {
            Ok(id) => Ok(Ok(self.formatted.insert(id).clone())),
            Err(FormatError::Waiting(reason)) => Ok(Err(reason)),
            Err(error @ FormatError::JournalLost(_)) => {
                bail!(
                    "{error}\nFor this cluster: howdah cluster recover --dir {}",
                    self.layout.dir.display()
                )
            }
            Err(error) => Err(error.into()),
        }
    }

    /// Before a stop, so that the copies on the workers lack nothing while the folder rests.
    pub async fn copy_checkpoints(&self) {
        copies::refresh(&self.layout.tls, &self.layout.controls(Role::NameNode), LAST_COPY_TIMEOUT)
            .await;
    }

    fn logs(&self) -> Vec<MasterSet> {
        let name_nodes: Vec<_> = self.layout.of(Role::NameNode).collect();
        let sets = name_nodes.chunk_by(|one, other| one.namespace == other.namespace).map(|set| {
            let members = set.iter().map(|member| (member.name.clone(), member.control()));
            MasterSet::of_namespace(
                set[0].namespace.as_deref().unwrap_or_default(),
                members.collect(),
            )
        });
        sets.chain([MasterSet::of_yarn()]).collect()
    }

    /// Asks every master for its status, and gives racks and queues to an active one that lacks them.
    pub async fn look(&self) -> Result<View> {
        let members = &self.layout.members;
        let statuses = try_join_all(members.iter().map(|member| self.ask(member))).await?;
        let active = statuses.iter().map(|it| it.as_ref().is_some_and(MasterStatus::is_active));
        let active: Vec<_> = active.collect();
        let waits = members.iter().zip(&statuses).filter(|(member, _)| is_master(member));
        let waiting_for = waits.into_iter().find_map(|(member, status)| {
            let Member { name, role, namespace, .. } = member;
            let mut peers = members.iter().zip(&active);
            let Layout { workers, scheduling, .. } = &self.layout;
            match status {
                None => Some(format!("{name} to answer")),
                Some(_)
                    if !peers
                        .any(|(it, on)| *on && (&it.role, &it.namespace) == (role, namespace)) =>
                {
                    Some(format!("an active {role}"))
                }
                Some(status) if !status.is_active() => None,
                // One that refuses changes waits for its administrator, who needs the cluster running.
                Some(MasterStatus::NameNode(status))
                    if status.safe_mode && status.refusal.is_empty() =>
                {
                    Some(format!("{name} to leave safe mode"))
                }
                Some(status) if status.live_nodes().len() < workers.workers.len() => {
                    Some(format!("workers to register with {name}"))
                }
                Some(status)
                    if !status.has_workers(workers) || status.lacks_scheduling(scheduling) =>
                {
                    Some(format!("{name} to take its racks and queues"))
                }
                Some(_) if !self.has_policy(member) => Some(format!("{name} to take its users")),
                Some(_) => None,
            }
        });
        let refusals = statuses.into_iter().filter_map(|status| match status? {
            MasterStatus::NameNode(status) => Some(status.refusal).filter(|it| !it.is_empty()),
            _ => None,
        });
        Ok(View { active, waiting_for, refusals: refusals.collect() })
    }

    fn has_policy(&self, member: &Member) -> bool {
        self.given_policy.lock().contains(&(member.role, member.namespace.clone()))
    }

    async fn ask(&self, member: &Member) -> Result<Option<MasterStatus>> {
        if !is_master(member) {
            return Ok(None);
        }
        let Layout { workers, scheduling, .. } = &self.layout;
        let address = member.control();
        let Ok(status) = self.control.status(member.role, &address).await else { return Ok(None) };
        if status.is_active() && !self.has_policy(member) {
            let channel = grpc::channel(&self.layout.tls, member.role, &address);
            let mut client = AccessClient::new(channel);
            let sent = timeout(POLICY_TIMEOUT, client.set_policy(self.layout.access.clone())).await;
            if let Ok(Ok(_)) = sent {
                self.given_policy.lock().push((member.role, member.namespace.clone()));
            }
        }
        // The next round sees whether these worked.
        if status.is_active() && !status.has_workers(workers) {
            let _ = self.control.set_workers(member.role, &address, workers.clone()).await;
        }
        if status.is_active()
            && status.lacks_scheduling(scheduling)
            && let Err(refusal) = self.control.set_scheduling(&address, scheduling.clone()).await
            && refusal.code() == tonic::Code::InvalidArgument
        {
            bail!("--queue: {}", refusal.message());
        }
        Ok(Some(status))
    }

    pub fn publish(&mut self, pids: &[Option<u32>], view: &View) -> Result<()> {
        let members = self.layout.members.iter().zip(pids).zip(&view.active);
        let scheme = if self.layout.security.wire_encryption { "https" } else { "http" };
        let entries = members.map(|((member, &pid), &active)| Entry {
            name: &member.name,
            role: member.role.as_str(),
            pid,
            active: active && pid.is_some(),
            http: format!("{scheme}://{}", member.http()),
            rpc: (member.role != Role::JournalNode).then(|| member.rpc().to_string()),
            namespace: member.namespace.as_deref(),
        });
        let text = serde_json::to_string_pretty(&entries.collect::<Vec<_>>())? + "\n";
        if text != self.published {
            disk::replace_unsynced(&self.processes_file, text.as_bytes())
                .map_err(disk::at(&self.processes_file))?;
            self.published = text;
        }
        Ok(())
    }
}

fn is_master(member: &Member) -> bool {
    matches!(member.role, Role::NameNode | Role::ResourceManager)
}
