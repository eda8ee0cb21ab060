//! The calls that change whole files, and snapshots.

use std::collections::BTreeSet;

use super::{MAX_SNAPSHOTS, Outcome, User};
use crate::{
    model::{File, is_in_snapshot},
    plan::{any_of, between, one_in, one_of},
};

impl User<'_> {
    pub(super) async fn set_replication(&self, path: &str) {
        // It often goes from one extreme to the other.
        let (plan, before) = (&self.world.plan, self.world.model.borrow().files[path].replication);
        let opposite = if before == 3 { plan.least_replication } else { 3 };
        let replication = one_of([opposite, opposite, plan.replication()]);
        tracing::info!("to {replication}");
        let origins = self.world.model.borrow().files[path].origins.clone();
        self.world.model.borrow_mut().note_replication(&origins, replication);
        self.world.model.borrow_mut().file(path).version = None;
        let outcome = self.judge(path, self.client.hdfs.set_replication(path, replication).await);
        let mut model = self.world.model.borrow_mut();
        let mut file = model.file(path).clone();
        match outcome {
            Outcome::Done(is_there) => {
                assert!(is_there, "a file is gone: {path}");
                file.replication = replication;
            }
            Outcome::Refused(_) => {}
            Outcome::Unknown => file.replication = file.replication.min(replication),
        }
        model.put(path.into(), file);
    }

    pub(super) async fn truncate(&mut self, path: &str) {
        let mut file = self.world.model.borrow_mut().release(path);
        let edge = any_of(file.blocks.iter().map(|(_, range)| range.end)).filter(|_| !one_in(3));
        let length = edge.unwrap_or_else(|| between(0..=file.bytes.len() as u64) as usize);
        tracing::info!("to {length}");
        match self.judge(path, self.client.hdfs.truncate(path, length as u64).await) {
            Outcome::Done(is_ready) => {
                file.settle(file.bytes[..length].to_vec());
                file.blocks.retain(|(_, range)| range.end <= length);
                file.is_open = !is_ready;
            }
            Outcome::Refused(_) => {}
            Outcome::Unknown => return,
        }
        let is_open = file.is_open;
        self.world.model.borrow_mut().put(path.into(), file);
        if is_open && one_in(2) {
            tokio::time::sleep(crate::plan::millis(0..=500)).await;
            drop(self.recover(path).await);
        }
    }

    pub(super) async fn concat(&self, target: &str) {
        let directory = |path: &str| path.rsplit_once('/').map(|(it, _)| it.to_owned());
        let fits = |path: &str, file: &File| {
            directory(path) == directory(target)
                && path != target
                && !file.is_open
                && !file.is_doubtful
        };
        let Some(source) = any_of(self.paths(fits)) else { return };
        tracing::info!("with {source}");
        let [mut head, tail] =
            [target, &source].map(|it| self.world.model.borrow_mut().release(it));
        self.world.model.borrow_mut().note_replication(&tail.origins, head.replication);
        let joined = self.client.hdfs.concat(target, std::slice::from_ref(&source)).await;
        match self.judge(target, joined) {
            Outcome::Done(()) => {
                let shift = head.bytes.len();
                let moved =
                    tail.blocks.iter().map(|(id, it)| (*id, it.start + shift..it.end + shift));
                head.blocks.extend(moved);
                head.origins.extend(tail.origins);
                head.settle([&head.bytes[..], &tail.bytes].concat());
            }
            Outcome::Refused(_) => self.world.model.borrow_mut().put(source, tail),
            Outcome::Unknown => return,
        }
        self.world.model.borrow_mut().put(target.into(), head);
    }

    pub(super) async fn rename(&mut self, path: &str) {
        let target = self.new_path();
        tracing::info!("to {target}");
        self.world.model.borrow_mut().file(path).version = None;
        let outcome = self.judge(path, self.client.hdfs.rename(path, &target, false).await);
        let mut model = self.world.model.borrow_mut();
        let (file, writer) = (model.files.remove(path), self.writers.remove(path));
        let path = match outcome {
            Outcome::Done(()) => target,
            Outcome::Refused(_) => path.into(),
            Outcome::Unknown => return,
        };
        self.writers.extend(writer.map(|writer| (path.clone(), writer)));
        model.put(path, file.expect("it was there"));
    }

    pub(super) async fn delete(&mut self, path: &str) {
        let (file, _writer) =
            (self.world.model.borrow_mut().release(path), self.writers.remove(path));
        match self.judge(path, self.client.hdfs.delete(path, false).await) {
            Outcome::Done(was_there) => assert!(was_there, "a file is gone: {path}"),
            Outcome::Refused(_) => self.world.model.borrow_mut().put(path.into(), file),
            Outcome::Unknown => {}
        }
    }

    pub(super) async fn make_or_delete_snapshot(&self) {
        let paths = self.paths(|path, _| is_in_snapshot(path));
        let names: BTreeSet<_> = paths.iter().filter_map(|path| path.split('/').nth(4)).collect();
        match any_of(&names).filter(|_| names.len() >= MAX_SNAPSHOTS) {
            Some(name) if one_in(3) => self.delete_snapshot(name).await,
            Some(_) => {}
            None => self.make_snapshot().await,
        }
    }

    async fn make_snapshot(&self) {
        let (root, model) = (self.home.snapshot_root(), &self.world.model);
        let paths = self.paths(|path, _| path.starts_with(&root) && !is_in_snapshot(path));
        if paths.is_empty() {
            return;
        }
        let name = format!("s{}", model.borrow_mut().number());
        tracing::info!("makes {name}");
        let made = self.client.hdfs.create_snapshot(&root, Some(&name)).await;
        let Outcome::Done(_) = self.judge(&root, made) else { return };
        let mut unsettled = Vec::new();
        for path in paths {
            let file = model.borrow().files[&path].clone();
            let frozen = format!("{root}/.snapshot/{name}{}", &path[root.len()..]);
            unsettled.extend(file.is_open.then(|| frozen.clone()));
            // Bytes that were only flushed may be in it, or not.
            model.borrow_mut().put(frozen, File { flushed: (0, 0), ..file });
        }
        for path in unsettled {
            drop(self.read(&path).await);
        }
    }

    async fn delete_snapshot(&self, name: &str) {
        let (root, model) = (self.home.snapshot_root(), &self.world.model);
        tracing::info!("deletes {name}");
        let prefix = format!("{root}/.snapshot/{name}/");
        let paths = self.paths(|path, _| path.starts_with(&prefix));
        let files: Vec<_> = paths.iter().map(|path| model.borrow_mut().release(path)).collect();
        // It may hold files that the model has lost track of.
        let is_partial = model.borrow().is_partial;
        model.borrow_mut().doubt(|_| is_partial);
        let deleted = self.client.hdfs.delete_snapshot(&root, name).await;
        if let Outcome::Refused(_) = self.judge(&root, deleted) {
            paths
                .into_iter()
                .zip(files)
                .for_each(|(path, file)| model.borrow_mut().put(path, file));
        }
    }
}
