use std::process::ExitCode;

use pulsar_eventbridge_sink::{STACK_BYTES, cli};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().thread_stack_size(STACK_BYTES).build();
    let runtime = runtime.expect("the system can start threads");
    let exit_code = runtime.block_on(cli::main());
    // A name lookup that hangs must not hold up the exit.
    runtime.shutdown_background();
    exit_code
}
