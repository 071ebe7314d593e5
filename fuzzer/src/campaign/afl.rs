//! `fuzzer_stats` and `plot_data`: the campaign's figures in the formats of AFL++.

use super::Campaign;
use super::stats::Stats;
use anyhow::Result;
use std::path::Path;
use std::time::SystemTime;

const SIGNATURE: &str = "# target of wayfuzz:";
const PLOT_HEADER: &str = "# relative_time, cycles_done, cur_item, corpus_count, pending_total, pending_favs, \
    map_size, saved_crashes, saved_hangs, max_depth, execs_per_sec, total_execs, edges_found, total_crashes, servers_count\n";

/// afl-whatsup knows a fuzzer's folder by this file.
pub fn begin(campaign: &Campaign) -> Result<()> {
    campaign.save(
        "fuzzer_setup",
        format!("{SIGNATURE}\n{}\n", campaign.stored.manifest.target.command_line()).as_bytes(),
    )
}

pub fn is_ours(folder: &Path) -> bool {
    std::fs::read(folder.join("fuzzer_setup")).is_ok_and(|setup| setup.starts_with(SIGNATURE.as_bytes()))
}

/// Figures that wayfuzz has no counterpart of are zero. An oom or a leak counts as a crash, and a bomb as a hang.
pub fn save(campaign: &Campaign, stats: &Stats) -> Result<()> {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    let (seconds, (edges, all_edges)) = (stats.elapsed_s as u64, stats.edges());
    let (crashes, hangs) = (stats.crashes + stats.ooms + stats.leaks, stats.hangs + stats.superlinear);
    let moment = |after: Option<u64>| after.map_or(0, |after| now.saturating_sub(seconds) + after);
    let (speed, density) = (
        format!("{:.2}", stats.execs_per_s),
        format!("{:.2}%", 100.0 * edges as f64 / all_edges.max(1) as f64),
    );
    // afl-whatsup runs this file as a shell script.
    let program = campaign.stored.manifest.target.program().file_name().unwrap_or_default().to_string_lossy();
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
        ("bitmap_cvg", &density),
        ("saved_crashes", &crashes),
        ("saved_hangs", &hangs),
        ("last_find", &moment(Some(stats.last_waypoint_s))),
        ("last_crash", &moment(stats.last_crash_s)),
        ("last_hang", &moment(stats.last_hang_s)),
        ("exec_timeout", &campaign.stored.manifest.options.timeout_ms),
        ("edges_found", &edges),
        ("total_edges", &all_edges),
        ("afl_banner", &banner),
    ];
    campaign.save(
        "fuzzer_stats",
        fields.map(|(name, value)| format!("{name:<18}: {value}\n")).concat().as_bytes(),
    )?;

    let header = if campaign.folder().join("plot_data").exists() { "" } else { PLOT_HEADER };
    let Stats { waypoints, execs, .. } = stats;
    let row = format!(
        "{header}{seconds}, 0, 0, {waypoints}, 0, 0, {density}, {crashes}, {hangs}, 0, {speed}, {execs}, {edges}, {crashes}, 0\n"
    );
    campaign.append("plot_data", &row)
}
