//! The scheduler, which shares time out at three levels: among stages, then among the domains that mutation
//! serves, and then among the holders of a domain's records.
//!
//! A **lane** is one share of the time. A **turn** is one piece of work that a lane is given and then charged for.

mod cost;
mod domains;
mod stages;

pub use cost::{Cost, LONGEST_TURN, SHORTEST_TURN};
pub use domains::{DomainLane, DomainSchedule};
pub use stages::{Demand, Lane, StageSchedule, StageTurn};
