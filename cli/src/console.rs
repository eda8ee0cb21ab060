//! `howdah cluster console`.

use std::process::ExitCode;

use anyhow::{Context, Result};
use futures::FutureExt;
use howdah_api::{DEGRADED, HadoopCluster};
use howdah_client::Config;
use howdah_console::Remarks;
use howdah_runtime::remark;
use kube::Api;

use crate::{Target, local::Interruptions, login, output::say};

#[derive(clap::Args)]
pub struct Args {
    /// The ServiceAccount to be [default: the cluster's admin]
    #[arg(long = "as", value_name = "[NAMESPACE/]NAME")]
    account: Option<String>,
    /// The port on 127.0.0.1 [default: any that is free]
    #[arg(long)]
    port: Option<u16>,
}

pub async fn run(Args { account, port }: Args, target: &Target) -> Result<ExitCode> {
    let config = Config::load(&target.conf_dir().await?)?;
    let remarks = match target.cluster.clone() {
        Some(name) => Some(remarks_on(target.api().await?, name)),
        None => None,
    };
    let serve = async |login: login::Login| {
        let mut interruptions = Interruptions::watch()?;
        let link =
            howdah_console::start(&config, &login.identity, port.unwrap_or(0), remarks).await;
        say(link.context("cannot start the console")?)?;
        remark!(
            "Whoever opens this link on this machine acts as {}. Ctrl-C ends it.",
            login.identity.user
        );
        interruptions.next().await;
        Ok(ExitCode::SUCCESS)
    };
    login::logged_in(&login::Args::for_account(account), target, &config, serve).await
}

fn remarks_on(clusters: Api<HadoopCluster>, name: String) -> Remarks {
    let read = async move |clusters: Api<HadoopCluster>, name: String| {
        let status = match clusters.get(&name).await {
            Ok(cluster) => cluster.status.unwrap_or_default(),
            Err(error) => return vec![format!("Cannot ask Kubernetes: {error}")],
        };
        let degraded =
            status.conditions.get(DEGRADED).filter(|_| status.conditions.holds(DEGRADED));
        let waits = status.waiting_for.iter().map(|what| format!("The operator waits for {what}."));
        degraded.map(|it| format!("Degraded: {}", it.message)).into_iter().chain(waits).collect()
    };
    Box::new(move || read(clusters.clone(), name.clone()).boxed())
}
