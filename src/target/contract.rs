//! What a service takes. It needs no connection, so `preview` rejects what `run` would.

use crate::{
    cloudevent::CloudEvent,
    event::{Event, LONGEST_DETAIL_TYPE},
    failure::{Code, Failure},
    limits,
    settings::{Service, TargetSettings},
};

/// What an entry's Time counts for.
const TIME_BYTES: usize = 14;
const LONGEST_ID: usize = 128;
const LONGEST_SUBJECT: usize = 512;

/// What one call may hold.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub entries: usize,
    pub bytes: usize,
}

pub struct Contract {
    pub service: Service,
    pub limits: Limits,
    longest_source: usize,
    pub longest_type: usize,
}

const CLASSIC: Contract = Contract {
    service: Service::Classic,
    limits: Limits { entries: 10, bytes: limits::MIB - 1 },
    longest_source: 256,
    longest_type: LONGEST_DETAIL_TYPE,
};
const V2: Contract = Contract { service: Service::V2, limits: Limits { entries: 100, bytes: limits::MIB }, ..CLASSIC };
/// Its documents give several sizes. This is the least for a call, less the array's opening bracket.
const ALIBABA: Contract = Contract {
    service: Service::Alibaba,
    limits: Limits { entries: 16, bytes: (256 << 10) - 1 },
    longest_source: 128,
    longest_type: 64,
};

impl Contract {
    pub fn of(target: &TargetSettings) -> &'static Self {
        match target.service() {
            Service::Classic => &CLASSIC,
            Service::V2 => &V2,
            Service::Alibaba => &ALIBABA,
        }
    }

    pub fn check_source(&self, source: &str) -> Result<(), String> {
        if source.starts_with("aws.") && self.service != Service::Alibaba {
            return Err("AWS reserves sources that start with \"aws.\"".into());
        }
        check_length("source", source, self.longest_source)
    }

    /// For Alibaba Cloud. Returns the id.
    pub fn check_attributes(&self, event: CloudEvent<'_>) -> Result<String, String> {
        event.text("subject").iter().try_for_each(|subject| check_length("subject", subject, LONGEST_SUBJECT))?;
        let id = event.text("id").unwrap_or_default();
        if !id.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-') {
            return Err("Alibaba Cloud takes only letters, digits and hyphens in the id".into());
        }
        check_length("id", &id, LONGEST_ID).map(|()| id.into())
    }

    pub fn check_type(&self, detail_type: &str) -> Result<(), String> {
        check_length("type", detail_type, self.longest_type)
    }

    /// The size that the event counts for, or why no call can hold it.
    pub fn admit(&self, event: &Event) -> Result<usize, Failure> {
        let names = self.check_source(&event.source).and_then(|()| self.check_type(&event.detail_type));
        names.map_err(|why| Code::InvalidEvent.because(why))?;
        let others = [event.resource.as_deref(), event.id.as_deref(), event.group.as_deref()];
        let others = event.source.len()
            + event.detail_type.len()
            + others.iter().flatten().map(|text| text.len()).sum::<usize>();
        let size = event.detail.len() + if self.service == Service::Alibaba { ",".len() } else { TIME_BYTES + others };
        if size > self.limits.bytes {
            let why = format!("the event has {size} bytes, and EventBridge's limit is {}", self.limits.bytes);
            return Err(Code::TooLarge.because(why));
        }
        if event.detail.nests_deeper(limits::DEPTH) {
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
