//! The body of a request, read and unpacked within a limit and a [`Budget`].
//!
//! tonic would unpack a request out of sight of the budget, and answer some failures with a status on which the sender discards
//! its events. Here each host chooses the status.

use std::convert::Infallible;
use std::future::ready;
use std::io::Read;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Body as _;
use tokio::sync::Semaphore;
use tonic::body::Body;
use tonic::codegen::http::header::{ALLOW, CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use tonic::codegen::http::{HeaderMap, HeaderValue, Request, Response, StatusCode};

use super::budget::{Budget, Share};
use crate::event::{Batch, excerpt};

/// Whether the message is compressed, and its length.
const PREFIX: usize = 5;
const UNPACKED_AT_ONCE: usize = 64 << 10;
/// About what the server keeps for a request beside its body.
const REQUEST_OVERHEAD: usize = 8 << 10;

/// With more at once, large requests would fill the budget half each, and all be refused.
static UNPACKING: Semaphore = Semaphore::const_new(2);

#[derive(Clone, Copy, Debug)]
pub(crate) enum Coding {
    Gzip,
    Zstd,
}

/// Why a request was not read.
#[derive(Debug)]
pub(crate) enum Flaw {
    /// The body did not all arrive.
    Cut(String),
    /// The body is whole, but cannot be unpacked.
    Damaged(String),
    TooLarge,
    /// The budget is taken by other requests.
    Busy,
    /// The body has this content coding, which we do not know.
    Coding(String),
}

/// Senders have given up on a request by then.
const READ_TIMEOUT: Duration = Duration::from_secs(60);

/// The message of a request, of at most `limit` bytes, and its share of the budget. A gRPC body has one, behind a prefix. The
/// share grows as bytes arrive, so a stalled sender holds only what it has sent.
pub(crate) async fn read(
    request: Request<Body>,
    is_grpc: bool,
    limit: usize,
    budget: &Budget,
) -> Result<(Vec<u8>, Share), Flaw> {
    let named = request.headers().get(if is_grpc { "grpc-encoding" } else { "content-encoding" });
    let coding = match named.map(|value| value.as_bytes().to_ascii_lowercase()).as_deref() {
        None | Some(b"identity" | b"") => Ok(None),
        Some(b"gzip" | b"x-gzip") => Ok(Some(Coding::Gzip)),
        Some(b"zstd") => Ok(Some(Coding::Zstd)),
        Some(other) => Err(Flaw::Coding(excerpt(other))),
    };
    let mut body = request.into_body();
    let receiving = async { Ok((coding?, receive(&mut body, is_grpc, limit, budget).await?)) };
    let received = tokio::time::timeout(READ_TIMEOUT, receiving).await;
    let received = received.map_err(|_| Flaw::Cut("it took over a minute to arrive".to_owned()))?;
    let (coding, (prefix, message, share)) = received.inspect_err(|_: &Flaw| {
        if !is_grpc {
            discard(body);
        }
    })?;
    // A file that is posted as it lies on disk has no header to say so. No text or protobuf of ours starts like this.
    let coding = coding.or(match message[..] {
        [0x1f, 0x8b, ..] if !is_grpc => Some(Coding::Gzip),
        [0x28, 0xb5, 0x2f, 0xfd, ..] if !is_grpc => Some(Coding::Zstd),
        _ => None,
    });
    match (prefix.first(), coding) {
        (Some(0), _) | (None, None) => Ok((message, share)),
        (Some(1) | None, Some(coding)) => {
            let (turn, budget) = (UNPACKING.acquire().await, budget.clone());
            let unpacking = tokio::task::spawn_blocking(move || {
                let _held = (turn, share);
                unpack(&message, coding, limit, &budget)
            });
            unpacking.await.map_err(damaged)?
        }
        _ => Err(damaged("it is compressed, and does not say how")),
    }
}

/// Throws away the rest of a refused body, while the answer is on its way. In HTTP/1, a sender that is still writing would else
/// get a broken connection in place of that answer.
pub(crate) fn discard(mut body: Body) {
    const DISCARD_TIMEOUT: Duration = Duration::from_secs(10);
    tokio::spawn(tokio::time::timeout(DISCARD_TIMEOUT, async move { while let Some(Ok(_)) = body.frame().await {} }));
}

/// An answer in plain HTTP that says why a request was not taken.
pub(crate) fn refusal(status: StatusCode, cause: &str) -> Response<Body> {
    let mut response = Response::new(Body::new(format!("The request was not taken: {cause}.\n")));
    *response.status_mut() = status;
    let needed = match status {
        StatusCode::UNAUTHORIZED => Some((WWW_AUTHENTICATE, "Bearer")),
        StatusCode::METHOD_NOT_ALLOWED => Some((ALLOW, "POST")),
        StatusCode::SERVICE_UNAVAILABLE => Some((RETRY_AFTER, "1")),
        _ => None,
    };
    let headers = [(CONTENT_TYPE, "text/plain; charset=utf-8")].into_iter().chain(needed);
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

fn damaged(cause: impl std::fmt::Display) -> Flaw {
    Flaw::Damaged(cause.to_string())
}

/// Gives the prefix, the message and its share.
async fn receive(
    body: &mut Body,
    is_grpc: bool,
    limit: usize,
    budget: &Budget,
) -> Result<(Vec<u8>, Vec<u8>, Share), Flaw> {
    let (mut prefix, mut message, mut share) = (Vec::new(), Vec::new(), budget.take(REQUEST_OVERHEAD)?);
    let (prefix_len, mut length) =
        if is_grpc { (PREFIX, None) } else { (0, body.size_hint().exact().map(|length| length as usize)) };
    while let Some(frame) = body.frame().await {
        let Ok(data) = frame.map_err(|status| Flaw::Cut(status.message().to_owned()))?.into_data() else { continue };
        let (head, rest) = data.split_at(data.len().min(prefix_len - prefix.len()));
        prefix.extend_from_slice(head);
        if let [_, a, b, c, d] = prefix[..] {
            length = Some(u32::from_be_bytes([a, b, c, d]) as usize);
        }
        let size = message.len() + rest.len();
        if length.unwrap_or(size) > limit {
            return Err(Flaw::TooLarge);
        } else if length.is_some_and(|length| size > length) {
            return Err(damaged("it holds more than one message"));
        }
        make_room(&mut message, size, length.unwrap_or(limit), &mut share)?;
        message.extend_from_slice(rest);
    }
    if is_grpc && length != Some(message.len()) {
        return Err(Flaw::Cut("it does not hold one whole message".to_owned()));
    }
    Ok((prefix, message, share))
}

/// Lets `message` hold `size` bytes. It grows with what has come, and not with what a sender has `promised`, which may never come.
fn make_room(message: &mut Vec<u8>, size: usize, promised: usize, share: &mut Share) -> Result<(), Flaw> {
    if size > message.capacity() {
        // The steps are large, since each copies.
        let capacity = (size + (7 * size).min(32 << 20)).min(promised).max(size);
        share.grow(capacity - message.capacity())?;
        message.reserve_exact(capacity - message.len());
    }
    Ok(())
}

fn unpack(packed: &[u8], coding: Coding, limit: usize, budget: &Budget) -> Result<(Vec<u8>, Share), Flaw> {
    let (mut decoder, claimed): (Box<dyn Read>, Option<u64>) = match coding {
        Coding::Gzip => (
            Box::new(flate2::bufread::MultiGzDecoder::new(packed)),
            packed.last_chunk().map(|size| u32::from_le_bytes(*size).into()),
        ),
        Coding::Zstd => (
            Box::new(zstd::Decoder::with_buffer(packed).map_err(damaged)?),
            zstd::zstd_safe::get_frame_content_size(packed).ok().flatten(),
        ),
    };
    let (mut message, mut share) = (Vec::new(), budget.take(0)?);
    let (claimed, mut piece) = (claimed.and_then(|size| usize::try_from(size).ok()), vec![0; UNPACKED_AT_ONCE]);
    loop {
        let read = decoder.read(&mut piece).map_err(damaged)?;
        let size = message.len() + read;
        if read == 0 {
            return Ok((message, share));
        } else if size > limit {
            return Err(Flaw::TooLarge);
        }
        make_room(
            &mut message,
            size,
            claimed.filter(|claimed| (size..limit).contains(claimed)).unwrap_or(limit),
            &mut share,
        )?;
        message.extend_from_slice(&piece[..read]);
    }
}

/// Runs `decode` on a message, and makes its share that of the events which that gives. They can take many times its size, so only
/// a few messages are decoded at once.
pub(crate) async fn decode<E: Send + 'static>(
    (message, mut share): (Vec<u8>, Share),
    decode: impl FnOnce(Vec<u8>) -> Result<Batch, E> + Send + 'static,
) -> Result<Result<(Batch, Share), E>, Flaw> {
    let turn = UNPACKING.acquire().await;
    let decoding = tokio::task::spawn_blocking(move || {
        let (_turn, decoded) = (turn, decode(message));
        decoded.as_ref().map_or(Ok(()), |batch| share.resize(batch.footprint()))?;
        Ok(decoded.map(|batch| (batch, share)))
    });
    decoding.await.map_err(damaged)?
}

/// An answer that says all is well, with this message.
pub(crate) fn answer(message: &[u8]) -> Response<Body> {
    let framed = Bytes::from([&[0], &(message.len() as u32).to_be_bytes()[..], message].concat());
    let mut trailers = HeaderMap::new();
    trailers.insert("grpc-status", HeaderValue::from_static("0"));
    let mut response =
        Response::new(Body::new(Full::new(framed).with_trailers(ready(Some(Ok::<_, Infallible>(trailers))))));
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
    response
}
