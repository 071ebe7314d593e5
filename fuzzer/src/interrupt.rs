//! Ctrl-C and SIGTERM.

/// Makes those signals stop the work in hand, so that the command can save it and exit.
pub fn stop_on_signals() {
    // It fails only if this has been called before.
    let _ = ctrlc::set_handler(wayfuzz_exec::interrupt);
}
