//! The limits on a running program: its work, its memory, its depth of recursion and its outputs.
//!
//! jaq offers no way to interrupt a program, and a program can catch any error with `try`. So a program that reaches a
//! limit is stopped by unwinding the stack, as a panic would. The counts are thread-local, because jaq gives the
//! operations on values no context. A program runs on one thread from its start to its end.

use std::{cell::Cell, panic, time::Duration};

use rustix::time::{ClockId, clock_gettime};

use crate::{
    model::{
        failure::{Code, Failure},
        limits::{self, MIB},
    },
    runtime::panics::contain,
};

/// The steps that any message may take. A step is the evaluation of one term, such as `.id`, or work of similar cost.
/// Ordinary programs take a few hundred, and this many take about 10 ms.
const BASE_STEPS: usize = 250_000;
/// The further steps for each byte of the message, which lets a program visit every value of a large message.
const STEPS_PER_BYTE: usize = 10;
/// The most steps for any message. This also bounds the interpreter's own memory, which `MOST_MEMORY` does not count.
const MOST_STEPS: usize = 10_000_000;
/// The bytes that can be copied or scanned for the cost of one step.
const BYTES_PER_STEP: usize = 64;
/// The processor time for any message. Steps are only an estimate of time: a regular expression, for one, can scan the
/// same text many times over. Time spent waiting for a processor does not count, so a busy machine causes no dead
/// letter.
const BASE_PROCESSOR_TIME: Duration = Duration::from_secs(1);
/// The further processor time for each whole MiB of the message.
const PROCESSOR_TIME_PER_MIB: Duration = Duration::from_millis(200);
/// The steps between two readings of the processor time. A reading is a system call, and most programs end before the
/// first.
const STEPS_PER_CLOCK_READING: i64 = 4096;
/// The most bytes in all the values that exist at one time.
const MOST_MEMORY: usize = 64 * MIB;
/// The most bytes of stack. It is a quarter of `STACK_BYTES`, since dropping what a deep recursion has built recurses
/// as deeply again.
const MOST_STACK: usize = 4 * MIB;
/// The bytes that one string or one output may have, whatever the message.
const BASE_TEXT_BYTES: usize = 4 * MIB;
/// The bytes that all the outputs together may have, whatever the message. This limit and the one before grow by the
/// size of the message's data, so that a large message can pass.
const BASE_OUTPUT_BYTES: usize = 16 * MIB;

/// A limit that a program can reach.
#[derive(Clone, Copy)]
pub enum Limit {
    Steps,
    ProcessorTime,
    Memory,
    Depth,
    /// The size of one string, or of one output.
    TextBytes,
    Outputs,
    OutputBytes,
}

impl Limit {
    fn to_failure(self) -> Failure {
        let reason = match self {
            Self::Steps => "takes more steps than a message of this size allows".into(),
            Self::ProcessorTime => "takes more processor time than a message of this size allows".into(),
            Self::Memory => format!("needs more than {MOST_MEMORY} bytes of memory"),
            Self::Depth => "recurses or nests too deeply".into(),
            Self::TextBytes => "makes a string or an output that is too large for a message of this size".into(),
            Self::Outputs => format!("makes more than {} outputs", limits::SPLIT_PARTS),
            Self::OutputBytes => "makes more bytes of outputs than a message of this size allows".into(),
        };
        Code::TransformLimit.because(format!("the program {reason}"))
    }
}

/// What a program may still spend on one message. A program that runs several times for one message, as it does for a
/// batch of CloudEvents, draws on one allowance.
#[derive(Clone, Copy)]
pub struct Allowance {
    steps_left: i64,
    /// The value of `steps_left` below which the limits on steps and on time are next checked.
    next_check: i64,
    /// The thread's processor time at which the program is stopped. It is set at the first check.
    deadline: Option<Duration>,
    outputs: usize,
    output_bytes: usize,
    /// The size of the message's data.
    data_bytes: usize,
}

impl Allowance {
    /// Returns the allowance for a message whose data has this many bytes.
    pub const fn for_data_of(bytes: usize) -> Self {
        let steps = BASE_STEPS + bytes * STEPS_PER_BYTE;
        let steps_left = if steps < MOST_STEPS { steps } else { MOST_STEPS } as i64;
        let next_check = steps_left - STEPS_PER_CLOCK_READING;
        Self { steps_left, next_check, deadline: None, outputs: 0, output_bytes: 0, data_bytes: bytes }
    }

    /// Lifts the limit on processor time, so that a test of another limit does not depend on the machine's speed.
    #[cfg(test)]
    pub fn without_time_limit(self) -> Self {
        Self { deadline: Some(Duration::MAX), ..self }
    }
}

thread_local! {
    /// The allowance of the program that runs on this thread.
    static ALLOWANCE: Cell<Allowance> = const { Cell::new(Allowance::for_data_of(0)) };
    /// The bytes in all of this thread's `Reservation`s.
    static MEMORY: Cell<usize> = const { Cell::new(0) };
    /// The address of the stack where the program started.
    static STACK_START: Cell<usize> = const { Cell::new(0) };
    /// The limit for which the stack is being unwound.
    static REACHED: Cell<Option<Limit>> = const { Cell::new(None) };
}

/// Runs `program` within the limits, and takes its work from `allowance`. Fails if the program reaches a limit.
pub fn run<T>(allowance: &mut Allowance, program: impl FnOnce() -> T) -> Result<T, Failure> {
    ALLOWANCE.set(*allowance);
    STACK_START.set(stack_address());
    let result = contain(program);
    *allowance = ALLOWANCE.get();
    result.ok_or_else(|| match REACHED.take() {
        Some(limit) => limit.to_failure(),
        None => Code::TransformFailed.because("the jq interpreter failed on the data, which is a fault of the sink"),
    })
}

/// Stops the running program, so that `run` returns the failure for `limit`.
#[cold]
pub fn stop(limit: Limit) -> ! {
    REACHED.set(Some(limit));
    panic::resume_unwind(Box::new(()))
}

/// Counts steps, and stops the program if it has taken too many or has recursed too deeply. Every function that
/// recurses over a value calls this at each level.
#[inline]
pub fn spend(steps: usize) {
    let mut allowance = ALLOWANCE.get();
    allowance.steps_left -= steps as i64;
    ALLOWANCE.set(allowance);
    if allowance.steps_left < allowance.next_check {
        check_steps_and_time();
    }
    if STACK_START.get().abs_diff(stack_address()) > MOST_STACK {
        stop(Limit::Depth);
    }
}

/// Counts the steps for copying or scanning this many bytes.
#[inline]
pub fn spend_on_bytes(bytes: usize) {
    spend(1 + bytes / BYTES_PER_STEP);
}

#[cold]
fn check_steps_and_time() {
    let mut allowance = ALLOWANCE.get();
    if allowance.steps_left < 0 {
        stop(Limit::Steps);
    }
    let now = Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default();
    let most_time = BASE_PROCESSOR_TIME + PROCESSOR_TIME_PER_MIB * (allowance.data_bytes / MIB) as u32;
    if now > *allowance.deadline.get_or_insert(now + most_time) {
        stop(Limit::ProcessorTime);
    }
    allowance.next_check = (allowance.steps_left - STEPS_PER_CLOCK_READING).max(0);
    ALLOWANCE.set(allowance);
}

/// Returns about where the stack ends now.
#[inline]
fn stack_address() -> usize {
    let on_the_stack = 0u8;
    (&raw const on_the_stack).addr()
}

/// Stops the program if a string or an output of this many bytes would be too large.
#[inline]
pub fn check_text_size(bytes: usize) {
    if bytes > BASE_TEXT_BYTES && bytes > BASE_TEXT_BYTES + ALLOWANCE.get().data_bytes {
        stop(Limit::TextBytes);
    }
}

/// Counts one output, and stops the program if its outputs are now too many or too large.
pub fn count_output(bytes: usize) {
    let mut allowance = ALLOWANCE.get();
    allowance.outputs += 1;
    allowance.output_bytes += bytes;
    ALLOWANCE.set(allowance);
    if allowance.outputs > limits::SPLIT_PARTS {
        stop(Limit::Outputs);
    }
    if allowance.output_bytes > BASE_OUTPUT_BYTES + allowance.data_bytes {
        stop(Limit::OutputBytes);
    }
}

/// The bytes of one value, which count against the limit on memory until this is dropped.
#[derive(Default)]
pub struct Reservation(Cell<usize>);

impl Reservation {
    pub fn of(bytes: usize) -> Self {
        let reservation = Self::default();
        reservation.grow_to(bytes);
        reservation
    }

    /// Reserves at least `bytes`, and counts the steps for filling what is added. Call this before allocating.
    #[inline]
    pub fn grow_to(&self, bytes: usize) {
        let added = bytes.saturating_sub(self.0.get());
        if added > MOST_MEMORY - MEMORY.get() {
            stop(Limit::Memory);
        }
        MEMORY.set(MEMORY.get() + added);
        self.0.set(self.0.get() + added);
        spend(added / BYTES_PER_STEP);
    }
}

impl Clone for Reservation {
    fn clone(&self) -> Self {
        Self::of(self.0.get())
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        MEMORY.set(MEMORY.get() - self.0.get());
    }
}
