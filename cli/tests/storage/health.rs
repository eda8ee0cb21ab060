//! What `hdfs haadmin` and Hadoop's monitors are told is true.

use howdah_wire::{
    Empty,
    common::ha_service_protocol::{GET_SERVICE_STATUS, MONITOR_HEALTH},
    exception,
    hdfs::client_protocol::UPGRADE_STATUS,
};
use rustix::process::Signal;

use super::cluster::{ADMIN, Cluster, wait_until};

#[tokio::test]
async fn a_name_node_says_when_it_could_not_serve() {
    let cluster = Cluster::start("--workers 1");
    let hdfs = cluster.hdfs(ADMIN).await;
    let (service, active) = (hdfs.name_service("/").unwrap(), cluster.active().await);
    let rpc = hdfs.name_node(&service, &service.rpc[usize::from(active.ends_with('1'))]);
    let readiness = async || {
        let status = rpc.call(GET_SERVICE_STATUS, &Empty {}).await.unwrap();
        (status.ready_to_become_active(), status.not_ready_reason().to_owned())
    };
    rpc.call(MONITOR_HEALTH, &Empty {}).await.unwrap();
    assert!(rpc.call(UPGRADE_STATUS, &Empty {}).await.unwrap().result);
    assert_eq!(readiness().await, (true, String::new()));

    cluster.ok("dfsadmin -safemode enter");
    assert_eq!(readiness().await, (false, "The NameNode is in safe mode".into()));
    cluster.ok("dfsadmin -safemode leave");

    cluster.down(&["journalnode-0", "journalnode-1"], Signal::KILL).await;
    wait_until("a failed check", async || {
        let checked = rpc.call(MONITOR_HEALTH, &Empty {}).await;
        checked.is_err_and(|error| error.is(exception::HEALTH_CHECK_FAILED))
    })
    .await;
    cluster.up(&["journalnode-0", "journalnode-1"]).await;
    wait_until("health", async || rpc.call(MONITOR_HEALTH, &Empty {}).await.is_ok()).await;
}
