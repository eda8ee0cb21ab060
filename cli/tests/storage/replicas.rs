//! No replica is destroyed on old or partial evidence, and blocks heal from what is left.

use std::{fs, path::PathBuf, thread, time::Duration};

use howdah_wire::{
    hdfs::{op_write_block::Stage, *},
    transfer::{Checksums, open_pipeline},
};
use rustix::process::Signal;
use tokio::runtime::Builder;

use super::cluster::{ADMIN, Cluster, DATA_NODES, flip, wait_for, wait_until};

fn data(length: usize) -> Vec<u8> {
    (0..length).map(|index| (index % 251) as u8).collect()
}

impl Cluster {
    fn all_replicas(&self) -> Vec<PathBuf> {
        (0..4).flat_map(|node| self.replicas(&format!("datanode-{node}"))).collect()
    }

    /// Syncs a file in two parts, and ends its writer with no goodbye, as a kill would.
    fn abandon(&self, path: &str, length: usize) {
        let write = async {
            let mut writer = self.hdfs(ADMIN).await.create(path, Default::default()).await.unwrap();
            for part in data(length).chunks(length * 3 / 5) {
                writer.write(part).await.unwrap();
                writer.hsync().await.unwrap();
            }
            writer
        };
        let runtime = || Builder::new_current_thread().enable_all().build().unwrap();
        thread::scope(|scope| drop(scope.spawn(|| runtime().block_on(write))));
    }

    async fn await_replicas(&self, count: usize) -> Vec<PathBuf> {
        let finalized = || self.all_replicas().into_iter().filter(|it| it.extension().is_none());
        wait_for("replicas", async || {
            Some(Vec::from_iter(finalized())).filter(|it| it.len() == count)
        })
        .await
    }
}

#[tokio::test]
async fn a_block_is_rebuilt_from_the_sound_chunks_of_three_corrupt_replicas() {
    let cluster = Cluster::start("");
    let hdfs = cluster.hdfs(ADMIN).await;
    hdfs.write("/f", &data(1_200_000)).await.unwrap();
    let replicas = cluster.await_replicas(3).await;
    let body = |replica| fs::read(replica).map(|bytes| bytes[64..].to_vec()).ok();
    let sound = body(&replicas[0]);
    // Each pair is bad in one place, so no two replicas would do.
    for (number, replica) in (0..).zip(&replicas) {
        [number, (number + 1) % 3]
            .into_iter()
            .for_each(|place| flip(replica, 1000 + 500_000 * place));
    }
    wait_until("three sound replicas", async || {
        assert!(hdfs.read("/f").await.ok().is_none_or(|read| read == data(1_200_000)));
        replicas.iter().all(|replica| body(replica) == sound)
    })
    .await;
}

#[tokio::test]
async fn the_replica_that_stays_is_a_sound_one() {
    let cluster = Cluster::start("");
    let hdfs = cluster.hdfs(ADMIN).await;
    for file in 0..6 {
        hdfs.write(&format!("/f{file}"), &data(5000)).await.unwrap();
    }
    cluster.await_replicas(18).await;
    DATA_NODES[..2].iter().flat_map(|node| cluster.replicas(node)).for_each(|it| flip(&it, 100));
    for file in 0..6 {
        hdfs.set_replication(&format!("/f{file}"), 1).await.unwrap();
    }
    assert_eq!(cluster.await_replicas(6).await, cluster.replicas(DATA_NODES[2]));
}

#[tokio::test]
async fn an_order_that_waited_through_a_pause_is_void() {
    let cluster = Cluster::start("--workers 2");
    let hdfs = cluster.hdfs(ADMIN).await;
    for file in 0..12 {
        hdfs.write(&format!("/f{file}"), b"only copy").await.unwrap();
    }
    cluster.await_replicas(24).await;
    cluster.signal(DATA_NODES[0], Signal::STOP);
    for file in 0..12 {
        hdfs.set_replication(&format!("/f{file}"), 1).await.unwrap();
    }
    let active = cluster.active().await;
    wait_until("the session to end", async || cluster.log(&active).contains("session ended")).await;
    cluster.down(&DATA_NODES[1..2], Signal::KILL).await;
    cluster.delete_volumes(&DATA_NODES[1..2]);
    cluster.signal(DATA_NODES[0], Signal::CONT);
    cluster.up(&DATA_NODES[1..2]).await;
    wait_until("the paused node to register again", async || {
        cluster.log(DATA_NODES[0]).matches(r#""registered""#).count() >= 4
    })
    .await;
    assert_eq!(cluster.ok("dfs -cat /f*"), "only copy".repeat(12));
    assert_eq!(fs::read_dir(cluster.path("data/datanode-0/aside")).unwrap().count(), 0);
}

#[tokio::test]
async fn a_missing_block_is_healed_from_a_replica_that_was_set_aside() {
    let cluster = Cluster::start("");
    let hdfs = cluster.hdfs(ADMIN).await;
    hdfs.write("/f", &data(5000)).await.unwrap();
    cluster.await_replicas(3).await;
    hdfs.set_replication("/f", 1).await.unwrap();
    cluster.await_replicas(1).await;
    let last = DATA_NODES.into_iter().find(|node| !cluster.replicas(node).is_empty()).unwrap();
    cluster.down(&[last], Signal::KILL).await;
    cluster.delete_volumes(&[last]);
    cluster.up(&[last]).await;
    assert!(wait_for("the block", async || hdfs.read("/f").await.ok()).await == data(5000));
}

#[tokio::test]
async fn recovery_waits_for_nodes_that_started_without_their_disks() {
    let cluster = Cluster::start("");
    let hdfs = cluster.hdfs(ADMIN).await;
    cluster.abandon("/wal", 100_000);
    cluster.down(&DATA_NODES, Signal::KILL).await;
    let [mounted, unmounted] =
        ["data", "."].map(|dir| DATA_NODES.map(|node| cluster.path(dir).join(node)));
    mounted.iter().zip(&unmounted).for_each(|(from, to)| fs::rename(from, to).unwrap());
    cluster.up(&DATA_NODES).await;
    let active = cluster.active().await;
    let registered = || cluster.log(&active).matches("a DataNode registered").count();
    wait_until("the empty nodes", async || registered() >= 6).await;
    assert!(!hdfs.recover_lease("/wal").await.unwrap());
    cluster.put_text("/meanwhile", "the empty nodes serve");
    assert!(!hdfs.is_file_closed("/wal").await.unwrap());

    cluster.down(&DATA_NODES, Signal::KILL).await;
    cluster.delete_volumes(&DATA_NODES);
    unmounted.iter().zip(&mounted).for_each(|(from, to)| fs::rename(from, to).unwrap());
    flip(&cluster.replicas(DATA_NODES[0])[0], 70_000);
    cluster.up(&DATA_NODES).await;
    wait_until("the recovery", async || hdfs.is_file_closed("/wal").await.unwrap()).await;
    assert!(hdfs.read("/wal").await.unwrap() == data(100_000));
}

#[tokio::test]
async fn the_synced_bytes_of_an_abandoned_open_block_regain_their_replicas() {
    let cluster = Cluster::start("");
    let hdfs = cluster.hdfs(ADMIN).await;
    cluster.abandon("/wal", 300_000);
    let size = |node| {
        Some(
            fs::metadata(
                cluster
                    .replicas(node)
                    .iter()
                    .find(|it| it.extension().is_some_and(|it| it == "open"))?,
            )
            .ok()?
            .len(),
        )
    };
    let whole = size(DATA_NODES[0]);
    for node in DATA_NODES {
        cluster.down(&[node], Signal::KILL).await;
        cluster.delete_volumes(&[node]);
        cluster.up(&[node]).await;
        wait_until("a new copy", async || size(node) == whole).await;
    }
    assert!(!hdfs.is_file_closed("/wal").await.unwrap());
}

#[tokio::test]
async fn a_data_node_that_stops_tells_its_idle_writers() {
    let cluster = Cluster::start("");
    let hdfs = cluster.hdfs(ADMIN).await;
    let _writer = hdfs.create("/f", Default::default()).await.unwrap();
    let holders = cluster.ok("dfsadmin -listOpenFiles");
    let client = holders.split_whitespace().find(|word| word.starts_with("DFSClient")).unwrap();
    let add = |path| AddBlockRequest { path, client: client.into(), ..Default::default() };
    let LocatedBlock { block, token, nodes, .. } =
        hdfs.call("/f", client_protocol::ADD_BLOCK, add).await.unwrap().block;
    let request = OpWriteBlock {
        header: ClientHeader { base: BlockHeader { block, token }, client: client.into() },
        targets: nodes.clone(),
        stage: Stage::Create.into(),
        checksum: Checksums::DEFAULT.into(),
        ..Default::default()
    };
    let mut link = open_pipeline(request, None).await.map_err(|fault| fault.cause).unwrap();
    let is_last = |node: &&str| {
        let identity = fs::read(cluster.path("data").join(node).join("datanode")).unwrap();
        String::from_utf8_lossy(&identity).contains(&nodes[2].id.uuid)
    };
    cluster.down(&[DATA_NODES.into_iter().find(is_last).unwrap()], Signal::TERM).await;
    link.inbox.patience = Duration::from_secs(30);
    let notice: PipelineAck = link.inbox.message().await.unwrap();
    assert_eq!((notice.sequence, notice.failure()), (-2, Some((2, Status::OobRestart))));
}
