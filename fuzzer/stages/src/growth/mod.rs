//! The search for complexity bombs: it finds patterns whose cost outgrows their size, and proves that it does.
//!
//! The `stage`'s `searcher` makes candidates, which compete in a `pattern_corpus`. Those of `shapes` are larger, and go through a
//! `screen`. Those of `unseen` compete by time. The `examiner` follows up whatever looks promising.
//!
//! `size_sweep` runs a pattern at growing sizes through a `cost_runner`, `curve` judges the readings, and `blame`
//! names the loop. A `probe` is a short sweep, and a `survey` is a few long steps. `proof` shrinks the pattern and
//! confirms it with a long sweep, which ends in a `bomb` or at a `limit`. `recheck` does that again for a finding.

mod blame;
mod bomb;
mod cost_runner;
mod curve;
mod examiner;
mod first_guesses;
mod limit;
mod pattern_corpus;
mod probe;
mod proof;
mod reading;
mod recheck;
mod screen;
mod searcher;
mod shapes;
mod shrink;
mod size_sweep;
mod stage;
mod state;
mod survey;
mod surveyor;
mod unseen;

pub use blame::{Suspect, resource_of};
pub use bomb::Bomb;
pub use cost_runner::{CostRunner, MeasureRuns};
pub use probe::GrowthProbe;
pub use proof::{Verdict, shrink_and_prove};
pub use recheck::prove_again;
pub(crate) use stage::GrowthStage;
pub use state::GrowthState;
