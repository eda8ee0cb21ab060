//! What moves bytes: copies, repair and the shuffle.

use std::fs;

use anyhow::{Result, ensure};
use howdah_client::Hdfs;
use howdah_e2e_compat::noise;
use howdah_wire::hdfs::client_protocol::GET_FS_STATS;

use super::Bench;
use crate::{
    systems::{run, wait_until},
    work::{
        inputs::Rows,
        metadata::{connect, drive},
    },
};

impl Bench<'_> {
    pub(super) async fn copies(&mut self, bytes: u64) -> Result<()> {
        let (client, content) = (self.client(), noise(1, bytes as usize));
        fs::write(client.dir.join("sent"), &content)?;
        let (mut upload, mut download) =
            (client.curl("/web", "CREATE").await?, client.curl("/web", "OPEN").await?);
        upload.args(["--upload-file", "sent"]);
        download.args(["--output", "downloaded"]);
        for (name, command) in [
            ("dfs -put of one file, by MiB", client.ours("dfs -put sent /file")),
            ("dfs -cp of it", client.ours("dfs -cp /file /copy")),
            ("dfs -get of it", client.ours("dfs -get /copy got")),
            ("Upload it over WebHDFS", upload),
            ("Download it over WebHDFS", download),
        ] {
            self.time(name, bytes >> 20, async { run(command).await.map(drop) }).await?;
        }
        for copy in ["got", "downloaded"] {
            ensure!(fs::read(client.dir.join(copy))? == content, "the file {copy} has changed");
        }
        run(client.ours("dfs -rm -skipTrash /file /copy /web")).await.map(drop)
    }

    pub(super) async fn repair(&mut self, blocks: u64) -> Result<()> {
        let client = self.client();
        let write = |hdfs: Hdfs, number| async move {
            Ok(hdfs.write(&format!("/blocks/{number}"), &noise(number, 64 << 10)).await?)
        };
        drive(&connect(&client, 16).await?, blocks, write).await?;
        let hdfs = client.hdfs()?;
        let lacking = async || {
            let stats = hdfs.call("/", GET_FS_STATS, |_| Default::default()).await?;
            anyhow::Ok(stats.under_replicated + stats.missing)
        };
        self.howdah.wipe_a_data_node()?;
        wait_until("the loss is seen", async || Ok(lacking().await? > 0)).await?;
        let repair = wait_until("all is repaired", async || Ok(lacking().await? == 0));
        self.time("Re-replicate a wiped DataNode, by blocks of 64 KiB", blocks, repair).await
    }

    pub(super) async fn shuffle(&mut self, maps: u64, reducers: u64) -> Result<()> {
        const MAP_BYTES: u64 = 500_000;
        let client = self.client();
        let rows = Rows::store(&client, "/rows", maps * MAP_BYTES).await?;
        let sort = client.ours(&format!(
            "run terasort -D mapreduce.input.fileinputformat.split.maxsize={MAP_BYTES} \
             -D mapreduce.job.reduces={reducers} /rows /sorted"
        ));
        let name = format!("Shuffle to {reducers} reducers, by maps");
        self.time(&name, maps, async { run(sort).await.map(drop) }).await?;
        rows.check_sorted(&client.hdfs()?, "/sorted").await
    }
}
