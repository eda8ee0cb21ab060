//! Tasks and blocking work, which belong to the process that starts them.

use std::{io, panic, thread};

use tokio::{runtime::Builder, task::JoinHandle};
#[cfg(feature = "simulation")]
use tokio_util::either::Either;

#[cfg(feature = "simulation")]
use crate::simulation::{self, Process};

pub fn spawn<F>(future: F) -> JoinHandle<F::Output>
where
    F: Future<Output: Send> + Send + 'static,
{
    tokio::spawn(inherit(future))
}

/// Marks a future as this process's, for a `JoinSet` or a `TaskTracker` to spawn.
pub fn inherit<F>(future: F) -> impl Future<Output = F::Output> + use<F>
where
    F: Future + Send + 'static,
{
    #[cfg(feature = "simulation")]
    let future = match process() {
        Some(process) => Either::Left(process.adopt(future)),
        None => Either::Right(future),
    };
    future
}

/// Runs `work` on a thread that may block. It starts at once, and runs to its end even if the
/// caller is cancelled.
pub fn blocking<T, W>(work: W) -> impl Future<Output = T> + Send + use<T, W>
where
    T: Send + 'static,
    W: FnOnce() -> T + Send + 'static,
{
    #[cfg(feature = "simulation")]
    let task = match process() {
        Some(process) => process.blocking(work),
        None => tokio::task::spawn_blocking(work),
    };
    #[cfg(not(feature = "simulation"))]
    let task = tokio::task::spawn_blocking(work);
    async move {
        match task.await {
            Ok(result) => result,
            Err(error) if error.is_panic() => panic::resume_unwind(error.into_panic()),
            // The process is ending.
            Err(_) => std::future::pending().await,
        }
    }
}

/// Runs `work` on this thread, whose other tasks move to another.
pub fn block_in_place<T>(work: impl FnOnce() -> T) -> T {
    #[cfg(feature = "simulation")]
    if simulation::is_running() {
        return work();
    }
    tokio::task::block_in_place(work)
}

/// Runs `future` on a thread and a runtime of its own, so that no other work can delay it.
pub fn spawn_dedicated(
    name: &str,
    future: impl Future<Output = ()> + Send + 'static,
) -> io::Result<()> {
    #[cfg(feature = "simulation")]
    if let Some(process) = process() {
        process.spawn(future);
        return Ok(());
    }
    let run = move || match Builder::new_current_thread().enable_all().build() {
        Ok(runtime) => runtime.block_on(future),
        Err(error) => tracing::error!(%error, "cannot start a runtime"),
    };
    thread::Builder::new().name(name.into()).spawn(run).map(drop)
}

#[cfg(feature = "simulation")]
fn process() -> Option<Process> {
    simulation::is_running().then(Process::expect_current)
}
