//! A cluster to test on: librdkafka's mock, or the real one at `KAFKA_BOOTSTRAP`.

use std::sync::Mutex;
use std::sync::mpsc::{Sender, channel};
use std::time::Duration;

use rdkafka::admin::{
    AdminClient, AdminOptions, AlterConfig, NewPartitions, NewTopic, ResourceSpecifier, TopicReplication,
};
use rdkafka::client::DefaultClientContext;
use rdkafka::config::FromClientConfig;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::message::{BorrowedMessage, OwnedMessage};
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{BaseProducer, BaseRecord, DefaultProducerContext, Producer};
use rdkafka::{ClientConfig, Offset, TopicPartitionList};

const WAIT: Duration = Duration::from_secs(120);

type Mock = MockCluster<'static, DefaultProducerContext>;
type Order = Box<dyn FnOnce(&Mock) + Send>;

pub struct Cluster {
    pub servers: String,
    /// It begins the name of each topic and group, so that tests can share a real cluster.
    prefix: String,
    /// A mock cannot leave its thread.
    mock: Option<Sender<Order>>,
    producer: BaseProducer,
    created: Mutex<Vec<String>>,
}

fn block_on<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(work)
}

pub fn client<T: FromClientConfig>(servers: &str, settings: &[(&str, &str)]) -> T {
    let mut config = ClientConfig::new();
    for (name, value) in [("bootstrap.servers", servers), ("reconnect.backoff.max.ms", "1000")].iter().chain(settings) {
        config.set(*name, *value);
    }
    config.create().unwrap()
}

impl Cluster {
    pub fn mock() -> Cluster {
        let ((orders, received), (tell, told)) = (channel::<Order>(), channel());
        std::thread::spawn(move || {
            let mock = MockCluster::new(1).unwrap();
            tell.send(mock.bootstrap_servers()).unwrap();
            received.into_iter().for_each(|order| order(&mock));
        });
        Cluster::at(told.recv().unwrap(), Some(orders))
    }

    pub fn real() -> Cluster {
        Cluster::at(std::env::var("KAFKA_BOOTSTRAP").expect("set KAFKA_BOOTSTRAP to a broker's HOST:PORT"), None)
    }

    fn at(servers: String, mock: Option<Sender<Order>>) -> Cluster {
        let settings = [
            ("enable.idempotence", "true"),
            ("delivery.report.only.error", "true"),
            ("partitioner", "murmur2"),
            ("batch.size", if mock.is_some() { "30000" } else { "1000000" }),
        ];
        let producer = client(&servers, &settings);
        Cluster { prefix: format!("t{:x}", fastrand::u64(..)), producer, servers, mock, created: Mutex::default() }
    }

    pub fn with_prefix(mut self, prefix: &str) -> Cluster {
        prefix.clone_into(&mut self.prefix);
        self
    }

    pub fn is_mock(&self) -> bool {
        self.mock.is_some()
    }

    pub fn with_mock(&self, order: impl FnOnce(&Mock) + Send + 'static) {
        let (tell, told) = channel();
        let order = move |mock: &Mock| {
            order(mock);
            tell.send(()).unwrap();
        };
        self.mock.as_ref().unwrap().send(Box::new(order)).unwrap();
        told.recv().unwrap();
    }

    pub fn name(&self, short: &str) -> String {
        format!("{}-{short}", self.prefix)
    }

    fn admin(&self) -> AdminClient<DefaultClientContext> {
        client(&self.servers, &[])
    }

    pub fn create(&self, topic: &str, partitions: i32, settings: &[(&str, &str)]) {
        let name = self.name(topic);
        if self.is_mock() {
            return self.with_mock(move |mock| mock.create_topic(&name, partitions, 1).unwrap());
        }
        // The records' times are old.
        let brokers = self.producer.client().fetch_metadata(None, WAIT).unwrap().brokers().len().min(3);
        let new = NewTopic::new(&name, partitions, TopicReplication::Fixed(brokers as i32)).set("retention.ms", "-1");
        let new = settings.iter().fold(new, |new, (name, value)| new.set(name, value));
        block_on(self.admin().create_topics([&new], &AdminOptions::new())).unwrap().remove(0).unwrap();
        // A client that has once been told that the topic is unknown may not ask again.
        while client::<BaseConsumer>(&self.servers, &[]).fetch_watermarks(&name, partitions - 1, WAIT).is_err() {
            std::thread::sleep(Duration::from_millis(50));
        }
        self.adopt(topic);
    }

    pub fn setting(&self, topic: &str, name: &str) -> String {
        let (topic, options) = (self.name(topic), AdminOptions::new());
        let described = block_on(self.admin().describe_configs([&ResourceSpecifier::Topic(&topic)], &options));
        described.unwrap().remove(0).unwrap().get(name).unwrap().value.clone().unwrap()
    }

    /// Replaces all of a topic's own settings.
    pub fn set(&self, topic: &str, name: &str, value: &str) {
        let topic = self.name(topic);
        let change = AlterConfig::new(ResourceSpecifier::Topic(&topic)).set("retention.ms", "-1").set(name, value);
        block_on(self.admin().alter_configs([&change], &AdminOptions::new())).unwrap().remove(0).unwrap();
    }

    /// Has a topic deleted at the end.
    pub fn adopt(&self, topic: &str) {
        self.created.lock().unwrap().push(self.name(topic));
    }

    pub fn delete(&self, topic: &str) {
        block_on(self.admin().delete_topics(&[&self.name(topic)], &AdminOptions::new())).unwrap();
    }

    pub fn widen(&self, topic: &str, partitions: usize) {
        let name = self.name(topic);
        let new = NewPartitions::new(&name, partitions);
        block_on(self.admin().create_partitions([&new], &AdminOptions::new())).unwrap().remove(0).unwrap();
    }

    /// Once it says so, this cluster's producer knows the partition too.
    pub fn has_partition(&self, topic: &str, partition: usize) -> bool {
        let metadata = self.producer.client().fetch_metadata(Some(&self.name(topic)), WAIT).unwrap();
        metadata.topics()[0].partitions().len() > partition
    }

    /// As retention does.
    pub fn delete_before(&self, topic: &str, partition: i32, offset: i64) {
        let offsets = self.list(topic, [partition], Offset::Offset(offset));
        block_on(self.admin().delete_records(&offsets, &AdminOptions::new())).unwrap();
    }

    fn list(&self, topic: &str, partitions: impl IntoIterator<Item = i32>, offset: Offset) -> TopicPartitionList {
        let mut list = TopicPartitionList::new();
        for partition in partitions {
            list.add_partition_offset(&self.name(topic), partition, offset).unwrap();
        }
        list
    }

    /// The options that name a topic.
    pub fn options(&self, topic: &str) -> String {
        format!("type = 'kafka'\nbootstrap_servers = '{}'\ntopic = '{}'\n", self.servers, self.name(topic))
    }

    /// The record names its topic in full.
    pub fn send(&self, mut record: BaseRecord<'_, [u8], [u8]>) {
        while let Err((error, unsent)) = self.producer.send(record) {
            assert_eq!(error, KafkaError::MessageProduction(rdkafka::error::RDKafkaErrorCode::QueueFull));
            std::thread::sleep(Duration::from_millis(2));
            record = unsent;
        }
    }

    pub fn flush(&self) {
        self.producer.flush(WAIT).unwrap();
    }

    pub fn produce(&self, topic: &str, partition: i32, values: impl IntoIterator<Item = impl ToString>) {
        let name = self.name(topic);
        for value in values {
            self.send(BaseRecord::to(&name).partition(partition).payload(value.to_string().as_bytes()));
        }
        self.flush();
    }

    pub fn offsets(&self, topic: &str, partition: i32) -> (i64, i64) {
        self.producer.client().fetch_watermarks(&self.name(topic), partition, WAIT).unwrap()
    }

    /// The sum of the offsets that the group has committed.
    pub fn progress(&self, topic: &str, partitions: i32) -> i64 {
        let consumer: BaseConsumer = client(&self.servers, &[("group.id", &self.name("group"))]);
        // A new cluster has no coordinator at first.
        let Ok(committed) = consumer.committed_offsets(self.list(topic, 0..partitions, Offset::Invalid), WAIT) else {
            return 0;
        };
        committed.elements().iter().filter_map(|element| element.offset().to_raw()).filter(|offset| *offset > 0).sum()
    }

    /// A `read_committed` reader from the start.
    pub fn reader(&self, topic: &str, partitions: impl IntoIterator<Item = i32>) -> Reader {
        let settings = [
            ("group.id", "reader"),
            ("enable.auto.commit", "false"),
            ("fetch.wait.max.ms", "50"),
            ("fetch.queue.backoff.ms", "5"),
        ];
        let consumer: BaseConsumer = client(&self.servers, &settings);
        consumer.assign(&self.list(topic, partitions, Offset::Beginning)).unwrap();
        Reader(consumer)
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        let created = self.created.lock().unwrap();
        if !created.is_empty() {
            let names: Vec<&str> = created.iter().map(String::as_str).collect();
            block_on(self.admin().delete_topics(&names, &AdminOptions::new())).ok();
        }
    }
}

pub struct Reader(BaseConsumer);

impl Reader {
    /// `None` once nothing has come for this long.
    pub fn next(&self, quiet: Duration) -> Option<BorrowedMessage<'_>> {
        std::iter::from_fn(|| self.0.poll(quiet)).find_map(Result::ok)
    }

    #[track_caller]
    pub fn take(&self, count: usize) -> Vec<OwnedMessage> {
        (0..count).map(|at| self.next(WAIT).unwrap_or_else(|| panic!("only {at} of {count} came")).detach()).collect()
    }

    #[track_caller]
    pub fn assert_ended(&self) {
        assert!(self.next(Duration::from_secs(1)).is_none(), "there are more records");
    }
}
