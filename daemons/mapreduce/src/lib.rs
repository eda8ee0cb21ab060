//! The native MapReduce engine: jobs that run on YARN with no JVM.
//!
//! To write a job, implement [`Job`], and call [`main`] with a function that makes a [`Program`] of
//! it. The binary then submits itself, and runs again as the job's master and as each task. See
//! `examples/anagrams.rs`. The jobs of `howdah run` are made by [`builtin`].
//!
//! It is a client of the daemons, and may use only wire, runtime and client.

// The print macros panic when their stream is closed or full.
#![warn(clippy::print_stderr, clippy::print_stdout)]

mod channel;
mod codec;
mod counters;
mod follow;
mod input;
mod job;
mod jobs;
mod master;
mod output;
mod protocol;
mod settings;
mod sort;
mod submit;
mod task;

use std::io::{self, Write};
use std::{env, path::Path, process::ExitCode};

use howdah_client::{Config, Identity, yarn::Store};
use howdah_runtime::remark;

pub use self::{
    codec::Codec,
    counters::Counters,
    follow::kill,
    input::Input,
    job::{Error, Group, Groups, Job, Output, Program, Result},
    jobs::builtin,
    protocol::{APPLICATION_TYPE, JobStatus, StageStatus, TaskTimes},
    settings::Settings,
    task::Task,
};

/// Makes a job from its arguments, which no longer hold `-D` and the like. It runs in the client,
/// the master and every task, and must make the same job each time.
pub type Factory = fn(&[String], &mut Settings) -> Result<Program>;

/// The whole of a job's own binary. It finds its cluster through `HADOOP_CONF_DIR`.
pub fn main(factory: Factory) -> ExitCode {
    let args: Vec<_> = env::args().skip(1).collect();
    let run = async {
        if let (Some(("task", role)), Ok(_)) = (
            args.split_first().map(|(first, rest)| (first.as_str(), rest)),
            env::var("CONTAINER_ID"),
        ) {
            run_in_container(factory, role).await
        }
        let dir = env::var_os("HADOOP_CONF_DIR").ok_or("HADOOP_CONF_DIR is not set")?;
        let (config, identity) = (Config::load(dir.as_ref())?, Identity::from_env(None)?);
        let job = submit::submit(&config, &identity, factory, &args, Some(env::current_exe()?));
        let Some(conclusion) = follow::follow(job.await?).await? else { return Ok(()) };
        Ok(writeln!(io::stdout(), "{conclusion}")?)
    };
    match tokio::runtime::Runtime::new()
        .map_err(Error::from)
        .and_then(|runtime| runtime.block_on(run))
    {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            remark!("{error}");
            ExitCode::FAILURE
        }
    }
}

/// Runs the [`builtin`] job that `args` name, with its progress and counters on stderr. Returns
/// what it has to say on stdout.
pub async fn run_builtin(
    config: &Config,
    identity: &Identity,
    args: &[String],
) -> Result<Option<String>> {
    follow::follow(submit::submit(config, identity, builtin, args, None).await?).await
}

/// Acts as a job's master or as one of its tasks, as the arguments after `task` say. It ends the
/// process, since a task's thread cannot be stopped.
pub async fn run_in_container(factory: Factory, role: &[String]) -> ! {
    let outcome = match role {
        [role] if role == "master" => master::run(factory).await,
        [role, master] if role == "work" => task::run(master, factory).await,
        _ => Err("only a NodeManager runs this command".into()),
    };
    std::process::exit(outcome.inspect_err(|error| remark!("{error}")).map_or(1, |()| 0))
}

/// With the job's settings over the site's.
fn store_with(mut config: Config, identity: &Identity, settings: &Settings) -> Result<Store> {
    settings.by_all_names().for_each(|(name, value)| config.set(name, value));
    Ok(Store::new(&config, identity)?)
}

/// The store of the container that this process runs in.
fn own_store(settings: &Settings) -> Result<Store> {
    let config = Config::load(Path::new(&protocol::variable("HADOOP_CONF_DIR")?))?;
    store_with(config, &Identity::from_env(None)?, settings)
}
