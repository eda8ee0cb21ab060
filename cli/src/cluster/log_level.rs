//! Changes what running daemons log.

use anyhow::{Result, bail, ensure};
use futures::{StreamExt, stream};
use howdah_api::HadoopCluster;
use howdah_operator::objects::settings::control_port;
use howdah_runtime::remark;
use kube::ResourceExt;

use super::daemons::{self, Daemons};
use crate::{Target, target::Tunnel};

const AT_ONCE: usize = 16;

pub async fn set(
    target: &Target,
    cluster: &HadoopCluster,
    filter: &str,
    only: &[String],
) -> Result<()> {
    let mut pods = daemons::pods(target, cluster).await?;
    if let Some(name) = only.iter().find(|name| pods.iter().all(|pod| pod.name_any() != **name)) {
        bail!("{name} is not a pod of {}'s daemons", cluster.name_any());
    }
    pods.retain(|pod| only.is_empty() || only.contains(&pod.name_any()));
    let control = &Daemons::connect(target, cluster).await?.control;
    let tunnel = &Tunnel { pods: target.api().await?, cluster: cluster.name_any() };
    let all = pods.iter().flat_map(|pod| daemons::roles(pod).map(|role| (pod.name_any(), role)));
    let calls = stream::iter(all).map(async |(pod, role)| {
        let address = tunnel.clone().listen(pod.clone(), control_port(role)).await?;
        Ok::<_, anyhow::Error>((
            pod,
            role,
            control.set_log_filter(role, &address, filter.into()).await,
        ))
    });
    let (mut calls, mut failed) = (calls.buffered(AT_ONCE), 0);
    while let Some(call) = calls.next().await {
        match call? {
            (pod, role, Ok(())) => remark!("The {role} of {pod} logs {filter}"),
            (.., Err(it)) if it.code() == tonic::Code::InvalidArgument => bail!("{}", it.message()),
            (pod, role, Err(status)) => {
                remark!("The {role} of {pod} does not answer: {}", status.message());
                failed += 1;
            }
        }
    }
    ensure!(failed == 0, "{failed} daemons keep their level");
    Ok(())
}
