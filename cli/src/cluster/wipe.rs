//! Erases a cluster: its blocks, its masters' volumes, and the resource. It can be run again if
//! it is cut short, since the resource goes last.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use futures::future::try_join_all;
use howdah_api::HadoopCluster;
use howdah_operator::objects::{
    Cluster, Installation,
    names::{CLUSTER_NAMESPACE, INSTANCE, MANAGED_BY, MANAGER, Names},
};
use howdah_runtime::{Role, remark, settings::MAIN_NAMESPACE};
use k8s_openapi::api::{
    apps::v1::StatefulSet,
    core::v1::{Node, PersistentVolume, PersistentVolumeClaim, Pod},
};
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, ListParams, Patch, PatchParams, PostParams},
};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::Target;

const PATIENCE: Duration = Duration::from_mins(5);

pub async fn wipe(target: &Target, cluster: &HadoopCluster, given_id: &str) -> Result<()> {
    let (names, status) = (Names::of(cluster), cluster.status.clone().unwrap_or_default());
    ensure!(
        status.cluster_id.as_deref() == Some(given_id),
        "{given_id} is not the id of {}; `howdah cluster status` shows it",
        names.cluster
    );
    let (clusters, pods) = (target.api::<HadoopCluster>().await?, target.api::<Pod>().await?);
    let params = PatchParams::default();
    let set = async |spec: Value| {
        let patch = json!({"metadata": {"uid": cluster.uid()}, "spec": spec});
        clusters.patch(&names.cluster, &params, &Patch::Merge(patch)).await
    };
    let ours = ListParams::default()
        .labels(&format!("{MANAGED_BY}={MANAGER},{INSTANCE}={}", names.cluster));

    remark!("Stopping {}", names.cluster);
    set(json!({"stopped": true, "paused": false})).await?;
    until("its pods to stop", async || Ok(pods.list(&ours).await?.items.is_empty())).await?;
    // Otherwise the operator would set the volumes to Retain again.
    let generation = set(json!({"paused": true})).await?.metadata.generation;
    let has_paused = async || {
        let status = clusters.get(&names.cluster).await?.status;
        Ok(status.and_then(|status| status.observed_generation) == generation)
    };
    until("the operator to pause", has_paused).await?;

    let nodes = Api::<Node>::all(target.client().await?);
    let labelled = nodes.list(&ListParams::default().labels(&names.core_label())).await?;
    let image = daemons_image(target, cluster).await?;
    try_join_all(labelled.iter().map(async |node| {
        let node = node.name_any();
        let eraser = Cluster::new(cluster, &Installation::default()).eraser_pod(&node, &image);
        erase(&pods, serde_json::from_value(eraser)?)
            .await
            .with_context(|| format!("cannot erase {node}"))?;
        let unlabel = json!({"metadata": {"labels": {names.core_label(): null}}});
        nodes.patch(&node, &params, &Patch::Merge(unlabel)).await?;
        remark!("Erased the blocks on {node}");
        anyhow::Ok(())
    }))
    .await?;

    let volumes = Api::<PersistentVolume>::all(target.client().await?);
    let selector = format!("{CLUSTER_NAMESPACE}={},{INSTANCE}={}", names.namespace, names.cluster);
    for volume in volumes.list(&ListParams::default().labels(&selector)).await? {
        let release = json!({
            "metadata": {"labels": {CLUSTER_NAMESPACE: null, INSTANCE: null}},
            "spec": {"persistentVolumeReclaimPolicy": "Delete"},
        });
        volumes.patch(&volume.name_any(), &params, &Patch::Merge(release)).await?;
        remark!("Handed {} to its provisioner to delete", volume.name_any());
    }
    let claims = target.api::<PersistentVolumeClaim>().await?;
    claims.delete_collection(&DeleteParams::default(), &ours).await?;
    clusters.delete(&names.cluster, &DeleteParams::background()).await?;
    remark!("Deleted {}", names.cluster);
    Ok(())
}

/// Only the operator knows its repositories, and it has written them into the StatefulSets.
async fn daemons_image(target: &Target, cluster: &HadoopCluster) -> Result<String> {
    let name = Names::of(cluster).masters(Role::JournalNode, MAIN_NAMESPACE);
    let set = target.api::<StatefulSet>().await?.get(&name).await?;
    let image =
        json!(set)["spec"]["template"]["spec"]["containers"][0]["image"].as_str().map(String::from);
    image.with_context(|| format!("{name} names no image"))
}

async fn erase(pods: &Api<Pod>, eraser: Pod) -> Result<()> {
    let name = eraser.name_any();
    pods.delete_opt(&name, &DeleteParams::default().grace_period(0)).await?;
    pods.create(&PostParams::default(), &eraser).await?;
    let has_ended = async || match pods.get(&name).await?.status.and_then(|it| it.phase).as_deref()
    {
        Some("Failed") => bail!("see `kubectl logs {name}`"),
        phase => Ok(phase == Some("Succeeded")),
    };
    until(&format!("the pod {name} to finish"), has_ended).await?;
    pods.delete(&name, &DeleteParams::default()).await?;
    Ok(())
}

async fn until(what: &str, holds: impl AsyncFn() -> Result<bool>) -> Result<()> {
    let deadline = Instant::now() + PATIENCE;
    while !holds().await? {
        ensure!(Instant::now() < deadline, "gave up waiting for {what}; run this again to go on");
        sleep(Duration::from_millis(500)).await;
    }
    Ok(())
}
