//! Our client reads the bytes that were written, or gives an error.

use howdah_client::hdfs::CreateOptions;
use rustix::process::Signal;

use super::cluster::{ADMIN, Cluster, flip, wait_until};

#[tokio::test]
async fn a_block_is_read_from_the_sound_chunks_of_corrupt_replicas() {
    let cluster = Cluster::start("");
    let hdfs = cluster.hdfs(ADMIN).await;
    let bytes: Vec<_> = (0..75_000_u32).flat_map(u32::to_be_bytes).collect();
    for path in ["/scattered", "/aligned"] {
        hdfs.write(path, &bytes).await.unwrap();
    }
    let nodes = ["datanode-0", "datanode-1", "datanode-2"];
    wait_until("all replicas", async || nodes.iter().all(|it| cluster.replicas(it).len() == 2))
        .await;
    for (index, node) in nodes.into_iter().enumerate() {
        let replicas = cluster.replicas(node);
        // Each of these chunks, which one packet carries, is sound on one node only.
        for chunk in (10..16).filter(|chunk| chunk % 3 != index) {
            flip(&replicas[0], chunk as u64 * 512 + 7);
        }
        flip(&replicas[1], 200_000);
    }
    assert!(hdfs.read("/scattered").await.unwrap() == bytes);

    let (mut reader, mut read) = (hdfs.open("/aligned").await.unwrap(), Vec::new());
    let error = loop {
        match reader.next().await {
            Ok(data) => read.extend(data.expect("the file cannot be read to its end")),
            Err(error) => break error.to_string(),
        }
    };
    assert!(error.contains("Could not obtain block"), "{error}");
    assert!(read == bytes[..200_000 / 512 * 512], "{} bytes were read", read.len());
}

#[tokio::test]
async fn one_question_refreshes_all_of_a_files_locations() {
    let cluster = Cluster::start("--workers 2 --block-size 512 --min-block-size 512");
    let (hdfs, bytes) = (cluster.hdfs(ADMIN).await, [7; 40 * 512]);
    let options = CreateOptions { replication: Some(1), ..CreateOptions::default() };
    let mut writer = hdfs.create("/f", options).await.unwrap();
    writer.write(&bytes).await.unwrap();
    writer.close().await.unwrap();
    let mut nodes = ["datanode-0", "datanode-1"];
    nodes.sort_by_key(|node| cluster.replicas(node).len());

    let reader = hdfs.open("/f").await.unwrap();
    hdfs.set_replication("/f", 2).await.unwrap();
    wait_until("the copies", async || cluster.says("fsck /").contains("replication:\t2.0")).await;
    cluster.down(&nodes[1..], Signal::KILL).await;
    assert!(reader.read_to_end().await.unwrap() == bytes);
    let audit = cluster.log("namenode-0") + &cluster.log("namenode-1");
    assert_eq!(audit.matches("getBlockLocations").count(), 2);
}
