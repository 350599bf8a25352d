//! One socket to one broker.

use std::{
    collections::HashMap,
    io,
    pin::pin,
    sync::{
        Arc, Weak,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use bytes::Bytes;
use futures::FutureExt;
use parking_lot::Mutex;
use pulsar::{message::Payload, proto::*};
use tokio::{
    io::{AsyncWriteExt, BufWriter},
    sync::{mpsc, oneshot, watch},
    time::{MissedTickBehavior, interval, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{
    Access, Error,
    frame::{self, Command, command},
    handshake::{Reader, Writer, handshake, renew_credentials, within},
};
use crate::{
    budget::{Budget, Charge},
    limits::MIB,
};

const PING_INTERVAL: Duration = Duration::from_secs(10);
pub const ANSWER_TIMEOUT: Duration = Duration::from_secs(30);
const DEFAULT_MAX_MESSAGE_SIZE: usize = 5 * MIB;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    /// `host:port`.
    pub socket: String,
    /// The broker behind `socket`, if that is a proxy.
    pub behind_proxy: Option<String>,
}

/// Lives for as long as the broker leaves a consumer the entries that it has sent.
pub type Tenure = Weak<()>;

/// What the broker sends to one consumer or producer.
pub enum Incoming {
    Entry { command: CommandMessage, payload: Bytes, memory: Charge, tenure: Tenure },
    Stored { sequence_id: u64, outcome: Result<(), Error> },
}

/// Closes when the last reference to it is dropped.
pub struct Connection {
    outbox: mpsc::UnboundedSender<Bytes>,
    shared: Arc<Shared>,
    next_id: AtomicU64,
    pub max_message_size: usize,
}

struct Shared {
    /// Once the socket is closed, why.
    routes: Mutex<Result<Routes, Error>>,
    paused: watch::Sender<bool>,
}

#[derive(Default)]
struct Routes {
    requests: HashMap<u64, oneshot::Sender<Result<Box<BaseCommand>, Error>>>,
    listeners: HashMap<u64, Listener>,
}

struct Listener {
    inbox: mpsc::UnboundedSender<Incoming>,
    tenure: Arc<()>,
    _detached: tokio_util::sync::DropGuard,
}

impl Connection {
    /// The connection stops reading while the entries in its inboxes fill `inboxes`.
    pub async fn open(address: &Address, access: Arc<Access>, inboxes: Arc<Budget>) -> Result<Self, Error> {
        let socket = address.socket.clone();
        let (reader, writer, connected) = handshake(address, &access).await?;
        let max_message_size = connected.max_message_size.map_or(DEFAULT_MAX_MESSAGE_SIZE, |size| size as usize);

        let (outbox, frames) = mpsc::unbounded_channel();
        let shared = Arc::new(Shared { routes: Mutex::new(Ok(Routes::default())), paused: watch::Sender::new(false) });
        let replies = outbox.downgrade();
        let connection = Self { outbox, shared: shared.clone(), next_id: AtomicU64::new(1), max_message_size };
        tokio::spawn(async move {
            // An entry may have been stored under a higher limit than today's.
            let frame_limit = max_message_size + 64 * MIB;
            let ended = tokio::select! {
                ended = shared.read(reader, frame_limit, &inboxes, &access, replies) => ended,
                ended = write(writer, frames) => ended,
            };
            let why = ended.err().unwrap_or(io::ErrorKind::NotConnected.into());
            *shared.routes.lock() = Err(Error::Unreachable(format!("{socket}: {why}")));
        });
        Ok(connection)
    }

    pub fn is_open(&self) -> bool {
        self.shared.routes.lock().is_ok()
    }

    /// Why an inbox has closed.
    pub fn loss(&self) -> Error {
        let why = self.shared.routes.lock().as_ref().err().cloned();
        why.unwrap_or(Error::Unreachable("the broker let go of the topic".into()))
    }

    /// Resolves while the socket is not being read, when no answer can arrive.
    pub async fn paused(&self) {
        let _ = self.shared.paused.subscribe().wait_for(|paused| *paused).await;
    }

    /// An id for a new consumer or producer, its inbox, and a token that is cancelled when the inbox closes.
    pub fn listen(&self) -> (u64, mpsc::UnboundedReceiver<Incoming>, CancellationToken) {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        let (inbox, receiver) = mpsc::unbounded_channel();
        let detached = CancellationToken::new();
        let listener = Listener { inbox, tenure: Arc::default(), _detached: detached.clone().drop_guard() };
        if let Ok(routes) = &mut *self.shared.routes.lock() {
            routes.listeners.insert(id, listener);
        }
        (id, receiver, detached)
    }

    pub fn forget(&self, listener: u64) {
        if let Ok(routes) = &mut *self.shared.routes.lock() {
            routes.listeners.remove(&listener);
        }
    }

    /// Sends without waiting. If the socket is closed, the sender learns that from its inbox.
    pub fn send(&self, command: BaseCommand, payload: Option<Payload>) {
        let _ = self.outbox.send(frame::encode(command, payload));
    }

    /// Sends at once the command that `build` makes from a request id. The future is its answer.
    pub fn request<B: FnOnce(u64) -> BaseCommand>(
        &self,
        build: B,
    ) -> impl Future<Output = Result<Box<BaseCommand>, Error>> + use<B> {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        let (answer, mut answered) = oneshot::channel();
        if let Ok(routes) = &mut *self.shared.routes.lock() {
            routes.requests.insert(id, answer);
        }
        self.send(build(id), None);

        let shared = self.shared.clone();
        let mut paused = shared.paused.subscribe();
        async move {
            loop {
                match timeout(ANSWER_TIMEOUT, &mut answered).await {
                    Ok(Ok(answer)) => return answer,
                    // The answer may lie behind entries that we chose not to read yet.
                    Err(_) if Some(paused.borrow_and_update()).is_some_and(|now| *now || now.has_changed()) => {}
                    _ => break,
                }
            }
            shared.routes.lock().as_mut().map_err(|why| why.clone())?.requests.remove(&id);
            Err(Error::Unreachable("the broker did not answer a request in time".into()))
        }
    }
}

/// Pings go out even while reading is paused. They keep the broker from closing the socket, and their answers show that
/// it is alive.
async fn write(socket: Writer, mut frames: mpsc::UnboundedReceiver<Bytes>) -> io::Result<()> {
    let mut socket = BufWriter::new(socket);
    let ping = frame::encode(command!(Ping, ping: CommandPing {}), None);
    let mut pings = interval(PING_INTERVAL);
    pings.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        let frame = tokio::select! {
            frame = frames.recv() => frame,
            _ = pings.tick() => Some(ping.clone()),
        };
        let Some(frame) = frame else { return socket.shutdown().await };
        socket.write_all(&frame).await?;
        if frames.is_empty() {
            socket.flush().await?;
        }
    }
}

impl Shared {
    async fn read(
        &self,
        mut socket: Reader,
        frame_limit: usize,
        inboxes: &Arc<Budget>,
        access: &Access,
        replies: mpsc::WeakUnboundedSender<Bytes>,
    ) -> io::Result<()> {
        loop {
            let size = within(ANSWER_TIMEOUT, frame::read_size(&mut socket, frame_limit)).await?;
            let mut room = pin!(inboxes.charge(size + size_of::<Incoming>()));
            let memory = match room.as_mut().now_or_never() {
                Some(memory) => memory,
                None => {
                    self.paused.send_replace(true);
                    let memory = room.await;
                    self.paused.send_replace(false);
                    memory
                }
            };

            let mut payload = within(ANSWER_TIMEOUT, frame::read_body(&mut socket, size)).await?;
            let reply = match frame::take_command(&mut payload)? {
                Command::Other(other) if other.ping.is_some() => {
                    frame::encode(command!(Pong, pong: CommandPong {}), None)
                }
                Command::Other(other) if other.auth_challenge.is_some() => renew_credentials(access).await?,
                command => {
                    match (command, &mut *self.routes.lock()) {
                        (Command::Message(command), Ok(routes)) => routes.deliver(command, payload, memory),
                        (Command::Other(command), Ok(routes)) => routes.dispatch(command),
                        (_, Err(_)) => {}
                    }
                    continue;
                }
            };
            replies.upgrade().map(|outbox| outbox.send(reply));
        }
    }
}

impl Routes {
    fn deliver(&self, command: CommandMessage, payload: Bytes, memory: Charge) {
        if let Some(Listener { inbox, tenure, .. }) = self.listeners.get(&command.consumer_id) {
            // A consumer that is draining has closed its inbox, and its entries are left to be redelivered.
            let _ = inbox.send(Incoming::Entry { command, payload, memory, tenure: Arc::downgrade(tenure) });
        }
    }

    fn dispatch(&mut self, mut command: Box<BaseCommand>) {
        if let Some(change) = command.active_consumer_change.take_if(|change| !change.is_active()) {
            self.listeners.entry(change.consumer_id).and_modify(|listener| listener.tenure = Arc::default());
        } else if let Some(receipt) = &command.send_receipt {
            self.tell(receipt.producer_id, Incoming::Stored { sequence_id: receipt.sequence_id, outcome: Ok(()) });
        } else if let Some(error) = &command.send_error {
            let outcome = Err(Error::refused(error.error(), &error.message));
            self.tell(error.producer_id, Incoming::Stored { sequence_id: error.sequence_id, outcome });
        } else if let Some(close) = &command.close_consumer {
            self.listeners.remove(&close.consumer_id);
        } else if let Some(close) = &command.close_producer {
            self.listeners.remove(&close.producer_id);
        } else if let Some(answer) = answered_request(&command).and_then(|id| self.requests.remove(&id)) {
            let _ = answer.send(refusal(&command).map_or(Ok(command), Err));
        }
    }

    fn tell(&self, listener: u64, incoming: Incoming) {
        if let Some(listener) = self.listeners.get(&listener) {
            let _ = listener.inbox.send(incoming);
        }
    }
}

fn answered_request(command: &BaseCommand) -> Option<u64> {
    match command {
        BaseCommand { success: Some(CommandSuccess { request_id, .. }), .. }
        | BaseCommand { error: Some(CommandError { request_id, .. }), .. }
        | BaseCommand { ack_response: Some(CommandAckResponse { request_id: Some(request_id), .. }), .. }
        | BaseCommand { producer_success: Some(CommandProducerSuccess { request_id, .. }), .. }
        | BaseCommand { lookup_topic_response: Some(CommandLookupTopicResponse { request_id, .. }), .. }
        | BaseCommand { get_schema_response: Some(CommandGetSchemaResponse { request_id, .. }), .. } => {
            Some(*request_id)
        }
        BaseCommand { partition_metadata_response: Some(answer), .. } => Some(answer.request_id),
        BaseCommand { get_topics_of_namespace_response: Some(answer), .. } => Some(answer.request_id),
        BaseCommand { get_last_message_id_response: Some(answer), .. } => Some(answer.request_id),
        BaseCommand { consumer_stats_response: Some(answer), .. } => Some(answer.request_id),
        _ => None,
    }
}

fn refusal(command: &BaseCommand) -> Option<Error> {
    let (code, message) = match command {
        BaseCommand { error: Some(answer), .. } => (answer.error, answer.message.as_str()),
        BaseCommand { ack_response: Some(answer), .. } => (answer.error?, answer.message()),
        BaseCommand { lookup_topic_response: Some(answer), .. } => (answer.error?, answer.message()),
        BaseCommand { partition_metadata_response: Some(answer), .. } => (answer.error?, answer.message()),
        BaseCommand { get_schema_response: Some(answer), .. } => (answer.error_code?, answer.error_message()),
        _ => return None,
    };
    Some(Error::refused(code.try_into().unwrap_or_default(), message))
}
