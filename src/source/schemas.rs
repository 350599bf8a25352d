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
        let schema = self.client.schema(topic, version).await;
        let schema = schema.map_err(|error| error.or_refusal(Code::SchemaUnavailable))?;
        debug!(topic = &**topic.name(), version, kind = schema.as_ref().map(|schema| &schema.kind), "fetched a schema");
        Ok(schema.map_or(Ok(Decoder::Deleted), |schema| Decoder::compile(&schema, &self.descriptors)).map(Arc::new))
    }

    /// A topic that is deleted and made again reuses its version numbers.
    pub fn forget(&self) {
        self.versions.lock().clear();
    }
}
