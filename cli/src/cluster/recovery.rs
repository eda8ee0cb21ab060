//! Backups on demand, and a new start for masters that have lost their volumes.

use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use howdah_api::HadoopCluster;
use howdah_journal::Rebuild;
use howdah_operator::objects::backup_place;
use howdah_runtime::{Role, remark};

use super::daemons::{Daemons, take_active};
use crate::{Target, local, output::say};

/// Prints where each namespace's backup is.
pub async fn back_up(target: &Target, cluster: &HadoopCluster) -> Result<()> {
    ensure!(cluster.spec.backup.destination.is_some(), "set spec.backup.destination first");
    let daemons = Daemons::connect(target, cluster).await?;
    for masters in daemons.of(Role::NameNode) {
        let what = format!("an active {}", masters.set.name);
        let active = daemons.wait_for(masters, &what, |mut all| take_active(&mut all)).await?;
        let made = daemons.control.back_up(&active.address).await;
        let made = made.map_err(|status| anyhow!("{} failed: {}", active.pod, status.message()))?;
        say(backup_place(&made.location))?;
    }
    Ok(())
}

pub async fn recover(target: &Target, cluster: &HadoopCluster, given: Option<&str>) -> Result<()> {
    let daemons = Daemons::connect(target, cluster).await?;
    let id = match cluster.status.as_ref().and_then(|status| status.cluster_id.clone()) {
        Some(id) => Some(id),
        // A cluster that was applied anew has no record of it.
        None => daemons.stamp_on_core_nodes(target, cluster).await?,
    };
    let id = &id.context("the cluster has no id yet; `howdah cluster status` says why")?;
    let (journal, others) = daemons.sets.split_first().context("the cluster has no journal")?;
    let logs = others.iter().map(|masters| masters.set.log(masters.addresses.clone())).collect();
    let rebuild =
        Rebuild::plan_with_copies(daemons.control.tls(), &journal.addresses, id.parse()?, logs)
            .await?;
    propose(&rebuild, id, given, "").await
}

pub async fn recover_local(dir: &Path, given: Option<&str>) -> Result<()> {
    let option = format!(" --dir {}", dir.display());
    local::with_rebuild(dir, async |id, rebuild| {
        propose(&rebuild, id.as_str(), given, &option).await
    })
    .await
}

/// Without the cluster's id, only says what it would do.
async fn propose(rebuild: &Rebuild, id: &str, given: Option<&str>, options: &str) -> Result<()> {
    ensure!(given.is_none_or(|given| given == id), "the id of this cluster is {id}");
    say(rebuild)?;
    match given {
        None => remark!("\nNothing was changed. To go ahead: howdah cluster recover{options} {id}"),
        Some(_) => {
            rebuild.carry_out().await?;
            remark!("\nThe journal has started again. Masters follow it as soon as they run.");
        }
    }
    Ok(())
}
