//! `howdah local` and `howdah demo`.

use std::{
    fs,
    io::{self, BufRead, BufReader},
    net::TcpStream,
    os::unix::fs::symlink,
    path::Path,
    process::{Child, Command, Output, Stdio},
    thread::sleep,
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

const HOWDAH: &str = env!("CARGO_BIN_EXE_howdah");

fn local(dir: &Path) -> Command {
    let mut command = Command::new(HOWDAH);
    command.args(["local", "--hdfs-only", "--workers", "1", "--dir"]).arg(dir);
    command
}

fn script(dir: &Path, script: &str) -> Output {
    local(dir).args(["--", "sh", "-c", script, HOWDAH]).output().unwrap()
}

/// Killed when dropped, and its daemons with it.
struct Running(Child);

impl Running {
    fn start(dir: &Path) -> Self {
        let mut running = Self(local(dir).stdout(Stdio::piped()).spawn().unwrap());
        let mut line = String::new();
        BufReader::new(running.0.stdout.take().unwrap()).read_line(&mut line).unwrap();
        assert_eq!(line, format!("export HADOOP_CONF_DIR='{}/conf'\n", dir.display()));
        running
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

fn processes(dir: &Path) -> Vec<Value> {
    serde_json::from_slice(&fs::read(dir.join("processes.json")).unwrap()).unwrap()
}

fn wait_until(what: &str, holds: impl Fn() -> bool) {
    wait_for(what, || holds().then_some(()));
}

fn wait_for<T>(what: &str, check: impl Fn() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_mins(2);
    loop {
        if let Some(found) = check() {
            return found;
        }
        assert!(Instant::now() < deadline, "waited too long for {what}");
        sleep(Duration::from_millis(50));
    }
}

#[test]
fn a_folder_keeps_its_data_and_the_command_gives_the_exit_status() {
    let dir = tempfile::tempdir().unwrap();
    assert_eq!(
        script(dir.path(), "echo kept | $0 dfs -put - /file && exit 7").status.code(),
        Some(7)
    );
    let second = script(dir.path(), "$0 dfs -cat /file");
    assert_eq!((second.status.code(), &second.stdout[..]), (Some(0), &b"kept\n"[..]));
}

#[test]
fn daemons_are_restarted_and_end_with_their_supervisor() {
    let dir = tempfile::tempdir().unwrap();
    let dir = dir.path();
    let running = Running::start(dir);
    let refused = script(dir, "true");
    assert!(String::from_utf8_lossy(&refused.stderr).contains("in use by another process"));

    let active = wait_for("an active NameNode", || {
        processes(dir).into_iter().find(|it| it["active"] == true)
    });
    let pid = Pid::from_raw(active["pid"].as_i64().unwrap() as i32).unwrap();
    kill_process(pid, Signal::KILL).unwrap();
    wait_until("a restart and a new active", || {
        let now = processes(dir);
        now.iter().all(|it| it["pid"].is_u64() && it["pid"] != active["pid"])
            && now.iter().any(|it| it["active"] == true)
    });

    let last = processes(dir);
    drop(running);
    for process in last {
        let address = process["http"].as_str().unwrap().trim_start_matches("http://");
        wait_until("the daemons to end", || TcpStream::connect(address).is_err());
    }
}

#[test]
fn a_cluster_and_a_job_run_with_nowhere_to_log() {
    let dir = tempfile::tempdir().unwrap();
    fs::create_dir(dir.path().join("logs")).unwrap();
    for name in ["journalnode-0", "namenode-0", "namenode-1", "datanode-0", "nodemanager-0"] {
        symlink("/dev/full", dir.path().join(format!("logs/{name}.log"))).unwrap();
    }
    let script = "echo a a | $0 dfs -put - /in && $0 run wordcount /in /out && $0 dfs -cat /out/p*";
    let mut command = Command::new(HOWDAH);
    command.args(["local", "--workers", "1", "--dir"]).arg(dir.path());
    command.args(["--", "sh", "-c", script, HOWDAH]).stderr(io::pipe().unwrap().1);
    let output = command.output().unwrap();
    assert_eq!((output.status.code(), &output.stdout[..]), (Some(0), &b"a\t2\n"[..]));
}

#[test]
fn a_lost_journal_is_reported_and_never_formatted_over() {
    let dir = tempfile::tempdir().unwrap();
    assert!(script(dir.path(), "true").status.success());
    for index in 0..3 {
        fs::remove_dir_all(dir.path().join(format!("data/journalnode-{index}"))).unwrap();
    }
    let output = script(dir.path(), "true");
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(!output.status.success() && errors.contains("is lost"), "{errors}");
}

#[test]
fn the_demo_counts_a_file_as_people_save_it() {
    let dir = tempfile::tempdir().unwrap();
    let demo = |name: &str, text: &[u8]| {
        fs::write(dir.path().join(name), text).unwrap();
        let output = Command::new(HOWDAH).args(["demo", name]).current_dir(&dir).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    };
    let text = "\u{feff}né  né\r\n\r\n<b>\tné\r\n<b> end";
    assert_eq!(demo("_my [1]: *.txt", text.as_bytes()), "né\t3\n<b>\t2\nend\t1\n");
    assert_eq!(demo("empty", b""), "");
}
