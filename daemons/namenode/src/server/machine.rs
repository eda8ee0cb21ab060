//! The NameNode as the journal's state machine.

use std::io::{self, BufRead, Write};

use howdah_host::random::random;
use howdah_journal::{StateMachine, TxId, Writer};
use howdah_runtime::{ClusterId, clock};
use prost::Message;

use super::NameNode;
use crate::{
    namespace::{FEATURE_LEVEL, Namespace},
    ops::User,
    proto::{RaiseFeatureLevel, Record, edit::Kind as Edit},
    state::State,
};

impl StateMachine for NameNode {
    fn load(&self, cluster: &ClusterId, checkpoint: Option<&mut dyn BufRead>) -> io::Result<()> {
        // The old state goes first, so that two are never in memory. DataNodes reconnect, and report again.
        let old = {
            let mut inner = self.inner.write();
            inner.cluster_id.clear();
            inner.sessions.clear();
            std::mem::replace(&mut inner.state, self.new_state(Namespace::new()))
        };
        drop(old);

        let state =
            self.new_state(checkpoint.map_or_else(|| Ok(Namespace::new()), Namespace::load)?);
        let mut inner = self.inner.write();
        inner.state = state;
        inner.cluster_id = cluster.to_string();
        inner.block_pool = cluster.block_pool(&self.settings.namespace);
        Ok(())
    }

    fn apply(&self, _: TxId, record: &[u8]) -> io::Result<()> {
        let record = Record::decode(record)?;
        self.inner.write().state.apply_record(&record, super::now().instant)
    }

    fn save(&self, out: &mut dyn Write, cut: &mut dyn FnMut()) -> io::Result<()> {
        let inner = self.inner.read();
        cut();
        inner.state.namespace.save(out)
    }

    fn activate(&self, writer: Writer) {
        let mut inner = self.inner.write();
        inner.state.activate(writer.epoch().0);
        inner.writer = Some(writer);
        if !inner.state.namespace.initialized {
            inner
                .journal(User::SYSTEM, |change, _| {
                    change
                        .edit(Edit::RaiseFeatureLevel(RaiseFeatureLevel { level: FEATURE_LEVEL }));
                    change.initialize()
                })
                .expect("an empty namespace has room");
        }
        self.chores.notify_one();
    }

    fn deactivate(&self) {
        let mut inner = self.inner.write();
        inner.writer = None;
        inner.state.deactivate();
        self.progress.notify_waiters();
    }

    fn skip_lost_records(&self) -> io::Result<()> {
        let mut inner = self.inner.write();
        // What DataNodes have reported is judged afresh.
        inner.sessions.clear();
        let mut namespace = std::mem::replace(&mut inner.state.namespace, Namespace::new());
        let skipped = namespace.blocks.skip_lost_edits(clock::now_ms());
        inner.state = self.new_state(namespace);
        skipped
    }
}

impl NameNode {
    fn new_state(&self, namespace: Namespace) -> State {
        State::new(namespace, self.settings.hdfs.clone(), random(), super::now().instant)
    }
}
