//! The one gRPC message of a request, and of its answer.
//!
//! tonic would unpack a request out of sight of the [`Budget`], and answer some failures with a status on which Vector
//! discards the events. Here, every failure has a status on which it sends them again.

use std::convert::Infallible;
use std::future::ready;
use std::io::{self, Read};

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use tokio::sync::Semaphore;
use tonic::Status;
use tonic::body::Body;
use tonic::codegen::http::header::CONTENT_TYPE;
use tonic::codegen::http::{HeaderMap, HeaderValue, Request, Response};

use super::budget::{Budget, Share};
use crate::codec::vector::MAX_REQUEST;
use crate::event::excerpt;

/// Whether the message is compressed, and its length.
const PREFIX: usize = 5;
const UNPACKED_AT_ONCE: u64 = 1 << 20;

/// With more at once, large requests would fill the budget half each, and all be refused.
static UNPACKING: Semaphore = Semaphore::const_new(2);

#[derive(Clone, Copy)]
enum Coding {
    Gzip,
    Zstd,
}

pub(super) fn damaged(cause: impl std::fmt::Display) -> Status {
    Status::aborted(format!("it was cut short or damaged ({cause}); if this lasts, check the network and any proxy"))
}

fn too_large() -> Status {
    Status::resource_exhausted(
        "it is larger than 100 MiB; lower batch.max_bytes or batch.max_events in the `vector` sink",
    )
}

/// The message, and its share of the budget. The share grows as bytes arrive, so a stalled sender holds only what it has sent.
pub(super) async fn read(request: Request<Body>, budget: &Budget) -> Result<(Vec<u8>, Share), Status> {
    let coding = match request.headers().get("grpc-encoding").map(HeaderValue::as_bytes) {
        None | Some(b"identity") => None,
        Some(b"gzip") => Some(Coding::Gzip),
        Some(b"zstd") => Some(Coding::Zstd),
        Some(other) => {
            let message = format!("it is compressed with {:?}; use gzip, zstd or none", excerpt(other));
            return Err(Status::failed_precondition(message));
        }
    };
    let (mut body, mut share) = (request.into_body(), budget.take(0)?);
    let (mut prefix, mut message, mut length) = (Vec::new(), Vec::new(), None);
    while let Some(frame) = body.frame().await {
        let Ok(data) = frame.map_err(|status| damaged(status.message()))?.into_data() else { continue };
        let (head, rest) = data.split_at(data.len().min(PREFIX - prefix.len()));
        prefix.extend_from_slice(head);
        if let (None, &[_, a, b, c, d]) = (length, &prefix[..]) {
            let claimed = *length.insert(u32::from_be_bytes([a, b, c, d]) as usize);
            if claimed > MAX_REQUEST {
                return Err(too_large());
            }
            // Pages cost nothing until they are written, and growing would copy.
            let _ = message.try_reserve_exact(claimed);
        }
        if message.len() + rest.len() > length.unwrap_or(0) {
            return Err(damaged("it holds more than one message"));
        }
        share.grow(rest.len())?;
        message.extend_from_slice(rest);
    }
    match (prefix.first().filter(|_| length == Some(message.len())), coding) {
        (Some(0), _) => Ok((message, share)),
        (Some(1), Some(coding)) => {
            let (turn, budget) = (UNPACKING.acquire().await, budget.clone());
            let unpacking = tokio::task::spawn_blocking(move || {
                let _held = (turn, share);
                unpack(&message, coding, &budget)
            });
            unpacking.await.map_err(damaged)?
        }
        _ => Err(damaged("it does not hold one whole message")),
    }
}

fn unpack(packed: &[u8], coding: Coding, budget: &Budget) -> Result<(Vec<u8>, Share), Status> {
    let (mut decoder, claimed): (Box<dyn Read>, Option<u64>) = match coding {
        Coding::Gzip => (
            Box::new(flate2::bufread::GzDecoder::new(packed)),
            packed.last_chunk().map(|size| u32::from_le_bytes(*size).into()),
        ),
        Coding::Zstd => (
            Box::new(zstd::Decoder::with_buffer(packed).map_err(damaged)?),
            zstd::zstd_safe::get_frame_content_size(packed).ok().flatten(),
        ),
    };
    let (mut message, mut share) = (Vec::new(), budget.take(0)?);
    let _ = message.try_reserve_exact(claimed.unwrap_or(0).min(MAX_REQUEST as u64) as usize);
    loop {
        let read = io::copy(&mut (&mut decoder).take(UNPACKED_AT_ONCE), &mut message).map_err(damaged)?;
        if read == 0 {
            return Ok((message, share));
        } else if message.len() > MAX_REQUEST {
            return Err(too_large());
        }
        share.grow(read as usize)?;
    }
}

/// An answer that says all is well, with this message.
pub(super) fn answer(message: &[u8]) -> Response<Body> {
    let framed = Bytes::from([&[0], &(message.len() as u32).to_be_bytes()[..], message].concat());
    let mut trailers = HeaderMap::new();
    trailers.insert("grpc-status", HeaderValue::from_static("0"));
    let mut response =
        Response::new(Body::new(Full::new(framed).with_trailers(ready(Some(Ok::<_, Infallible>(trailers))))));
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
    response
}
