//! End-to-end tests through the installed commands. No verdict depends on the clock.

mod annotations;
mod bad_input;
mod campaign;
mod docs;
mod domains;
mod examples;
mod findings;
mod growth;
mod harness;
mod hooks;
mod lab;
mod libraries;
mod pass;
mod report;
mod search;
mod upkeep;
mod wrapper;
