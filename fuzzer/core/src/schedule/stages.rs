//! Shares one worker's time between mutation and the stages that have a lane of their own.
//!
//! Each turn of mutation earns every lane with work some credit, in proportion to its share. A lane that has
//! credit goes before mutation does, and pays for its turn out of it.

use super::cost::{Cost, SHORTEST_TURN};

/// Experiments get one run in this many, beside a head start.
const RUNS_PER_EXPERIMENT: u64 = 50;
/// The head start of experiments is this many runs, or fewer if they would take longer than this.
const EXPERIMENT_HEAD_START_RUNS: u64 = 2000;
const EXPERIMENT_HEAD_START: Cost = 500e6;
/// The head start comes at one run in this many, since many a comparison soon falls to a cheaper method.
const RUNS_PER_HEAD_START_RUN: u64 = 10;

/// A stage's share of the time.
#[derive(Clone, Copy, Debug)]
pub struct Lane {
    share: f64,
    head_start: Cost,
    task_weights: &'static [f64],
    follows_coverage: bool,
}

impl Lane {
    /// A lane that gets `share` seconds for each second that mutation gets, while its stage has work.
    pub fn new(share: f64) -> Lane {
        Lane { share, head_start: 0.0, task_weights: &[1.0], follows_coverage: false }
    }

    /// Gives the lane this many seconds before mutation has had any. If they are negative, it starts late.
    pub fn with_head_start(self, seconds: f64) -> Lane {
        Lane { head_start: seconds * 1e9, ..self }
    }

    /// Whether its numbers are ones that the scheduler can work with.
    #[doc(hidden)]
    pub fn is_valid(&self) -> bool {
        self.share.is_finite() && self.share >= 0.0 && self.head_start.is_finite()
    }

    /// Gives the lane only a part of its share while coverage is growing.
    pub fn following_coverage(self) -> Lane {
        Lane { follows_coverage: true, ..self }
    }

    /// Divides the lane's time among tasks, in proportion to their weights.
    #[doc(hidden)]
    pub fn with_tasks(self, task_weights: &'static [f64]) -> Lane {
        Lane { task_weights, ..self }
    }
}

/// Whether a stage wants a turn.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Demand {
    /// It has nothing to do, and earns no credit.
    Idle,
    /// It wants its share of the time.
    Share,
    /// It has work from outside the search, which goes first and is charged to no lane.
    Urgent,
}

/// A turn that a stage has been given.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct StageTurn {
    /// The number of the stage.
    pub stage: usize,
    /// The number of the task whose turn it is, or `None` for urgent work.
    pub task: Option<usize>,
}

struct Account {
    lane: Lane,
    credit: Cost,
    spent_on_tasks: Vec<Cost>,
}

/// What each stage of one worker is owed.
pub struct StageSchedule {
    accounts: Vec<Account>,
    experiment_runs: u64,
    /// The credit that a lane needs to take over from mutation. It then keeps its turns until all is spent.
    shortest_stint: Cost,
    /// The stage that had the last turn, unless mutation did.
    last_stage: Option<usize>,
}

impl StageSchedule {
    /// Starts with a lane for each stage, in the order of the stages.
    pub fn new(lanes: impl IntoIterator<Item = Lane>) -> StageSchedule {
        let open = |lane: Lane| Account {
            lane,
            credit: lane.head_start,
            spent_on_tasks: vec![0.0; lane.task_weights.len()],
        };
        StageSchedule {
            accounts: lanes.into_iter().map(open).collect(),
            experiment_runs: 0,
            shortest_stint: 0.0,
            last_stage: None,
        }
    }

    /// Makes changes between mutation and a stage rarer, for a target in which they are costly. The shares stay.
    pub fn set_shortest_stint(&mut self, cost: Cost) {
        self.shortest_stint = cost;
    }

    /// The stage whose turn it is, given each one's demand. `None` means that it is mutation's turn.
    pub fn next(&self, demands: &[Demand]) -> Option<StageTurn> {
        if let Some(stage) = demands.iter().position(|&demand| demand == Demand::Urgent) {
            return Some(StageTurn { stage, task: None });
        }
        let owed = self.accounts.iter().enumerate();
        let least_credit = |stage| if self.last_stage == Some(stage) { 0.0 } else { self.shortest_stint };
        let owed = owed.filter(|&(stage, account)| {
            demands[stage] == Demand::Share && account.credit > least_credit(stage)
        });
        let (stage, account) = owed.max_by(|(_, a), (_, b)| a.credit.total_cmp(&b.credit))?;
        let position = |&task: &usize| account.spent_on_tasks[task] / account.lane.task_weights[task];
        let task = (0..account.spent_on_tasks.len()).min_by(|a, b| position(a).total_cmp(&position(b)));
        Some(StageTurn { stage, task })
    }

    /// Charges a stage for its turn. Each turn costs something, so a stage that runs nothing cannot stall the rest.
    pub fn charge_stage(&mut self, turn: StageTurn, cost: Cost) {
        let Some(task) = turn.task else { return };
        self.last_stage = Some(turn.stage);
        let account = &mut self.accounts[turn.stage];
        let cost = cost.max(SHORTEST_TURN);
        account.credit -= cost;
        account.spent_on_tasks[task] += cost;
    }

    /// Credits the stages that were waiting while mutation had a turn. `following_part` is the part of their
    /// shares that those which follow coverage get.
    pub fn charge_mutation(&mut self, cost: Cost, demands: &[Demand], following_part: f64) {
        self.last_stage = None;
        for (account, &demand) in self.accounts.iter_mut().zip(demands) {
            if demand == Demand::Share {
                let part = if account.lane.follows_coverage { following_part } else { 1.0 };
                account.credit += cost * account.lane.share * part;
            }
        }
    }

    /// Whether experiments, which stages run to learn about a parent, may have `wanted` more runs.
    ///
    /// `all_runs` is how many runs this worker has done, and `cost_per_run` is what each of the wanted ones takes.
    pub fn allows_experiment(&self, wanted: u64, all_runs: u64, cost_per_run: Cost) -> bool {
        let head_start = EXPERIMENT_HEAD_START_RUNS
            .min((EXPERIMENT_HEAD_START / cost_per_run) as u64)
            .min(all_runs / RUNS_PER_HEAD_START_RUN);
        self.experiment_runs + wanted <= head_start + all_runs / RUNS_PER_EXPERIMENT
    }

    /// Charges the runs of an experiment.
    pub fn charge_experiment(&mut self, runs: u64) {
        self.experiment_runs += runs;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TURN: Cost = 1e6;

    /// Returns whose each turn was.
    fn turns(schedule: &mut StageSchedule, demands: &[Demand], count: usize) -> Vec<Option<StageTurn>> {
        let take = |_| {
            let turn = schedule.next(demands);
            match turn {
                Some(turn) => schedule.charge_stage(turn, TURN),
                None => schedule.charge_mutation(TURN, demands, 0.25),
            }
            turn
        };
        (0..count).map(take).collect()
    }

    #[test]
    fn lanes_and_their_tasks_get_time_by_their_weights() {
        let mut schedule = StageSchedule::new([Lane::new(2.0).with_tasks(&[3.0, 1.0]), Lane::new(0.5)]);
        let turns = turns(&mut schedule, &[Demand::Share; 2], 700);
        let count =
            |stage, task| turns.iter().filter(|&&turn| turn == Some(StageTurn { stage, task })).count();
        assert_eq!([count(0, Some(0)), count(0, Some(1)), count(1, Some(0))], [300, 100, 100]);
    }

    #[test]
    fn a_lane_that_follows_coverage_gets_a_part_of_its_share() {
        let mut schedule = StageSchedule::new([Lane::new(1.0).following_coverage()]);
        assert_eq!(turns(&mut schedule, &[Demand::Share], 100).iter().flatten().count(), 20);
    }

    #[test]
    fn an_idle_lane_saves_up_nothing() {
        let mut schedule = StageSchedule::new([Lane::new(1.0)]);
        assert!(turns(&mut schedule, &[Demand::Idle], 100).iter().all(Option::is_none));
        assert_eq!(turns(&mut schedule, &[Demand::Share], 10).iter().flatten().count(), 5);
    }

    #[test]
    fn urgent_work_goes_before_a_head_start_and_is_not_charged() {
        let mut schedule = StageSchedule::new([Lane::new(1.0).with_head_start(0.002), Lane::new(0.0)]);
        let urgent = turns(&mut schedule, &[Demand::Share, Demand::Urgent], 5);
        assert_eq!(urgent, [Some(StageTurn { stage: 1, task: None }); 5]);
        let after = turns(&mut schedule, &[Demand::Share, Demand::Idle], 3);
        assert_eq!(after.iter().map(Option::is_some).collect::<Vec<_>>(), [true, true, false]);
    }

    #[test]
    fn experiments_get_a_head_start_and_then_one_run_in_fifty() {
        let mut schedule = StageSchedule::new([]);
        assert!(!schedule.allows_experiment(256, 1000, 1e3));
        schedule.charge_experiment(21_000);
        assert!(schedule.allows_experiment(1000, 1_000_000, 1e3));
        assert!(!schedule.allows_experiment(1001, 1_000_000, 1e3));
    }
}
