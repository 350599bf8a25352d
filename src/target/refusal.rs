//! What a bus's answer to a call means, where its own error code does not say.

use crate::failure::{Code, Failure};

pub fn code_of(status: u16) -> Code {
    match status {
        429 => Code::Throttled,
        413 => Code::EventRefused,
        401 | 403 => Code::AccessDenied,
        // An answer of 200 fails when it is cut short.
        200 | 408 | 500.. => Code::BusError,
        _ => Code::CallRefused,
    }
}

/// `said` is the service's error code and its message.
pub fn failure(code: Code, status: u16, said: [Option<&str>; 2]) -> Failure {
    code.because(said.into_iter().flatten().fold(format!("HTTP {status}"), |reason, part| reason + ": " + part))
}
