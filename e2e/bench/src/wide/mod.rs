//! Howdah's other features at a usual size and at ten times that, while a bystander's calls are timed.

mod data;
mod trees;

use std::{
    pin::pin,
    time::{Duration, Instant},
};

use anyhow::Result;

use crate::{
    Plan,
    sheet::{Run, Sheet},
    systems::{Client, Howdah, System, timed},
};

/// One size of everything, on one cluster.
struct Bench<'a> {
    sheet: &'a mut Sheet,
    howdah: Howdah,
}

pub async fn measure(plan: &Plan, sheet: &mut Sheet) -> Result<()> {
    for times in [1, 10] {
        let howdah = Howdah::start_with(&plan.dir, "--workers 4")?;
        let mut bench = Bench { sheet, howdah };
        bench.deep(times * plan.size(90, 20)).await?;
        bench.wide(times * plan.size(100_000, 2000)).await?;
        bench.copies(times * plan.size(100 << 20, 10 << 20)).await?;
        bench.repair(times * plan.size(1000, 100)).await?;
        bench.shuffle(times * plan.size(100, 10), plan.size(100, 10)).await?;
    }
    Ok(())
}

impl Bench<'_> {
    fn client(&self) -> Client {
        self.howdah.client().clone()
    }

    async fn time(
        &mut self,
        name: &str,
        size: u64,
        work: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        let run = watched(self.howdah.client(), size, Bystander::Changes, work).await?;
        self.sheet.record_growth(name, run);
        Ok(())
    }
}

/// What another client does every 5 ms.
#[derive(Clone, Copy)]
pub enum Bystander {
    Changes,
    /// For when the NameNode may be in safe mode.
    Looks,
}

pub async fn watched(
    client: &Client,
    size: u64,
    call: Bystander,
    work: impl Future<Output = Result<()>>,
) -> Result<Run> {
    let hdfs = client.hdfs()?;
    let (stop, stopped) = tokio::sync::oneshot::channel::<()>();
    let (ready, is_ready) = tokio::sync::oneshot::channel();
    // On a thread of its own, so that the work's client cannot hold it up.
    let bystander = tokio::task::spawn_blocking(move || {
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            hdfs.stat("/").await?;
            let (_, mut stopped, mut longest) = (ready.send(()), pin!(stopped), Duration::ZERO);
            for turn in 0.. {
                let start = Instant::now();
                match call {
                    Bystander::Changes => hdfs.set_times("/", Some(turn), None).await?,
                    Bystander::Looks => drop(hdfs.stat("/").await?),
                }
                longest = longest.max(start.elapsed());
                if tokio::time::timeout(Duration::from_millis(5), &mut stopped).await.is_ok() {
                    break;
                }
            }
            anyhow::Ok(longest)
        })
    });
    let _ = is_ready.await;
    let ((), seconds) = timed(work).await?;
    drop(stop);
    Ok(Run { size, seconds, stall_ms: bystander.await??.as_secs_f64() * 1e3 })
}
