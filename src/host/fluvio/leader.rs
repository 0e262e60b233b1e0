//! Requests to the broker that leads one partition. An error is its cause in words, and ends the connection's use.

use std::ops::Range;
use std::time::Duration;

use fluvio::dataplane::api::{Request, RequestMessage};
use fluvio::dataplane::link::ErrorCode;
use fluvio::dataplane::record::{Batch, RawRecords, RecordSet, ReplicaKey};
use fluvio::metadata::partition::PartitionSpec;
use fluvio_socket::{FluvioSocket, SocketError, Versions};
use fluvio_spu_schema::Isolation;
use fluvio_spu_schema::fetch::{FetchPartition, FetchRequest, FetchablePartitionResponse, FetchableTopic};
use fluvio_spu_schema::produce::{DefaultPartitionRequest, DefaultProduceRequest, DefaultTopicRequest};
use fluvio_spu_schema::server::fetch_offset::FetchOffsetsRequest;

use super::cluster;
use super::options::Topic;

/// A batch as the broker stores it.
pub(super) type Stored = Batch<RawRecords>;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);
const TIME_FOR_REPLICAS: Duration = Duration::from_secs(30);

pub(super) struct Leader {
    pub spec: PartitionSpec,
    replica: ReplicaKey,
    address: String,
    socket: FluvioSocket,
    versions: Versions,
}

impl Leader {
    pub async fn connect(topic: &Topic, partition: u32) -> Result<Leader, String> {
        let route = cluster::route(topic, partition).await.map_err(|error| error.to_string())?;
        let address = route.broker.addr().to_owned();
        let (socket, _, versions) = patiently(&address, route.broker.connect()).await?.split();
        Ok(Leader {
            spec: route.partition,
            replica: ReplicaKey::new(&topic.name, partition),
            address,
            socket,
            versions,
        })
    }

    /// The offsets that are committed and not yet removed.
    pub async fn offsets(&mut self) -> Result<Range<i64>, String> {
        let response = self.send(FetchOffsetsRequest::new(self.replica.topic.clone(), self.replica.partition)).await?;
        let found = response.find_partition(&self.replica).ok_or_else(|| self.refused(&ErrorCode::TopicNotFound))?;
        match found.error_code {
            ErrorCode::None => Ok(found.start_offset..found.last_stable_offset),
            code => Err(self.refused(&code)),
        }
    }

    /// Batches from the one that holds `offset`. The broker cuts the last one off at `max_bytes`.
    pub async fn fetch(
        &mut self,
        offset: i64,
        max_bytes: i32,
        isolation_level: Isolation,
    ) -> Result<FetchablePartitionResponse<RecordSet<RawRecords>>, String> {
        let partition_index = self.replica.partition;
        let partition = FetchPartition { partition_index, fetch_offset: offset, max_bytes, ..Default::default() };
        let topics = vec![FetchableTopic { name: self.replica.topic.clone(), fetch_partitions: vec![partition] }];
        let request =
            FetchRequest::<RecordSet<RawRecords>> { max_bytes, isolation_level, topics, ..Default::default() };
        let found = self.send(request).await?.find_partition(&self.replica.topic, partition_index);
        found.ok_or_else(|| self.refused(&ErrorCode::TopicNotFound))
    }

    /// Appends the batches, and waits a while for them to be committed. If one is too large, none is written.
    /// Also gives the offset of the first record.
    pub async fn produce(&mut self, batches: Vec<Stored>) -> Result<(ErrorCode, i64), String> {
        let partition =
            DefaultPartitionRequest { partition_index: self.replica.partition, records: RecordSet { batches } };
        let topic =
            DefaultTopicRequest { name: self.replica.topic.clone(), partitions: vec![partition], ..Default::default() };
        let request = DefaultProduceRequest {
            isolation: Isolation::ReadCommitted,
            timeout: TIME_FOR_REPLICAS,
            topics: vec![topic],
            ..Default::default()
        };
        let response = self.send(request).await?;
        let found = response.find_partition_response(&self.replica.topic, self.replica.partition);
        Ok(found.map_or((ErrorCode::TopicNotFound, 0), |found| (found.error_code.clone(), found.base_offset)))
    }

    pub fn refused(&self, code: &ErrorCode) -> String {
        format!("the broker at {} answered: {code}", self.address)
    }

    async fn send<R: Request>(&mut self, request: R) -> Result<R::Response, String> {
        let Some(version) = self.versions.lookup_version::<R>() else {
            return Err(format!("the broker at {} speaks another protocol; use Fluvio 0.18", self.address));
        };
        let mut message = RequestMessage::new_request(request);
        message.header.set_api_version(version).set_client_id("streamsort");
        Ok(patiently(&self.address, self.socket.send(&message)).await?.response)
    }
}

async fn patiently<T>(address: &str, exchange: impl Future<Output = Result<T, SocketError>>) -> Result<T, String> {
    let cause = match tokio::time::timeout(REQUEST_TIMEOUT, exchange).await {
        Ok(Ok(answer)) => return Ok(answer),
        Ok(Err(SocketError::Io { source, .. })) => source.to_string(),
        Ok(Err(_)) => "the connection was closed".to_owned(),
        Err(_) => "no answer".to_owned(),
    };
    Err(format!("cannot reach the broker at {address}: {cause}"))
}
