//! From the previous release to this one, back, and forward again, under a stock writer.

use std::env;

use anyhow::{Result, ensure};
use howdah_e2e_kind::*;
use serde_json::json;

const CURRENT: &str = env!("CARGO_PKG_VERSION");

fn install(chart: &str) -> Result<()> {
    let helm = "helm upgrade --install howdah --namespace howdah --create-namespace --wait";
    command(helm).arg(chart).text().map(drop)
}

#[test]
fn an_upgrade_can_be_taken_back_and_no_call_fails() -> Result<()> {
    let (source, previous) =
        (env::var("HOWDAH_PREVIOUS_SOURCE")?, env::var("HOWDAH_PREVIOUS_VERSION")?);
    install(&format!("{source}/charts/howdah-operator"))?;
    let outcome = scenario("upgrade", |hadoop| {
        ensure!(hadoop.start(json!({}))?["status"]["version"] == *previous);
        let runs = |version: &str| {
            hadoop.wait_at_rest(3)?;
            for pod in hadoop.daemon_pods()? {
                let image = string(&pod["spec"]["containers"][0]["image"]);
                ensure!(
                    image.ends_with(&format!(":{version}")),
                    "{} runs {image}",
                    pod["metadata"]["name"]
                );
            }
            Ok(())
        };
        let count = "echo a b a | howdah dfs -put - /text; howdah run wordcount /text /counts";
        hadoop.shell(count).text()?;
        let first_job = hadoop.shell("howdah job list --all | grep -o 'job_[0-9_]*'").text()?;

        // The writer logs in once, so its tokens must last through all of this.
        hadoop.under_traffic(|| {
            let before = uids(&hadoop.daemon_pods()?);
            install("charts/howdah-operator")?;
            hadoop.wait("the new operator", |it| it["status"]["pinnedVersion"] == *previous)?;
            runs(&previous)?;
            ensure!(uids(&hadoop.daemon_pods()?) == before, "the new operator restarted a pod");

            for version in [CURRENT, &previous, CURRENT] {
                hadoop.edit(json!({"version": version}))?;
                runs(version)?;
                // Each version leaves a checkpoint for the next to load.
                hadoop.shell("howdah dfsadmin -saveNamespace").text()?;
            }
            hadoop.howdah("cluster finalize").text().map(drop)
        })?;
        ensure!(hadoop.shell("howdah job list --all").text()?.contains(&first_job));
        ensure!(hadoop.shell("howdah dfs -cat '/counts/part*'").text()? == "a\t2\nb\t1");
        Ok(())
    });
    outcome.and(install("charts/howdah-operator"))
}

#[test]
fn a_cluster_that_is_applied_again_keeps_its_version() -> Result<()> {
    let previous = env::var("HOWDAH_PREVIOUS_VERSION")?;
    scenario("pinned", |hadoop| {
        let apply = |version: Option<&str>| {
            let spec = json!({"version": version, "resourceManagers": {"replicas": 0}});
            hadoop.apply(resource("HadoopCluster", "demo", spec))?;
            ensure!(hadoop.wait_at_rest(3)?["status"]["version"] == *previous);
            Ok(())
        };
        apply(Some(&previous))?;
        hadoop.kubectl("delete hadoop/demo").text()?;
        wait_until("no pods", || Ok(hadoop.daemon_pods()?.is_empty()))?;
        apply(None)
    })
}
