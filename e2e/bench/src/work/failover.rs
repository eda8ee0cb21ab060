//! The longest call that a stock client sees when the active NameNode is killed.

use anyhow::Result;

use crate::{
    Plan,
    sheet::{Sheet, row},
    systems::{Dialogue, System},
};

pub async fn measure(plan: &Plan, sheet: &mut Sheet, system: &mut impl System) -> Result<()> {
    let mut caller = system.client().java("dev.howdah.compat.Pauses");
    // It logs each retry.
    caller.stderr(std::fs::File::create(system.client().dir.join("pauses.log"))?);
    let mut caller = Dialogue::start(caller)?;
    for _ in plan.rounds() {
        caller.ask("")?;
        system.kill_active().await?;
        sheet.record(row("Pause when the NameNode is killed", "ms").times(5.0), caller.ask("")?);
        system.revive().await?;
    }
    Ok(())
}
