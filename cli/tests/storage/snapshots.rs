//! A snapshot never changes, and shows nothing that came after it.

use std::io;

use howdah_client::Hdfs;
use howdah_wire::{
    hdfs::*,
    transfer::{Link, Operation},
};
use rustix::process::Signal;

use super::cluster::{ADMIN, Cluster, wait_until};

async fn append(hdfs: &Hdfs, path: &str, bytes: &[u8]) {
    let mut writer = hdfs.append(path, false).await.unwrap();
    writer.write(bytes).await.unwrap();
    writer.close().await.unwrap();
}

/// All that a DataNode sends when it is asked for the start of a block.
async fn fetch(block: &LocatedBlock, length: u64) -> io::Result<Vec<u8>> {
    let mut link = Link::dial(&block.nodes[0].id.transfer_address(), None).await?;
    let header = ClientHeader::new(block, "test");
    let read = OpReadBlock { header, offset: 0, length, send_checksums: true };
    link.ask(&Operation::Read(read)).await?.into_result()?;
    Ok(link.inbox.packet().await?.data.into())
}

#[tokio::test]
async fn bytes_appended_to_a_block_of_a_snapshot_stay_out_of_it() {
    let cluster = Cluster::start("");
    let (admin, bob) = (cluster.hdfs(ADMIN).await, cluster.hdfs("bob").await);
    for (path, text) in [("/d/joined", "monday;"), ("/d/rest", "tuesday;"), ("/d/plain", "open;")] {
        admin.write(path, text.as_bytes()).await.unwrap();
    }
    admin.concat("/d/joined", &["/d/rest".into()]).await.unwrap();
    admin.allow_snapshots("/d").await.unwrap();
    admin.create_snapshot("/d", Some("s")).await.unwrap();
    let checksum = bob.checksum("/d/.snapshot/s/plain").await.unwrap();

    assert!(admin.truncate("/d/joined", 7).await.unwrap());
    for path in ["/d/joined", "/d/plain"] {
        admin.set_permission(path, 0o600).await.unwrap();
        append(&admin, path, b"SECRET").await;
    }
    assert_eq!(admin.read("/d/joined").await.unwrap(), b"monday;SECRET");
    assert_eq!(bob.read("/d/.snapshot/s/joined").await.unwrap(), b"monday;tuesday;");
    assert_eq!(bob.read("/d/.snapshot/s/plain").await.unwrap(), b"open;");
    assert_eq!(bob.checksum("/d/.snapshot/s/plain").await.unwrap(), checksum);

    let shared = bob.block_locations("/d/.snapshot/s/plain").await.unwrap().blocks.remove(0);
    assert_eq!(fetch(&shared, 5).await.unwrap(), b"open;");
    let refusal = fetch(&shared, 6).await.unwrap_err().to_string();
    assert!(refusal.contains("holds less of the block"), "{refusal}");
}

#[tokio::test]
async fn a_snapshot_has_all_that_was_synced_of_an_open_file() {
    let cluster = Cluster::start("");
    let hdfs = cluster.hdfs(ADMIN).await;
    let mut writer = hdfs.create("/d/log", Default::default()).await.unwrap();
    hdfs.allow_snapshots("/d").await.unwrap();
    let mut expected = Vec::new();
    for name in ["first", "second", "third"] {
        writer.write(name.repeat(300).as_bytes()).await.unwrap();
        writer.hsync().await.unwrap();
        let whole = expected.last().map_or("", |(_, text): &(_, String)| text).to_owned();
        let path = hdfs.create_snapshot("/d", Some(name)).await.unwrap() + "/log";
        expected.push((path, whole + &name.repeat(300)));
        if name == "second" {
            cluster.down(&["datanode-0"], Signal::KILL).await;
        }
    }
    writer.write(b"later").await.unwrap();
    writer.hflush().await.unwrap();
    for is_recovered in [false, true] {
        if is_recovered {
            wait_until("a recovery", async || hdfs.recover_lease("/d/log").await.unwrap()).await;
            hdfs.truncate("/d/log", 0).await.unwrap();
        }
        for (path, text) in &expected {
            assert!(hdfs.read(path).await.unwrap() == text.as_bytes(), "{path}");
        }
    }
}
