//! Which replica runs which triggers, and how many calls each may have open.
//!
//! It is one entry of the control store, which each replica reads, changes and swaps once a second.
//! Triggers are dealt out in shards. A replica may have one call open for each trigger of its
//! shards, so idle triggers take no room here. More than one must be written down first.
//!
//! A function can go on with a call after its caller has died. So a replica whose lease has run out
//! keeps its calls until they must have timed out.

use qferry_contract::timing::{JOB_LEASE, micros};
use qferry_contract::{Micros, seconds};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use uuid::Uuid;

pub const KEY: &str = "triggers/ledger";

#[derive(Default, Serialize, Deserialize)]
pub struct Ledger(BTreeMap<Uuid, Row>);

/// What one replica holds.
#[derive(Default, Serialize, Deserialize)]
struct Row {
    leased_until: Micros,
    /// The longest timeout of its functions.
    longest_call: Micros,
    /// A bit for each shard.
    shards: u64,
    /// By trigger, where that differs from what `shards` implies.
    calls: BTreeMap<Uuid, u32>,
}

/// What a replica asks for one trigger.
pub struct Wish {
    pub trigger: Uuid,
    pub limit: u32,
    pub wanted: u32,
    pub call_seconds: u32,
}

fn shard_of(trigger: Uuid) -> u64 {
    1 << (trigger.as_u128() % 64)
}

impl Row {
    fn calls_of(&self, trigger: Uuid) -> u32 {
        self.calls.get(&trigger).copied().unwrap_or((self.shards & shard_of(trigger) != 0).into())
    }
}

/// The ledger while one replica writes its row.
pub struct Renewal {
    others: Ledger,
    replica: Uuid,
    row: Row,
    now: Micros,
}

impl Ledger {
    /// Ends every other lease, for a store that only one process can have open.
    pub fn end_leases(&mut self, now: Micros) {
        self.0.values_mut().for_each(|row| row.leased_until = row.leased_until.min(now));
    }

    /// Begins a new row, with the shards that fall to this replica and that no other still has. A
    /// replica that `is_leaving` takes none.
    pub fn renew(mut self, replica: Uuid, now: Micros, is_leaving: bool) -> Renewal {
        self.0.retain(|id, row| *id != replica && now < row.leased_until + row.longest_call);
        let living = || self.0.iter().filter(|(_, row)| now < row.leased_until);
        // The highest hash wins, so a replica that comes or goes moves only its own share.
        let is_ours = |shard: &u8| {
            living().all(|(other, _)| {
                Uuid::new_v5(other, &[*shard]) < Uuid::new_v5(&replica, &[*shard])
            })
        };
        let ours = (0..64).filter(is_ours).fold(0, |all, shard| all | 1 << shard);
        let taken = living().fold(0, |all, (_, row)| all | row.shards);
        let row = match is_leaving {
            true => Row { leased_until: now, ..Row::default() },
            false => Row {
                leased_until: now + micros(JOB_LEASE),
                shards: ours & !taken,
                ..Row::default()
            },
        };
        Renewal { others: self, replica, row, now }
    }
}

impl Renewal {
    pub fn runs(&self, trigger: Uuid) -> bool {
        self.row.shards & shard_of(trigger) != 0
    }

    /// How many calls this replica may have open, once its row is stored.
    pub fn grant(&self, wish: &Wish) -> u32 {
        let may_be_calling = |row: &&Row| self.now < row.leased_until + seconds(wish.call_seconds);
        let others: u32 = self
            .others
            .0
            .values()
            .filter(may_be_calling)
            .map(|row| row.calls_of(wish.trigger))
            .sum();
        if self.runs(wish.trigger) { wish.wanted.min(wish.limit.saturating_sub(others)) } else { 0 }
    }

    /// Writes down the calls that it may have open: those granted, or more if those have not ended.
    pub fn hold(&mut self, wish: &Wish, calls: u32) {
        if calls != self.row.calls_of(wish.trigger) {
            self.row.calls.insert(wish.trigger, calls);
        }
        if calls > 0 {
            self.row.longest_call = self.row.longest_call.max(seconds(wish.call_seconds));
        }
    }

    pub fn finish(mut self) -> Ledger {
        self.others.0.insert(self.replica, self.row);
        self.others
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const REPLICAS: [Uuid; 2] = [Uuid::from_u128(1), Uuid::from_u128(2)];

    /// Renews a row for 64 triggers with a limit of 5, and gives the grants.
    fn renew(ledger: &mut Ledger, replica: usize, second: u32, wanted: u32, open: u32) -> Vec<u32> {
        let mut renewal = std::mem::take(ledger).renew(REPLICAS[replica], seconds(second), false);
        let grant = |trigger| {
            let wish =
                Wish { trigger: Uuid::from_u128(trigger), limit: 5, wanted, call_seconds: 30 };
            let granted = renewal.grant(&wish);
            renewal.hold(&wish, granted.max(open));
            granted
        };
        let grants = (0..64).map(grant).collect();
        *ledger = renewal.finish();
        grants
    }

    #[test]
    fn a_new_replica_gets_its_share_less_the_calls_that_are_still_open() {
        let ledger = &mut Ledger::default();
        assert_eq!(renew(ledger, 0, 0, 9, 0), [5; 64]);
        assert_eq!(renew(ledger, 1, 0, 9, 0), [0; 64]);
        let (first, second) = (renew(ledger, 0, 1, 9, 2), renew(ledger, 1, 1, 9, 0));
        assert!(first.iter().zip(&second).all(|pair| matches!(pair, (5, 0) | (0, 3))));
        assert!((20..44).contains(&second.iter().filter(|it| **it > 0).count()));
    }

    #[test]
    fn a_dead_replicas_calls_count_until_they_must_have_timed_out() {
        let ledger = &mut Ledger::default();
        renew(ledger, 0, 0, 3, 0);
        assert_eq!(renew(ledger, 1, 4, 9, 0), [0; 64]);
        assert_eq!(renew(ledger, 1, 5, 9, 0), [2; 64]);
        assert_eq!(renew(ledger, 1, 34, 9, 0), [2; 64]);
        assert_eq!(renew(ledger, 1, 35, 9, 0), [5; 64]);
        assert_eq!(ledger.0.len(), 1);
    }

    #[test]
    fn idle_triggers_take_no_room() {
        let ledger = &mut Ledger::default();
        assert_eq!(renew(ledger, 0, 0, 1, 0), [1; 64]);
        assert!(ledger.0[&REPLICAS[0]].calls.is_empty());
    }
}
