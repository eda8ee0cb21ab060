//! What the compatibility tests share: clusters, Howdah's and Apache's, and stock clients for them.
//!
//! `cargo xtask compat` assembles Hadoop, compiles the Java here, and runs the tests.

mod cluster;
mod s3;

use std::{
    env,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    thread::sleep,
    time::{Duration, Instant},
};

pub use cluster::{Cluster, SUPERUSER};
pub use s3::S3Server;

/// These make a JVM start sooner, and leave the cores to the servers.
pub const JVM_OPTIONS: [&str; 2] = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"];

/// A path within `e2e/compat`.
pub fn here(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub fn howdah_binary() -> PathBuf {
    env::var_os("HOWDAH_BINARY").expect("`cargo xtask compat` sets HOWDAH_BINARY").into()
}

pub fn examples_jar() -> String {
    let mut jars = here("target/hadoop/share/hadoop/mapreduce").read_dir().unwrap();
    jars.find_map(|jar| {
        Some(jar.ok()?.path().to_str()?.to_owned()).filter(|jar| jar.contains("-examples-"))
    })
    .unwrap()
}

/// Runs `dev.howdah.compat.CLASS`, with the folders in `first` ahead of Apache's jars.
pub fn java(class: &str, first: &[PathBuf]) -> Command {
    let rest = ["java", "target/classes", "target/apache", "target/apache/*"].map(here);
    let mut java = Command::new("java");
    java.args(JVM_OPTIONS).arg("--add-opens=java.base/java.lang=ALL-UNNAMED");
    // One of Apache's tests spies on a connection.
    let spied = ["java.net", "sun.net.www", "sun.net.www.protocol.http"];
    java.args(spied.map(|package| format!("--add-opens=java.base/{package}=ALL-UNNAMED")));
    java.arg("-cp").arg(env::join_paths(first.iter().chain(&rest)).unwrap());
    java.arg(format!("dev.howdah.compat.{class}")).env("LC_ALL", "C.UTF-8");
    java
}

/// Runs a command that must succeed, and returns its output.
#[track_caller]
pub fn run(command: &mut Command) -> String {
    let output = command.stdin(Stdio::null()).output();
    let output = output.unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    let [out, err] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success(), "{command:?} ended with {}:\n{out}\n{err}", output.status);
    out.into_owned()
}

#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(180);
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        sleep(Duration::from_millis(100));
    }
}

/// Bytes that differ from place to place, and from seed to seed.
pub fn noise(seed: u64, length: usize) -> Vec<u8> {
    let byte =
        |index: u64| ((index + (seed << 32)).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 56) as u8;
    (0..length as u64).map(byte).collect()
}

/// The folder for `PYTHONPATH` that holds these packages from PyPI, installed on first use.
pub fn python_packages(folder: &str, requirements: &[&str]) -> PathBuf {
    let dir = here("target/python").join(folder);
    let (record, wanted) = (dir.join("installed"), requirements.join("\n"));
    if std::fs::read_to_string(&record).ok().as_ref() != Some(&wanted) {
        let mut pip = Command::new("python3");
        run(pip
            .args(["-m", "pip", "install", "--upgrade", "--no-compile", "--target"])
            .arg(&dir)
            .args(requirements));
        std::fs::write(record, wanted).unwrap();
    }
    dir
}

pub fn spark_home() -> PathBuf {
    python_packages("spark", &["pyspark==4.3.0"]).join("pyspark")
}
