//! The commands `wayfuzz-cc` and `wayfuzz-c++`.

fn main() -> std::process::ExitCode {
    wayfuzz::main(wayfuzz::compiler)
}
