//! Runs Apache's clients and suites against Howdah. It needs a JDK 17, Maven and Python 3.

use std::path::{Path, PathBuf};

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::images::Binary;

/// Its age is that of the client that Maven last assembled.
const ASSEMBLED: &str = "target/client-assembled";

#[derive(clap::Args)]
pub struct Compat {
    #[command(flatten)]
    binary: Binary,
    /// Run only this file of e2e/compat/tests
    #[arg(long = "suite", value_name = "NAME")]
    suites: Vec<String>,
    /// Also run the long tests: Spark, Kerberos, faults, huge files, Chromium and Prometheus
    #[arg(long)]
    long: bool,
    /// Run only the tests whose names hold one of these
    filters: Vec<String>,
}

pub fn run(sh: &Shell, Compat { mut binary, mut suites, long, filters }: Compat) -> Result<()> {
    binary.kerberos |= long;
    sh.set_var("HOWDAH_BINARY", binary.get(sh)?);
    prepare(sh)?;
    if suites.is_empty() {
        let tests = sh.read_dir("e2e/compat/tests")?.into_iter();
        let tests = tests.filter(|path| has_extension(path, "rs") || path.join("main.rs").exists());
        suites.extend(tests.filter_map(|path| Some(path.file_stem()?.to_str()?.to_owned())));
    }
    let suites = suites.iter().map(|suite| format!("--test={suite}"));
    let long = long.then_some("--include-ignored");
    // With the whole workspace's features, nothing that `cargo test` built is built again.
    let cargo = cmd!(
        sh,
        "cargo test --workspace --features howdah-e2e-compat/java --no-fail-fast {suites...}"
    );
    Ok(cargo.args(["--", "--test-threads=1", "--nocapture"]).args(long).args(filters).run()?)
}

pub fn prepare(sh: &Shell) -> Result<()> {
    let _here = sh.push_dir("e2e/compat");
    // Afresh, as a jar of an earlier version would stay on the class path.
    for built in ["hadoop", "apache", "classes", "suites"] {
        sh.remove_path(Path::new("target").join(built))?;
    }
    cmd!(sh, "mvn --batch-mode --quiet package").run()?;
    sh.write_file(ASSEMBLED, "")?;
    // The suites' stand-ins for Apache's classes must not be seen by anything else.
    for (sources, classes) in [
        ("java", "target/classes"),
        ("../bench/java", "target/classes"),
        ("suites", "target/suites"),
    ] {
        let files = files(sh, sources.as_ref())?;
        let files = files.into_iter().filter(|path| has_extension(path, "java"));
        let javac =
            cmd!(sh, "javac -Xlint:all,-path,-classfile -Werror -proc:none -encoding UTF-8");
        javac.args(["-cp", "target/apache/*", "-d", classes]).args(files).quiet().run()?;
    }
    Ok(())
}

/// Makes e2e/compat/target/hadoop, a `HADOOP_HOME` with Apache's clients.
pub fn assemble_client(sh: &Shell) -> Result<()> {
    if !client_is_current(sh)? {
        let _here = sh.push_dir("e2e/compat");
        cmd!(sh, "mvn --batch-mode --quiet --projects client package").run()?;
        sh.write_file(ASSEMBLED, "")?;
    }
    Ok(())
}

pub fn client_is_current(sh: &Shell) -> Result<bool> {
    let here = sh.current_dir().join("e2e/compat");
    let changed = |path: &Path| path.metadata().and_then(|it| it.modified()).ok();
    let mut sources = files(sh, &here.join("client"))?.into_iter().chain([here.join("pom.xml")]);
    let assembled = changed(&here.join(ASSEMBLED));
    Ok(here.join("target/hadoop").exists() && sources.all(|path| changed(&path) < assembled))
}

fn files(sh: &Shell, dir: &Path) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for path in sh.read_dir(dir)? {
        match path.is_dir() {
            true => found.extend(files(sh, &path)?),
            false => found.push(path),
        }
    }
    Ok(found)
}

fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|found| found == extension)
}
