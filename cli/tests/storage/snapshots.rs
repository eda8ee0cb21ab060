//! A snapshot never changes, and shows nothing that came after it.

use std::io;

use howdah_client::Hdfs;
use howdah_wire::{
    hdfs::*,
    transfer::{Link, Operation},
};

use super::cluster::{ADMIN, Cluster};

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
