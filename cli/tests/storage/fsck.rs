//! `fsck -delete` destroys nothing that could still be read.

use std::fs;

use rustix::process::Signal;

use super::cluster::{ADMIN, Cluster, wait_until};

#[tokio::test]
async fn files_on_a_silent_node_are_spared() {
    let cluster = Cluster::start("--workers 1");
    let hdfs = cluster.hdfs(ADMIN).await;
    hdfs.write("/f", b"only copy").await.unwrap();
    cluster.down(&["datanode-0"], Signal::TERM).await;
    wait_until("silence", async || cluster.says("fsck /").contains("MISSING")).await;
    let report = cluster.says("fsck / -delete");
    assert!(report.contains("/f: Not deleted"), "{report}");
    cluster.up(&["datanode-0"]).await;
    wait_until("health", async || cluster.says("fsck /").contains("is HEALTHY")).await;
    assert_eq!(hdfs.read("/f").await.unwrap(), b"only copy");
}

#[tokio::test]
async fn what_is_left_of_a_file_goes_to_the_trash() {
    let cluster = Cluster::start("--workers 1 --block-size 512 --min-block-size 512");
    let hdfs = cluster.hdfs(ADMIN).await;
    hdfs.write("/gone", b"one block").await.unwrap();
    hdfs.write("/d/halved", &[7; 1024]).await.unwrap();
    cluster.down(&["datanode-0"], Signal::TERM).await;
    let replicas = cluster.replicas("datanode-0");
    [0, 2].into_iter().for_each(|index| fs::remove_file(&replicas[index]).unwrap());
    cluster.up(&["datanode-0"]).await;

    wait_until("the deletion", async || {
        cluster.says("fsck / -delete");
        hdfs.status("/gone").await.unwrap().is_none()
    })
    .await;
    // A second run finds the file in the trash, and must leave it there.
    for _ in 0..2 {
        assert!(cluster.says("fsck / -delete").contains("What can still be read of it"));
    }
    assert!(hdfs.status("/d/halved").await.unwrap().is_none());
    let trashed = hdfs.glob("/user/hdfs/.Trash/Current/fsck-*/*/*").await.unwrap();
    assert!(trashed.len() == 1 && trashed[0].0.ends_with("/d/halved"));
    let start = hdfs.open(&trashed[0].0).await.unwrap().slice(0..512);
    assert_eq!(start.read_to_end().await.unwrap(), [7; 512]);
}
