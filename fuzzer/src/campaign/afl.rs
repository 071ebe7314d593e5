//! The campaign's figures in the formats of AFL++, for afl-whatsup and afl-plot.
//!
//! Figures that wayfuzz has no counterpart of are zero. An oom, a leak or a limit counts as a crash, and a bomb as a hang.

use super::manifest::Manifest;
use super::stats::Stats;
use std::path::Path;
use std::time::SystemTime;

/// afl-whatsup knows a fuzzer's folder by this file.
pub const SETUP: &str = "fuzzer_setup";
pub const STATS: &str = "fuzzer_stats";
pub const PLOT: &str = "plot_data";
pub const PLOT_HEADER: &str = "# relative_time, cycles_done, cur_item, corpus_count, pending_total, pending_favs, \
    map_size, saved_crashes, saved_hangs, max_depth, execs_per_sec, total_execs, edges_found, total_crashes, servers_count\n";
const SIGNATURE: &str = "# target of wayfuzz:";

/// The contents of `fuzzer_setup`.
pub fn setup(manifest: &Manifest) -> String {
    format!("{SIGNATURE}\n{}\n", manifest.target.command_line())
}

/// Whether wayfuzz wrote the folder's `fuzzer_setup`.
pub fn is_ours(folder: &Path) -> bool {
    std::fs::read(folder.join(SETUP)).is_ok_and(|setup| setup.starts_with(SIGNATURE.as_bytes()))
}

fn crashes(stats: &Stats) -> usize {
    stats.crashes + stats.ooms + stats.leaks + stats.limits
}

fn hangs(stats: &Stats) -> usize {
    stats.hangs + stats.superlinear
}

fn density(stats: &Stats) -> String {
    format!("{:.2}%", 100.0 * stats.edges_reached() as f64 / stats.all_edges().max(1) as f64)
}

/// The contents of `fuzzer_stats`.
pub fn stats(manifest: &Manifest, stats: &Stats) -> String {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    let seconds = stats.elapsed_s as u64;
    let moment = |after: Option<u64>| after.map_or(0, |after| now.saturating_sub(seconds) + after);
    let speed = format!("{:.2}", stats.execs_per_s);
    // afl-whatsup runs this file as a shell script.
    let program = manifest.target.program().file_name().unwrap_or_default().to_string_lossy();
    let banner =
        program.replace(|letter: char| !letter.is_ascii_alphanumeric() && !"._-".contains(letter), "_");
    let fields: [(&str, &dyn std::fmt::Display); _] = [
        ("start_time", &now.saturating_sub(seconds)),
        ("last_update", &now),
        ("run_time", &seconds),
        ("fuzzer_pid", &std::process::id()),
        ("cycles_done", &0),
        ("cycles_wo_finds", &0),
        // afl-whatsup divides by this, and by the corpus's size.
        ("execs_done", &stats.execs.max(1)),
        ("execs_ps_last_min", &speed),
        ("execs_per_sec", &speed),
        ("corpus_count", &stats.waypoints.max(1)),
        ("cur_item", &0),
        ("pending_favs", &0),
        ("pending_total", &0),
        ("bitmap_cvg", &density(stats)),
        ("saved_crashes", &crashes(stats)),
        ("saved_hangs", &hangs(stats)),
        ("last_find", &moment(Some(stats.last_waypoint_s))),
        ("last_crash", &moment(stats.last_crash_s)),
        ("last_hang", &moment(stats.last_hang_s)),
        ("exec_timeout", &manifest.options.timeout_ms),
        ("edges_found", &stats.edges_reached()),
        ("total_edges", &stats.all_edges()),
        ("afl_banner", &banner),
    ];
    fields.map(|(name, value)| format!("{name:<18}: {value}\n")).concat()
}

/// One line of `plot_data`.
pub fn plot_row(stats: &Stats) -> String {
    let Stats { waypoints, execs, execs_per_s, .. } = stats;
    let seconds = stats.elapsed_s as u64;
    let density = density(stats);
    let crashes = crashes(stats);
    let hangs = hangs(stats);
    let edges = stats.edges_reached();
    format!(
        "{seconds}, 0, 0, {waypoints}, 0, 0, {density}, {crashes}, {hangs}, 0, {execs_per_s:.2}, {execs}, {edges}, {crashes}, 0\n"
    )
}
