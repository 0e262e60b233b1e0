//! Sends to a `vector` source. The driver keeps one request in flight, because Vector keeps no order between them.

use std::pin::pin;
use std::time::Duration;

use async_trait::async_trait;
use tonic::client::Grpc;
use tonic::codegen::http::uri::PathAndQuery;
use tonic::transport::{Channel, Endpoint};
use tonic::{Code, Request, Status};

use super::codec::Raw;
use super::{PING, PUSH_EVENTS, root_cause, tls};
use crate::config::vector::SinkSettings;
use crate::error::{Error, Result};
use crate::event::{Event, excerpt, vector};
use crate::pipeline::{ConfirmingSink, Delivery};

/// With acknowledgements on, an answer can take a second, so the size of a request sets the highest rate. It also
/// sets the memory that both ends need after an outage.
const CAPACITY: usize = 64 << 20;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const SLOW_ANSWER: Duration = Duration::from_secs(60);

pub(crate) struct Sink {
    address: String,
    endpoint: Endpoint,
    connection: Option<Grpc<Channel>>,
}

impl Sink {
    pub fn new(settings: &SinkSettings) -> Result<Sink> {
        let address = settings.address.clone();
        let refused = |error: tonic::transport::Error| {
            Error::Failed(format!("cannot send to Vector at {address}: {}", root_cause(&error)))
        };
        let endpoint = match &settings.tls {
            None => Endpoint::from_shared(format!("http://{address}")).map_err(refused)?,
            Some(tls) => {
                let tls = tls::client(tls)?.timeout(CONNECT_TIMEOUT);
                Endpoint::from_shared(format!("https://{address}"))
                    .and_then(|endpoint| endpoint.tls_config(tls))
                    .map_err(refused)?
            }
        };
        let endpoint =
            endpoint.connect_timeout(CONNECT_TIMEOUT).http2_keep_alive_interval(PING).keep_alive_timeout(PING);
        Ok(Sink { address, endpoint, connection: None })
    }

    /// Gives up on an answer only when the connection dies. Vector holds a request for as long as its own sinks are
    /// blocked, and to send it again meanwhile would repeat its events.
    async fn push(&self, connection: &mut Grpc<Channel>, request: Vec<u8>) -> Result<(), Status> {
        connection.ready().await.map_err(|error| Status::from_error(error.into()))?;
        let mut answer = pin!(connection.unary(Request::new(request), PathAndQuery::from_static(PUSH_EVENTS), Raw));
        let mut minutes = 0;
        loop {
            if let Ok(answer) = tokio::time::timeout(SLOW_ANSWER, &mut answer).await {
                return answer.map(drop);
            }
            minutes += 1;
            tracing::warn!(
                "Vector at {} has not answered for {minutes} min, and events wait; see whether its sinks are blocked",
                self.address
            );
        }
    }
}

#[async_trait]
impl ConfirmingSink for Sink {
    fn capacity(&self) -> usize {
        CAPACITY
    }

    fn weigh(&mut self, event: Event<'_>) -> Result<usize, String> {
        vector::weigh(event).map_err(|flaw| flaw.to_string())
    }

    async fn deliver(&mut self, events: &[Event<'_>]) -> Delivery {
        // Connecting comes first, so that an outage costs no copies of the events.
        let mut connection = match self.connection.take() {
            Some(connection) => connection,
            None => match self.endpoint.connect().await {
                Ok(channel) => Grpc::new(channel),
                Err(error) => {
                    let advice = "check that a `vector` source listens there, and that both ends use TLS or neither";
                    return Delivery::Retry(format!("cannot connect: {}; {advice}", root_cause(&error)));
                }
            },
        };
        let mut request = Vec::with_capacity(events.iter().map(|event| event.bytes.len() + 4).sum());
        events.iter().for_each(|event| vector::append_to_request(*event, &mut request));
        match self.push(&mut connection, request).await {
            Ok(()) => {
                self.connection = Some(connection);
                Delivery::Confirmed
            }
            Err(status) => judge(&status),
        }
    }
}

/// Only a verdict on the events is final. A wrong address or a proxy's refusal can be put right, so the events wait.
fn judge(status: &Status) -> Delivery {
    if let Some(cause) = std::error::Error::source(status) {
        return Delivery::Retry(format!(
            "the connection failed: {}; if this lasts, check the TLS settings of both ends",
            root_cause(cause)
        ));
    }
    let answer = format!("it answered {:?} ({:?})", status.code(), excerpt(status.message().as_bytes()));
    match status.code() {
        Code::DataLoss | Code::InvalidArgument => {
            Delivery::Rejected(format!("{answer}; Vector's log says which sink rejected them"))
        }
        Code::OutOfRange => Delivery::TooLarge(answer),
        Code::Unimplemented | Code::NotFound => {
            Delivery::Retry(format!("{answer}; check that the address is that of a `vector` source"))
        }
        _ => Delivery::Retry(answer),
    }
}
