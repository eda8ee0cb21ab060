//! The native load generator: clients with a connection each, and one call in flight on it.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use howdah_client::{Hdfs, hdfs::CreateOptions};

use crate::{
    Plan,
    sheet::{Sheet, Target, row},
    systems::{Client, System, timed},
};

const FILES_PER_DIRECTORY: u64 = 100;
const ROOT: &str = "/calls";

#[derive(Clone, Copy, Debug)]
enum Operation {
    /// And close, which is a second call.
    Create,
    Stat,
    Open,
    List,
    Rename,
    Delete,
}

impl Operation {
    const ALL: [Self; 6] =
        [Self::Create, Self::Stat, Self::Open, Self::List, Self::Rename, Self::Delete];

    /// So that the quick ones last long enough to time.
    fn turns(self, files: u64) -> u64 {
        match self {
            Self::Stat | Self::Open => 3 * files,
            Self::List => files / 2,
            _ => files,
        }
    }

    async fn perform(self, hdfs: &Hdfs, file: u64) -> Result<()> {
        let directory = format!("{ROOT}/table/day-{}", file / FILES_PER_DIRECTORY);
        let path = format!("{directory}/part-{file:08}");
        let is_right = match self {
            Self::Create => {
                hdfs.create(&path, CreateOptions::default()).await?.close().await?;
                true
            }
            Self::Stat => hdfs.stat(&path).await?.length == 0,
            Self::Open => hdfs.block_locations(&path).await?.blocks.is_empty(),
            Self::List => hdfs.list(&directory).await?.len() as u64 == FILES_PER_DIRECTORY,
            Self::Rename => {
                hdfs.rename(&path, &format!("{path}.done"), false).await.map(|()| true)?
            }
            Self::Delete => hdfs.delete(&format!("{path}.done"), false).await?,
        };
        ensure!(is_right, "{self:?} of {path} gave a wrong answer");
        Ok(())
    }
}

pub async fn measure(plan: &Plan, sheet: &mut Sheet, system: &impl System) -> Result<()> {
    let servers = system.hdfs_processes()?;
    for (count, files) in [(64, plan.size(15_000, 2000)), (1, plan.size(1500, 200))] {
        let clients = connect(system.client(), count).await?;
        let is_many = count > 1;
        // Apache's rates go on rising for about this many rounds.
        let warm_up = if is_many { 0..plan.size(10, 1) } else { 0..0 };
        for operation in warm_up.flat_map(|_| Operation::ALL) {
            drive_operation(&clients, operation, files).await?;
        }
        for operation in plan.rounds().flat_map(|_| Operation::ALL) {
            let before = servers.cpu_seconds()?;
            let (mut times, seconds) = timed(drive_operation(&clients, operation, files)).await?;
            let (cpu, turns) = (servers.cpu_seconds()? - before, times.len());
            let p99 = times.select_nth_unstable(turns * 99 / 100).1.as_secs_f64() * 1e3;

            let name = format!("{operation:?}, {count} client{}", if is_many { "s" } else { "" });
            let target = is_many.then_some(Target::Times(2.0));
            sheet.record(row(&name, "ops/s").target(target), turns as f64 / seconds);
            if is_many {
                let per_cpu = row(format!("{name}, per server CPU"), "ops/CPU-s").times(5.0);
                sheet.record(per_cpu, turns as f64 / cpu.max(0.01));
            }
            sheet.record(row(format!("{name}, p99"), "ms").times(1.0), p99);
        }
    }
    let hdfs = system.client().hdfs()?;
    ensure!(hdfs.content_summary(ROOT).await?.files == 0, "some files were not deleted");
    hdfs.delete(ROOT, true).await?;
    Ok(())
}

pub async fn connect(client: &Client, count: usize) -> Result<Vec<Hdfs>> {
    let connected = async |_| {
        let hdfs = client.hdfs()?;
        hdfs.stat("/").await?;
        Ok(hdfs)
    };
    try_join_all((0..count).map(connected)).await
}

async fn drive_operation(
    clients: &[Hdfs],
    operation: Operation,
    files: u64,
) -> Result<Vec<Duration>> {
    let step = move |hdfs: Hdfs, turn| async move { operation.perform(&hdfs, turn % files).await };
    drive(clients, operation.turns(files), step).await
}

/// Shares numbered steps out among the clients, and returns how long each took.
pub async fn drive<F: Future<Output = Result<()>> + Send>(
    clients: &[Hdfs],
    turns: u64,
    step: impl Fn(Hdfs, u64) -> F + Clone + Send + 'static,
) -> Result<Vec<Duration>> {
    let next = Arc::new(AtomicU64::new(0));
    let tasks = clients.iter().map(|hdfs| {
        let (hdfs, next, step) = (hdfs.clone(), next.clone(), step.clone());
        tokio::spawn(async move {
            let mut times = Vec::new();
            while let turn = next.fetch_add(1, Ordering::Relaxed)
                && turn < turns
            {
                let start = Instant::now();
                step(hdfs.clone(), turn).await?;
                times.push(start.elapsed());
            }
            anyhow::Ok(times)
        })
    });
    Ok(try_join_all(tasks).await?.into_iter().collect::<Result<Vec<_>>>()?.concat())
}
