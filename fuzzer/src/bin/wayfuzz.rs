//! The command `wayfuzz`.

fn main() -> std::process::ExitCode {
    wayfuzz::main(wayfuzz::fuzzer)
}
