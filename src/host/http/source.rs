//! Receives requests, and answers each as soon as the journal has it.
//!
//! Most senders drop a request on a 4xx, so whatever may pass is answered with 503, and no event fails its request.

use std::sync::Arc;

use async_trait::async_trait;
use encoding_rs::{Encoding, UTF_8};
use hyper::{Method, Request, Response, StatusCode};
use tonic::Code;
use tonic::body::Body;

use crate::codec::json;
use crate::codec::text::single;
use crate::error::Result;
use crate::event::{Batch, Context, Contexts, JSON};
use crate::host::net::message::{self, Flaw};
use crate::host::net::server::{Listener, Reception, note_request};
use crate::runtime::{Intake, Source, Stop};

/// Unpacked.
const MAX_REQUEST: usize = 64 << 20;
const MAX_EVENTS: usize = 2_000_000;
/// A transform may copy `%path` for each event.
const MAX_PATH: usize = 1024;

pub(super) struct HttpSource {
    pub listener: Listener,
    /// `None` if bodies are JSON. It is empty for text that has no pattern.
    pub pattern: Option<String>,
}

#[async_trait]
impl Source for HttpSource {
    async fn run(self: Box<Self>, mut intakes: Vec<Intake>, stop: Stop) -> Result<()> {
        let Some(intake) = intakes.pop() else { return Ok(()) };
        let reception = Reception::new(intake.flow.clone());
        let receiver = Arc::new(Receiver { reception: reception.clone(), intake, pattern: self.pattern });
        tracing::info!("listening for HTTP on {}", self.listener.address);
        self.listener.serve(&reception, &stop, move |request| receiver.clone().answer(request)).await
    }
}

struct Receiver {
    intake: Intake,
    pattern: Option<String>,
    reception: Arc<Reception>,
}

/// An answer that is no success.
type Refusal = (StatusCode, String);

fn later(cause: impl ToString) -> Refusal {
    (StatusCode::SERVICE_UNAVAILABLE, cause.to_string())
}

impl Receiver {
    async fn answer(self: Arc<Self>, request: Request<Body>) -> Response<Body> {
        match self.take(request).await {
            Ok(()) => Response::default(),
            Err((status, cause)) => message::refusal(status, &cause),
        }
    }

    async fn take(self: Arc<Self>, request: Request<Body>) -> Result<(), Refusal> {
        let connection = note_request(&request);
        if let Err(refusal) = self.check_head(&request) {
            message::discard(request.into_body());
            return Err(refusal);
        }
        let (own, peer, path) = (self.clone(), connection.peer.clone(), request.uri().path().to_owned());
        let read = async {
            let message = message::read(request, false, MAX_REQUEST, &self.reception.budget).await?;
            message::decode(message, move |body| own.cut(body, (&peer, &path))).await?
        };
        let (batch, _share) = read.await.map_err(|flaw| self.refuse(flaw, &connection.peer))?;
        if batch.is_empty() { Ok(()) } else { self.intake.submit(batch, connection).await.map_err(later) }
    }

    fn check_head(&self, request: &Request<Body>) -> Result<(), Refusal> {
        if request.method() != Method::POST {
            Err((StatusCode::METHOD_NOT_ALLOWED, "this is streamsort, which takes events by POST".to_owned()))
        } else if request.uri().path().len() > MAX_PATH {
            let cause = "its path is longer than 1,024 bytes; shorten it";
            self.reception.complain(Code::OutOfRange, format_args!("a request was not taken: {cause}"));
            Err((StatusCode::URI_TOO_LONG, cause.to_owned()))
        } else {
            self.intake.ready().map_err(later)
        }
    }

    /// `place` is the sender's address, and the path.
    fn cut(&self, body: Vec<u8>, place: (&str, &str)) -> Result<Batch, Flaw> {
        let mut body = match Encoding::for_bom(&body) {
            Some((encoding, _)) if encoding != UTF_8 => encoding.decode(&body).0.into_owned().into_bytes(),
            _ => body,
        };
        let encoding = self.pattern.as_ref().map_or((JSON, &[][..]), |pattern| (single::NUMBER, pattern.as_bytes()));
        let context =
            Context::in_request(place, encoding, single::load).map_err(|error| Flaw::Damaged(error.to_string()))?;
        let mut spans = match self.pattern {
            Some(_) => single::cut(&body, &context, MAX_EVENTS + 1),
            None => json::body::cut(&mut body, MAX_EVENTS + 1),
        };
        if spans.len() > MAX_EVENTS {
            return Err(Flaw::TooLarge);
        }
        spans.iter_mut().for_each(|span| span.origin = span.origin.in_slot(1));
        Ok(Batch::from_spans(body, spans, Contexts::of(&context)))
    }

    fn refuse(&self, flaw: Flaw, peer: &str) -> Refusal {
        let (kind, refusal) = match flaw {
            Flaw::Cut(cause) => (Code::Aborted, later(format!("it did not all arrive ({cause}); try again"))),
            Flaw::Busy => (Code::Unavailable, later("200 MiB of requests are being read already; try again later")),
            Flaw::Damaged(cause) => {
                let cause = format!("it cannot be unpacked ({cause}); check its Content-Encoding");
                (Code::InvalidArgument, (StatusCode::BAD_REQUEST, cause))
            }
            Flaw::TooLarge => {
                let cause = "it is larger than 64 MiB unpacked, or has over 2,000,000 events; send smaller batches";
                (Code::ResourceExhausted, (StatusCode::PAYLOAD_TOO_LARGE, cause.to_owned()))
            }
            Flaw::Coding(name) => {
                let cause = format!("it is compressed with {name:?}; use gzip, zstd or none");
                (Code::Unimplemented, (StatusCode::UNSUPPORTED_MEDIA_TYPE, cause))
            }
        };
        self.reception.complain(kind, format_args!("a request from {peer} was not taken: {}", refusal.1));
        refusal
    }
}
