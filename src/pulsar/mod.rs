//! A Pulsar client with just the commands that a sink needs. `docs/architecture.md` says why the `pulsar` crate's
//! client cannot serve.
//!
//! Each module uses only the modules that are listed after it.
//!
//! | Module | Job |
//! |---|---|
//! | `fuzzing` | Holds the fuzz target for frames and entries |
//! | `consumer` | Reads one partition's subscription for as long as the sink runs |
//! | `reader` | Reads one partition once, up to the entry that was last when the reading began |
//! | `publisher` | Publishes to one topic, and opens a producer when it needs one |
//! | `producer` | Batches, chunks and sends messages, and waits for their receipts |
//! | `probe` | Finds the partitions that exist and keeps a subscription alive, by attaching for a moment |
//! | `subscription` | Keeps a consumer attached, and gets its acks confirmed |
//! | `receiver` | Tells the broker how many messages it may send, and parses the entries that arrive |
//! | `read_ahead` | Works out how many bytes a consumer asks for before it needs them |
//! | `attachment` | Represents one consumer at the broker, from Subscribe to CloseConsumer |
//! | `subscribe` | Builds the Subscribe commands of readers, and finds a subscription name that is allowed |
//! | `entry` | Decrypts, joins chunks, unpacks an entry into messages, and decides when the entry is acked |
//! | `client` | Pools connections, looks up a topic's broker, and asks about topics and schemas |
//! | `admin_api` | Asks the brokers' HTTP API for the statistics of subscriptions |
//! | `connection` | Runs one socket, and passes each frame to the request or inbox that waits for it |
//! | `access` | Holds the service URL, the credentials and the TLS settings |
//! | `decryption_keys` | Finds the key with which a producer has encrypted an entry |
//! | `frame` | Encodes and splits the frames on the wire |
//! | `error` | Says what went wrong, and whether to try again |
//!
//! An entry travels from `connection` through `receiver` and `consumer` to `entry`, which hands out its messages. When
//! those messages have settled (their work is done for good), `entry` sends an ack to the task in `subscription`, which
//! repeats the ack until the broker has confirmed it.

mod access;
mod admin_api;
mod attachment;
mod client;
mod connection;
mod consumer;
mod decryption_keys;
mod entry;
mod error;
mod frame;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzzing;
mod probe;
mod producer;
mod publisher;
mod read_ahead;
mod reader;
mod receiver;
#[cfg(test)]
mod scripted_broker;
mod subscribe;
mod subscription;

pub use self::{
    access::{Access, Credentials, ServiceUrl},
    admin_api::{AdminApi, SubscriptionStats},
    client::Client,
    consumer::{Consumer, Fetched},
    decryption_keys::DecryptionKeys,
    entry::{Entry, Messages, Unpacked},
    error::Error,
    publisher::Publisher,
    reader::{ALL_TIME, Reader},
    subscription::{ConsumerControl, Subscription},
};
