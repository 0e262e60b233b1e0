//! How librdkafka's clients are set up, and what they report beside their answers.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rdkafka::config::{FromClientConfigAndContext, RDKafkaLogLevel};
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::message::DeliveryResult;
use rdkafka::metadata::Metadata;
use rdkafka::producer::ProducerContext;
use rdkafka::{ClientConfig, ClientContext};

use super::options::Topic;
use crate::error::{Error, Result};
use crate::options::Parsed;

/// How long a broker may take over one thing, before all is tried anew.
pub(super) const PATIENCE: Duration = Duration::from_secs(30);

/// How long a question that can be asked again is waited for.
pub(super) const ASKING: Duration = Duration::from_secs(3);

const COMMON: &[(&str, &str)] = &[
    ("client.id", "streamsort"),
    ("allow.auto.create.topics", "false"),
    ("socket.keepalive.enable", "true"),
    ("socket.nagle.disable", "true"),
    ("reconnect.backoff.max.ms", "1000"),
];

/// A client of the cluster that has `topic`. The user's options win over `settings`.
pub(super) fn create<C: ClientContext, T: FromClientConfigAndContext<C>>(
    topic: &Topic,
    settings: &[(&str, &str)],
    context: C,
) -> Result<T> {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", &topic.servers);
    let own = topic.client_options.iter().map(|(name, value)| (&name[..], &value[..]));
    for (name, value) in COMMON.iter().chain(settings).copied().chain(own) {
        config.set(name, value);
    }
    // The OpenSSL that is built in does not know where the system keeps its authorities.
    if topic.client_options.keys().all(|name| !name.starts_with("ssl.ca.")) {
        config.set("ssl.ca.location", "probe");
    }
    let is_debugging = topic.client_options.contains_key("debug");
    config.set_log_level(if is_debugging { RDKafkaLogLevel::Debug } else { RDKafkaLogLevel::Emerg });
    let failed =
        |error| Error::Failed(format!("cannot make a Kafka client: {}; check `librdkafka_options`", cause(&error)));
    config.create_with_context(context).map_err(failed)
}

/// Refuses a name or a value that librdkafka does not take.
pub(super) fn check(options: &BTreeMap<String, String>) -> Parsed<()> {
    let config: ClientConfig = options.clone().into_iter().collect();
    config
        .create_native_config()
        .map(drop)
        .map_err(|error| format!("{}; see librdkafka's CONFIGURATION.md", cause(&error)))
}

/// The error in words. Its own text would show the value of a setting, which may be a password.
pub(super) fn cause(error: &KafkaError) -> String {
    match error {
        KafkaError::ClientConfig(_, description, ..) | KafkaError::ClientCreation(description) => description.clone(),
        KafkaError::Transaction(error) => error.string(),
        other => other.rdkafka_error_code().map_or_else(|| other.to_string(), |code| code.to_string()),
    }
}

/// Asks for a topic's metadata, and then takes in what the client has to report.
pub(super) fn metadata(consumer: &BaseConsumer<Reports>, topic: &str) -> KafkaResult<Metadata> {
    let metadata = consumer.fetch_metadata(Some(topic), ASKING);
    // A poll that has only logged gives nothing, though more may be waiting.
    while consumer.poll(Duration::ZERO).is_some() || consumer.context().has_logged.swap(false, Relaxed) {}
    metadata
}

pub(super) fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

/// What a client has reported. It is kept to explain a failure, since librdkafka retries and would log each attempt.
#[derive(Default)]
pub(super) struct Reports {
    trouble: Mutex<Option<(Code, String)>>,
    has_logged: AtomicBool,
    /// The first record that was not written: why not, and its topic.
    pub undelivered: Mutex<Option<(Code, String)>>,
    /// The least number among the records that were not written.
    pub first_undelivered: Mutex<Option<usize>>,
}

impl Reports {
    /// The latest trouble with a broker, or else what `error` says.
    pub fn explain(&self, error: &KafkaError) -> String {
        lock(&self.trouble).take().map_or_else(|| cause(error), |(_, reason)| reason)
    }

    pub fn is_login_refused(&self) -> bool {
        matches!(*lock(&self.trouble), Some((Code::Authentication | Code::SaslAuthenticationFailed, _)))
    }
}

impl ClientContext for Reports {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        self.has_logged.store(true, Relaxed);
        // Each client has all the user's options, and would warn of those that are for another kind.
        if facility != "CONFWARN" {
            tracing::info!("librdkafka: {facility} {message}");
        }
    }

    fn error(&self, error: KafkaError, reason: &str) {
        // These two only follow from others, or are no trouble.
        let code = error.rdkafka_error_code().filter(|code| !matches!(code, Code::AllBrokersDown | Code::PartitionEOF));
        // A refused login also breaks the connection, which would hide the cause.
        if let Some(code) = code.filter(|_| !self.is_login_refused()) {
            let told = reason.split(" (after ").next().unwrap_or_default();
            *lock(&self.trouble) = Some((code, told.to_owned()));
        }
    }
}

impl ConsumerContext for Reports {}

impl ProducerContext for Reports {
    /// The record's number.
    type DeliveryOpaque = usize;

    fn delivery(&self, result: &DeliveryResult<'_>, number: usize) {
        if let Err((error, record)) = result {
            let code = error.rdkafka_error_code().unwrap_or(Code::Fail);
            let mut least = lock(&self.first_undelivered);
            *least = Some(least.map_or(number, |least| least.min(number)));
            let mut first = lock(&self.undelivered);
            // A purge follows from another record's failure, and can be reported before it.
            if matches!(*first, None | Some((Code::PurgeQueue | Code::PurgeInflight, _))) {
                *first = Some((code, rdkafka::Message::topic(record).to_owned()));
            }
        }
    }
}
