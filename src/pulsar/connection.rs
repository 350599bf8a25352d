//! One socket to one broker.

use std::{
    io,
    pin::pin,
    sync::{
        Arc,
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
    switchboard::{Incoming, Switchboard},
};
use crate::{budget::Budget, limits::MIB};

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

/// Closes when the last reference to it is dropped.
pub struct Connection {
    outbox: mpsc::UnboundedSender<Bytes>,
    shared: Arc<Shared>,
    next_id: AtomicU64,
    pub max_message_size: usize,
}

struct Shared {
    /// Once the socket is closed, why.
    switchboard: Mutex<Result<Switchboard, Error>>,
    paused: watch::Sender<bool>,
}

impl Connection {
    /// The connection stops reading while the entries in its inboxes fill `inboxes`.
    pub async fn open(address: &Address, access: Arc<Access>, inboxes: Arc<Budget>) -> Result<Self, Error> {
        let socket = address.socket.clone();
        let (reader, writer, connected) = handshake(address, &access).await?;
        let max_message_size = connected.max_message_size.map_or(DEFAULT_MAX_MESSAGE_SIZE, |size| size as usize);

        let (outbox, frames) = mpsc::unbounded_channel();
        let shared =
            Arc::new(Shared { switchboard: Mutex::new(Ok(Switchboard::default())), paused: watch::Sender::new(false) });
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
            *shared.switchboard.lock() = Err(Error::Unreachable(format!("{socket}: {why}")));
        });
        Ok(connection)
    }

    pub fn is_open(&self) -> bool {
        self.shared.switchboard.lock().is_ok()
    }

    /// Why an inbox has closed.
    pub fn loss(&self) -> Error {
        let why = self.shared.switchboard.lock().as_ref().err().cloned();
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
        let guard = detached.clone().drop_guard();
        if let Ok(switchboard) = &mut *self.shared.switchboard.lock() {
            switchboard.add(id, inbox, guard);
        }
        (id, receiver, detached)
    }

    pub fn forget(&self, listener: u64) {
        if let Ok(switchboard) = &mut *self.shared.switchboard.lock() {
            switchboard.remove(listener);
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
        if let Ok(switchboard) = &mut *self.shared.switchboard.lock() {
            switchboard.requests.insert(id, answer);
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
            shared.switchboard.lock().as_mut().map_err(|why| why.clone())?.requests.remove(&id);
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
                    if let Ok(switchboard) = &mut *self.switchboard.lock() {
                        switchboard.pass(command, payload, memory);
                    }
                    continue;
                }
            };
            replies.upgrade().map(|outbox| outbox.send(reply));
        }
    }
}
