//! Ends an upgrade: the new version may write what the old one cannot read.

use anyhow::{Result, anyhow, ensure};
use howdah_api::{HadoopCluster, PROGRESSING};
use howdah_operator::control::MasterStatus;
use howdah_runtime::{Role, remark};

use super::daemons::{Answer, Daemons, take_active};
use crate::Target;

pub async fn finalize(target: &Target, cluster: &HadoopCluster) -> Result<()> {
    let status = cluster.status.clone().unwrap_or_default();
    let is_at_rest = status.observed_generation == cluster.metadata.generation
        && status.conditions.get(PROGRESSING).is_some_and(|it| it.reason == "AtRest");
    ensure!(
        is_at_rest && !cluster.spec.stopped,
        "every pod must run the new version first; `howdah cluster status` shows what is under way"
    );
    let daemons = Daemons::connect(target, cluster).await?;
    for masters in daemons.of(Role::NameNode) {
        let name = &masters.set.name;
        let what = format!("every pod of {name} to answer, and one to be active");
        let found = daemons.wait_for(masters, &what, |mut answers| {
            let known_to_all = answers.iter().map(|answer| levels(answer).1).min();
            let all_answer = answers.len() == masters.addresses.len();
            take_active(&mut answers).filter(|_| all_answer).zip(known_to_all)
        });
        let (active, level) = found.await?;
        if levels(&active).0 >= level {
            remark!("{name} is at feature level {level} already.");
            continue;
        }
        let raised = daemons.control.finalize(&active.address, level).await;
        raised.map_err(|status| anyhow!("{} refused: {}", active.pod, status.message()))?;
        remark!("{name} is now at feature level {level}. Earlier versions cannot load it.");
    }
    Ok(())
}

/// The namespace's level, and the highest that this NameNode knows.
fn levels(answer: &Answer) -> (u32, u32) {
    match &answer.status {
        MasterStatus::NameNode(status) => (status.feature_level, status.supported_feature_level),
        MasterStatus::ResourceManager(_) => (0, 0),
    }
}
