//! What a released version stored opens whole. `released/make.sh` writes the folders, and records
//! what that version answered to commands about them.

use std::fs;

use flate2::read::GzDecoder;
use serde_json::Value;

use super::cluster::{ADMIN, Cluster, wait_until};

const C601035: &[u8] = include_bytes!("released/c601035.tar.gz");

fn unpack() -> Cluster {
    let cluster = Cluster::stopped();
    tar::Archive::new(GzDecoder::new(C601035)).unpack(cluster.path("")).unwrap();
    cluster
}

/// Repeats the commands that were recorded about one directory.
fn assert_same_answers(cluster: &Cluster, directory: &str) {
    let answers = cluster.path("answers").join(directory);
    let commands = fs::read_to_string(answers.join("commands")).unwrap();
    assert!(commands.lines().count() > 10);
    for (command, number) in commands.lines().zip(1..) {
        let recorded = fs::read_to_string(answers.join(number.to_string())).unwrap();
        let answer = cluster.ok(command);
        assert!(answer == recorded, "{command} gave\n{answer:.2000}\nand not\n{recorded:.2000}");
    }
}

/// Their writer synced them, and died.
async fn assert_open_files_recover(cluster: &Cluster, directory: &str) {
    let hdfs = cluster.hdfs(ADMIN).await;
    for (name, start) in [("open", ""), ("reopened", "closed once\n")] {
        let path = format!("/{directory}/{name}");
        assert!(!hdfs.is_file_closed(&path).await.unwrap());
        wait_until("a recovery", async || hdfs.recover_lease(&path).await.unwrap()).await;
        let expected = format!("{start}{}", "synced\n".repeat(1000));
        assert!(hdfs.read(&path).await.unwrap() == expected.as_bytes(), "{path}");
    }
}

#[tokio::test]
async fn the_folders_of_c601035_open_whole() {
    let mut cluster = unpack();
    cluster.resume("");
    for directory in ["checkpointed", "journaled"] {
        assert_same_answers(&cluster, directory);
        assert_open_files_recover(&cluster, directory).await;
    }
    assert!(cluster.ok("fsck / -includeSnapshots").ends_with("is HEALTHY\n"));

    let jobs: Value = serde_json::from_str(&cluster.ok("job list --all -o json")).unwrap();
    let recorded: Value =
        serde_json::from_slice(&fs::read(cluster.path("answers/jobs.json")).unwrap()).unwrap();
    assert_eq!((&recorded[0]["state"], &recorded[0]["user"]), (&"SUCCEEDED".into(), &"ada".into()));
    for (field, value) in recorded[0].as_object().unwrap() {
        assert_eq!(&jobs[0][field], value, "{field}");
    }
    assert_eq!(
        cluster.ok("dfs -cat /user/ada/counted/part-r-00000"),
        "be\t2\nnot\t1\nor\t1\nto\t2\n"
    );
}

#[tokio::test]
async fn a_backup_of_c601035_restores() {
    let mut cluster = unpack();
    for daemon in ["journalnode-0", "journalnode-1", "journalnode-2", "namenode-0", "namenode-1"] {
        fs::remove_dir_all(cluster.path("data").join(daemon)).unwrap();
    }
    cluster.resume("--hdfs-only --restore-from backups");
    assert_same_answers(&cluster, "checkpointed");
    assert_open_files_recover(&cluster, "checkpointed").await;
    assert!(cluster.says("dfs -ls /journaled").contains("No such file"));
}
