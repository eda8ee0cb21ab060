//! The file shells, from the command to its exit. Apache has the stock one, and Howdah both.

use std::{fs, path::Path, process::Command};

use anyhow::{Result, ensure};
use howdah_e2e_compat::noise;
use tempfile::TempDir;

use crate::{
    Plan,
    sheet::{Measure, Sheet, Side, row},
    systems::{Client, System, run, timed},
};

const FILE_BYTES: usize = 4096;
const FILES_PER_DIRECTORY: u64 = 100;

#[derive(Clone, Copy)]
enum Shell {
    Ours,
    Stock,
}

impl Shell {
    /// Each shell of a system, and those whose rows it stands in.
    fn of(side: Side) -> &'static [(Self, &'static [Self])] {
        match side {
            Side::Howdah => &[(Self::Stock, &[Self::Stock]), (Self::Ours, &[Self::Ours])],
            Side::Apache => &[(Self::Stock, &[Self::Stock, Self::Ours])],
        }
    }

    /// The stock shell copies one file at a time unless it is told otherwise.
    fn copy(self, client: &Client, verb: &str, from: &str, to: &str) -> Command {
        match self {
            Self::Ours => client.ours(&format!("dfs -{verb} {from} {to}")),
            Self::Stock => client.stock(&format!("fs -{verb} -t 16 {from} {to}")),
        }
    }

    fn row(self, verb: &str, files: u64, rest: &str) -> Measure {
        let (name, times) = match self {
            Self::Ours => ("howdah dfs", 5.0),
            Self::Stock => ("stock shell", 2.0),
        };
        let row = row(format!("-{verb} of {files} files of 4 KiB, {name}{rest}"), "s");
        if rest.is_empty() { row.times(times) } else { row }
    }
}

fn name_of(file: u64) -> String {
    format!("{}/{file}", file / FILES_PER_DIRECTORY)
}

/// Makes the local folder `files`.
fn make_files(dir: &Path, files: u64) -> Result<()> {
    for file in 0..files {
        let path = dir.join("files").join(name_of(file));
        fs::create_dir_all(path.with_file_name(""))?;
        fs::write(path, noise(file, FILE_BYTES))?;
    }
    Ok(())
}

pub async fn measure<S: System>(plan: &Plan, sheet: &mut Sheet, system: &S) -> Result<()> {
    let (client, files) = (system.client(), plan.size(10_000, 300));
    let servers = system.hdfs_processes()?;
    make_files(&client.dir, files)?;
    warm(client, files, "/warm").await?;
    for (index, &(shell, rows)) in Shell::of(S::SIDE).iter().enumerate() {
        for round in plan.rounds() {
            let (stored, got) = (format!("/small-{index}-{round}"), TempDir::new_in(&client.dir)?);
            let copy = got.path().strip_prefix(&client.dir)?.join("copy");
            let steps = [("put", "files", &*stored), ("get", &stored, &copy.to_string_lossy())];
            for (verb, from, to) in steps {
                let before = servers.cpu_seconds()?;
                let (_, seconds) = timed(run(shell.copy(client, verb, from, to))).await?;
                rows.iter().for_each(|it| sheet.record(it.row(verb, files, ""), seconds));
                // The stock shell takes much of the machine for itself.
                if let Shell::Stock = shell {
                    sheet.record(
                        shell.row(verb, files, ", server CPU"),
                        servers.cpu_seconds()? - before,
                    );
                }
            }
            for file in 0..files {
                let content = fs::read(got.path().join("copy").join(name_of(file)))?;
                ensure!(content == noise(file, FILE_BYTES), "file {file} came back changed");
            }
        }
    }

    for _ in plan.rounds() {
        let ls = match S::SIDE {
            Side::Howdah => client.ours("dfs -ls /small-0-1/0"),
            Side::Apache => client.stock("fs -ls /small-0-1/0"),
        };
        let (listing, seconds) = timed(run(ls)).await?;
        ensure!(listing.lines().count() as u64 == FILES_PER_DIRECTORY + 1, "wrong: {listing}");
        sheet.record(row("-ls of 100 files, howdah dfs", "ms").times(20.0), seconds * 1e3);
    }
    Ok(())
}

pub async fn measure_unsynced(plan: &Plan, sheet: &mut Sheet, system: &impl System) -> Result<()> {
    let (client, files) = (system.client(), plan.size(10_000, 300));
    warm(client, files, "/warm-again").await?;
    let rows = [Shell::Stock, Shell::Ours].map(|shell| {
        let unsynced = shell.row("put", files, ", Apache not syncing");
        sheet.share(&shell.row("put", files, ""), unsynced.clone());
        unsynced
    });
    for round in plan.rounds() {
        let stored = format!("/unsynced-{round}");
        let (_, seconds) = timed(run(Shell::Stock.copy(client, "put", "files", &stored))).await?;
        let length = client.hdfs()?.content_summary(&stored).await?.length;
        ensure!(length == files * FILE_BYTES as u64, "{stored} is not whole");
        rows.iter().for_each(|row| sheet.record(row.clone(), seconds));
    }
    Ok(())
}

/// Takes the servers through both copies, with a fifth of the files.
async fn warm(client: &Client, files: u64, folder: &str) -> Result<()> {
    let some = (0..=files / FILES_PER_DIRECTORY / 5).map(|directory| format!("files/{directory} "));
    client.hdfs()?.mkdirs(folder, 0o755).await?;
    run(Shell::Ours.copy(client, "put", &String::from_iter(some), folder)).await?;
    run(Shell::Ours.copy(client, "get", folder, &folder[1..])).await.map(drop)
}
