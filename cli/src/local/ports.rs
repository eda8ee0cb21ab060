//! A block of loopback ports that no other local cluster uses.

use std::{
    fs,
    net::{Ipv4Addr, TcpListener},
    path::Path,
    time::Duration,
};

use anyhow::{Context, Result};
use howdah_runtime::{disk, remark};
use tokio::time::{Instant, sleep};

/// The blocks lie below the ports that the system hands to outgoing connections, so that a daemon
/// finds its own free when it restarts.
const LOWEST: u16 = 11_000;
const BLOCKS: u16 = 80;
pub const BLOCK_SIZE: u16 = 256;

/// How long the daemons of a killed `howdah local` may take to let go.
const PATIENCE: Duration = Duration::from_secs(5);

pub struct Ports {
    first: u16,
    /// Listening on a block's first port is the lock on the block.
    _claim: TcpListener,
}

impl Ports {
    /// Takes the block that `dir` had before if it can, so that clients keep their addresses.
    pub async fn claim(dir: &Path) -> Result<Self> {
        let record = dir.join("first-port");
        let before = fs::read_to_string(&record).ok().and_then(|text| text.trim().parse().ok());
        if let Some(first) = before {
            let deadline = Instant::now() + PATIENCE;
            while Instant::now() < deadline {
                match Self::take(first) {
                    Some(ports) => return Ok(ports),
                    None => sleep(Duration::from_millis(100)).await,
                }
            }
            remark!("The ports from {first} are taken now, so the cluster moves to others.");
        }
        let start = rand::random_range(0..BLOCKS);
        let ports = (0..BLOCKS)
            .find_map(|index| Self::take(LOWEST + (start + index) % BLOCKS * BLOCK_SIZE))
            .with_context(|| format!("127.0.0.1 has no {BLOCK_SIZE} free ports in a row"))?;
        disk::replace_unsynced(&record, format!("{}\n", ports.first).as_bytes())?;
        Ok(ports)
    }

    pub fn at(&self, offset: u16) -> u16 {
        assert!((1..BLOCK_SIZE).contains(&offset), "the limits on a cluster's size keep it inside");
        self.first + offset
    }

    fn take(first: u16) -> Option<Self> {
        let bind = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).ok();
        let claim = bind(first)?;
        let free = (first + 1..first.checked_add(BLOCK_SIZE)?).all(|port| bind(port).is_some());
        free.then_some(Self { first, _claim: claim })
    }
}
