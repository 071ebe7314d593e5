//! The search for complexity bombs: it finds patterns whose cost outgrows their size, and proves that it does.
//!
//! `stage` makes candidates, which compete in a `pattern_corpus`. `size_sweep` runs one at growing sizes through a
//! `cost_runner`, `curve` judges the readings, and `blame` names the loop. A `probe` is a short sweep, and `proof`
//! shrinks the pattern and confirms it with a long one.

mod blame;
mod cost_runner;
mod curve;
mod pattern_corpus;
mod probe;
mod proof;
mod shrink;
mod size_sweep;
mod stage;
mod state;

pub use blame::Suspect;
pub use cost_runner::{CostRunner, MeasureRuns};
pub use probe::GrowthProbe;
pub use proof::{Bomb, Verdict, prove_again, shrink_and_prove};
pub(crate) use stage::GrowthStage;
pub use state::GrowthState;
