//! `run`: start, wait for a signal, drain.

use std::{sync::Arc, time::Duration};

use futures::FutureExt;
use tokio::net::TcpListener;
use tracing::info;

use super::{Error, connect_all, source_context, start_pipeline, stop_signal};
use crate::{
    admin::Admin,
    dead_letter::DeadLetters,
    delivery::Patience,
    receipt::Rejects,
    route::Router,
    settings::{Loaded, Settings},
    source::{Context, Input, Inputs},
    target::Target,
    tasks::Tasks,
};

pub async fn run(Loaded { settings, router, access, descriptors, .. }: Loaded) -> Result<(), Error> {
    let stop = stop_signal()?;
    let listen = &settings.admin.listen;
    let cannot_listen = |error| Error::Environment(format!("admin.listen is {listen:?}: {error}. Choose another"));
    let listener = TcpListener::bind(listen).await.map_err(cannot_listen)?;
    let admin_address = listener.local_addr().map_err(cannot_listen)?;
    let targets = connect_all(&settings).await?;
    info!(
        version = env!("CARGO_PKG_VERSION"),
        broker = settings.pulsar.service_url,
        inputs = Input::all_of(&settings).map(|input| input.to_string()).collect::<Vec<_>>().join(", "),
        subscription = settings.subscription_name(),
        bus = settings.routed_targets().map(|(_, target)| &*target.event_bus_name).collect::<Vec<_>>().join(", "),
        admin = %admin_address,
        "starting"
    );

    let context = Arc::new(source_context(&settings, access, descriptors));
    let deadline = Duration::from_millis(settings.shutdown_timeout_ms);
    let tasks = Tasks::default();
    start(settings.into(), router, &context, targets, &tasks);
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
fn start(
    settings: Arc<Settings>,
    router: Router,
    context: &Arc<Context>,
    targets: Vec<Arc<dyn Target>>,
    tasks: &Tasks,
) {
    let Context { client, observer, .. } = &**context;
    // All are counted as starting before any can be ready.
    let inputs: Vec<_> = Input::all_of(&settings).map(|input| (observer.starting(input.to_string()), input)).collect();

    let (rejects, rejected) = Rejects::channel();
    let dead_letters = DeadLetters { client: client.clone(), settings: settings.clone(), observer: observer.clone() };
    tasks.spawn(dead_letters.run(rejected, tasks.clone()));

    let pipeline = start_pipeline(&settings, router, context, targets, Patience::Endless, rejects, tasks);
    let follower = Inputs { context: context.clone(), settings, tasks: tasks.clone() };
    for (status, input) in inputs {
        let (pipeline, spawner) = (pipeline.clone(), tasks.clone());
        let found = move |source| {
            let pipeline = pipeline.clone();
            // A subscription has no errors: it keeps trying.
            spawner.spawn(async move { pipeline.run(source).map(drop).await });
        };
        tasks.spawn(follower.clone().follow(input, status, found));
    }
}
