//! The two kinds of cluster, behind one face.

mod apache;
mod apache_large;
mod apache_settings;
mod client;
mod howdah;
mod howdah_large;
mod process;
mod simulated;

use std::path::{Path, PathBuf};

use anyhow::Result;

pub use self::{apache::Apache, client::*, howdah::Howdah, process::*};
use crate::{
    sheet::{Sheet, Side},
    work::scale::Files,
};

/// Three JournalNodes, two NameNodes, two ResourceManagers and three workers.
pub trait System: Sized {
    const SIDE: Side;
    type Large: LargeNameNode;

    /// Formats a cluster in a new folder within `parent`, and waits until all of it serves.
    async fn start(parent: &Path) -> Result<Self>;

    fn client(&self) -> &Client;

    fn hdfs_processes(&self) -> Result<Processes>;

    fn all_processes(&self) -> Result<Processes>;

    /// Kills the active NameNode, and waits for the other to take over.
    async fn kill_active(&mut self) -> Result<()>;

    /// Waits until the killed one stands by.
    async fn revive(&mut self) -> Result<()>;

    /// Lets DataNodes close files without syncing them, and returns whether they can.
    async fn stop_syncing(&mut self) -> Result<bool> {
        Ok(false)
    }
}

/// One NameNode with many files, whose DataNodes are simulated.
pub trait LargeNameNode: Sized {
    /// Writes a checkpoint that holds the files.
    async fn prepare(parent: &Path, files: Files) -> Result<Self>;

    fn client(&self) -> &Client;

    /// Kills the NameNode, if it runs.
    fn kill(&mut self);

    /// Returns once its port is open.
    async fn start(&mut self) -> Result<()>;

    /// Has the DataNodes register and report all their replicas.
    async fn report(&mut self) -> Result<()>;

    fn memory_bytes(&self) -> Result<u64>;

    /// Measures what only this system is measured on.
    async fn go_wide(&mut self, _: &mut Sheet) -> Result<()> {
        Ok(())
    }
}

/// A path within `e2e/bench`.
pub fn here(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}
