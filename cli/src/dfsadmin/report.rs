//! What `dfsadmin` prints about the cluster.

use std::collections::BTreeMap;

use howdah_runtime::control::DEFAULT_RACK;
use howdah_wire::{
    Empty,
    hdfs::{client_protocol::*, datanode_report_request::Filter, *},
};

use crate::dfs::{
    shell::{Failure, Shell},
    sizes::{in_bytes, local_time, percent},
    words::Words,
};

const SECTIONS: [(&str, Filter, &str); 5] = [
    ("live", Filter::Live, "Live"),
    ("dead", Filter::Dead, "Dead"),
    ("decommissioning", Filter::Decommissioning, "Decommissioning"),
    ("enteringmaintenance", Filter::EnteringMaintenance, "Entering maintenance"),
    ("inmaintenance", Filter::InMaintenance, "In maintenance"),
];

pub async fn report(shell: &Shell, mut words: Words) -> Result<(), Failure> {
    let flags = words.flags(&SECTIONS.map(|(flag, ..)| flag), 0..=0)?;
    let hdfs = &shell.hdfs;
    let FsStats { capacity, used, remaining, in_future, .. } =
        hdfs.call("/", GET_FS_STATS, |_| Empty {}).await?;
    let blocks = hdfs.call("/", GET_FS_REPLICATED_BLOCK_STATS, |_| Empty {}).await?;
    let groups = hdfs.call("/", GET_FS_EC_BLOCK_GROUP_STATS, |_| Empty {}).await?;
    let mode = SetSafeModeRequest { action: SafeModeAction::Get.into(), active_only: true };
    if hdfs.call("/", SET_SAFE_MODE, |_| mode).await?.result {
        shell.say("Safe mode is ON")?;
    }
    if blocks.in_future > 0 {
        shell.say(format_args!(
            "Blocks in future: {} ({in_future} bytes). DataNodes hold them, but the namespace has no \
             record of them, as after a restore. `dfsadmin -safemode forceExit` gives them up.\n",
            blocks.in_future
        ))?;
    }
    [
        bytes("Configured Capacity", capacity),
        bytes("Present Capacity", used + remaining),
        bytes("DFS Remaining", remaining),
        bytes("DFS Used", used),
        format!("DFS Used%: {}", percent(used, used + remaining, 2)),
        "Replicated Blocks:".to_owned(),
        format!("\tUnder replicated blocks: {}", blocks.under_replicated),
        format!("\tBlocks with corrupt replicas: {}", blocks.corrupt),
        format!("\tMissing blocks: {}", blocks.missing),
        format!(
            "\tMissing blocks (with replication factor 1): {}",
            blocks.missing_with_one_replica
        ),
        format!("\tBadly Distributed Blocks: {}", blocks.badly_distributed),
        format!("\tLow redundancy blocks with highest priority to recover: {}", blocks.most_urgent),
        format!("\tPending deletion blocks: {}", blocks.pending_deletion),
        "Erasure Coded Block Groups: ".to_owned(),
        format!("\tLow redundancy block groups: {}", groups.under_replicated),
        format!("\tBlock groups with corrupt internal blocks: {}", groups.corrupt),
        format!("\tMissing block groups: {}", groups.missing),
        format!("\tBadly Distributed Blocks: {}", groups.badly_distributed),
        format!("\tLow redundancy blocks with highest priority to recover: {}", groups.most_urgent),
        format!("\tPending deletion blocks: {}", groups.pending_deletion),
        format!("\n{}", "-".repeat(49)),
    ]
    .iter()
    .try_for_each(|line| shell.say(line))?;
    for (flag, filter, title) in SECTIONS {
        if flags.has(flag) || flags.names().is_empty() {
            let nodes = data_nodes(shell, filter).await?;
            if flags.has(flag) || !nodes.is_empty() {
                shell.say(format_args!("{title} datanodes ({}):\n", nodes.len()))?;
            }
            nodes.iter().try_for_each(|node| shell.say(describe(node)))?;
        }
    }
    Ok(())
}

fn describe(node: &DatanodeInfo) -> String {
    let time = |ms| local_time(ms, "%a %b %d %H:%M:%S %Z %Y");
    let rack = if node.rack() == DEFAULT_RACK {
        String::new()
    } else {
        format!("\nRack: {}", node.rack())
    };
    let state = match node.admin_state() {
        AdminState::Normal => "Normal",
        AdminState::Decommissioning => "Decommission in progress",
        AdminState::Decommissioned => "Decommissioned",
        AdminState::EnteringMaintenance => "Entering maintenance",
        AdminState::InMaintenance => "In maintenance",
    };
    let last_report = Some(node.last_report_ms()).filter(|&ms| ms > 0);
    [
        format!("Name: {}", node.id.transfer_address()),
        format!("Hostname: {}{rack}", node.id.host),
        format!("Decommission Status : {state}"),
        bytes("Configured Capacity", node.capacity()),
        bytes("DFS Used", node.used()),
        bytes("Non DFS Used", node.non_dfs_used()),
        bytes("DFS Remaining", node.remaining()),
        format!("DFS Used%: {}", percent(node.used(), node.capacity(), 2)),
        format!("DFS Remaining%: {}", percent(node.remaining(), node.capacity(), 2)),
        bytes("Configured Cache Capacity", 0),
        bytes("Cache Used", 0),
        bytes("Cache Remaining", 0),
        "Cache Used%: 100.00%\nCache Remaining%: 0.00%".to_owned(),
        format!("Xceivers: {}", node.open_streams()),
        format!("Last contact: {}", time(node.last_contact_ms())),
        format!("Last Block Report: {}", last_report.map_or("Never".to_owned(), time)),
        format!("Num of Blocks: {}\n\n", node.replicas()),
    ]
    .join("\n")
}

pub async fn topology(shell: &Shell) -> Result<(), Failure> {
    let mut racks = BTreeMap::<_, String>::new();
    for node in data_nodes(shell, Filter::All).await? {
        let state = match node.admin_state() {
            AdminState::Normal => "In Service",
            AdminState::Decommissioning => "Decommission In Progress",
            AdminState::Decommissioned => "Decommissioned",
            AdminState::EnteringMaintenance => "Entering Maintenance",
            AdminState::InMaintenance => "In Maintenance",
        };
        *racks.entry(node.rack().to_owned()).or_default() +=
            &format!("   {} {state}\n", node.id.transfer_address());
    }
    racks.iter().try_for_each(|(rack, nodes)| shell.say(format_args!("Rack: {rack}\n{nodes}")))
}

pub async fn open_files(shell: &Shell, mut words: Words) -> Result<(), Failure> {
    let flags = words.flags(&["blockingDecommission", "path="], 0..=0)?;
    let filter = match flags.has("blockingDecommission") {
        true => OpenFilesFilter::BlockingDecommission,
        false => OpenFilesFilter::AllOpenFiles,
    };
    let below = flags.value("path").filter(|path| !path.is_empty()).unwrap_or("/");
    shell.say(format_args!("{:20}\t{:20}\tOpen File Path", "Client Host", "Client Name"))?;
    let mut after_id = 0;
    loop {
        let request = |path| ListOpenFilesRequest {
            after_id,
            filters: vec![filter.into()],
            path: Some(path),
        };
        let page = shell.hdfs.call(below, LIST_OPEN_FILES, request).await?;
        for OpenFile { id, path, client, client_host } in &page.files {
            shell.say(format_args!("{client_host:20}\t{client:20}\t{path:>20}"))?;
            after_id = *id;
        }
        if !page.has_more || page.files.is_empty() {
            return Ok(());
        }
    }
}

pub fn volumes(shell: &Shell, report: VolumeReport) -> Result<(), Failure> {
    shell.say(format_args!("Active Volumes : {}", report.volumes.len()))?;
    report.volumes.iter().try_for_each(|volume| {
        let amount = |bytes| format!("{bytes}({})", in_bytes(bytes));
        shell.say(format_args!(
            "\nDirectory: {}\nStorageType: {}\nCapacity Used: {}\nCapacity Left: {}\nCapacity Reserved: {}\n\
             Reserved Space for Replicas: {}\nBlocks: {}",
            volume.path,
            volume.storage_type().as_str_name(),
            amount(volume.used),
            amount(volume.free),
            amount(volume.reserved),
            amount(volume.reserved_for_replicas),
            volume.replicas,
        ))
    })
}

async fn data_nodes(shell: &Shell, filter: Filter) -> Result<Vec<DatanodeInfo>, Failure> {
    let request = DatanodeReportRequest { filter: filter.into() };
    Ok(shell.hdfs.call("/", GET_DATANODE_REPORT, |_| request).await?.nodes)
}

fn bytes(label: &str, bytes: u64) -> String {
    format!("{label}: {bytes} ({})", in_bytes(bytes))
}
