//! Every key that the target has declared, with its map, its site and its aggregate.

mod graph_arrays;
mod key_space;
mod limits;
mod rules;
mod selection;
mod site_table;
mod sites;

pub use graph_arrays::GraphArrays;
pub use key_space::{Domain, Keys, Map, Unit, Write, rank};
pub use limits::PassedLimit;
pub use rules::GivenLimits;
pub use selection::Selection;
pub use site_table::{location, string};
pub use sites::KeyName;
