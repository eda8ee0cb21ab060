//! Follows a submitted job to its end, showing its progress on stderr.

use std::{
    io::{IsTerminal, stderr},
    time::Duration,
};

use howdah_client::yarn::{ResourceManager, Store};
use howdah_runtime::{remark, remark_inline};
use howdah_wire::yarn::{
    ApplicationId,
    proto::{
        ApplicationReportProto, FinalApplicationStatusProto as FinalStatus,
        KillApplicationRequestProto, application_client_protocol::FORCE_KILL_APPLICATION,
    },
};
use tokio::time::Instant;

use crate::{
    JobStatus, Result,
    counters::FRAMEWORK,
    submit::{Submitted, clean_up},
};

/// Kills an application, and if it is a native job, deletes its working folders.
pub async fn kill(
    manager: &ResourceManager,
    store: &Store,
    id: ApplicationId,
) -> std::result::Result<(), howdah_client::Error> {
    let request =
        KillApplicationRequestProto { application_id: id.into(), diagnostics: String::new() };
    manager.call(FORCE_KILL_APPLICATION, &request).await?;
    let status = JobStatus::decode(&manager.watch(id, None).await?.status).unwrap_or_default();
    clean_up(store, id, &status.scratch).await;
    Ok(())
}

/// Returns the job's conclusion. An interrupt kills the job.
pub(crate) async fn follow(job: Submitted) -> Result<Option<String>> {
    let Submitted { id, program, manager, store, scratch } = job;
    let (name, started) = (id.job_name(), Instant::now());
    remark!("Running {name}");
    let mut display = Display { is_terminal: stderr().is_terminal(), ..Display::default() };
    let mut interrupted = std::pin::pin!(tokio::signal::ctrl_c());
    let mut seen = None;
    let (report, status) = loop {
        let update = tokio::select! {
            update = manager.watch(id, seen) => update?,
            _ = &mut interrupted => {
                display.end_line();
                kill(&manager, &store, id).await?;
                clean_up(&store, id, &scratch).await;
                return Err(format!("{name} was killed").into());
            }
        };
        let status = JobStatus::decode(&update.status);
        display.show(&update.report, status.as_ref(), started.elapsed());
        if update.report.finish_time > 0 {
            break (update.report, status.unwrap_or_default());
        }
        seen = Some(update.version);
    };
    display.end_line();
    clean_up(&store, id, &scratch).await;
    match report.final_application_status() {
        FinalStatus::AppSucceeded => {
            remark!(
                "{name} succeeded in {:.2} s\n{}",
                started.elapsed().as_secs_f64(),
                status.counters
            );
            program.job.conclusion(&status.counters)
        }
        FinalStatus::AppKilled => Err(format!("{name} was {}", report.diagnostics).into()),
        _ => Err(format!("{name} failed: {}", report.diagnostics).into()),
    }
}

/// A terminal gets one line, rewritten. A log gets a line for each change.
#[derive(Default)]
struct Display {
    is_terminal: bool,
    line: String,
    failures: Vec<String>,
}

impl Display {
    fn show(
        &mut self,
        report: &ApplicationReportProto,
        status: Option<&JobStatus>,
        elapsed: Duration,
    ) {
        let Some(status) = status else {
            if report.finish_time == 0 && elapsed > Duration::from_secs(1) {
                self.set_line(report.diagnostics.clone());
            }
            return;
        };
        for failure in &status.failures {
            if !self.failures.contains(failure) {
                self.end_line();
                remark!("{failure}");
            }
        }
        self.failures.clone_from(&status.failures);
        let mut line = format!(
            "map {:.0}% reduce {:.0}%",
            status.maps.progress * 100.0,
            status.reduces.progress * 100.0
        );
        if self.is_terminal {
            let tasks = |count: fn(&crate::StageStatus) -> u32| {
                count(&status.maps) + count(&status.reduces)
            };
            line += &format!(
                ", {} of {} tasks done, {} running, {} records read",
                tasks(|stage| stage.done),
                tasks(|stage| stage.total),
                tasks(|stage| stage.running),
                status.counters.get(FRAMEWORK, "Map input records"),
            );
        }
        self.set_line(line);
    }

    fn set_line(&mut self, line: String) {
        if line != self.line && !line.is_empty() {
            if self.is_terminal {
                remark_inline!("\r\x1b[K{line}")
            } else {
                remark!("{line}")
            }
            self.line = line;
        }
    }

    fn end_line(&mut self) {
        if self.is_terminal && !std::mem::take(&mut self.line).is_empty() {
            remark!();
        }
    }
}
