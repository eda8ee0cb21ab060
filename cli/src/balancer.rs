//! `howdah balancer`. NameNodes balance by themselves, so this sets their pace and waits for them.

use std::{io, process::ExitCode, time::Duration};

use howdah_wire::hdfs::{SetBalancerBandwidthRequest, client_protocol::SET_BALANCER_BANDWIDTH};
use serde::Deserialize;
use tokio::{
    io::AsyncReadExt,
    time::{Instant, sleep},
};

pub use crate::dfs::Args;
use crate::{
    Target,
    dfs::{
        shell::{Failure, Shell},
        sizes::in_bytes,
        words::{Words, number},
    },
    dfsadmin::amount,
};

const USAGE: &str = "Usage: howdah balancer [-threshold <percent>] [-bandwidth <bytes per second>]";
const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// After this long with nothing under way, no block can be moved.
const IDLE_LIMIT: Duration = Duration::from_secs(60);

#[derive(Deserialize)]
struct Beans {
    beans: [Balancer; 1],
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Balancer {
    balanced: bool,
    moves_in_flight: u64,
    bytes_moved: u64,
    threshold_percent: f64,
}

pub async fn run(args: Args, target: &Target) -> anyhow::Result<ExitCode> {
    Shell::run("balancer", USAGE, args.words.into(), target, balance).await
}

async fn balance(shell: &Shell, mut words: Words) -> Result<(), Failure> {
    let flags = words.flags(&["threshold=", "bandwidth="], 0..=0)?;
    let mut state = read(shell).await?;
    let threshold = state.threshold_percent;
    if flags
        .value("threshold")
        .map(number::<f64>)
        .transpose()?
        .is_some_and(|asked| asked < threshold)
    {
        let advice = "hdfs.balancer.threshold in the HadoopCluster sets a lower one";
        return Err(Failure::Path(format!(
            "the cluster balances to within {threshold}%: {advice}"
        )));
    }
    if let Some(bandwidth) = flags.value("bandwidth") {
        let request = SetBalancerBandwidthRequest { bytes_per_second: amount(bandwidth)? as i64 };
        shell.hdfs.call("/", SET_BALANCER_BANDWIDTH, |_| request).await?;
    }
    let (start, mut progressed) = (state.bytes_moved, Instant::now());
    while !state.balanced || state.moves_in_flight > 0 {
        sleep(POLL_INTERVAL).await;
        let before = std::mem::replace(&mut state, read(shell).await?).bytes_moved;
        if state.bytes_moved != before {
            let moved = in_bytes(state.bytes_moved.saturating_sub(start));
            shell.say(format_args!(
                "Moved {moved}, with {} blocks under way",
                state.moves_in_flight
            ))?;
            shell.flush()?;
        }
        if state.bytes_moved != before || state.moves_in_flight > 0 {
            progressed = Instant::now();
        } else if progressed.elapsed() > IDLE_LIMIT {
            // Hadoop's -2.
            shell.set_exit_code(254);
            return shell.say("No block can be moved. Exiting...");
        }
    }
    shell.say("The cluster is balanced. Exiting...")
}

async fn read(shell: &Shell) -> Result<Balancer, Failure> {
    let query = [("qry", "Hadoop:service=NameNode,name=Balancer".to_owned())];
    let mut json = Vec::new();
    shell.hdfs.page("/", "/jmx", &query).await?.read_to_end(&mut json).await?;
    let Beans { beans: [balancer] } = serde_json::from_slice(&json).map_err(io::Error::from)?;
    Ok(balancer)
}
