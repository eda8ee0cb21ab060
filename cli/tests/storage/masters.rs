//! The masters' volumes are lost, or fill up.

use std::{env, fs, io, path::PathBuf, process::Command, time::Duration};

use rustix::process::Signal;
use tokio::time::timeout;

use super::cluster::{ADMIN, Cluster, JOURNAL_NODES, NAME_NODES, wait_until};

impl Cluster {
    fn checkpoint_copies(&self, worker: usize) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.path(&format!("data/datanode-{worker}/checkpoints")));
        let paths = entries.into_iter().flatten().flatten().map(|entry| entry.path());
        paths.filter(|path| path.extension().is_some_and(|it| it == "backup")).collect()
    }

    /// The workers whose copy of a checkpoint has `text` in it.
    fn workers_that_know(&self, text: &str) -> Vec<usize> {
        let knows = |path: &PathBuf| holds(&fs::read(path).unwrap_or_default(), text.as_bytes());
        (0..6).filter(|&worker| self.checkpoint_copies(worker).iter().any(knows)).collect()
    }

    /// Does as a user would: reads the plan, and runs the command that it ends with.
    fn recover(&self) -> String {
        let plan = self.says("cluster recover");
        let command = plan.split_once("To go ahead: howdah ").unwrap_or_else(|| panic!("{plan}")).1;
        self.ok(command);
        plan
    }
}

fn holds(bytes: &[u8], part: &[u8]) -> bool {
    bytes.windows(part.len()).any(|window| window == part)
}

#[tokio::test]
async fn a_default_cluster_that_loses_every_masters_volume_gets_its_files_back() {
    let mut cluster = Cluster::stopped();
    cluster.resume("");
    cluster.put_text("/early", "one");
    wait_until("three copies", async || cluster.workers_that_know("early").len() == 3).await;
    // This one is only in the copy that a stopping cluster makes.
    cluster.put_text("/late", "two");
    cluster.stop();
    cluster.delete_volumes(&[&JOURNAL_NODES[..], &NAME_NODES].concat());
    let rotten = &cluster.checkpoint_copies(0)[0];
    fs::write(rotten, &fs::read(rotten).unwrap()[1..]).unwrap();

    let refusal = cluster.says("local --dir . -- true");
    assert!(refusal.contains("howdah cluster recover --dir"), "{refusal}");
    let plan = cluster.recover();
    assert!(plan.contains("on the core nodes") && plan.contains("3 DataNodes"), "{plan}");

    cluster.resume("");
    assert_eq!(cluster.ok("dfs -cat /early /late"), "onetwo");
    cluster.put_text("/afterwards", "three");
    wait_until("new copies", async || cluster.workers_that_know("afterwards").len() == 3).await;
    assert!(cluster.ok("fsck /").contains("is HEALTHY"));
    let aside = fs::read_dir(cluster.path("data/datanode-1/checkpoints/before-recovery"));
    assert_eq!(aside.unwrap().count(), 1);
}

#[tokio::test]
async fn copies_are_in_different_racks_hold_no_secret_and_restore_a_running_cluster() {
    let cluster = Cluster::start("--workers 6 --racks 3");
    let token = cluster.ok("login --print hdfs");
    let token = howdah_wire::Token::from_url_string(token.trim()).unwrap();
    cluster.put_text("/precious", "one");
    wait_until("a copy in each rack", async || {
        let mut racks: Vec<_> =
            cluster.workers_that_know("precious").iter().map(|it| it % 3).collect();
        racks.sort_unstable();
        racks == [0, 1, 2]
    })
    .await;

    let masters = [&JOURNAL_NODES[..], &NAME_NODES].concat();
    cluster.down(&masters, Signal::KILL).await;
    let own = NAME_NODES.iter().flat_map(|it| fs::read_dir(cluster.path("data").join(it)).unwrap());
    let has_password = |path: PathBuf| holds(&fs::read(path).unwrap(), &token.password);
    assert!(own.map(|entry| entry.unwrap().path()).any(has_password));
    assert!(!(0..6).flat_map(|worker| cluster.checkpoint_copies(worker)).any(has_password));

    cluster.delete_volumes(&masters);
    cluster.up(&masters).await;
    cluster.recover();
    wait_until("the file", async || cluster.says("dfs -cat /precious") == "one").await;
}

/// Small disks need a mount namespace, so the test runs itself again in one.
#[tokio::test]
#[ignore = "long"]
async fn reads_and_elections_go_on_when_the_journals_disks_are_full() {
    let run = |command: &mut Command| assert!(command.status().unwrap().success(), "{command:?}");
    if env::var_os("HOWDAH_IN_NAMESPACE").is_none() {
        let mut again = Command::new("unshare");
        again.arg("-rm").arg(env::current_exe().unwrap()).env("HOWDAH_IN_NAMESPACE", "1");
        return run(again.args(["--ignored", "when_the_journals_disks_are_full"]));
    }
    let mut cluster = Cluster::stopped();
    let disks = JOURNAL_NODES.map(|name| cluster.path("data").join(name));
    for disk in &disks {
        fs::create_dir_all(disk).unwrap();
        run(Command::new("mount").args(["-t", "tmpfs", "-o", "size=64m", "journal"]).arg(disk));
    }
    cluster.resume("--hdfs-only");
    cluster.put_text("/f", "hello");
    let active = cluster.active().await;
    let standby = NAME_NODES.into_iter().find(|name| *name != active).unwrap();
    cluster.down(&[standby], Signal::KILL).await;

    // Each change to this file now takes 480 KB of the log, and all of them take three disks.
    for number in 0..30 {
        cluster.ok(&format!("dfs -setfattr -n user.a{number} -v {} /f", "x".repeat(16_000)));
    }
    let hdfs = cluster.hdfs(ADMIN).await;
    let change = async |round: u32| hdfs.set_permission("/f", 0o600 + round % 2 * 0o44).await;
    for round in 0..400 {
        change(round).await.unwrap();
    }

    let fill = || {
        for disk in &disks {
            let filler = fs::File::options().create(true).append(true).open(disk.join("filler"));
            io::copy(&mut io::repeat(1), &mut filler.unwrap()).unwrap_err();
        }
    };
    let mut round = 0;
    wait_until("changes to be held back", async || {
        fill();
        round += 1;
        timeout(Duration::from_secs(3), change(round)).await.is_err()
    })
    .await;
    assert_eq!(cluster.ok("dfs -cat /f"), "hello");

    let running = [&JOURNAL_NODES[..], &[active.as_str()]].concat();
    cluster.down(&running, Signal::KILL).await;
    fill();
    cluster.up(&[&JOURNAL_NODES[..], &NAME_NODES].concat()).await;
    wait_until("a read", async || cluster.says("dfs -cat /f") == "hello").await;

    disks.iter().for_each(|disk| fs::remove_file(disk.join("filler")).unwrap());
    cluster.ok("dfs -mkdir /afterwards");
    cluster.stop();
    run(Command::new("umount").args(disks));
}

#[tokio::test]
async fn the_name_nodes_of_two_namespaces_lose_their_volumes_and_no_change() {
    let cluster = Cluster::start("--mount logs=/logs");
    cluster.put_text("/f", "one");
    // Each change to this file takes 480 KB of the log, so that its first segment fills.
    for number in 0..30 {
        cluster.ok(&format!("dfs -setfattr -n user.a{number} -v {} /f", "x".repeat(16_000)));
    }
    for mode in ["600", "644"].repeat(15) {
        cluster.ok(&format!("dfs -chmod {mode} /f"));
    }
    cluster.ok("dfsadmin -saveNamespace");
    let first = |node| cluster.path(&format!("data/{node}/logs/hdfs-main/000000000000.log"));
    wait_until("a trim", async || JOURNAL_NODES.iter().all(|node| !first(node).exists())).await;
    cluster.put_text("/last", "two");
    cluster.put_text("hdfs://local-logs/last", "three");

    let name_nodes = [&NAME_NODES[..], &["namenode-logs-0", "namenode-logs-1"]].concat();
    cluster.down(&name_nodes, Signal::KILL).await;
    cluster.delete_volumes(&name_nodes);
    cluster.up(&name_nodes).await;
    cluster.recover();
    let read = async || cluster.says("dfs -cat /f /last hdfs://local-logs/last") == "onetwothree";
    wait_until("the files", read).await;
}

#[tokio::test]
async fn masters_that_were_rolled_back_do_not_overwrite_the_later_copies() {
    let mut cluster = Cluster::start("");
    cluster.stop();
    let masters = [&JOURNAL_NODES[..], &NAME_NODES].concat();
    let (data, earlier) = (cluster.path("data"), cluster.path("earlier"));
    let copy = |from: &PathBuf, to: &PathBuf| {
        fs::create_dir_all(to).unwrap();
        let copied = Command::new("cp").arg("-r").args(&masters).arg(to).current_dir(from).status();
        assert!(copied.unwrap().success());
    };
    copy(&data, &earlier);
    cluster.resume("--hdfs-only");
    (0..30).for_each(|number| drop(cluster.ok(&format!("dfs -mkdir /forgotten{number}"))));
    cluster.stop();
    cluster.delete_volumes(&masters);
    copy(&earlier, &data);

    cluster.resume("--hdfs-only");
    wait_until("copies of the new state", async || {
        cluster.says("dfsadmin -safemode leave");
        cluster.says("dfs -mkdir -p /afterwards");
        cluster.workers_that_know("afterwards").len() == 3
    })
    .await;
    cluster.stop();
    cluster.delete_volumes(&masters);
    cluster.resume("--hdfs-only --restore-from data/datanode-0/checkpoints/before-recovery");
    cluster.ok("dfs -ls /forgotten29");
}
