//! The long runs of the simulations and the model check, and proof that they can fail.

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use crate::images::target_dir;

/// What is taken out, from which file, and what stands in its place.
const SABOTAGE: [(&str, &str, &str, &str); 6] = [
    (
        "the block fsync",
        "daemons/datanode/src/store/file.rs",
        "disk::sync_file(&self.file, &self.path)",
        "Ok(())",
    ),
    (
        "the journal fsync",
        "daemons/journal/src/node/segments.rs",
        "disk::sync_file(file, &self.path_of(segment))",
        "Ok(())",
    ),
    (
        "the epoch check",
        "daemons/journal/src/protocol/replica.rs",
        "if epoch < state.promised {",
        "if false {",
    ),
    (
        "the JournalNode's lease check",
        "daemons/journal/src/protocol/replica.rs",
        " || now < state.lease_end",
        "",
    ),
    (
        "the end of the writer's lease",
        "daemons/journal/src/protocol/proposer.rs",
        "asked_at + RELIED_LEASE",
        "asked_at + RELIED_LEASE * 1000",
    ),
    (
        "the writer's doing without the grace",
        "daemons/journal/src/protocol/mod.rs",
        "despite_drift(LEASE.saturating_sub(GRACE))",
        "despite_drift(LEASE)",
    ),
];

#[derive(clap::Args)]
pub struct Simulate {
    #[arg(long, value_name = "FIRST..END", default_value = "0..10000")]
    seeds: String,
    /// Take out each of the safeguards in turn, and require the quick checks to fail
    #[arg(long)]
    sabotage: bool,
}

pub fn run(sh: &Shell, Simulate { seeds, sabotage }: Simulate) -> Result<()> {
    if !sabotage {
        sh.set_var("HOWDAH_SEEDS", seeds);
        let packages = ["-p", "howdah-journal", "-p", "howdah-e2e-simulation"];
        return Ok(cmd!(sh, "cargo test --release {packages...} --lib -- --include-ignored").run()?);
    }
    // A copy with a build folder of its own, so that nothing broken is ever taken for the real thing.
    let copy = target_dir(sh).join("sabotage");
    for file in cmd!(sh, "git ls-files").quiet().read()?.lines() {
        let (bytes, twin) = (sh.read_binary_file(file)?, copy.join(file));
        if sh.read_binary_file(&twin).ok().as_ref() != Some(&bytes) {
            sh.write_file(twin, bytes)?;
        }
    }
    sh.change_dir(&copy);
    sh.set_var("CARGO_TARGET_DIR", copy.join("target"));
    let checks =
        || cmd!(sh, "cargo test -p howdah-journal -p howdah-e2e-simulation --lib --no-fail-fast");
    checks().run()?;
    for (what, file, guard, nothing) in SABOTAGE {
        let source = sh.read_file(file)?;
        ensure!(source.matches(guard).count() == 1, "{file} no longer has {guard:?} once");
        sh.write_file(file, source.replace(guard, nothing))?;
        let report = checks().quiet().ignore_status().ignore_stderr().read();
        sh.write_file(file, source)?;
        let report = report?;
        let failed = report
            .lines()
            .filter_map(|line| line.strip_suffix(" ... FAILED")?.strip_prefix("test "));
        let failed: Vec<_> = failed.collect();
        ensure!(!failed.is_empty(), "no check failed without {what}");
        println!("Without {what}, these fail: {}", failed.join(", "));
    }
    Ok(())
}
