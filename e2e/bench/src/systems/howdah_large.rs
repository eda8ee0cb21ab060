//! Howdah's NameNode with many files. Its daemons run without `howdah local`, so that the
//! benchmark can take the operator's part.

use std::{fs, path::Path};

use anyhow::{Context, Result};
use crc_fast::CrcAlgorithm::Crc32Iscsi;
use howdah_namenode::rig;
use howdah_runtime::{
    Role,
    control::{
        hdfs::{
            block_management_client::BlockManagementClient,
            name_node_admin_client::NameNodeAdminClient, *,
        },
        workers::{Intent, StatusRequest, Worker, WorkerList},
    },
    grpc::{self, Channel},
    settings::{Address, NameNodeSettings, Settings},
    tls::Tls,
};
use tempfile::TempDir;

use super::{
    Client, LargeNameNode, Process, Processes, run, simulated::DataNodes, wait_for_port, wait_until,
};
use crate::{
    sheet::Sheet,
    wide::{Bystander, watched},
    work::scale::{FILE_BYTES, Files},
};

const NAME_NODE: &str = "namenode-0";
/// The start of the namespace within a checkpoint, and the length of what follows it. See
/// docs/formats.md.
const IMAGE_MAGIC: &[u8] = b"HWDHNAME";
const TRAILER_BYTES: usize = 20;

pub struct Large {
    data_nodes: Option<DataNodes>,
    name_node: Option<Process>,
    _journal_nodes: Vec<Process>,
    client: Client,
    files: Files,
    settings: Settings<NameNodeSettings>,
    _dir: TempDir,
}

impl LargeNameNode for Large {
    async fn prepare(parent: &Path, files: Files) -> Result<Self> {
        let dir = TempDir::with_prefix_in("howdah-", parent)?;
        let client = Client::new(dir.path());
        let mut local = client.ours("local --dir . --hdfs-only --");
        local.arg(howdah_e2e_compat::howdah_binary()).args(["dfsadmin", "-saveNamespace"]);
        run(local).await?;
        let image = rig::image_of_files(&workers(files, 0), files.paths(), FILE_BYTES);
        replace_image(&dir.path().join("data").join(NAME_NODE), &image)?;

        let journal_nodes = (0..3).map(|slot| daemon(&client, &format!("journalnode-{slot}")));
        let mut large = Self {
            data_nodes: None,
            name_node: None,
            _journal_nodes: journal_nodes.collect::<Result<_>>()?,
            settings: Settings::read(&dir.path().join(format!("settings/{NAME_NODE}.json")))?,
            client,
            files,
            _dir: dir,
        };
        large.start().await?;
        let exports = run(large.client.ours("login --as hdfs")).await?;
        exports.lines().try_for_each(|line| large.client.export(line))?;
        Ok(large)
    }

    fn client(&self) -> &Client {
        &self.client
    }

    fn kill(&mut self) {
        (self.data_nodes, self.name_node) = (None, None);
    }

    async fn start(&mut self) -> Result<()> {
        self.name_node = Some(daemon(&self.client, NAME_NODE)?);
        wait_for_port(&format!("127.0.0.1:{}", self.settings.role.rpc_port)).await
    }

    async fn report(&mut self) -> Result<()> {
        let tls = self.tls(Role::DataNode)?;
        let connect =
            || BlockManagementClient::new(grpc::channel(&tls, Role::NameNode, &self.address()));
        self.data_nodes = Some(DataNodes::start(self.files, connect).await?);
        let replicas = 3 * self.files.count;
        self.wait_for("all have reported", |status| {
            let live = status.data_nodes.iter().filter(|node| node.live);
            live.map(|node| node.replicas).sum::<u64>() == replicas
        })
        .await
    }

    /// All that the process has in memory.
    fn memory_bytes(&self) -> Result<u64> {
        Processes(self.name_node.iter().map(Process::id).collect()).memory_bytes()
    }

    async fn go_wide(&mut self, sheet: &mut Sheet) -> Result<()> {
        let decommission = async {
            self.admin()?.set_workers(workers(self.files, 1)).await?;
            self.wait_for("the node may go", |it| it.data_nodes.iter().any(|node| node.released))
                .await
        };
        let run = watched(&self.client, self.files.count, Bystander::Changes, decommission).await?;
        sheet.record_growth("Decommission one of the simulated DataNodes, by files", run);

        let delete = async {
            self.client.hdfs()?.delete("/warehouse", true).await?;
            self.wait_for("all blocks are freed", |status| status.blocks == 0).await
        };
        let run = watched(&self.client, self.files.count, Bystander::Changes, delete).await?;
        sheet.record_growth("Delete the warehouse and free its blocks, by files", run);
        Ok(())
    }
}

impl Large {
    fn tls(&self, role: Role) -> Result<Tls> {
        Ok(Tls::from_folder(&self.client.dir.join("tls").join(role.as_str()))?)
    }

    fn address(&self) -> Address {
        Address::new("127.0.0.1", self.settings.process.control_port)
    }

    fn admin(&self) -> Result<NameNodeAdminClient<Channel>> {
        let channel = grpc::channel(&self.tls(Role::Operator)?, Role::NameNode, &self.address());
        Ok(NameNodeAdminClient::new(channel))
    }

    async fn wait_for(&self, what: &str, holds: impl Fn(&NameNodeStatus) -> bool) -> Result<()> {
        let mut admin = self.admin()?;
        wait_until(what, async || Ok(holds(admin.status(StatusRequest {}).await?.get_ref()))).await
    }
}

/// In twenty racks. The first few are to leave.
fn workers(files: Files, leaving: u64) -> WorkerList {
    let worker = |node| Worker {
        node: DataNodes::name(node),
        rack: format!("/rack-{}", node % 20),
        intent: if node < leaving { Intent::Decommission } else { Intent::Serve }.into(),
    };
    WorkerList { workers: (0..files.nodes).map(worker).collect() }
}

fn daemon(client: &Client, name: &str) -> Result<Process> {
    let role = name.split('-').next().unwrap_or_default();
    let line = format!(
        "daemon {role} --settings settings/{name}.json --name {name} --node {name} --host 127.0.0.1"
    );
    Process::daemon(client.ours(&line), &client.dir.join(format!("logs/{name}.log")))
}

fn replace_image(folder: &Path, image: &[u8]) -> Result<()> {
    let paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    let checkpoints = paths.iter().filter(|path| path.to_string_lossy().contains("/checkpoint-"));
    let path = checkpoints.max().context("there is no checkpoint")?;
    let old = fs::read(path)?;
    let start = old.windows(IMAGE_MAGIC.len()).position(|bytes| bytes == IMAGE_MAGIC);
    let position = &old[old.len() - TRAILER_BYTES..old.len() - 4];
    let mut new = [&old[..start.context("it has no image")?], image, position].concat();
    new.extend((crc_fast::checksum(Crc32Iscsi, &new) as u32).to_le_bytes());
    fs::write(path, new)?;
    Ok(fs::File::open(path)?.sync_all()?)
}
