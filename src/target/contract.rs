//! What a service takes. It needs no connection, so `preview` rejects what `run` would.

use crate::{
    event::{Event, LONGEST_DETAIL_TYPE, LONGEST_SOURCE},
    failure::{Code, Failure},
    json, limits,
    settings::TargetSettings,
};

/// What an entry's Time counts for.
const TIME_BYTES: usize = 14;

/// What one call may hold.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub entries: usize,
    pub bytes: usize,
}

pub struct Contract {
    pub limits: Limits,
    longest_source: usize,
    longest_type: usize,
}

const CLASSIC: Contract = Contract {
    limits: Limits { entries: 10, bytes: limits::MIB - 1 },
    longest_source: LONGEST_SOURCE,
    longest_type: LONGEST_DETAIL_TYPE,
};

impl Contract {
    pub fn of(_: &TargetSettings) -> &'static Self {
        &CLASSIC
    }

    pub fn check_source(&self, source: &str) -> Result<(), String> {
        if source.starts_with("aws.") {
            return Err("AWS reserves sources that start with \"aws.\"".into());
        }
        check_length("source", source, self.longest_source)
    }

    pub fn check_type(&self, detail_type: &str) -> Result<(), String> {
        check_length("detail type", detail_type, self.longest_type)
    }

    /// The size that the event counts for, or why no call can hold it.
    pub fn admit(&self, event: &Event) -> Result<usize, Failure> {
        let names = self.check_source(&event.source).and_then(|()| self.check_type(&event.detail_type));
        names.map_err(|why| Code::InvalidEvent.because(why))?;
        let resource = event.resource.as_deref().map_or(0, str::len);
        let size = TIME_BYTES + event.source.len() + event.detail_type.len() + resource + event.detail.len();
        if size > self.limits.bytes {
            let why = format!("the event has {size} bytes, and EventBridge's limit is {}", self.limits.bytes);
            return Err(Code::TooLarge.because(why));
        }
        if json::nests_deeper(&event.detail, limits::DEPTH) {
            limits::check_depth(limits::DEPTH + 1)?;
        }
        Ok(size)
    }
}

fn check_length(what: &str, text: &str, longest: usize) -> Result<(), String> {
    if text.trim_start().is_empty() {
        Err(format!("the {what} is empty"))
    } else if text.len() > longest && text.chars().count() > longest {
        Err(format!("the {what} has more than {longest} characters"))
    } else {
        Ok(())
    }
}
