//! Apache's NNThroughputBenchmark, over RPC. It has no listing, and its threads share a connection.

use std::iter::zip;

use anyhow::{Context, Result};

use crate::{
    Plan,
    sheet::{Sheet, row},
    systems::{Dialogue, System},
};

/// Each makes its own files first, and deletes them after.
const OPERATIONS: [&str; 5] = ["create -close", "fileStatus", "open", "rename", "delete"];

pub async fn measure(plan: &Plan, sheet: &mut Sheet, system: &impl System) -> Result<()> {
    // It cannot follow a name service to its active NameNode.
    let hdfs = system.client().hdfs()?;
    let (service, active) = (hdfs.name_service("/")?, hdfs.active_http_address("/").await?);
    let (address, _) =
        zip(service.rpc, service.http).find(|(_, http)| *http == active).context("no address")?;
    let mut stock = Dialogue::start(system.client().java("dev.howdah.bench.Stock"))?;
    for (threads, files) in [(64, plan.size(5000, 640)), (1, plan.size(300, 50))] {
        // Round 0 warms the client's JVM.
        for round in (threads > 1).then_some(0).into_iter().chain(plan.rounds()) {
            for operation in OPERATIONS {
                let rate = stock.ask(&format!(
                    "throughput hdfs://{address} -op {operation} -threads {threads} -files {files} -filesPerDir 100"
                ))?;
                let verb = operation.trim_end_matches(" -close");
                let plural = if threads > 1 { "s" } else { "" };
                let name = format!("NNThroughputBenchmark {verb}, {threads} thread{plural}");
                if round > 0 {
                    sheet.record(row(name, "ops/s"), rate);
                }
            }
        }
    }
    Ok(())
}
