//! Bounds the corpus of a domain that keeps nearly every input.

use super::entries::Corpus;
use crate::keys::{Keys, Map};
use crate::records::{EntryId, Record, RecordId};
use crate::roles::DomainRole;
use wayfuzz_protocol::reducer::Reducer;

/// The most entries that may hold records of one domain. Coverage has no limit, since the code bounds it.
pub const MAX_HOLDERS: usize = 8192;
/// How many holders are compared to choose the one to evict.
const SAMPLE: usize = 8;
/// A prime, by which successive samples start far apart. Eviction draws no random numbers.
const SAMPLE_STRIDE: usize = 7919;

impl Corpus {
    /// If the lane has too many holders, takes the records of one whose values are far from the best of their
    /// maps. The aggregates stay. The holder of a map's worst case is never evicted.
    pub(super) fn evict_if_full(&mut self, lane: usize, keys: &Keys) {
        let state = &self.schedule.lanes[lane];
        if state.holders <= MAX_HOLDERS || state.role == DomainRole::Coverage {
            return;
        }
        let (before, after) =
            self.ids.split_at((self.next_id as usize).wrapping_mul(SAMPLE_STRIDE) % self.ids.len());
        let evictable =
            after.iter().chain(before).filter_map(|&id| Some((self.loss_by_evicting(id, lane, keys)?, id)));
        // Of equal losses, the oldest entry goes.
        let least = evictable.take(SAMPLE).min_by(|(a, a_id), (b, b_id)| a.total_cmp(b).then(a_id.cmp(b_id)));
        let Some((_, id)) = least else { return };
        let held: Vec<_> = self.records_held(id, lane, keys).map(|(claim, ..)| claim).collect();
        for claim in held {
            self.records.remove(&claim);
        }
        self.lose_records(id, lane, self.entries[&id].lanes[lane].held);
    }

    fn records_held<'a>(
        &'a self,
        id: EntryId,
        lane: usize,
        keys: &'a Keys,
    ) -> impl Iterator<Item = (RecordId, &'a Record, &'a Map)> {
        let claimed = self.entries[&id].claims.iter().filter_map(|&claim| {
            let record = self.records.get(&claim)?;
            Some((claim, record, &keys.maps[record.map as usize]))
        });
        claimed.filter(move |(_, record, map)| record.holder == id && map.domain == lane)
    }

    /// How near the entry's best record in the lane is to the best of its map, from 0 to 1. It is `None` if
    /// the entry holds no record there, or holds a map's worst case.
    fn loss_by_evicting(&self, id: EntryId, lane: usize, keys: &Keys) -> Option<f64> {
        if self.entries[&id].lanes.get(lane)?.held == 0 {
            return None;
        }
        let mut loss = 0.0f64;
        for (claim, record, map) in self.records_held(id, lane, keys) {
            if map.best_key == Some(claim.key) {
                return None;
            }
            let value = record.value as f64 + 1.0;
            let best = map.best.unwrap_or(record.value) as f64 + 1.0;
            loss = loss.max(match map.spec.reducer {
                Reducer::Max | Reducer::LogBucket => value / best,
                Reducer::Min => best / value,
                Reducer::BitUnion | Reducer::BitIntersect | Reducer::Custom => 0.0,
            });
        }
        Some(loss)
    }
}
