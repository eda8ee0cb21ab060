//! Apache's settings. Its clients get those that Howdah publishes, and its servers their defaults
//! but for addresses, folders and what makes them highly available.

use std::{fs, path::Path};

use anyhow::Result;
use howdah_runtime::{
    settings::{Address, Authentication, Security},
    site::{ClientView, HdfsView, MasterView, NamespaceView, Properties, YarnView},
};

pub const ZOOKEEPER_PORT: u16 = 10_000;
pub const NAME_NODES: [&str; 2] = ["127.0.0.1:10010", "127.0.0.1:10011"];
pub const JOURNAL_NODES: [&str; 3] = ["127.0.0.1:10030", "127.0.0.1:10031", "127.0.0.1:10032"];

/// Apache gives each of a ResourceManager's services a port.
const CLIENTS: &str = "
    yarn.web-proxy.address=
    yarn.resourcemanager.scheduler.address.rm0=127.0.0.1:10110
    yarn.resourcemanager.scheduler.address.rm1=127.0.0.1:10111
    yarn.resourcemanager.admin.address.rm0=127.0.0.1:10120
    yarn.resourcemanager.admin.address.rm1=127.0.0.1:10121";

/// Each daemon has the system properties `dir`, and `slot` for its number within its role.
const SERVERS: &str = "
    hadoop.tmp.dir=${dir}/data/${slot}
    dfs.namenode.datanode.registration.ip-hostname-check=false";

const HIGHLY_AVAILABLE: &str = "
    ha.zookeeper.quorum=127.0.0.1:10000
    dfs.ha.namenode.id=nn${slot}
    dfs.ha.automatic-failover.enabled=true
    dfs.ha.fencing.methods=shell(true)
    dfs.ha.zkfc.port=1005${slot}
    dfs.namenode.shared.edits.dir=qjournal://127.0.0.1:10030;127.0.0.1:10031;127.0.0.1:10032/bench
    dfs.journalnode.edits.dir=${hadoop.tmp.dir}/journal
    dfs.journalnode.rpc-address=127.0.0.1:1003${slot}
    dfs.journalnode.http-address=127.0.0.1:1004${slot}
    dfs.datanode.hostname=127.0.0.1
    dfs.datanode.address=127.0.0.1:1006${slot}
    dfs.datanode.ipc.address=127.0.0.1:1007${slot}
    dfs.datanode.http.address=127.0.0.1:1008${slot}
    dfs.datanode.synconclose=${sync}
    hadoop.zk.address=127.0.0.1:10000
    yarn.resourcemanager.zk-address=127.0.0.1:10000
    yarn.resourcemanager.ha.id=rm${slot}
    yarn.resourcemanager.recovery.enabled=true
    yarn.resourcemanager.store.class=org.apache.hadoop.yarn.server.resourcemanager.recovery.ZKRMStateStore
    yarn.resourcemanager.resource-tracker.address.rm0=127.0.0.1:10130
    yarn.resourcemanager.resource-tracker.address.rm1=127.0.0.1:10131
    yarn.scheduler.capacity.root.queues=default
    yarn.scheduler.capacity.root.default.capacity=100
    yarn.scheduler.capacity.maximum-am-resource-percent=0.5
    yarn.nodemanager.hostname=127.0.0.1
    yarn.nodemanager.address=127.0.0.1:1014${slot}
    yarn.nodemanager.localizer.address=127.0.0.1:1015${slot}
    yarn.nodemanager.webapp.address=127.0.0.1:1016${slot}
    yarn.nodemanager.log-dirs=${hadoop.tmp.dir}/logs
    yarn.nodemanager.aux-services=mapreduce_shuffle
    yarn.nodemanager.resource.memory-mb=4096
    yarn.nodemanager.resource.cpu-vcores=4
    yarn.nodemanager.vmem-check-enabled=false
    yarn.nodemanager.disk-health-checker.enable=false
    yarn.nodemanager.env-whitelist=JAVA_HOME,HADOOP_HOME,HADOOP_COMMON_HOME,HADOOP_HDFS_HOME,HADOOP_YARN_HOME,HADOOP_MAPRED_HOME,HADOOP_CONF_DIR,PATH,LC_ALL
    mapreduce.shuffle.port=1017${slot}
    mapreduce.jobhistory.admin.address=127.0.0.1:10220";

/// As in Apache's distribution, which keeps no audit log.
const LOGGING: &str = "
log4j.rootLogger=INFO,console
log4j.appender.console=org.apache.log4j.ConsoleAppender
log4j.appender.console.layout=org.apache.log4j.PatternLayout
log4j.appender.console.layout.ConversionPattern=%d{ISO8601} %p %c: %m%n
log4j.appender.none=org.apache.log4j.varia.NullAppender
log4j.logger.org.apache.hadoop.hdfs.server.namenode.FSNamesystem.audit=INFO,none
log4j.additivity.org.apache.hadoop.hdfs.server.namenode.FSNamesystem.audit=false
";

/// Writes `conf/` for clients and containers, and `servers/`. Without `is_whole`, the cluster is
/// one NameNode that journals to its own disk.
pub fn write(dir: &Path, is_whole: bool) -> Result<()> {
    let master = |rpc, http| {
        let [rpc, http] = [rpc, http].map(|port| Address::new("127.0.0.1", port));
        MasterView { rpc, http }
    };
    let name_nodes = (0..=u16::from(is_whole)).map(|slot| master(10_010 + slot, 10_020 + slot));
    let (name_service, mount_path) = ("bench".to_owned(), "/".to_owned());
    let hdfs = HdfsView {
        namespaces: vec![NamespaceView {
            name_service,
            mount_path,
            name_nodes: name_nodes.collect(),
        }],
        replication: 3,
        block_size_bytes: 128 << 20,
    };
    let yarn = is_whole.then(|| YarnView {
        cluster_name: "bench".into(),
        resource_managers: vec![master(10_090, 10_100), master(10_091, 10_101)],
        any_resource_manager: master(10_200, 10_210),
    });
    let servers = [CLIENTS, SERVERS, if is_whole { HIGHLY_AVAILABLE } else { "" }].concat();
    let security = Security { authentication: Authentication::None, ..Security::default() };
    for (folder, lines) in [("conf", CLIENTS), ("servers", &servers)] {
        let pairs = lines.lines().filter_map(|line| line.trim().split_once('='));
        let settings: Properties = pairs.map(|(name, value)| (name.into(), value.into())).collect();
        // In all, as each file's defaults are read after the files before it.
        let overrides = ["core-site", "hdfs-site", "yarn-site", "mapred-site"]
            .map(|site| (site.to_owned(), settings.clone()));
        let view =
            ClientView { hdfs: hdfs.clone(), yarn: yarn.clone(), overrides: overrides.into() };
        fs::create_dir_all(dir.join(folder))?;
        for (name, bytes) in view.publish(&security, "") {
            fs::write(dir.join(folder).join(name), bytes)?;
        }
    }
    fs::create_dir_all(dir.join("logs"))?;
    fs::write(dir.join("servers/capacity-scheduler.xml"), "<configuration/>")?;
    Ok(fs::write(dir.join("servers/log4j.properties"), LOGGING)?)
}
