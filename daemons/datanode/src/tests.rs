//! The store on real folders: restarts, orders from NameNodes, and failing disks.

use std::{fs, io, os::unix::fs::FileExt, path::Path, sync::Arc};

use howdah_runtime::{
    ClusterId,
    control::hdfs::{
        BeginRecovery, Block, FinishRecovery, Lineage, MissingBlock, replica_change::Change,
    },
    settings::{Reserve, Volume},
};
use howdah_wire::{
    hdfs::PacketHeader,
    transfer::{Checksums, Packet},
};
use tempfile::TempDir;
use tokio_util::sync::CancellationToken;

use crate::{
    disks,
    pace::Pace,
    scrub::scrub_pool,
    store::{Arrival, Authority, Pool, State, Store, Writer},
};

const POOL: &str = "BP-1";

async fn open(dir: &Path, disks: &[&str]) -> io::Result<Store> {
    let volume = |name| Volume { dir: dir.join(name), reserved: Reserve::Bytes(0) };
    Store::open(disks.iter().map(volume).collect(), true).await
}

async fn fresh(disks: &[&str]) -> (TempDir, Store, Arc<Pool>) {
    let dir = TempDir::new().unwrap();
    let store = open(dir.path(), disks).await.unwrap();
    let pool = store.join(&ClusterId::random(), POOL).unwrap();
    (dir, store, pool)
}

fn data(length: usize) -> Vec<u8> {
    (0..length).map(|index| (index % 251) as u8).collect()
}

fn write(writer: &mut Writer, part: std::ops::Range<usize>) -> io::Result<()> {
    let header = PacketHeader { offset: part.start as i64, ..Default::default() };
    let packet =
        Packet::new(header, Checksums::DEFAULT, data(part.end).split_off(part.start).into());
    writer.write(&packet, Checksums::DEFAULT)
}

async fn begin(pool: &Arc<Pool>, id: i64, generation: u64, arrival: Arrival) -> io::Result<Writer> {
    Writer::create(
        pool.clone(),
        Block { id, generation, length: 9000 },
        arrival,
        Checksums::DEFAULT,
    )
    .await
}

async fn store_block(pool: &Arc<Pool>, id: i64, length: usize) {
    let mut writer = begin(pool, id, 5, Arrival::Write).await.unwrap();
    write(&mut writer, 0..length).unwrap();
    writer.finalize(5).unwrap();
}

fn authority(epoch: u64) -> Authority {
    Authority { epoch, session: CancellationToken::new() }
}

/// Returns whether a disk is left.
fn check_disks(store: &Store) -> bool {
    for number in 0..store.all_volumes().len() {
        disks::check(store, number, &mut disks::Saved::new(), true);
    }
    store.withdraw_replicas().is_ok()
}

fn content(pool: &Pool, id: i64) -> Vec<u8> {
    let (file, mut all) = (pool.read(id, 0, 0).unwrap().1, Vec::new());
    while (all.len() as u64) < file.end.length {
        all.extend(file.read_verified(all.len() as u64).unwrap());
    }
    all
}

#[tokio::test]
async fn a_restart_keeps_replicas_and_epochs_and_drops_unfinished_copies() {
    let (dir, store, pool) = fresh(&["a", "b"]).await;
    store_block(&pool, -1, 600_000).await;
    let mut open_one = begin(&pool, 2, 5, Arrival::Write).await.unwrap();
    write(&mut open_one, 0..700).unwrap();
    drop(open_one);
    drop(begin(&pool, 3, 5, Arrival::Copy).await.unwrap());
    fs::write(dir.path().join("a/pools/BP-1/04/blk_4_5.copy"), "torn").unwrap();
    assert!(pool.index.lock().observe_epoch(7) && check_disks(&store));
    let uuid = store.uuid.clone();
    drop((store, pool));

    let store = open(dir.path(), &["b", "a", "new"]).await.unwrap();
    let pool = store.pool(POOL).unwrap();
    let states =
        Vec::from_iter(pool.index.lock().after(None).map(|(id, replica)| (id, replica.state)));
    assert_eq!(states, [(-1, State::Finalized), (2, State::Interrupted)]);
    assert_eq!((content(&pool, -1), content(&pool, 2)), (data(600_000), data(700)));
    assert_eq!(store.uuid, uuid);
    assert!(!pool.index.lock().observe_epoch(6));
    assert!(!dir.path().join("a/pools/BP-1/04/blk_4_5.copy").exists());
}

#[tokio::test]
async fn a_reader_keeps_its_view_while_a_partial_chunk_is_sent_again() {
    let (_dir, _store, pool) = fresh(&["a"]).await;
    let mut writer = begin(&pool, 1, 5, Arrival::Write).await.unwrap();
    write(&mut writer, 0..700).unwrap();
    let early = pool.read(1, 5, 700).unwrap().1;
    write(&mut writer, 512..900).unwrap();
    write(&mut writer, 0..512).unwrap();
    write(&mut writer, 900..1024).unwrap();
    assert!(write(&mut writer, 1536..2000).is_err());
    assert_eq!(early.read_verified(0).unwrap(), data(700));
    assert_eq!(content(&pool, 1), data(1024));
}

#[tokio::test]
async fn a_deletion_needs_the_newest_epoch_and_spares_a_newer_replica() {
    let (_dir, _store, pool) = fresh(&["a"]).await;
    store_block(&pool, 1, 10).await;
    pool.index.lock().observe_epoch(7);
    let mut changes = pool.index.lock().subscribe();
    for (epoch, generation, survives) in [(6, 5, true), (7, 4, true), (7, 5, false)] {
        pool.clone().delete(&authority(epoch), vec![Block { id: 1, generation, length: 0 }]).await;
        assert_eq!(pool.find(1, 0).is_ok(), survives);
    }
    assert_eq!(changes.try_recv(), Ok(Change::Removed(1)));
}

#[tokio::test]
async fn a_recovery_stops_the_writer_and_only_the_latest_finishes() {
    let (_dir, _store, pool) = fresh(&["a"]).await;
    let mut writer = begin(&pool, 1, 5, Arrival::Write).await.unwrap();
    write(&mut writer, 0..2000).unwrap();
    writer.sync().unwrap();
    tokio::spawn(async move {
        writer.wanted().cancelled().await;
        drop(writer);
    });
    let authority = authority(0);
    let begin = |recovery_generation| {
        pool.begin_recovery(&authority, BeginRecovery { block_id: 1, recovery_generation })
    };
    assert_eq!(begin(7).await.unwrap().replica.unwrap().block.unwrap().length, 2000);
    assert!(Writer::reopen(pool.clone(), 1, 5..=6, 0..=2000).await.is_err());
    assert!(begin(8).await.is_some() && begin(7).await.is_none());

    let finish = |recovery_generation, length, copy_to| {
        pool.clone().finish_recovery(
            authority.clone(),
            FinishRecovery { block_id: 1, recovery_generation, length, copy_to },
        )
    };
    assert!(finish(7, 1000, None).await.is_err());
    finish(8, 1300, None).await.unwrap();
    finish(9, 600, Some(2)).await.unwrap();
    assert_eq!((content(&pool, 1), content(&pool, 2)), (data(1300), data(600)));
    assert_eq!([1, 2].map(|id| pool.find(id, 0).unwrap().generation), [8, 9]);
}

#[tokio::test]
async fn the_scrubber_finds_rot_and_a_copy_replaces_it() {
    let (dir, _store, pool) = fresh(&["a"]).await;
    for id in 1..=3 {
        store_block(&pool, id, 9000).await;
    }
    assert!(begin(&pool, 2, 5, Arrival::Copy).await.is_err());
    let path = dir.path().join("a/pools/BP-1/02/blk_2_5_9000");
    fs::File::options().write(true).open(path).unwrap().write_all_at(b"rot", 9000).unwrap();
    let mut changes = pool.index.lock().subscribe();
    scrub_pool(&pool, &Pace::new(), 0).await;
    assert_eq!(
        changes.try_recv(),
        Ok(Change::Corrupt(Block { id: 2, generation: 5, length: 9000 }))
    );
    assert!(changes.is_empty());

    let mut copy = begin(&pool, 2, 5, Arrival::Copy).await.unwrap();
    write(&mut copy, 0..9000).unwrap();
    copy.finalize(5).unwrap();
    assert_eq!(content(&pool, 2), data(9000));
}

#[tokio::test]
async fn a_lost_disk_costs_only_its_own_replicas() {
    let (dir, store, pool) = fresh(&["a", "b"]).await;
    store_block(&pool, 1, 10).await;
    store_block(&pool, 2, 10).await;
    let mut changes = pool.index.lock().subscribe();
    fs::remove_dir_all(dir.path().join("a")).unwrap();
    assert!(check_disks(&store));
    assert_eq!((changes.try_recv(), store.failed_volumes()), (Ok(Change::Removed(1)), 1));
    store_block(&pool, 3, 10).await;
    assert_eq!(content(&pool, 2), content(&pool, 3));
    fs::remove_dir_all(dir.path().join("b")).unwrap();
    assert!(!check_disks(&store));
}

#[tokio::test]
async fn disks_of_another_cluster_or_of_unknown_origin_are_refused() {
    let (dir, store, pool) = fresh(&["a"]).await;
    assert!(store.join(&ClusterId::random(), POOL).is_err());
    assert!(store.join(&store.cluster_id().unwrap(), "../escape").is_err());
    drop((store, pool));
    open(dir.path(), &["b"]).await.unwrap().join(&ClusterId::random(), POOL).unwrap();
    assert!(open(dir.path(), &["a", "b"]).await.is_err());
    fs::write(dir.path().join("a/stamp"), "unreadable").unwrap();
    assert!(open(dir.path(), &["a", "empty"]).await.is_err());
    assert_eq!(open(dir.path(), &["a", "b"]).await.unwrap().failed_volumes(), 1);
}

#[tokio::test]
async fn a_deletion_takes_hold_at_once_or_never() {
    let (_dir, _store, pool) = fresh(&["a"]).await;
    let (authority, doom) = (authority(0), |id| vec![Block { id, generation: 5, length: 0 }]);
    store_block(&pool, 1, 10).await;
    store_block(&pool, 2, 10).await;
    let unlinking = pool.clone().delete(&authority, doom(1));
    assert!(pool.find(1, 0).is_err(), "a report would still name it");
    // A new replica of the same name arrives before the old file's turn has come.
    store_block(&pool, 1, 10).await;
    unlinking.await;
    authority.session.cancel();
    pool.clone().delete(&authority, doom(2)).await;
    assert_eq!((content(&pool, 1), content(&pool, 2)), (data(10), data(10)));
}

#[tokio::test]
async fn what_the_system_discards_comes_back_after_a_restart_and_what_a_user_deletes_does_not() {
    let (dir, store, pool) = fresh(&["a"]).await;
    for id in 1..=3 {
        store_block(&pool, id, 9000).await;
    }
    let doomed =
        [(1, 5), (2, u64::MAX), (3, 5)].map(|(id, generation)| Block { id, generation, length: 0 });
    pool.clone().delete(&authority(0), doomed.into()).await;
    drop((store, pool));
    let store = open(dir.path(), &["a"]).await.unwrap();
    let pool = store.pool(POOL).unwrap();
    let revives = |id| {
        let block = Some(Block { id, generation: 5, length: 9000 });
        pool.revive(&MissingBlock { block, lineage: Some(Lineage::default()) }).unwrap();
        pool.find(id, 0).is_ok()
    };
    assert!(revives(1) && !revives(2) && store.space().set_aside > 0);
    assert_eq!(content(&pool, 1), data(9000));
    let volume = &store.all_volumes()[0];
    volume.make_room(volume.space().remaining);
    assert!(!revives(3), "its room was needed");
}

#[tokio::test]
async fn a_disk_that_hung_brings_its_replicas_back() {
    let (_dir, store, pool) = fresh(&["a"]).await;
    store_block(&pool, 1, 10).await;
    let mut changes = pool.index.lock().subscribe();
    store.all_volumes()[0].set_hung(true);
    store.withdraw_replicas().unwrap();
    assert_eq!((changes.try_recv(), store.lacks_disk()), (Ok(Change::Removed(1)), true));
    assert!(begin(&pool, 2, 5, Arrival::Write).await.is_err());
    store.end_hang(&store.all_volumes()[0]).await;
    assert!(store.lacks_disk(), "an answer that missed its replicas may be on its way");
    assert!(matches!(changes.try_recv(), Ok(Change::Stored(_))));
    assert_eq!(content(&pool, 1), data(10));
}

#[tokio::test]
async fn no_damaged_small_file_keeps_a_data_node_from_its_replicas() {
    let (dir, cluster) = (TempDir::new().unwrap(), ClusterId::random());
    let name = cluster.block_pool("main");
    let store = open(dir.path(), &["a"]).await.unwrap();
    store_block(&store.join(&cluster, &name).unwrap(), 1, 10).await;
    drop(store);
    let in_pool = |file| format!("pools/{name}/{file}");
    for file in
        ["stamp".into(), "datanode".into(), "probe".into(), in_pool("epoch"), in_pool("progress")]
    {
        fs::write(dir.path().join("a").join(&file), "damaged, and long enough for a header")
            .unwrap();
        let store = open(dir.path(), &["a"]).await.unwrap();
        assert_eq!(
            (store.cluster_id(), store.failed_volumes()),
            (Some(cluster.clone()), 0),
            "{file}"
        );
        assert_eq!(content(&store.pool(&name).unwrap(), 1), data(10));
    }
}

#[tokio::test]
async fn a_transfer_that_breaks_off_leaves_the_old_replica_and_no_false_witness() {
    let (_dir, _store, pool) = fresh(&["a"]).await;
    store_block(&pool, 1, 2000).await;
    for id in [1, 2] {
        write(&mut begin(&pool, id, 6, Arrival::Transfer).await.unwrap(), 0..512).unwrap();
    }
    assert_eq!((content(&pool, 1), pool.find(2, 0).is_ok()), (data(2000), false));
}

#[tokio::test]
async fn a_disk_that_was_not_mounted_is_missed_at_later_starts_too() {
    let (dir, store, pool) = fresh(&["a", "b"]).await;
    let cluster = store.cluster_id().unwrap();
    assert!(!store.lacks_disk());
    drop((store, pool));
    for _ in 0..2 {
        let store = open(dir.path(), &["a", "mount-point"]).await.unwrap();
        store.join(&cluster, POOL).unwrap();
        assert!(store.lacks_disk());
    }
}

#[tokio::test]
async fn an_open_replica_outlives_its_header_and_a_bad_last_chunk_is_not_appended_to() {
    let (dir, store, pool) = fresh(&["a"]).await;
    write(&mut begin(&pool, 1, 5, Arrival::Write).await.unwrap(), 0..2000).unwrap();
    store_block(&pool, 2, 700).await;
    drop((store, pool));
    for (file, position) in [("01/blk_1_5.open", 0), ("02/blk_2_5_700", 4096 + 600)] {
        let path = dir.path().join("a/pools/BP-1").join(file);
        fs::File::options()
            .write(true)
            .open(path)
            .unwrap()
            .write_all_at(&[0; 64], position)
            .unwrap();
    }
    let pool = open(dir.path(), &["a"]).await.unwrap().pool(POOL).unwrap();
    assert!(Writer::reopen(pool.clone(), 2, 5..=6, 700..=700).await.is_err());
    assert!([1, 2].iter().all(|&id| pool.find(id, 5).unwrap().corrupt));
    assert_eq!(content(&pool, 1), data(2000));
}
