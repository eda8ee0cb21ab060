//! The masters go back in time, and no id is given twice.

use std::{fs, process::Command};

use super::cluster::{ADMIN, Cluster, JOURNAL_NODES, NAME_NODES, wait_until};

impl Cluster {
    fn copy_masters(&self, from: &str, to: &str) {
        fs::create_dir_all(self.path(to)).unwrap();
        let volumes =
            JOURNAL_NODES.iter().chain(&NAME_NODES).map(|name| self.path(from).join(name));
        assert!(
            Command::new("cp")
                .arg("-R")
                .args(volumes)
                .arg(self.path(to))
                .status()
                .unwrap()
                .success()
        );
    }

    fn lose_masters(&mut self) {
        self.stop();
        self.delete_volumes(&[&JOURNAL_NODES[..], &NAME_NODES].concat());
    }

    async fn back_up(&mut self, folder: &str) {
        self.stop();
        self.resume(&format!("--hdfs-only --backup-to {}", self.path(folder).display()));
        let files = || fs::read_dir(self.path(folder)).into_iter().flatten().flatten();
        let is_made =
            async || files().any(|it| it.path().extension().is_some_and(|it| it == "backup"));
        wait_until("a backup", is_made).await;
    }

    fn restore(&mut self, folder: &str) {
        self.lose_masters();
        self.resume(&format!("--hdfs-only --restore-from {}", self.path(folder).display()));
    }

    fn appends(&self, path: &str, text: &str) -> bool {
        self.run_as(ADMIN, &format!("dfs -appendToFile - {path}"), text.as_bytes()).status.success()
    }

    async fn await_text(&self, path: &str, text: &str) {
        wait_until(text, async || {
            let read = self.run_as(ADMIN, &format!("dfs -cat {path}"), b"");
            assert!(text.as_bytes().starts_with(&read.stdout), "{read:?}");
            read.status.success() && read.stdout == text.as_bytes()
        })
        .await;
    }
}

#[tokio::test]
async fn masters_that_went_back_refuse_changes_until_they_are_told_to_go_on() {
    let mut cluster = Cluster::start("");
    cluster.put_text("/kept", "kept");
    cluster.stop();
    cluster.copy_masters("data", "earlier");
    // Each start has an election, so the DataNodes come to know epochs that the copy never reached.
    for file in 0..3 {
        cluster.resume("--hdfs-only");
        cluster.put_text(&format!("/lost{file}"), "secret");
        cluster.stop();
    }
    let replicas = cluster.replicas("datanode-0");
    cluster.lose_masters();
    cluster.copy_masters("earlier", "data");
    cluster.resume("--hdfs-only");

    let refusal = cluster.says("dfs -mkdir /new");
    assert!(refusal.contains("Put the newer volumes back"), "{refusal}");
    assert!(cluster.ok("dfsadmin -report").contains("future"));
    assert_eq!(cluster.ok("dfs -cat /kept"), "kept");

    cluster.ok("dfsadmin -safemode leave");
    cluster.put_text("/new", "new bytes");
    cluster.ok("dfs -truncate -w 3 /new");
    assert_eq!(cluster.ok("dfs -cat /new"), "new");
    assert!(replicas.iter().all(|replica| replica.exists()));
}

#[tokio::test]
async fn a_restore_of_the_wrong_backup_can_be_taken_back() {
    let mut cluster = Cluster::start("");
    cluster.put_text("/log", "start;");
    cluster.back_up("older").await;
    cluster.restore("older");
    cluster.put_text("/ada", "ada's own");
    assert!(cluster.appends("/log", "right"));
    cluster.back_up("newer").await;

    cluster.restore("older");
    cluster.put_text("/bob", "bob's private passwords");
    cluster.await_text("/log", "start;").await;
    assert!(cluster.appends("/log", "wrong, and longer"));

    cluster.restore("newer");
    cluster.await_text("/ada", "ada's own").await;
    cluster.await_text("/log", "start;right").await;
}
