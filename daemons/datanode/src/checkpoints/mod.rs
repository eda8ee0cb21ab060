//! Keeps copies of the NameNodes' checkpoints, in case every master loses its volume.

mod folder;

use std::{fs::File, io, path::PathBuf, sync::Arc, time::Duration};

use howdah_host::task::{blocking, inherit, spawn};
use howdah_journal::{
    copies::{
        CheckpointCopy, Holdings, Piece, copy_keeping_client::CopyKeepingClient,
        order::Kind as Order,
    },
    read_pieces, write_pieces,
};
use howdah_runtime::{Role, grpc, settings::Address};
use tokio::{
    sync::{Mutex, mpsc, watch},
    task::JoinSet,
    time::sleep,
};
use tokio_stream::{StreamExt, wrappers::ReceiverStream};
use tokio_util::task::AbortOnDropHandle;

use self::folder::Held;
use crate::DataNode;

const RETRY: Duration = Duration::from_millis(500);
const SCRUB_PAUSE: Duration = Duration::from_hours(1);

type Client = CopyKeepingClient<grpc::Channel>;

struct Keeper {
    node: Arc<DataNode>,
    held: watch::Sender<Vec<Held>>,
    /// The folders change for one order at a time.
    turn: Mutex<()>,
}

pub async fn keep(node: Arc<DataNode>, name_nodes: Vec<Address>) {
    let keeper = Arc::new(Keeper { node, held: Default::default(), turn: Mutex::default() });
    keeper.scrub().await;
    let mut sessions = JoinSet::new();
    for address in name_nodes {
        sessions.spawn(inherit(keeper.clone().serve(address)));
    }
    loop {
        sleep(SCRUB_PAUSE).await;
        keeper.scrub().await;
    }
}

impl Keeper {
    /// Those of the disks that work.
    fn folders(&self) -> Vec<PathBuf> {
        let volumes = self.node.store.volumes();
        volumes.iter().map(|(volume, _)| volume.path().join("checkpoints")).collect()
    }

    async fn scrub(&self) {
        let (_turn, folders) = (self.turn.lock().await, self.folders());
        let sound = blocking(move || folders.iter().flat_map(|it| folder::scrub(it)).collect());
        self.held.send_replace(sound.await);
    }

    async fn serve(self: Arc<Self>, name_node: Address) {
        let daemon = &self.node.daemon;
        let mut client = Client::new(grpc::channel(&daemon.tls, Role::NameNode, &name_node));
        let (mut held, mut failure) = (self.held.subscribe(), String::new());
        loop {
            let holdings = Holdings {
                node: daemon.instance.node.clone(),
                copies: held.borrow_and_update().iter().map(|it| it.copy.clone()).collect(),
                failure: std::mem::take(&mut failure),
            };
            let answer = tokio::select! {
                biased;
                answer = client.report(holdings) => answer,
                _ = held.changed() => continue,
            };
            let outcome = match answer.ok().and_then(|order| order.into_inner().kind) {
                Some(Order::Store(copy)) => self.store(&mut client, copy).await,
                Some(Order::Release(copy)) => self.release(copy).await,
                Some(Order::GiveBack(copy)) => self.give_back(&mut client, copy).await,
                None => {
                    sleep(RETRY).await;
                    Ok(())
                }
            };
            if let Err(error) = outcome {
                tracing::warn!(%error, "cannot do as a NameNode asks with a copy of its checkpoint");
                failure = error.to_string();
            }
        }
    }

    async fn store(&self, client: &mut Client, copy: CheckpointCopy) -> io::Result<()> {
        let _turn = self.turn.lock().await;
        let held = self.held.borrow().clone();
        folder::admit(&copy, &held, self.node.daemon.health.cluster_id())?;
        let (folders, wanted) = (self.folders(), copy.clone());
        let draft = blocking(move || folder::draft_for(&wanted, &folders)).await?;
        let download = async {
            let pieces = client.fetch(copy.clone()).await.map_err(io::Error::other)?.into_inner();
            write_pieces(&draft, pieces.map(|it| it.map(|it| it.bytes).map_err(io::Error::other)))
                .await
        };
        let written = download.await;
        let install = move || {
            let stored = folder::install(&draft, written, copy)?;
            let mut held = folder::give_up(held, &stored.copy);
            held.retain(|it| it.path != stored.path);
            held.push(stored);
            io::Result::Ok(held)
        };
        self.held.send_replace(blocking(install).await?);
        Ok(())
    }

    async fn release(&self, elsewhere: CheckpointCopy) -> io::Result<()> {
        let _turn = self.turn.lock().await;
        let held = self.held.borrow().clone();
        self.held.send_replace(blocking(move || folder::give_up(held, &elsewhere)).await);
        Ok(())
    }

    async fn give_back(&self, client: &mut Client, copy: CheckpointCopy) -> io::Result<()> {
        let path = self.held.borrow().iter().find(|it| it.copy == copy).map(|it| it.path.clone());
        let path = path.ok_or(io::ErrorKind::NotFound)?;
        let (mut pieces, (sender, queue)) =
            (read_pieces(blocking(move || File::open(path)).await?), mpsc::channel(1));
        // The NameNode checks what arrives, so a failed read only has to end the stream.
        let _feeder = AbortOnDropHandle::new(spawn(async move {
            while let Some(Ok(bytes)) = pieces.next().await
                && sender.send(Piece { bytes, of: Some(copy.clone()) }).await.is_ok()
            {}
        }));
        if let Err(status) = client.give_back(ReceiverStream::new(queue)).await {
            self.scrub().await;
            return Err(io::Error::other(status));
        }
        Ok(())
    }
}
