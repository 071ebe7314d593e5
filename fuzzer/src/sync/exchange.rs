//! Each session writes a stream of packs, `packs/STREAM/N`, and an empty `heads/STREAM.COUNT` that counts them.
//!
//! One listing of the heads then tells all that is new, whatever the clocks say and however large the corpus is.

use super::store::reason;
use super::{Store, pack, s3};
use crate::text;
use anyhow::Result;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;
use wayfuzz_core::mutate::fresh_seed;
use wayfuzz_stages::Parcel;

const SHORTEST_WAIT: Duration = Duration::from_secs(1);
/// Every node reads every pack, so a larger cluster writes fewer and fuller ones.
const WAIT_PER_WRITER: Duration = Duration::from_millis(500);
const LONGEST_IDLE_WAIT: Duration = Duration::from_secs(10);

/// For each stream, a number of packs.
pub type Counts = BTreeMap<String, u64>;

/// One session's stream in a store, and how far it has read the others.
pub struct Exchange {
    pub store: Store,
    pub stream: String,
    /// How many packs of each stream have been read. Our own count as read.
    pub read: Counts,
    heads: Counts,
    has_head: bool,
    /// The streams to leave alone until the next listing, and the packs that have been named as unreadable.
    postponed: BTreeSet<String>,
    named: BTreeSet<String>,
    /// How many streams had grown at the last listing.
    writers: u32,
    wait: Duration,
}

fn new_stream() -> String {
    format!("{:016x}", fresh_seed())
}

impl Exchange {
    pub fn new(store: Store, read: Counts) -> Exchange {
        Exchange {
            store,
            stream: new_stream(),
            read,
            heads: Counts::new(),
            has_head: false,
            postponed: BTreeSet::new(),
            named: BTreeSet::new(),
            writers: 0,
            wait: SHORTEST_WAIT,
        }
    }

    fn sent(&self) -> u64 {
        self.read.get(&self.stream).copied().unwrap_or(0)
    }

    pub fn has(&self, stream: &str) -> bool {
        self.heads.contains_key(stream)
    }

    /// Learns what is new. Returns whether the store has lost our stream, for which another is then begun.
    pub fn look(&mut self) -> Result<bool> {
        let mut heads = Counts::new();
        for name in self.store.list("heads")? {
            if let Some((stream, Ok(count))) =
                name.split_once('.').map(|(stream, count)| (stream, count.parse()))
            {
                let known = heads.entry(stream.to_owned()).or_default();
                *known = (*known).max(count);
            }
        }
        // A listing may fall between a head and the next, so ask for ours by name before giving it up.
        let is_lost = self.has_head
            && !heads.contains_key(&self.stream)
            && self.store.get(&format!("heads/{}.{}", self.stream, self.sent()))?.is_none();
        if is_lost {
            self.stream = new_stream();
            self.has_head = false;
        } else if !self.has_head {
            self.store.put(&format!("heads/{}.{}", self.stream, self.sent()), Vec::new())?;
            self.has_head = true;
        }
        self.postponed.clear();
        let has_grown = |(stream, count): &(&String, &u64)| self.heads.get(*stream) != Some(count);
        self.writers = if self.heads.is_empty() { 1 } else { heads.iter().filter(has_grown).count() as u32 };
        self.heads = heads;
        Ok(is_lost)
    }

    /// Writes a pack. After a failure it may be called again with the same parcel, or another.
    pub fn send(&mut self, parcel: &Parcel) -> Result<()> {
        let stream = &self.stream;
        let sent = self.sent();
        self.store.put(&format!("packs/{stream}/{sent}"), pack::encode(parcel)?)?;
        self.store.put(&format!("heads/{stream}.{}", sent + 1), Vec::new())?;
        self.read.insert(stream.clone(), sent + 1);
        if std::mem::replace(&mut self.has_head, true) {
            // One that stays does no harm.
            let _ = self.store.delete(&format!("heads/{stream}.{sent}"));
        }
        Ok(())
    }

    /// The next pack that the last listing promised.
    pub fn receive(&mut self) -> Result<Option<Parcel>> {
        let is_unread = |(stream, count): &(&String, &u64)| {
            self.read.get(*stream).unwrap_or(&0) < count && !self.postponed.contains(*stream)
        };
        let Some((stream, &count)) = self.heads.iter().find(is_unread) else { return Ok(None) };
        let read = self.read.entry(stream.clone()).or_default();
        let name = format!("packs/{stream}/{read}");
        let tell = |what: &str| text::note(&format!("{name} in {} {what}", text::quoted(&self.store.name)));
        match self.store.get(&name) {
            Ok(Some(bytes)) => {
                *read += 1;
                let parcel = pack::decode(&bytes).map_err(|error| tell(&format!("is skipped: {error}")));
                return Ok(Some(parcel.unwrap_or_default()));
            }
            Ok(None) => {
                let numbers = self.store.list(&format!("packs/{stream}"))?;
                let next =
                    numbers.iter().flat_map(|number| number.parse::<u64>()).filter(|next| next > read).min();
                // A network folder may show a head a moment before its pack.
                if next.is_none() && self.named.insert(name.clone()) {
                    self.postponed.insert(stream.clone());
                } else {
                    tell("is missing, and is skipped");
                    *read = next.unwrap_or(count);
                }
            }
            Err(error) if s3::is_temporary(&error) => return Err(error),
            Err(error) => {
                self.postponed.insert(stream.clone());
                if self.named.insert(name.clone()) {
                    tell(&format!("cannot be read, and the rest of its stream waits: {}", reason(&error)));
                }
            }
        }
        Ok(Some(Parcel::default()))
    }

    /// How long to wait until the next round.
    pub fn wait(&mut self) -> Duration {
        self.wait = match std::mem::take(&mut self.writers) {
            0 => (2 * self.wait).min(LONGEST_IDLE_WAIT.max(self.wait)),
            writers => (writers * WAIT_PER_WRITER).max(SHORTEST_WAIT),
        };
        self.wait
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sync::store::tests::InMemory;

    /// Each node finds an input at the times given, in seconds. Returns the requests in all.
    fn simulate(nodes: usize, seconds: f64, finds: impl Fn(usize) -> Vec<f64>) -> u64 {
        let objects = InMemory::default();
        let open = || Exchange::new(Store::new("memory".as_ref(), Box::new(objects.clone())), Counts::new());
        let mut all: Vec<_> =
            (0..nodes).map(|node| (node as f64 / nodes as f64, open(), finds(node), 0)).collect();
        let found: usize = all.iter().map(|node| node.2.len()).sum();
        while let Some((now, exchange, finds, has)) =
            all.iter_mut().filter(|node| node.0 < seconds + 120.0).min_by(|a, b| a.0.total_cmp(&b.0))
        {
            exchange.look().unwrap();
            let inputs: Vec<_> = finds.extract_if(.., |time| *time <= *now).map(|_| Vec::new()).collect();
            *has += inputs.len();
            if !inputs.is_empty() {
                exchange.send(&Parcel { inputs, ..Parcel::default() }).unwrap();
            }
            while let Some(parcel) = exchange.receive().unwrap() {
                *has += parcel.inputs.len();
            }
            *now += exchange.wait().as_secs_f64();
        }
        assert!(all.iter().all(|node| node.3 == found), "each node gets each input once");
        all.iter().map(|node| node.1.store.requests.get()).sum()
    }

    #[test]
    fn requests_follow_what_is_new_and_not_the_size_of_the_corpus() {
        let [few, many] = [1, 10_000].map(|inputs| simulate(4, 600.0, |_| vec![0.0; inputs]));
        assert_eq!(few, many);
        assert!(few < 4 * 100, "{few}");
    }

    #[test]
    #[ignore = "a figure for docs/benchmarks.md"]
    fn requests_of_64_nodes_in_an_hour() {
        // Ten finds at each of 64 nodes keep them all from slowing down. Their bound is a listing a second, and for each
        // input three requests to send it and one for each reader.
        let cases = [
            ("nothing", 0, 400),
            ("10 inputs", 10, 3730 + 66 * 10),
            ("an input a second", 3600, 400 + 67 * 200),
        ];
        for (name, finds, most_per_node) in cases {
            let times = |node| {
                (0..finds).map(|find| (find as f64 + node as f64 / 64.0) * 3600.0 / finds as f64).collect()
            };
            let requests = simulate(64, 3600.0, times);
            println!("| {name} | {} |", text::grouped(requests));
            assert!(requests < 64 * most_per_node);
        }
    }
}
