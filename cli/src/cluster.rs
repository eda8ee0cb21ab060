//! `howdah cluster`: a HadoopCluster's operations.

mod bundle;
mod daemons;
mod failover;
mod finalize;
mod log_level;
mod recovery;
mod status;
mod wipe;

use std::{path::PathBuf, process::ExitCode};

use anyhow::{Context, Result, ensure};
use howdah_api::HadoopCluster;
use howdah_operator::objects::{Cluster, Installation, names};
use howdah_runtime::{Role, clock, remark};
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use kube::{
    ResourceExt,
    api::{DeleteParams, Patch, PatchParams},
};
use serde_json::json;

use crate::{Target, console, local, output::Output};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    operation: Operation,
}

#[derive(clap::Subcommand)]
enum Operation {
    /// Show the cluster's conditions, masters, racks and running operations
    Status(Output),
    /// Serve the web console on this machine, and print its link
    Console(console::Args),
    /// Change what daemons log, until they restart
    LogLevel {
        /// error, warn, info, debug or trace, or a list such as info,howdah_journal=debug
        filter: String,
        /// Only these pods [default: all of the cluster's]
        pods: Vec<String>,
    },
    /// Save the cluster's objects, events, logs and metrics for a bug report, without secrets
    SupportBundle {
        /// Where to write it [default: NAME-support.tar.gz]
        file: Option<PathBuf>,
    },
    /// Make an active master hand over to a standby
    Failover {
        /// namenode, resourcemanager, or namenode-NAMESPACE for a further HDFS namespace
        #[arg(default_value = "namenode")]
        masters: String,
    },
    /// Restart every master and core pod, in the safe order
    Restart,
    /// Give a JournalNode or NameNode whose node is gone an empty volume, to refill from its peers
    Replace {
        /// Its pod
        pod: String,
    },
    /// Store a backup of HDFS's metadata now, and print where it is
    Backup,
    /// End an upgrade, after which it cannot be taken back
    Finalize,
    /// Start the journal again from what is left, when masters have lost their volumes
    Recover {
        /// The cluster's id. Without it, this only says what would be kept and what may be lost
        cluster_id: Option<String>,
        /// The folder of a `howdah local` cluster [default: the one that HADOOP_CONF_DIR is in]
        #[arg(long, value_name = "D")]
        dir: Option<PathBuf>,
    },
    /// Erase all of the cluster's data, and delete it
    Wipe {
        /// The cluster's id, as a sign that you mean it
        cluster_id: String,
    },
}

pub async fn run(Args { operation }: Args, target: &Target) -> Result<ExitCode> {
    if let Operation::Console(args) = operation {
        return console::run(args, target).await;
    }
    if let Operation::Recover { cluster_id, dir } = &operation
        && let Some(dir) =
            dir.clone().or(local::folder_in_use().filter(|_| target.cluster.is_none()))
    {
        return recovery::recover_local(&dir, cluster_id.as_deref())
            .await
            .map(|()| ExitCode::SUCCESS);
    }
    let cluster = target.resource().await?;
    match operation {
        Operation::Console(_) => unreachable!("it needs no HadoopCluster"),
        Operation::Status(output) => {
            let pods = daemons::pods(target, &cluster).await?;
            output.print(&cluster.status, |_| status::describe(&cluster, &pods))?
        }
        Operation::LogLevel { filter, pods } => {
            log_level::set(target, &cluster, &filter, &pods).await?
        }
        Operation::SupportBundle { file } => bundle::save(target, &cluster, file).await?,
        Operation::Failover { masters } => failover::failover(target, &cluster, &masters).await?,
        Operation::Restart => restart(target, &cluster).await?,
        Operation::Replace { pod } => replace(target, &cluster, &pod).await?,
        Operation::Backup => recovery::back_up(target, &cluster).await?,
        Operation::Finalize => finalize::finalize(target, &cluster).await?,
        Operation::Recover { cluster_id, .. } => {
            recovery::recover(target, &cluster, cluster_id.as_deref()).await?
        }
        Operation::Wipe { cluster_id } => wipe::wipe(target, &cluster, &cluster_id).await?,
    }
    Ok(ExitCode::SUCCESS)
}

/// A change to every pod's template, which the operator rolls out like any other.
async fn restart(target: &Target, cluster: &HadoopCluster) -> Result<()> {
    let annotations = json!({"howdah.dev/restarted-at": clock::now_ms().to_string()});
    let role = json!({"podTemplate": {"metadata": {"annotations": annotations}}});
    let spec =
        json!({"journalNodes": role, "nameNodes": role, "resourceManagers": role, "core": role});
    let (api, patch) = (target.api::<HadoopCluster>().await?, Patch::Merge(json!({"spec": spec})));
    api.patch(&cluster.name_any(), &PatchParams::default(), &patch).await?;
    remark!("The restart has begun; `howdah cluster status` shows what it waits for.");
    Ok(())
}

async fn replace(target: &Target, cluster: &HadoopCluster, name: &str) -> Result<()> {
    let installation = Installation::default();
    let model = Cluster::new(cluster, &installation);
    let mut sets = model.sets().iter().filter(|set| set.role != Role::ResourceManager);
    let set = sets.find(|set| set.pods().any(|pod| pod == name)).with_context(|| {
        format!("{name} is not a JournalNode or NameNode of {}", cluster.name_any())
    })?;
    let pods = target.api::<Pod>().await?;
    ensure!(set.replicas > 1, "{name} has no peer to refill from");
    for peer in set.pods().filter(|peer| peer != name) {
        let is_ready = pods.get_opt(&peer).await?.is_some_and(|pod| daemons::is_ready(&pod));
        ensure!(is_ready, "{name} would refill from {peer}, which is not ready");
    }
    let claims = target.api::<PersistentVolumeClaim>().await?;
    claims.delete_opt(&names::claim(name), &DeleteParams::default()).await?;
    // A kubelet that is gone never confirms.
    pods.delete_opt(name, &DeleteParams::default().grace_period(0)).await?;
    remark!("{name} will start on a new volume. The old one is retained.");
    Ok(())
}
