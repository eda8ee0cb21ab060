//! A running `howdah local`, and the commands that tests give it.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    net::TcpStream,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    thread::{panicking, sleep},
    time::{Duration, Instant},
};

use howdah_wire::{Credentials, yarn::tokens::RM_KIND};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::{NamedTempFile, TempDir};

const PATIENCE: Duration = Duration::from_secs(180);

#[track_caller]
pub fn wait_for<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        sleep(Duration::from_millis(100));
    }
}

pub fn signal(pid: u32, signal: Signal) {
    kill_process(Pid::from_raw(pid as i32).unwrap(), signal).unwrap();
}

pub struct Cluster {
    dir: TempDir,
    process: Child,
}

/// A command that runs in the background.
pub struct Started {
    child: Child,
    output: NamedTempFile,
}

pub struct Finished {
    success: bool,
    /// Its stdout and stderr together.
    pub text: String,
}

pub struct Answer {
    pub status: u16,
    pub location: String,
    pub body: String,
}

impl Cluster {
    /// `options` are parted by spaces.
    pub fn start(options: &str) -> Self {
        let dir = TempDir::new().unwrap();
        let mut process = Command::new(env!("CARGO_BIN_EXE_howdah"))
            .args(["local", "--dir"])
            .arg(dir.path())
            .args(options.split_whitespace())
            .stdout(Stdio::piped())
            .stderr(fs::File::create(dir.path().join("stderr")).unwrap())
            .spawn()
            .unwrap();
        let ready = BufReader::new(process.stdout.take().unwrap()).lines().next();
        let cluster = Self { dir, process };
        assert!(ready.is_some(), "{}", fs::read_to_string(cluster.path("stderr")).unwrap());
        cluster
    }

    pub fn pid(&self) -> u32 {
        self.process.id()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    /// `line` is parted by spaces, and `more` is taken as it is. It logs in by itself.
    pub fn command(&self, user: &str, line: &str, more: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_howdah"));
        command.args(line.split_whitespace()).args(more).current_dir(self.dir.path());
        command.env("HADOOP_CONF_DIR", self.path("conf")).env("HADOOP_USER_NAME", user);
        command
    }

    pub fn watch(command: &mut Command) -> Started {
        let output = NamedTempFile::new().unwrap();
        let file = output.as_file();
        command.stdout(file.try_clone().unwrap()).stderr(file.try_clone().unwrap());
        Started { child: command.spawn().unwrap(), output }
    }

    pub fn spawn_as(&self, user: &str, line: &str, more: &[&str]) -> Started {
        Self::watch(&mut self.command(user, line, more))
    }

    /// As an ordinary user.
    pub fn spawn(&self, line: &str, more: &[&str]) -> Started {
        self.spawn_as("ada", line, more)
    }

    pub fn log_in(&self, user: &str) -> Credentials {
        let file = format!("{user}.tokens");
        if !self.path(&file).exists() {
            self.spawn_as(user, "login --output", &[&file]).succeeds();
        }
        Credentials::decode(&fs::read(self.path(&file)).unwrap()).unwrap()
    }

    /// Of one of [`Self::daemon`]. It is then started again.
    pub fn kill(&self, daemon: &Value) {
        signal(daemon["pid"].as_u64().unwrap() as u32, Signal::KILL);
    }

    #[track_caller]
    pub fn ok(&self, line: &str) -> Finished {
        self.spawn(line, &[]).succeeds()
    }

    pub fn put(&self, path: &str, contents: &[u8]) {
        self.ok(&format!(
            "dfs -mkdir -p {}",
            Path::new(".").join(path).parent().unwrap().display()
        ));
        let mut child =
            self.command("ada", "dfs -put -", &[path]).stdin(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(contents).unwrap();
        assert!(child.wait().unwrap().success());
    }

    pub fn cat(&self, pattern: &str) -> String {
        self.ok(&format!("dfs -cat {pattern}")).text
    }

    /// Follows no redirect.
    pub fn http(&self, user: &str, method: &str, url: &str, body: &str) -> Answer {
        let (address, path) = url.trim_start_matches("http://").split_once('/').unwrap();
        let token = self.log_in(user).of_kind(RM_KIND).next().unwrap().to_url_string();
        let mut socket = TcpStream::connect(address).unwrap();
        let headers = format!(
            "Authorization: Bearer {token}\r\nContent-Type: application/json\r\nContent-Length: {}",
            body.len()
        );
        let request =
            format!("{method} /{path} HTTP/1.0\r\nHost: {address}\r\n{headers}\r\n\r\n{body}");
        socket.write_all(request.as_bytes()).unwrap();
        let answer = std::io::read_to_string(socket).unwrap();
        let (head, body) = answer.split_once("\r\n\r\n").unwrap();
        let location = head.lines().find_map(|line| line.strip_prefix("location: "));
        Answer {
            status: head[9..12].parse().unwrap(),
            location: location.unwrap_or_default().into(),
            body: body.into(),
        }
    }

    /// The names in a folder.
    pub fn list(&self, dir: &str) -> Vec<String> {
        let paths = self.ok(&format!("dfs -ls -C {dir}")).text;
        paths.lines().map(|path| path.rsplit('/').next().unwrap().to_owned()).collect()
    }

    /// Writes a shell script for `-files`, in which `$HERE` is the cluster's folder.
    pub fn script(&self, name: &str, body: &str) {
        let text = format!("#!/bin/sh\nHERE='{}'\n{body}\n", self.dir.path().display());
        fs::write(self.path(name), text).unwrap();
    }

    /// Writes `gate.sh`, which copies its input once [`Self::open_gate`] is called. Until then it
    /// holds its container, and is among [`Self::waiting_tasks`].
    pub fn close_gate(&self) {
        fs::create_dir_all(self.path("waiting")).unwrap();
        let _ = fs::remove_file(self.path("open"));
        self.script(
            "gate.sh",
            r#"echo "$mapreduce_job_name $NM_PORT $CONTAINER_ID" > "$HERE/waiting/$$"
               until [ -e "$HERE/open" ] || [ ! -d "$HERE" ]; do sleep 0.3; done
               exec cat"#,
        );
    }

    pub fn open_gate(&self) {
        fs::write(self.path("open"), "").unwrap();
    }

    /// Each one's job name, NodeManager port and container.
    pub fn waiting_tasks(&self) -> Vec<[String; 3]> {
        let read = |entry: fs::DirEntry| {
            let command =
                fs::read(Path::new("/proc").join(entry.file_name()).join("cmdline")).ok()?;
            let line = fs::read_to_string(entry.path()).ok().filter(|_| !command.is_empty())?;
            line.split_whitespace().map(String::from).collect::<Vec<_>>().try_into().ok()
        };
        fs::read_dir(self.path("waiting")).unwrap().flatten().filter_map(read).collect()
    }

    pub fn wait_for_tasks(&self, count: usize) -> Vec<[String; 3]> {
        wait_for("tasks to start", || {
            Some(self.waiting_tasks()).filter(|tasks| tasks.len() == count)
        })
    }

    /// The entry in `processes.json` that `wanted` accepts.
    pub fn daemon(&self, wanted: impl Fn(&Value) -> bool) -> Value {
        wait_for("a daemon", || {
            let all: Vec<Value> =
                serde_json::from_slice(&fs::read(self.path("processes.json")).ok()?).ok()?;
            all.into_iter().find(&wanted)
        })
    }

    pub fn active_manager(&self) -> Value {
        self.daemon(|daemon| daemon["role"] == "resourcemanager" && daemon["active"] == true)
    }

    pub fn node_manager(&self, port: &str) -> Value {
        self.daemon(|daemon| {
            daemon["rpc"].as_str().is_some_and(|rpc| rpc.ends_with(&format!(":{port}")))
        })
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        signal(self.process.id(), Signal::TERM);
        self.process.wait().unwrap();
        for log in fs::read_dir(self.path("logs")).into_iter().flatten().flatten() {
            if panicking() && log.file_name().to_string_lossy().contains("manager") {
                eprintln!("{:?}:\n{}", log.file_name(), fs::read_to_string(log.path()).unwrap());
            }
        }
    }
}

impl Started {
    fn text(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.output.path()).unwrap()).into_owned()
    }

    /// The id of the job that it has submitted.
    pub fn job(&self) -> String {
        wait_for("a submission", || job_in(&self.text()))
    }

    #[track_caller]
    fn finish(mut self) -> Finished {
        let status = wait_for("a command to end", || self.child.try_wait().unwrap());
        Finished { success: status.success(), text: self.text() }
    }

    #[track_caller]
    pub fn succeeds(self) -> Finished {
        let finished = self.finish();
        assert!(finished.success, "{}", finished.text);
        finished
    }

    #[track_caller]
    pub fn fails_with(self, cause: &str) -> Finished {
        let finished = self.finish();
        assert!(!finished.success && finished.text.contains(cause), "{}", finished.text);
        finished
    }
}

impl Drop for Started {
    fn drop(&mut self) {
        if panicking() {
            eprintln!("{}", self.text());
        }
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn job_in(text: &str) -> Option<String> {
    Some(text.split_once("Running ")?.1.split_once('\n')?.0.to_owned())
}

impl Finished {
    pub fn job(&self) -> String {
        job_in(&self.text).unwrap()
    }

    #[track_caller]
    pub fn counter(&self, name: &str) -> u64 {
        /// A job lists these only once they have counted something.
        const MISHAPS: [&str; 3] = ["Failed map tasks", "Failed reduce tasks", "Killed map tasks"];
        let listed = |name: &str| {
            self.text.lines().find_map(|line| line.trim().strip_prefix(name)?.strip_prefix('='))
        };
        match listed(name) {
            Some(value) => value.parse().unwrap(),
            None if MISHAPS.contains(&name) && listed("Launched map tasks").is_some() => 0,
            None => panic!("there is no counter {name:?} in {}", self.text),
        }
    }
}
