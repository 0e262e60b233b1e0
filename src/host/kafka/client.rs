//! How librdkafka's clients are set up, and what they report beside their answers.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rdkafka::config::{FromClientConfigAndContext, RDKafkaLogLevel};
use rdkafka::consumer::{BaseConsumer, Consumer as _, ConsumerContext};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::message::DeliveryResult;
use rdkafka::producer::ProducerContext;
use rdkafka::{ClientConfig, ClientContext, Message};

use super::brokers::Brokers;
use super::reader::MILLISECOND;
use crate::error::{Error, Result};
use crate::options::Parsed;
use crate::time::Nanos;

/// How long a broker may take over one thing, before all is tried anew.
pub(super) const BROKER_TIMEOUT: Duration = Duration::from_secs(30);

/// How long a question that can be asked again is waited for.
pub(super) const QUERY_TIMEOUT: Duration = Duration::from_secs(3);

const COMMON: &[(&str, &str)] = &[
    ("client.id", "streamsort"),
    ("allow.auto.create.topics", "false"),
    ("socket.keepalive.enable", "true"),
    ("socket.nagle.disable", "true"),
    ("reconnect.backoff.max.ms", "1000"),
    // It keeps histograms for each broker, and a worker has a client for each partition.
    ("enable.metrics.push", "false"),
];

/// A client of a cluster. The user's options win over `settings`.
pub(super) fn create<C: ClientContext, T: FromClientConfigAndContext<C>>(
    brokers: &Brokers,
    settings: &[(&str, &str)],
    context: C,
) -> Result<T> {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", &brokers.servers);
    let own = brokers.client_options.iter().map(|(name, value)| (&name[..], &value[..]));
    for (name, value) in COMMON.iter().chain(settings).copied().chain(own) {
        config.set(name, value);
    }
    // The OpenSSL that is built in does not know where the system keeps its authorities.
    if brokers.client_options.keys().all(|name| !name.starts_with("ssl.ca.")) {
        config.set("ssl.ca.location", "probe");
    }
    let is_debugging = brokers.client_options.contains_key("debug");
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

/// Takes in what a client that is not read from has to report.
pub(super) fn take_reports(consumer: &BaseConsumer<Reports>) {
    // A poll that has only logged gives nothing, though more may be waiting.
    while consumer.poll(Duration::ZERO).is_some() || consumer.context().has_logged.swap(false, Relaxed) {}
}

/// Runs `work` for a caller that blocks. Its thread may be running a future already, so another does it.
pub(super) fn block_on<T: Send>(work: impl Future<Output = T> + Send) -> T {
    let runtime = tokio::runtime::Handle::current();
    let done = std::thread::scope(|scope| scope.spawn(|| runtime.block_on(work)).join());
    done.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// A record that was not written.
#[derive(Clone)]
pub(super) struct Undelivered {
    /// What its sender knows it by.
    pub tag: usize,
    pub code: Code,
    pub topic: String,
    /// The bytes of its key and its value.
    pub size: usize,
    pub has_key: bool,
    pub time: Option<Nanos>,
}

pub(super) fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

/// What a client has reported. It is kept to explain a failure, since librdkafka retries and would log each attempt.
#[derive(Default)]
pub(super) struct Reports {
    trouble: Mutex<Option<(Code, String)>>,
    has_logged: AtomicBool,
    pub undelivered: Mutex<Vec<Undelivered>>,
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
    type DeliveryOpaque = usize;

    fn delivery(&self, result: &DeliveryResult<'_>, tag: usize) {
        if let Err((error, record)) = result {
            lock(&self.undelivered).push(Undelivered {
                tag,
                code: error.rdkafka_error_code().unwrap_or(Code::Fail),
                topic: record.topic().to_owned(),
                size: record.key_len() + record.payload_len(),
                has_key: record.key().is_some(),
                time: record.timestamp().to_millis().map(|time| Nanos::from(time) * MILLISECOND),
            });
        }
    }
}
