//! `howdah client-config DIR`.

use std::{path::PathBuf, process::ExitCode};

use anyhow::Result;
use howdah_runtime::remark;

use crate::Target;

#[derive(clap::Args)]
pub struct Args {
    /// The folder to use as HADOOP_CONF_DIR. Files of the same names in it are replaced
    dir: PathBuf,
}

pub async fn run(Args { dir }: Args, target: &Target) -> Result<ExitCode> {
    let files = target.write_client_config(&dir).await?;
    remark!("Wrote {} in {}.", files.join(", "), dir.display());
    remark!(
        "Their addresses work wherever the Kubernetes cluster's Services and pods can be reached."
    );
    Ok(ExitCode::SUCCESS)
}
