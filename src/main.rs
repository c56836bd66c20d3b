//! The `commonweal` command, with the stock scenarios.

fn main() -> std::process::ExitCode {
    commonweal::Lab::new().main()
}
