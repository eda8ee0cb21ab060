//! What the disk and loopback can do with nothing in the way.

use std::{
    io::{self, Read, Write},
    net::{TcpListener, TcpStream},
    os::unix::fs::FileExt,
    thread,
    time::Instant,
};

use anyhow::Result;
use tempfile::{TempDir, tempfile_in};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    task::JoinSet,
};

use super::MIB;
use crate::{
    Plan,
    sheet::{Sheet, row},
};

const CHUNK: usize = 1 << 20;

pub async fn measure(plan: &Plan, sheet: &mut Sheet) -> Result<()> {
    let chunk = howdah_e2e_compat::noise(1, CHUNK);
    let chunks = plan.size(2048, 256);
    for _ in plan.rounds() {
        let mut file = tempfile_in(&plan.dir)?;
        let start = Instant::now();
        (0..chunks).try_for_each(|_| file.write_all(&chunk))?;
        file.sync_all()?;
        let rate = chunks as f64 * CHUNK as f64 / MIB / start.elapsed().as_secs_f64();
        sheet.record_limit(row("Write one file and sync it", "MiB/s"), rate);

        let seconds = each(1000, |turn| {
            file.write_all_at(&chunk[..4096], turn * 4096)?;
            file.sync_data()
        })?;
        sheet.record_limit(row("Overwrite 4 KiB and sync it", "ms"), seconds * 1e3);

        let dir = TempDir::new_in(&plan.dir)?;
        let seconds = each(1000, |turn| {
            let mut file = std::fs::File::create(dir.path().join(turn.to_string()))?;
            file.write_all(&chunk[..4096])?;
            file.sync_all()
        })?;
        sheet.record_limit(row("Create a file of 4 KiB and sync it", "ms"), seconds * 1e3);

        let seconds = exchange(CHUNK, chunks, false)?;
        sheet.record_limit(row("Stream over loopback", "MiB/s"), CHUNK as f64 / MIB / seconds);
        sheet.record_limit(
            row("Round trip over loopback", "ms"),
            exchange(128, 20_000, true)? * 1e3,
        );
        let rate = echo_rate(64, plan.size(3000, 500)).await?;
        sheet.record_limit(row("Round trips on 64 connections", "trips/s"), rate);
    }
    Ok(())
}

/// What a server that does nothing would give the native load generator.
async fn echo_rate(connections: u64, turns: u64) -> Result<f64> {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let (mut ends, start) = (JoinSet::new(), Instant::now());
    for _ in 0..connections {
        let mut near = tokio::net::TcpStream::connect(listener.local_addr()?).await?;
        let mut far = listener.accept().await?.0;
        tokio::spawn(async move {
            let (mut input, mut output) = far.split();
            tokio::io::copy(&mut input, &mut output).await
        });
        ends.spawn(async move {
            let mut message = [0; 128];
            for _ in 0..turns {
                near.write_all(&message).await?;
                near.read_exact(&mut message).await?;
            }
            io::Result::Ok(())
        });
    }
    ends.join_all().await.into_iter().collect::<io::Result<()>>()?;
    Ok((connections * turns) as f64 / start.elapsed().as_secs_f64())
}

/// The mean of the seconds that a step takes.
fn each(turns: u64, step: impl FnMut(u64) -> io::Result<()>) -> io::Result<f64> {
    let start = Instant::now();
    (0..turns).try_for_each(step)?;
    Ok(start.elapsed().as_secs_f64() / turns as f64)
}

fn exchange(bytes: usize, turns: u64, is_echoed: bool) -> Result<f64> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let mut near = TcpStream::connect(listener.local_addr()?)?;
    let mut far = listener.accept()?.0;
    thread::spawn(move || {
        let mut buffer = vec![0; bytes];
        while far.read_exact(&mut buffer).is_ok() && (!is_echoed || far.write_all(&buffer).is_ok())
        {
        }
    });
    let mut buffer = vec![0; bytes];
    Ok(each(turns, |_| {
        near.write_all(&buffer)?;
        if is_echoed { near.read_exact(&mut buffer) } else { Ok(()) }
    })?)
}
