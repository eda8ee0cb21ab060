//! `howdah dfsadmin`: Hadoop's verbs for administrators.

mod report;

use std::{io, process::ExitCode, time::Duration};

use howdah_client::{
    config::parse_size,
    login::{Masters, Session},
};
use howdah_runtime::remark_inline;
use howdah_wire::{
    Empty,
    hdfs::{client_datanode_protocol as data_node, client_protocol::*, *},
    rpc::{Client, ClientOptions, Login},
};
use tokio::time::sleep;

pub use crate::dfs::Args;
use crate::{
    Target,
    dfs::{
        shell::{Failure, Shell},
        verbs::{self, Verb},
        words::{MANY, Words},
    },
    login::session_of,
};

#[rustfmt::skip]
const VERBS: &[Verb] = &[
    ("report", "[-live] [-dead] [-decommissioning] [-enteringmaintenance] [-inmaintenance]", "Shows capacity, the health of blocks, and each DataNode."),
    ("safemode", "enter|leave|get|wait|forceExit", "Turns on, turns off, shows or waits out the mode in which nothing may change."),
    ("saveNamespace", "", "Writes a checkpoint on each NameNode."),
    ("rollEdits", "", "Shows the journal's next transaction id. The journal has no segments to roll."),
    ("refreshNodes", "", "Changes nothing: the operator tells NameNodes which DataNodes to keep."),
    ("setQuota", "<quota> <dirname>...", "Limits the number of names in each directory's tree."),
    ("clrQuota", "<dirname>...", "Removes that limit."),
    ("setSpaceQuota", "<quota> <dirname>...", "Limits the bytes, with replicas, in each directory's tree: 50g, 2t."),
    ("clrSpaceQuota", "<dirname>...", "Removes that limit."),
    ("allowSnapshot", "<snapshotDir>", "Lets a directory have snapshots."),
    ("disallowSnapshot", "<snapshotDir>", "Takes that back from a directory that has none."),
    ("printTopology", "", "Lists the DataNodes by rack."),
    ("listOpenFiles", "[-blockingDecommission] [-path <path>]", "Lists the files that are being written."),
    ("setBalancerBandwidth", "<bytes per second>", "Sets how fast each DataNode sends blocks for the balancer."),
    ("rotateKeys", "", "Starts a new key for block tokens now, as happens anyway every ten hours."),
    ("getDatanodeInfo", "<datanode_host:ipc_port>", "Shows a DataNode's uptime and version."),
    ("getVolumeReport", "<datanode_host:ipc_port>", "Shows a DataNode's disks."),
    ("triggerBlockReport", "[-incremental] <datanode_host:ipc_port>", "Makes a DataNode report its replicas again."),
];

pub async fn run(args: Args, target: &Target) -> anyhow::Result<ExitCode> {
    let mut words = Words::from(args.words);
    let generic = words.generic_options()?;
    let Some(typed) = words.next() else {
        remark_inline!("{}", verbs::summary("dfsadmin", VERBS));
        return Ok(Failure::usage_code());
    };
    let name = typed.strip_prefix('-').unwrap_or_default();
    if let Some(code) = verbs::explain("dfsadmin", VERBS, &typed, name, &words) {
        return Ok(code);
    }
    let shell = Shell::connect(name, generic, target).await?;
    let outcome = dispatch(&shell, name, words).await;
    if shell.has_failed() || outcome.is_err() {
        shell.finish(outcome, &verbs::usage_of("dfsadmin", VERBS, name));
        return Ok(Failure::usage_code());
    }
    Ok(shell.finish(outcome, ""))
}

async fn dispatch(shell: &Shell, verb: &str, mut words: Words) -> Result<(), Failure> {
    let hdfs = &shell.hdfs;
    match verb {
        "report" => report::report(shell, words).await,
        "printTopology" => report::topology(shell).await,
        "listOpenFiles" => report::open_files(shell, words).await,
        "safemode" => safe_mode(shell, words).await,
        "saveNamespace" => {
            for (node, address) in name_nodes(shell, " for")? {
                let saved = node.call(SAVE_NAMESPACE, &Default::default()).await;
                if shell.note(saved.map_err(Failure::from))?.is_some() {
                    shell.say(format_args!("Save namespace successful{address}"))?;
                }
            }
            Ok(())
        }
        "rollEdits" => {
            let next = hdfs.call("/", ROLL_EDITS, |_| Empty {}).await?.id;
            shell.say(format_args!(
                "Successfully rolled edit logs.\nNew segment starts at txid {next}"
            ))
        }
        "refreshNodes" => {
            hdfs.call("/", REFRESH_NODES, |_| Empty {}).await?;
            shell.say("Refresh nodes successful")
        }
        "setQuota" | "setSpaceQuota" => {
            words.flags(&[], 2..=MANY)?;
            let quota = amount(&words.first())?;
            set_quota(shell, &words, verb == "setQuota", quota).await
        }
        "clrQuota" | "clrSpaceQuota" => {
            words.flags(&[], 1..=MANY)?;
            set_quota(shell, &words, verb == "clrQuota", QUOTA_NONE).await
        }
        "allowSnapshot" | "disallowSnapshot" => {
            words.expect(1..=1)?;
            let (method, doing) = match verb {
                "allowSnapshot" => (ALLOW_SNAPSHOT, "Allowing"),
                _ => (DISALLOW_SNAPSHOT, "Disallowing"),
            };
            hdfs.call(&words[0], method, |path| PathRequest { path }).await?;
            shell.say(format_args!("{doing} snapshot on {} succeeded", words[0]))
        }
        "setBalancerBandwidth" => {
            words.expect(1..=1)?;
            let bytes_per_second = amount(&words[0])? as i64;
            hdfs.call("/", SET_BALANCER_BANDWIDTH, |_| SetBalancerBandwidthRequest {
                bytes_per_second,
            })
            .await?;
            shell.say(format_args!("Balancer bandwidth is set to {bytes_per_second}"))
        }
        "rotateKeys" => {
            session(shell)?.rotate_keys().await?;
            shell.say("Block tokens will be signed with a new key")
        }
        _ => ask_data_node(shell, verb, words).await,
    }
}

fn session(Shell { hdfs, .. }: &Shell) -> io::Result<Session> {
    Ok(session_of(&Masters::new(hdfs.config())?, &hdfs.identity().credentials))
}

async fn ask_data_node(shell: &Shell, verb: &str, mut words: Words) -> Result<(), Failure> {
    let incremental = words.take_flag("-incremental");
    words.expect(1..=1)?;
    let options = ClientOptions { retry_for: Duration::ZERO, ..ClientOptions::default() };
    let login =
        Login { private: shell.hdfs.config().is_private(), ..Login::simple(shell.hdfs.user()) };
    let login = login.with_token(session(shell)?.data_node_token().await?);
    let node = Client::new(vec![words[0].clone()], login, options);
    match verb {
        "getDatanodeInfo" => {
            let DatanodeFacts { uptime_seconds, version, settings_version } =
                node.call(data_node::GET_DATANODE_INFO, &Empty {}).await?.facts;
            shell.say(format_args!(
                "Uptime: {uptime_seconds}, Software version: {version}, Config version: {settings_version}"
            ))
        }
        "getVolumeReport" => {
            report::volumes(shell, node.call(data_node::GET_VOLUME_REPORT, &Empty {}).await?)
        }
        _ => {
            node.call(data_node::TRIGGER_BLOCK_REPORT, &TriggerBlockReportRequest { incremental })
                .await?;
            let kind = if incremental { "an incremental" } else { "a full" };
            shell.say(format_args!("Triggering {kind} block report on {}.", words[0]))
        }
    }
}

async fn safe_mode(shell: &Shell, words: Words) -> Result<(), Failure> {
    words.expect(1..=1)?;
    let asked = words[0].to_lowercase();
    let action = match &*asked {
        "enter" => SafeModeAction::Enter,
        "leave" => SafeModeAction::Leave,
        "get" | "wait" => SafeModeAction::Get,
        "forceexit" => SafeModeAction::ForceExit,
        _ => return Err(Failure::Usage(format!("{} is not an action", words[0]))),
    };
    let request = SetSafeModeRequest { action: action.into(), active_only: false };
    for (node, address) in name_nodes(shell, " in")? {
        let ask = async {
            loop {
                match node.call(SET_SAFE_MODE, &request).await?.result {
                    true if asked == "wait" => sleep(Duration::from_millis(200)).await,
                    on => {
                        return shell.say(format_args!(
                            "Safe mode is {}{address}",
                            if on { "ON" } else { "OFF" }
                        ));
                    }
                }
            }
        };
        shell.note(ask.await)?;
    }
    Ok(())
}

/// Each NameNode of the default namespace, with the words that name it if there are several.
fn name_nodes(shell: &Shell, preposition: &str) -> Result<Vec<(Client, String)>, Failure> {
    let service = shell.hdfs.name_service("/")?;
    let named = |address| {
        if service.rpc.len() > 1 { format!("{preposition} {address}") } else { String::new() }
    };
    Ok(service
        .rpc
        .iter()
        .map(|address| (shell.hdfs.name_node(&service, address), named(address)))
        .collect())
}

async fn set_quota(
    shell: &Shell,
    paths: &Words,
    of_names: bool,
    quota: u64,
) -> Result<(), Failure> {
    if paths.iter().any(|word| word == "-storageType") {
        return Err(Failure::usage("Howdah has no storage types to set quotas by"));
    }
    let (name_quota, space_quota) =
        if of_names { (quota, QUOTA_UNCHANGED) } else { (QUOTA_UNCHANGED, quota) };
    shell
        .each(paths, false, async |item| {
            let request =
                |path| SetQuotaRequest { path, name_quota, space_quota, storage_type: None };
            Ok(shell.hdfs.call(&item.path, SET_QUOTA, request).await.map(drop)?)
        })
        .await
}

pub fn amount(text: &str) -> Result<u64, Failure> {
    let amount = parse_size(text).filter(|&amount| amount < QUOTA_UNCHANGED);
    amount
        .ok_or_else(|| Failure::Usage(format!("\"{text}\" is not an amount, such as 1000 or 50g.")))
}
