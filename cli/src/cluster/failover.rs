//! A planned handover, which clients see as a short pause.

use anyhow::{Context, Result, anyhow, ensure};
use howdah_api::HadoopCluster;
use howdah_operator::objects::MasterSet;
use howdah_runtime::{Role, remark, settings::MAIN_NAMESPACE};

use super::daemons::{Daemons, take_active};
use crate::Target;

pub async fn failover(target: &Target, cluster: &HadoopCluster, wanted: &str) -> Result<()> {
    let daemons = Daemons::connect(target, cluster).await?;
    let elected = || daemons.of(Role::NameNode).chain(daemons.of(Role::ResourceManager));
    let masters = elected().find(|masters| title(&masters.set) == wanted).with_context(|| {
        let titles: Vec<_> = elected().map(|masters| title(&masters.set)).collect();
        format!("this cluster has no {wanted}; choose among {}", titles.join(", "))
    })?;
    ensure!(masters.set.replicas > 1, "there is one {wanted}, and so no standby");

    let what = format!("an active {wanted}, and a standby that is ready to take over");
    let old = daemons.wait_for(masters, &what, |mut answers| {
        take_active(&mut answers)
            .filter(|active| answers.iter().any(|it| it.status.can_succeed(&active.status)))
    });
    let old = old.await?;
    let stepped_down = daemons.control.step_down(masters.set.role, &old.address).await;
    stepped_down.map_err(|status| anyhow!("{} refused: {}", old.pod, status.message()))?;
    let new = daemons.wait_for(masters, "a successor", |mut answers| {
        take_active(&mut answers).filter(|new| new.status.epoch() > old.status.epoch())
    });
    let new = new.await?;
    ensure!(new.pod != old.pod, "no standby took over, so {} is active again", old.pod);
    remark!("{} has handed over to {}.", old.pod, new.pod);
    Ok(())
}

fn title(set: &MasterSet) -> String {
    match set.hdfs_namespace.as_str() {
        MAIN_NAMESPACE => set.role.to_string(),
        namespace => format!("{}-{namespace}", set.role),
    }
}
