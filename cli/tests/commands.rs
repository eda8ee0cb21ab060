//! The commands that need no cluster.

use std::{
    fs::File,
    io,
    process::{Command, Output, Stdio},
};

use serde_json::Value;

fn howdah(line: &str) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_howdah"));
    command.args(line.split(' ')).env_remove("HADOOP_CONF_DIR").output().unwrap()
}

#[track_caller]
fn assert_refused(line: &str, advice: &str) {
    let output = howdah(line);
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(!output.status.success() && errors.contains(advice), "{errors}");
}

#[test]
fn size_counts_replicas_and_the_reserve() {
    for (arguments, nodes) in [
        ("10TB --node-storage 2TB", 20),
        ("10Ti --node-storage 2Ti --replication 3 --reserve 25", 20),
        ("10.001T --node-storage 2T", 21),
        ("10T --node-storage 2T --replication 2 --reserve 0%", 10),
        ("1G --node-storage 2T", 3),
    ] {
        let plan = howdah(&format!("size {arguments} -o json")).stdout;
        assert_eq!(
            serde_json::from_slice::<Value>(&plan).unwrap()["coreNodes"],
            nodes,
            "{arguments}"
        );
    }
    assert_refused("size 10TB --node-storage 0", "more than 0");
    assert_refused("size 10TB --node-storage 2TB --reserve 100%", "below 100%");
    assert_refused("size lots --node-storage 2TB", "is not an amount");
}

#[test]
fn completions_know_the_inner_commands() {
    for shell in ["bash", "zsh", "fish"] {
        let script = howdah(&format!("completions {shell}")).stdout;
        assert!(String::from_utf8_lossy(&script).contains("support-bundle"), "{shell}");
    }
}

#[test]
fn a_command_with_no_cluster_says_how_to_name_one() {
    for line in ["dfs -ls /", "job list", "run pi 1 1", "cluster console"] {
        assert_refused(line, "give --cluster NAME, set HADOOP_CONF_DIR");
    }
}

#[test]
fn a_full_or_closed_stream_causes_no_panic() {
    let full = || Stdio::from(File::create("/dev/full").unwrap());
    let closed = || Stdio::from(io::pipe().unwrap().1);
    for (line, when_full, when_closed) in
        [("dfs -ls /", 1, 1), ("dfs -unknown", 255, 255), ("fsck -help", 1, 0)]
    {
        for (stream, code) in [(&full as &dyn Fn() -> Stdio, when_full), (&closed, when_closed)] {
            let mut command = Command::new(env!("CARGO_BIN_EXE_howdah"));
            command.args(line.split(' ')).env_remove("HADOOP_CONF_DIR");
            let status = command.stdout(stream()).stderr(stream()).status().unwrap();
            assert_eq!(status.code(), Some(code), "{line}");
        }
    }
}
