//! The first step of an operation that carries data: saying where to take it.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use axum::{
    http::{HeaderName, StatusCode, header, request::Parts, uri::Authority},
    response::{IntoResponse, Response},
};
use howdah_host::random::rng;
use howdah_runtime::Encrypted;
use howdah_wire::{
    RemoteError, exception,
    hdfs::{client_protocol::*, datanode_report_request::Filter, *},
    net,
};
use parking_lot::Mutex;
use rand::seq::IteratorRandom;
use serde_json::json;
use tokio::time::Instant;

use super::{Call, params::illegal, reply, to_ascii};
use crate::Error;

const NODE_LIST_LIFE: Duration = Duration::from_secs(2);

pub struct Redirector {
    pub namespace: String,
    /// Whoever calls a NameNode by one of these is inside the cluster, and can reach DataNodes.
    inside_names: Vec<String>,
    live_nodes: Mutex<Option<(Instant, Arc<[DatanodeInfo]>)>>,
}

impl Redirector {
    pub fn new(namespace: &str, name_nodes: &[String]) -> Self {
        let hosts =
            name_nodes.iter().filter_map(|address| Some(address.rsplit_once(':')?.0.to_owned()));
        Self {
            namespace: namespace.to_owned(),
            inside_names: hosts.collect(),
            live_nodes: Mutex::default(),
        }
    }

    pub(super) async fn redirect(
        &self,
        call: &Call,
        head: &Parts,
        peer: SocketAddr,
    ) -> Result<Response, Error> {
        let field = |name: HeaderName| head.headers.get(name).and_then(|value| value.to_str().ok());
        let host: Option<Authority> = field(header::HOST).and_then(|host| host.parse().ok());
        let host = host.ok_or_else(|| illegal("the request has no valid Host"))?;
        let (path, mut query) = (head.uri.path(), head.uri.query().unwrap_or_default().to_owned());
        let holders = if call.op == "CREATE" {
            Vec::new()
        } else {
            let message = format!("File {} not found.", call.path);
            let missing = RemoteError::new(exception::FILE_NOT_FOUND, message);
            let status = call.hdfs.status(&call.path).await?.ok_or(missing)?;
            if call.op == "APPEND" {
                // Java's client takes the file to be open from here on, and may rename it.
                query = format!("fileid={}&{query}", status.file_id);
            }
            holders(call, status.length).await?
        };
        // Clients do not take their headers along to another host.
        if let Some(token) =
            call.token.as_ref().filter(|_| call.params.text("delegation").is_none())
        {
            query = format!("delegation={}&{query}", token.to_url_string());
        }
        let scheme = if head.extensions.get::<Encrypted>().is_some() { "https" } else { "http" };
        // Ours come first, as the first of a name counts.
        let location = if self.inside_names.iter().any(|name| name == host.host()) {
            let node = self.choose(call, holders, peer).await?;
            let address = net::address(&node.host, node.http_port);
            let (op, namespace) = (&call.op, &self.namespace);
            format!("{scheme}://{address}{path}?op={op}&namenoderpcaddress={namespace}&{query}")
        } else {
            let forwarded = field(HeaderName::from_static("x-forwarded-proto"));
            let scheme = if forwarded == Some("https") { "https" } else { scheme };
            format!("{scheme}://{host}{path}?data=true&{query}")
        };
        let location = to_ascii(&location);
        Ok(match call.params.flag("noredirect", false)? {
            true => reply(json!({"Location": location})),
            false => {
                (StatusCode::TEMPORARY_REDIRECT, [(header::LOCATION, location)]).into_response()
            }
        })
    }

    /// A holder of the data, or else the caller's own node, or else any.
    async fn choose(
        &self,
        call: &Call,
        holders: Vec<DatanodeInfo>,
        peer: SocketAddr,
    ) -> Result<DatanodeId, Error> {
        let excluded = call.params.text("excludedatanodes").unwrap_or_default();
        let caller = peer.ip().to_canonical().to_string();
        let pick = |nodes: &[DatanodeInfo]| {
            let allowed = nodes.iter().map(|node| &node.id).filter(|id| {
                let names =
                    [id.host.clone(), id.transfer_address(), net::address(&id.host, id.http_port)];
                !excluded.split(',').any(|name| names.iter().any(|known| known == name.trim()))
            });
            let own = allowed.clone().filter(|id| id.ip == caller).choose(&mut rng());
            own.or_else(|| allowed.choose(&mut rng())).cloned()
        };
        if let Some(holder) = pick(&holders) {
            return Ok(holder);
        }
        let message = format!(
            "Failed to find datanode, suggest to check cluster health. excludeDatanodes={excluded}"
        );
        pick(&self.live_nodes(call).await?).ok_or(RemoteError::new(exception::IO, message).into())
    }

    async fn live_nodes(&self, call: &Call) -> Result<Arc<[DatanodeInfo]>, Error> {
        let known = self.live_nodes.lock().clone();
        if let Some((_, nodes)) =
            known.filter(|(asked, nodes)| asked.elapsed() < NODE_LIST_LIFE && !nodes.is_empty())
        {
            return Ok(nodes);
        }
        let request = DatanodeReportRequest { filter: Filter::Live.into() };
        let mut nodes = call.hdfs.call("/", GET_DATANODE_REPORT, |_| request).await?.nodes;
        nodes.retain(|node| node.admin_state() == AdminState::Normal);
        Ok(self.live_nodes.lock().insert((Instant::now(), nodes.into())).1.clone())
    }
}

/// The nodes that have the block at which the operation starts.
async fn holders(call: &Call, length: u64) -> Result<Vec<DatanodeInfo>, Error> {
    if length == 0 {
        return Ok(Vec::new());
    }
    let offset =
        if call.op == "OPEN" { call.params.number("offset")?.unwrap_or(0) } else { length - 1 };
    if offset >= length {
        let message =
            format!("Offset={offset} out of the range [0, {length}); OPEN, path={}", call.path);
        return Err(RemoteError::new(exception::IO, message).into());
    }
    let request = |path| GetBlockLocationsRequest { path, offset, length: 1 };
    let located = call.hdfs.call(&call.path, GET_BLOCK_LOCATIONS, request).await?.locations;
    Ok(located.and_then(|located| located.blocks.into_iter().next()).unwrap_or_default().nodes)
}
