//! The audit log: who opened, changed or was refused what. Its lines have the target `audit`.
//! Calls that only look at metadata are logged at the debug level, unless they are refused.

use std::{
    fmt,
    io::{Write, stderr},
    net::IpAddr,
};

use howdah_host::clock::now_ms;
use howdah_runtime::access::User;
use howdah_wire::{
    hdfs::client_protocol::Request,
    rpc::{Call, Reply},
};
use jiff::Timestamp;
use serde::Serialize;
use tracing::{Level, enabled};

use crate::error::{Kind, Result};

const TARGET: &str = "audit";

/// In the form of the log's other lines. `tracing` takes longer to format one than an open takes.
#[derive(Serialize)]
struct Line<'a> {
    timestamp: fmt::Arguments<'a>,
    level: &'static str,
    allowed: bool,
    user: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    real_user: Option<&'a String>,
    ip: IpAddr,
    cmd: &'a str,
    src: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    dst: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    context: Option<&'a str>,
    target: &'static str,
}

/// `ip` is where the user is, which for WebHDFS is not where the call came from.
pub(super) fn log(
    call: &Call,
    user: &User,
    ip: IpAddr,
    request: &Request,
    outcome: &Result<Reply>,
) {
    let allowed = match outcome {
        Ok(_) => true,
        Err(refusal) if refusal.kind == Kind::AccessControl => false,
        Err(_) => return,
    };
    let Some((is_notable, src, dst)) = subject(request) else { return };
    let level = match is_notable || !allowed {
        true if enabled!(target: TARGET, Level::INFO) => Level::INFO,
        false if enabled!(target: TARGET, Level::DEBUG) => Level::DEBUG,
        _ => return,
    };
    let line = Line {
        timestamp: format_args!(
            "{:.6}",
            Timestamp::from_millisecond(now_ms() as i64).unwrap_or_default()
        ),
        level: level.as_str(),
        allowed,
        user: &user.name,
        real_user: user.real_user.as_ref().or(call.caller.real_user.as_ref()),
        ip,
        cmd: call.method(),
        src,
        dst,
        context: call.context.as_ref().map(|it| it.context.as_str()),
        target: TARGET,
    };
    let mut text = Vec::with_capacity(512);
    serde_json::to_writer(&mut text, &line).expect("a line is plain data");
    text.push(b'\n');
    // As with the other lines, a closed log stops no call.
    drop(stderr().write_all(&text));
}

/// Whether the call is logged by default, its path, and its second path if it has one.
fn subject(request: &Request) -> Option<(bool, &str, Option<&str>)> {
    use Request::*;
    let (is_notable, path): (_, &str) = match request {
        Rename(it) => return Some((true, &it.source, Some(&it.target))),
        Rename2(it) => return Some((true, &it.source, Some(&it.target))),
        Concat(it) => (true, &it.target),
        Mkdirs(it) => (true, &it.path),
        Delete(it) => (true, &it.path),
        Create(it) => (true, &it.path),
        Append(it) => (true, &it.path),
        Truncate(it) => (true, &it.path),
        RecoverLease(it) => (true, &it.path),
        GetBlockLocations(it) => (true, &it.path),
        GetLocatedFileInfo(it) => (true, &it.path),
        SetReplication(it) => (true, &it.path),
        SetTimes(it) => (true, &it.path),
        SetQuota(it) => (true, &it.path),
        SetPermission(it) => (true, &it.path),
        SetOwner(it) => (true, &it.path),
        SetAcl(it) | ModifyAclEntries(it) | RemoveAclEntries(it) => (true, &it.path),
        RemoveAcl(it) | RemoveDefaultAcl(it) | AllowSnapshot(it) | DisallowSnapshot(it) => {
            (true, &it.path)
        }
        SetXAttr(it) => (true, &it.path),
        RemoveXAttr(it) => (true, &it.path),
        CreateSnapshot(it) => (true, &it.root),
        RenameSnapshot(it) => (true, &it.root),
        DeleteSnapshot(it) => (true, &it.root),
        SetSafeMode(it) => (it.action() != howdah_wire::hdfs::SafeModeAction::Get, "/"),
        SaveNamespace(_) | SetBalancerBandwidth(_) => (true, "/"),
        GetListing(it) => (false, &it.path),
        GetXAttrs(it) => (false, &it.path),
        CheckAccess(it) => (false, &it.path),
        GetSnapshotDiffReport(it) => (false, &it.root),
        GetSnapshotDiffReportListing(it) => (false, &it.root),
        GetFileInfo(it) | GetFileLinkInfo(it) | GetContentSummary(it) | GetQuotaUsage(it) => {
            (false, &it.path)
        }
        GetAclStatus(it) | ListXAttrs(it) | GetSnapshotListing(it) | IsFileClosed(it) => {
            (false, &it.path)
        }
        _ => return None,
    };
    Some((is_notable, &path[..path.floor_char_boundary(8000)], None))
}
