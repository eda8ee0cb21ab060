//! A `howdah local` whose daemons can be held down, killed and paused, and that can be stopped and
//! started again on the same folder.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    process::{Child, Command, Output, Stdio},
    thread::panicking,
    time::{Duration, Instant},
};

use howdah_auth::AccountIssuer;
use howdah_client::{
    Config, Hdfs,
    login::{Masters, Proof},
};
use howdah_runtime::{access::LoginRequest, clock::now_ms};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;
use tokio::time::sleep;

pub const HOWDAH: &str = env!("CARGO_BIN_EXE_howdah");
pub const ADMIN: &str = "hdfs";
pub const JOURNAL_NODES: [&str; 3] = ["journalnode-0", "journalnode-1", "journalnode-2"];
pub const NAME_NODES: [&str; 2] = ["namenode-0", "namenode-1"];
pub const DATA_NODES: [&str; 3] = ["datanode-0", "datanode-1", "datanode-2"];
const PATIENCE: Duration = Duration::from_mins(3);

pub struct Cluster {
    dir: TempDir,
    process: Option<Child>,
}

impl Cluster {
    /// A new cluster with no YARN. `options` are parted by spaces.
    pub fn start(options: &str) -> Self {
        let mut cluster = Self::stopped();
        cluster.resume(&format!("--hdfs-only {options}"));
        cluster
    }

    /// An empty folder, and no process.
    pub fn stopped() -> Self {
        Self { dir: TempDir::new().unwrap(), process: None }
    }

    /// Starts on what the folder holds. Paths in `options` are relative to the folder.
    pub fn resume(&mut self, options: &str) {
        let mut command = Command::new(HOWDAH);
        command.args(["local", "--dir", "."]).args(options.split_whitespace());
        command.current_dir(&self.dir).stderr(fs::File::create(self.path("stderr")).unwrap());
        let process = self.process.insert(command.stdout(Stdio::piped()).spawn().unwrap());
        let ready = BufReader::new(process.stdout.take().unwrap()).lines().next();
        assert!(ready.is_some(), "{}", fs::read_to_string(self.path("stderr")).unwrap());
    }

    pub fn stop(&mut self) {
        if let Some(mut process) = self.process.take() {
            let _ = kill_process(Pid::from_child(&process), Signal::TERM);
            process.wait().unwrap();
        }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    /// Our client, logged in as `user`.
    pub async fn hdfs(&self, user: &str) -> Hdfs {
        let config = Config::load(&self.path("conf")).unwrap();
        let issuer = AccountIssuer::new(&fs::read(self.path("tls/operator/issuer.key")).unwrap());
        let (account, expires_ms) = (format!("local/{user}"), now_ms() + 3_600_000);
        let token = issuer.unwrap().token(&account, "howdah.dev/local/local", expires_ms).unwrap();
        let session = Masters::new(&config).unwrap().session(Proof::Account(token));
        Hdfs::new(&config, &session.log_in(&LoginRequest::default()).await.unwrap()).unwrap()
    }

    /// Runs `howdah` as `user`, with `input`. `line` is parted by spaces.
    pub fn run_as(&self, user: &str, line: &str, input: &[u8]) -> Output {
        let mut command = Command::new(HOWDAH);
        command.args(line.split_whitespace()).current_dir(&self.dir).env("TZ", "UTC");
        command.env("HADOOP_CONF_DIR", self.path("conf")).env("HADOOP_USER_NAME", user);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        child.stdin.take().unwrap().write_all(input).unwrap();
        child.wait_with_output().unwrap()
    }

    /// What a superuser's command prints, whatever its exit status.
    pub fn says(&self, line: &str) -> String {
        let Output { stdout, stderr, .. } = self.run_as(ADMIN, line, b"");
        String::from_utf8_lossy(&[stdout, stderr].concat()).into_owned()
    }

    /// The standard output of a superuser's command, which must succeed.
    #[track_caller]
    pub fn ok(&self, line: &str) -> String {
        let output = self.run_as(ADMIN, line, b"");
        assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    pub fn put_text(&self, path: &str, text: &str) {
        assert!(
            self.run_as(ADMIN, &format!("dfs -put - {path}"), text.as_bytes()).status.success()
        );
    }

    pub fn delete_volumes(&self, names: &[&str]) {
        names.iter().for_each(|name| fs::remove_dir_all(self.path("data").join(name)).unwrap());
    }

    /// The name of the active NameNode, such as `namenode-1`.
    pub async fn active(&self) -> String {
        let is_active = |it: &Value| it["role"] == "namenode" && it["active"] == true;
        let find = async || self.daemons().into_iter().find(is_active);
        wait_for("an active NameNode", find).await["name"].as_str().unwrap().to_owned()
    }

    /// `Signal::STOP` pauses a daemon, and `Signal::CONT` lets it go on. One that ends is restarted.
    pub fn signal(&self, name: &str, signal: Signal) {
        kill_process(self.pid(name).expect("the daemon runs"), signal).unwrap();
    }

    /// Ends daemons with `signal`, and holds them down until [`Self::up`].
    pub async fn down(&self, names: &[&str], signal: Signal) {
        for name in names {
            fs::write(self.path("hold").join(name), "").unwrap();
            self.signal(name, signal);
        }
        let have_ended = async || names.iter().all(|name| self.pid(name).is_none());
        wait_until("daemons to end", have_ended).await;
    }

    /// Returns once they have been started, which is before they serve.
    pub async fn up(&self, names: &[&str]) {
        for name in names {
            fs::remove_file(self.path("hold").join(name)).unwrap();
        }
        let have_started = async || names.iter().all(|name| self.pid(name).is_some());
        wait_until("daemons to start", have_started).await;
    }

    /// The files of a DataNode's replicas, in the order of their names.
    pub fn replicas(&self, data_node: &str) -> Vec<PathBuf> {
        let list = |dir: PathBuf| fs::read_dir(dir).into_iter().flatten().flatten();
        let pools = list(self.path(&format!("data/{data_node}/pools")));
        let folders = pools.flat_map(|pool| list(pool.path()));
        let folders = folders.filter(|folder| folder.file_name().len() == 2);
        let mut files: Vec<_> =
            folders.flat_map(|it| list(it.path())).map(|it| it.path()).collect();
        files.sort_by_key(|file| file.file_name().map(ToOwned::to_owned));
        files
    }

    pub fn log(&self, name: &str) -> String {
        fs::read_to_string(self.path(&format!("logs/{name}.log"))).unwrap_or_default()
    }

    fn daemons(&self) -> Vec<Value> {
        serde_json::from_slice(&fs::read(self.path("processes.json")).unwrap()).unwrap()
    }

    fn pid(&self, name: &str) -> Option<Pid> {
        let daemon = self.daemons().into_iter().find(|daemon| daemon["name"] == name);
        Pid::from_raw(daemon.expect("there is such a daemon")["pid"].as_i64()? as i32)
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.stop();
        if panicking() {
            for name in ["namenode-0", "namenode-1", "datanode-0", "datanode-1", "datanode-2"] {
                let log = self.log(name);
                let lines = log.lines().filter(|line| !line.contains(r#""target":"audit""#));
                eprintln!("{name}:\n{}", lines.collect::<Vec<_>>().join("\n"));
            }
        }
    }
}

/// Flips a bit of the byte at `offset` in a block, where `docs/datanode-format.md` places it.
pub fn flip(replica: &Path, offset: u64) {
    let file = fs::File::options().read(true).write(true).open(replica).unwrap();
    let (position, mut byte) = (offset + 4096 * (offset / (1008 * 512) + 1), [0]);
    file.read_exact_at(&mut byte, position).unwrap();
    file.write_all_at(&[byte[0] ^ 1], position).unwrap();
}

pub async fn wait_for<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(found) = probe().await {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        sleep(Duration::from_millis(100)).await;
    }
}

pub async fn wait_until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    wait_for(what, async || holds().await.then_some(())).await;
}
