//! Stock MapReduce, YARN and Spark programs on our daemons, and native jobs against Apache's.
#![cfg(feature = "java")]

mod failures;
mod native;
mod same_bytes;
mod stock;

use std::{
    env,
    path::{Path, PathBuf},
    process::Command,
};

use howdah_e2e_compat::{Cluster, examples_jar};

/// `howdah`, with arguments that hold no spaces.
fn ours(cluster: &Cluster, line: &str) -> Command {
    cluster.ours(&line.split_whitespace().collect::<Vec<_>>())
}

/// Runs a job that must succeed, and returns its progress and counters.
#[track_caller]
fn run_job(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr).into_owned();
    assert!(output.status.success(), "{command:?}: {said}");
    said
}

#[track_caller]
fn counter(said: &str, name: &str) -> u64 {
    let value = said.lines().find_map(|line| line.trim().strip_prefix(name)?.strip_prefix('='));
    value.unwrap_or_else(|| panic!("there is no counter {name:?} in {said}")).parse().unwrap()
}

/// A `PATH` with these folders first.
fn path_with(first: &[&Path]) -> std::ffi::OsString {
    let rest = env::var_os("PATH").unwrap_or_default();
    env::join_paths(first.iter().map(PathBuf::from).chain(env::split_paths(&rest))).unwrap()
}
