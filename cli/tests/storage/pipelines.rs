//! Our client writes through restarts of its DataNodes.

use howdah_client::Hdfs;
use howdah_wire::hdfs::{client_protocol::GET_ADDITIONAL_DATANODE, *};
use rustix::process::Signal;

use super::cluster::{ADMIN, Cluster, DATA_NODES, wait_for, wait_until};

async fn last_block(hdfs: &Hdfs, path: &str) -> LocatedBlock {
    hdfs.block_locations(path).await.unwrap().last_block.unwrap()
}

#[tokio::test]
async fn a_pipeline_takes_back_each_node_of_a_roll() {
    let cluster = Cluster::start("");
    let hdfs = cluster.hdfs(ADMIN).await;
    let mut writer = hdfs.create("/log", Default::default()).await.unwrap();
    let mut written = Vec::new();
    for (node, signal) in DATA_NODES.into_iter().zip([Signal::TERM, Signal::KILL, Signal::TERM]) {
        let mut write = async || {
            let line = format!("{node} {}\n", written.len()).repeat(100);
            writer.write(line.as_bytes()).await.unwrap();
            writer.hsync().await.unwrap();
            written.extend(line.bytes());
        };
        write().await;
        cluster.down(&[node], signal).await;
        write().await;
        let shrunk = last_block(&hdfs, "/log").await.block.generation;
        cluster.up(&[node]).await;
        // The writer is idle meanwhile.
        wait_until("the node to be taken back", async || {
            let now = last_block(&hdfs, "/log").await;
            now.block.generation > shrunk && now.nodes.len() == 3
        })
        .await;
    }
    writer.close().await.unwrap();
    cluster.down(&DATA_NODES[1..], Signal::KILL).await;
    assert!(hdfs.read("/log").await.unwrap() == written);
}

#[tokio::test]
async fn a_writer_waits_for_its_only_node_to_restart() {
    let cluster = Cluster::start("--workers 1");
    let hdfs = cluster.hdfs(ADMIN).await;
    let mut writer = hdfs.create("/log", Default::default()).await.unwrap();
    for signal in [Signal::TERM, Signal::KILL] {
        writer.write(b"synced;").await.unwrap();
        writer.hsync().await.unwrap();
        cluster.down(&["datanode-0"], signal).await;
        cluster.up(&["datanode-0"]).await;
    }
    writer.write(b"end").await.unwrap();
    writer.close().await.unwrap();
    assert_eq!(hdfs.read("/log").await.unwrap(), b"synced;synced;end");
}

/// Hadoop's client never stops excluding a node that was killed.
#[tokio::test]
async fn an_excluded_node_is_offered_once_after_it_has_registered_again() {
    let cluster = Cluster::start("");
    let hdfs = cluster.hdfs(ADMIN).await;
    let options = howdah_client::hdfs::CreateOptions { replication: Some(2), ..Default::default() };
    let mut writer = hdfs.create("/log", options).await.unwrap();
    writer.write(b"synced").await.unwrap();
    writer.hsync().await.unwrap();
    let open = last_block(&hdfs, "/log").await;
    let holders = cluster.ok("dfsadmin -listOpenFiles");
    let client = holders.split_whitespace().find(|word| word.starts_with("DFSClient")).unwrap();
    let offer = async |excluded: &[DatanodeInfo]| {
        let request = |path| GetAdditionalDatanodeRequest {
            path,
            block: open.block.clone(),
            existing: open.nodes.clone(),
            excluded: excluded.to_vec(),
            wanted: 1,
            client: client.into(),
            ..Default::default()
        };
        hdfs.call("/log", GET_ADDITIONAL_DATANODE, request).await.unwrap().block.nodes.split_off(2)
    };
    let third = offer(&[]).await;
    assert_eq!((offer(&third).await, offer(&third).await), (third.clone(), Vec::new()));

    let spare = DATA_NODES.into_iter().find(|node| cluster.replicas(node).is_empty()).unwrap();
    cluster.down(&[spare], Signal::KILL).await;
    cluster.up(&[spare]).await;
    let again = wait_for("another offer", async || offer(&third).await.pop()).await;
    assert_eq!((again.id.uuid, offer(&third).await), (third[0].id.uuid.clone(), Vec::new()));
}
