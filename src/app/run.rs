//! `run`: start, wait for a signal, drain.

use std::{io, sync::Arc, time::Duration};

use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
    sync::mpsc,
};
use tracing::info;

use super::{Error, source_context};
use crate::{
    admin::Admin,
    dead_letter::DeadLetters,
    delivery::Delivery,
    pipeline::Pipeline,
    receipt::Rejects,
    route::Router,
    settings::{Loaded, Settings},
    source::{Context, Input, Inputs},
    target::{Target, aws::EventBridge},
    tasks::Tasks,
};

pub async fn run(Loaded { settings, access, descriptors, .. }: Loaded) -> Result<(), Error> {
    let stop = stop_signal().map_err(|error| Error::Environment(format!("cannot handle signals: {error}")))?;
    let listen = &settings.admin.listen;
    let cannot_listen = |error| Error::Environment(format!("admin.listen is {listen:?}: {error}. Choose another"));
    let listener = TcpListener::bind(listen).await.map_err(cannot_listen)?;
    let admin_address = listener.local_addr().map_err(cannot_listen)?;
    let target = EventBridge::new(&settings.configs).await.map_err(|error| Error::Usage(error.to_string()))?;
    info!(
        version = env!("CARGO_PKG_VERSION"),
        broker = settings.pulsar.service_url,
        inputs = settings.inputs.join(", "),
        pattern = settings.topics_pattern,
        subscription = settings.subscription_name(),
        bus = settings.configs.event_bus_name,
        admin = %admin_address,
        "starting"
    );

    let context = Arc::new(source_context(&settings, access, descriptors));
    let deadline = Duration::from_millis(settings.shutdown_timeout_ms);
    let tasks = Tasks::default();
    start(settings.into(), &context, target, &tasks);
    let budgets = context.budgets.clone();
    tokio::spawn(
        Admin { observer: context.observer.clone(), budgets, draining: tasks.draining.clone() }.serve(listener),
    );

    stop.await;
    info!(within = ?deadline, "stopping");
    if !tasks.drain(deadline).await {
        let why = "messages were still unsettled after shutdownTimeoutMs. The broker will redeliver those not acked";
        return Err(Error::Failed(why.into()));
    }
    info!("stopped");
    Ok(())
}

/// Each stage ends when the one before it has let go of its channel.
fn start<T: Target>(settings: Arc<Settings>, context: &Arc<Context>, target: T, tasks: &Tasks) {
    let Context { client, budgets, observer, .. } = &**context;
    // All are counted as starting before any can be ready.
    let bus = observer.starting(format!("bus {}", settings.configs.event_bus_name));
    let inputs: Vec<_> = Input::all_of(&settings).map(|input| (observer.starting(input.to_string()), input)).collect();

    let (rejects, rejected) = Rejects::channel();
    let dead_letters = DeadLetters { client: client.clone(), settings: settings.clone(), observer: observer.clone() };
    tasks.spawn(dead_letters.run(rejected, tasks.clone()));

    let (queue, pending) = mpsc::channel(settings.configs.batch_pending_queue_size);
    let delivery = Delivery::new(target, settings.clone(), budgets.clone(), rejects.clone(), observer.clone());
    tasks.spawn(delivery.run(pending, bus));

    let router = Arc::new(Router::new(&settings));
    let pipeline = Pipeline { router, budget: budgets.events.clone(), queue, rejects, observer: observer.clone() };
    let follower = Inputs { context: context.clone(), settings, tasks: tasks.clone() };
    for (status, input) in inputs {
        let (pipeline, spawner) = (pipeline.clone(), tasks.clone());
        tasks.spawn(
            follower.clone().follow(input, status, move |source| spawner.spawn(pipeline.clone().run::<T>(source))),
        );
    }
}

/// Listens from now on, so that a signal during the start is not fatal.
fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}
