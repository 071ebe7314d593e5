//! The stage that makes mutants from a parent's comparisons.

use crate::experiment::{Experiment, MOST_PROBES};
use crate::operand_log::{self, learn_tokens, log_operands, push_replaced};
use anyhow::Result;
use memchr::memmem;
use rustc_hash::{FxHashMap, FxHashSet};
use wayfuzz_core::mutate::replace;
use wayfuzz_core::operands::Operands;
use wayfuzz_core::schedule::Cost;
use wayfuzz_core::technique::Technique;
use wayfuzz_core::turn::Turn;
use wayfuzz_engine::{Context, Mutants, Stage};
use wayfuzz_exec::RunOptions;
use wayfuzz_protocol::channel::{IntegerOperands, MAX_CHECKSUMS};
use wayfuzz_protocol::unit::traits;

/// The percentage of batches whose checksums are repaired. The rest exercise error paths.
const REPAIR_PERCENT: usize = 60;
/// An input and its repairs share one timeout, so they are made only for a parent this many times faster than that.
const RUNS_PER_TIMEOUT: f64 = 100.0;
/// In a program with no source, a log takes as long as tens of runs. A parent gets its first while logs have had less
/// than this share of the time, and later ones below the second, after a head start.
const FIRST_LOGS_SHARE: f64 = 0.1;
const LATER_LOGS_SHARE: f64 = 0.03;
const LOGS_HEAD_START: Cost = 0.5e9;
/// The same for experiments, which the scheduler limits only by their number of runs. Their parents may be slow.
const EXPERIMENTS_SHARE: f64 = 0.03;
const EXPERIMENTS_HEAD_START: Cost = 0.5e9;
/// Most of a server's parents get only a turn or two, which replacements would otherwise fill.
const SERVER_RUNS_PER_REPLACEMENT: usize = 3;
/// A comparison of values up to this is left to havoc, which soon guesses one byte.
const LARGEST_NARROW: u64 = 0xff;
/// A shorter string is too likely to match by chance to be taken for a checksum.
const SHORTEST_CHECKSUM_STRING: u8 = 4;
/// To confirm a checksum, these bits are flipped in each byte this near to it.
const CHECKSUM_BITS: [u8; 3] = [0, 1, 4];
const CHECKSUM_REACH: usize = 16;
/// Both of its operands must then take at least this many values.
const LEAST_CHECKSUM_VALUES: usize = 4;

/// What a site might be experimented on for.
#[derive(PartialEq, Eq, Hash)]
enum Question {
    IsItAChecksum,
    HowToPass,
    /// The same for a comparison that blocks an aim. Values of another magnitude may come from another sum,
    /// so each magnitude is a question of its own.
    HowToPassForAim {
        leading_zeros: u32,
    },
}

/// The stage that gets past comparisons, from a log of their operands.
///
/// Where the parent holds one operand it puts the other, as RedQueen does. It also adds operands to the dictionary,
/// finds checksums and has them repaired, and solves comparisons of sums and exclusive-ors of the input's bytes.
/// It needs the domain `cmp`, and it goes before [`Havoc`](crate::Havoc).
#[derive(Default)]
pub struct Comparisons {
    /// The sites that compare a value in the input with one that is computed from the input.
    checksums: Vec<u32>,
    /// How often each site has been a candidate for each experiment.
    chances: FxHashMap<(u32, Question), u32>,
    logging_time: Cost,
    experimenting_time: Cost,
}

impl Stage for Comparisons {
    fn mutate(&mut self, turn: &Turn, mutants: &mut Mutants, context: &mut Context) -> Result<()> {
        if !operand_log::is_due(turn) || !self.can_afford_a_log(turn, context) {
            return Ok(());
        }
        let began = context.clock();
        let operands = log_operands(turn, context)?;
        self.logging_time += context.clock() - began;
        let blocking = blocking_operands(turn, &operands);
        learn_tokens(&turn.parent, turn, &operands, context);
        if turn.blocking_sites.is_some() {
            self.experiment_on(turn, &blocking, &operands, mutants, context)?;
        } else if self.experimenting_time <= EXPERIMENTS_HEAD_START + EXPERIMENTS_SHARE * context.clock() {
            let began = context.clock();
            self.experiment_on(turn, &blocking, &operands, mutants, context)?;
            self.experimenting_time += context.clock() - began;
        }
        let mut left = mutants.wanted.saturating_sub(mutants.batch.len());
        if context.target_info().transport.is_some() {
            left = left.div_ceil(SERVER_RUNS_PER_REPLACEMENT);
        }
        let wanted = if Technique::Replacement.is_used() { left } else { 0 };
        let mut replacements = Vec::new();
        if turn.blocking_sites.is_some() {
            replacements = replace::propose(&turn.parent, blocking, wanted, context.random());
        }
        replacements.extend(replace::propose(
            &turn.parent,
            operands,
            wanted - replacements.len(),
            context.random(),
        ));
        for replacement in replacements {
            if mutants.room() > 0 {
                push_replaced(&mut mutants.batch, &turn.parent, &replacement, context.max_len());
            }
        }
        Ok(())
    }

    fn set_run_options(&mut self, turn: &Turn, options: &mut RunOptions, context: &mut Context) {
        if context.random().below(100) < REPAIR_PERCENT {
            options.checksums = self.checksums_for(turn, context);
        }
    }
}

impl Comparisons {
    fn can_afford_a_log(&self, turn: &Turn, context: &Context) -> bool {
        let share = if turn.number == 0 { FIRST_LOGS_SHARE } else { LATER_LOGS_SHARE };
        context.launcher().probing().is_none()
            || self.logging_time <= LOGS_HEAD_START + share * context.clock()
    }

    /// Looks for a checksum among the parent's comparisons, and adds the mutants that may solve a hard one.
    fn experiment_on(
        &mut self,
        turn: &Turn,
        blocking: &Operands,
        operands: &Operands,
        mutants: &mut Mutants,
        context: &mut Context,
    ) -> Result<()> {
        if may_repair(turn, context) && Technique::Checksums.is_used() {
            self.learn_checksum(turn, operands, context)?;
        }
        if context.may_make_any_bytes()
            && Technique::Solving.is_used()
            && let Some(failed) = self.choose_to_solve(turn, &blocking.integers, &operands.integers, context)
        {
            for solution in self.experiment(turn, failed.site, context).solve(&failed)? {
                mutants.push(&solution);
            }
        }
        Ok(())
    }

    /// Whether to experiment on a site now. It is done at the site's 1st, 4th, 16th chance and so on.
    fn takes_chance(&mut self, site: u32, question: Question) -> bool {
        let chances = self.chances.entry((site, question)).or_default();
        *chances += 1;
        chances.is_power_of_two() && chances.ilog2().is_multiple_of(2)
    }

    fn checksums_for(&self, turn: &Turn, context: &Context) -> Vec<u32> {
        if may_repair(turn, context) { self.checksums.clone() } else { Vec::new() }
    }

    fn experiment<'a>(&self, turn: &'a Turn, site: u32, context: &'a mut Context) -> Experiment<'a> {
        Experiment { turn, site, checksums: self.checksums_for(turn, context), context }
    }

    /// Looks for one more checksum: a comparison that the parent passes with a value that it holds once, and of
    /// which both operands change with the bytes nearby.
    fn learn_checksum(&mut self, turn: &Turn, operands: &Operands, context: &mut Context) -> Result<()> {
        let has_failed = |site: u32| {
            operands.integers.iter().any(|pair| pair.site == site && pair.differs())
                || operands.strings.iter().any(|pair| pair.site == site && pair.differs())
        };
        let is_due = |&(site, _): &(u32, usize)| {
            self.checksums.len() < MAX_CHECKSUMS
                && !self.checksums.contains(&site)
                && !has_failed(site)
                && self.takes_chance(site, Question::IsItAChecksum)
        };
        let Some((site, at)) = passed_with_own_bytes(&turn.parent, operands).find(is_due) else {
            return Ok(());
        };
        let nearby = at.saturating_sub(CHECKSUM_REACH)..turn.parent.len().min(at + CHECKSUM_REACH);
        let bits = nearby.flat_map(|at| CHECKSUM_BITS.map(|bit| (at, bit)));
        let flips = self.experiment(turn, site, context).flip_bits(bits)?;
        let failed = flips.iter().map(|flip| flip.result).filter(IntegerOperands::differs);
        let (lefts, rights): (FxHashSet<_>, FxHashSet<_>) = failed.map(|pair| (pair.a, pair.b)).unzip();
        if lefts.len().min(rights.len()) >= LEAST_CHECKSUM_VALUES {
            self.checksums.push(site);
        }
        Ok(())
    }

    /// Chooses a wide equality that no run has passed. Those that block an aim come first.
    fn choose_to_solve(
        &mut self,
        turn: &Turn,
        blocking: &[IntegerOperands],
        all: &[IntegerOperands],
        context: &Context,
    ) -> Option<IntegerOperands> {
        let is_hard = |pair: &&IntegerOperands| {
            let is_wide = pair.b > LARGEST_NARROW && (pair.has(traits::CONSTANT) || pair.a > LARGEST_NARROW);
            is_wide
                && pair.differs()
                && pair.is_equality()
                && !pair.has(traits::DOUBLES)
                && pair.is_solved == 0
        };
        // Only a site's first failure in a run can be observed.
        let first_failure_at = |site| all.iter().find(|pair| pair.site == site && pair.differs()).copied();
        let mut in_the_way = blocking.iter().filter(is_hard).filter_map(|pair| first_failure_at(pair.site));
        let for_aim = in_the_way.find(|pair| {
            self.takes_chance(pair.site, Question::HowToPassForAim { leading_zeros: pair.a.leading_zeros() })
        });
        if for_aim.is_some() || !context.allows_experiment(MOST_PROBES, turn.cost_per_run) {
            return for_aim;
        }
        // The last comparisons are the likeliest to have ended the run.
        let mut hard = all.iter().rev().filter(is_hard).filter(|pair| !pair.has(traits::CASE));
        first_failure_at(hard.find(|pair| self.takes_chance(pair.site, Question::HowToPass))?.site)
    }
}

fn may_repair(turn: &Turn, context: &Context) -> bool {
    let timeout = context.launcher().limits().timeout.as_nanos() as f64;
    context.may_make_any_bytes() && turn.cost_per_run < timeout / RUNS_PER_TIMEOUT
}

/// The operands of the comparisons that the stage which chose the parent wants passed.
fn blocking_operands(turn: &Turn, operands: &Operands) -> Operands {
    let Some(sites) = &turn.blocking_sites else { return Operands::default() };
    Operands {
        integers: operands.integers.iter().copied().filter(|pair| sites.contains(&pair.site)).collect(),
        strings: operands.strings.iter().copied().filter(|pair| sites.contains(&pair.site)).collect(),
    }
}

/// The sites of the comparisons that an input passes with a value that it holds exactly once, each with that value's offset.
fn passed_with_own_bytes(input: &[u8], operands: &Operands) -> impl Iterator<Item = (u32, usize)> {
    let only_place = move |bytes: &[u8]| {
        let mut places = memmem::find_iter(input, bytes);
        let first = places.next()?;
        if places.next().is_none() { Some(first) } else { None }
    };
    let integers = operands.integers.iter().filter(|pair| {
        !pair.differs() && pair.is_equality() && !pair.has(traits::DOUBLES) && pair.a > LARGEST_NARROW
    });
    let integers = integers.filter_map(move |pair| {
        let width = pair.a.ilog2() as usize / 8 + 1;
        let at = only_place(&pair.a.to_le_bytes()[..width])
            .or_else(|| only_place(&pair.a.to_be_bytes()[8 - width..]));
        Some((pair.site, at?))
    });
    let strings =
        operands.strings.iter().filter(|pair| !pair.differs() && pair.length >= SHORTEST_CHECKSUM_STRING);
    integers.chain(strings.filter_map(move |pair| Some((pair.site, only_place(pair.sides()[0])?))))
}
