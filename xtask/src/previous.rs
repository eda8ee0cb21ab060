//! Builds the previous release from git, for the suite that upgrades from it.

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::images::{self, target_dir};

const COMMIT: &str = "c601035";
const VERSION: &str = "0.1.0";

/// Returns its images' names, and tells the suite where its source is.
pub fn build(sh: &Shell) -> Result<[String; 2]> {
    let (target, folder) = (target_dir(sh), target_dir(sh).join("previous").join(COMMIT));
    let (source, binary) = (folder.join("source"), folder.join("howdah"));
    if !binary.exists() {
        let archive = cmd!(sh, "git archive {COMMIT}").output()?.stdout;
        sh.create_dir(&source)?;
        cmd!(sh, "tar --extract --directory {source}").stdin(archive).run()?;
        // Its crates have another version, so it shares only the dependencies in the build folder.
        let _there = sh.push_dir(&source);
        let build = cmd!(sh, "cargo test --workspace --no-run --test render");
        build.env("CARGO_TARGET_DIR", &target).run()?;
        sh.copy_file(target.join("debug/howdah"), &binary)?;
    }
    sh.set_var("HOWDAH_PREVIOUS_SOURCE", &source);
    sh.set_var("HOWDAH_PREVIOUS_VERSION", VERSION);
    images::build_from(sh, &source, &binary, VERSION)
}
