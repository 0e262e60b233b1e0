//! The `streamsort` program.

/// It reuses freed blocks without returning them to the kernel, and page faults cost as much as parsing.
#[cfg(not(target_family = "wasm"))]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[cfg(not(target_family = "wasm"))]
fn main() -> std::process::ExitCode {
    streamsort::cli::main()
}

#[cfg(target_family = "wasm")]
fn main() {}
