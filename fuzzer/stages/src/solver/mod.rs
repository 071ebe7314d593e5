//! Hybrid fuzzing, as in Driller (Stephens et al., 2016) and QSYM (Yun et al., 2018). It uses only the public API.
//!
//! The stage traces a waypoint, takes a branch that no kept input has taken, and asks Z3 for bytes that would take it.
//! `slice` finds the part of the trace that matters, `formula` or `integers` writes that for `z3`, and `choice` learns what is worth asking.
//! Once no waypoint is left, it goes back to the branches that had no answer, with more time or with `lengthen`.

mod choice;
mod formula;
mod integers;
mod lengthen;
mod slice;
mod z3;

pub use z3::version as z3_version;

use anyhow::Result;
use choice::Chooser;
use rustc_hash::FxHashMap;
use slice::{Cone, Slice, untaken_in};
use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;
use wayfuzz_core::corpus::Gain;
use wayfuzz_core::data_flow::DataFlow;
use wayfuzz_core::schedule::Lane;
use wayfuzz_engine::{Context, EvaluateOptions, Stage, Waypoint};
use wayfuzz_exec::Batch;
use z3::{Answer, Z3};

/// Its seconds for each second of mutation, once coverage has stalled.
const SHARE: f64 = 0.25;
/// Its time before mutation has had any, so that a short search gets some answers too.
const HEAD_START_SECONDS: f64 = 0.05;
/// The limit of a query, and that of its second try, which waits until there is nothing else to do.
const QUICK: Duration = Duration::from_millis(250);
const PATIENT: Duration = Duration::from_secs(10);
/// So many of a trace's branches are weighed, and so many of those are solved. The input is then put back.
const WEIGHED_BRANCHES: usize = 64;
const SOLVED_BRANCHES: usize = 6;
/// The next input is the best of so many.
const WEIGHED_INPUTS: usize = 32;
/// With fewer bytes than this, Z3 may have run out of time in proving that they are too few.
const FEW_BYTES: usize = 10;
/// An edge has been tried enough after this many conditions, and an input after this many traces.
const MOST_TRIES: u32 = 8;

/// The stage that solves for untaken branches with Z3. It is idle unless the target was built with a domain that
/// has `DSF_DATA_FLOW`, such as `solve`.
#[derive(Default)]
pub struct Solver {
    /// Whether the target has data flow. `lane` sets it, since that is asked first and `on_waypoint` has no context.
    is_on: Cell<bool>,
    waiting: Vec<Candidate>,
    waypoints: usize,
    current: Option<Traced>,
    /// How often each edge has been tried, by its key.
    tries: FxHashMap<u32, u32>,
    /// The edges that had no answer, each with an input: those whose fields may be too short, and those for which Z3 ran out of time.
    short: VecDeque<(Arc<[u8]>, u32)>,
    hard: Vec<(Arc<[u8]>, u32)>,
    inputs: Chooser<5>,
    branches: Chooser<7>,
    z3: Z3,
}

/// A waypoint that has yet to be traced, or traced again.
struct Candidate {
    input: Arc<[u8]>,
    /// Its place among the waypoints.
    number: usize,
    has_new_edge: bool,
    traces: u32,
}

/// The input whose branches are being solved.
struct Traced {
    input: Arc<[u8]>,
    features: [f64; 5],
    flow: DataFlow,
    branches: Vec<Branch>,
    solved: usize,
    outcome: Outcome,
}

/// An untaken branch of a trace.
struct Branch {
    edge: u32,
    cone: Cone,
}

/// The ways of asking for a branch. Each is tried if the one before has no answer.
enum Query {
    /// Only the bytes of the branch's own condition may change, and have to meet the path's earlier conditions too.
    Direct,
    /// The other bytes of those conditions may change as well.
    Wider,
    /// All conditions but the branch's are dropped.
    Optimistic,
}

/// What some work has gained, and the time that Z3 and the trace are counted to have taken.
#[derive(Clone, Copy, Default)]
struct Outcome {
    gain: f64,
    time: Duration,
}

impl Outcome {
    /// What the choices learn to predict: the gain, less a little for the time.
    fn worth(self) -> f64 {
        self.gain.ln_1p() - 0.5 * self.time.div_duration_f64(QUICK).min(1.0)
    }
}

fn scaled(count: usize) -> f64 {
    (count as f64).ln_1p() / 4.0
}

impl Stage for Solver {
    fn on_waypoint(&mut self, waypoint: &Waypoint) {
        // A queue that is never served would keep each input that the corpus has replaced.
        if !self.is_on.get() {
            return;
        }
        self.waypoints += 1;
        let (input, has_new_edge) = (waypoint.input.clone(), waypoint.has_new_edge);
        self.waiting.push(Candidate { input, number: self.waypoints, has_new_edge, traces: 0 });
    }

    fn lane(&self, context: &Context) -> Lane {
        self.is_on.set(context.has_data_flow());
        Lane::new(SHARE).with_head_start(HEAD_START_SECONDS).following_coverage()
    }

    fn has_work(&self, _: &Context) -> bool {
        self.current.is_some() || !self.waiting.is_empty() || !self.short.is_empty() || !self.hard.is_empty()
    }

    fn take_turn(&mut self, context: &mut Context) -> Result<()> {
        if let Some(traced) = self.current.take() {
            self.solve_next_branch(traced, context)
        } else if !self.waiting.is_empty() {
            self.trace_next_input(context)
        } else if let Some((input, edge)) = self.short.pop_front() {
            match lengthen::lengthened(&input, edge, context)? {
                Some(longer) => self.try_again(longer.into(), edge, QUICK, context),
                None => Ok(()),
            }
        } else if let Some((input, edge)) = self.hard.pop() {
            self.try_again(input, edge, PATIENT, context)
        } else {
            Ok(())
        }
    }
}

impl Solver {
    fn trace_next_input(&mut self, context: &mut Context) -> Result<()> {
        let features = |it: &Candidate| {
            let recency = it.number as f64 / self.waypoints as f64;
            [1.0, scaled(it.input.len()), recency, it.has_new_edge.into(), scaled(it.traces as usize)]
        };
        let drawn = [(); WEIGHED_INPUTS].map(|()| context.random().below(self.waiting.len()));
        let index = drawn[self.inputs.choose(drawn.map(|it| features(&self.waiting[it])), context.random())];
        let features = features(&self.waiting[index]);
        let candidate = self.waiting.swap_remove(index);

        let flow = context.data_flow(&candidate.input)?;
        let mut untaken = Vec::from_iter(untaken_in(&flow));
        // An edge that has failed is tried again ever more rarely, and a timeout counts as several failures.
        untaken.retain(|(_, edge)| {
            let tries = self.tries.get(edge).copied().unwrap_or(0);
            tries < MOST_TRIES && context.random().one_in(1 << tries)
        });
        context.random().sample(&mut untaken, WEIGHED_BRANCHES);
        let branch = |(label, edge)| Some(Branch { edge, cone: Cone::of(&flow, label)? });
        let branches = Vec::from_iter(untaken.into_iter().filter_map(branch));
        let input = candidate.input.clone();
        if branches.len() > SOLVED_BRANCHES && candidate.traces < MOST_TRIES {
            self.waiting.push(Candidate { traces: candidate.traces + 1, ..candidate });
        }
        let outcome = Outcome { gain: 0.0, time: Duration::from_nanos(100 * flow.nodes().len() as u64) };
        self.current = Some(Traced { input, features, flow, branches, solved: 0, outcome });
        Ok(())
    }

    fn solve_next_branch(&mut self, mut traced: Traced, context: &mut Context) -> Result<()> {
        if traced.branches.is_empty() || traced.solved == SOLVED_BRANCHES {
            self.inputs.learn(traced.features, traced.outcome.worth());
            return Ok(());
        }
        let features = |Branch { edge, cone }: &Branch| {
            let tries = self.tries.get(edge).copied().unwrap_or(0) as usize;
            let depth = cone.goal as f64 / traced.flow.nodes().len() as f64;
            [
                1.0,
                scaled(cone.bytes.len()),
                scaled(cone.size),
                cone.has_table.into(),
                cone.is_nonlinear.into(),
                depth,
                scaled(tries),
            ]
        };
        let index = self.branches.choose(traced.branches.iter().map(features), context.random());
        let branch = traced.branches.swap_remove(index);
        let features = features(&branch);
        let (outcome, is_hard) = self.solve(&traced.input, &traced.flow, &branch.cone, QUICK, context)?;
        self.branches.learn(features, outcome.worth());
        *self.tries.entry(branch.edge).or_default() += if is_hard { MOST_TRIES / 2 } else { 1 };
        self.queue_if_unsolved(traced.input.clone(), &branch, outcome, is_hard);
        if is_hard || outcome.gain >= 1.0 {
            traced.branches.retain(|other| other.edge != branch.edge);
        }
        traced.solved += 1;
        traced.outcome =
            Outcome { gain: traced.outcome.gain + outcome.gain, time: traced.outcome.time + outcome.time };
        self.current = Some(traced);
        Ok(())
    }

    fn queue_if_unsolved(&mut self, input: Arc<[u8]>, branch: &Branch, outcome: Outcome, is_hard: bool) {
        if outcome.gain < 1.0 && (!is_hard || branch.cone.bytes.len() < FEW_BYTES) {
            self.short.push_back((input.clone(), branch.edge));
        }
        if is_hard {
            self.hard.push((input, branch.edge));
        }
    }

    fn try_again(
        &mut self,
        input: Arc<[u8]>,
        edge: u32,
        limit: Duration,
        context: &mut Context,
    ) -> Result<()> {
        let flow = context.data_flow(&input)?;
        let Some(cone) = Cone::of_edge(&flow, edge) else { return Ok(()) };
        let (outcome, is_hard) = self.solve(&input, &flow, &cone, limit, context)?;
        if !(is_hard && limit == PATIENT) {
            self.queue_if_unsolved(input, &Branch { edge, cone }, outcome, is_hard);
        }
        Ok(())
    }

    /// Asks for a branch, and runs the answer. Returns what came of it, and whether Z3 ran out of time.
    fn solve(
        &mut self,
        input: &[u8],
        flow: &DataFlow,
        cone: &Cone,
        limit: Duration,
        context: &mut Context,
    ) -> Result<(Outcome, bool)> {
        let direct = Slice::of(flow, cone.goal, &cone.bytes);
        let (mut outcome, mut is_hard) = (Outcome::default(), false);
        for query in [Query::Direct, Query::Wider, Query::Optimistic] {
            let slice = match query {
                Query::Direct => Some(direct.clone()),
                Query::Wider if is_hard => None,
                Query::Wider => direct.widened(flow),
                Query::Optimistic => direct.without_facts(flow),
            };
            let Some(slice) = slice.filter(Slice::is_small) else { continue };
            let mut ask = |commands: String| -> Result<Answer> {
                let (answer, time) =
                    self.z3.solve(&commands, &slice.bytes, limit, || context.is_stopped())?;
                context.count_time(time);
                outcome.time += time;
                Ok(answer)
            };
            let answer = match ask(formula::write(flow, &slice))? {
                Answer::Unknown => integers::write(flow, &slice).map_or(Ok(Answer::Unknown), ask)?,
                answer => answer,
            };
            match answer {
                Answer::Impossible => {}
                Answer::Unknown => is_hard = true,
                Answer::Bytes(bytes) => {
                    outcome.gain = run_with(input, &bytes, context)?;
                    break;
                }
            }
        }
        Ok((outcome, is_hard && outcome.gain < 1.0))
    }
}

/// Runs an input with other bytes at some offsets. Returns 1 for a new edge or a failure, and less for a lesser gain.
fn run_with(input: &[u8], bytes: &[(u32, u8)], context: &mut Context) -> Result<f64> {
    let mut solved = input.to_vec();
    for &(offset, value) in bytes {
        solved.get_mut(offset as usize).into_iter().for_each(|byte| *byte = value);
    }
    let evaluation = context.evaluate(&mut Batch::of(&solved), EvaluateOptions::default())?;
    Ok(match evaluation.gains.first() {
        _ if !evaluation.failures.is_empty() => 1.0,
        Some((_, Gain::Edge)) => 1.0,
        Some((_, Gain::Record)) => 0.2,
        _ => 0.0,
    })
}
