//! `howdah job`: any YARN application, native or not.

use std::{
    fmt::Write as _,
    io::{self, Write},
    process::ExitCode,
};

use anyhow::Result;
use howdah_client::{
    Config,
    yarn::{
        Job, ResourceManager, Store,
        logs::{self, Log},
    },
};
use howdah_mapreduce::{Counters, JobStatus, StageStatus};
use howdah_runtime::remark;
use howdah_wire::yarn::{ApplicationId, Priority, aggregated_logs};
use serde::Serialize;

use crate::{
    Target,
    output::say,
    output::{Output, table, unless_closed},
};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    verb: Verb,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// List the jobs that run or wait
    List {
        /// Also those that have ended
        #[arg(short, long)]
        all: bool,
        #[command(flatten)]
        output: Output,
    },
    /// Show a job's state, progress and counters
    Status {
        /// job_... or application_...
        job: ApplicationId,
        #[command(flatten)]
        output: Output,
    },
    /// Print the logs of an ended job, or of the containers that a job runs now
    Logs {
        /// job_... or application_...
        job: ApplicationId,
    },
    /// Stop a job
    Kill {
        /// job_... or application_...
        job: ApplicationId,
    },
    /// Move a job up or down its queue
    SetPriority {
        /// job_... or application_...
        job: ApplicationId,
        /// VERY_LOW, LOW, NORMAL, HIGH or VERY_HIGH
        priority: Priority,
    },
}

#[derive(Serialize)]
struct Status {
    #[serde(flatten)]
    job: Job,
    page: String,
    diagnostics: String,
    #[serde(flatten)]
    native: Option<Native>,
}

#[derive(Serialize)]
struct Native {
    maps: StageStatus,
    reduces: StageStatus,
    notes: Vec<String>,
    failures: Vec<String>,
    counters: Counters,
}

pub async fn run(Args { verb }: Args, target: &Target) -> Result<ExitCode> {
    let config = Config::load(&target.conf_dir().await?)?;
    let identity = crate::login::identity(target, &config).await?;
    let (manager, store) =
        (ResourceManager::new(&config, &identity)?, Store::new(&config, &identity)?);
    match verb {
        Verb::List { all, output } => output.print(&manager.jobs(all).await?, |jobs| {
            table([COLUMNS.map(String::from)].into_iter().chain(jobs.iter().rev().map(row)))
        })?,
        Verb::Status { job, output } => output.print(&status(&manager, job).await?, describe)?,
        Verb::Logs { job } => print_logs(&manager, &store, job).await?,
        Verb::Kill { job } => {
            manager.require_unfinished(job).await?;
            howdah_mapreduce::kill(&manager, &store, job).await?;
            say(format_args!("Killed {}", job.job_name()))?;
        }
        Verb::SetPriority { job, priority } => {
            manager.set_priority(job, priority).await?;
            say(format_args!("{} has the priority {}", job.job_name(), priority.as_str()))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

const COLUMNS: [&str; 9] =
    ["JOB", "NAME", "TYPE", "USER", "QUEUE", "PRIORITY", "STATE", "PROGRESS", "TIME"];

fn row(job: &Job) -> [String; COLUMNS.len()] {
    let progress = format!("{}%", job.progress_percent);
    let time = format!("{:#}", jiff::SignedDuration::from_secs(job.elapsed_ms / 1000));
    [
        &*job.id,
        &job.name,
        &job.kind,
        &job.user,
        &job.queue,
        job.priority,
        job.state,
        &progress,
        &time,
    ]
    .map(|cell| cell.replace(char::is_control, " "))
}

async fn status(manager: &ResourceManager, id: ApplicationId) -> Result<Status> {
    let update = manager.watch(id, None).await?;
    let native = JobStatus::decode(&update.status).map(|status| {
        let JobStatus { maps, reduces, notes, failures, counters, .. } = status;
        Native { maps, reduces, notes, failures, counters }
    });
    let (job, report) = (Job::from(&update.report), update.report);
    Ok(Status { job, page: report.tracking_url, diagnostics: report.diagnostics, native })
}

fn describe(Status { job, page, diagnostics, native }: &Status) -> String {
    let mut text = String::new();
    let mut fact =
        |title: &str, value: &str| _ = writeln!(text, "{:10}{value}", format!("{title}:"));
    for (column, cell) in COLUMNS.iter().zip(row(job)) {
        fact(&format!("{}{}", &column[..1], column[1..].to_lowercase()), &cell);
    }
    let Some(Native { maps, reduces, notes, failures, counters }) = native else {
        fact("Page", page);
        return text + diagnostics;
    };
    for (title, StageStatus { total, running, done, .. }) in [("Maps", maps), ("Reduces", reduces)]
    {
        fact(title, &format!("{done} of {total} done, {running} running"));
    }
    let lines: String = notes.iter().chain(failures).map(|line| format!("{line}\n")).collect();
    format!("{text}{lines}{counters}\n{diagnostics}")
}

async fn print_logs(manager: &ResourceManager, store: &Store, id: ApplicationId) -> Result<()> {
    let mut found = false;
    let print = |Log { container, node, name, len, contents }: Log| {
        found = true;
        let (before, after) = aggregated_logs::frame(container, node, name, len);
        let mut out = io::stdout().lock();
        out.write_all(before.as_bytes())?;
        io::copy(contents, &mut out)?;
        out.write_all(after.as_bytes())
    };
    unless_closed(logs::read(manager, store, id, u64::MAX, print).await)?;
    if !found {
        let name = id.job_name();
        remark!("{name} has no logs: its containers wrote nothing, or the logs were deleted");
    }
    Ok(())
}
