//! Every method of every port, tried with every kind of bad credentials.

mod intruders;
mod table;

use std::{cell::Cell, collections::BTreeSet, future::poll_fn, time::Duration};

use futures::future::join_all;
use howdah_client::Error;
use howdah_runtime::{
    Role, grpc,
    settings::Address,
    site::AUTHORITY_PROPERTY,
    tls::{Tls, Trust},
};
use howdah_wire::{
    Empty, Token, exception,
    hdfs::*,
    rpc::{Client, ClientOptions, Login, Method},
    transfer::{Link, Operation},
};
use http::Request;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::TcpStream,
};
use tonic::{Code, Status, client::GrpcService};

use self::{intruders::Intruders, table::Row};
use crate::cluster::{Cluster, Daemon};

const ADVICE: &str = "howdah login";

struct Trial<'a> {
    cluster: &'a Cluster,
    intruders: &'a Intruders,
    daemon: &'a Daemon,
    row: &'a Row,
    address: String,
    refusals: &'a Cell<usize>,
}

#[tokio::test(flavor = "multi_thread")]
async fn every_door_refuses_every_intruder() {
    let (cluster, other) = (Cluster::start("--workers 1"), Cluster::start("--workers 1"));
    let (intruders, rows) = (&Intruders::new(&cluster, &other).await, table::rows());
    drop(other);
    let (refusals, mut ports) = (&Cell::new(0), 0);
    for daemon in &cluster.daemons() {
        #[cfg(target_os = "linux")]
        assert_eq!(listening(daemon.pid), daemon.ports().map(|(_, port)| port).collect());
        for (port, _) in daemon.ports() {
            let is_here =
                |row: &&Row| row.port == port && row.served_by.contains(&daemon.role.as_str());
            let trials = rows.iter().filter(is_here).map(|row| {
                let address = daemon.address(port).unwrap();
                Trial { cluster: &cluster, intruders, daemon, row, address, refusals }.run()
            });
            assert!(
                !join_all(trials).await.is_empty(),
                "the table lacks {port} of a {}",
                daemon.role
            );
            ports += 1;
        }
    }
    let methods: usize = rows.iter().map(|row| row.methods.len()).sum();
    println!("{} refusals, by {methods} methods on {ports} ports", refusals.get());
}

#[cfg(target_os = "linux")]
fn listening(pid: i32) -> BTreeSet<u64> {
    let descriptors = std::fs::read_dir(format!("/proc/{pid}/fd")).unwrap().flatten();
    let own: BTreeSet<_> = descriptors.flat_map(|it| std::fs::read_link(it.path())).collect();
    let tables = ["tcp", "tcp6"].map(|it| std::fs::read_to_string(format!("/proc/{pid}/net/{it}")));
    let tables: String = tables.into_iter().flatten().collect();
    let port = |line: &str| {
        let fields: Vec<_> = line.split_whitespace().collect();
        let socket = std::path::PathBuf::from(format!("socket:[{}]", fields[9]));
        let port = u64::from_str_radix(fields[1].split_once(':')?.1, 16).ok();
        port.filter(|_| fields[3] == "0A" && own.contains(&socket))
    };
    tables.lines().filter_map(port).collect()
}

impl Trial<'_> {
    async fn run(self) {
        let each = self.row.methods.iter().map(async |method| match self.row.port {
            "control_port" => self.grpc(method).await,
            "transfer_port" => self.blocks(method).await,
            _ => self.http(method).await,
        });
        match self.row.port {
            "rpc_port" => self.rpc().await,
            _ => drop(join_all(each).await),
        }
    }

    #[track_caller]
    fn expect(&self, is_refused: bool, method: &str, who: &str, answer: &dyn std::fmt::Debug) {
        let (role, name) = (self.daemon.role, self.row.name);
        assert!(is_refused, "{name} {method} of a {role} answered {who}: {answer:?}");
        self.refusals.set(self.refusals.get() + 1);
    }

    async fn rpc(&self) {
        let connect = |login: &Login| {
            let patience = Duration::from_mins(1);
            let options = ClientOptions {
                retry_for: Duration::ZERO,
                connect_timeout: patience,
                call_timeout: patience,
            };
            Client::new(vec![self.address.clone()], login.clone(), options)
        };
        let call = async |client: &Client, method| {
            client.call(Method::<Empty, Empty>::new(self.row.name, method), &Empty {}).await
        };
        // Clients try again after any other class, and a standby's sends them to the active one.
        let is_final = |error: &Error| {
            error.is(exception::ACCESS_CONTROL)
                || error.is(exception::INVALID_TOKEN)
                || error.is(exception::STANDBY) && self.daemon.is_standby
        };
        let is_for_users = self.row.open_to == ["users"];
        let user = self.intruders.user_login(self.daemon.role);
        let mut logins = self.intruders.logins(self.daemon.role);
        logins.extend((!is_for_users).then(|| ("a user's token", user.clone())));
        for (who, login) in logins {
            let client = connect(&login);
            for method in &self.row.methods {
                let answer = call(&client, method).await;
                let advises = |error: &Error| {
                    error.to_string().contains(ADVICE) || self.daemon.is_standby || !is_for_users
                };
                let is_refused = answer.as_ref().is_err_and(|it| is_final(it) && advises(it));
                self.expect(is_refused, method, who, &answer);
            }
        }
        if is_for_users && !self.daemon.is_standby {
            let answer = call(&connect(&user), self.row.methods[0]).await;
            assert!(!answer.as_ref().is_err_and(is_final), "{}: {answer:?}", self.row.name);
        }
    }

    async fn grpc(&self, method: &str) {
        let port = self.address.rsplit_once(':').unwrap().1.parse().unwrap();
        // With no message in it, a call that is let in fails before it does anything.
        let call = async |tls: &Tls| {
            let mut channel =
                grpc::channel(tls, self.daemon.role, &Address::new("127.0.0.1", port));
            let request = Request::post(format!("/{}/{method}", self.row.name));
            let request =
                request.header("content-type", "application/grpc").body(Default::default());
            poll_fn(|context| channel.poll_ready(context)).await?;
            let response = channel.call(request.unwrap()).await;
            response.map(|it| Status::from_header_map(it.headers()).map(|status| status.code()))
        };
        for role in Role::ALL {
            let code = call(&self.cluster.certificate(role)).await.unwrap();
            if self.row.open_to.contains(&role.as_str()) {
                assert!(
                    !matches!(code, Some(Code::PermissionDenied | Code::Unimplemented)),
                    "{method}"
                );
            } else {
                self.expect(code == Some(Code::PermissionDenied), method, role.as_str(), &code);
            }
        }
        let answer = call(&self.intruders.foreign_certificate).await;
        self.expect(answer.is_err(), method, "another cluster's certificate", &answer);
        let (trust, socket) = (self.trust(), self.socket().await);
        let mut stream = trust.connect(socket, self.daemon.role).await.unwrap();
        let answer = stream.read(&mut [0]).await;
        self.expect(answer.is_err(), method, "no certificate", &answer);
    }

    async fn http(&self, method: &str) {
        let (verb, path) = method.split_once(':').unwrap();
        let container = "container_1_0001_01_000001";
        let path = path.replace("{id}", container).replace(['{', '}', '*'], "");
        let joint = if path.contains('?') { '&' } else { '?' };
        let request = |query: &str, header: &str| {
            format!("{verb} {path}{joint}{query} HTTP/1.0\r\nHost: h\r\n{header}\r\n")
        };
        let mut answers = Vec::new();
        for (who, query, header) in self.intruders.web_callers(self.daemon.role) {
            answers.push(async move {
                (who, exchange(self.socket().await, request(&query, &header)).await)
            });
        }
        let mut answers = join_all(answers).await;
        let tls = self.cluster.certificate(Role::NodeManager);
        let stream = tls.connect(self.socket().await, self.daemon.role).await.unwrap();
        answers.push(("a NodeManager's certificate", exchange(stream, request("", "")).await));
        for (who, answer) in answers {
            let status = &answer[9..12];
            let is_refused = ["401", "403"].contains(&status);
            match self.row.open_to[..] {
                ["anyone"] => assert!(!is_refused && status != "404", "{method}: {answer}"),
                ["job"] => self.expect(is_refused, method, who, &answer),
                _ => self.expect(is_refused && answer.contains(ADVICE), method, who, &answer),
            }
        }
        if self.row.open_to == ["users"] {
            let token = self.intruders.user_login(self.daemon.role).token.unwrap().to_url_string();
            let answer =
                exchange(self.socket().await, request(&format!("delegation={token}"), "")).await;
            assert!(!answer.contains(ADVICE), "{method}: {answer}");
        }
    }

    async fn blocks(&self, method: &str) {
        let ask = async |token: &Token| {
            let base =
                BlockHeader { block: self.intruders.block.block.clone(), token: token.clone() };
            let header = ClientHeader { base: base.clone(), client: "client".into() };
            let operation = match method {
                "READ" => Operation::Read(OpReadBlock { header, ..Default::default() }),
                "WRITE" => Operation::Write(OpWriteBlock { header, ..Default::default() }),
                "TRANSFER" => Operation::Transfer(OpTransferBlock { header, ..Default::default() }),
                _ => Operation::Checksum(OpBlockChecksum { header: base, ..Default::default() }),
            };
            Link::dial(&self.address, None).await.unwrap().ask(&operation).await.unwrap()
        };
        let is_refusal = |answer: &BlockOpResponse| {
            answer.status() == howdah_wire::hdfs::Status::ErrorAccessToken
                && answer.message().contains(ADVICE)
        };
        for (who, token) in &self.intruders.block_tokens {
            let answer = ask(token).await;
            self.expect(is_refusal(&answer), method, who, &answer);
        }
        let reader = ask(&self.intruders.block.token).await;
        assert_eq!(is_refusal(&reader), self.row.open_to == ["writer"], "{method}: {reader:?}");
    }

    fn trust(&self) -> Trust {
        Trust::new(&self.cluster.config.get(AUTHORITY_PROPERTY).unwrap()).unwrap()
    }

    async fn socket(&self) -> TcpStream {
        TcpStream::connect(&self.address).await.unwrap()
    }
}

async fn exchange(mut stream: impl AsyncRead + AsyncWrite + Unpin, request: String) -> String {
    let mut answer = Vec::new();
    stream.write_all(request.as_bytes()).await.unwrap();
    // TLS keeps what the socket would not take at once.
    stream.flush().await.unwrap();
    stream.read_to_end(&mut answer).await.unwrap();
    String::from_utf8_lossy(&answer).into()
}
