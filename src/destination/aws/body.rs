//! Handing the SDK a request body that is already written.
//!
//! The SDK would copy each event several times to write the body of PutEvents. So the sink gives the SDK a call with no
//! events, and replaces that call's body before the SDK signs it. The SDK still does everything else. The tests in
//! `tests.rs` hold each such request equal to the one that the SDK would have made by itself.

use std::cell::Cell;

use aws_sdk_eventbridge::{
    config::{ConfigBag, Intercept, RuntimeComponents, interceptors::BeforeTransmitInterceptorContextMut},
    error::BoxError,
    primitives::DateTime,
};

use crate::model::event::Event;

/// An allowance for the bytes of an event in a body, beside its source, detail type and detail.
const OTHER_BYTES_PER_EVENT: usize = 192;

tokio::task_local! {
    /// The body of the call that is being made, until the interceptor takes it.
    static BODY: Cell<Option<Vec<u8>>>;
}

/// Runs one call of a client that has the interceptor [`WrittenBody`], and gives the call's request this body.
pub fn send_with<F: Future>(body: Vec<u8>, call: F) -> impl Future<Output = F::Output> {
    BODY.scope(Cell::new(Some(body)), call)
}

/// An interceptor, which is the SDK's kind of hook, that puts in the body from [`send_with`]. It leaves other calls as
/// they are.
///
/// The interceptor belongs to the client. With an interceptor for each call, the SDK would build a further layer of
/// configuration each time.
#[derive(Debug)]
pub struct WrittenBody;

impl Intercept for WrittenBody {
    fn name(&self) -> &'static str {
        "WrittenBody"
    }

    fn modify_before_signing(
        &self,
        context: &mut BeforeTransmitInterceptorContextMut<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        // The SDK's retries are off, so this runs once for a call. Taking the body lets it be freed once it is sent.
        let Ok(Some(body)) = BODY.try_with(Cell::take) else { return Ok(()) };
        let request = context.request_mut();
        request.headers_mut().insert("content-length", body.len().to_string());
        *request.body_mut() = body.into();
        Ok(())
    }
}

/// Returns about how many bytes the events take in a body, without any escapes.
pub fn estimated_bytes(events: &[&Event]) -> usize {
    let bytes_of = |event: &&Event| event.source.len() + event.detail_type.len() + event.detail.len();
    events.iter().map(bytes_of).sum::<usize>() + events.len() * OTHER_BYTES_PER_EVENT
}

/// Returns an event's time as the SDK holds it, to the millisecond.
pub fn time_of(event: &Event) -> DateTime {
    DateTime::from_millis(event.time.timestamp_millis())
}
