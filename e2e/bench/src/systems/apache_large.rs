//! Apache's NameNode with many files. It has no standby and journals to its own disk, which can
//! only make its start quicker.

use std::{io::Write, path::Path, process::Command};

use anyhow::{Context, Result};

use super::{
    Apache, Client, Dialogue, LargeNameNode, System, apache::NAME_NODE,
    apache_settings::NAME_NODES, run, wait_for_port,
};
use crate::work::scale::{FILE_BYTES, Files};

pub struct Large {
    reporter: Dialogue,
    apache: Apache,
    files: Files,
}

impl LargeNameNode for Large {
    async fn prepare(parent: &Path, files: Files) -> Result<Self> {
        let apache = Apache::new(parent, false)?;
        run(apache.command((NAME_NODE, 0), "-format")).await?;
        let mut maker = apache.command(("hadoop.hdfs.server.namenode.ImageMaker", 0), "");
        maker.arg(FILE_BYTES.to_string());
        let mut maker = Dialogue::start(maker)?;
        files.paths().try_for_each(|path| writeln!(maker.input, "{path}"))?;
        maker.ask("")?;
        let reporter = Dialogue::start(apache.client().java("dev.howdah.bench.Reporter"))?;
        Ok(Self { reporter, apache, files })
    }

    fn client(&self) -> &Client {
        self.apache.client()
    }

    fn kill(&mut self) {
        self.apache.kill((NAME_NODE, 0));
    }

    async fn start(&mut self) -> Result<()> {
        self.apache.spawn((NAME_NODE, 0), "")?;
        wait_for_port(NAME_NODES[0]).await
    }

    async fn report(&mut self) -> Result<()> {
        let Files { count, nodes } = self.files;
        let line = format!("{} {count} {nodes} {FILE_BYTES}", NAME_NODES[0]);
        tokio::task::block_in_place(|| self.reporter.ask(&line)).map(drop)
    }

    /// The heap that is left after a full collection.
    fn memory_bytes(&self) -> Result<u64> {
        let id = self.apache.all_processes()?.0[0].to_string();
        let histogram = Command::new("jcmd").args([&id, "GC.class_histogram"]).output()?.stdout;
        let histogram = String::from_utf8(histogram)?;
        Ok(histogram.split_whitespace().last().context("jcmd printed nothing")?.parse()?)
    }
}
