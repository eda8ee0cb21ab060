//! The long runs of the simulations and the model check, and proof that they can fail.

use std::path::Path;

use anyhow::{Result, ensure};
use xshell::{Cmd, Shell, cmd};

use crate::{
    images::target_dir,
    sabotage::{self, Finder, SABOTAGE},
};

/// Each safeguard must be missed within these.
const SABOTAGE_SEEDS: &str = "0..1000";
const SEEDS: &str = "0..10000";

#[derive(clap::Args)]
pub struct Simulate {
    /// Run only the simulation of HDFS, on these seeds or this one. For one, HOWDAH_LOG=info shows its logs
    #[arg(long, value_name = "FIRST..END")]
    seeds: Option<String>,
    /// Take out each of the safeguards in turn, and require a check to fail
    #[arg(long, conflicts_with = "seeds")]
    sabotage: bool,
}

pub fn run(sh: &Shell, Simulate { seeds, sabotage }: Simulate) -> Result<()> {
    // The journal's simulation makes many small files.
    if Path::new("/dev/shm").is_dir() {
        sh.set_var("TMPDIR", "/dev/shm");
    }
    if sabotage {
        return take_out_each(sh);
    }
    let source = Path::new(".");
    if let Some(seeds) = seeds {
        return Ok(simulation(sh, source).arg(seeds).run()?);
    }
    let hdfs = simulation(sh, source).arg(SEEDS).run();
    journal_checks(sh, source).arg("--include-ignored").env("HOWDAH_SEEDS", SEEDS).run()?;
    Ok(hdfs?)
}

fn simulation<'a>(sh: &'a Shell, source: &Path) -> Cmd<'a> {
    let manifest = source.join("Cargo.toml");
    cmd!(
        sh,
        "cargo run -q --manifest-path {manifest} --profile simulation -p howdah-e2e-simulation --"
    )
}

/// Naming both packages gives their dependencies the features that they have been built with.
fn journal_checks<'a>(sh: &'a Shell, source: &Path) -> Cmd<'a> {
    let manifest = source.join("Cargo.toml");
    let packages = ["-p", "howdah-journal", "-p", "howdah-e2e-simulation"];
    cmd!(sh, "cargo test --manifest-path {manifest} --profile simulation {packages...} --lib")
        .args(["--", "rig::", "protocol::model::"])
}

fn take_out_each(sh: &Shell) -> Result<()> {
    let source = &target_dir(sh).join("sabotage");
    sabotage::copy_with_switches(sh, source)?;
    // The copy shares the dependencies that are built already.
    sh.set_var("CARGO_TARGET_DIR", target_dir(sh));
    // With no switch on, nothing fails: each failure below is its sabotage's.
    simulation(sh, source).arg(SABOTAGE_SEEDS).run()?;
    journal_checks(sh, source).run()?;
    let mut missed = Vec::new();
    for sabotage in SABOTAGE {
        let checks = match sabotage.finder {
            Finder::Hdfs => simulation(sh, source).args([SABOTAGE_SEEDS, "--first-failure"]),
            Finder::Journal => journal_checks(sh, source),
        };
        let checks = checks.env(sabotage::SWITCH, sabotage.without);
        let report = checks.quiet().ignore_status().ignore_stderr().read()?;
        let failure = report.lines().find(|line| line.contains(" FAILED"));
        println!("Without {}: {}", sabotage.without, failure.unwrap_or("NOTHING FAILED"));
        missed.extend(failure.is_none().then_some(sabotage.without));
    }
    ensure!(missed.is_empty(), "no check failed without {}", missed.join(", or "));
    Ok(())
}
