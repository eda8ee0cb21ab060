//! From an empty folder to the first job's result.

use std::time::Instant;

use anyhow::Result;

use super::{MIB, inputs::Text, jobs};
use crate::{
    Plan,
    sheet::{Sheet, Side, Target, row},
    systems::System,
};

/// Returns the last cluster that it started.
pub async fn measure<S: System>(plan: &Plan, sheet: &mut Sheet, is_wanted: bool) -> Result<S> {
    if !is_wanted {
        return S::start(&plan.dir).await;
    }
    let mut last = None;
    for _ in plan.rounds() {
        drop(last.take());
        let start = Instant::now();
        let system = S::start(&plan.dir).await?;
        let text = Text::store(system.client(), "/first", jobs::SMALL_BYTES).await?;
        let engine =
            if S::SIDE == Side::Howdah { jobs::Engine::Native } else { jobs::Engine::Stock };
        jobs::count_words(system.client(), engine, "", &text).await?;
        let first_job = row("Cold start to the first wordcount's result", "s").times(10.0);
        sheet.record(first_job, start.elapsed().as_secs_f64());
        let memory =
            row("Memory of the whole cluster after that", "MiB").target(Target::AtMost(200.0));
        sheet.record(memory, system.all_processes()?.memory_bytes()? as f64 / MIB);
        last = Some(system);
    }
    Ok(last.expect("there is a first round"))
}
