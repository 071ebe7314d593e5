//! The command `cargo wayfuzz`.

fn main() -> std::process::ExitCode {
    wayfuzz::main(wayfuzz::cargo)
}
