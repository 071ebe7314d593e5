//! End-to-end tests through the installed commands. No verdict depends on the clock.

mod afl;
mod annotations;
mod bad_input;
mod campaign;
mod docs;
mod domains;
mod examples;
mod findings;
mod growth;
mod hooks;
mod install;
mod lab;
mod libfuzzer;
mod libraries;
mod pass;
mod projects;
mod report;
mod rust;
mod search;
mod seeds;
mod upkeep;
mod wrapper;
