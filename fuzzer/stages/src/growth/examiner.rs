//! Follows up promising patterns: probes them, has their suspects proven, and reports what comes of that.

use super::blame::Suspect;
use super::bomb::{Cause, colliding_blocks_in, id_of_growth};
use super::cost_runner::CostRunner;
use super::pattern_corpus::LONGEST_PATTERN;
use super::probe::GrowthProbe;
use super::proof::{HIGH_ORDER, Verdict, find_early_limit, shrink_and_prove};
use super::reading::Reading;
use super::screen::screen;
use super::size_sweep::Effort;
use super::state::{GrowthState, Sighting};
use super::survey::{EXTRA_TIME, LONGEST_AMPLIFIED};
use anyhow::Result;
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;
use wayfuzz_core::growth::{Growth, Order, Resource};
use wayfuzz_core::pattern::{self, Pattern, Symbol};
use wayfuzz_core::roles::Counter;
use wayfuzz_engine::{Context, EvaluateOptions, Purpose, Search};
use wayfuzz_exec::{Batch, Failure, RunOptions, SharedKeys};

/// A known bomb is proven again for a pattern whose order is this much higher, or that is shorter and at most this much lower.
const HIGHER_ORDER_BY: f64 = 0.7;
const SAME_ORDER_WITHIN: f64 = 0.2;
/// So many stacks may be taken out of turn at first, and one more for each interval of this many nanoseconds.
const FIRST_LOOKS: f64 = 4.0;
const LOOK_INTERVAL: f64 = 2e9;
/// The bytes of a pattern's units are replaced if it has up to this many different ones. Siblings are screened at these rounds.
const MOST_SIBLING_BYTES: usize = 4;
const SIBLING_ROUNDS: usize = 24;
const STEEP_SIBLING_ROUNDS: usize = 5;
/// An expansion with this count is the shortest that surely shows a bomb's loop at work.
const LEAST_PAIRED_COUNT: u64 = 256;
/// A pattern of so few symbols, whose proof ends above this size, may have a denser sibling.
const MOST_SPARSE_SYMBOLS: usize = 4;
const SPARSE_BYTES: usize = 1 << 20;
/// A proof by time may fail by chance, so it gets this many tries.
const TIMED_PROOFS: usize = 2;
/// A square is slow enough to be interrupted at a few times this size.
const SLOW_BYTES: usize = 4096;

/// One worker's means of following up a pattern.
pub struct Examiner {
    pub state: Arc<GrowthState>,
    /// The keys that count costs.
    keys: SharedKeys,
    /// How long a short input takes.
    pub short_run: Duration,
    /// The id that each suspect would have as a finding, if its key tells that. Otherwise only a stack can.
    ids: FxHashMap<Suspect, Option<String>>,
    /// The sets of bytes in the units for which a stack was taken out of turn.
    looked_at: BTreeSet<BTreeSet<u8>>,
}

impl Examiner {
    pub fn new(state: Arc<GrowthState>, keys: SharedKeys, context: &mut Context) -> Result<Examiner> {
        let short_run = CostRunner::new(context, keys.clone())?.short_run;
        Ok(Examiner { state, short_run, keys, ids: FxHashMap::default(), looked_at: BTreeSet::new() })
    }

    pub fn runner<'a>(&self, context: &'a mut Context) -> CostRunner<'a> {
        let is_hurried = !context.options().is_repeatable;
        let mut runner = CostRunner::with_short_run(context, self.keys.clone(), self.short_run);
        runner.is_hurried = is_hurried;
        runner
    }

    /// Whether the user has asked for growth in time. Without counts of it, all time would look unseen.
    pub fn counts_time(&self) -> bool {
        let keys = self.keys.lock();
        keys.counts(Counter::Edges) || keys.counts(Counter::WholeRun)
    }

    /// Probes a pattern, and examines what that shows.
    pub fn probe(&mut self, effort: Effort, pattern: &Pattern, context: &mut Context) -> Result<GrowthProbe> {
        let probe = GrowthProbe::with(&mut self.runner(context), pattern, effort)?;
        self.examine(&probe, context)?;
        Ok(probe)
    }

    /// Probes a pattern that is likely to grow. If it does not, one of its numbers may have been taken for too narrow.
    /// Returns whether any probe showed anything.
    pub fn follow_up(&mut self, pattern: &Pattern, context: &mut Context) -> Result<bool> {
        for reading in [pattern.clone()].into_iter().chain(pattern::widenings(pattern)) {
            if self.probe(Effort::NEAR, &reading, context)?.shows_anything() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Tries to prove those of a probe's suspects that are wanted and due.
    fn examine(&mut self, probe: &GrowthProbe, context: &mut Context) -> Result<()> {
        let search = context.search();
        let blocks = colliding_blocks_in(&probe.pattern);
        for &suspect in &probe.suspects {
            let is_hidden = probe.hides(suspect);
            let steepness = [HIGH_ORDER, f64::MAX].partition_point(|&step| step < probe.order(suspect));
            let Some(top) = probe.top() else { break };
            let mut id = self.own_id(suspect, top);
            let caller = if id.is_some() { 0 } else { suspect.likely_caller(top, &self.keys.lock()) };
            if !is_wanted(&search, id.as_deref(), probe, suspect) {
                continue;
            }
            let may_have_a_new_caller = id.is_none() && !is_hidden && suspect.resource() == Resource::Time;
            let is_due =
                self.state.is_due(Sighting::Suspect { suspect, is_hidden, steepness, caller, blocks })
                    || (may_have_a_new_caller && self.allows_a_look(&probe.pattern, context));
            if !is_due {
                continue;
            }
            if id.is_none() && suspect.resource() == Resource::Time {
                // That takes far less time than a proof of what is known already.
                id = Some(self.id_by_stack(probe, suspect, top, context)?);
            }
            if is_wanted(&search, id.as_deref(), probe, suspect) {
                self.prove(probe, suspect, context)?;
            }
        }
        if probe.suspects.iter().all(|suspect| suspect.resource() == Resource::Stack)
            && let Some((failure, input)) = probe.failure()
        {
            if let Some(hung) = probe.unseen_hang() {
                self.prove_by_time(&probe.pattern, hung, context)?;
            }
            self.report_exhaustion(failure, &input, context)?;
        }
        Ok(())
    }

    /// Whether there is time to see who calls a helper that has been seen before. Units of other bytes than so far
    /// may reach it from elsewhere, with nothing in the counts to show that.
    fn allows_a_look(&mut self, pattern: &Pattern, context: &Context) -> bool {
        let bytes = pattern.units().flat_map(|(_, unit)| unit).filter_map(Symbol::byte).collect();
        (self.looked_at.len() as f64) < FIRST_LOOKS + context.clock() / LOOK_INTERVAL
            && self.looked_at.insert(bytes)
    }

    /// The id that a suspect would have as a finding, if its key tells that.
    fn own_id(&mut self, suspect: Suspect, top: &Reading) -> Option<String> {
        let keys = self.keys.lock();
        let id = || {
            let place =
                suspect.place(&keys).filter(|place| !suspect.is_a_helpers(&place.location, top, &keys))?;
            Some(id_of_growth(suspect.resource(), &place, &keys))
        };
        self.ids.entry(suspect).or_insert_with(id).clone()
    }

    /// The id that a suspect would have as a finding, by the stack of a slow run.
    fn id_by_stack(
        &self,
        probe: &GrowthProbe,
        suspect: Suspect,
        top: &Reading,
        context: &mut Context,
    ) -> Result<String> {
        let search = context.search();
        let cause = Cause { suspect, pattern: &probe.pattern, top };
        let bytes = if probe.order(suspect) > HIGH_ORDER { top.bytes } else { top.bytes.max(SLOW_BYTES) };
        let blamed = cause.blame(&mut self.runner(context), search.places(), bytes, None)?;
        Ok(id_of_growth(Resource::Time, &blamed.place, &self.keys.lock()))
    }

    fn prove(&mut self, probe: &GrowthProbe, suspect: Suspect, context: &mut Context) -> Result<()> {
        let began = context.clock();
        let search = context.search();
        let mut runner = self.runner(context);
        let is_still_wanted = |shrunk: &GrowthProbe, suspect| {
            let id = shrunk.top().and_then(|top| self.own_id(suspect, top));
            is_wanted(&search, id.as_deref(), shrunk, suspect)
        };
        match shrink_and_prove(&mut runner, probe, suspect, is_still_wanted)? {
            Verdict::Proven(mut bomb) => {
                if let Some(Verdict::Proven(denser)) = prove_denser(&mut runner, &bomb.growth, suspect)? {
                    bomb = denser;
                }
                let finding = bomb.finding(&mut runner, search.places())?;
                let is_new = search.finding(&finding.id).is_none();
                if context.report(finding)? {
                    // Proving a bomb is what the search is for, so it is charged to nobody.
                    context.refund_since(began);
                    self.look_for_exponential(&bomb.growth, context)?;
                }
                if is_new && bomb.heap_grows_too {
                    self.look_at_the_heap(&bomb.growth, context)?;
                }
                if is_new {
                    self.look_for_siblings(&bomb.growth, context)?;
                }
            }
            Verdict::Failed(failure, input) => self.report_exhaustion(&failure, &input, context)?,
            Verdict::Limited(limited) => self.state.add_limited(*limited),
            Verdict::Unproven if self.state.is_due(Sighting::Limit(suspect)) => {
                let known = self.state.limited();
                let is_new = |limited: &_| !known.iter().any(|known| known.is_like(limited));
                if let Some(limited) = find_early_limit(&mut runner, probe, suspect, is_new)? {
                    self.state.add_limited(limited);
                }
            }
            Verdict::Unproven => {}
        }
        Ok(())
    }

    /// Probes a pattern at sizes where its heap is not hidden by what the target allocates for any input.
    fn look_at_the_heap(&mut self, growth: &Growth, context: &mut Context) -> Result<()> {
        for effort in [Effort::FAR, Effort::PAST_BUFFERS[0]] {
            let mut probe = GrowthProbe::with(&mut self.runner(context), &growth.pattern, effort)?;
            probe.suspects.retain(|suspect| suspect.resource() == Resource::Memory);
            if !probe.suspects.is_empty() {
                return self.examine(&probe, context);
            }
        }
        Ok(())
    }

    /// Tries a new bomb's pattern with a unit in quotes or brackets, and with other characters in its units.
    fn look_for_siblings(&mut self, growth: &Growth, context: &mut Context) -> Result<()> {
        let pattern = &growth.pattern;
        let bytes = BTreeSet::from_iter(pattern.units().flat_map(|(_, unit)| unit).filter_map(Symbol::byte));
        if growth.is_timed() || pattern.symbols() > LONGEST_PATTERN {
            return Ok(());
        }
        let rounds = if growth.order.power() > HIGH_ORDER { STEEP_SIBLING_ROUNDS } else { SIBLING_ROUNDS };
        // Each byte has about a hundred replacements, which would take seconds in Python.
        let replaces = bytes.len() <= MOST_SIBLING_BYTES && !self.runner(context).is_interpreted;
        let replaced = bytes.iter().filter(|_| replaces);
        let replaced =
            replaced.map(|&old| pattern::with_other_bytes(pattern, old, |new| !bytes.contains(new)));
        for siblings in replaced.chain([pattern::with_a_unit_enclosed(pattern)]) {
            for sibling in screen(&mut self.runner(context), &siblings, rounds)? {
                self.follow_up(&sibling, context)?;
            }
        }
        Ok(())
    }

    /// Tries the pairings of a pattern with a high power. That is often an exponential, of which one part has not
    /// been repeated yet.
    fn look_for_exponential(&mut self, growth: &Growth, context: &mut Context) -> Result<()> {
        if !matches!(growth.order, Order::Power(power) if power > HIGH_ORDER) {
            return Ok(());
        }
        for pattern in pattern::pairings(&growth.pattern) {
            let probe =
                GrowthProbe::with(&mut self.runner(context), &pattern, Effort::NEAR.starting_at_one_round())?;
            if probe.suspects.iter().any(|&suspect| probe.order(suspect).is_infinite()) {
                return self.examine(&probe, context);
            }
        }
        // A counter may have made the byte that parts the two by chance, so the pairs come from an input too.
        let Some(small) = growth.measured.iter().find(|at| at.count >= LEAST_PAIRED_COUNT) else {
            return Ok(());
        };
        let pairs = pattern::byte_pairings(&growth.pattern.expand_to(small.bytes));
        for pattern in screen(&mut self.runner(context), &pairs, STEEP_SIBLING_ROUNDS)? {
            self.probe(Effort::NEAR.starting_at_one_round(), &pattern, context)?;
        }
        Ok(())
    }

    /// Tries to prove by processor time that a pattern is a bomb, since no counter shows its growth. `run` is a
    /// reading of it. Returns whether its time seems to outgrow it, even if that could not be proven.
    pub fn prove_by_time(&mut self, pattern: &Pattern, run: &Reading, context: &mut Context) -> Result<bool> {
        if !self.counts_time() {
            return Ok(false);
        }
        // The clock has decided that this is tried, and a repeatable search must not depend on that.
        let began = context.clock();
        let grows = self.try_by_time(pattern, run.path(), context)?;
        if context.options().is_repeatable {
            context.refund_since(began);
        }
        Ok(grows)
    }

    fn try_by_time(&mut self, pattern: &Pattern, path: u64, context: &mut Context) -> Result<bool> {
        let search = context.search();
        let mut runner = self.runner(context);
        runner.is_timed = true;
        let probe = GrowthProbe::with(&mut runner, pattern, Effort::TIMED)?;
        let (Some(&suspect), Some(top)) = (probe.suspects.first(), probe.top()) else { return Ok(false) };
        runner.is_timed = false;
        let (mut counted, _) =
            runner.read(pattern, top.rounds, runner.probe_timeout() + EXTRA_TIME, false)?;
        counted.seconds = top.seconds;
        if !counted.is_mostly_unseen() {
            return Ok(false);
        }
        let id = self.id_by_stack(&probe, suspect, top, context)?;
        let is_known = search.finding(&id).is_some();
        let is_steeper = is_wanted(&search, Some(&id), &probe, suspect) && probe.order(suspect) > HIGH_ORDER;
        if (is_known && !is_steeper) || !self.state.is_due(Sighting::UnseenTime(path)) {
            return Ok(true);
        }
        let began = context.clock();
        for _ in 0..TIMED_PROOFS {
            let mut runner = self.runner(context);
            runner.is_timed = true;
            if let Verdict::Proven(bomb) = shrink_and_prove(&mut runner, &probe, suspect, |_, _| true)? {
                let finding = bomb.finding(&mut runner, search.places())?;
                context.report(finding)?;
                context.refund_since(began);
                break;
            }
        }
        Ok(true)
    }

    /// Reports an expansion that ran out of time or memory without proving any growth. Crashes have been triaged already.
    pub fn report_exhaustion(&self, failure: &Failure, input: &[u8], context: &mut Context) -> Result<()> {
        match failure {
            Failure::Oom { .. } => context.report_failure(failure, input),
            // It has only passed our timeout, so it is run under the user's.
            Failure::Hang { .. } if input.len() <= LONGEST_AMPLIFIED && self.state.is_due(Sighting::Hang) => {
                let options = EvaluateOptions::new(Purpose::Sequence, RunOptions::default());
                context.evaluate(&mut Batch::of(input), options).map(drop)
            }
            _ => Ok(()),
        }
    }
}

/// Tries a pattern that is slow only at a great size with each other character in the place of one of its bytes.
/// Its counter may make a needed byte by chance, once in many rounds.
fn prove_denser(runner: &mut CostRunner, growth: &Growth, suspect: Suspect) -> Result<Option<Verdict>> {
    let pattern = &growth.pattern;
    let is_sparse = growth.measured.last().is_some_and(|at| at.bytes > SPARSE_BYTES)
        && pattern.all_symbols().filter_map(Symbol::number).any(|number| !number.encoding.is_text());
    if !is_sparse || growth.is_timed() || pattern.symbols() > MOST_SPARSE_SYMBOLS {
        return Ok(None);
    }
    for old in BTreeSet::from_iter(pattern.all_symbols().filter_map(Symbol::byte)) {
        for sibling in screen(runner, &pattern::with_other_bytes(pattern, old, |_| true), SIBLING_ROUNDS)? {
            let probe = GrowthProbe::with(runner, &sibling, Effort::NEAR)?;
            if probe.suspects.contains(&suspect) {
                return shrink_and_prove(runner, &probe, suspect, |_, _| true).map(Some);
            }
        }
    }
    Ok(None)
}

/// Whether the suspect is no finding yet, or the probe's pattern is shorter or of a higher order than the finding's.
fn is_wanted(search: &Search, id: Option<&str>, probe: &GrowthProbe, suspect: Suspect) -> bool {
    let finding = id.and_then(|id| search.finding(id));
    let Some(known) = finding.as_ref().and_then(|finding| finding.problem.growth()) else { return true };
    let order = probe.order(suspect);
    order > known.order.power() + HIGHER_ORDER_BY
        || (order >= known.order.power().min(known.order.power().round()) - SAME_ORDER_WITHIN
            && probe.pattern.symbols() < known.pattern.symbols())
}
