//! Tasks for contributors: `cargo xtask TASK`.

mod bench;
mod compat;
mod fuzz;
mod images;
mod kind;
mod previous;
mod sabotage;
mod simulate;

use anyhow::Result;
use clap::Parser;
use xshell::{Shell, cmd};

/// Tasks for contributors.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Make a kind cluster with the operator, and a cluster demo in the namespace hadoop
    Up(kind::Up),
    /// Run the tests of e2e/kind on a kind cluster of their own
    E2e(kind::E2e),
    /// Run Apache's clients and suites, in e2e/compat, against a local cluster
    Compat(compat::Compat),
    /// Measure Howdah and Apache Hadoop side by side
    Bench(bench::Bench),
    /// Fuzz the parsers of RPC calls, block packets and NameNode images
    Fuzz(fuzz::Fuzz),
    /// Run the simulations on many seeds, and the whole model check
    Simulate(simulate::Simulate),
    /// Write crds/ and the manual's references from the source
    Crds,
}

fn main() -> Result<()> {
    let task = Task::parse();
    let sh = Shell::new()?;
    sh.change_dir(std::path::Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name(""));
    match task {
        Task::Up(options) => kind::up(&sh, options),
        Task::E2e(options) => kind::e2e(&sh, options),
        Task::Compat(options) => compat::run(&sh, options),
        Task::Bench(options) => bench::run(&sh, options),
        Task::Fuzz(options) => fuzz::run(&sh, options),
        Task::Simulate(options) => simulate::run(&sh, options),
        Task::Crds => Ok(cmd!(sh, "cargo test --workspace --bins --test crds the_generated_files")
            .env("HOWDAH_GENERATE", "1")
            .run()?),
    }
}
