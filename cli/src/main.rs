//! The `howdah` binary: users' commands, and `howdah daemon ROLE`.
//!
//! Each command is a module that parses its arguments, calls a library crate and prints the result.
//! It may use every other crate.

// The print macros panic when their stream is closed or full.
#![warn(clippy::print_stderr, clippy::print_stdout)]

mod balancer;
mod client_config;
mod cluster;
mod console;
mod daemon;
mod demo;
mod dfs;
mod dfsadmin;
mod fsck;
mod job;
mod kerberos;
mod local;
mod login;
mod output;
#[cfg(test)]
mod reference;
mod render;
mod run;
mod size;
mod target;
mod task;

use std::{
    io::{self, Write},
    process::ExitCode,
};

use clap::{CommandFactory, Parser, Subcommand};
use howdah_runtime::remark;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::target::Target;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Hadoop for Kubernetes
#[derive(Parser)]
#[command(
    name = "howdah",
    version,
    after_help = "Examples:
  howdah demo book.txt
  howdah --cluster demo -n hadoop dfs -ls /

Linked as kubectl-howdah, this is a kubectl plugin, which finds a namespace's only cluster by itself."
)]
struct Cli {
    #[command(flatten)]
    target: Target,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Start a local cluster, store a file and count its words
    #[command(after_help = "Example:
  howdah demo --all book.txt")]
    Demo(demo::Args),
    /// Run a highly available cluster of processes on this machine
    #[command(after_help = "Examples:
  howdah local -- pytest
  howdah local --dir ~/hadoop --workers 5 --queue etl=70")]
    Local(Box<local::Args>),
    /// Hadoop's file shell
    #[command(after_help = "Examples:
  howdah dfs -put book.txt /books/
  howdah dfs -help ls")]
    Dfs(dfs::Args),
    /// Check the health of files and their blocks
    #[command(after_help = "Example:
  howdah fsck /books -files -blocks -racks")]
    Fsck(fsck::Args),
    /// Report on and administer HDFS
    #[command(after_help = "Examples:
  howdah dfsadmin -report
  howdah dfsadmin -setSpaceQuota 2t /user/etl")]
    Dfsadmin(dfsadmin::Args),
    /// Even out the DataNodes' use of their disks
    #[command(after_help = "Example:
  howdah balancer -bandwidth 200m")]
    Balancer(balancer::Args),
    /// Run a native MapReduce job
    Run(run::Args),
    /// List, inspect and control jobs
    #[command(after_help = "Examples:
  howdah job list --all -o json
  howdah job set-priority job_1798761600000_0007 HIGH")]
    Job(job::Args),
    /// Inspect and operate a cluster on Kubernetes
    #[command(after_help = "Examples:
  howdah -n hadoop cluster status
  howdah -n hadoop cluster console --as team-a/nightly
  howdah -n hadoop cluster log-level debug demo-namenode-0")]
    Cluster(cluster::Args),
    /// Get tokens for stock Hadoop clients, or run one with them
    #[command(after_help = "Examples:
  howdah login -- hdfs dfs -ls /
  howdah --cluster demo login --as etl --print hdfs")]
    Login(login::Args),
    /// Revoke tokens
    #[command(after_help = "Example:
  howdah --cluster demo logout --user etl")]
    Logout(login::LogoutArgs),
    /// Write the settings that stock Hadoop clients need into a folder
    #[command(after_help = "Example:
  howdah --cluster demo client-config ./conf")]
    ClientConfig(client_config::Args),
    /// Check a manifest and print the objects that it yields, offline
    #[command(after_help = "Example:
  howdah render -f examples/production.yaml")]
    Render(render::Args),
    /// Work out the nodes and the NameNode memory for an amount of data
    #[command(after_help = "Example:
  howdah size 10TB --node-storage 2TB")]
    Size(size::Args),
    /// Print a shell's completion script
    #[command(after_help = "Example:
  howdah completions bash > ~/.local/share/bash-completion/completions/howdah")]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Run one daemon, as a pod or `howdah local` does
    Daemon(daemon::Args),
    /// Run a native job's application master or task, as a NodeManager does
    #[command(hide = true)]
    Task(task::Args),
}

#[tokio::main]
async fn main() -> ExitCode {
    howdah_runtime::abort_on_panic();
    let Cli { target, command } = Cli::parse();
    howdah_runtime::telemetry::logs::init(if matches!(command, Command::Daemon(_)) {
        "info"
    } else {
        "warn"
    });
    raise_open_file_limit();
    run(target, command).await.unwrap_or_else(|error| {
        remark!("howdah: {error:#}");
        ExitCode::FAILURE
    })
}

async fn run(mut target: Target, command: Command) -> anyhow::Result<ExitCode> {
    use Command::*;
    if !matches!(
        command,
        Demo(_) | Local(_) | Render(_) | Size(_) | Completions { .. } | Daemon(_) | Task(_)
    ) {
        target.settle().await?;
    }
    match command {
        Demo(args) => demo::run(args).await,
        Local(args) => local::run(*args).await,
        Dfs(args) => dfs::run(args, &target).await,
        Fsck(args) => fsck::run(args, &target).await,
        Dfsadmin(args) => dfsadmin::run(args, &target).await,
        Balancer(args) => balancer::run(args, &target).await,
        Run(args) => run::run(args, &target).await,
        Job(args) => job::run(args, &target).await,
        Cluster(args) => cluster::run(args, &target).await,
        Login(args) => login::run(args, &target).await,
        Logout(args) => login::log_out(args, &target).await,
        ClientConfig(args) => client_config::run(args, &target).await,
        Render(args) => render::run(args).await,
        Size(args) => size::run(args),
        Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "howdah", &mut script);
            output::unless_closed(io::stdout().write_all(&script))?;
            Ok(ExitCode::SUCCESS)
        }
        Daemon(args) => daemon::run(args).await,
        Task(args) => task::run(args).await,
    }
}

/// Every connection and open block takes a descriptor, and the usual soft limit is 1,024.
fn raise_open_file_limit() {
    // Some programs that jobs run close every possible descriptor, so no higher than this.
    const ENOUGH: u64 = 1 << 17;
    let limit = getrlimit(Resource::Nofile);
    let wanted = limit.maximum.map_or(ENOUGH, |maximum| maximum.min(ENOUGH));
    if limit.current.is_some_and(|current| current < wanted)
        && let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), ..limit })
    {
        tracing::warn!(%error, "cannot raise the limit on open files");
    }
}
