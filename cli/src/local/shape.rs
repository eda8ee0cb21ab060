//! What a local cluster consists of, as its options say.

use std::{
    collections::BTreeSet,
    path::{PathBuf, absolute},
};

use anyhow::{Context, Result, ensure};
use howdah_api::{Amount, Queue};
use howdah_runtime::settings::{Backups, MAIN_NAMESPACE};
use serde_json::json;

/// With these, every daemon's ports fit in one block.
pub const MAX_MOUNTS: usize = 7;
const MAX_WORKERS: i64 = 20;

#[derive(clap::Parser)]
pub struct Shape {
    /// Each is a DataNode and a NodeManager
    #[arg(long, value_name = "N", default_value = "3")]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=MAX_WORKERS))]
    pub(super) workers: u16,
    /// Workers are dealt to these in turn
    #[arg(long, value_name = "N", default_value = "3")]
    #[arg(value_parser = clap::value_parser!(u16).range(1..))]
    pub(super) racks: u16,
    /// Adds an HDFS namespace with NameNodes of its own, such as logs=/logs
    #[arg(long = "mount", value_name = "NAME=PATH", value_parser = parse_mount)]
    pub(super) mounts: Vec<(String, String)>,
    /// Runs no ResourceManagers or NodeManagers
    #[arg(long)]
    pub(super) hdfs_only: bool,
    /// HDFS's default block size
    #[arg(long, value_name = "SIZE", default_value = "128Mi")]
    pub(super) block_size: Amount,
    /// The smallest block size that a client may ask for
    #[arg(long, value_name = "SIZE", default_value = "1Mi")]
    pub(super) min_block_size: Amount,
    /// The memory that each NodeManager offers to jobs
    #[arg(long, value_name = "SIZE", default_value = "4Gi")]
    pub(super) memory: Amount,
    /// The cores that each NodeManager offers to jobs
    #[arg(long, value_name = "N", default_value = "4")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    pub(super) cores: u32,
    /// Adds a YARN queue: etl=70, or as in a manifest, '{name: etl, share: 70, ordering: Fair}'
    #[arg(long = "queue", value_name = "NAME=SHARE", value_parser = parse_queue)]
    pub(super) queues: Vec<Queue>,
    /// Backs the namespaces up to a folder, or to s3://BUCKET/FOLDER
    #[arg(long, value_name = "PLACE")]
    backup_to: Option<String>,
    /// When, in UTC
    #[arg(long, value_name = "CRON", default_value = "0 * * * *")]
    backup_schedule: String,
    /// How many backups to keep; 0 for all
    #[arg(long, value_name = "N", default_value = "24")]
    backup_keep: u32,
    /// If the masters' data is lost, starts from the newest backup in this place, or from this one
    #[arg(long, value_name = "PLACE")]
    pub(super) restore_from: Option<String>,
    /// A folder with the files AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and perhaps AWS_ENDPOINT_URL
    #[arg(long, value_name = "DIR")]
    s3_keys: Option<PathBuf>,
}

fn parse_queue(text: &str) -> Result<Queue> {
    Ok(match text.split_once('=') {
        Some((name, share)) => {
            serde_json::from_value(json!({"name": name, "share": share.parse::<u32>()?}))?
        }
        None => serde_saphyr::from_str(text)?,
    })
}

fn parse_mount(text: &str) -> Result<(String, String)> {
    let (name, path) = text.split_once('=').context("expected NAME=PATH")?;
    let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    ensure!(!name.is_empty() && name.chars().all(plain), "NAME takes only a-z and 0-9");
    ensure!(name != MAIN_NAMESPACE, "{MAIN_NAMESPACE} is the namespace at /");
    ensure!(path.starts_with('/') && !path.ends_with('/'), "PATH must be like /logs");
    Ok((name.to_owned(), path.to_owned()))
}

impl Default for Shape {
    fn default() -> Self {
        clap::Parser::parse_from(["local"])
    }
}

impl Shape {
    pub(super) fn of_hdfs(workers: u16, mounts: Vec<(String, String)>) -> Self {
        Self { workers, mounts, hdfs_only: true, ..Self::default() }
    }

    pub(super) fn backups(&self) -> Result<Backups> {
        let place = |place: &String| match place.contains("://") {
            true => Ok(place.clone()),
            false => absolute(place).map(|path| path.display().to_string()),
        };
        Ok(Backups {
            destination: self.backup_to.as_ref().map(place).transpose()?,
            schedule: Some(self.backup_schedule.clone()),
            keep: self.backup_keep,
            restore_from: self.restore_from.as_ref().map(place).transpose()?,
            secret_dir: self.s3_keys.as_ref().map(absolute).transpose()?,
        })
    }

    pub fn check(&self) -> Result<()> {
        ensure!(self.mounts.len() <= MAX_MOUNTS, "--mount may be given {MAX_MOUNTS} times at most");
        let (names, paths): (BTreeSet<_>, BTreeSet<_>) = self.mounts.iter().cloned().unzip();
        ensure!(
            names.len().min(paths.len()) == self.mounts.len(),
            "each --mount needs a name and a path of its own"
        );
        let block_size = self.block_size.whole();
        ensure!(
            block_size >= self.min_block_size.whole().max(1) && block_size.is_multiple_of(512),
            "--block-size must be a multiple of 512, and no less than --min-block-size"
        );
        Ok(())
    }
}
