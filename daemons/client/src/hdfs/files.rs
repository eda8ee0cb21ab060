//! The common calls on files and directories. [`Hdfs::call`] makes the rest.

use std::io;

use howdah_runtime::Role;
use howdah_wire::{
    RemoteError, exception,
    hdfs::{client_protocol::*, *},
};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use tokio::io::AsyncBufRead;

use super::{Hdfs, Route, not_found};
use crate::{Error, glob, http::Http, path};

impl Hdfs {
    /// `None` if there is no such path.
    pub async fn status(&self, path: &str) -> Result<Option<FileStatus>, Error> {
        let status = self.call(path, GET_FILE_INFO, |path| PathRequest { path }).await?.status;
        if status.is_some() {
            return Ok(status);
        }
        let (view, path) = self.locate(path)?;
        Ok(self.0.mounts.pins(view, &path).then(|| self.mount_point("")))
    }

    /// Like [`Self::status`], where a missing path is an error.
    pub async fn stat(&self, path: &str) -> Result<FileStatus, Error> {
        self.status(path).await?.ok_or_else(|| not_found(path))
    }

    /// A directory's entries. A file gives itself, with an empty name.
    pub async fn list(&self, path: &str) -> Result<Vec<FileStatus>, Error> {
        self.pages(path, false)?.all().await
    }

    /// Like [`Self::list`], with each file's block locations.
    pub async fn list_located(&self, path: &str) -> Result<Vec<FileStatus>, Error> {
        self.pages(path, true)?.all().await
    }

    /// Lists a directory a page at a time.
    pub fn pages(&self, path: &str, need_locations: bool) -> Result<Pages, Error> {
        let (view, shown) = self.locate(path)?;
        let mounted = self.0.mounts.names_in(view, &shown);
        let Route { name_node, path } = self.route(path)?;
        Ok(Pages {
            rpc: name_node.rpc.clone(),
            request: Some(GetListingRequest { path, start_after: Vec::new(), need_locations }),
            mounted: mounted.iter().map(|name| self.mount_point(name)).collect(),
        })
    }

    /// The matches of a pattern, in order, each with its whole `hdfs://` path.
    pub async fn glob(&self, pattern: &str) -> Result<Vec<(String, FileStatus)>, Error> {
        let view = View { hdfs: self, prefix: format!("hdfs://{}", self.locate(pattern)?.0) };
        let pattern = Some(path::Uri::parse(pattern).path).filter(|path| !path.is_empty());
        let matches = glob::search(&view, &self.home(), pattern.unwrap_or("/")).await?;
        Ok(matches
            .into_iter()
            .map(|(path, status)| (view.prefix.clone() + &path, status))
            .collect())
    }

    /// Makes a directory and its parents. The umask applies to `mode`.
    pub async fn mkdirs(&self, path: &str, mode: u32) -> Result<(), Error> {
        let (masked, unmasked) = ((mode & !self.0.settings.umask).into(), Some(mode.into()));
        let request = |path| MkdirsRequest { path, masked, create_parent: true, unmasked };
        self.call(path, MKDIRS, request).await.map(drop)
    }

    /// Moves `source` to exactly `target`, in one step.
    pub async fn rename(&self, source: &str, target: &str, overwrite: bool) -> Result<(), Error> {
        self.rename2(source, target, overwrite, false).await
    }

    /// Like [`Self::rename`], but needs the right to delete `source`.
    pub async fn rename_to_trash(&self, source: &str, target: &str) -> Result<(), Error> {
        self.rename2(source, target, false, true).await
    }

    /// Returns whether there was anything to delete. It does not use the trash.
    pub async fn delete(&self, path: &str, recursive: bool) -> Result<bool, Error> {
        self.check_unpinned(path)?;
        Ok(self.call(path, DELETE, |path| DeleteRequest { path, recursive }).await?.result)
    }

    pub async fn set_permission(&self, path: &str, mode: u32) -> Result<(), Error> {
        let request = |path| SetPermissionRequest { path, permission: mode.into() };
        self.call(path, SET_PERMISSION, request).await.map(drop)
    }

    pub async fn set_owner(
        &self,
        path: &str,
        owner: Option<String>,
        group: Option<String>,
    ) -> Result<(), Error> {
        self.call(path, SET_OWNER, |path| SetOwnerRequest { path, owner, group }).await.map(drop)
    }

    /// `None` leaves a time as it is.
    pub async fn set_times(
        &self,
        path: &str,
        modified_ms: Option<u64>,
        accessed_ms: Option<u64>,
    ) -> Result<(), Error> {
        let [modified_ms, accessed_ms] =
            [modified_ms, accessed_ms].map(|time| time.unwrap_or(TIME_UNCHANGED));
        let request = |path| SetTimesRequest { path, modified_ms, accessed_ms };
        self.call(path, SET_TIMES, request).await.map(drop)
    }

    /// Returns whether `path` is a file.
    pub async fn set_replication(&self, path: &str, replication: u32) -> Result<bool, Error> {
        let request = |path| SetReplicationRequest { path, replication };
        Ok(self.call(path, SET_REPLICATION, request).await?.result)
    }

    /// Counts what is at and below `path` in its own namespace.
    pub async fn content_summary(&self, path: &str) -> Result<ContentSummary, Error> {
        Ok(self.call(path, GET_CONTENT_SUMMARY, |path| PathRequest { path }).await?.summary)
    }

    /// Where all of a file's blocks are.
    pub async fn block_locations(&self, path: &str) -> Result<LocatedBlocks, Error> {
        self.route(path)?.blocks().await
    }

    /// Moves the blocks of `sources` to the end of `target`.
    pub async fn concat(&self, target: &str, sources: &[String]) -> Result<(), Error> {
        let sources = sources.iter().map(|source| self.beside(target, source));
        let sources = sources.collect::<Result<_, _>>()?;
        self.call(target, CONCAT, |target| ConcatRequest { target, sources }).await.map(drop)
    }

    /// Returns whether the file is ready at once. If not, its last block is still being cut.
    pub async fn truncate(&self, path: &str, length: u64) -> Result<bool, Error> {
        let Route { name_node, path } = self.route(path)?;
        let request = TruncateRequest { path, length, client: name_node.client_name.clone() };
        Ok(name_node.rpc.call(TRUNCATE, &request).await?.result)
    }

    /// Takes a file from its writer. Returns whether it is closed; if not, it soon will be.
    pub async fn recover_lease(&self, path: &str) -> Result<bool, Error> {
        let Route { name_node, path } = self.route(path)?;
        let request = RecoverLeaseRequest { path, client: name_node.client_name.clone() };
        Ok(name_node.rpc.call(RECOVER_LEASE, &request).await?.result)
    }

    pub async fn is_file_closed(&self, path: &str) -> Result<bool, Error> {
        Ok(self.call(path, IS_FILE_CLOSED, |path| PathRequest { path }).await?.result)
    }

    pub async fn allow_snapshots(&self, root: &str) -> Result<(), Error> {
        self.call(root, ALLOW_SNAPSHOT, |path| PathRequest { path }).await.map(drop)
    }

    /// Returns the snapshot's path. With no name, it is named after the time.
    pub async fn create_snapshot(&self, root: &str, name: Option<&str>) -> Result<String, Error> {
        let request = |root| CreateSnapshotRequest { root, name: name.map(String::from) };
        Ok(self.call(root, CREATE_SNAPSHOT, request).await?.path)
    }

    pub async fn delete_snapshot(&self, root: &str, name: &str) -> Result<(), Error> {
        let request = |root| DeleteSnapshotRequest { root, name: name.into() };
        self.call(root, DELETE_SNAPSHOT, request).await.map(drop)
    }

    /// The text of `/fsck` on the active NameNode of the namespace that holds `path`. `options` are
    /// the page's parameters, such as `("delete", "1")`.
    pub async fn fsck(
        &self,
        path: &str,
        options: &[(&str, String)],
    ) -> io::Result<impl AsyncBufRead + Unpin + use<>> {
        let subject = [("ugi", self.user().to_owned()), ("path", self.resolve(path)?.1)];
        self.page(path, "/fsck", &[&subject, options].concat()).await
    }

    /// Fetches a page from the active NameNode of the namespace that holds `path`.
    pub async fn page(
        &self,
        path: &str,
        page: &str,
        query: &[(&str, String)],
    ) -> io::Result<impl AsyncBufRead + Unpin + use<>> {
        let (address, token) = (self.active_http_address(path).await?, self.token(path)?);
        let pairs = query.iter().map(|(name, value)| {
            format!("{name}={}", utf8_percent_encode(value, NON_ALPHANUMERIC))
        });
        let target = format!("{page}?{}", pairs.collect::<Vec<_>>().join("&"));
        Http::new(self.config())?.get(Role::NameNode, &address, &target, token.as_ref()).await
    }

    /// The defaults of the namespace that holds `path`.
    pub async fn server_defaults(&self, path: &str) -> Result<ServerDefaults, Error> {
        self.route(path)?.name_node.defaults().await.cloned()
    }

    async fn rename2(
        &self,
        source: &str,
        target: &str,
        overwrite: bool,
        to_trash: bool,
    ) -> Result<(), Error> {
        self.check_unpinned(source)?;
        let target = self.beside(source, target)?;
        let request = |source| Rename2Request { source, target, overwrite, to_trash };
        self.call(source, RENAME2, request).await.map(drop)
    }

    /// The path of `other` within the namespace of `path`.
    fn beside(&self, path: &str, other: &str) -> Result<String, Error> {
        let (service, inner) = self.resolve(other)?;
        if service != self.resolve(path)?.0 {
            let message = format!("{path} and {other} are in different namespaces");
            return Err(RemoteError::new(exception::IO, message).into());
        }
        Ok(inner)
    }

    fn check_unpinned(&self, path: &str) -> Result<(), Error> {
        let (view, path) = self.locate(path)?;
        if self.0.mounts.pins(view, &path) {
            let message = format!("{path} is or holds the mount point of another namespace");
            return Err(RemoteError::new(exception::ACCESS_CONTROL, message).into());
        }
        Ok(())
    }

    /// Made up, so that a listing does not depend on the namespaces mounted in it.
    fn mount_point(&self, name: &str) -> FileStatus {
        FileStatus {
            file_type: FileType::Directory.into(),
            name: name.into(),
            permission: 0o555.into(),
            owner: self.user().into(),
            group: self.user().into(),
            ..FileStatus::default()
        }
    }
}

impl Route {
    pub(super) async fn blocks(&self) -> Result<LocatedBlocks, Error> {
        let path = self.path.clone();
        let request = GetBlockLocationsRequest { path, offset: 0, length: i64::MAX as u64 };
        let response = self.name_node.rpc.call(GET_BLOCK_LOCATIONS, &request).await?;
        response.locations.ok_or_else(|| not_found(&self.path))
    }
}

/// A listing in progress.
pub struct Pages {
    rpc: howdah_wire::rpc::Client,
    request: Option<GetListingRequest>,
    mounted: Vec<FileStatus>,
}

impl Pages {
    /// Leaves out the names up to this one.
    pub fn after(mut self, name: &str) -> Self {
        self.mounted.retain(|mounted| &mounted.name[..] > name.as_bytes());
        self.request.iter_mut().for_each(|request| request.start_after = name.into());
        self
    }

    pub async fn next(&mut self) -> Result<Option<Vec<FileStatus>>, Error> {
        let Some(request) = &mut self.request else { return Ok(None) };
        let Listing { mut entries, remaining } =
            match self.rpc.call(GET_LISTING, request).await?.listing {
                Some(listing) => listing,
                None if self.mounted.is_empty() => return Err(not_found(&request.path)),
                None => Listing::default(),
            };
        match entries.last() {
            Some(last) if remaining > 0 => request.start_after = last.name.clone(),
            _ => self.request = None,
        }
        entries.retain(|entry| self.mounted.iter().all(|mounted| mounted.name != entry.name));
        if self.request.is_none() {
            entries.append(&mut self.mounted);
        }
        Ok(Some(entries))
    }

    async fn all(mut self) -> Result<Vec<FileStatus>, Error> {
        let mut all = Vec::new();
        while let Some(page) = self.next().await? {
            all.extend(page);
        }
        Ok(all)
    }
}

struct View<'a> {
    hdfs: &'a Hdfs,
    prefix: String,
}

impl glob::Tree for View<'_> {
    async fn status(&self, path: &str) -> Result<Option<FileStatus>, Error> {
        self.hdfs.status(&(self.prefix.clone() + path)).await
    }

    async fn list(&self, path: &str) -> Result<Vec<FileStatus>, Error> {
        self.hdfs.list(&(self.prefix.clone() + path)).await
    }
}
