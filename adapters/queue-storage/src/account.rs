//! The service's operations, each counted and classified, and none retried.

use crate::error::Failure;
use crate::shared_key::SharedKey;
use azure_core::http::headers::HeaderName;
use azure_core::http::policies::Policy;
use azure_core::http::{ClientOptions, RetryOptions, Url};
use azure_storage_queue::models::{
    ListQueuesIncludeType, QueueClientClearOptions, QueueClientCreateOptions,
    QueueClientGetPropertiesResultHeaders, QueueClientReceiveMessagesOptions,
    QueueClientSendMessageOptions, QueueItem, QueueMessage, QueueServiceClientListQueuesOptions,
    ReceivedMessage,
};
use azure_storage_queue::{QueueClient, QueueServiceClient, QueueServiceClientOptions};
use futures::{StreamExt, TryStreamExt};
use qferry_azure::Identity;
use qferry_contract::{Error, ErrorKind, Meter};
use std::collections::HashMap;
use std::sync::Arc;

/// The service has no batches, so a batch is this many requests at a time.
pub const AT_ONCE: usize = 32;

/// Get Messages: at most 32.
pub const MOST_PER_GET: usize = 32;

/// The metadata that names the control store.
pub const OWNER: &str = "owner";

const POP_RECEIPT: HeaderName = HeaderName::from_static("x-ms-popreceipt");

/// Clear Messages gives up after this long, and keeps what it has done.
const CLEAR_SECONDS: i32 = 5;

pub type Reply<T> = Result<T, Failure>;

/// Where the account is, and the credential that goes with each request.
pub(crate) enum Access {
    Key(Url, SharedKey),
    /// The signature is the URL's query.
    Signature(Url),
    Entra(Url, Identity),
}

pub struct Account {
    service: QueueServiceClient,
    meter: Arc<Meter>,
}

pub struct Properties {
    pub messages: Option<u64>,
    pub metadata: HashMap<String, String>,
}

impl Account {
    pub(crate) fn new(access: Access, meter: Arc<Meter>) -> qferry_contract::Result<Self> {
        let (url, signer, credential) = match access {
            Access::Key(url, key) => (url, Some(Arc::new(key) as Arc<dyn Policy>), None),
            Access::Signature(url) => (url, None, None),
            Access::Entra(url, identity) => (url, None, Some(identity.credential()?)),
        };
        let client_options = ClientOptions {
            per_try_policies: signer.into_iter().collect(),
            retry: RetryOptions::none(),
            ..ClientOptions::default()
        };
        let options = QueueServiceClientOptions { client_options, ..Default::default() };
        let service = QueueServiceClient::new(url, credential, Some(options))
            .map_err(|_| Error::new(ErrorKind::Unusable, "the account's URL cannot be used"))?;
        Ok(Self { service, meter })
    }

    async fn on<T, F: Future<Output = azure_core::Result<T>>>(
        &self,
        queue: &str,
        operation: &'static str,
        request: impl FnOnce(QueueClient) -> F,
    ) -> Reply<T> {
        self.meter.count(operation);
        let failure = |cause| Failure::of(operation, &cause);
        Box::pin(request(self.service.queue_client(queue).map_err(failure)?)).await.map_err(failure)
    }

    /// Succeeds too if the queue exists, and then leaves its metadata as it is.
    pub async fn create(&self, queue: &str, metadata: HashMap<String, String>) -> Reply<()> {
        let options = QueueClientCreateOptions { metadata: Some(metadata), ..Default::default() };
        let create = |client: QueueClient| async move { client.create(Some(options)).await };
        match self.on(queue, "CreateQueue", create).await {
            Err(failure) if failure.code != "QueueAlreadyExists" => Err(failure),
            _ => Ok(()),
        }
    }

    pub async fn delete_queue(&self, queue: &str) -> Reply<()> {
        self.on(queue, "DeleteQueue", |it| async move { it.delete(None).await.map(drop) }).await
    }

    pub async fn clear_metadata(&self, queue: &str) -> Reply<()> {
        let set = |it: QueueClient| async move { it.set_metadata(&HashMap::new(), None).await };
        self.on(queue, "SetQueueMetadata", set).await.map(drop)
    }

    pub async fn properties(&self, queue: &str) -> Reply<Properties> {
        let read = |client: QueueClient| async move {
            let answer = client.get_properties(None).await?;
            let messages = answer.approximate_messages_count()?.and_then(|it| it.try_into().ok());
            Ok(Properties { messages, metadata: answer.metadata()? })
        };
        self.on(queue, "GetQueueMetadata", read).await
    }

    pub async fn list(&self, prefix: &str) -> Reply<Vec<QueueItem>> {
        let options = QueueServiceClientListQueuesOptions {
            include: Some(vec![ListQueuesIncludeType::Metadata]),
            prefix: Some(prefix.into()),
            ..Default::default()
        };
        let failure = |cause| Failure::of("ListQueues", &cause);
        self.service
            .list_queues(Some(options))
            .map_err(failure)?
            .try_collect()
            .await
            .map_err(failure)
    }

    /// A `lifetime` of -1 never ends.
    pub async fn put(&self, queue: &str, text: String, delay: i32, lifetime: i32) -> Reply<()> {
        let options = QueueClientSendMessageOptions {
            message_time_to_live: Some(lifetime),
            visibility_timeout: Some(delay),
            ..Default::default()
        };
        let put = |client: QueueClient| async move {
            let message = QueueMessage { message_text: Some(text) }.try_into()?;
            client.send_message(message, Some(options)).await.map(drop)
        };
        self.on(queue, "PutMessage", put).await
    }

    pub async fn get(
        &self,
        queue: &str,
        most: usize,
        hide_for: u32,
    ) -> Reply<Vec<ReceivedMessage>> {
        let options = QueueClientReceiveMessagesOptions {
            number_of_messages: Some(most as i32),
            // Get Messages: at least a second.
            visibility_timeout: Some(hide_for.max(1) as i32),
            ..Default::default()
        };
        let get = |client: QueueClient| async move {
            Ok(client
                .receive_messages(Some(options))
                .await?
                .into_model()?
                .items
                .unwrap_or_default())
        };
        self.on(queue, "GetMessages", get).await
    }

    pub async fn delete(&self, queue: &str, id: &str, pop: &str) -> Reply<()> {
        let delete = |it: QueueClient| async move { it.delete_message(id, pop, None).await };
        self.on(queue, "DeleteMessage", delete).await.map(drop)
    }

    /// Returns the pop receipt that replaces `pop`.
    pub async fn hide(&self, queue: &str, id: &str, pop: &str, seconds: u32) -> Reply<String> {
        let update = |client: QueueClient| async move {
            let answer = client.update_message(id, pop, seconds as i32, None).await?;
            answer.headers().get_str(&POP_RECEIPT).map(str::to_owned)
        };
        self.on(queue, "UpdateMessage", update).await
    }

    pub async fn clear(&self, queue: &str) -> Reply<()> {
        let options =
            QueueClientClearOptions { timeout: Some(CLEAR_SECONDS), ..Default::default() };
        let clear = |client: QueueClient| async move { client.clear(Some(options)).await };
        self.on(queue, "ClearMessages", clear).await.map(drop)
    }
}

/// Runs a request for each entry, a bounded number at a time, and keeps their order.
pub async fn each<F: Future>(requests: Vec<F>) -> Vec<F::Output> {
    futures::stream::iter(requests).buffered(AT_ONCE).collect().await
}
