//! Tests of a subscription task and its consumer against a scripted broker, on a paused clock.

use std::{sync::Arc, time::Duration};

use pulsar::proto::*;
use tokio::{sync::mpsc, task::JoinHandle, time::sleep};

use super::{ConsumerControl, Subscription, task::ACK_LINGER};
use crate::{
    flow::{
        budget::Budgets,
        receipt::AckHandle,
        share::{EntryMemory, PartitionShare, StuckPolicy},
    },
    model::{limits::MIB, topic::Partition},
    observe::{Dependency, Observer},
    plan::{Plan, SubscriptionSettings},
    pulsar::{
        Access, Client, Consumer, Fetched, ServiceUrl,
        frame::command,
        scripted_broker::{BrokerSocket, ScriptedBroker, soon},
    },
    runtime::tasks::Tasks,
    settings::SubscriptionType,
};

/// A consumer that is attached to a scripted broker, and whose messages the test settles.
struct Rig {
    broker: ScriptedBroker,
    /// The broker's end of the connection that carries entries.
    socket: BrokerSocket,
    /// The id of the latest attachment.
    consumer_id: u64,
    /// The handle of each message that the consumer has read.
    handles: mpsc::UnboundedReceiver<AckHandle>,
    control: ConsumerControl,
    tasks: Tasks,
}

impl Rig {
    /// Starts a consumer, and waits until it has attached and given permits.
    async fn start(kind: SubscriptionType) -> Self {
        let broker = ScriptedBroker::start().await;
        let budgets = Budgets::new(64 * MIB);
        let service = ServiceUrl { sockets: vec![broker.address.clone()], tls: false };
        let client = Client::new(Access { service, ..Access::default() }, "sink".into(), budgets.packed.clone());
        let partition = Arc::new(Partition::named("orders".parse().unwrap()));
        let settings = SubscriptionSettings { name: "sink".into(), kind, is_replicated: None };
        let subscription = Subscription { settings, from_earliest: false, creates_topic: true, acks_first: false };
        let observer = Arc::new(Observer::new(&Plan::for_test(serde_json::json!({}))));
        let status = observer.add_readiness_part(Dependency::Broker, "subscription".into());
        let control = ConsumerControl::default();
        let tasks = Tasks::default();
        let consumer =
            Consumer::subscribe(&client, &partition, subscription, &budgets.chunks, status, control.clone(), &tasks);
        let handles = read_until_drain(consumer, &budgets, &tasks);

        broker.serve_lookups().await;
        let socket = broker.accept().await;
        let mut rig = Self { broker, socket, consumer_id: 0, handles, control, tasks };
        rig.accept_subscribe().await;
        rig.expect_permits().await;
        rig
    }

    /// Expects Subscribe as the next command, and accepts it.
    async fn accept_subscribe(&mut self) {
        let subscribe = self.socket.next_command().await.subscribe.expect("Subscribe");
        self.consumer_id = subscribe.consumer_id;
        self.socket.send_success(subscribe.request_id).await;
    }

    /// Expects CloseConsumer as the next command, and accepts it.
    async fn accept_close(&mut self) {
        let close = self.socket.next_command().await.close_consumer.expect("CloseConsumer");
        assert_eq!(close.consumer_id, self.consumer_id);
        self.socket.send_success(close.request_id).await;
    }

    /// Expects Flow as the next command.
    async fn expect_permits(&mut self) {
        assert_eq!(self.socket.next_command().await.flow.expect("Flow").consumer_id, self.consumer_id);
    }

    /// Expects an ack of just these entries as the next command, and returns the receipt without sending it.
    async fn expect_ack(&mut self, entry_ids: &[u64]) -> BaseCommand {
        let CommandAck { consumer_id, request_id, message_id, .. } = self.socket.next_command().await.ack.expect("Ack");
        assert_eq!(consumer_id, self.consumer_id);
        assert_eq!(Vec::from_iter(message_id.iter().map(|id| id.entry_id)), entry_ids);
        command!(AckResponse, ack_response: CommandAckResponse { consumer_id, request_id, ..Default::default() })
    }

    /// Sends the first `N` entries of an attachment, with the ids from 0 on, and returns the handle of each.
    async fn deliver<const N: usize>(&mut self) -> [AckHandle; N] {
        let mut handles = Vec::new();
        for entry_id in 0..N as u64 {
            self.socket.send_entry(self.consumer_id, entry_id).await;
            handles.push(soon(self.handles.recv()).await.unwrap());
            // At first the consumer reads so little ahead that it gives permits after each entry.
            self.expect_permits().await;
        }
        handles.try_into().ok().unwrap()
    }

    /// Starts a drain. The returned task ends when the subscription task has, and tells whether that was in time.
    fn drain(&self) -> JoinHandle<bool> {
        let tasks = self.tasks.clone();
        tokio::spawn(async move { tasks.drain(Duration::from_secs(60)).await })
    }
}

/// Reads a consumer in a task of its own until a drain begins, and returns the channel of its messages' handles.
fn read_until_drain(mut consumer: Consumer, budgets: &Budgets, tasks: &Tasks) -> mpsc::UnboundedReceiver<AckHandle> {
    let (sender, handles) = mpsc::unbounded_channel();
    let share = PartitionShare::new(budgets, StuckPolicy::Wait);
    let draining = tasks.draining.clone();
    tokio::spawn(async move {
        while let Some(fetched) = consumer.next(&share, &draining).await {
            let Fetched::Entry(entry) = fetched else { continue };
            for unpacked in consumer.unpack(*entry, EntryMemory::unbounded()) {
                let _ = sender.send(unpacked.handle);
            }
        }
    });
    handles
}

fn settle(handle: AckHandle) {
    handle.entry.settle(handle.slot);
}

fn withdraw(handle: AckHandle) {
    handle.entry.withdraw(handle.slot);
}

#[tokio::test(start_paused = true)]
async fn unconfirmed_acks_are_sent_again_after_a_reattach_and_before_any_permit() {
    let mut rig = Rig::start(SubscriptionType::Shared).await;
    let [confirmed, unconfirmed, settled_while_detached] = rig.deliver().await;
    settle(confirmed);
    let receipt = rig.expect_ack(&[0]).await;
    rig.socket.send(receipt).await;
    settle(unconfirmed);
    rig.expect_ack(&[1]).await;

    drop(rig.socket);
    rig.socket = rig.broker.accept().await;
    settle(settled_while_detached);
    rig.accept_subscribe().await;

    rig.expect_ack(&[1, 2]).await;
    rig.expect_permits().await;
}

#[tokio::test(start_paused = true)]
async fn the_task_ends_only_when_every_ack_is_confirmed() {
    let mut rig = Rig::start(SubscriptionType::Shared).await;
    let [message] = rig.deliver().await;

    let drain = rig.drain();
    rig.socket.expect_no_command().await;
    assert!(!drain.is_finished(), "the task ended while a message could still settle");

    settle(message);
    let receipt = rig.expect_ack(&[0]).await;
    rig.socket.expect_no_command().await;
    assert!(!drain.is_finished(), "the task ended before the receipt");

    rig.socket.send(receipt).await;
    rig.accept_close().await;
    assert!(soon(drain).await.unwrap());
}

#[tokio::test(start_paused = true)]
async fn a_drain_attaches_again_to_get_its_last_ack_confirmed() {
    let mut rig = Rig::start(SubscriptionType::Shared).await;
    let [message] = rig.deliver().await;
    let drain = rig.drain();
    settle(message);
    rig.expect_ack(&[0]).await;

    drop(rig.socket);
    rig.socket = rig.broker.accept().await;
    rig.accept_subscribe().await;

    let receipt = rig.expect_ack(&[0]).await;
    rig.socket.send(receipt).await;
    rig.accept_close().await;
    assert!(soon(drain).await.unwrap());
}

#[tokio::test(start_paused = true)]
async fn a_withdrawn_message_is_redelivered_on_a_shared_subscription() {
    let mut rig = Rig::start(SubscriptionType::Shared).await;
    let [other, withdrawn] = rig.deliver().await;

    withdraw(withdrawn);

    let redeliver = rig.socket.next_command().await.redeliver_unacknowledged_messages.expect("Redeliver");
    assert_eq!(Vec::from_iter(redeliver.message_ids.iter().map(|id| id.entry_id)), [1]);
    rig.socket.expect_no_command().await;
    assert!(!other.entry.is_taken_back());
}

#[tokio::test(start_paused = true)]
async fn a_withdrawn_message_rewinds_an_exclusive_subscription_once() {
    assert_withdrawal_rewinds_once(SubscriptionType::Exclusive).await;
}

#[tokio::test(start_paused = true)]
async fn a_withdrawn_message_rewinds_a_key_shared_subscription_once() {
    assert_withdrawal_rewinds_once(SubscriptionType::KeyShared).await;
}

async fn assert_withdrawal_rewinds_once(kind: SubscriptionType) {
    let mut rig = Rig::start(kind).await;
    let [withdrawn, later] = rig.deliver().await;

    withdraw(withdrawn);

    rig.accept_close().await;
    assert!(later.entry.is_taken_back());
    rig.accept_subscribe().await;
    rig.expect_permits().await;

    // The first rewind covers this message too.
    withdraw(later);
    rig.socket.expect_no_command().await;
}

#[tokio::test(start_paused = true)]
async fn a_consumer_told_to_stay_detached_sends_its_acks_first_and_comes_back_when_told() {
    let mut rig = Rig::start(SubscriptionType::Shared).await;
    let [message] = rig.deliver().await;
    settle(message);
    sleep(ACK_LINGER / 2).await;

    rig.control.stay_detached.send_replace(true);
    let receipt = rig.expect_ack(&[0]).await;
    rig.socket.expect_no_command().await;
    rig.socket.send(receipt).await;
    rig.accept_close().await;
    rig.socket.expect_no_command().await;

    rig.control.stay_detached.send_replace(false);
    rig.accept_subscribe().await;
    rig.expect_permits().await;
}
