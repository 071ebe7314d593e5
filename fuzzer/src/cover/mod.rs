//! What some inputs reach in a target, what they do not, and what is in the way.
//!
//! `replay` runs the inputs. `program` is the target's lines and functions, and `paths` its control flow. `coverage`
//! joins the three, and `unreached` says what each untaken edge leads to. `ranking` chooses the branches with the most
//! code behind them, and `obstacle` explains a branch: `requirement` says what it needs, `operands` what it was given,
//! and `origin` where that value comes from.

mod analysis;
mod coverage;
mod lcov;
mod obstacle;
mod operands;
mod origin;
mod paths;
mod program;
mod ranking;
mod replay;
mod requirement;
mod summary;
mod unreached;
mod values;

pub use analysis::{Analysis, Blocker, LineRecord, obstacles_in_search};
pub use coverage::{Coverage, Status};
pub use lcov::lcov;
pub use obstacle::{Obstacle, source_text};
pub use program::{FileId, LineId, Program};
pub use replay::{Input, Replay};
pub use summary::{Difference, FileSummary, FunctionSummary, Share, Summary};
