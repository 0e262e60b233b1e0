//! Sends to a `vector` source. The driver keeps one request in flight, because Vector keeps no order between them.

use std::pin::pin;
use std::time::Duration;

use async_trait::async_trait;
use tonic::codegen::http::uri::PathAndQuery;
use tonic::{Code, Status};

use super::PUSH_EVENTS;
use crate::codec::vector;
use crate::error::Result;
use crate::event::Event;
use crate::host::net::client::{GrpcClient, NotGrpc};
use crate::host::net::peer::Client;
use crate::host::net::raw::Raw;
use crate::host::net::{PING, answer, root_cause};
use crate::runtime::{Delivery, Request, Sink};
use crate::time::RateLimit;

/// With acknowledgements on, an answer can take a second, so the size of a request sets the highest rate. It also
/// sets the memory that both ends need after an outage.
const CAPACITY: usize = 64 << 20;

const SLOW_ANSWER: Duration = Duration::from_secs(20);
/// What a gRPC receiver takes unless it is told otherwise.
const USUAL_LIMIT: usize = 4 << 20;

pub(super) struct VectorSink {
    settings: Client,
    connection: Option<GrpcClient>,
    slowness: RateLimit,
}

impl VectorSink {
    pub fn new(settings: &Client) -> Result<VectorSink> {
        settings.check().map(|()| VectorSink {
            settings: settings.clone(),
            connection: None,
            slowness: RateLimit::new(1, 10 * PING),
        })
    }

    /// Gives up on an answer only when the connection dies. Vector holds a request for as long as its own sinks are
    /// blocked, and to send it again meanwhile would repeat its events.
    async fn push(&mut self, connection: &mut GrpcClient, request: Vec<u8>) -> Result<(), Status> {
        connection.ready().await.map_err(|error| Status::from_error(error.into()))?;
        let mut answer =
            pin!(connection.unary(tonic::Request::new(request), PathAndQuery::from_static(PUSH_EVENTS), Raw));
        let mut waited = Duration::ZERO;
        loop {
            if let Ok(answer) = tokio::time::timeout(SLOW_ANSWER, &mut answer).await {
                return answer.map(drop);
            }
            waited += SLOW_ANSWER;
            self.slowness.warn(|| {
                format!(
                    "Vector at {} has not answered for {} s, and events wait; a sink of its is blocked, or batches for that \
                     long, which a disk buffer on that sink cures",
                    self.settings.address,
                    waited.as_secs()
                )
            });
        }
    }
}

#[async_trait]
impl Sink for VectorSink {
    fn capacity(&self) -> usize {
        CAPACITY
    }

    fn weigh(&mut self, event: Event<'_>) -> Result<usize, String> {
        vector::weigh(event).map_err(|flaw| flaw.to_string())
    }

    async fn deliver(&mut self, events: &Request<'_>) -> Delivery {
        // Connecting comes first, so that an outage costs no copies of the events.
        let mut connection = match self.connection.take() {
            Some(connection) => connection,
            None => match self.settings.grpc("a `vector` source").await {
                Ok(connection) => connection,
                Err(cause) => return Delivery::retry(cause),
            },
        };
        let mut request = Vec::with_capacity(events.events().map(|event| event.bytes.len() + 4).sum());
        events.events().for_each(|event| vector::append_to_request(event, &mut request));
        let size = request.len();
        match self.push(&mut connection, request).await {
            Ok(()) => {
                self.connection = Some(connection);
                Delivery::Confirmed
            }
            Err(status) => judge(&status, size),
        }
    }
}

/// Only a verdict on the events is final. A wrong address or a proxy's refusal can be put right, so the events wait.
fn judge(status: &Status, size: usize) -> Delivery {
    if let Some(denied) = NotGrpc::behind(status).map(answer::of_proxy).or(answer::denial(status, "a `vector` source"))
    {
        return denied;
    } else if let Some(cause) = std::error::Error::source(status) {
        return Delivery::retry(format!(
            "the connection failed: {}; if this lasts, check that Vector runs, and that both ends agree on TLS",
            root_cause(cause)
        ));
    }
    let answer = answer::describe(status);
    match status.code() {
        Code::DataLoss | Code::InvalidArgument => {
            Delivery::Rejected(format!("{answer}; Vector's log says which sink rejected them"))
        }
        Code::OutOfRange => Delivery::TooLarge(answer),
        // It also stands for a quota, which passes.
        Code::ResourceExhausted if size > USUAL_LIMIT || status.message().contains("larger than") => {
            Delivery::TooLarge(answer)
        }
        Code::Internal => Delivery::Unwritten(format!("{answer}; Vector's log says which sink failed")),
        Code::ResourceExhausted => Delivery::Throttled(answer, Duration::ZERO),
        _ => Delivery::retry(answer),
    }
}
