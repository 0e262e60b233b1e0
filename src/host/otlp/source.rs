//! Receives requests, and answers each as soon as the journal has it. Each signal is a partition, so it is ordered on its own.
//!
//! Senders drop a request on most errors, so whatever may pass is answered with one that they retry.

use std::sync::{Arc, Once};

use async_trait::async_trait;
use hyper::header::{CONTENT_TYPE, HeaderValue, RETRY_AFTER};
use hyper::{Method, Response, StatusCode};
use tonic::body::Body;
use tonic::{Code, Status};

use super::{PROTOBUF, grpc_path, http_path};
use crate::codec::otlp::{Refusal, Signal, from_json, read_request};
use crate::codec::wire;
use crate::error::Result;
use crate::host::net::message::{self, Flaw};
use crate::host::net::server::{Listener, Reception, note_request};
use crate::runtime::{Connection, Intake, PartitionId, Source, Stop};

/// The limit that the protocol advises, unpacked.
const MAX_REQUEST: usize = 64 << 20;
const JSON: &str = "application/json";

pub(super) struct OtlpSource {
    pub listeners: Vec<Listener>,
    /// The signals that a sink takes.
    pub taken: Vec<&'static str>,
}

#[async_trait]
impl Source for OtlpSource {
    fn partitions(&self) -> Vec<PartitionId> {
        Signal::ALL.map(|signal| Some(signal as u32)).into()
    }

    async fn run(self: Box<Self>, intakes: Vec<Intake>, stop: Stop) -> Result<()> {
        let receiver = Arc::new(Receiver {
            reception: Reception::new(intakes[0].flow.clone()),
            intakes,
            taken: self.taken,
            told: Signal::ALL.map(|_| Once::new()),
        });
        let serve = |listener: Listener| {
            tracing::info!("listening for OTLP on {}", listener.address);
            let own = receiver.clone();
            listener.serve(&receiver.reception, &stop, move |request| own.clone().answer(request))
        };
        futures_util::future::try_join_all(self.listeners.into_iter().map(serve)).await.map(drop)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Wire {
    Grpc,
    Protobuf,
    Json,
}

/// An answer that is no success, for gRPC and for HTTP.
struct Failure(Code, StatusCode, String);

impl Failure {
    fn later(cause: impl ToString) -> Failure {
        Failure(Code::Unavailable, StatusCode::SERVICE_UNAVAILABLE, cause.to_string())
    }

    fn malformed(cause: String) -> Failure {
        Failure(Code::InvalidArgument, StatusCode::BAD_REQUEST, format!("it is not an OTLP request; {cause}"))
    }

    fn too_large(cause: &str) -> Failure {
        Failure(Code::ResourceExhausted, StatusCode::PAYLOAD_TOO_LARGE, format!("{cause}; send smaller batches"))
    }

    fn unsupported(cause: String) -> Failure {
        Failure(Code::Unimplemented, StatusCode::UNSUPPORTED_MEDIA_TYPE, cause)
    }
}

impl From<Flaw> for Failure {
    fn from(flaw: Flaw) -> Failure {
        match flaw {
            Flaw::Cut(cause) => Failure::later(format!("it did not all arrive ({cause}); try again")),
            Flaw::Busy => Failure::later("200 MiB of requests are being read already; try again later"),
            Flaw::Damaged(cause) => Failure::malformed(cause),
            Flaw::TooLarge => Failure::too_large("it is larger than 64 MiB, unpacked"),
            Flaw::Coding(name) => {
                Failure::unsupported(format!("it is compressed with {name:?}; use gzip, zstd or none"))
            }
        }
    }
}

struct Receiver {
    /// In the order of the signals.
    intakes: Vec<Intake>,
    taken: Vec<&'static str>,
    /// For each signal, that no sink takes it is said once.
    told: [Once; 3],
    reception: Arc<Reception>,
}

impl Receiver {
    async fn answer(self: Arc<Self>, request: hyper::Request<Body>) -> Response<Body> {
        let connection = note_request(&request);
        let kind =
            request.headers().get(CONTENT_TYPE).map(|kind| kind.as_bytes().to_ascii_lowercase()).unwrap_or_default();
        let kinds = [
            ("application/grpc", Wire::Grpc),
            (PROTOBUF, Wire::Protobuf),
            ("application/protobuf", Wire::Protobuf),
            (JSON, Wire::Json),
        ];
        let wire = kinds.into_iter().find(|(name, _)| kind.starts_with(name.as_bytes())).map(|(_, wire)| wire);
        let path = if wire == Some(Wire::Grpc) { grpc_path } else { http_path };
        let outcome = match (Signal::ALL.into_iter().find(|signal| path(*signal) == request.uri().path()), wire) {
            (None, _) => Err(Failure(
                Code::Unimplemented,
                StatusCode::NOT_FOUND,
                "this is an OTLP receiver; post to /v1/logs, /v1/metrics or /v1/traces".to_owned(),
            )),
            _ if request.method() != Method::POST => {
                Err(Failure(Code::Unimplemented, StatusCode::METHOD_NOT_ALLOWED, "it takes only POST".to_owned()))
            }
            (_, None) => Err(Failure::unsupported(format!("its content type must be {PROTOBUF} or {JSON}"))),
            (Some(signal), Some(wire)) => self.export(request, signal, wire, connection).await,
        };
        match (wire.unwrap_or(Wire::Json), outcome) {
            (Wire::Grpc, Ok(())) => message::answer(&[]),
            (Wire::Grpc, Err(Failure(code, _, cause))) => Status::new(code, cause).into_http(),
            (wire, outcome) => over_http(wire, outcome),
        }
    }

    async fn export(
        &self,
        request: hyper::Request<Body>,
        signal: Signal,
        wire: Wire,
        connection: Connection,
    ) -> Result<(), Failure> {
        let intake = &self.intakes[signal as usize];
        if let Err(retry) = intake.ready() {
            message::discard(request.into_body());
            return Err(Failure::later(retry));
        }
        let read = async {
            let message = message::read(request, wire == Wire::Grpc, MAX_REQUEST, &self.reception.budget).await?;
            if !self.taken.contains(&signal.name()) {
                let cause = format!(
                    "no sink takes {}; turn them off in the sender, or add them to a sink's `signals`",
                    signal.name()
                );
                return Err(Failure(Code::Unimplemented, StatusCode::NOT_FOUND, cause));
            }
            let decode = move |body: Vec<u8>| {
                let body =
                    if wire == Wire::Json { from_json(&body, signal).map_err(Refusal::Malformed)? } else { body };
                read_request(body, signal)
            };
            message::decode(message, decode).await?.map_err(|refusal| match refusal {
                Refusal::Malformed(cause) => Failure::malformed(cause),
                Refusal::TooMany(cause) => Failure::too_large(&cause),
            })
        };
        let (batch, _share) = read.await.inspect_err(|Failure(code, _, cause): &Failure| {
            let fate = if *code == Code::Unavailable { "sends it again" } else { "drops it" };
            let message = format_args!("a request of {} was not taken: {cause}; its sender {fate}", signal.name());
            // A signal that no sink takes is refused because the configuration says so.
            if self.taken.contains(&signal.name()) {
                self.reception.complain(*code, message);
            } else {
                self.told[signal as usize].call_once(|| tracing::info!("source: {message}"));
            }
        })?;
        if batch.is_empty() { Ok(()) } else { intake.submit(batch, connection).await.map_err(Failure::later) }
    }
}

/// The answer is in the encoding of the request. That of a failure is a `google.rpc.Status`.
fn over_http(wire: Wire, outcome: Result<(), Failure>) -> Response<Body> {
    let status = outcome.as_ref().map_or_else(|Failure(_, status, _)| *status, |()| StatusCode::OK);
    let body = match (wire, outcome) {
        (Wire::Json, Ok(())) => b"{}".to_vec(),
        (Wire::Json, Err(Failure(code, _, cause))) => {
            serde_json::json!({ "code": code as i32, "message": cause }).to_string().into()
        }
        (Wire::Protobuf | Wire::Grpc, Ok(())) => Vec::new(),
        (Wire::Protobuf | Wire::Grpc, Err(Failure(code, _, cause))) => wire::written(|out| {
            wire::put_varint(1, code as u64, out);
            wire::put_text(2, cause.as_bytes(), out);
        }),
    };
    let mut response = Response::new(Body::new(http_body_util::Full::new(bytes::Bytes::from(body))));
    *response.status_mut() = status;
    response
        .headers_mut()
        .insert(CONTENT_TYPE, HeaderValue::from_static(if wire == Wire::Json { JSON } else { PROTOBUF }));
    if status == StatusCode::SERVICE_UNAVAILABLE {
        response.headers_mut().insert(RETRY_AFTER, HeaderValue::from_static("1"));
    }
    response
}
