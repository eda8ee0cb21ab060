//! One writer for each file, and closing the files of writers that have gone.

use std::time::Duration;

use super::{
    Change, Edit, OpenFile, Purpose, access::WRITE, attributes::check_principal, path::live,
};
pub(super) use crate::namespace::RECOVERY;
use crate::{
    error::{Result, refuse},
    namespace::{BlockHandle, InodeHandle},
    proto::{Lease, SetLease},
    replicas::Recovered,
};

/// After this much silence, another writer may take a file over.
const SOFT_LIMIT: Duration = Duration::from_mins(1);
/// After this much, the NameNode closes it.
const HARD_LIMIT: Duration = Duration::from_mins(20);

impl Change<'_> {
    pub fn renew_lease(&mut self, client: &str) {
        if let Some(renewed) = self.state.renewals.get_mut(client) {
            *renewed = self.now.instant;
        }
    }

    /// Takes a file from its writer. Returns whether it is closed already.
    pub fn recover_lease(&mut self, path: &str) -> Result<bool> {
        let path = self.visit().resolve(path, Purpose::Write)?;
        let file = live(self.visit().file(&path)?);
        if self.namespace().lease(file).is_none() {
            return Ok(true);
        }
        self.visit().check_target(&path, WRITE)?;
        Ok(self.release(file))
    }

    /// Recovers the files of holders that have been silent past the hard limit.
    pub fn expire_leases(&mut self) {
        let (now, mut old) = (self.now.instant, std::mem::take(&mut self.state.renewals));
        let mut expired = Vec::new();
        for (file, lease) in self.state.namespace.leases() {
            let since = old.remove(&lease.holder).unwrap_or(now);
            if now.saturating_duration_since(
                *self.state.renewals.entry(lease.holder.clone()).or_insert(since),
            ) >= HARD_LIMIT
            {
                expired.push(file);
            }
        }
        for file in expired {
            self.release(file);
        }
    }

    /// Takes each recovery one step further, and closes the files that it finishes.
    pub fn advance_recoveries(&mut self) {
        let namespace = self.namespace();
        let is_unattended = |&block: &BlockHandle| match namespace.blocks.get(block).file {
            Some(file) => {
                namespace.lease(file).is_some_and(|lease| lease.holder == RECOVERY)
                    && namespace.is_linked(file)
            }
            // Its file was deleted while open, and a snapshot keeps it.
            None => true,
        };
        let blocks: Vec<_> = namespace
            .blocks
            .constructions()
            .map(|(block, _)| block)
            .filter(is_unattended)
            .collect();
        blocks.into_iter().for_each(|block| self.advance_recovery(block));
        for (block, length) in self.state.replicas.take_grown(&self.state.namespace) {
            tracing::warn!(
                block = self.namespace().blocks.id(block).0,
                length,
                "a longer replica has come back"
            );
            self.update_block(block, self.namespace().blocks.get(block).generation, length, None);
        }
    }

    pub(super) fn advance_recovery(&mut self, block: BlockHandle) {
        let state = self.namespace().blocks.get(block);
        match self.state.replicas.advance_recovery(&self.state.namespace, block, self.now.instant) {
            Recovered::NotYet => return,
            Recovered::NeedsGeneration => {
                let generation = self.use_generation();
                return self.state.replicas.begin_recovery(
                    &self.state.namespace,
                    block,
                    generation,
                    self.now.instant,
                );
            }
            Recovered::Finished { generation, length, nodes } => {
                // First the pipeline, so that nodes that took no part are not waited for.
                self.update_block(block, generation, length, Some(self.pipeline(&nodes)));
                self.update_block(block, generation, length, None);
            }
            Recovered::Empty if let Some(file) = state.file => self.drop_last_block(file),
            Recovered::Empty => self.update_block(block, state.generation, state.length, None),
            // It keeps its generation, by which replicas that come back are known to be its own.
            Recovered::Provisional { length } => {
                self.update_block(block, state.generation, length, Some(self.pipeline(&[])));
                self.update_block(block, state.generation, length, None);
            }
        }
        state.file.into_iter().for_each(|file| self.close(file));
    }

    /// The file, if this client holds it. That also renews its lease.
    pub(super) fn held(&mut self, file: OpenFile) -> Result<InodeHandle> {
        let inode = self.find_open(file)?;
        let OpenFile { path, id, client } = file;
        match self.namespace().lease(inode) {
            None => {
                refuse!(LeaseExpired, "File is not open for writing: {path:.8000} (inode {})", id.0)
            }
            Some(lease)
                if lease.holder != client
                    || client == RECOVERY
                    || lease.user != self.user.name && !self.user.is_super =>
            {
                refuse!(
                    LeaseExpired,
                    "Client (={client:.255}) is not the lease owner (={}) of {path:.8000} (inode {})",
                    lease.holder,
                    id.0
                )
            }
            Some(_) => {
                self.renew_lease(client);
                Ok(inode)
            }
        }
    }

    /// Succeeds if the file is closed, or can be at once because its writer has been silent too long.
    pub(super) fn take_over(
        &mut self,
        file: InodeHandle,
        path: &str,
        client: &str,
        action: &str,
    ) -> Result<()> {
        check_principal(client)?;
        let Some(Lease { holder, machine, .. }) = self.namespace().lease(file).cloned() else {
            return Ok(());
        };
        let failed =
            format!("Failed to {action} {path} for {client} on {} because", self.user.address);
        let is_expired = self
            .state
            .renewals
            .get(&holder)
            .is_some_and(|&renewed| self.now.instant >= renewed + SOFT_LIMIT);
        if holder == client {
            refuse!(AlreadyBeingCreated, "{failed} {holder} is already the current lease holder.")
        } else if holder != RECOVERY && !is_expired {
            refuse!(
                AlreadyBeingCreated,
                "{failed} this file lease is currently owned by {holder} on {machine}"
            )
        } else if self.visit().check(crate::namespace::Node::Live(file), path, WRITE).is_ok()
            && self.release(file)
        {
            Ok(())
        } else {
            refuse!(RecoveryInProgress, "{failed} lease recovery is in progress. Try again later.")
        }
    }

    pub(super) fn new_lease(&mut self, client: &str, first_block: usize) -> Lease {
        self.state.renewals.insert(client.into(), self.now.instant);
        Lease {
            holder: client.into(),
            user: self.user.name.into(),
            machine: self.user.address.to_string(),
            first_block: first_block as u32,
        }
    }

    pub(super) fn set_lease(&mut self, file: InodeHandle, client: &str, first_block: usize) {
        let lease = self.new_lease(client, first_block);
        self.edit(Edit::SetLease(SetLease { id: self.namespace().id(file).0, lease: Some(lease) }));
    }

    /// Closes the file and returns true, or starts the recovery that will close it.
    fn release(&mut self, file: InodeHandle) -> bool {
        let Some(block) = self.growing_block(file) else {
            self.close(file);
            return true;
        };
        if self.namespace().lease(file).is_some_and(|lease| lease.holder != RECOVERY) {
            self.set_lease(file, RECOVERY, 0);
            self.advance_recovery(block);
        }
        false
    }
}
