//! `wayfuzz paths`

use crate::text;
use anyhow::Result;
use std::collections::BTreeMap;
use std::ffi::OsString;
use wayfuzz_wrapper::{BITCODE_VARIABLE, Toolkit, text_variable};

#[derive(clap::Args)]
pub struct Arguments {
    /// The domains to compile for the plugin [default: WAYPOINTS, or cmp]
    #[arg(long, value_name = "LIST")]
    domains: Option<String>,
    /// Print a JSON object instead of lines for a shell
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let toolkit = Toolkit::unpack(&crate::installation::ASSETS)?;
    let list = if arguments.domains.is_some() { arguments.domains } else { text_variable("WAYPOINTS")? };
    let paths: [(&str, &str, OsString); _] = [
        ("plugin", "WAYFUZZ_PLUGIN", toolkit.plugin().into()),
        ("headers", "WAYFUZZ_HEADERS", toolkit.headers().into()),
        ("runtime", "WAYFUZZ_RUNTIME", toolkit.runtime().into()),
        ("main", "WAYFUZZ_MAIN", toolkit.harness_main().into()),
        ("bitcode", BITCODE_VARIABLE, toolkit.compile_domains(list.as_deref())?),
    ];
    if arguments.json {
        return text::print_json(
            &paths.iter().map(|(name, _, path)| (name, path.to_string_lossy())).collect::<BTreeMap<_, _>>(),
        );
    }
    paths
        .iter()
        .for_each(|(_, variable, path)| text::print(&format!("export {variable}={}", text::quoted(path))));
    Ok(())
}
