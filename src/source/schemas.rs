//! One topic's decoders, by schema version. Its partitions share them.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::OnceCell;
use tracing::debug;

use crate::{
    decode::{Decoder, Descriptors},
    failure::{Code, Failure},
    pulsar::Client,
    topic::Topic,
};

/// A decoder, or why the version can have none.
pub type Compiled = Result<Arc<Decoder>, Failure>;

pub struct Schemas {
    client: Arc<Client>,
    descriptors: Descriptors,
    schemaless: Arc<Decoder>,
    versions: Mutex<HashMap<u64, Arc<OnceCell<Compiled>>>>,
}

impl Schemas {
    pub fn new(client: &Arc<Client>, descriptors: &Descriptors) -> Arc<Self> {
        let (client, descriptors) = (client.clone(), descriptors.clone());
        Arc::new(Self { client, descriptors, schemaless: Decoder::schemaless().into(), versions: Mutex::default() })
    }

    /// Fails if the broker could not be asked, which is not remembered.
    pub async fn get(&self, topic: &Topic, version: Option<u64>) -> Result<Compiled, Failure> {
        let Some(version) = version else { return Ok(Ok(self.schemaless.clone())) };
        let cell = self.versions.lock().entry(version).or_default().clone();
        // Boxed, to keep the usual path, on which it is not run, small.
        cell.get_or_try_init(|| Box::pin(self.fetch(topic, version))).await.cloned()
    }

    async fn fetch(&self, topic: &Topic, version: u64) -> Result<Compiled, Failure> {
        let schema = self.client.schema(topic, Some(version)).await;
        let schema = schema.map_err(|error| error.or_refusal(Code::SchemaUnavailable))?;
        debug!(topic = &**topic.name(), version, kind = schema.as_ref().map(|schema| &schema.kind), "fetched a schema");
        Ok(schema.map_or(Ok(Decoder::Deleted), |schema| Decoder::compile(&schema, &self.descriptors)).map(Arc::new))
    }

    /// A topic that is deleted and made again reuses its version numbers.
    pub fn forget(&self) {
        self.versions.lock().clear();
    }
}

#[cfg(test)]
mod tests {
    use futures::{SinkExt, StreamExt};
    use pulsar::{
        message::{Codec, Message},
        proto::*,
    };
    use tokio::net::TcpListener;
    use tokio_util::codec::Framed;

    use super::*;
    use crate::{
        budget::Budget,
        pulsar::{Access, ServiceUrl},
    };

    /// A broker whose schema storage fails once, and which answers one more GetSchema after that.
    async fn serve(listener: TcpListener) {
        let mut socket = Framed::new(listener.accept().await.unwrap().0, Codec);
        let json = Schema { r#type: schema::Type::Json.into(), ..Default::default() };
        let mut answers = [(Some(ServerError::UnknownError.into()), None), (None, Some(json))].into_iter();
        while let Some(Ok(Message { command, .. })) = socket.next().await {
            let mut answer =
                BaseCommand { connected: command.connect.map(|_| Default::default()), ..Default::default() };
            if let Some(CommandGetSchema { request_id, .. }) = command.get_schema {
                let (error_code, schema) = answers.next().expect("it was fetched already");
                answer.get_schema_response =
                    Some(CommandGetSchemaResponse { request_id, error_code, schema, ..Default::default() });
            }
            socket.send(Message { command: answer, payload: None }).await.unwrap();
        }
    }

    #[tokio::test]
    async fn a_failed_fetch_is_not_taken_for_no_schema_and_is_not_remembered() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let service = ServiceUrl { sockets: vec![listener.local_addr().unwrap().to_string()], tls: false };
        let client = Client::new(Access { service, ..Access::default() }, Budget::new(1));
        tokio::spawn(serve(listener));
        let (schemas, topic) = (Schemas::new(&client, &Descriptors::default()), "orders".parse().unwrap());

        assert_eq!(schemas.get(&topic, Some(0)).await.err().unwrap().code, Code::SchemaUnavailable);
        for _ in 0..2 {
            assert!(matches!(*schemas.get(&topic, Some(0)).await.unwrap().unwrap(), Decoder::Json));
        }
    }
}
