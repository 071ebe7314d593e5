//! The observer that syncs a search.

use super::node::Node;
use crate::campaign::LiveCampaign;
use anyhow::Result;
use std::sync::Arc;
use std::sync::mpsc::{Sender, channel};
use std::thread::JoinHandle;
use wayfuzz_engine::{Event, Observer, Search};

/// Runs a node on a thread of its own from the start of a search to its end. It goes after the campaign's saver,
/// so that its last round sends what is on disk.
pub struct Syncer {
    live: Arc<LiveCampaign>,
    has_seeds: bool,
    /// The node, until its thread takes it.
    node: Option<Node>,
    /// That thread, and the channel whose closing tells it to do its last round.
    thread: Option<(JoinHandle<()>, Sender<()>)>,
}

impl Syncer {
    /// `has_seeds` says whether the user gave the search any.
    pub fn new(node: Node, live: Arc<LiveCampaign>, has_seeds: bool) -> Syncer {
        live.stages.inbox.hold_workers(!node.is_unreachable());
        Syncer { live, has_seeds, node: Some(node), thread: None }
    }
}

impl Observer for Syncer {
    fn on_event(&mut self, event: &Event, search: &Search) -> Result<()> {
        if matches!(event, Event::Started)
            && let Some(node) = self.node.take()
        {
            let (running, saved) = channel();
            let search = search.clone();
            let live = self.live.clone();
            let has_seeds = self.has_seeds;
            self.thread =
                Some((std::thread::spawn(move || node.serve(&search, &live, has_seeds, &saved)), running));
        }
        if matches!(event, Event::Finished)
            && let Some((thread, running)) = self.thread.take()
        {
            drop(running);
            thread.join().expect("a panic aborts");
            // The last round has added to the traffic.
            self.live.campaign.save_stats(&self.live.stats(&search.snapshot()))?;
        }
        Ok(())
    }
}
