//! What the operator costs with many clusters. Times are printed and never asserted.

use std::{ops::Range, time::Instant};

use anyhow::{Context, Result, ensure};
use howdah_e2e_kind::*;
use serde_json::json;

const CONTROLLER_MANAGER: &str = "/etc/kubernetes/manifests/kube-controller-manager.yaml";

#[test]
fn one_hundred_clusters_and_a_thousand_nodes_fit_in_100_mib() -> Result<()> {
    let control_plane = get("nodes -l node-role.kubernetes.io/control-plane")?;
    let node = string(&control_plane["items"][0]["metadata"]["name"]);
    scenario("crowd", |hadoop| {
        // The operator does all of its work, and nothing tries to run the result.
        run(&format!("docker exec {node} mv {CONTROLLER_MANAGER} /root/controller-manager"))?;
        let has_stopped =
            || Ok(!run("kubectl -n kube-system get pods")?.contains("controller-manager"));
        let outcome = wait_until("the controllers to stop", has_stopped)
            .and_then(|()| grow(hadoop, 0..10))
            .and_then(|()| grow(hadoop, 10..100));
        for path in [
            format!("/apis/howdah.dev/v1alpha1/namespaces/{}/hadoopclusters", hadoop.namespace),
            format!("/apis/apps/v1/namespaces/{}/statefulsets", hadoop.namespace),
            "/api/v1/nodes?labelSelector=example.com/fake".to_owned(),
        ] {
            let has_gone = || Ok(run(&format!("kubectl delete --raw {path}")).is_ok());
            wait_until("the crowd to go", has_gone)?;
        }
        run(&format!("docker exec {node} mv /root/controller-manager {CONTROLLER_MANAGER}"))?;
        outcome
    })
}

/// Adds these clusters, and ten nodes for each.
fn grow(hadoop: &Hadoop, clusters: Range<usize>) -> Result<()> {
    let count = clusters.end;
    let node = |index: usize| {
        let labels = json!({"example.com/fake": "true", "topology.kubernetes.io/zone": format!("zone-{}", index % 3)});
        let images: Vec<_> =
            (0..30).map(|it| json!({"names": [format!("example.com/image-{it}:1")]})).collect();
        // Kubernetes taints a new Node until a controller has seen it Ready.
        json!({
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {"name": format!("fake-{index}"), "labels": labels},
            "status": {"conditions": [{"type": "Ready", "status": "True"}], "images": images},
        })
    };
    command("kubectl create -f -")
        .input(list((clusters.start * 10..count * 10).map(node).collect()).to_string())?
        .text()?;
    let tolerations = json!([{"key": "node.kubernetes.io/not-ready", "operator": "Exists"}]);
    let core = json!({"nodeSelector": {"example.com/fake": "true"}, "tolerations": tolerations});
    let spec = json!({"core": core});
    let cluster = |index| resource("HadoopCluster", &format!("c{index}"), spec.clone());
    hadoop.apply(list(clusters.clone().map(cluster).collect()))?;
    wait_until(&format!("{} more clusters to have their DaemonSets", clusters.len()), || {
        Ok(hadoop.kubectl("get daemonsets --no-headers").text()?.lines().count() == count)
    })?;

    let mut times = vec![];
    for (replicas, index) in
        [4, 5].into_iter().flat_map(|it| std::iter::repeat(it).zip(clusters.clone().take(10)))
    {
        hadoop.kubectl(&format!("scale hadoop/c{index} --replicas {replicas}")).text()?;
        let start = Instant::now();
        hadoop
            .kubectl(&format!(
                "wait --for=jsonpath={{.status.replicas}}={replicas} --timeout=1m hadoop/c{index}"
            ))
            .text()?;
        times.push(start.elapsed());
    }
    times.sort();
    eprintln!(
        "  an edit: {:.2?} at the median, {:.2?} at most, kubectl's start included",
        times[10], times[19]
    );

    let status = run("kubectl -n howdah exec deployment/howdah-operator -- cat /proc/1/status")?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
    let peak_mib = peak.context("no VmHWM")?.trim().parse::<u64>()? >> 10;
    eprintln!("  the operator's peak memory: {peak_mib} MiB");
    ensure!(peak_mib < 100);
    Ok(())
}
