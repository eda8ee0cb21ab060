//! What those who have logged in can and cannot do.

use howdah_client::{
    Identity,
    hdfs::CreateOptions,
    login::{Masters, Proof},
};
use howdah_runtime::{Role, access::LoginRequest};
use howdah_wire::{
    Credentials,
    hdfs::{client_protocol::*, *},
};
use http::header::LOCATION;
use rustix::process::Signal;

use crate::cluster::{ADMIN, Cluster, assert_refused, wait_for};

fn url_token(identity: &Identity) -> String {
    identity.credentials.of_kind(DELEGATION_TOKEN_KIND).next().unwrap().to_url_string()
}

#[tokio::test(flavor = "multi_thread")]
async fn users_reach_their_own_files_their_groups_and_whom_they_may_act_as() {
    let cluster =
        Cluster::start("--hdfs-only --workers 2 --user bo,group=staff --user hue,proxy-for=*");
    let eve = cluster.hdfs(&cluster.log_in("eve").await);
    eve.mkdirs("/tmp/logs/ann", 0o777).await.unwrap();
    let ann = cluster.hdfs(&cluster.log_in("ann").await);
    for (path, mode) in [("/user/ann", 0o750), ("/tmp/logs/ann", 0o700)] {
        let status = ann.status(path).await.unwrap().unwrap();
        assert_eq!((status.owner.as_str(), status.permission.bits), ("ann", mode));
    }
    ann.write("/tmp/secret", b"for staff").await.unwrap();
    assert!(
        cluster
            .script("$0 dfs -chmod 640 /tmp/secret; $0 dfs -chgrp staff /tmp/secret")
            .status
            .success()
    );
    assert_eq!(
        cluster.hdfs(&cluster.log_in("bo").await).read("/tmp/secret").await.unwrap(),
        b"for staff"
    );
    assert_refused(eve.read("/tmp/secret").await, "Permission denied: user=eve");

    // Nor does any call that names a block hand her a token for it, or let her condemn it.
    let secret = ann.block_locations("/tmp/secret").await.unwrap().blocks.remove(0);
    let listing = |path| GetListingRequest { path, need_locations: true, ..Default::default() };
    let entries =
        eve.call("/tmp/secret", GET_LISTING, listing).await.unwrap().listing.unwrap().entries;
    assert!(entries[0].locations.as_ref().unwrap().blocks[0].token.identifier.is_empty());
    let _writer = eve.create("own", CreateOptions::default()).await.unwrap();
    let open = cluster.hdfs(&cluster.log_in(ADMIN).await);
    let open =
        open.call("/", LIST_OPEN_FILES, |_| Default::default()).await.unwrap().files.remove(0);
    let (block, client) = (secret.block.clone(), open.client);
    let extend = |path| GetAdditionalDatanodeRequest { path, block, client, ..Default::default() };
    let extended = eve.call("own", GET_ADDITIONAL_DATANODE, extend).await.unwrap().block;
    assert!(extended.token.identifier.is_empty());
    eve.call("/", REPORT_BAD_BLOCKS, |_| ReportBadBlocksRequest { blocks: vec![secret] })
        .await
        .unwrap();
    assert!(!ann.block_locations("/tmp/secret").await.unwrap().blocks[0].corrupt);

    let login_for = async |proxy, user: &str| {
        let request = LoginRequest { for_user: Some(user.into()), ..LoginRequest::default() };
        cluster.session(proxy).log_in(&request).await
    };
    cluster.hdfs(&login_for("hue", "ann").await.unwrap()).read("/tmp/secret").await.unwrap();
    assert_refused(login_for("hue", ADMIN).await, "not allowed to impersonate");
    assert_refused(login_for("eve", "ann").await, "not allowed to impersonate");

    // WebHDFS takes either kind of token, and sends its caller on to a DataNode with ours.
    let (name_node, data_node) =
        (cluster.daemon(Role::NameNode).await, cluster.daemon(Role::DataNode).await);
    for (user, query, expected) in [
        ("ann", "", "for staff"),
        ("hue", "&doas=ann", "for staff"),
        ("hue", "", "Permission denied: user=hue"),
        ("eve", "&user.name=hdfs", "Permission denied: user=eve"),
        ("eve", "&doas=ann", "not allowed to impersonate"),
    ] {
        let ours = url_token(&cluster.log_in(user).await);
        let open = format!("GET /webhdfs/v1/tmp/secret?op=OPEN{query}");
        for token in [&ours, &cluster.account_token(&format!("local/{user}"))] {
            let mut response = cluster.request(&name_node, &open, Some(token)).await;
            if let Some(location) = response.headers().get(LOCATION) {
                let path = location.to_str().unwrap().splitn(4, '/').last().unwrap();
                response = cluster.request(&data_node, &format!("GET /{path}"), None).await;
            }
            assert!(response.body().contains(expected), "{user}{query}: {response:?}");
        }
        let direct = format!("{open}&namenoderpcaddress=main");
        let response = cluster.request(&data_node, &direct, Some(&ours)).await;
        assert!(response.body().contains(expected), "{user}{query}: {response:?}");
    }

    let node = data_node.address("rpc_port").unwrap();
    let admin = format!("$0 dfsadmin -getDatanodeInfo {node}; $0 dfsadmin -rotateKeys");
    assert!(cluster.script(&admin).status.success());
    for line in admin.split("; ").chain(["$0 logout --user ann"]) {
        let output = cluster.script(&format!("$0 login --as eve -- {line}"));
        assert!(String::from_utf8_lossy(&output.stderr).contains("uperuser"), "{output:?}");
    }

    #[cfg(target_os = "linux")]
    {
        use tokio::io::{AsyncReadExt, AsyncWriteExt};
        let socket = tokio::net::TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 9], 0).into()).unwrap();
        let address = name_node.address("http_port").unwrap().parse().unwrap();
        let (mut socket, token) =
            (socket.connect(address).await.unwrap(), url_token(ann.identity()));
        let request =
            format!("PUT /webhdfs/v1/tmp/far?op=MKDIRS&delegation={token} HTTP/1.0\r\n\r\n");
        socket.write_all(request.as_bytes()).await.unwrap();
        socket.read_to_end(&mut Vec::new()).await.unwrap();
        let logs = cluster.logs();
        let line = logs.lines().find(|line| line.contains("/tmp/far")).unwrap();
        assert!(line.replace(['"', '=', ':'], "").contains("ip127.0.0.9"), "{line}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn tokens_outlive_masters_last_while_extended_and_end_when_revoked() {
    let cluster = Cluster::start("--hdfs-only --workers 1");
    let (ann, bo) = (cluster.log_in("ann").await, cluster.log_in("bo").await);
    let (as_ann, as_bo) = (cluster.hdfs(&ann), cluster.hdfs(&bo));
    as_bo.write("file", b"kept").await.unwrap();
    let holder = Proof::Tokens(bo.credentials.tokens.values().cloned().collect());
    let holder = Masters::new(&cluster.config).unwrap().session(holder);

    // The connection that she has open ends with her tokens.
    as_ann.status("/").await.unwrap();
    assert!(cluster.script("$0 logout --user ann").status.success());
    assert_refused(as_ann.status("/").await, "revoked");
    let saved = cluster.script("$0 dfsadmin -saveNamespace");
    assert!(saved.status.success(), "{saved:?}");
    for _ in 0..2 {
        cluster.restart(Role::NameNode, Signal::KILL).await;
        assert_eq!(as_bo.read("file").await.unwrap(), b"kept");
        assert_refused(as_ann.status("/").await, "revoked");
    }
    let renew = |_| howdah_wire::common::TokenRequest { token: as_bo.token("/").unwrap().unwrap() };
    assert_refused(as_bo.call("/", RENEW_DELEGATION_TOKEN, renew).await, "cannot extend");
    let child = cluster.hdfs(&holder.log_in(&LoginRequest::default()).await.unwrap());
    holder.revoke(&bo.credentials, None).await.unwrap();
    assert_refused(as_bo.status("/").await, "revoked");
    holder.revoke(&Credentials::default(), Some("bo")).await.unwrap_err();
    child.status("/").await.unwrap();

    // The first token is older than the second, and outlives it only because its command runs.
    let outlive = r#"
        $0 login --as cy --lifetime 10s -- sh -ec '
            $0 login --as di --lifetime 10s --output unextended
            while HADOOP_TOKEN_FILE_LOCATION=unextended $0 dfs -test -d /; do sleep 0.5; done
            $0 dfs -touchz still
            cp $HADOOP_TOKEN_FILE_LOCATION left' $0"#;
    let output = cluster.script(outlive);
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && errors.contains("has expired"), "{errors}");
    let left = Credentials::decode(&std::fs::read(cluster.path("left")).unwrap()).unwrap();
    let left = cluster.hdfs(&Identity { user: "cy".into(), credentials: left });
    wait_for("the token to expire", async || left.status("/").await.err()).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_audit_log_has_a_change_or_a_refusal_by_the_time_it_is_answered() {
    let cluster = Cluster::start("--hdfs-only --workers 1");
    let (ann, odd) = (cluster.hdfs(&cluster.log_in("ann").await), "/tmp/a\"b\nc");
    ann.mkdirs(odd, 0o755).await.unwrap();
    ann.rename(odd, "/tmp/plain", false).await.unwrap();
    assert_refused(ann.rename("/tmp/plain", "/plain", false).await, "Permission denied");

    let logs = cluster.logs();
    let lines = logs.lines().filter(|line| line.contains(r#""cmd":"rename2""#));
    let lines = lines.map(|line| {
        let mut line: serde_json::Value = serde_json::from_str(line).unwrap();
        let time = line.as_object_mut().unwrap().remove("timestamp").unwrap();
        time.as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
        line
    });
    let line = |allowed, src, dst| {
        serde_json::json!({
            "level": "INFO", "target": "audit", "user": "ann", "ip": "127.0.0.1", "cmd": "rename2",
            "allowed": allowed, "src": src, "dst": dst,
        })
    };
    assert_eq!(
        Vec::from_iter(lines),
        [line(true, odd, "/tmp/plain"), line(false, "/tmp/plain", "/plain")]
    );
}
