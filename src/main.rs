use std::{panic, process::ExitCode};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Decoding recurses once for each level of a payload, up to its limit.
const STACK_BYTES: usize = 16 << 20;

fn main() -> ExitCode {
    // A daemon that has lost a task could look healthy and move nothing. What it has not acked is redelivered.
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::exit(1);
    }));

    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().thread_stack_size(STACK_BYTES).build();
    let runtime = runtime.expect("the system can start threads");
    let exit_code = runtime.block_on(pulsar_eventbridge_sink::cli::main());
    // A name lookup that hangs must not hold up the exit.
    runtime.shutdown_background();
    exit_code
}
