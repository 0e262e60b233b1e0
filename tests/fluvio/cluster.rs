//! A real cluster on loopback: one controller and one broker, from the `fluvio-run` at `FLUVIO_RUN_BIN`.

use std::fs::File;
use std::net::TcpListener;
use std::ops::Range;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use fluvio::consumer::{ConsumerConfigExt, ConsumerConfigExtBuilder, Record, RetryMode};
use fluvio::dataplane::api::RequestMessage;
use fluvio::dataplane::record::ReplicaKey;
use fluvio::metadata::customspu::CustomSpuSpec;
use fluvio::metadata::topic::{TopicSpec, TopicStorageConfig};
use fluvio::{Fluvio, FluvioClusterConfig, Offset, RecordKey, TopicProducerConfigBuilder};
use fluvio_socket::FluvioSocket;
use fluvio_spu_schema::server::fetch_offset::FetchOffsetsRequest;
use futures_util::TryStreamExt;
use tempfile::TempDir;

const HOST: &str = "127.0.0.1";
const BROKER_ID: i32 = 5001;
pub const WAIT_LIMIT: Duration = Duration::from_secs(300);

/// A process that gets SIGKILL when this is dropped.
pub struct Running(pub Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub struct Cluster {
    processes: Vec<Running>,
    /// Public and private: of the controller, of the broker, and of a follower if there is one.
    ports: [u16; 6],
    dir: TempDir,
}

/// Polls until there is a value.
pub async fn eventually<T>(what: &str, mut attempt: impl AsyncFnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = attempt().await {
            return value;
        }
        assert!(start.elapsed() < WAIT_LIMIT, "gave up waiting for {what}");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

pub fn free_ports<const N: usize>() -> [u16; N] {
    [(); N].map(|()| TcpListener::bind((HOST, 0)).unwrap()).each_ref().map(|taken| taken.local_addr().unwrap().port())
}

pub fn topic(partitions: u32) -> TopicSpec {
    TopicSpec::new_computed(partitions, 1, None)
}

pub fn topic_with_segments(segment_size: u32, max_partition_size: Option<u64>) -> TopicSpec {
    let mut spec = topic(1);
    spec.set_storage(TopicStorageConfig { segment_size: Some(segment_size), max_partition_size });
    spec
}

/// One partition from its start, with errors shown.
pub fn consumer(topic: &str, partition: u32) -> ConsumerConfigExtBuilder {
    let mut config = ConsumerConfigExt::builder();
    config.topic(topic).partition(partition).offset_start(Offset::beginning()).retry_mode(RetryMode::Disabled);
    config
}

impl Cluster {
    pub async fn start() -> Cluster {
        let mut cluster = Cluster { processes: Vec::new(), ports: free_ports(), dir: TempDir::new().unwrap() };
        cluster.start_controller().await;
        cluster.register_broker(0).await;
        cluster.start_broker(0);
        cluster
    }

    async fn register_broker(&self, index: usize) {
        // The client does not export the types of the endpoints.
        let mut broker = CustomSpuSpec { id: BROKER_ID + index as i32, ..Default::default() };
        broker.public_endpoint.port = self.ports[2 + 2 * index];
        broker.public_endpoint.ingress.push_mut(Default::default()).hostname = Some(HOST.to_owned());
        broker.private_endpoint.port = self.ports[3 + 2 * index];
        broker.private_endpoint.host = HOST.to_owned();
        self.client().await.admin().await.create(format!("broker-{index}"), false, broker).await.unwrap();
    }

    /// Creates a topic of one partition, with a follower that runs only from [`Cluster::start_follower`] on.
    pub async fn create_replicated(&self, name: &str) {
        self.register_broker(1).await;
        self.create(name, TopicSpec::new_assigned(vec![(0, vec![BROKER_ID, BROKER_ID + 1])])).await;
    }

    pub fn start_follower(&mut self) {
        self.start_broker(1);
    }

    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    pub fn endpoint(&self) -> String {
        self.address(0)
    }

    pub fn kill(&mut self) {
        self.processes.clear();
    }

    pub async fn revive(&mut self) {
        self.start_controller().await;
        self.start_broker(0);
    }

    pub async fn client(&self) -> Fluvio {
        let config = FluvioClusterConfig::new(self.endpoint());
        eventually("the controller", async || Fluvio::connect_with_config(&config).await.ok()).await
    }

    pub async fn create(&self, name: &str, spec: TopicSpec) {
        let (client, partitions) = (self.client().await, spec.partitions());
        client.admin().await.create(name.to_owned(), false, spec).await.unwrap();
        for partition in 0..partitions {
            self.offsets(name, partition).await;
        }
    }

    /// What the broker holds of a partition, once it serves it.
    pub async fn offsets(&self, topic: &str, partition: u32) -> Range<i64> {
        eventually("the broker", async || self.offsets_now(topic, partition).await).await
    }

    pub async fn offsets_now(&self, topic: &str, partition: u32) -> Option<Range<i64>> {
        let request = RequestMessage::new_request(FetchOffsetsRequest::new(topic.to_owned(), partition));
        let answer = FluvioSocket::connect(&self.address(2)).await.ok()?.send(&request).await.ok()?;
        let found = answer.response.find_partition(&ReplicaKey::new(topic, partition))?;
        found.error_code.is_ok().then_some(found.start_offset..found.last_stable_offset)
    }

    /// The records that have ever been written to a topic's first `partitions`.
    pub async fn count(&self, topic: &str, partitions: u32) -> usize {
        let mut count = 0;
        for partition in 0..partitions {
            count += self.offsets(topic, partition).await.end as usize;
        }
        count
    }

    /// Appends the values with Fluvio's producer, two in three with a key.
    pub async fn produce(&self, topic: &str, partition: u32, values: &[impl AsRef<str>]) {
        let end = self.offsets(topic, partition).await.end + values.len() as i64;
        let mut config = TopicProducerConfigBuilder::default();
        config.set_specific_partitioner(partition).max_request_size(8 << 20);
        let client = self.client().await;
        let producer = client.topic_producer_with_config(topic, config.build().unwrap()).await.unwrap();
        for (index, value) in values.iter().enumerate() {
            let key = if index % 3 == 0 { RecordKey::NULL } else { format!("key {index}").into() };
            producer.send(key, value.as_ref()).await.unwrap();
        }
        producer.flush().await.unwrap();
        assert_eq!(self.offsets(topic, partition).await.end, end, "the broker did not take every record");
    }

    /// A whole partition, through Fluvio's consumer.
    pub async fn consume(&self, topic: &str, partition: u32) -> Vec<Record> {
        // The consumer skips records unless a fetch holds a whole segment.
        let config = consumer(topic, partition).max_bytes(1 << 30).disable_continuous(true).build().unwrap();
        let client = self.client().await;
        let records: Vec<Record> = client.consumer_with_config(config).await.unwrap().try_collect().await.unwrap();
        assert!(records.iter().map(Record::offset).eq(self.offsets(topic, partition).await));
        records
    }

    fn address(&self, port: usize) -> String {
        format!("{HOST}:{}", self.ports[port])
    }

    async fn start_controller(&mut self) {
        let (public, private) = (self.address(0), self.address(1));
        self.spawn("sc", &["--local", "metadata", "--bind-public", &public, "--bind-private", &private]);
        self.client().await;
    }

    fn start_broker(&mut self, index: usize) {
        let (id, controller, public, private) = (
            (BROKER_ID + index as i32).to_string(),
            self.address(1),
            self.address(2 + 2 * index),
            self.address(3 + 2 * index),
        );
        self.spawn(
            "spu",
            &["-i", &id, "-p", &public, "-v", &private, "--sc-addr", &controller, "--log-base-dir", "logs"],
        );
    }

    fn spawn(&mut self, role: &str, arguments: &[&str]) {
        let binary = std::env::var_os("FLUVIO_RUN_BIN").expect("set FLUVIO_RUN_BIN to Fluvio's fluvio-run");
        let log = File::options().create(true).append(true).open(self.dir().join(format!("{role}.log"))).unwrap();
        let mut command = Command::new(std::path::absolute(binary).unwrap());
        command.arg(role).args(arguments).current_dir(self.dir()).env("HOME", self.dir());
        command.env("FLUVIO_METRIC_SPU", self.dir().join("metrics.sock"));
        command.stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log);
        self.processes.push(Running(command.spawn().unwrap()));
    }
}
