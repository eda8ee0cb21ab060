//! One JournalNode's copy of one log: what it promises, grants and accepts.

use std::io;

use howdah_host::clock::Instant;
use parking_lot::Mutex;

use super::{Epoch, GRACE, History, LEASE, Position, QUIET, TxId};
use crate::proto::{
    AppendReply, AppendRequest, Batch, Claim, Done, ProbeReply, PromiseReply, RenewReply,
    RenewRequest, append_reply::Outcome,
};

/// A replica's disk. Each write is durable when it returns.
pub(crate) trait Store {
    fn save_promise(&mut self, epoch: Epoch) -> io::Result<()>;
    /// Replaces all after the batch's start, or the whole log unless the batch `continues` it.
    fn write(&mut self, batch: &Batch, continues: bool) -> io::Result<()>;
    /// Some of the records after `after`, which lies from the base to before the end.
    fn read(&self, after: TxId) -> io::Result<Batch>;
    /// Drops some or all of the records through `id`, but never the last. Returns the new base.
    fn trim(&mut self, id: TxId) -> io::Result<TxId>;
}

pub(crate) struct Replica<S> {
    incarnation: u64,
    /// Taken before `state`, and held while the disk works. Leases need only `state`.
    store: Mutex<S>,
    state: Mutex<State>,
}

#[cfg_attr(test, derive(Clone, Hash))]
struct State {
    promised: Epoch,
    /// The promise that the disk has, which lags while it is slow or full.
    saved: Epoch,
    history: History,
    committed: TxId,
    lease_holder: Claim,
    lease_end: Instant,
    /// The lease has lost its grace.
    is_cut: bool,
}

impl State {
    fn is_promised_to(&self, claim: Claim) -> bool {
        self.lease_holder == claim && self.promised == Epoch(claim.epoch)
    }

    fn note_committed(&mut self, position: Position) {
        if self.history.holds(position) {
            self.committed = self.committed.max(position.id);
        }
    }

    fn grant(&mut self, claim: Claim, now: Instant) {
        (self.lease_holder, self.is_cut) = (claim, false);
        self.lease_end = self.lease_end.max(now + LEASE);
    }
}

impl<S: Store> Replica<S> {
    pub fn new(
        store: S,
        promised: Epoch,
        history: History,
        incarnation: u64,
        lease_end: Instant,
    ) -> Self {
        let (committed, lease_holder) = (history.base().id, Claim::default());
        let state = State {
            promised,
            saved: promised,
            history,
            committed,
            lease_holder,
            lease_end,
            is_cut: false,
        };
        Self { incarnation, store: Mutex::new(store), state: Mutex::new(state) }
    }

    pub fn summary(&self) -> (Epoch, History) {
        let state = self.state.lock();
        (state.promised, state.history.clone())
    }

    pub fn committed(&self) -> TxId {
        self.state.lock().committed
    }

    pub fn lease_end(&self) -> Instant {
        self.state.lock().lease_end
    }

    pub fn probe(&self, now: Instant) -> ProbeReply {
        let state = self.state.lock();
        let quiet = now + LEASE >= state.lease_end + QUIET;
        ProbeReply { vacant: now >= state.lease_end, promised: state.promised.0, quiet }
    }

    /// A candidate may ask again, and so keep its lease while a slow disk saves the promise. Once
    /// that is done, this answers without waiting for the disk.
    pub fn promise_again(&self, claim: Claim, now: Instant) -> Option<PromiseReply> {
        let mut state = self.state.lock();
        if !state.is_promised_to(claim) {
            return None;
        }
        state.grant(claim, now);
        let shape = Some((&state.history).into());
        (state.saved == state.promised).then_some(PromiseReply { shape })
    }

    pub fn promise(&self, claim: Claim, now: Instant) -> io::Result<PromiseReply> {
        let mut store = self.store.lock();
        if let Some(reply) = self.promise_again(claim, now) {
            return Ok(reply);
        }
        let shape = {
            let mut state = self.state.lock();
            let is_taken = Epoch(claim.epoch) <= state.promised || now < state.lease_end;
            if is_taken && !state.is_promised_to(claim) {
                return Ok(PromiseReply { shape: None });
            }
            // From here no older writer can renew, though the disk has yet to hear of it.
            state.promised = Epoch(claim.epoch);
            state.grant(claim, now);
            (&state.history).into()
        };
        store.save_promise(Epoch(claim.epoch))?;
        self.state.lock().saved = Epoch(claim.epoch);
        Ok(PromiseReply { shape: Some(shape) })
    }

    /// Only a winner renews, so it may displace a lease that a losing candidate was given.
    pub fn renew(&self, request: &RenewRequest, now: Instant) -> RenewReply {
        let claim = request.claim.unwrap_or_default();
        let mut state = self.state.lock();
        let granted = claim.epoch >= state.promised.0.max(state.lease_holder.epoch);
        if granted {
            state.grant(claim, now);
        }
        state.note_committed(request.committed.unwrap_or_default().into());
        RenewReply { granted, incarnation: self.incarnation, ..RenewReply::default() }
    }

    pub fn release(&self, claim: Claim, now: Instant) {
        let mut state = self.state.lock();
        if state.lease_holder == claim {
            state.lease_end = state.lease_end.min(now);
        }
    }

    /// The writer's connection has closed. It may yet be alive, and then its next renewal undoes this.
    pub fn hang_up(&self, claim: Claim) {
        let mut state = self.state.lock();
        if state.lease_holder == claim && !std::mem::replace(&mut state.is_cut, true) {
            state.lease_end -= GRACE;
        }
    }

    pub fn append(&self, request: AppendRequest) -> io::Result<AppendReply> {
        let outcome = Some(self.accept(request)?);
        Ok(AppendReply { incarnation: self.incarnation, outcome, ..AppendReply::default() })
    }

    fn accept(&self, request: AppendRequest) -> io::Result<Outcome> {
        let mut store = self.store.lock();
        let (epoch, mut batch) = (Epoch(request.epoch), request.batch.unwrap_or_default());
        let end = batch.end();
        let state = self.state.lock();
        if epoch < state.promised {
            return Ok(Outcome::Fenced(Done {}));
        }
        let continues = state.history.holds(batch.start());
        if continues {
            // A repeated or late request must not cut off what came after it.
            batch.drop_through(state.history.end_of(Epoch(batch.epoch)).unwrap_or_default());
        } else if !request.restart
            || batch.records.is_empty()
            || batch.start().id < state.history.base().id
        {
            return Ok(Outcome::Mismatch((&state.history).into()));
        }
        let missed_the_election = epoch > state.saved;
        drop(state);

        if missed_the_election {
            store.save_promise(epoch)?;
            let mut state = self.state.lock();
            (state.promised, state.saved) = (epoch, epoch);
        }
        if !batch.records.is_empty() {
            store.write(&batch, continues)?;
            self.state.lock().history.write(batch.start(), end);
        }
        let mut state = self.state.lock();
        state.committed =
            state.committed.max(end.id.min(TxId(request.committed))).max(state.history.base().id);
        Ok(Outcome::Stored(end.id.0))
    }

    /// Records after `after`, or after the base if that is later.
    pub fn read(&self, after: TxId, committed_only: bool) -> io::Result<Option<Batch>> {
        let store = self.store.lock();
        let (after, limit) = {
            let state = self.state.lock();
            (
                after.max(state.history.base().id),
                if committed_only { state.committed } else { state.history.last().id },
            )
        };
        if after >= limit {
            return Ok(None);
        }
        let mut batch = store.read(after)?;
        batch.keep_through(limit);
        Ok(Some(batch))
    }

    pub fn note_committed(&self, position: Position) {
        self.state.lock().note_committed(position);
    }

    /// For upkeep of the files that leaves the log as it is.
    pub fn with_store<T>(&self, work: impl FnOnce(&mut S, &History) -> T) -> T {
        let mut store = self.store.lock();
        work(&mut store, &self.summary().1)
    }

    pub fn trim(&self, through: TxId) -> io::Result<()> {
        let mut store = self.store.lock();
        // Beyond what this node knows to be committed, its records may not be the checkpoint's.
        let base = store.trim(through.min(self.committed()))?;
        self.state.lock().history.trim(base);
        Ok(())
    }
}

/// For the model check.
#[cfg(test)]
impl<S: Clone> Clone for Replica<S> {
    fn clone(&self) -> Self {
        let (store, state) = (self.store.lock().clone().into(), self.state.lock().clone().into());
        Self { incarnation: self.incarnation, store, state }
    }
}

#[cfg(test)]
impl<S> std::hash::Hash for Replica<S> {
    fn hash<H: std::hash::Hasher>(&self, hasher: &mut H) {
        (self.incarnation, &*self.state.lock()).hash(hasher);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Its first promise finds no room.
    #[derive(Default)]
    struct Disk {
        tries: u32,
        promised: Epoch,
    }

    impl Store for Disk {
        fn save_promise(&mut self, epoch: Epoch) -> io::Result<()> {
            self.tries += 1;
            if self.tries == 1 {
                return Err(io::ErrorKind::StorageFull.into());
            }
            self.promised = epoch;
            Ok(())
        }

        fn write(&mut self, _: &Batch, _: bool) -> io::Result<()> {
            Ok(())
        }

        fn read(&self, _: TxId) -> io::Result<Batch> {
            Err(io::ErrorKind::Unsupported.into())
        }

        fn trim(&mut self, id: TxId) -> io::Result<TxId> {
            Ok(id)
        }
    }

    const CLAIM: Claim = Claim { epoch: 1, nonce: 1 };

    fn with_unsaved_promise(now: Instant) -> Replica<Disk> {
        let replica = Replica::new(Disk::default(), Epoch(0), History::default(), 0, now);
        replica.promise(CLAIM, now).unwrap_err();
        replica
    }

    #[test]
    fn a_candidate_keeps_its_lease_while_a_slow_disk_saves_its_promise() {
        let now = Instant::now();
        let (replica, later) = (with_unsaved_promise(now), now + LEASE * 5);
        assert_eq!(replica.promise_again(CLAIM, later), None);
        assert!(!replica.probe(later + LEASE / 2).vacant);

        assert!(replica.promise(CLAIM, later).unwrap().shape.is_some());
        assert!(replica.promise_again(CLAIM, later).unwrap().shape.is_some());
        let rival = Claim { nonce: 2, ..CLAIM };
        assert_eq!(replica.promise_again(rival, later), None);
        assert_eq!(replica.promise(rival, later + LEASE).unwrap().shape, None);
    }

    #[test]
    fn no_record_is_stored_before_its_epochs_promise() {
        let replica = with_unsaved_promise(Instant::now());
        let batch = Some(Batch { previous: None, epoch: 1, records: vec![Default::default()] });
        replica.append(AppendRequest { epoch: 1, batch, ..AppendRequest::default() }).unwrap();
        assert_eq!(replica.with_store(|disk, _| disk.promised), Epoch(1));
    }
}
