//! A NameNode with millions of one-block files: its restart, its block reports and its memory.

use anyhow::{Result, ensure};

use crate::{
    Plan,
    sheet::{Sheet, Side, Target, row},
    systems::{LargeNameNode, timed, wait_until},
    wide::{Bystander, watched},
};

pub const FILE_BYTES: u64 = 64 << 20;
const FILES_PER_DIRECTORY: u64 = 100;

/// File N, counted from 1, has block N. Its replicas are on the nodes N, N + 1 and N + 2.
#[derive(Clone, Copy)]
pub struct Files {
    pub count: u64,
    pub nodes: u64,
}

impl Files {
    /// A warehouse. Half of its tables were written by Spark, and the rest by MapReduce and Flume.
    pub fn paths(self) -> impl Iterator<Item = String> {
        (0..self.count).map(Self::path)
    }

    fn path(index: u64) -> String {
        let (directory, part) = (index / FILES_PER_DIRECTORY, index % FILES_PER_DIRECTORY);
        let (table, day) = (directory / 250, directory % 250);
        let job = u128::from(directory + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15_F39C_C060_5CED_C835);
        let name = match table % 4 {
            0 => format!("part-r-{part:05}"),
            1 => format!("events.{}.log.gz", 1_767_225_600_000 + index),
            _ => format!("part-{part:05}-{}-c000.snappy.parquet", uuid::Uuid::from_u128(job)),
        };
        let (month, day) = (day / 28 + 1, day % 28 + 1);
        format!("/warehouse/db_{}.db/table_{table}/dt=2026-{month:02}-{day:02}/{name}", table / 20)
    }

    pub fn blocks_on(self, node: u64) -> impl Iterator<Item = u64> {
        let rounds = (0..=self.count + self.nodes).step_by(self.nodes as usize);
        let blocks =
            rounds.flat_map(move |base| [2, 1, 0].map(|back| (base + node).wrapping_sub(back)));
        blocks.filter(move |block| (1..=self.count).contains(block))
    }
}

pub async fn measure<N: LargeNameNode>(plan: &Plan, sheet: &mut Sheet) -> Result<()> {
    let files = Files { count: plan.size(10_000_000, 200_000), nodes: plan.size(1000, 100) };
    if sheet.side == Side::Howdah {
        let usual = Files { count: files.count / 10, nodes: files.nodes / 10 };
        let mut name_node = N::prepare(&plan.dir, usual).await?;
        report(&mut name_node, usual, sheet).await?;
        name_node.go_wide(sheet).await?;
    }

    let mut name_node = N::prepare(&plan.dir, files).await?;
    let what = format!("{} million files", files.count as f64 / 1e6);
    let last = Files::path(files.count - 1);
    for _ in plan.rounds() {
        name_node.kill();
        let hdfs = name_node.client().hdfs()?;
        let restart = async {
            name_node.start().await?;
            let serves =
                async || Ok(hdfs.stat(&last).await.is_ok_and(|it| it.length == FILE_BYTES));
            wait_until("the NameNode serves", serves).await
        };
        let ((), seconds) = timed(restart).await?;
        let restart = row(format!("NameNode restart, {what}"), "s").times(5.0);
        sheet.record(restart.target(Target::AtMost(files.count as f64 / 1e6)), seconds);
    }

    let seconds = report(&mut name_node, files, sheet).await?;
    sheet.record(
        row(format!("Reports of their replicas from {} DataNodes", files.nodes), "s"),
        seconds,
    );
    let memory = row(format!("NameNode memory, {what}"), "bytes a file");
    let bytes = name_node.memory_bytes()? as f64 / files.count as f64;
    sheet.record(memory.times(2.0).target(Target::AtMost(150.0)), bytes);
    name_node.go_wide(sheet).await
}

async fn report(
    name_node: &mut impl LargeNameNode,
    files: Files,
    sheet: &mut Sheet,
) -> Result<f64> {
    let client = name_node.client().clone();
    let run = watched(&client, files.nodes, Bystander::Looks, name_node.report()).await?;
    if sheet.side == Side::Howdah {
        sheet.record_growth("Block reports, by simulated DataNodes", run);
    }
    let hdfs = client.hdfs()?;
    for index in (0..files.count).step_by(files.count as usize / 100).chain([files.count - 1]) {
        let blocks = hdfs.block_locations(&Files::path(index)).await?.blocks;
        ensure!(matches!(&blocks[..], [only] if only.nodes.len() == 3), "file {index}: {blocks:?}");
    }
    Ok(run.seconds)
}
