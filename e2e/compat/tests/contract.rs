//! Apache's own file system suites, unchanged, against Howdah.
#![cfg(feature = "java")]

use std::collections::{BTreeMap, BTreeSet};

use howdah_e2e_compat::{Cluster, here, java, run};

/// The tests that do not pass on Apache's servers either, as lines of a scheme and a name.
const LEFT_OUT: &str = include_str!("contract-left-out.txt");

const CONTRACTS: [&str; 18] = [
    "Append",
    "BulkDelete",
    "Concat",
    "Create",
    "Delete",
    "GetFileStatus",
    "LeaseRecovery",
    "Mkdir",
    "MultipartUploader",
    "Open",
    "PathHandle",
    "Rename",
    "RootDirectory",
    "SafeMode",
    "Seek",
    "SetTimes",
    "Unbuffer",
    "VectoredRead",
];

fn suites(scheme: &str) -> Vec<String> {
    let more: &[&str] = match scheme {
        "hdfs" => &[
            "org.apache.hadoop.hdfs.TestHDFSFileSystemContract",
            "dev.howdah.compat.MainOperations",
            "org.apache.hadoop.fs.TestHDFSFileContextMainOperations",
            "org.apache.hadoop.fs.TestFcHdfsCreateMkdir",
            "org.apache.hadoop.fs.TestFcHdfsPermission",
            "org.apache.hadoop.fs.TestFcHdfsSetUMask",
            "dev.howdah.compat.FileContextSuites",
        ],
        _ => &[
            "org.apache.hadoop.hdfs.web.TestWebHdfsFileSystemContract",
            "org.apache.hadoop.hdfs.web.TestFSMainOperationsWebHdfs",
        ],
    };
    let contract = |name| format!("org.apache.hadoop.fs.contract.hdfs.TestHDFSContract{name}");
    CONTRACTS.iter().map(contract).chain(more.iter().map(|name| name.to_string())).collect()
}

/// Checks that the tests that do not pass are just those left out, or with `exactly`, all of those.
fn check(cluster: &Cluster, scheme: &str, exactly: bool) {
    let mut command =
        cluster.client(java("RunSuites", &[here("target/suites"), cluster.conf_dir()]));
    let output = run(command.arg(scheme).args(suites(scheme)));
    let (mut passed, mut others) = (BTreeMap::<_, usize>::new(), BTreeMap::new());
    for line in output.lines() {
        let [outcome, name, _] = line.splitn(3, '\t').collect::<Vec<_>>()[..] else {
            panic!("{line}")
        };
        match outcome {
            "SUCCESSFUL" => *passed.entry(name.split('.').next().unwrap()).or_default() += 1,
            _ => drop(others.insert(name, line)),
        }
    }
    let total: usize = passed.values().sum();
    println!("{scheme}: {total} of {} passed: {passed:#?}", output.lines().count());
    let listed = LEFT_OUT.lines().filter_map(|line| line.strip_prefix(scheme)?.strip_prefix(' '));
    let listed: BTreeSet<_> = listed.collect();
    let surprises: Vec<_> =
        others.iter().filter(|(name, _)| !listed.contains(*name)).map(|(_, line)| *line).collect();
    assert!(surprises.is_empty(), "{}", surprises.join("\n"));
    let needless: Vec<_> =
        listed.iter().filter(|name| exactly && !others.contains_key(*name)).collect();
    assert!(needless.is_empty(), "these pass on Apache's servers: {needless:#?}");
    // The manual's figures, so that a suite that runs fewer tests cannot pass.
    assert_eq!(total, if scheme == "hdfs" { 498 } else { 305 });
}

#[test]
fn the_suites_pass_through_distributed_file_system() {
    check(&Cluster::howdah(&["--hdfs-only", "--auth", "none"]), "hdfs", false);
}

#[test]
fn the_suites_pass_over_webhdfs() {
    check(&Cluster::howdah(&["--hdfs-only", "--auth", "none"]), "webhdfs", false);
}

#[test]
#[ignore = "checks the list, not Howdah"]
fn the_hdfs_tests_left_out_fail_on_apaches_servers() {
    check(&Cluster::apache(&[]), "hdfs", true);
}

#[test]
#[ignore = "checks the list, not Howdah"]
fn the_webhdfs_tests_left_out_fail_on_apaches_servers() {
    check(&Cluster::apache(&[]), "webhdfs", true);
}
