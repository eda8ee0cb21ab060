//! Builds the two images, from this machine's builds where they would run in them.

use std::{
    collections::HashMap,
    fs::File,
    path::{Path, PathBuf},
};

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::compat;

const VERSION: &str = env!("CARGO_PKG_VERSION");
/// That of the images' base.
const NEWEST_GLIBC: u32 = 36;

/// Which `howdah` to run.
#[derive(clap::Args)]
pub struct Binary {
    /// Use this binary, and build none
    #[arg(long, value_name = "FILE")]
    binary: Option<PathBuf>,
    /// Build the binary as a release does, with the profile `dist`
    #[arg(long, conflicts_with = "binary")]
    release: bool,
    /// Build it with Kerberos, which takes the headers of GSSAPI, and libclang
    #[arg(long, conflicts_with = "binary")]
    pub kerberos: bool,
}

impl Binary {
    pub fn get(&self, sh: &Shell) -> Result<PathBuf> {
        if let Some(binary) = &self.binary {
            return Ok(std::path::absolute(binary)?);
        }
        let features = self.kerberos.then_some("--features=howdah/kerberos");
        match self.release {
            true => cmd!(sh, "cargo build --profile dist {features...}").run()?,
            // The very binary of `cargo test --workspace`. `cargo build` has other features.
            false => {
                cmd!(sh, "cargo test --workspace --no-run --test render {features...}").run()?
            }
        }
        Ok(target_dir(sh).join(if self.release { "dist" } else { "debug" }).join("howdah"))
    }
}

pub fn target_dir(sh: &Shell) -> PathBuf {
    sh.current_dir().join(sh.var_os("CARGO_TARGET_DIR").unwrap_or("target".into()))
}

/// Returns the images' names.
pub fn build(sh: &Shell, binary: &Path) -> Result<[String; 2]> {
    build_from(sh, &sh.current_dir(), binary, VERSION)
}

pub fn build_from(sh: &Shell, source: &Path, binary: &Path, version: &str) -> Result<[String; 2]> {
    let mut contexts = vec![];
    if runs_in_the_images(sh) {
        let folder = sh.create_dir(target_dir(sh).join("image"))?;
        cmd!(sh, "strip -o {folder}/howdah {binary}").run()?;
        contexts.push(format!("--build-context=binary={}", folder.display()));
    }
    if compat::client_is_current(sh)? || cmd!(sh, "mvn --version").quiet().read().is_ok() {
        compat::assemble_client(sh)?;
        contexts.push("--build-context=hadoop=e2e/compat/target".into());
    }
    let contexts = &contexts;
    let [daemons, java] = ["howdah", "howdah-java"].map(|name| {
        let tag = format!("{name}:{version}");
        let build =
            cmd!(sh, "docker build --quiet --network=host --file {source}/images/Dockerfile");
        build.args(contexts).args(["--target", name, "--tag", &tag]).arg(source).run().map(|()| tag)
    });
    Ok([daemons?, java?])
}

/// Gives a kind cluster's nodes the images. Layers that they all have are not sent again.
pub fn load(sh: &Shell, cluster: &str, nodes: &[&str], images: &[String]) -> Result<()> {
    let mut holders = HashMap::<String, usize>::new();
    for node in nodes {
        let list = cmd!(sh, "docker exec {node} ctr --namespace k8s.io content list --quiet");
        for digest in list.quiet().read()?.lines() {
            *holders.entry(format!("blobs/{}", digest.replace(':', "/"))).or_default() += 1;
        }
    }
    let folder = sh.create_temp_dir()?;
    let [whole, lacking] = ["whole.tar", "lacking.tar"].map(|name| folder.path().join(name));
    // In one archive, the layers that the images share are copied once.
    cmd!(sh, "docker save --output {whole} {images...}").run()?;
    let mut archive = tar::Builder::new(File::create(&lacking)?);
    for entry in tar::Archive::new(File::open(whole)?).entries_with_seek()? {
        let entry = entry?;
        let path = entry.path()?.into_owned();
        if holders.get(&*path.to_string_lossy()) != Some(&nodes.len()) {
            archive.append_data(&mut entry.header().clone(), path, entry)?;
        }
    }
    archive.finish()?;
    let nodes = nodes.join(",");
    Ok(cmd!(sh, "kind load image-archive --name {cluster} --nodes {nodes} {lacking}").run()?)
}

fn runs_in_the_images(sh: &Shell) -> bool {
    let version = cmd!(sh, "getconf GNU_LIBC_VERSION").quiet().ignore_stderr().read();
    let minor = version.ok().and_then(|text| text.strip_prefix("glibc 2.")?.parse::<u32>().ok());
    minor.is_some_and(|minor| minor <= NEWEST_GLIBC)
}
