//! The seam between the engine and whatever saves or shows a search.

use crate::event::Event;
use crate::search::Search;
use anyhow::Result;

/// Is told what happens in a search. The campaign folder, the status table and sync are observers.
///
/// Observers are called in order, on the thread that called [`Fuzzer::run`](crate::Fuzzer::run), so a slow one
/// never holds up a worker. A closure with the arguments of `on_event` is an observer too.
pub trait Observer {
    /// Handles one event. `search` gives snapshots, and can stop the search. An error stops it too, and is what
    /// `run` returns.
    fn on_event(&mut self, event: &Event, search: &Search) -> Result<()>;
}

impl<F: FnMut(&Event, &Search) -> Result<()>> Observer for F {
    fn on_event(&mut self, event: &Event, search: &Search) -> Result<()> {
        self(event, search)
    }
}
