//! Starts a lost journal again, from the most advanced state that masters, surviving logs and
//! the copies on core nodes give.
//!
//! One master of each log writes that state as a checkpoint, numbered past all that the old log can
//! have held. The logs then start again from there, and the other masters copy the checkpoint as they
//! would after a trim. If this is cut short, it can be run again.

use std::{fmt, time::Duration};

use futures::future::join_all;
use howdah_host::clock;
use howdah_runtime::{ClusterId, Role, grpc, settings::Address, tls::Tls};

use crate::{
    client::{Nodes, within},
    copies::{self, Found},
    proto::{
        AdoptRequest, Contents, OfferRequest, Offered, RebuildRequest,
        salvage_client::SalvageClient,
    },
    protocol::{Epoch, History, Position, TxId, majority, peers_to_recover_from},
};

/// A rebuilt log starts at least this far past the old one.
pub(crate) const ID_JUMP: u64 = 1 << 32;
/// A master may have to load a checkpoint first.
const OFFER_TIMEOUT: Duration = Duration::from_mins(2);
const ADOPT_TIMEOUT: Duration = Duration::from_mins(30);

/// The masters of one log.
#[derive(Clone, Debug)]
pub struct MasterSet {
    pub log: String,
    /// The names and control ports of its NameNodes. ResourceManagers have no disk, and are not listed.
    pub name_nodes: Vec<(String, Address)>,
}

impl MasterSet {
    pub fn of_namespace(namespace: &str, name_nodes: Vec<(String, Address)>) -> Self {
        Self { log: Self::log_of(namespace), name_nodes }
    }

    pub fn log_of(namespace: &str) -> String {
        format!("hdfs-{namespace}")
    }

    pub fn of_yarn() -> Self {
        Self { log: "yarn".into(), name_nodes: Vec::new() }
    }
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum RebuildError {
    #[error("the journal is whole, so there is nothing to recover")]
    NotLost,
    #[error("{0}: until then it is not known what is left")]
    Waiting(String),
    #[error(
        "no master, and no DataNode that has answered, has anything of the log {0}: wait for more \
     DataNodes, or set restoreFrom to a backup"
    )]
    NothingLeft(String),
    #[error("{0}")]
    Failed(String),
}

/// A plan, which says what it keeps and what may be lost when it is displayed.
pub struct Rebuild {
    tls: Tls,
    nodes: Nodes,
    cluster_id: ClusterId,
    sets: Vec<MasterSet>,
    remains: Remains,
    plan: Plan,
}

/// `None` for those that did not answer.
struct Remains {
    nodes: Vec<Option<Contents>>,
    /// For each set, the last record in each master's state.
    offers: Vec<Vec<Option<Position>>>,
    /// For each set, whether a master has committed records that the log lacks.
    ahead: Vec<bool>,
    /// For each set, what each master could fetch from the core nodes.
    copies: Vec<Vec<Found>>,
}

#[derive(Debug, PartialEq)]
struct Plan {
    /// The sets whose logs start again, and from what.
    logs: Vec<(usize, Option<Salvage>)>,
    start: Position,
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Salvage {
    master: usize,
    offered: Position,
    /// The master has yet to fetch that state from the core nodes.
    is_copy: bool,
    /// The JournalNode that has the records from there to `end`.
    source: usize,
    end: Position,
}

impl Rebuild {
    /// Plans from what the masters have. It changes nothing. `tls` is the operator's.
    pub async fn plan(
        tls: &Tls,
        journal_nodes: &[Address],
        cluster_id: ClusterId,
        sets: Vec<MasterSet>,
    ) -> Result<Self, RebuildError> {
        let copies = vec![Vec::new(); sets.len()];
        Self::survey(tls, Nodes::new(tls, journal_nodes), cluster_id, sets, copies).await
    }

    /// Like [`Self::plan`], and also considers the copies of checkpoints on the core nodes.
    pub async fn plan_with_copies(
        tls: &Tls,
        journal_nodes: &[Address],
        cluster_id: ClusterId,
        sets: Vec<MasterSet>,
    ) -> Result<Self, RebuildError> {
        let find = |(_, address): &(String, Address)| {
            let (address, id) = (address.clone(), &cluster_id);
            async move { copies::find(tls, &address, id).await }
        };
        let copies =
            join_all(sets.iter().map(|set| join_all(set.name_nodes.iter().map(find)))).await;
        Self::survey(tls, Nodes::new(tls, journal_nodes), cluster_id, sets, copies).await
    }

    async fn survey(
        tls: &Tls,
        nodes: Nodes,
        cluster_id: ClusterId,
        sets: Vec<MasterSet>,
        copies: Vec<Vec<Found>>,
    ) -> Result<Self, RebuildError> {
        let offer = async |address: &Address| {
            let mut master = salvager(tls, address);
            within(OFFER_TIMEOUT, master.offer(OfferRequest {})).await.ok()
        };
        let offers = sets.iter().map(|set| join_all(set.name_nodes.iter().map(|it| offer(&it.1))));
        // Masters first: whatever they have applied is then in a whole journal's lists.
        let offers = join_all(offers).await;
        let ahead = offers.iter().map(|set| set.iter().flatten().any(|it| it.is_ahead)).collect();
        let position = |it: Offered| Position { epoch: Epoch(it.epoch), id: TxId(it.id) };
        let offers =
            offers.iter().map(|set| set.iter().map(|it| it.map(position)).collect()).collect();
        let contents = nodes.list().await.into_iter().map(Result::ok).collect();
        let remains = Remains { nodes: contents, offers, ahead, copies };
        let plan = remains.plan(&sets, clock::now_ms())?;
        Ok(Self { tls: tls.clone(), nodes, cluster_id, sets, remains, plan })
    }

    /// Every daemon answered and no JournalNode has a log, so waiting could save no more.
    pub fn is_only_way(&self) -> bool {
        let Remains { nodes, offers, .. } = &self.remains;
        nodes.iter().all(|node| node.as_ref().is_some_and(|it| it.cluster_id.is_none()))
            && offers.iter().flatten().all(Option::is_some)
    }

    /// Every master and JournalNode has answered, and so many DataNodes have.
    pub fn has_heard_all(&self, data_nodes: usize) -> bool {
        let Remains { nodes, offers, copies, .. } = &self.remains;
        nodes.iter().all(Option::is_some)
            && offers.iter().flatten().all(Option::is_some)
            && copies.iter().flatten().all(|found| found.data_nodes as usize >= data_nodes)
    }

    pub async fn carry_out(&self) -> Result<(), RebuildError> {
        let mut has_fetched = false;
        for &(set, salvage) in &self.plan.logs {
            let Some(Salvage { master, is_copy: true, .. }) = salvage else { continue };
            let (name, address) = &self.sets[set].name_nodes[master];
            let copy = self.remains.copies[set][master].newest.clone().unwrap_or_default();
            copies::retrieve(&self.tls, address, copy).await.map_err(|it| failed(name, &it))?;
            has_fetched = true;
        }
        if !has_fetched {
            return self.start_again().await;
        }
        let (id, sets) = (self.cluster_id.clone(), self.sets.clone());
        let no_copies = vec![Vec::new(); sets.len()];
        match Self::survey(&self.tls, self.nodes.clone(), id, sets, no_copies).await {
            // The journal reaches back to the copy, so the masters can simply follow it.
            Err(RebuildError::NotLost) => Ok(()),
            rebuild => rebuild?.start_again().await,
        }
    }

    async fn start_again(&self) -> Result<(), RebuildError> {
        let (cluster_id, start) = (self.cluster_id.to_string(), Some(self.plan.start.into()));
        for &(set, salvage) in &self.plan.logs {
            let Some(Salvage { master, offered, source, end, .. }) = salvage else { continue };
            let (name, address) = &self.sets[set].name_nodes[master];
            let request = AdoptRequest {
                cluster_id: cluster_id.clone(),
                offered: Some(offered.into()),
                source: source as u32,
                end: Some(end.into()),
                start,
            };
            let adopted = within(ADOPT_TIMEOUT, salvager(&self.tls, address).adopt(request)).await;
            adopted.map_err(|status| failed(name, &status))?;
        }
        let logs = self.plan.logs.iter().map(|&(set, _)| self.sets[set].log.clone()).collect();
        let request = RebuildRequest { cluster_id, logs, start };
        // A node with no logs may be given some only if all of them start again.
        let is_whole = self.plan.logs.len() == self.sets.len();
        for (node, contents) in self.remains.nodes.iter().enumerate() {
            if contents.as_ref().is_some_and(|it| it.voting || is_whole) {
                let rebuilt = self.nodes.rebuild(node, request.clone()).await;
                rebuilt.map_err(|status| failed(self.nodes.address(node), &status))?;
            }
        }
        Ok(())
    }
}

fn salvager(tls: &Tls, address: &Address) -> SalvageClient<grpc::Channel> {
    SalvageClient::new(grpc::channel(tls, Role::NameNode, address))
}

fn failed(who: impl fmt::Display, status: &tonic::Status) -> RebuildError {
    RebuildError::Failed(format!("{who} could not do its part: {}", status.message()))
}

impl Remains {
    fn plan(&self, sets: &[MasterSet], now_ms: u64) -> Result<Plan, RebuildError> {
        let (count, answers) = (self.nodes.len(), || self.nodes.iter().flatten());
        let voters = answers().filter(|node| node.voting).count();
        let is_lost = answers().count() - voters >= peers_to_recover_from(count);
        if !is_lost && voters < majority(count) {
            return Err(RebuildError::Waiting("more JournalNodes must answer".into()));
        }
        let mut logs = Vec::new();
        for (index, (set, offers)) in sets.iter().zip(&self.offers).enumerate() {
            let histories = self.histories(&set.log);
            if !is_lost && !self.ahead[index] && !is_stranded(offers, &histories) {
                continue;
            }
            let salvage = best(offers, &self.copies[index], &histories);
            match salvage {
                None if offers.is_empty() => {}
                None => {
                    return Err(RebuildError::Waiting(format!(
                        "a master of {} must answer",
                        set.log
                    )));
                }
                Some(it) if it.end.id == TxId(0) => {
                    return Err(RebuildError::NothingLeft(set.log.clone()));
                }
                Some(_) => {}
            }
            logs.push((index, salvage));
        }
        if logs.is_empty() {
            return Err(RebuildError::NotLost);
        }
        Ok(Plan { logs, start: self.past_everything(now_ms) })
    }

    fn histories(&self, log: &str) -> Vec<Option<History>> {
        let history = |node: &Contents| {
            let summary = node.logs.iter().find(|it| it.name == log);
            History::from(summary.and_then(|it| it.shape.clone()).unwrap_or_default())
        };
        self.nodes.iter().map(|node| node.as_ref().filter(|it| it.voting).map(history)).collect()
    }

    /// What was lost is unknown, but no log has had an election each second, or a thousand records
    /// each millisecond. DataNodes obey no epoch lower than one that they have seen.
    fn past_everything(&self, now_ms: u64) -> Position {
        let summaries = self.nodes.iter().flatten().flat_map(|node| &node.logs);
        let ends = summaries.map(|log| Position {
            epoch: Epoch(log.promised),
            id: History::from(log.shape.clone().unwrap_or_default()).last().id,
        });
        let from_the_clock = Position { epoch: Epoch(now_ms / 1000), id: TxId(now_ms << 10) };
        let copies = self.copies.iter().flatten().filter_map(|it| Some(it.newest.as_ref()?.last()));
        ends.chain(self.offers.iter().flatten().flatten().copied()).chain(copies).fold(
            from_the_clock,
            |far, it| Position {
                epoch: far.epoch.max(Epoch(it.epoch.0 + 1000)),
                id: far.id.max(TxId(it.id.0 + ID_JUMP)),
            },
        )
    }
}

/// The log has a majority, but no master can use it: it was trimmed past them all, or a rebuild was
/// cut short.
fn is_stranded(offers: &[Option<Position>], histories: &[Option<History>]) -> bool {
    let logs = || histories.iter().flatten();
    let is_behind = |offer: &Position| logs().all(|log| offer.id < log.base().id);
    let is_ahead = |offer: &Position| logs().all(|log| offer.id.0 >= log.last().id.0 + ID_JUMP);
    !offers.is_empty() && offers.iter().all(|offer| offer.as_ref().is_some_and(is_behind))
        || offers.iter().flatten().any(is_ahead)
}

/// As in an election, the greatest last position has all the committed records that any other has.
fn best(
    offers: &[Option<Position>],
    copies: &[Found],
    histories: &[Option<History>],
) -> Option<Salvage> {
    let offers =
        offers.iter().enumerate().filter_map(|(master, offer)| Some((master, (*offer)?, false)));
    let copies = copies
        .iter()
        .enumerate()
        .filter_map(|(master, found)| Some((master, found.newest.as_ref()?.last(), true)));
    let ways = offers.chain(copies).flat_map(|(master, offered, is_copy)| {
        let alone = Salvage { master, offered, is_copy, source: 0, end: offered };
        let continued = histories.iter().enumerate().filter_map(move |(source, history)| {
            let end = history.as_ref().filter(|it| it.holds(offered))?.last();
            Some(Salvage { source, end, ..alone })
        });
        continued.chain([alone])
    });
    ways.max_by_key(|way| (way.end, !way.is_copy, way.offered))
}

impl fmt::Display for Rebuild {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for &(index, salvage) in &self.plan.logs {
            let MasterSet { log, name_nodes } = &self.sets[index];
            let Some(Salvage { master, offered, is_copy, source, end }) = salvage else {
                writeln!(f, "{log}: starts empty. Running applications are lost.")?;
                continue;
            };
            let found = self.remains.copies[index].get(master);
            match found.and_then(|it| it.newest.as_ref()).filter(|_| is_copy) {
                Some(copy) => {
                    write!(f, "{log}: keeps the checkpoint {} on the core nodes", copy.name)?
                }
                None => write!(
                    f,
                    "{log}: keeps the {} records that {} has",
                    offered.id, name_nodes[master].0
                )?,
            }
            if end != offered {
                write!(f, ", and {} more from JournalNode {source}", end.id.0 - offered.id.0)?;
            }
            writeln!(f, ". Any later change is lost, though it was acknowledged.")?;
            if let Some(count) = self.remains.copies[index].iter().map(|it| it.data_nodes).max() {
                writeln!(
                    f,
                    "  {count} DataNodes answered. Any other may have a later checkpoint."
                )?;
            }
            let logs = self.remains.histories(log).into_iter().flatten();
            if let Some(last) = logs.map(|it| it.last()).max().filter(|&last| last > end) {
                writeln!(f, "  A log reaches record {}, but no checkpoint leads to it.", last.id)?;
            }
            let offers = name_nodes.iter().zip(&self.remains.offers[index]);
            for ((name, _), _) in offers.filter(|(_, offer)| offer.is_none()) {
                writeln!(f, "  {name} did not answer, and may have more.")?;
            }
        }
        for (node, _) in self.remains.nodes.iter().enumerate().filter(|(_, it)| it.is_none()) {
            writeln!(f, "JournalNode {node} did not answer, and may have more.")?;
        }
        write!(f, "No block is deleted: those of lost files are kept aside.")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::proto::{LogShape, LogSummary};

    fn at(epoch: u64, id: u64) -> Position {
        Position { epoch: Epoch(epoch), id: TxId(id) }
    }

    fn log(base: Position, ends: &[Position]) -> Option<Contents> {
        let shape =
            LogShape { base: Some(base.into()), ends: ends.iter().map(|&it| it.into()).collect() };
        let log = LogSummary { name: "hdfs-main".into(), promised: 9, shape: Some(shape) };
        Some(Contents { cluster_id: None, voting: true, logs: vec![log] })
    }

    fn end(
        nodes: &[Option<Contents>],
        offers: [Option<Position>; 2],
    ) -> Result<Position, RebuildError> {
        let remains = Remains {
            nodes: nodes.to_vec(),
            offers: vec![offers.to_vec()],
            ahead: vec![false],
            copies: vec![vec![]],
        };
        let plan = remains.plan(&[MasterSet::of_namespace("main", Vec::new())], 0)?;
        let end = plan.logs[0].1.unwrap().end;
        assert!(plan.start.epoch > end.epoch && plan.start.id > end.id);
        Ok(end)
    }

    #[test]
    fn a_copy_on_the_core_nodes_is_used_only_if_it_saves_more() {
        let salvage = |offer, log: Option<History>| {
            let newest = Some(copies::CheckpointCopy { name: String::new(), epoch: 1, id: 15 });
            let best = best(&[Some(offer)], &[Found { newest, data_nodes: 3 }], &[log]).unwrap();
            (best.is_copy, best.end)
        };
        let log = || log(at(1, 10), &[at(1, 20)]).unwrap().logs[0].shape.clone().map(History::from);
        assert_eq!(salvage(at(0, 0), None), (true, at(1, 15)));
        assert_eq!(salvage(at(1, 15), None), (false, at(1, 15)));
        assert_eq!(salvage(at(1, 5), log()), (true, at(1, 20)));
        assert_eq!(salvage(at(1, 12), log()), (false, at(1, 20)));
    }

    #[test]
    fn the_most_advanced_state_that_hangs_together_is_kept() {
        let (blank, whole) = (Some(Contents::default()), log(at(1, 10), &[at(1, 20), at(2, 30)]));
        let one_left = [blank.clone(), whole.clone(), blank.clone()];
        assert_eq!(end(&one_left, [Some(at(1, 5)), Some(at(1, 15))]), Ok(at(2, 30)));
        assert_eq!(end(&one_left, [Some(at(2, 35)), Some(at(1, 15))]), Ok(at(2, 35)));
        // The log's second epoch was replaced by a third.
        assert_eq!(end(&one_left, [Some(at(3, 25)), None]), Ok(at(3, 25)));
        assert_eq!(end(&one_left, [Some(at(1, 5)), None]), Ok(at(1, 5)));

        let healthy = [whole.clone(), whole.clone(), blank.clone()];
        assert_eq!(end(&healthy, [Some(at(1, 5)), Some(at(2, 31))]), Err(RebuildError::NotLost));
        assert_eq!(end(&healthy, [Some(at(1, 5)), None]), Err(RebuildError::NotLost));
        assert_eq!(end(&healthy, [Some(at(1, 5)), Some(at(0, 0))]), Ok(at(1, 5)));

        let nothing = [Some(at(0, 0)); 2];
        assert!(matches!(end(&one_left, nothing), Err(RebuildError::NothingLeft(_))));
        assert!(matches!(end(&[blank, whole, None], nothing), Err(RebuildError::Waiting(_))));
    }
}
