use super::{Properties, properties};
use crate::settings::Address;

#[derive(Clone, Debug, PartialEq)]
pub struct HdfsView {
    /// The first is mounted at `/`.
    pub namespaces: Vec<NamespaceView>,
    pub replication: u16,
    pub block_size_bytes: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct NamespaceView {
    /// The authority in its `hdfs://` URIs.
    pub name_service: String,
    pub mount_path: String,
    pub name_nodes: Vec<MasterView>,
}

/// Where clients reach one NameNode or ResourceManager.
#[derive(Clone, Debug, PartialEq)]
pub struct MasterView {
    pub rpc: Address,
    pub http: Address,
}

impl HdfsView {
    pub(super) fn core_site(&self) -> Properties {
        let mut site = properties([
            // Tokens are found by name, so that they outlive an address.
            ("hadoop.security.token.service.use_ip", "false"),
            // A dead master's address may drop packets, and the default waits 20 s for it.
            ("ipc.client.connect.timeout", "1000"),
            ("ipc.client.rpc-timeout.ms", "30000"),
            ("ipc.ping.interval", "10000"),
        ]);
        let [main, mounted @ ..] = &self.namespaces[..] else { return site };
        let root = &main.name_service;
        site.insert("fs.defaultFS".into(), format!("hdfs://{root}"));
        if !mounted.is_empty() {
            // This class keeps `hdfs://` URIs and DistributedFileSystem's API, which viewfs:// would not.
            site.insert(
                "fs.hdfs.impl".into(),
                "org.apache.hadoop.hdfs.ViewDistributedFileSystem".into(),
            );
            // The view cannot show `/` to a user who has no group on the client's own machine.
            site.insert(
                "hadoop.user.group.static.mapping.overrides".into(),
                "dr.who=;${env.HADOOP_USER_NAME:-nobody}=${env.HADOOP_USER_NAME:-nobody}".into(),
            );
            site.insert(
                format!("fs.viewfs.mounttable.{root}.linkFallback"),
                format!("hdfs://{root}/"),
            );
        }
        for NamespaceView { name_service, mount_path, .. } in mounted {
            site.insert(
                format!("fs.viewfs.mounttable.{root}.link.{mount_path}"),
                format!("hdfs://{name_service}/"),
            );
        }
        site
    }

    pub(super) fn hdfs_site(&self) -> Properties {
        let services: Vec<_> =
            self.namespaces.iter().map(|namespace| namespace.name_service.as_str()).collect();
        let mut site = properties([
            ("dfs.nameservices", &services.join(",")),
            ("dfs.replication", &self.replication.to_string()),
            ("dfs.blocksize", &self.block_size_bytes.to_string()),
            // Java's back-off overflows past 55 attempts. These keep trying for about a minute and a half.
            ("dfs.client.failover.sleep.base.millis", "20"),
            ("dfs.client.failover.sleep.max.millis", "2000"),
            ("dfs.client.failover.max.attempts", "50"),
            ("dfs.client.retry.max.attempts", "50"),
            // With three DataNodes there is no replacement for a dead one, and the writer should go on.
            ("dfs.client.block.write.replace-datanode-on-failure.best-effort", "true"),
            // The default lets a pipeline shrink to one node, which the next restart can take.
            ("dfs.client.block.write.replace-datanode-on-failure.policy", "ALWAYS"),
            // The default of ten minutes shuns every node of a small cluster that is being rolled.
            ("dfs.client.write.exclude.nodes.cache.expiry.interval.millis", "30000"),
        ]);
        for NamespaceView { name_service, name_nodes, .. } in &self.namespaces {
            let ids: Vec<_> = (0..name_nodes.len()).map(|index| format!("nn{index}")).collect();
            site.insert(format!("dfs.ha.namenodes.{name_service}"), ids.join(","));
            site.insert(
                format!("dfs.client.failover.proxy.provider.{name_service}"),
                "org.apache.hadoop.hdfs.server.namenode.ha.ConfiguredFailoverProxyProvider".into(),
            );
            for (id, node) in ids.iter().zip(name_nodes) {
                site.insert(
                    format!("dfs.namenode.rpc-address.{name_service}.{id}"),
                    node.rpc.to_string(),
                );
                site.insert(
                    format!("dfs.namenode.http-address.{name_service}.{id}"),
                    node.http.to_string(),
                );
            }
        }
        site
    }
}
