//! What all executors of one native target share.

use super::first_use::FirstUseWaits;
use super::live_processes::LiveProcesses;
use super::preload::Preload;
use super::program_file::ProgramFile;
use crate::scratch_folder::ScratchFolder;
use crate::target::Target;
use anyhow::Result;
use std::sync::atomic::AtomicBool;
use std::sync::{OnceLock, RwLock};
use std::time::Duration;

/// A target that has wayfuzz's runtime, with the state that its executors share.
pub struct NativeTarget {
    pub target: Target,
    pub program: Option<ProgramFile>,
    pub preload: Preload,
    /// It has the files that `@@` stands for.
    pub input_folder: Option<ScratchFolder>,
    pub processes: LiveProcesses,
    /// An executor holds it for reading while it uses its process, and for writing if it needs the others gone.
    pub in_use: RwLock<()>,
    /// Whether two processes have been seen to work side by side.
    pub allows_two_processes: AtomicBool,
    /// Whether a run has leaked, so that processes have to record where blocks are allocated.
    pub has_leaked: AtomicBool,
    /// Whether its runtime says when a run frees too much for a short quarantine, and whether one has.
    pub watches_quarantine: AtomicBool,
    pub has_outgrown_quarantine: AtomicBool,
    /// Whether it has turned out to be a harness in Python.
    pub is_python: AtomicBool,
    /// How long its first process took to start.
    pub first_start: OnceLock<Duration>,
    pub first_use_waits: FirstUseWaits,
}

impl NativeTarget {
    pub fn new(target: &Target, preload: Preload) -> Result<NativeTarget> {
        Ok(NativeTarget {
            target: target.clone(),
            program: ProgramFile::open(target.program()),
            preload,
            input_folder: if target.takes_file() { Some(ScratchFolder::new()?) } else { None },
            processes: LiveProcesses::default(),
            in_use: RwLock::default(),
            allows_two_processes: AtomicBool::default(),
            has_leaked: AtomicBool::default(),
            watches_quarantine: AtomicBool::default(),
            has_outgrown_quarantine: AtomicBool::default(),
            is_python: AtomicBool::default(),
            first_start: OnceLock::new(),
            first_use_waits: FirstUseWaits::default(),
        })
    }
}
