//! Has a harness's own mutator make inputs.

use super::channel::read_crash;
use super::process::{Event, Process};
use crate::executor::MutateBytes;
use crate::failure::Failure;
use crate::launch::Launch;
use anyhow::Result;
use std::fmt;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::{Duration, Instant};
use wayfuzz_protocol::channel::MAX_INPUT;
use wayfuzz_protocol::message::{MutateRequest, ToRunner};

/// A mutator that takes longer over one call is taken to hang.
const LONGEST_SILENCE: Duration = Duration::from_secs(60);

/// The error with which a search ends when the harness's mutator or crossover dies or hangs.
#[derive(Debug)]
pub struct MutatorFailure {
    /// How it failed.
    pub failure: Failure,
    /// What it was given.
    pub request: MutateRequest,
}

impl fmt::Display for MutatorFailure {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let fault = match self.failure {
            Failure::Crash { status, .. } => format!("died ({})", ExitStatus::from_raw(status)),
            _ => format!("has not returned in {LONGEST_SILENCE:?}"),
        };
        write!(
            formatter,
            "the harness's custom mutator or crossover {fault}: fix it, and run again. It was given b\"{}\"",
            self.request.parent.escape_ascii()
        )
    }
}

impl std::error::Error for MutatorFailure {}

/// Returns the mutants, or `None` if the search was stopped meanwhile and the process is of no more use.
pub fn request_mutants(
    process: &mut Process,
    launch: &Launch,
    request: &MutateRequest,
    mutate: MutateBytes,
) -> Result<Option<Vec<Vec<u8>>>> {
    process.send(&ToRunner::Mutate(request.clone()));
    let mut heard = Instant::now();
    let failure = loop {
        match process.next_event(&launch.keys)? {
            Event::Mutate { bytes, room } => {
                process.send(&ToRunner::Mutated(mutate(&bytes, room.clamp(1, MAX_INPUT))));
                heard = Instant::now();
            }
            Event::Mutants(mut mutants) => {
                mutants.truncate((request.crossovers + request.mutations) as usize);
                mutants.retain(|mutant| mutant.len() <= request.room as usize);
                return Ok(Some(mutants));
            }
            Event::Silence if launch.stop.is_set() => return Ok(None),
            Event::Silence if heard.elapsed() < LONGEST_SILENCE => {}
            Event::Silence => break Failure::Hang { samples: Vec::new() },
            _ => {
                let status = process.end_runner(&launch.keys).into_raw();
                break read_crash(process, status);
            }
        }
    };
    Err(MutatorFailure { failure, request: request.clone() }.into())
}
