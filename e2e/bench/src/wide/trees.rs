//! Deep and wide directories, and what is done to them whole.

use anyhow::{Result, ensure};
use howdah_client::{Hdfs, hdfs::CreateOptions};
use howdah_wire::hdfs::{client_protocol::*, *};

use super::Bench;
use crate::{
    systems::{count_lines, run},
    work::metadata::{connect, drive},
};

const WIDE: &str = "/wide";

fn file(number: u64) -> String {
    // Not in the order of their names.
    format!("{WIDE}/files/{:016x}", number.wrapping_mul(0x9E37_79B9_7F4A_7C15))
}

impl Bench<'_> {
    pub(super) async fn deep(&mut self, depth: u64) -> Result<()> {
        let client = self.client();
        let (hdfs, bottom) = (client.hdfs()?, "/deep".to_owned() + &"/d".repeat(depth as usize));
        let make = async {
            hdfs.mkdirs(&bottom, 0o755).await?;
            for _ in 0..1000 {
                hdfs.stat(&bottom).await?;
            }
            Ok(())
        };
        self.time("Make a deep directory and stat it 1,000 times, by depth", depth, make).await
    }

    pub(super) async fn wide(&mut self, files: u64) -> Result<()> {
        let client = self.client();
        let (hdfs, clients) = (client.hdfs()?, connect(&client, 64).await?);
        let create = |hdfs: Hdfs, number| async move {
            Ok(hdfs.create(&file(number), CreateOptions::default()).await?.close().await?)
        };
        let fill = async { drive(&clients, files, create).await.map(drop) };
        self.time("Fill one directory, by files", files, fill).await?;

        let directory = format!("{WIDE}/files");
        let list = async { expect(hdfs.list(&directory).await?.len(), files) };
        self.time("List it over RPC", files, list).await?;
        let list = async {
            // Each entry has a line, between the opening and the closing one.
            expect(count_lines(client.curl(&directory, "LISTSTATUS").await?).await?, files + 2)
        };
        self.time("List it over WebHDFS", files, list).await?;
        for (name, line, lines) in [
            ("dfs -ls -R", format!("dfs -ls -R {WIDE}"), files + 1),
            ("dfs -du", format!("dfs -du {directory}"), files),
            ("dfs -du -s", format!("dfs -du -s {WIDE}"), 1),
            ("dfs -find", format!("dfs -find {WIDE} -name *"), files + 2),
        ] {
            let command = async { expect(count_lines(client.ours(&line)).await?, lines) };
            self.time(name, files, command).await?;
        }
        let fsck = async {
            ensure!(run(client.ours(&format!("fsck {WIDE}"))).await?.contains("is HEALTHY"));
            Ok(())
        };
        self.time("fsck", files, fsck).await?;

        self.snapshots(&hdfs, &clients, files).await?;

        let checkpoint = async {
            let load = drive(&clients, u64::MAX, move |hdfs, turn| async move {
                Ok(hdfs.stat(&file(turn % (files / 10) * 10 + 1)).await.map(drop)?)
            });
            tokio::select! {
                failed = load => failed.map(drop),
                saved = run(client.ours("dfsadmin -saveNamespace")) => saved.map(drop),
            }
        };
        self.time("A checkpoint under load", files, checkpoint).await?;

        let delete = async {
            run(client.ours(&format!("dfs -rm -r -skipTrash {WIDE}"))).await?;
            ensure!(hdfs.status(WIDE).await?.is_none(), "it is still there");
            Ok(())
        };
        self.time("dfs -rm -r", files, delete).await
    }

    async fn snapshots(&mut self, hdfs: &Hdfs, clients: &[Hdfs], files: u64) -> Result<()> {
        let take = async |name: &str| {
            let request = |root| CreateSnapshotRequest { root, name: Some(name.into()) };
            hdfs.call(WIDE, CREATE_SNAPSHOT, request).await
        };
        hdfs.call(WIDE, ALLOW_SNAPSHOT, |path| PathRequest { path }).await?;
        let change = async {
            take("before").await?;
            let delete = |hdfs: Hdfs, turn| async move {
                Ok(hdfs.delete(&file(turn * 10), false).await.map(drop)?)
            };
            drive(clients, files / 10, delete).await?;
            Ok(take("after").await.map(drop)?)
        };
        self.time("Take a snapshot and delete a tenth of the files", files, change).await?;

        let compare = async {
            let (mut cursor, mut deleted) = (None, 0);
            loop {
                let (from, to) = ("before".into(), "after".into());
                let request = |root| SnapshotDiffListingRequest { root, from, to, cursor };
                let page =
                    hdfs.call(WIDE, GET_SNAPSHOT_DIFF_REPORT_LISTING, request).await?.listing;
                deleted += page.deleted.len();
                cursor = page.cursor.filter(|it| it.index != -1 || !it.path.is_empty());
                if cursor.is_none() {
                    return expect(deleted, files / 10);
                }
            }
        };
        self.time("Compare the snapshots", files, compare).await?;

        let delete = async {
            for name in ["before", "after"] {
                let request = |root| DeleteSnapshotRequest { root, name: name.into() };
                hdfs.call(WIDE, DELETE_SNAPSHOT, request).await?;
            }
            Ok(())
        };
        self.time("Delete the snapshots", files, delete).await
    }
}

fn expect(found: usize, wanted: u64) -> Result<()> {
    ensure!(found as u64 == wanted, "there are {found} entries, and should be {wanted}");
    Ok(())
}
