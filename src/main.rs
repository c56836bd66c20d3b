//! The `commonweal` command, with the stock scenarios.

// Scripted runs and reports spend a quarter of their time in the system's allocator.
#[cfg(feature = "mimalloc")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    commonweal::Lab::new().main()
}
