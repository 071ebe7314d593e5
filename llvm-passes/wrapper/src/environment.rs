//! The environment variables that the wrapper reads and sets.

use anyhow::{Result, bail};
use std::env::VarError;

/// The environment variable that gives the plugin the paths of the compiled domains.
pub const BITCODE_VARIABLE: &str = "WAYFUZZ_BITCODE";

/// Reads an environment variable that may be unset, but must be text if it is set.
pub fn text_variable(name: &str) -> Result<Option<String>> {
    match std::env::var(name) {
        Ok(text) => Ok(Some(text)),
        Err(VarError::NotPresent) => Ok(None),
        Err(VarError::NotUnicode(value)) => {
            bail!("{name} is {value:?}, which is not UTF-8: correct or unset it")
        }
    }
}
