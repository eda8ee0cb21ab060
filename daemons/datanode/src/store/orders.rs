//! What NameNodes order done to replicas.

use std::{io, sync::Arc};

use howdah_runtime::control::hdfs::{BeginRecovery, Block, FinishRecovery, RecoveryReplica};

use super::{
    Pool, Writer, blocking,
    claims::Claim,
    index::{Authority, Replica, State},
};
use crate::pace::Pace;

impl Pool {
    /// Takes the replicas out of service at once, so that none is reported again, and returns the
    /// work of removing their files.
    pub fn delete(
        self: Arc<Self>,
        authority: &Authority,
        mut blocks: Vec<Block>,
    ) -> impl Future<Output = ()> + use<> {
        let mut index = self.index.lock();
        blocks.retain(|block| {
            index.obeys(authority)
                && index.get(block.id).is_none_or(|found| found.generation <= block.generation)
        });
        let doomed: Vec<_> =
            blocks.into_iter().filter_map(|block| Some((block, index.remove(block.id)?))).collect();
        drop(index);
        async move {
            for (block, replica) in doomed {
                let (claim, pool) = (self.claims.take(block.id).await, self.clone());
                blocking(move || pool.remove_file(claim, block, replica)).await;
            }
        }
    }

    fn remove_file(&self, _: Claim, block: Block, replica: Replica) {
        // A new replica may have arrived under the same name.
        if self.index.lock().get(block.id).is_some_and(|new| new.shares_file(&replica)) {
            return;
        }
        match block.generation {
            u64::MAX => self.unlink(replica.volume, replica.name(block.id)),
            _ => self.set_aside(block.id, &replica),
        }
    }

    /// Stops the replica's writer for good, and says what it left. `None` if the order is outdated.
    pub async fn begin_recovery(
        self: &Arc<Self>,
        authority: &Authority,
        order: BeginRecovery,
    ) -> Option<RecoveryReplica> {
        let BeginRecovery { block_id, recovery_generation } = order;
        {
            let mut index = self.index.lock();
            let outdated = index.get(block_id).is_some_and(|r| r.generation > recovery_generation);
            if !index.obeys(authority) || outdated || !index.fence(block_id, recovery_generation) {
                return None;
            }
        }
        drop(self.claims.take(block_id).await);
        self.verify(block_id, &Pace::new(), 0).await;
        let mut index = self.index.lock();
        // Should the recovery leave it as it is, the NameNode must know that it is here.
        index.report_on(block_id, None);
        let found = index.get(block_id);
        let replica = found.filter(|it| !it.corrupt).map(|it| it.message(block_id));
        let corrupt = found.filter(|it| it.corrupt).map(|it| it.synced_part(block_id));
        Some(RecoveryReplica { block_id, recovery_generation, replica, corrupt, lacks_disk: false })
    }

    pub async fn finish_recovery(
        self: Arc<Self>,
        authority: Authority,
        order: FinishRecovery,
    ) -> io::Result<()> {
        let FinishRecovery { block_id: id, recovery_generation: generation, length, copy_to } =
            order;
        let check = move |pool: &Pool| {
            let mut index = pool.index.lock();
            match index.get(id) {
                Some(replica) if replica.length < length => {
                    Err(io::Error::other("the replica is too short"))
                }
                Some(replica)
                    if index.obeys(&authority)
                        && replica.generation <= generation
                        && index.fence(id, generation) =>
                {
                    Ok(replica)
                }
                _ => Err(io::Error::other("the replica is gone, or a later recovery has begun")),
            }
        };
        check(&self)?;
        let claim = self.claims.take(copy_to.unwrap_or(id)).await;
        blocking(move || {
            let replica = check(&self)?;
            let writer = match copy_to {
                None => self.cut(claim, id, replica, length)?,
                Some(new_id) => {
                    self.index.lock().admit(new_id, generation)?;
                    let (_, source) = self.read(id, 0, length)?;
                    let new = Block { id: new_id, generation, length };
                    let mut writer = Writer::replace(self.clone(), claim, new, source.checksums())?;
                    while let left @ 1.. = length - writer.file.end.length {
                        let run = source.read_verified(writer.file.end.length);
                        let run = run.inspect_err(|error| _ = self.suspect(id, &replica, error))?;
                        writer.append(&run[..run.len().min(left as usize)], None)?;
                    }
                    writer
                }
            };
            writer.finalize(generation)?;
            self.index.lock().lift_fence(id, generation);
            Ok(())
        })
        .await
    }

    /// Claims a replica for a rebuild, which gives way to everything else.
    pub fn claim_to_rebuild(
        &self,
        authority: &Authority,
        id: i64,
        newest_generation: u64,
    ) -> io::Result<(Claim, Option<Replica>)> {
        let claim = self.claims.try_take(id);
        let index = self.index.lock();
        let own = index.get(id);
        let is_wanted =
            index.obeys(authority) && own.is_none_or(|it| it.generation <= newest_generation);
        let claim = claim.filter(|_| is_wanted);
        Ok((claim.ok_or(io::Error::other("the replica is in use, or has changed"))?, own))
    }

    fn cut(
        self: &Arc<Self>,
        claim: Claim,
        id: i64,
        replica: Replica,
        length: u64,
    ) -> io::Result<Writer> {
        let mark = self.open(id, &replica, false)?.mark_at(length)?;
        if length < replica.length {
            let (volume, name) = (replica.volume, replica.name(id));
            self.volume(volume).aside.keep_copy(&self.path(volume, name), &self.name, name);
        }
        let (generation, state) = (replica.generation, State::Interrupted);
        let mut writer = Writer::resume(self.clone(), claim, id, replica, generation, state)?;
        writer.cut(mark)?;
        Ok(writer)
    }
}
