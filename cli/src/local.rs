//! `howdah local`: a highly available cluster of processes on loopback.

mod layout;
mod locks;
mod ports;
mod recovery;
mod shape;
mod steward;
mod supervisor;

use std::{
    env,
    ffi::OsString,
    fs,
    io::{self, IsTerminal, Write},
    os::unix::{fs::DirBuilderExt, process::ExitStatusExt},
    path::{Path, PathBuf},
    process::ExitCode,
    time::Duration,
};

use anyhow::{Context, Result, bail};
use howdah_client::Config;
use howdah_runtime::{disk::Folder, remark};
use rustix::process::Signal;
use tempfile::{NamedTempFile, TempDir};
use tokio::{
    process::Command,
    signal::unix::{self, SignalKind},
    time::{Instant, sleep},
};

use self::{layout::Layout, ports::Ports, steward::Steward, supervisor::Supervisor};
pub use self::{
    locks::Locks,
    recovery::{folder_in_use, with_rebuild},
    shape::Shape,
};
use crate::{
    Target,
    login::{self, Login},
    output::say,
};

const START_LIMIT: Duration = Duration::from_mins(2);
const START_TICK: Duration = Duration::from_millis(50);
const TICK: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
pub struct Args {
    /// Keeps data, settings and logs here, and resumes from them [default: a temporary folder]
    #[arg(long, value_name = "D")]
    dir: Option<PathBuf>,
    #[command(flatten)]
    shape: Shape,
    #[command(flatten)]
    locks: Locks,
    /// Runs as a superuser, with HADOOP_CONF_DIR set. The cluster then stops, and exits with its status
    #[arg(last = true)]
    command: Vec<OsString>,
}

pub async fn run(Args { dir, shape, locks, command }: Args) -> Result<ExitCode> {
    with_cluster(dir.as_deref(), &shape, &locks, async |conf, Login { identity, mut variables }| {
        if let [program, arguments @ ..] = &command[..] {
            return run_client(Command::new(program).args(arguments).envs(variables), conf).await;
        }
        let link = howdah_console::start(&Config::load(conf)?, &identity, 0, None).await?;
        // The link is a secret, so only its owner can read the file, and it goes to no log.
        let (mut file, path) = (NamedTempFile::new_in(conf)?, conf.with_file_name("console-link"));
        writeln!(file, "{link}")?;
        file.persist(&path)?;
        match io::stderr().is_terminal() {
            true => remark!("The web console is at {link}"),
            false => remark!("The web console's link is in {}", path.display()),
        }
        remark!("The cluster is ready; Ctrl-C stops it. To use it from another shell:");
        variables.insert(0, ("HADOOP_CONF_DIR", conf.into()));
        variables.extend(spark_settings(conf));
        say(login::exports(&variables).trim_end())?;
        Interruptions::watch()?.next().await;
        Ok(ExitCode::SUCCESS)
    })
    .await
}

/// Points Spark at the cluster's `spark-defaults.conf`, unless the user has settings of their own.
pub fn spark_settings(conf: &Path) -> Option<(&'static str, OsString)> {
    let is_wanted =
        env::var_os("SPARK_CONF_DIR").is_none() && conf.join("spark-defaults.conf").exists();
    is_wanted.then(|| ("SPARK_CONF_DIR", conf.into()))
}

/// Starts a cluster, keeps it running while `work` uses its `HADOOP_CONF_DIR` and a
/// superuser's login, and stops it.
pub async fn with_cluster(
    dir: Option<&Path>,
    shape: &Shape,
    locks: &Locks,
    work: impl AsyncFnOnce(&Path, Login) -> Result<ExitCode>,
) -> Result<ExitCode> {
    let mut interruptions = Interruptions::watch()?;
    let mut cluster = Cluster::launch(dir, shape, locks).await?;
    let conf = cluster.conf.clone();
    let work = async {
        let (admin, config) =
            (login::Args::for_account(Some(locks.admin()?)), Config::load(&conf)?);
        let work = async |login| work(&conf, login).await;
        login::logged_in(&admin, &Target::default(), &config, work).await
    };
    let outcome = async {
        tokio::select! {
            ready = cluster.become_ready() => ready?,
            signal = interruptions.next() => return Ok(killed_by(signal.as_raw())),
        }
        tokio::select! {
            // Work that watches for signals itself gets to answer them first.
            biased;
            outcome = work => outcome,
            error = cluster.keep_running() => Err(error),
            signal = async {
                let signal = interruptions.next().await;
                sleep(Duration::from_secs(3)).await;
                signal
            } => Ok(killed_by(signal.as_raw())),
        }
    }
    .await;
    if dir.is_some() {
        cluster.steward.copy_checkpoints().await;
    }
    cluster.supervisor.stop().await;
    outcome
}

/// Runs a program against the cluster, passes it our signals, and returns its exit status.
pub async fn run_client(command: &mut Command, conf: &Path) -> Result<ExitCode> {
    let mut interruptions = Interruptions::watch()?;
    let program = command.as_std().get_program().to_owned();
    let mut child = command
        .env("HADOOP_CONF_DIR", conf)
        .envs(spark_settings(conf))
        .kill_on_drop(true)
        .spawn()
        .with_context(|| format!("cannot run {}", program.display()))?;
    let status = tokio::select! {
        status = child.wait() => status?,
        signal = interruptions.next() => {
            supervisor::signal(&child, signal);
            child.wait().await?
        }
    };
    Ok(match status.signal() {
        Some(signal) => killed_by(signal),
        None => ExitCode::from(status.code().unwrap_or(1) as u8),
    })
}

/// The status that a shell gives.
fn killed_by(signal: i32) -> ExitCode {
    ExitCode::from(128 + signal as u8)
}

struct Cluster {
    conf: PathBuf,
    supervisor: Supervisor,
    steward: Steward,
    _ports: Ports,
    folder: Folder,
    _temporary: Option<TempDir>,
}

impl Cluster {
    async fn launch(dir: Option<&Path>, shape: &Shape, locks: &Locks) -> Result<Self> {
        shape.check()?;
        let (dir, temporary) = match dir {
            Some(dir) => (std::path::absolute(dir)?, None),
            None => {
                let temporary = TempDir::with_prefix("howdah-")?;
                (temporary.path().to_owned(), Some(temporary))
            }
        };
        // Others may pass through, to the client settings, but not list.
        fs::DirBuilder::new()
            .recursive(true)
            .mode(0o711)
            .create(&dir)
            .with_context(|| format!("cannot make {}", dir.display()))?;
        let folder = Folder::open(&dir)?;
        let ports = Ports::claim(&dir).await?;
        let layout = Layout::write(&dir, shape, locks, &ports)?;
        Ok(Self {
            conf: layout.conf.clone(),
            supervisor: Supervisor::start(&dir, &layout.members)?,
            steward: Steward::new(&dir, folder.cluster_id()?, layout),
            _ports: ports,
            folder,
            _temporary: temporary,
        })
    }

    async fn become_ready(&mut self) -> Result<()> {
        let deadline = Instant::now() + START_LIMIT;
        loop {
            self.supervisor.fail_if_any_ended()?;
            let waiting_for = match self.steward.format().await? {
                Ok(id) => {
                    self.folder.stamp(&id)?;
                    let view = self.steward.look().await?;
                    self.steward.publish(&self.supervisor.pids(), &view)?;
                    for refusal in view.refusals.iter().filter(|_| view.waiting_for.is_none()) {
                        howdah_runtime::remark!("HDFS refuses changes. {refusal}");
                    }
                    view.waiting_for
                }
                Err(waiting_for) => Some(waiting_for),
            };
            match waiting_for {
                None => return Ok(()),
                Some(reason) if Instant::now() > deadline => {
                    bail!("the cluster did not start in {START_LIMIT:?}: it waits for {reason}")
                }
                Some(_) => sleep(START_TICK).await,
            }
        }
    }

    async fn keep_running(&mut self) -> anyhow::Error {
        loop {
            sleep(TICK).await;
            let round = async {
                self.supervisor.restart_ended()?;
                let view = self.steward.look().await?;
                self.steward.publish(&self.supervisor.pids(), &view)
            };
            if let Err(error) = round.await {
                return error;
            }
        }
    }
}

pub struct Interruptions {
    interrupt: unix::Signal,
    terminate: unix::Signal,
}

impl Interruptions {
    pub fn watch() -> Result<Self> {
        Ok(Self {
            interrupt: unix::signal(SignalKind::interrupt())?,
            terminate: unix::signal(SignalKind::terminate())?,
        })
    }

    pub async fn next(&mut self) -> Signal {
        tokio::select! {
            _ = self.interrupt.recv() => Signal::INT,
            _ = self.terminate.recv() => Signal::TERM,
        }
    }
}
