//! Rot, long checkpoints, and volumes that go back in time.

use std::{fs, os::unix::fs::FileExt, path::Path, process::Command};

use super::*;

/// Flips a bit of the first `text` in a file, in place.
fn rot(path: &Path, text: &str) {
    let (bytes, at) = eventually("a file to hold the text", || {
        let bytes = fs::read(path).ok()?;
        let at = bytes.windows(text.len()).position(|it| it == text.as_bytes())?;
        Some((bytes, at))
    });
    let file = fs::File::options().write(true).open(path).unwrap();
    file.write_all_at(&[bytes[at] ^ 1], at as u64).unwrap();
}

impl Cluster {
    fn master(&self, index: usize) -> &RunningMaster {
        self.masters[index].as_ref().unwrap()
    }

    fn writer(&self) -> Writer {
        eventually("a writer", || self.master(self.active()).tape.0.lock().1.clone())
    }
}

#[test]
fn a_rotten_checkpoint_is_written_again_for_a_standby_that_needs_it() {
    let mut cluster = Cluster::start(false);
    cluster.write(b"first");
    (0..17).for_each(|n| cluster.write(&vec![n; 1 << 20]));
    cluster.write(b"in the second segment");
    let (active, last) = (cluster.active(), cluster.writer().last());
    let master = cluster.master(active);
    master.runtime.block_on(master.handle.checkpoint_through(last)).unwrap();
    eventually("a trim", || (0..3).all(|it| !cluster.first_segment_exists(it)).then_some(()));

    let name = format!("checkpoint-{:020}", master.handle.checkpointed().unwrap().0);
    cluster.masters[1 - active] = None;
    rot(&cluster.dir_of(&cluster.master_peers[active]).join(name), "first");
    fs::remove_dir_all(cluster.dir_of(&cluster.master_peers[1 - active])).unwrap();
    cluster.start_master(1 - active);
    cluster.assert_masters_agree();
    cluster.restart_everything();
    cluster.assert_masters_agree();
}

#[test]
fn rot_on_every_journal_node_at_once_is_mended_in_place() {
    let mut cluster = Cluster::start(false);
    let records = ["record zero", "record one", "record two"];
    let segments: Vec<_> = (cluster.journal_peers.iter())
        .map(|peer| cluster.dir_of(peer).join("logs/test/000000000000.log"))
        .collect();
    let holds = |segment, text| {
        String::from_utf8_lossy(&fs::read(segment).unwrap_or_default()).contains(text)
    };
    // Each gets a frame of its own on every node.
    for record in records {
        cluster.write(record.as_bytes());
        eventually("every node", || segments.iter().all(|it| holds(it, record)).then_some(()));
    }
    segments.iter().zip(records).for_each(|(segment, record)| rot(segment, record));
    let promise = segments[0].with_file_name("promise");
    rot(&promise, "HWDHJPRO");

    // A master that reads the log from its start meets the damage.
    let standby = 1 - cluster.active();
    cluster.masters[standby] = None;
    cluster.start_master(standby);
    cluster.assert_masters_agree();
    for (segment, record) in segments.iter().zip(records) {
        eventually("a frame to be mended", || holds(segment, record).then_some(()));
    }
    assert!(holds(&promise, "HWDHJPRO"));
    cluster.restart_everything();
    cluster.assert_masters_agree();
}

#[test]
fn damaged_stamps_are_learnt_again() {
    let mut cluster = Cluster::start(false);
    cluster.write(b"one");
    cluster.assert_masters_agree();
    (cluster.masters, cluster.nodes) = Default::default();
    for peer in cluster.master_peers.iter().chain(&cluster.journal_peers[..2]) {
        rot(&cluster.dir_of(peer).join("stamp"), "CID");
    }
    cluster.restart_everything();
    cluster.write(b"two");
    cluster.assert_masters_agree();
}

#[test]
fn a_checkpoint_gives_way_to_an_election() {
    let mut cluster = Cluster::start(false);
    cluster.write(b"one");
    cluster.assert_masters_agree();
    let active = cluster.active();
    let RunningMaster { tape, handle, runtime, .. } = cluster.master(1 - active);
    tape.1.on_saving.store(true, Ordering::SeqCst);
    let handle = handle.clone();
    let checkpoint = runtime.spawn(async move { handle.checkpoint().await });
    eventually("a checkpoint", || tape.1.is_saving.load(Ordering::SeqCst).then_some(()));

    cluster.masters[active] = None;
    eventually("the checkpoint to end", || checkpoint.is_finished().then_some(()));
    let error = cluster.master(1 - active).runtime.block_on(checkpoint).unwrap().unwrap_err();
    assert!(error.to_string().contains("gave way"), "{error}");
    cluster.write(b"two");
}

#[test]
fn a_standby_is_ready_only_once_it_has_caught_up() {
    let mut cluster = Cluster::start(false);
    cluster.write(b"one");
    let standby = 1 - cluster.active();
    cluster.masters[standby] = None;
    // More than one read gives.
    (0..4).for_each(|n| cluster.write(&vec![n; 1 << 20]));
    cluster.start_master(standby);
    let RunningMaster { tape, daemon, .. } = cluster.master(standby);
    while daemon.health.waiting_for().is_some() {
        std::thread::sleep(Duration::from_millis(1));
    }
    assert_eq!(tape.0.lock().0.len(), cluster.written.len());
}

#[test]
fn a_master_outbids_the_epoch_that_its_workers_have_obeyed() {
    let mut cluster = Cluster::start(false);
    cluster.write(b"one");
    cluster.masters.iter().flatten().for_each(|it| it.handle.outbid(Epoch(500)));
    eventually("a later epoch", || (cluster.writer().epoch() > Epoch(500)).then_some(()));
    cluster.write(b"two");
    cluster.assert_masters_agree();
}

#[test]
fn masters_do_not_follow_a_journal_that_was_rolled_back_behind_them() {
    let mut cluster = Cluster::start(false);
    let id = cluster.format();
    cluster.write(b"one");
    cluster.nodes = Default::default();
    let dirs: Vec<_> = cluster.journal_peers.iter().map(|peer| cluster.dir_of(peer)).collect();
    for dir in &dirs {
        let copy = Command::new("cp").arg("-r").arg(dir).arg(dir.with_extension("old")).status();
        assert!(copy.unwrap().success());
    }
    cluster.restart_everything();
    (0..5).for_each(|_| cluster.write(b"later"));
    let (master, last) = (cluster.master(cluster.active()), cluster.writer().last());
    master.runtime.block_on(master.handle.checkpoint_through(last)).unwrap();

    (cluster.masters, cluster.nodes) = Default::default();
    for dir in &dirs {
        fs::remove_dir_all(dir).and_then(|()| fs::rename(dir.with_extension("old"), dir)).unwrap();
    }
    cluster.restart_everything();
    for master in cluster.masters.iter().flatten() {
        let says = || master.daemon.health.waiting_for()?.find("howdah cluster recover");
        eventually("a master to say what to do", says);
    }
    eventually("a rebuild", || cluster.rebuild(&id).ok());
    cluster.write(b"last");
    cluster.assert_masters_agree();
}
