//! Receives from `vector` sinks, and answers each request as soon as the journal has it.

use std::sync::Arc;

use async_trait::async_trait;
use tonic::Status;
use tonic::body::Body;
use tonic::codegen::http;

use super::{HEALTH_CHECK, PUSH_EVENTS};
use crate::codec::vector::{self, MAX_EVENTS, MAX_REQUEST};
use crate::error::Result;
use crate::host::net::message::{self, Flaw};
use crate::host::net::server::{Listener, Reception, answer_probe, note_request};
use crate::runtime::{Intake, Retry, Source, Stop};

pub(super) struct VectorSource(pub Listener);

#[async_trait]
impl Source for VectorSource {
    async fn run(self: Box<Self>, mut intakes: Vec<Intake>, stop: Stop) -> Result<()> {
        let intake = intakes.remove(0);
        let receiver = Arc::new(Receiver { reception: Reception::new(intake.flow.clone()), intake });
        tracing::info!("listening for Vector on {}", self.0.address);
        self.0
            .serve(&Arc::clone(&receiver).reception, &stop, move |request| Arc::clone(&receiver).answer(request))
            .await
    }
}

struct Receiver {
    intake: Intake,
    reception: Arc<Reception>,
}

impl Receiver {
    async fn answer(self: Arc<Self>, request: http::Request<Body>) -> http::Response<Body> {
        match request.uri().path() {
            // "Serving" is 0, which protobuf leaves out.
            HEALTH_CHECK => answer_probe(request, &[]).await,
            PUSH_EVENTS => self.push(request).await.map_or_else(Status::into_http, |()| message::answer(&[])),
            _ => Status::unimplemented("this is a `vector` source, with the methods PushEvents and HealthCheck")
                .into_http(),
        }
    }

    async fn push(&self, request: http::Request<Body>) -> Result<(), Status> {
        let later = |retry: Retry| Status::unavailable(retry.to_string());
        let connection = note_request(&request);
        self.intake.ready().map_err(later)?;
        let read = async {
            let message = message::read(request, true, MAX_REQUEST, &self.reception.budget).await?;
            let (mut batch, share) = message::decode(message, |bytes| {
                let batch = vector::read_request(bytes)
                    .ok_or_else(|| Flaw::Damaged("it is not a list of events".to_owned()))?;
                if batch.len() > MAX_EVENTS { Err(Flaw::TooLarge) } else { Ok(batch) }
            })
            .await??;
            vector::set_connection(&mut batch, &connection.peer);
            Ok((batch, share))
        };
        let (batch, _share) = read.await.map_err(|flaw| self.refuse(flaw))?;
        if batch.is_empty() { Ok(()) } else { self.intake.submit(batch, connection).await.map_err(later) }
    }

    /// Every flaw gets a status on which Vector sends the events again.
    fn refuse(&self, flaw: Flaw) -> Status {
        let status = match flaw {
            Flaw::Cut(cause) | Flaw::Damaged(cause) => Status::aborted(format!(
                "it was cut short or damaged ({cause}); if this lasts, check the network and any proxy"
            )),
            Flaw::TooLarge => Status::resource_exhausted(
                "it is larger than 100 MiB, or has over 2,000,000 events; lower batch.max_bytes or batch.max_events in the `vector` sink",
            ),
            Flaw::Busy => Status::unavailable(
                "200 MiB of requests are being read already; if this lasts, lower batch.max_bytes or request.concurrency in the senders",
            ),
            Flaw::Coding(name) => {
                Status::failed_precondition(format!("it is compressed with {name:?}; use gzip, zstd or none"))
            }
        };
        self.reception.complain(
            status.code(),
            format_args!("a request was not taken, and its sender keeps the events: {}", status.message()),
        );
        status
    }
}
