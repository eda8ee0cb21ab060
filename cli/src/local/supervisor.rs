//! Starts a local cluster's processes, restarts those that end, and stops them.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use anyhow::{Context, Result, bail};
use howdah_runtime::{Role, disk, remark};
use rustix::process::{Pid, Signal, kill_process};
use tokio::{
    process::{Child, Command},
    time::{Instant, timeout_at},
};

use super::layout::{HOST, Member};

/// Keeps a daemon that cannot start from spinning.
const MIN_LIFE: Duration = Duration::from_secs(1);
const STOP_GRACE: Duration = Duration::from_secs(3);

/// Leads the daemons' process group. Its input closes however we end, SIGKILL included, and then
/// it ends them. TERM comes first so that NodeManagers end their containers.
const WATCHDOG: &str =
    "trap '' TERM HUP; read _; kill -TERM 0; kill -CONT 0; sleep 2; kill -KILL 0";

pub struct Supervisor {
    dir: PathBuf,
    program: PathBuf,
    watchdog: Child,
    daemons: Vec<Daemon>,
}

struct Daemon {
    member: Member,
    child: Option<Child>,
    started: Instant,
}

impl Supervisor {
    pub fn start(dir: &Path, members: &[Member]) -> Result<Self> {
        for folder in ["logs", "hold"] {
            fs::create_dir_all(dir.join(folder))?;
        }
        let watchdog = Command::new("/bin/sh")
            .args(["-c", WATCHDOG])
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .context("cannot run /bin/sh")?;
        let mut supervisor =
            Self { dir: dir.to_owned(), program: env::current_exe()?, watchdog, daemons: vec![] };
        for member in members {
            let child = Some(supervisor.spawn(member)?);
            let daemon = Daemon { member: member.clone(), child, started: Instant::now() };
            supervisor.daemons.push(daemon);
        }
        Ok(supervisor)
    }

    /// In the order of the members. A daemon that is down has none.
    pub fn pids(&self) -> Vec<Option<u32>> {
        self.daemons.iter().map(|daemon| daemon.child.as_ref().and_then(Child::id)).collect()
    }

    pub fn fail_if_any_ended(&mut self) -> Result<()> {
        for Daemon { member, child, .. } in &mut self.daemons {
            if let Some(status) = child.as_mut().map(Child::try_wait).transpose()?.flatten() {
                let log = fs::read_to_string(log_file(&self.dir, member)).unwrap_or_default();
                let lines: Vec<_> = log.lines().collect();
                let tail = lines[lines.len().saturating_sub(3)..].join("\n");
                bail!("{} could not start ({status}). Its log ends:\n{tail}", member.name);
            }
        }
        Ok(())
    }

    /// Leaves a daemon down while a file of its name is in `hold/`.
    pub fn restart_ended(&mut self) -> Result<()> {
        for index in 0..self.daemons.len() {
            let Daemon { member, child, started } = &mut self.daemons[index];
            if let Some(status) = child.as_mut().map(Child::try_wait).transpose()?.flatten() {
                remark!("howdah: {} ended ({status}), and will be restarted", member.name);
                *child = None;
            }
            let held = || self.dir.join("hold").join(&member.name).exists();
            if child.is_none() && started.elapsed() >= MIN_LIFE && !held() {
                let child = self.spawn(&self.daemons[index].member)?;
                self.daemons[index].child = Some(child);
                self.daemons[index].started = Instant::now();
            }
        }
        Ok(())
    }

    /// Stops each daemon while those that it depends on still answer.
    pub async fn stop(&mut self) {
        use Role::*;
        for stage in [&[NodeManager][..], &[DataNode, ResourceManager, NameNode], &[JournalNode]] {
            let daemons = self.daemons.iter_mut().filter(|it| stage.contains(&it.member.role));
            let children: Vec<_> = daemons.filter_map(|daemon| daemon.child.take()).collect();
            for child in &children {
                signal(child, Signal::TERM);
                signal(child, Signal::CONT);
            }
            let deadline = Instant::now() + STOP_GRACE;
            for mut child in children {
                if timeout_at(deadline, child.wait()).await.is_err() {
                    let _ = child.kill().await;
                }
            }
        }
        let _ = self.watchdog.kill().await;
        let _ = fs::remove_file(self.dir.join("processes.json"));
    }

    fn spawn(&self, member: &Member) -> Result<Child> {
        let path = log_file(&self.dir, member);
        let log = fs::File::options().create(true).append(true).open(&path);
        let log = log.map_err(disk::at(&path))?;
        let group = self.watchdog.id().context("the watchdog has ended")?;
        Command::new(&self.program)
            .args(["daemon", member.role.as_str(), "--settings"])
            .arg(member.settings_file(&self.dir))
            .args(["--name", &member.name, "--node", &member.node, "--host", &HOST.to_string()])
            .process_group(group as i32)
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log)
            .spawn()
            .with_context(|| format!("cannot start {}", member.name))
    }
}

/// Does nothing to a child that has ended.
pub fn signal(child: &Child, signal: Signal) {
    if let Some(pid) = child.id().and_then(|id| Pid::from_raw(id as i32)) {
        let _ = kill_process(pid, signal);
    }
}

fn log_file(dir: &Path, member: &Member) -> PathBuf {
    dir.join("logs").join(format!("{}.log", member.name))
}
