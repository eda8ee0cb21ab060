//! Reading, listing and fsck.

use std::collections::BTreeSet;

use howdah_wire::exception;
use tokio::io::AsyncReadExt;

use super::User;
use crate::model::is_in_snapshot;

impl User<'_> {
    /// A read may fail while there are faults, but it may never give what the model does not allow.
    pub async fn read(&self, path: &str) -> Result<Vec<u8>, String> {
        let read = self.client.hdfs.read(path).await;
        tracing::info!("{path} is read: {:?}", read.as_ref().map(Vec::len));
        let bytes = read.map_err(|error| {
            assert!(!error.is(exception::FILE_NOT_FOUND), "a file is gone: {path}");
            error.to_string()
        })?;
        self.world.model.borrow().check_read(path, &bytes);
        // The first read of a snapshot settles what it holds of a file that was open.
        if is_in_snapshot(path) && self.world.model.borrow().files[path].is_open {
            self.settle(path, bytes.clone());
        }
        Ok(bytes)
    }

    /// Returns the report's last line. No block is ever lost, so `-delete` must delete nothing.
    pub async fn fsck(&self, delete: bool) -> Result<String, String> {
        let flags = if delete { &["delete"][..] } else { &["includeSnapshots", "openforwrite"] };
        let options: Vec<_> = flags.iter().map(|&flag| (flag, "1".into())).collect();
        let fetch = async {
            let mut report = String::new();
            let mut page = self.client.hdfs.fsck(&self.home.path(), &options).await?;
            page.read_to_string(&mut report).await.map(|_| report)
        };
        let report = fetch.await.map_err(|it| it.to_string())?;
        tracing::debug!("{report}");
        if delete {
            self.check_listing().await?;
        }
        Ok(report.lines().last().unwrap_or_default().into())
    }

    /// Panics unless the home has the model's files, and if the model is whole, no others.
    pub async fn check_listing(&self) -> Result<(), String> {
        let mut found = BTreeSet::new();
        for directory in self.home.directories() {
            let entries = self.client.hdfs.list(&directory).await.map_err(|it| it.to_string())?;
            found.extend(entries.iter().map(|entry| format!("{directory}/{}", entry.name())));
        }
        for path in self.paths(|path, _| !is_in_snapshot(path)) {
            assert!(found.remove(&path), "a file is gone: {path}");
        }
        let is_partial = self.world.model.borrow().is_partial;
        assert!(found.is_empty() || is_partial, "files that should not exist: {found:?}");
        Ok(())
    }
}
