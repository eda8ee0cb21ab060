//! `up` and `e2e`: Howdah on a kind cluster.

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::{
    images::{self, Binary},
    previous,
};

const UP_CLUSTER: &str = "howdah";
const E2E_CLUSTER: &str = "howdah-e2e";

#[derive(clap::Args)]
pub struct Up {
    #[command(flatten)]
    binary: Binary,
}

#[derive(clap::Args)]
pub struct E2e {
    #[command(flatten)]
    binary: Binary,
    /// The suites to run, in place of install and one-node
    #[arg(long = "suite", value_enum, value_delimiter = ',', default_value = "install,one-node")]
    suites: Vec<Suite>,
    /// Leave the last kind cluster running, for a look or for the next run
    #[arg(long)]
    keep: bool,
    /// Runs only the tests whose names contain one of these
    filters: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
enum Suite {
    /// From `kubectl apply` to a finished job, failover, and refused manifests
    Install,
    /// Scaling, drains, rolling changes, task groups and deletion, under a live writer
    Operations,
    /// From the previous release to this one and back, under a live writer
    Upgrade,
    /// Zones, nodes, volumes and the API server fail under a live writer
    Faults,
    /// Stock MapReduce and Spark programs, and where maps run
    Yarn,
    /// How fast a cluster starts, and its silence at rest
    Load,
    /// The operator's speed and memory with 100 clusters and 1,000 Nodes
    Crowd,
    /// A cluster on a single node
    OneNode,
    /// The commands of the README and the quick start, and the examples
    Manual,
}

impl Suite {
    /// Its test target in e2e/kind, and the nodes that it needs.
    fn parts(self) -> (&'static str, Nodes) {
        match self {
            Self::Install => ("install", Nodes::FiveWorkers),
            Self::Operations => ("operations", Nodes::FiveWorkers),
            Self::Upgrade => ("upgrade", Nodes::FiveWorkers),
            Self::Faults => ("outages", Nodes::FiveWorkers),
            Self::Yarn => ("programs", Nodes::FiveWorkers),
            Self::Load => ("load", Nodes::FiveWorkers),
            Self::Crowd => ("crowd", Nodes::FiveWorkers),
            Self::OneNode => ("one_node", Nodes::One),
            Self::Manual => ("manual", Nodes::None),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Nodes {
    FiveWorkers,
    One,
    /// The suite makes its own cluster.
    None,
}

pub fn up(sh: &Shell, Up { binary }: Up) -> Result<()> {
    let images = images::build(sh, &binary.get(sh)?)?;
    provide(sh, UP_CLUSTER, Nodes::FiveWorkers, &images)?;
    cmd!(sh, "kubectl apply --filename examples/namespace.yaml").run()?;
    cmd!(sh, "kubectl apply --namespace hadoop --filename examples/cluster.yaml").run()?;
    cmd!(sh, "kubectl wait --namespace hadoop --for=condition=Ready --timeout=5m hadoop/demo")
        .run()?;
    eprintln!(
        "\nThe cluster demo is ready in the namespace hadoop. Try:\n\n  \
         kubectl apply -n hadoop -f examples/wordcount.yaml\n  \
         cargo run -- -n hadoop cluster status\n\n\
         `kind delete cluster --name {UP_CLUSTER}` removes it all."
    );
    Ok(())
}

pub fn e2e(sh: &Shell, E2e { binary, mut suites, keep, filters }: E2e) -> Result<()> {
    // First, as it leaves its own binary in the build folder.
    let previous = suites.contains(&Suite::Upgrade).then(|| previous::build(sh)).transpose()?;
    let binary = binary.get(sh)?;
    let images: Vec<_> =
        images::build(sh, &binary)?.into_iter().chain(previous.into_iter().flatten()).collect();
    // The tests drain nodes and delete namespaces, so they must never see the user's own clusters.
    sh.set_var("KUBECONFIG", images::target_dir(sh).join("e2e-kubeconfig"));
    sh.set_var("HOWDAH_BINARY", binary);
    suites.sort();
    let (mut provided, filters) = (None, &filters);
    let outcome = suites.into_iter().try_for_each(|suite| {
        let (test, nodes) = suite.parts();
        if provided.replace(nodes) != Some(nodes) {
            provide(sh, E2E_CLUSTER, nodes, &images)?;
        }
        // With the whole workspace's features, nothing that `cargo test` built is built again.
        let cargo =
            cmd!(sh, "cargo test --workspace --features howdah-e2e-kind/kind --test {test}");
        Ok(cargo.args(["--", "--test-threads=1", "--nocapture"]).args(filters).run()?)
    });
    if !keep {
        cmd!(sh, "kind delete cluster --name {E2E_CLUSTER}").run()?;
    }
    outcome
}

/// A kind cluster with the images and the operator. One of the right size that exists is used.
fn provide(sh: &Shell, name: &str, nodes: Nodes, images: &[String]) -> Result<()> {
    let (config, count) = match nodes {
        Nodes::FiveWorkers => ("e2e/kind/five-workers.yaml", 6),
        Nodes::One => ("e2e/kind/one-node.yaml", 1),
        Nodes::None => return Ok(cmd!(sh, "kind delete cluster --quiet --name {name}").run()?),
    };
    let list = || cmd!(sh, "kind get nodes --name {name}").quiet().ignore_stderr().read();
    let existed = list()?.lines().count() == count;
    if existed {
        cmd!(sh, "kind export kubeconfig --name {name}").run()?;
    } else {
        let image = sh.var("KIND_NODE_IMAGE").ok().map(|image| format!("--image={image}"));
        cmd!(sh, "kind delete cluster --quiet --name {name}").run()?;
        cmd!(sh, "kind create cluster --name {name} --config {config} {image...}").run()?;
    }
    let list = list()?;
    let workers: Vec<_> =
        list.lines().filter(|node| count == 1 || !node.ends_with("control-plane")).collect();
    images::load(sh, name, &workers, images)?;
    cmd!(sh, "kubectl wait --for=condition=Ready --timeout=5m nodes --all").run()?;
    let helm = cmd!(sh, "helm upgrade --install howdah charts/howdah-operator --hide-notes");
    helm.args(["--namespace=howdah", "--create-namespace", "--wait", "--timeout=5m"]).run()?;
    if existed {
        // The image has changed under the same tag.
        cmd!(sh, "kubectl --namespace howdah rollout restart deployment/howdah-operator").run()?;
        cmd!(sh, "kubectl --namespace howdah rollout status deployment/howdah-operator").run()?;
    }
    Ok(())
}
