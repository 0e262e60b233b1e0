//! The `streamsort` program.

/// The allocator. It reuses freed blocks without returning them to the kernel, and page faults cost as much as parsing.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    streamsort::main(streamsort::Registry::new())
}
