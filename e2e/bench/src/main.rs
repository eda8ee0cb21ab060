//! Starts Howdah and Apache Hadoop in turn, gives both the same work, and compares them.
//!
//! | Module | Owns |
//! |---|---|
//! | `systems` | starting and watching the two kinds of cluster |
//! | `work` | what both are measured on |
//! | `wide` | Howdah's other features, at a usual size and at ten times that |
//! | `sheet`, `report` | the samples, and their table, JSON and chart |
//!
//! `cargo xtask bench` builds what this needs. It may use any crate.

mod report;
mod sheet;
mod systems;
mod wide;
mod work;

use std::{
    fs,
    path::PathBuf,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use clap::{Parser, ValueEnum};

use crate::{
    sheet::{Sheet, Side},
    systems::{Apache, Howdah, System},
    work::*,
};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
#[command(bin_name = "cargo xtask bench")]
pub struct Plan {
    /// Only these [default: all]
    groups: Vec<Group>,
    /// A small version of every row
    #[arg(long)]
    quick: bool,
    /// Leave the other system out
    #[arg(long, value_name = "SYSTEM")]
    only: Option<Side>,
    /// The most samples of a row
    #[arg(long, value_name = "N", default_value = "5", default_value_if("quick", "true", "1"))]
    rounds: usize,
    /// Begin no further round of some work once it has taken this long
    #[arg(long, value_name = "SECONDS", default_value = "45")]
    patience: u64,
    /// Holds the clusters' files while they run, and then results.json, results.md and chart.svg
    #[arg(long, value_name = "D", default_value = "target/bench")]
    dir: PathBuf,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Group {
    /// The limits of the disk and of loopback
    Machine,
    /// A cold start, and idle memory
    Start,
    /// Calls from the native load generator
    Metadata,
    /// NNThroughputBenchmark
    Throughput,
    /// One big file
    Streams,
    /// Small files, and `dfs -ls`
    Shell,
    /// A small wordcount
    SmallJob,
    /// TeraSort, wordcount and streaming
    Jobs,
    Failover,
    /// A NameNode with ten million files
    Scale,
    Scheduler,
    /// Howdah's other features, at two sizes
    Wide,
}

impl Plan {
    fn wants(&self, group: Group) -> bool {
        self.groups.is_empty() || self.groups.contains(&group)
    }

    fn size(&self, full: u64, quick: u64) -> u64 {
        if self.quick { quick } else { full }
    }

    /// The numbers of the rounds that there is time for.
    fn rounds(&self) -> impl Iterator<Item = usize> + use<> {
        let end = Instant::now() + Duration::from_secs(self.patience);
        (1..=self.rounds).take_while(move |&round| round == 1 || Instant::now() < end)
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let mut plan = Plan::parse();
    fs::create_dir_all(&plan.dir)?;
    plan.dir = plan.dir.canonicalize()?;
    let mut sheet = Sheet::default();
    let outcome = measure(&plan, &mut sheet).await;
    sheet.note(outcome);
    let table = report::table(&sheet);
    println!("{table}");
    fs::write(plan.dir.join("results.md"), table)?;
    fs::write(plan.dir.join("results.json"), report::json(&sheet))?;
    fs::write(plan.dir.join("chart.svg"), report::chart(&sheet))?;
    ensure!(sheet.failures.is_empty(), "some work failed: {}", sheet.failures.join("\n"));
    Ok(())
}

async fn measure(plan: &Plan, sheet: &mut Sheet) -> Result<()> {
    if plan.only != Some(Side::Apache) {
        measure_system::<Howdah>(plan, sheet).await;
        if plan.wants(Group::Scheduler) {
            scheduler::measure(plan, sheet)?;
        }
        if plan.wants(Group::Wide) {
            let outcome = wide::measure(plan, sheet).await;
            sheet.note(outcome);
        }
    }
    if plan.only != Some(Side::Howdah) {
        measure_system::<Apache>(plan, sheet).await;
    }
    // Last, as the disk is still busy for a while after it.
    if plan.wants(Group::Machine) {
        machine::measure(plan, sheet).await?;
    }
    Ok(())
}

async fn measure_system<S: System>(plan: &Plan, sheet: &mut Sheet) {
    sheet.side = S::SIDE;
    let outcome = measure_cluster::<S>(plan, sheet).await;
    sheet.note(outcome);
    if plan.wants(Group::Scale) {
        let outcome = scale::measure::<S::Large>(plan, sheet).await;
        sheet.note(outcome);
    }
}

async fn measure_cluster<S: System>(plan: &Plan, sheet: &mut Sheet) -> Result<()> {
    use Group::*;
    let on_a_cluster = [Start, Metadata, Throughput, Streams, Shell, SmallJob, Jobs, Failover];
    if on_a_cluster.into_iter().any(|group| plan.wants(group)) {
        let mut system = start::measure::<S>(plan, sheet, plan.wants(Start)).await?;
        for group in on_a_cluster.into_iter().filter(|&group| plan.wants(group)) {
            let outcome = match group {
                Metadata => metadata::measure(plan, sheet, &system).await,
                Throughput => throughput::measure(plan, sheet, &system).await,
                Streams => streams::measure(plan, sheet, &system).await,
                Shell => shell::measure(plan, sheet, &system).await,
                SmallJob => jobs::measure_small(plan, sheet, &system).await,
                Jobs => jobs::measure(plan, sheet, &system).await,
                Failover => failover::measure(plan, sheet, &mut system).await,
                _ => Ok(()),
            };
            sheet.note(outcome);
        }
        if (plan.wants(Streams) || plan.wants(Shell)) && system.stop_syncing().await? {
            if plan.wants(Streams) {
                let outcome = streams::measure_unsynced(plan, sheet, &system).await;
                sheet.note(outcome);
            }
            if plan.wants(Shell) {
                shell::measure_unsynced(plan, sheet, &system).await?;
            }
        }
    }
    Ok(())
}
