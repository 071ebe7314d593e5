fn main() -> std::process::ExitCode {
    wayfuzz::main(wayfuzz::compiler)
}
