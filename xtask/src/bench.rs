//! Builds what e2e/bench needs, and runs it. It needs a JDK 17, Maven, Python 3 and curl.

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::{compat, images::target_dir};

#[derive(clap::Args)]
#[command(disable_help_flag = true)]
pub struct Bench {
    /// The benchmark's own options, which `--help` lists
    #[arg(allow_hyphen_values = true)]
    options: Vec<String>,
}

pub fn run(sh: &Shell, Bench { options }: Bench) -> Result<()> {
    cmd!(sh, "cargo build --profile dist -p howdah -p howdah-e2e-bench").run()?;
    if !options.iter().any(|option| option == "--help" || option == "-h") {
        compat::prepare(sh)?;
    }
    let built = target_dir(sh).join("dist");
    sh.set_var("HOWDAH_BINARY", built.join("howdah"));
    Ok(cmd!(sh, "{built}/howdah-e2e-bench {options...}").run()?)
}
