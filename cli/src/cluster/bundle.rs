//! A support bundle. It never reads a Secret, a ConfigMap or a job, and blanks the free text in
//! specs, where people put passwords.

use std::{
    fs::File,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use flate2::{Compression, write::GzEncoder};
use futures::{StreamExt, stream};
use howdah_api::{HadoopCluster, HadoopTaskGroup};
use howdah_client::{Config, http::Http};
use howdah_operator::objects::{names::INSTANCE, settings::http_port};
use howdah_runtime::{Role, VERSION, clock, remark};
use howdah_wire::net;
use k8s_openapi::api::{
    apps::v1::{DaemonSet, StatefulSet},
    core::v1::{Event, PersistentVolumeClaim, Pod},
};
use kube::{
    Api, ResourceExt,
    api::{ListParams, LogParams},
};
use serde::Serialize;
use serde_json::{Value, json};
use tempfile::NamedTempFile;
use tokio::io::AsyncReadExt;

use super::{daemons, status};
use crate::{Target, output::say, target::Tunnel};

const AT_ONCE: usize = 8;
const LOG_LINES: i64 = 10_000;
const BLANKED: [&str; 5] = ["value", "command", "args", "clientConfig", "httpHeaders"];
const DROPPED: [&str; 2] = ["managedFields", "kubectl.kubernetes.io/last-applied-configuration"];

struct Bundle(tar::Builder<GzEncoder<File>>);

pub async fn save(target: &Target, cluster: &HadoopCluster, path: Option<PathBuf>) -> Result<()> {
    let name = cluster.name_any();
    let path = std::path::absolute(path.unwrap_or(format!("{name}-support.tar.gz").into()))?;
    let draft = NamedTempFile::new_in(path.parent().unwrap_or(Path::new("/")));
    let draft = draft.with_context(|| format!("cannot write {}", path.display()))?;
    let mut bundle =
        Bundle(tar::Builder::new(GzEncoder::new(draft.reopen()?, Compression::fast())));

    let pods = daemons::pods(target, cluster).await?;
    let summary = format!("howdah {VERSION}\n\n{}", status::describe(cluster, &pods));
    bundle.add("status.txt", Ok(summary))?;
    bundle.add_objects("cluster", Ok(cluster))?;
    bundle.add_objects("pods", Ok(&pods))?;
    let (all, ours) =
        (ListParams::default(), ListParams::default().labels(&format!("{INSTANCE}={name}")));
    bundle.add_objects("statefulsets", target.api::<StatefulSet>().await?.list(&ours).await)?;
    bundle.add_objects("daemonsets", target.api::<DaemonSet>().await?.list(&ours).await)?;
    bundle.add_objects("claims", target.api::<PersistentVolumeClaim>().await?.list(&ours).await)?;
    bundle.add_objects("task-groups", target.api::<HadoopTaskGroup>().await?.list(&all).await)?;
    // A job's events quote its output.
    let events = all.fields("involvedObject.kind!=HadoopJob");
    bundle.add_objects("events", target.api::<Event>().await?.list(&events).await)?;

    let api = &target.api::<Pod>().await?;
    let tunnel = Tunnel { pods: api.clone(), cluster: name };
    net::dial_through(move |address| tunnel.clone().open(address));
    let containers = pods.iter().flat_map(|pod| daemons::roles(pod).map(move |role| (pod, role)));
    let mut reads =
        stream::iter(containers).map(|(pod, role)| files_of(api, pod, role)).buffered(AT_ONCE);
    while let Some(files) = reads.next().await {
        files.into_iter().try_for_each(|(name, text)| bundle.add(&name, text))?;
    }
    bundle.0.into_inner()?.finish()?;
    draft.persist(&path)?;
    say(path.display())?;
    remark!("It holds no keys or tokens. Its logs do name users and paths.");
    Ok(())
}

async fn files_of(api: &Api<Pod>, pod: &Pod, role: Role) -> Vec<(String, Result<String>)> {
    let name = pod.name_any();
    let log = async |previous| {
        let (container, tail_lines) = (Some(role.to_string()), Some(LOG_LINES));
        api.logs(&name, &LogParams { container, tail_lines, previous, ..LogParams::default() })
            .await
    };
    let metrics = async {
        let host =
            pod.status.as_ref().and_then(|it| it.pod_ip.as_ref()).context("it has no address")?;
        let (address, mut page) = (net::address(host, http_port(role)), String::new());
        let http = Http::new(&Config::default())?;
        http.get(role, &address, "/metrics", None).await?.read_to_string(&mut page).await?;
        Ok(page)
    };
    let mut files = vec![
        (format!("{name}/{role}.log"), log(false).await.map_err(Into::into)),
        (format!("{name}/{role}.metrics"), metrics.await),
    ];
    files
        .extend(log(true).await.ok().map(|text| (format!("{name}/{role}.previous.log"), Ok(text))));
    files
}

impl Bundle {
    /// What cannot be read is noted, since bundles are made when things are broken.
    fn add(&mut self, name: &str, text: Result<String>) -> Result<()> {
        let text = text.unwrap_or_else(|error| format!("cannot be read: {error:#}\n"));
        let mut header = tar::Header::new_gnu();
        header.set_size(text.len() as u64);
        header.set_mode(0o644);
        header.set_mtime(clock::now_ms() / 1000);
        Ok(self.0.append_data(&mut header, format!("support/{name}"), text.as_bytes())?)
    }

    fn add_objects(&mut self, name: &str, objects: kube::Result<impl Serialize>) -> Result<()> {
        let text = objects.map(|objects| format!("{:#}\n", blanked(json!(objects))));
        self.add(&format!("{name}.json"), text.map_err(Into::into))
    }
}

fn blanked(value: Value) -> Value {
    let field = |(name, value): (String, Value)| match &*name {
        it if DROPPED.contains(&it) => None,
        it if BLANKED.contains(&it) => Some((name, "(left out)".into())),
        _ => Some((name, blanked(value))),
    };
    match value {
        Value::Object(fields) => Value::Object(fields.into_iter().filter_map(field).collect()),
        Value::Array(items) => items.into_iter().map(blanked).collect(),
        other => other,
    }
}
