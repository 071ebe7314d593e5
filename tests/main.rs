//! End-to-end tests through the installed commands. No verdict depends on the clock.

mod annotations;
mod bad_input;
mod campaign;
mod docs;
mod domains;
mod examples;
mod findings;
mod harness;
mod hooks;
mod lab;
mod libraries;
mod pass;
mod search;
mod wrapper;
