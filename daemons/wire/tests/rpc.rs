//! The RPC client against the RPC server, over loopback.

use std::{sync::Arc, time::Duration};

use howdah_wire::{
    RemoteError, Token, exception,
    hdfs::{
        CreateSnapshotResponse, PathRequest, ReportBadBlocksRequest,
        client_protocol::{self, Request},
        namenode_protocol,
    },
    rpc::*,
};
use parking_lot::Mutex;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    sync::Notify,
};
use tokio_util::sync::CancellationToken;

const WHO: Method<PathRequest, CreateSnapshotResponse> =
    Method::new(client_protocol::PROTOCOL, "getFileInfo");

/// A call's client id, call id and retry count.
type Seen = (Option<[u8; 16]>, i32, i32);

/// Tells callers who they are. The path `wait` waits for the path `release`.
#[derive(Default)]
struct Mirror {
    standby: bool,
    released: Notify,
    seen: Mutex<Vec<Seen>>,
}

impl Service for Mirror {
    async fn call(&self, call: Call) -> Result<Reply, RemoteError> {
        self.seen.lock().push((call.client_id, call.call_id, call.retry_count));
        if self.standby {
            return Err(RemoteError::new(exception::STANDBY, "standby"));
        }
        match Request::decode(&call)? {
            Request::GetFileInfo(request) if request.path == "wait" => {
                self.released.notified().await
            }
            Request::GetFileInfo(request) if request.path == "release" => {
                self.released.notify_one()
            }
            _ => {}
        }
        let kind = call.caller.token.as_ref().map_or("claimed", |token| token.kind);
        Ok(Reply::new(&CreateSnapshotResponse { path: format!("{} {kind}", call.caller.user) }))
    }
}

impl TokenVerifier for Mirror {
    fn owner(&self, identifier: &[u8]) -> Result<TokenOwner, RemoteError> {
        let user = String::from_utf8_lossy(identifier).into();
        Ok(TokenOwner { user, kind: "proved", password: b"right".to_vec() })
    }
}

async fn serve(mirror: &Arc<Mirror>, tokens: bool) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let server = Server::default().with(client_protocol::PROTOCOL, mirror.clone());
    let server = if tokens { server.verify_tokens(mirror.clone()) } else { server };
    tokio::spawn(server.serve(listener.into(), CancellationToken::new()));
    address
}

fn client(addresses: &[&str], password: Option<&str>) -> Client {
    let token = password.map(|password| Token {
        identifier: b"owner".to_vec(),
        password: password.into(),
        ..Token::default()
    });
    let addresses = addresses.iter().map(|address| address.to_string()).collect();
    let options = ClientOptions {
        retry_for: Duration::ZERO,
        connect_timeout: Duration::from_secs(60),
        ..ClientOptions::default()
    };
    Client::new(addresses, Login::simple("ann").with_token(token), options)
}

async fn who(client: &Client, path: &str) -> Result<String, RpcError> {
    Ok(client.call(WHO, &PathRequest { path: path.into() }).await?.path)
}

#[tokio::test]
async fn a_token_names_the_caller_only_where_it_is_verified() {
    let (plain, secure) = (serve(&Arc::default(), false).await, serve(&Arc::default(), true).await);
    assert_eq!(who(&client(&[&plain], Some("any")), "").await.unwrap(), "ann claimed");
    assert_eq!(who(&client(&[&secure], None), "").await.unwrap(), "ann claimed");
    assert_eq!(who(&client(&[&secure], Some("right")), "").await.unwrap(), "owner proved");
    let refused = who(&client(&[&secure], Some("wrong")), "").await.unwrap_err();
    assert!(refused.is(exception::INVALID_TOKEN), "{refused}");
}

#[tokio::test]
async fn a_private_server_is_understood_and_a_private_client_accepts_no_other() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (private, mirror) = (listener.local_addr().unwrap().to_string(), Arc::<Mirror>::default());
    let server = Server::default().with(client_protocol::PROTOCOL, mirror.clone()).private(true);
    tokio::spawn(
        server.verify_tokens(mirror.clone()).serve(listener.into(), CancellationToken::new()),
    );
    let token = Token { identifier: b"o".into(), password: b"right".into(), ..Token::default() };
    let login = Login { private: true, ..Login::default() }.with_token(Some(token));
    let client = |address| Client::new(vec![address], login.clone(), ClientOptions::default());
    let encrypted = client(private);
    for path in ["", &"x".repeat(20_000)] {
        assert_eq!(who(&encrypted, path).await.unwrap(), "o proved");
    }
    let refused = who(&client(serve(&mirror, true).await), "").await.unwrap_err();
    assert!(refused.to_string().contains("privacy"), "{refused}");
}

#[tokio::test]
async fn a_waiting_call_does_not_hold_up_its_connection() {
    let client = client(&[&serve(&Arc::default(), false).await], None);
    tokio::try_join!(who(&client, "wait"), who(&client, "release")).unwrap();
}

#[tokio::test]
async fn a_call_keeps_its_identity_through_a_failover() {
    let (standby, active) =
        (Arc::new(Mirror { standby: true, ..Mirror::default() }), Arc::default());
    let client = client(&[&serve(&standby, false).await, &serve(&active, false).await], None);
    who(&client, "").await.unwrap();
    who(&client, "").await.unwrap();
    let [(id @ Some(_), 0, 0)] = standby.seen.lock()[..] else { panic!("one call, with an id") };
    assert_eq!(*active.seen.lock(), [(id, 0, 1), (id, 1, 0)]);
}

#[tokio::test]
async fn unknown_and_overgrown_calls_fail_alone() {
    let client = client(&[&serve(&Arc::default(), false).await], None);
    let unknown = Method::<PathRequest, PathRequest>::new(client_protocol::PROTOCOL, "fly");
    let error = client.call(unknown, &Default::default()).await.unwrap_err();
    assert!(error.is(exception::NO_SUCH_METHOD));
    let error = client.call(namenode_protocol::VERSION_REQUEST, &Default::default()).await;
    assert!(error.unwrap_err().is(exception::NO_SUCH_PROTOCOL));
    let flood = ReportBadBlocksRequest { blocks: vec![Default::default(); 100_000] };
    let error = client.call(client_protocol::REPORT_BAD_BLOCKS, &flood).await.unwrap_err();
    assert!(error.to_string().contains("fields at most"), "{error}");
    who(&client, &"x".repeat(1 << 20)).await.unwrap();
}

#[tokio::test]
async fn a_bad_start_is_told_why_before_any_body_arrives() {
    let address = serve(&Arc::default(), false).await;
    for (sent, reason) in [
        (&b"hrpc\x09\0\0\x7f\xff\xff\xff"[..], "over the limit"),
        (b"hrpc\x09\0\0\0\0\0\x01\x09", "past the end"),
        (b"GET / HTTP/1.1\r\n", "Hadoop RPC"),
    ] {
        let mut socket = TcpStream::connect(&address).await.unwrap();
        socket.write_all(sent).await.unwrap();
        let mut answer = Vec::new();
        socket.read_to_end(&mut answer).await.unwrap();
        assert!(String::from_utf8_lossy(&answer).contains(reason), "{reason}");
    }
}
