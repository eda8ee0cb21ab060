//! The HDFS client.
//!
//! A path is absolute, relative to the user's home, or a whole `hdfs://NAME/path`.

mod block_reader;
mod checksum;
mod files;
mod membership;
mod mounts;
mod namenode;
mod open_file;
mod pipeline;
mod reader;
mod settings;
mod streamer;
mod trash;
mod writer;

use std::{collections::HashMap, io, sync::Arc};

use howdah_wire::{
    RemoteError, Token, exception,
    hdfs::{DELEGATION_TOKEN_KIND, client_protocol},
    rpc::{Client, Login, Method},
};
use parking_lot::Mutex;
use prost::Message;

use self::{block_reader::DataNodes, mounts::Mounts, namenode::NameNode};
pub use self::{
    checksum::FileChecksum,
    files::Pages,
    reader::FileReader,
    settings::{NameService, Settings},
    writer::{CreateOptions, FileWriter},
};
use crate::{
    Config, Error, Identity,
    path::{self, Uri},
};

/// A shared handle. It connects when first used.
#[derive(Clone)]
pub struct Hdfs(Arc<Shared>);

struct Shared {
    config: Config,
    settings: Settings,
    identity: Identity,
    /// What each connection says, besides its user and token.
    login: Login,
    /// The authority of paths that have none.
    default: Option<String>,
    mounts: Mounts,
    name_nodes: Mutex<HashMap<String, Arc<NameNode>>>,
    data_nodes: DataNodes,
}

/// Where a path really is.
#[derive(Clone)]
struct Route {
    name_node: Arc<NameNode>,
    path: String,
}

impl Hdfs {
    pub fn new(config: &Config, identity: &Identity) -> io::Result<Self> {
        Self::with_login(
            config,
            identity,
            Login { private: config.is_private(), ..Login::default() },
        )
    }

    pub(crate) fn with_login(
        config: &Config,
        identity: &Identity,
        login: Login,
    ) -> io::Result<Self> {
        let default = config.trimmed("fs.defaultFS").unwrap_or_default();
        let default = Uri::parse(&default);
        Ok(Self(Arc::new(Shared {
            config: config.clone(),
            settings: Settings::read(config)?,
            identity: identity.clone(),
            login,
            default: default.authority.filter(|_| is_ours(default.scheme)).map(String::from),
            mounts: Mounts::read(config),
            name_nodes: Mutex::default(),
            data_nodes: DataNodes::default(),
        })))
    }

    pub fn user(&self) -> &str {
        &self.0.identity.user
    }

    pub fn identity(&self) -> &Identity {
        &self.0.identity
    }

    pub fn home(&self) -> String {
        path::join(&self.0.settings.home_prefix, self.user())
    }

    pub fn config(&self) -> &Config {
        &self.0.config
    }

    pub fn settings(&self) -> &Settings {
        &self.0.settings
    }

    /// The whole form of a path: `hdfs://NAME/a/b`.
    pub fn qualify(&self, path: &str) -> Result<String, Error> {
        let (authority, path) = self.locate(path)?;
        Ok(format!("hdfs://{authority}{path}"))
    }

    /// The name service that holds a path once mounts are followed, and the path within it.
    pub fn resolve(&self, path: &str) -> Result<(String, String), Error> {
        let (authority, path) = self.locate(path)?;
        let (authority, path) = self.0.mounts.follow(authority, path);
        Ok((authority.to_owned(), path))
    }

    /// The NameNodes of the namespace that holds `path`.
    pub fn name_service(&self, path: &str) -> Result<NameService, Error> {
        Ok(NameService::read(&self.0.config, &self.resolve(path)?.0)?)
    }

    /// A client of just one of a name service's NameNodes, be it active or not.
    pub fn name_node(&self, service: &NameService, address: &str) -> Client {
        let only = NameService { rpc: vec![address.to_owned()], ..service.clone() };
        NameNode::new(self.login_at(service), only, &self.0.settings).rpc
    }

    /// The token for the namespace that holds `path`.
    pub fn token(&self, path: &str) -> Result<Option<Token>, Error> {
        Ok(self.login_at(&self.name_service(path)?).token)
    }

    fn login_at(&self, service: &NameService) -> Login {
        let Login { user, token, .. } = self.0.identity.login(|token| {
            token.kind == DELEGATION_TOKEN_KIND
                && (token.service.strip_prefix("ha-hdfs:") == Some(&service.name)
                    || service.rpc.contains(&token.service))
        });
        Login { user, token, ..self.0.login.clone() }
    }

    /// The HTTP address of the active NameNode of the namespace that holds `path`.
    pub async fn active_http_address(&self, path: &str) -> Result<String, Error> {
        let (rpc, service) = (&self.route(path)?.name_node.rpc, self.name_service(path)?);
        rpc.call(client_protocol::MSYNC, &Default::default()).await?;
        let mut nodes = service.rpc.iter().zip(service.http);
        let active = nodes.find(|(address, _)| Some(address.as_str()) == rpc.current_address());
        Ok(active.ok_or(io::Error::other("dfs.namenode.http-address is not set"))?.1)
    }

    /// Makes any call of the namespace that holds `path`. `request` gets the path within it.
    pub async fn call<Q: Message, R: Message + Default>(
        &self,
        path: &str,
        method: Method<Q, R>,
        request: impl FnOnce(String) -> Q,
    ) -> Result<R, Error> {
        let Route { name_node, path } = self.route(path)?;
        name_node.rpc.call(method, &request(path)).await
    }

    fn locate<'a>(&'a self, text: &'a str) -> Result<(&'a str, String), Error> {
        let Uri { scheme, authority, path } = Uri::parse(text);
        let refuse = |message: String| RemoteError::new(exception::ILLEGAL_ARGUMENT, message);
        if text.is_empty() {
            return Err(refuse("Can not create a Path from an empty string".into()).into());
        }
        if !is_ours(scheme) {
            return Err(refuse(format!("{text} is not in HDFS")).into());
        }
        let authority = authority
            .or(self.0.default.as_deref())
            .ok_or_else(|| refuse("fs.defaultFS does not name an HDFS cluster".into()))?;
        let base =
            if path.is_empty() || path.starts_with('/') { String::new() } else { self.home() };
        Ok((authority, path::resolve(&base, path)))
    }

    fn route(&self, path: &str) -> Result<Route, Error> {
        let (authority, path) = self.resolve(path)?;
        let mut known = self.0.name_nodes.lock();
        if let Some(name_node) = known.get(&authority) {
            return Ok(Route { name_node: name_node.clone(), path });
        }
        let service = NameService::read(&self.0.config, &authority)?;
        let name_node = Arc::new(NameNode::new(self.login_at(&service), service, &self.0.settings));
        known.insert(authority, name_node.clone());
        Ok(Route { name_node, path })
    }
}

fn is_ours(scheme: Option<&str>) -> bool {
    matches!(scheme, None | Some("hdfs" | "viewfs"))
}

fn not_found(path: &str) -> Error {
    RemoteError::new(exception::FILE_NOT_FOUND, format!("File does not exist: {path}")).into()
}
