//! The masters go back to an earlier state, while the DataNodes keep theirs.

use std::time::Duration;

use howdah_journal::{Evidence, MasterSet, Rebuild};
use howdah_runtime::{
    Role, control::hdfs::BackUpRequest, disk::Contents, settings::MAIN_NAMESPACE,
};
use howdah_wire::hdfs::{SafeModeAction, SetSafeModeRequest, client_protocol::SET_SAFE_MODE};
use tokio::time::sleep;

use crate::{
    faults::Taken,
    machine::{CONTROL_PORT, Machine},
    operator::{COMMAND_TIMEOUT, within},
    plan::{any_of, millis, one_in, one_of},
    world::{TLS, World, patiently},
};

/// Other faults may stand in its way for a while.
const RESTORE_LIMIT: Duration = Duration::from_mins(10);

/// Each with the index of its past in the model.
#[derive(Default)]
pub struct Archive {
    backups: Vec<(usize, String)>,
    /// What each master's volume held at one instant.
    volumes: Vec<(usize, Vec<Contents>)>,
}

impl World {
    /// Returns where the backup is. A NameNode writes a checkpoint for it, and trims the journal.
    pub async fn back_up(&self) -> Result<String, String> {
        let (mut active, _) = self.operator.look().await?;
        Ok(within(COMMAND_TIMEOUT, active.back_up(BackUpRequest {})).await?.location)
    }

    /// Makes a backup, or loses all masters' volumes and restores any one of the backups.
    pub async fn restore(&self) {
        let Some(_taken) = self.take_masters() else { return };
        let backup = any_of(&self.archive.borrow().backups).cloned();
        let Some((past, location)) = backup.filter(|_| !one_in(3)) else {
            let past = self.model.borrow_mut().begin_past();
            if let Ok(location) = self.back_up().await {
                tracing::warn!("past {past} is backed up");
                self.model.borrow_mut().end_past(past);
                self.archive.borrow_mut().backups.push((past, location));
            }
            return;
        };
        self.restore_from.replace(Some(location));
        self.travel(past, |_, machine| machine.disk.wipe().unwrap());
        let rebuilt = patiently(RESTORE_LIMIT, async || self.rebuild_journal().await).await;
        rebuilt.unwrap_or_else(|why| panic!("a restore never ended: {why}"));
        if one_in(4) {
            self.leave_safe_mode(SafeModeAction::ForceExit).await;
        }
    }

    /// Copies all masters' volumes, or puts any one of the copies back.
    pub async fn roll_back(&self) {
        let Some(taken) = self.take_masters() else { return };
        let copy = any_of(&self.archive.borrow().volumes).cloned();
        let Some((past, volumes)) = copy.filter(|_| !one_in(3)) else {
            let past = self.model.borrow_mut().begin_past();
            tracing::warn!("past {past} is copied");
            self.model.borrow_mut().end_past(past);
            let volumes = self.masters().map(|it| it.disk.contents().unwrap()).collect();
            return self.archive.borrow_mut().volumes.push((past, volumes));
        };
        self.restore_from.take();
        self.travel(past, |index, machine| machine.disk.put_back(volumes[index].clone()).unwrap());
        drop(taken);
        if one_in(2) {
            sleep(millis(0..=8000)).await;
            let Some(_taken) = self.take_masters() else { return };
            let actions = [SafeModeAction::Leave, SafeModeAction::Leave, SafeModeAction::ForceExit];
            self.leave_safe_mode(one_of(actions)).await;
        }
    }

    /// As `dfsadmin -safemode` does. A forced exit deletes the blocks that the namespace never had.
    pub async fn leave_safe_mode(&self, action: SafeModeAction) {
        tracing::warn!("the administrator tells safe mode to {action:?}");
        self.model.borrow_mut().doubt(|_| action == SafeModeAction::ForceExit);
        let request = |_| SetSafeModeRequest { action: action.into(), active_only: true };
        drop(self.hdfs().call("/", SET_SAFE_MODE, request).await);
    }

    fn take_masters(&self) -> Option<Vec<Taken<'_>>> {
        self.masters().map(Taken::new).collect()
    }

    fn travel(&self, past: usize, change_disk: impl Fn(usize, &Machine)) {
        tracing::warn!("the masters go back to past {past}");
        for (index, machine) in self.masters().enumerate() {
            machine.kill();
            change_disk(index, machine);
        }
        self.operator.forget_epochs();
        self.model.borrow_mut().go_back_to(past);
        self.travelled.notify_waiters();
    }

    /// As the operator does while `restoreFrom` is set. After a try that was cut short, as `howdah
    /// cluster recover` does.
    async fn rebuild_journal(&self) -> Result<(), String> {
        let id = self.operator.cluster_id.get().expect("the cluster is formatted");
        if self.ensure_formatted(Evidence::Found(id.clone())).await.is_ok() {
            return Ok(());
        }
        let name_nodes =
            self.of(Role::NameNode).map(|it| (it.name.clone(), it.address(CONTROL_PORT)));
        let sets = vec![MasterSet::of_namespace(MAIN_NAMESPACE, name_nodes.collect())];
        let nodes = self.addresses(Role::JournalNode, CONTROL_PORT);
        let plan = Rebuild::plan(&TLS, &nodes, id.clone(), sets).await;
        plan.map_err(|it| it.to_string())?.carry_out().await.map_err(|it| it.to_string())?;
        Err("the journal has only just been rebuilt".into())
    }
}
