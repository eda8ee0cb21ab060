//! A native job's application master: plans the splits, runs the tasks and commits their output.

mod commit;
mod containers;
mod stage;
#[cfg(test)]
mod tests;
mod tracker;
mod umbilical;

use std::{sync::Arc, time::Duration};

use howdah_client::yarn::{ResourceManager, Store};
use howdah_wire::{
    net,
    yarn::{
        ApplicationId, AttemptId, ContainerId, exceptions,
        proto::{
            FinalApplicationStatusProto as FinalStatus, FinishApplicationMasterRequestProto,
            application_master_protocol::FINISH_APPLICATION_MASTER,
        },
        push::{PUBLISH_STATUS, PublishStatusRequest},
        tokens::MASTER_KIND,
    },
};
use parking_lot::Mutex;
use tokio::{
    net::TcpListener,
    sync::Notify,
    time::{Instant, sleep},
};

pub(crate) use self::commit::{check_absent, scratch_of};
use self::{
    commit::Destination,
    containers::{Containers, register},
    tracker::Tracker,
};
use crate::{
    Factory, JobStatus, Result, Settings,
    input::{Split, plan_splits, sample_boundaries},
    protocol::{Kind, Product, SPEC, Spec, own_credentials, variable},
    submit::{clean_up, staging_of},
};

const TICK: Duration = Duration::from_millis(250);
/// A new ResourceManager does not have the job's status.
const REPUBLISH_AFTER: Duration = Duration::from_secs(5);

/// What the master's parts share.
struct Running {
    spec: Spec,
    secret: Vec<u8>,
    splits: Vec<Split>,
    boundaries: Option<Vec<Vec<u8>>>,
    destination: Option<Destination>,
    tracker: Mutex<Tracker>,
    changed: Notify,
    started: Instant,
}

impl Running {
    /// Changes the tracker, which is given the time, and wakes the talk with the ResourceManager.
    fn track<T>(&self, change: impl FnOnce(&mut Tracker, u64) -> T) -> T {
        let answer = change(&mut self.tracker.lock(), self.started.elapsed().as_millis() as u64);
        self.changed.notify_one();
        answer
    }
}

struct Master {
    id: AttemptId,
    manager: ResourceManager,
    store: Store,
    status: JobStatus,
}

/// Lets a client refuse settings that a master would.
pub(crate) fn check_settings(settings: &Settings) -> Result<()> {
    Tracker::new(ApplicationId::default().attempt(1), &[], 0, settings).map(drop)
}

pub(crate) async fn run(factory: Factory) -> Result<()> {
    let (mut credentials, secret) = own_credentials()?;
    let token = credentials
        .of_kind(MASTER_KIND)
        .next()
        .ok_or("the credentials are not a master's")?
        .clone();
    let spec: Spec = serde_json::from_slice(&credentials.secrets.remove(SPEC).unwrap_or_default())?;
    credentials.tokens.retain(|_, token| token.kind != MASTER_KIND);
    let id = variable("CONTAINER_ID")?.parse::<ContainerId>()?.attempt;
    let store = crate::own_store(&spec.settings)?;
    let manager = ResourceManager::for_master(store.config(), token)?;
    let mut master = Master { id, manager: manager.clone(), store, status: JobStatus::default() };
    if !spec.files.is_empty() {
        master.status.scratch.push(staging_of(&master.store, id.application));
    }

    let host = variable("NM_HOST")?;
    let listener = TcpListener::bind((host.as_str(), 0)).await?;
    let address = net::address(&host, listener.local_addr()?.port());
    let containers = Containers::new(
        manager.clone(),
        spec.launch(&["work", &address], &credentials),
        id,
        &secret,
        master.store.config().is_private(),
    );
    let (registered, planned) =
        tokio::join!(register(&manager), master.plan(spec, secret, factory));
    registered?;
    let outcome = match planned {
        Ok(Some(running)) => master.run_tasks(Arc::new(running), containers, listener).await?,
        Ok(None) => Ok(()),
        Err(error) => Err(error.to_string()),
    };

    master.unregister(outcome).await?;
    // Not sooner: a successor would need the folder to see that the job had committed.
    clean_up(&master.store, id.application, &master.status.scratch).await;
    Ok(())
}

impl Master {
    /// `None` if an earlier master has done everything.
    async fn plan(
        &mut self,
        mut spec: Spec,
        secret: Vec<u8>,
        factory: Factory,
    ) -> Result<Option<Running>> {
        let program = factory(&spec.args, &mut spec.settings)?;
        let reducers = spec.reducers()?;
        let destination =
            Destination::new(&self.store, &program, &spec.settings, reducers, self.id)?;
        let scratch = destination.as_ref().and_then(Destination::scratch);
        self.status.scratch.extend(scratch.map(str::to_owned));
        let prepare = async {
            match &destination {
                Some(destination) => destination.prepare().await,
                None => Ok(false),
            }
        };
        let (committed, splits) =
            tokio::join!(prepare, plan_splits(&program, &self.store, &spec.settings));
        if committed? {
            return Ok(None);
        }
        let splits = splits?;
        let boundaries = sample_boundaries(&program, &splits, reducers.into(), &self.store).await?;
        spec.settings.set("mapreduce.job.maps", splits.len());
        spec.settings.set("mapreduce.job.reduces", reducers);
        if let Some(in_place) = destination.as_ref().filter(|found| found.scratch().is_none()) {
            // Two attempts would write the same object.
            spec.settings.set(&in_place.writers.setting("speculative"), false);
        }
        let tracker = Mutex::new(Tracker::new(self.id, &splits, reducers, &spec.settings)?);
        let (changed, started) = (Notify::new(), Instant::now());
        Ok(Some(Running {
            spec,
            secret,
            splits,
            boundaries,
            destination,
            tracker,
            changed,
            started,
        }))
    }

    /// The outer error is the master's own, after which another may try. The inner one is the job's.
    async fn run_tasks(
        &mut self,
        running: Arc<Running>,
        containers: Containers,
        listener: TcpListener,
    ) -> Result<std::result::Result<(), String>> {
        let products = tokio::select! {
            products = containers.run(&running) => products?,
            Err(error) = self.keep_time(&running) => return Err(error),
            () = umbilical::serve(listener.into(), running.clone()) => unreachable!("it serves for ever"),
        };
        self.refresh(&running);
        Ok(self.conclude(&running, products).await)
    }

    async fn conclude(
        &self,
        running: &Running,
        products: std::result::Result<Vec<Product>, String>,
    ) -> std::result::Result<(), String> {
        let Some(destination) = &running.destination else { return products.map(drop) };
        let outcome = match products {
            Ok(products) => destination.commit(products).await.map_err(|error| error.to_string()),
            Err(fault) => Err(fault),
        };
        if outcome.is_err() {
            let writers = if destination.writers == Kind::Map {
                self.status.maps
            } else {
                self.status.reduces
            };
            destination.abort(writers.total).await;
        }
        outcome
    }

    async fn keep_time(&mut self, running: &Running) -> Result<()> {
        let mut published = Instant::now();
        loop {
            if self.refresh(running) || published.elapsed() > REPUBLISH_AFTER {
                self.publish().await?;
                published = Instant::now();
            }
            sleep(TICK).await;
            running.track(Tracker::tick);
        }
    }

    /// Returns whether the status has changed.
    fn refresh(&mut self, running: &Running) -> bool {
        let status =
            JobStatus { scratch: self.status.scratch.clone(), ..running.tracker.lock().status() };
        std::mem::replace(&mut self.status, status) != self.status
    }

    async fn unregister(&self, outcome: std::result::Result<(), String>) -> Result<()> {
        let status =
            if outcome.is_ok() { FinalStatus::AppSucceeded } else { FinalStatus::AppFailed };
        let request = FinishApplicationMasterRequestProto {
            diagnostics: outcome.err().unwrap_or_default(),
            tracking_url: String::new(),
            final_application_status: status.into(),
        };
        loop {
            self.publish().await?;
            match self.manager.call(FINISH_APPLICATION_MASTER, &request).await {
                Err(error) if error.is(exceptions::MASTER_NOT_REGISTERED) => {
                    register(&self.manager).await?
                }
                finished => return Ok(finished.map(drop)?),
            }
        }
    }

    async fn publish(&self) -> Result<()> {
        let request = PublishStatusRequest { status: serde_json::to_vec(&self.status)? };
        self.manager.call(PUBLISH_STATUS, &request).await?;
        Ok(())
    }
}
