//! One big file, through the stock client.

use anyhow::Result;

use super::{GIB, MIB};
use crate::{
    Plan,
    sheet::{Measure, Sheet, Target, row},
    systems::{Dialogue, System, wait_until},
};

const PATH: &str = "/big";

struct Bench<'a, S> {
    system: &'a S,
    stock: Dialogue,
    bytes: u64,
}

impl<'a, S: System> Bench<'a, S> {
    fn warm(plan: &Plan, system: &'a S) -> Result<Self> {
        let mut stock = Dialogue::start(system.client().java("dev.howdah.bench.Stock"))?;
        let bytes = plan.size(512 << 20, 64 << 20);
        for verb in ["write", "read", "seek"] {
            stock.ask(&format!("{verb} {PATH} {bytes} 3000"))?;
        }
        Ok(Self { system, stock, bytes: plan.size(4 << 30, 256 << 20) })
    }

    /// Returns the seconds that it took, and the servers' CPU seconds.
    fn time(&mut self, verb: &str, reads: u64) -> Result<(f64, f64)> {
        let servers = self.system.hdfs_processes()?;
        let before = servers.cpu_seconds()?;
        let seconds = self.stock.ask(&format!("{verb} {PATH} {} {reads}", self.bytes))?;
        Ok((seconds, servers.cpu_seconds()? - before))
    }

    /// So that the deletion does not weigh on the next round.
    async fn clear(&self) -> Result<()> {
        let client = self.system.client();
        client.hdfs()?.delete(PATH, false).await?;
        let mut find = std::process::Command::new("find");
        find.args(["data", "-size", "+100M"]).current_dir(&client.dir);
        wait_until("the blocks are gone", async || Ok(find.output()?.stdout.is_empty())).await
    }

    fn row(&self, verb: &str, rest: &str, unit: &'static str) -> Measure {
        row(format!("{verb} {} GiB{rest}", self.bytes as f64 / GIB), unit)
    }
}

pub async fn measure(plan: &Plan, sheet: &mut Sheet, system: &impl System) -> Result<()> {
    let mut bench = Bench::warm(plan, system)?;
    let (bytes, reads) = (bench.bytes as f64, plan.size(10_000, 2000));
    for _ in plan.rounds() {
        bench.clear().await?;
        for (verb, cpu_target) in [("Write", Some(Target::Times(2.0))), ("Read", None)] {
            let (seconds, cpu) = bench.time(&verb.to_lowercase(), 0)?;
            sheet.record(bench.row(verb, "", "MiB/s").times(1.0), bytes / MIB / seconds);
            let per_gib = bench.row(verb, ", server CPU", "s per GiB");
            sheet.record(per_gib.target(cpu_target), cpu / (bytes / GIB));
        }
        let (seconds, _) = bench.time("seek", reads)?;
        sheet.record(row("Random reads of 64 KiB", "reads/s").times(1.0), reads as f64 / seconds);
    }
    bench.clear().await
}

pub async fn measure_unsynced(plan: &Plan, sheet: &mut Sheet, system: &impl System) -> Result<()> {
    let mut bench = Bench::warm(plan, system)?;
    let unsynced = bench.row("Write", ", Apache not syncing", "MiB/s");
    sheet.share(&bench.row("Write", "", "MiB/s"), unsynced.clone());
    for _ in plan.rounds() {
        bench.clear().await?;
        sheet.record(unsynced.clone(), bench.bytes as f64 / MIB / bench.time("write", 0)?.0);
    }
    bench.clear().await
}
