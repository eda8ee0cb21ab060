//! The journal alone, under faults more frequent than a whole cluster would make progress in.

use rand::rngs::StdRng;

use super::*;
use crate::LEASE;

fn random_event(quorum: &mut Quorum, random: &mut StdRng) {
    let node = random.random_range(0..quorum.nodes.len());
    let master = random.random_range(0..quorum.masters.len());
    let pick: usize = random.random_range(0..1000);
    let mut one_message = |fate: fn() -> Fate| {
        let mut numbers = 0..;
        let chosen = pick.checked_rem(quorum.messages.len());
        quorum.deliver(|_, _| if numbers.next() == chosen { fate() } else { Fate::Waits });
    };
    match random.random_range(0..1000) {
        0..585 => one_message(|| Fate::Arrives),
        585..600 => one_message(|| Fate::Repeats),
        600..630 => one_message(|| Fate::IsLost),
        630..880 => {
            if quorum.term(master).is_some_and(|it| it.committed >= it.opening) && pick < 333 {
                let record = format!("{:400}", quorum.next_serial());
                quorum.append(master, record.into());
            }
            quorum.act(master, node, |_| true);
        }
        880..940 => quorum.pass(Duration::from_millis(pick as u64 / 10)),
        940..948 => quorum.pass(Duration::from_millis(pick as u64 * 2)),
        948..950 => quorum.kill(node),
        950 => quorum.cut_power(node),
        951..953 => quorum.cut_power_soon(node),
        953..955 => quorum.wipe(node),
        955..958 => quorum.kill_master(master),
        958..961 => quorum.resign(master),
        961..966 => quorum.trim(node, quorum.last_committed()),
        _ => (0..quorum.nodes.len()).for_each(|node| quorum.start(node)),
    }
}

/// With no more faults, a writer is elected and every node holds all that was ever committed.
fn settle(quorum: &mut Quorum) {
    (0..quorum.masters.len()).for_each(|master| quorum.resign(master));
    let before = quorum.last_committed();
    for _ in 0..2000 {
        quorum.pass(Duration::from_millis(50));
        for node in 0..quorum.nodes.len() {
            quorum.start(node);
            quorum.act(0, node, |_| true);
            (0..2).for_each(|_| quorum.deliver(|_, _| Fate::Arrives));
            quorum.check();
        }
        if quorum.last_committed() > before && quorum.is_whole() {
            return;
        }
    }
    panic!("the log did not recover");
}

/// `HOWDAH_SEEDS=FIRST..END` runs other seeds.
#[test]
fn one_writer_at_a_time_and_nothing_committed_is_lost() {
    howdah_runtime::seeds::for_each("0..60", |seed| {
        let (dir, mut random) = (tempfile::tempdir().unwrap(), StdRng::seed_from_u64(seed));
        let mut quorum = Quorum::new(seed, dir.path(), if seed % 4 == 0 { 5 } else { 3 }, 3);
        for _ in 0..4000 {
            random_event(&mut quorum, &mut random);
            quorum.check();
        }
        settle(&mut quorum);
    });
}

#[test]
fn a_hang_up_cuts_only_the_grace_and_only_until_the_next_renewal() {
    let dir = tempfile::tempdir().unwrap();
    let quorum = Quorum::new(0, dir.path(), 1, 0);
    let (replica, claim) = (quorum.nodes[0].replica().unwrap(), Claim { epoch: 1, nonce: 1 });
    let (renewal, now) = (RenewRequest { claim: Some(claim), ..Default::default() }, quorum.now());
    replica.renew(&renewal, now);
    replica.hang_up(Claim { nonce: 2, ..claim });
    assert_eq!(replica.lease_end(), now + LEASE);
    (0..2).for_each(|_| replica.hang_up(claim));
    assert_eq!(replica.lease_end(), now + Duration::from_millis(640));
    replica.renew(&renewal, now);
    assert_eq!(replica.lease_end(), now + LEASE);
}
