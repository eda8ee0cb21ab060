//! Hadoop RPC: turns each call into an operation, and its outcome into a reply.

mod access;
mod admin;
mod audit;
mod comparison;
mod exceptions;
mod policies;
mod present;
mod reading;
mod snapshots;
mod tokens;
mod tree;
mod writing;

use std::sync::Arc;

use howdah_wire::{
    RemoteError,
    common::ha_service_protocol,
    hdfs::{client_protocol, client_protocol::Request, namenode_protocol},
    rpc::{Call, Reply, Server, Service},
};

use self::present::Presenter;
pub(super) use self::{admin::block_stats, comparison::Unfinished, present::admin_state};
use super::{Inner, NameNode, gate::Ticket};
use crate::{
    error::{Result, refuse},
    ops::{AclChange, Change, Unmeasured, Visit},
};

pub(super) fn server(name_node: &Arc<NameNode>) -> Server {
    let protocols =
        [client_protocol::PROTOCOL, ha_service_protocol::PROTOCOL, namenode_protocol::PROTOCOL];
    protocols.into_iter().fold(name_node.guard.rpc_server(), |server, protocol| {
        server.with(protocol, name_node.clone())
    })
}

impl Service for NameNode {
    async fn call(&self, call: Call) -> Result<Reply, RemoteError> {
        let (user, peer) = (self.guard.admit(&call.caller)?, call.caller.peer.ip());
        if call.caller.has_ticket {
            self.welcome_once(&user.name).await;
        }
        let keys = self.guard.block_keys();
        let ticket = Ticket {
            key: call.client_id.zip(Some(call.call_id)),
            retries: call.retry_count,
            keys: self.guard.security().is_locked().then_some(keys),
            ..Ticket::new(&user, peer)
        };
        let client = Client { name_node: self, ticket };
        Ok(match call.protocol() {
            ha_service_protocol::PROTOCOL => {
                client.ha_service(&ha_service_protocol::Request::decode(&call)?)?
            }
            namenode_protocol::PROTOCOL => {
                namenode_protocol::Request::decode(&call).map(|_| client.version())?
            }
            _ => {
                let request = Request::decode(&call)?;
                if let Some(reply) = tokens::answer(&self.guard, &call.caller, &request).await? {
                    return Ok(reply);
                }
                let outcome = self.calls.serve(request.method(), client.answer(&request)).await;
                let vouched = call.context.as_ref().and_then(|it| keys.vouched_caller(it));
                audit::log(&call, &user, vouched.unwrap_or(peer), &request, &outcome);
                outcome?
            }
        })
    }
}

/// One call in progress.
struct Client<'a> {
    name_node: &'a NameNode,
    ticket: Ticket<'a>,
}

impl Client<'_> {
    async fn answer(&self, request: &Request) -> Result<Reply> {
        match request {
            Request::GetFileInfo(it) | Request::GetFileLinkInfo(it) => {
                self.read(|visit, show| reading::status(visit, show, &it.path, false)).await
            }
            Request::GetLocatedFileInfo(it) => {
                self.read(|visit, show| reading::status(visit, show, &it.path, true)).await
            }
            Request::GetLinkTarget(it) => {
                self.read(|visit, _| reading::link_target(visit, &it.path)).await
            }
            Request::GetBlockLocations(it) => self.block_locations(it).await,
            Request::GetListing(it) => {
                self.read(|visit, show| reading::listing(visit, show, it)).await
            }
            Request::GetBatchedListing(it) => {
                self.read(|visit, show| reading::batched_listing(visit, show, it)).await
            }
            Request::GetContentSummary(it) => {
                self.read(|visit, _| reading::content_summary(visit, &it.path)).await
            }
            Request::GetQuotaUsage(it) => {
                self.read(|visit, _| reading::quota_usage(visit, &it.path)).await
            }
            Request::GetPreferredBlockSize(it) => {
                self.read(|visit, _| reading::block_size(visit, &it.path)).await
            }
            Request::GetEnclosingRoot(it) => {
                self.read(|visit, _| reading::enclosing_root(visit, &it.path)).await
            }
            Request::IsFileClosed(it) => {
                self.read(|visit, _| reading::is_closed(visit, &it.path)).await
            }
            Request::GetServerDefaults(_) => {
                self.read(|_, show| Ok(reading::server_defaults(show, self.is_private()))).await
            }
            Request::Msync(_) | Request::RefreshNodes(_) => {
                self.read(|_, _| Ok(Reply::empty())).await
            }

            Request::Mkdirs(it) => {
                self.change(|change, _| tree::make_directories(change, it)).await
            }
            Request::Rename(it) => {
                self.decide_once(|change| change.rename(&it.source, &it.target)).await
            }
            Request::Rename2(it) => {
                self.once(|change| {
                    change.rename_strictly(&it.source, &it.target, it.overwrite, it.to_trash)
                })
                .await
            }
            Request::Delete(it) => {
                self.decide_once(|change| change.delete(&it.path, it.recursive)).await
            }
            Request::Concat(it) => self.once(|change| change.concat(&it.target, &it.sources)).await,
            Request::SetReplication(it) => {
                self.decide_once(|change| change.set_replication(&it.path, it.replication)).await
            }
            Request::SetTimes(it) => self.once(|change| tree::set_times(change, it)).await,
            Request::SetQuota(it) => self.once(|change| tree::set_quota(change, it)).await,

            Request::Create(it) => {
                self.change(|change, pool| writing::create(change, pool, self.ticket, it)).await
            }
            Request::Append(it) => {
                self.change(|change, pool| writing::append(change, pool, self.ticket, it)).await
            }
            Request::AddBlock(it) => {
                self.change(|change, pool| writing::add_block(change, pool, self.ticket, it)).await
            }
            Request::AbandonBlock(it) => {
                self.change(|change, pool| writing::abandon_block(change, pool, it)).await
            }
            Request::GetAdditionalDatanode(it) => {
                self.change(|change, pool| writing::extend_pipeline(change, pool, self.ticket, it))
                    .await
            }
            Request::UpdateBlockForPipeline(it) => {
                self.change(|change, pool| writing::next_generation(change, pool, self.ticket, it))
                    .await
            }
            Request::UpdatePipeline(it) => {
                self.change(|change, pool| writing::update_pipeline(change, pool, self.ticket, it))
                    .await
            }
            Request::Fsync(it) => self.change(|change, _| writing::sync(change, it)).await,
            Request::Complete(it) => self.complete(it).await,
            Request::Truncate(it) => {
                self.decide_once(|change| change.truncate(&it.path, it.length, &it.client)).await
            }
            Request::RecoverLease(it) => {
                self.change(|change, _| change.recover_lease(&it.path).map(verdict)).await
            }
            Request::RenewLease(it) => self.note(|change, _| change.renew_lease(&it.client)).await,
            Request::ReportBadBlocks(it) => {
                self.note(|change, pool| writing::report_bad_blocks(change, pool, it)).await
            }

            Request::SetPermission(it) => {
                self.once(|change| change.set_mode(&it.path, it.permission.bits)).await
            }
            Request::SetOwner(it) => {
                self.once(|change| change.set_owner(&it.path, it.owner.clone(), it.group.clone()))
                    .await
            }
            Request::CheckAccess(it) => self.read(|visit, _| access::check(visit, it)).await,
            Request::GetAclStatus(it) => {
                self.read(|visit, _| access::status(visit, &it.path)).await
            }
            Request::SetAcl(it) => {
                self.once(|change| {
                    change.change_acl(&it.path, AclChange::Replace(access::entries(it)))
                })
                .await
            }
            Request::ModifyAclEntries(it) => {
                self.once(|change| {
                    change.change_acl(&it.path, AclChange::Merge(access::entries(it)))
                })
                .await
            }
            Request::RemoveAclEntries(it) => {
                self.once(|change| {
                    change.change_acl(&it.path, AclChange::Remove(access::entries(it)))
                })
                .await
            }
            Request::RemoveDefaultAcl(it) => {
                self.once(|change| change.change_acl(&it.path, AclChange::RemoveDefault)).await
            }
            Request::RemoveAcl(it) => {
                self.once(|change| change.change_acl(&it.path, AclChange::RemoveAll)).await
            }
            Request::SetXAttr(it) => self.once(|change| access::set_xattr(change, it)).await,
            Request::RemoveXAttr(it) => {
                self.once(|change| change.remove_xattr(&it.path, &access::xattr_name(&it.xattr)))
                    .await
            }
            Request::GetXAttrs(it) => {
                self.read(|visit, _| access::xattrs(visit, &it.path, &it.xattrs, true)).await
            }
            Request::ListXAttrs(it) => {
                self.read(|visit, _| access::xattrs(visit, &it.path, &[], false)).await
            }

            Request::AllowSnapshot(it) => {
                self.once(|change| change.allow_snapshots(&it.path, true)).await
            }
            Request::DisallowSnapshot(it) => {
                self.once(|change| change.allow_snapshots(&it.path, false)).await
            }
            Request::CreateSnapshot(it) => {
                let unmeasured = &mut Unmeasured::default();
                self.change(|change, _| snapshots::create(change, self.ticket, it, unmeasured))
                    .await
            }
            Request::RenameSnapshot(it) => {
                self.once(|change| change.rename_snapshot(&it.root, &it.old_name, &it.new_name))
                    .await
            }
            Request::DeleteSnapshot(it) => {
                self.once(|change| change.delete_snapshot(&it.root, &it.name)).await
            }
            Request::GetSnapshottableDirListing(_) => {
                self.read(|visit, show| Ok(snapshots::directories(visit, show))).await
            }
            Request::GetSnapshotListing(it) => {
                self.read(|visit, show| snapshots::listing(visit, show, &it.path)).await
            }
            Request::GetSnapshotDiffReport(it) => self.differences(it).await,
            Request::GetSnapshotDiffReportListing(it) => self.page_of_differences(it).await,

            Request::GetFsStats(_) => self.read(|_, show| Ok(admin::stats(show.state))).await,
            Request::GetFsReplicatedBlockStats(_) => {
                self.read(|_, show| Ok(Reply::new(&admin::block_stats(show.state)))).await
            }
            Request::GetFsECBlockGroupStats(_) => {
                self.read(|_, _| Ok(policies::no_block_groups())).await
            }
            Request::GetDatanodeReport(it) => {
                self.read(|_, show| Ok(admin::data_nodes(show, it))).await
            }
            Request::GetDatanodeStorageReport(it) => {
                self.read(|visit, show| admin::storages(visit, show, it)).await
            }
            Request::ListCorruptFileBlocks(it) => {
                self.read(|visit, show| admin::corrupt_files(visit, show.state, it)).await
            }
            Request::ListOpenFiles(it) => {
                self.read(|visit, show| admin::open_files(visit, show.state, it)).await
            }
            Request::SetSafeMode(it) => self.set_safe_mode(it).await,
            Request::SetBalancerBandwidth(it) => self.set_balancer_bandwidth(it),
            Request::SaveNamespace(_) => self.save_namespace().await,
            Request::RollEdits(_) => self.last_edit(1).await,
            Request::GetCurrentEditLogTxid(_) => self.last_edit(0).await,
            Request::UpgradeStatus(_) => {
                Ok(verdict(self.name_node.inner.read().state.namespace.is_finalized()))
            }
            Request::GetHAServiceState(_) => Ok(self.ha_state()),

            Request::GetStoragePolicies(_) => Ok(policies::all()),
            Request::GetStoragePolicy(it) => {
                self.read(|visit, _| policies::of(visit, &it.path)).await
            }
            Request::SetStoragePolicy(it) => {
                self.read(|visit, _| policies::set(visit, &it.path, Some(&it.policy))).await
            }
            Request::UnsetStoragePolicy(it) => {
                self.read(|visit, _| policies::set(visit, &it.path, None)).await
            }
            Request::SetErasureCodingPolicy(it) => {
                self.read(|visit, _| policies::set_coding(visit, it)).await
            }
            Request::UnsetErasureCodingPolicy(it) => {
                self.read(|visit, _| policies::set(visit, &it.path, None)).await
            }
            Request::GetErasureCodingPolicy(it) => {
                self.read(|visit, _| policies::coding_of(visit, &it.path)).await
            }
            Request::GetEZForPath(it) => {
                self.read(|visit, _| policies::zone_of(visit, &it.path)).await
            }
            Request::GetDataEncryptionKey(_) => {
                let keys = self.ticket.keys.filter(|_| self.is_private());
                self.read(|_, show| Ok(tokens::encryption_key(keys, show.pool))).await
            }
            // There are none of these.
            Request::GetErasureCodingPolicies(_)
            | Request::GetErasureCodingCodecs(_)
            | Request::GetSlowDatanodeReport(_)
            | Request::GetDelegationToken(_) => Ok(Reply::empty()),
            Request::ListEncryptionZones(_)
            | Request::ListReencryptionStatus(_)
            | Request::ListCachePools(_)
            | Request::ListCacheDirectives(_) => Ok(policies::empty_page()),
            Request::RenewDelegationToken(_) | Request::CancelDelegationToken(_) => {
                refuse!(Unsupported, "This cluster issues no delegation tokens")
            }
        }
    }

    fn is_private(&self) -> bool {
        self.name_node.guard.security().wire_encryption
    }

    async fn read<T>(&self, read: impl Fn(Visit, &Presenter) -> Result<T>) -> Result<T> {
        self.name_node
            .read(self.ticket, |visit, inner: &Inner| {
                read(visit, &Presenter::new(&inner.state, &inner.block_pool, self.ticket))
            })
            .await
    }

    async fn change(
        &self,
        change: impl FnMut(&mut Change, &str) -> Result<Reply>,
    ) -> Result<Reply> {
        self.name_node.change(self.ticket, change).await
    }

    /// A change that returns true or false, and that a repeat of the call does not make again.
    async fn decide_once(&self, action: impl Fn(&mut Change) -> Result<bool>) -> Result<Reply> {
        self.change(|change, _| {
            change
                .once(self.ticket.key, |change| action(change).map(u64::from))
                .map(|outcome| verdict(outcome != 0))
        })
        .await
    }

    async fn once(&self, action: impl Fn(&mut Change) -> Result<()>) -> Result<Reply> {
        self.decide_once(|change| action(change).map(|()| true)).await.map(|_| Reply::empty())
    }

    /// A change to what is not journaled.
    async fn note(&self, action: impl Fn(&mut Change, &str)) -> Result<Reply> {
        let noted = |change: &mut Change, pool: &str| {
            action(change, pool);
            Ok(Reply::empty())
        };
        self.name_node.change_even_in_safe_mode(self.ticket, noted).await
    }
}

fn verdict(result: bool) -> Reply {
    Reply::new(&howdah_wire::hdfs::Verdict { result })
}
