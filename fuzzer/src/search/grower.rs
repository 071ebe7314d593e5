//! One worker's turns at patterns: it makes candidates, looks closer at the promising ones, and proves suspects.

use super::Search;
use super::schedule::Cost;
use crate::findings::Finding;
use crate::growth::arena::{self, Arena};
use crate::growth::meter::Meter;
use crate::growth::proof::{Glance, HIGH_ORDER, Verdict, shrink_and_prove};
use crate::growth::{Growth, Order, Resource, Suspect};
use crate::keys::Keys;
use crate::mutate::{Material, Random};
use crate::pattern::{self, Pattern, Stock, part_of};
use crate::target::{Executor, Failure, Output};
use anyhow::Result;
use rustc_hash::FxHashMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Instant;
use wayfuzz_protocol::channel::cause;
use wayfuzz_protocol::message::Detail;

const CANDIDATES: usize = 96;
/// The work, in edges, that the variants of one parent may take in a turn.
const WORK_PER_PARENT: u64 = 50_000;
/// Slices that are tried of an input that a user brought.
const TURNS_PER_LEAD: usize = 24;
/// Making the candidates takes this long, even if none is run.
const LEAST_TURN: Cost = 200e3;
/// On average, in a target whose processes get spoiled.
const TURNS_PER_PROCESS: usize = 128;
const MOST_LEADS: usize = 256;
const MOST_OFFERS: usize = 1024;

/// What is worth trying again when it has been met often enough.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Meeting {
    /// One that is hidden behind a costlier suspect is seldom a finding of its own.
    Suspect {
        suspect: Suspect,
        is_hidden: bool,
        steepness: usize,
    },
    Hang,
}

/// What the workers share of the search for growth.
pub struct Growing<'a> {
    pub keys: &'a Mutex<Keys>,
    pub arena: Mutex<Arena>,
    /// Inputs that deserve a look of their own: seeds, and those that hung or ran out of memory.
    leads: Mutex<Vec<Arc<[u8]>>>,
    /// Patterns that follow an input's structure.
    offers: Mutex<Vec<Pattern>>,
    /// How often each suspect has been met. It is tried ever more seldom, so a loop with a limit costs little.
    meetings: Mutex<FxHashMap<Meeting, u64>>,
}

impl<'a> Growing<'a> {
    pub fn new(keys: &'a Mutex<Keys>) -> Self {
        Growing {
            keys,
            arena: Mutex::default(),
            leads: Mutex::default(),
            offers: Mutex::default(),
            meetings: Mutex::default(),
        }
    }

    /// The latest is followed first.
    pub fn add_lead(&self, input: &[u8]) {
        let mut leads = self.leads.lock().unwrap();
        if leads.len() == MOST_LEADS {
            leads.remove(0);
        }
        leads.extend((input.len() > 1).then(|| input.into()));
    }

    pub fn offer(&self, patterns: impl Iterator<Item = Pattern>) {
        let mut offers = self.offers.lock().unwrap();
        offers.extend(patterns.filter(|pattern| pattern.symbols() <= arena::LONGEST_PATTERN));
        let excess = offers.len().saturating_sub(MOST_OFFERS);
        offers.drain(..excess);
    }

    fn is_due(&self, meeting: Meeting) -> bool {
        let is_hidden = matches!(meeting, Meeting::Suspect { is_hidden: true, .. });
        let mut meetings = self.meetings.lock().unwrap();
        let count = meetings.entry(meeting).or_default();
        *count += 1;
        count.is_power_of_two() && count.ilog2() % 2 == u32::from(is_hidden) && (!is_hidden || *count > 2)
    }
}

#[derive(Clone, Copy)]
enum Task {
    Vary,
    Derive,
    FollowLead,
    /// Runs a pattern at sizes that the arena never sees.
    LookFar,
}

/// Each task's share of the time.
const TASKS: [(Task, f64); 4] =
    [(Task::Vary, 8.0), (Task::Derive, 1.5), (Task::FollowLead, 2.5), (Task::LookFar, 0.5)];

pub struct Grower<'a> {
    search: &'a Search<'a>,
    shared: &'a Growing<'a>,
    meter: Meter<'a>,
    random: Random,
    spent: [Cost; 4],
    lead: Option<(Arc<[u8]>, usize)>,
    ids: FxHashMap<Suspect, Option<String>>,
    /// Proving a bomb is what the search is for, so it is charged to nobody.
    free: Cost,
    began: Instant,
}

impl<'a> Grower<'a> {
    /// It has a process of its own, so it is made only once it is wanted.
    pub fn kept_in<'b>(
        slot: &'b mut Option<Self>,
        search: &'a Search<'a>,
        shared: &'a Growing<'a>,
        seed: u64,
    ) -> Result<&'b mut Self> {
        Ok(match slot {
            Some(grower) => grower,
            None => slot.insert(Grower::new(search, shared, seed)?),
        })
    }

    fn new(search: &'a Search<'a>, shared: &'a Growing<'a>, seed: u64) -> Result<Self> {
        let mut meter = Meter::new(search.target, search.options.limits, shared.keys, search.stop)?;
        meter.is_hurried = !search.options.repeatable;
        Ok(Grower {
            search,
            shared,
            meter,
            random: Random::new(!seed),
            spent: [0.0; 4],
            lead: None,
            ids: FxHashMap::default(),
            free: 0.0,
            began: Instant::now(),
        })
    }

    fn clock(&self) -> Cost {
        let now = if self.search.options.repeatable {
            self.meter.work
        } else {
            self.began.elapsed().as_nanos() as u64
        };
        now as Cost - self.free
    }

    /// Returns its cost.
    pub fn take_turn(&mut self) -> Result<Cost> {
        let began = self.clock();
        if self.search.counts.was_spoiled.load(Relaxed) && self.random.one_in(TURNS_PER_PROCESS) {
            self.meter.executor.prepare(true)?;
        }
        let position = |&index: &usize| self.spent[index] / TASKS[index].1;
        let index = (0..TASKS.len()).min_by(|a, b| position(a).total_cmp(&position(b))).unwrap_or(0);
        let (donors, tokens) = {
            let corpus = self.search.corpus.lock().unwrap();
            let (mut donors, tokens) = corpus.material(&mut self.random);
            for donor in donors.iter_mut().skip(4) {
                *donor = corpus.witness(&mut self.random).unwrap_or(donor.clone());
            }
            (donors, tokens)
        };
        match TASKS[index].0 {
            Task::Vary => self.vary(Material { donors: &donors, tokens: &tokens })?,
            Task::FollowLead if self.follow_lead()? => {}
            Task::Derive | Task::FollowLead => self.derive(&donors)?,
            Task::LookFar => self.look_far(&donors)?,
        }
        let cost = (self.clock() - began).max(LEAST_TURN);
        self.spent[index] += cost;
        Ok(cost)
    }

    /// Proves what is said to be a bomb.
    pub fn adopt(&mut self, patterns: &[Pattern]) -> Result<()> {
        for pattern in patterns {
            for look in [Glance::near, Glance::gentle, Glance::far] {
                let glance = look(&mut self.meter, pattern)?;
                self.examine(&glance)?;
                if !glance.suspects.is_empty() {
                    break;
                }
            }
        }
        Ok(())
    }

    fn pick(&mut self) -> Option<[Arc<arena::Holder>; 2]> {
        self.shared.arena.lock().unwrap().pick(&mut self.random)
    }

    fn vary(&mut self, material: Material) -> Result<()> {
        let mut candidates = Vec::new();
        for _ in 0..16 {
            let Some([parent, other]) = self.pick() else { break };
            let stock = Stock { material, other: &other.pattern };
            // A costly parent gets few variants, and one that is too costly for one gets it seldom.
            let count =
                (WORK_PER_PARENT + self.random.below(parent.work as usize) as u64) / parent.work.max(1);
            let count = (count as usize).min(CANDIDATES / 16);
            let pairings = parent.next_pairings(count);
            let variants =
                (pairings.len() / 2..count).map(|_| pattern::vary(&parent.pattern, &stock, &mut self.random));
            candidates.extend(variants.chain(pairings));
        }
        self.compete(candidates)
    }

    fn derive(&mut self, inputs: &[Arc<[u8]>]) -> Result<()> {
        let random = &mut self.random;
        let mut candidate = || {
            let input = random.pick(inputs)?;
            let length = input.len().min(arena::LONGEST_PATTERN);
            let start = if random.one_in(2) { 0 } else { random.below(input.len() - length + 1) };
            Some(pattern::derive(&part_of(&input[start..start + length]), random))
        };
        let mut candidates = {
            let mut offers = self.shared.offers.lock().unwrap();
            let kept = offers.len().saturating_sub(CANDIDATES);
            offers.split_off(kept)
        };
        candidates.extend((candidates.len()..CANDIDATES).filter_map(|_| candidate()));
        self.compete(candidates)
    }

    /// Returns false if there is none.
    fn follow_lead(&mut self) -> Result<bool> {
        if self.lead.as_ref().is_none_or(|(_, turns)| *turns == 0) {
            let Some(input) = self.shared.leads.lock().unwrap().pop() else { return Ok(false) };
            let guesses = pattern::infer(&input);
            for guess in &guesses {
                let glance = Glance::near(&mut self.meter, guess)?;
                self.examine(&glance)?;
            }
            self.compete(guesses)?;
            self.lead = Some((input, TURNS_PER_LEAD));
        }
        let Some((input, turns)) = &mut self.lead else { return Ok(false) };
        *turns -= 1;
        let input = input.clone();
        self.derive(std::slice::from_ref(&input))?;
        if input.len() > arena::LONGEST_PATTERN && input.len() < 64 << 10 {
            self.glance_at_slices(&input)?;
        }
        Ok(true)
    }

    /// A long input does not fit the arena, but all of it may be needed to reach the code.
    fn glance_at_slices(&mut self, input: &[u8]) -> Result<()> {
        let symbols = part_of(input);
        for _ in 0..8 {
            let glance = Glance::near(&mut self.meter, &pattern::derive(&symbols, &mut self.random))?;
            self.examine(&glance)?;
        }
        Ok(())
    }

    fn look_far(&mut self, inputs: &[Arc<[u8]>]) -> Result<()> {
        if let Some(long) =
            inputs.iter().find(|input| input.len() > arena::LONGEST_PATTERN).filter(|_| self.random.one_in(2))
        {
            return self.glance_at_slices(long);
        }
        let Some([holder, _]) = self.pick() else { return Ok(()) };
        let glance = Glance::near(&mut self.meter, &holder.pattern)?;
        if glance.suspects.is_empty() && glance.failure().is_none() {
            let glance = Glance::far(&mut self.meter, &holder.pattern)?;
            return self.examine(&glance);
        }
        self.examine(&glance)
    }

    fn compete(&mut self, mut candidates: Vec<Pattern>) -> Result<()> {
        self.shared.arena.lock().unwrap().sift(&mut candidates, self.shared.keys);
        if candidates.is_empty() {
            return Ok(());
        }
        let round = arena::compete(&self.shared.arena, &mut self.meter, &candidates)?;
        self.search.counts.patterns.fetch_add(round.runs as u64, Relaxed);
        self.meter.work += 10_000 * round.runs as u64;
        round.failures.iter().try_for_each(|(failure, input)| self.triage(failure, input))?;
        for pattern in &round.promising {
            let mut glance = Glance::near(&mut self.meter, pattern)?;
            // A counter that only stood in for some byte may reach a value that the target refuses.
            let frozen = pattern.frozen(pattern.rounds_in(arena::SIZE));
            if frozen != *pattern && frozen.grows() {
                self.examine(&glance)?;
                glance = Glance::near(&mut self.meter, &frozen)?;
            }
            self.examine(&glance)?;
        }
        Ok(())
    }

    /// Whether the suspect is no finding yet, or this pattern is shorter or of a higher order.
    fn is_wanted(search: &Search, id: Option<&String>, glance: &Glance, suspect: Suspect) -> bool {
        let findings = search.findings.lock().unwrap();
        let known = findings.list.iter().find(|finding| Some(&finding.id) == id);
        known.and_then(|finding| finding.growth.as_ref()).is_none_or(|known| {
            let (order, known_order) = (glance.order(suspect), known.order.power());
            order > known_order + 0.7
                || (order >= known_order - 0.2 && glance.pattern.symbols() < known.pattern.symbols())
        })
    }

    fn examine(&mut self, glance: &Glance) -> Result<()> {
        let (search, keys) = (self.search, self.shared.keys);
        let id_of = |suspect: Suspect| {
            let place = suspect.place(&keys.lock().unwrap());
            place.map(|place| Finding::id_of_growth(suspect.resource(), &place))
        };
        for (index, &suspect) in glance.suspects.iter().enumerate() {
            let is_hidden =
                glance.suspects[..index].iter().any(|other| other.resource() == suspect.resource());
            let id = self.ids.entry(suspect).or_insert_with(|| id_of(suspect)).as_ref();
            let steepness = [HIGH_ORDER, f64::MAX].partition_point(|&step| step < glance.order(suspect));
            if !Self::is_wanted(search, id, glance, suspect)
                || !self.shared.is_due(Meeting::Suspect { suspect, is_hidden, steepness })
            {
                continue;
            }
            let began = self.clock();
            let is_wanted =
                |glance: &Glance, suspect| Self::is_wanted(search, id_of(suspect).as_ref(), glance, suspect);
            match shrink_and_prove(&mut self.meter, glance, suspect, is_wanted)? {
                Verdict::Proven(bomb) => {
                    let place = bomb.place(&mut self.meter, |failure| search.locate(failure))?;
                    if search.record(
                        Finding::of_growth(&bomb, place, search.seconds()),
                        std::slice::from_ref(&bomb.input),
                        &self.meter.executor,
                    )? {
                        self.free += self.clock() - began;
                        self.steepen(&bomb.growth)?;
                    }
                }
                Verdict::Failed(failure, input) => self.triage(&failure, &input)?,
                Verdict::Unproven => {}
            }
        }
        match glance
            .failure()
            .filter(|_| glance.suspects.iter().all(|suspect| suspect.resource() == Resource::Stack))
        {
            Some((failure, input)) => self.triage(failure, &input),
            None => Ok(()),
        }
    }

    /// A high power is often an exponential, of which one part has not been repeated yet.
    fn steepen(&mut self, growth: &Growth) -> Result<()> {
        let is_high = matches!(growth.order, Order::Power(power) if power > HIGH_ORDER);
        for pattern in pattern::pairings(&growth.pattern).into_iter().filter(|_| is_high) {
            let glance = Glance::gentle(&mut self.meter, &pattern)?;
            if glance.suspects.iter().any(|&suspect| glance.order(suspect).is_infinite()) {
                return self.examine(&glance);
            }
        }
        Ok(())
    }

    /// An expansion that fails is a finding like any other, under the user's limits and not ours.
    fn triage(&mut self, failure: &Failure, input: &[u8]) -> Result<()> {
        let search = self.search;
        let has_stack_counter = || self.shared.keys.lock().unwrap().is_on(wayfuzz_domains::PERF);
        let mut executor =
            Executor::new(search.target, search.options.limits, search.keys, search.stop, Output::Usual)?;
        let failure = match failure {
            Failure::Crash { cause: cause::STACK_OVERFLOW, .. } if has_stack_counter() => None,
            Failure::Hang { .. } if self.shared.is_due(Meeting::Hang) => {
                executor.run_one(input, Detail::Moves)?.failure
            }
            Failure::Hang { .. } => None,
            _ => Some(failure.clone()),
        };
        failure.map_or(Ok(()), |failure| search.triage(&failure, input, &executor))
    }
}
