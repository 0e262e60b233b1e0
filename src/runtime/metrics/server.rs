//! `/metrics`, `/health`, `/status` and the status page, over HTTP.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use hyper::header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Response, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{sleep, timeout};

use super::{Metrics, exposition, page, status::Status};
use crate::time::wall_clock;

/// Idle clients must not use up the files that the journal needs. Beyond this many, the oldest is closed for each new one.
const MOST_CONNECTIONS: usize = 64;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);

/// Serves until what it gives is dropped.
pub(crate) fn serve(listener: TcpListener, metrics: Arc<Metrics>) -> JoinSet<()> {
    let mut server = JoinSet::new();
    server.spawn(async move {
        let (mut connections, mut by_age) = (JoinSet::new(), VecDeque::<AbortHandle>::new());
        loop {
            let Ok((stream, _)) = listener.accept().await else {
                sleep(Duration::from_millis(100)).await;
                continue;
            };
            while connections.try_join_next().is_some() {}
            by_age.retain(|connection| !connection.is_finished());
            if by_age.len() >= MOST_CONNECTIONS {
                by_age.pop_front().inspect(AbortHandle::abort);
                connections.join_next().await;
            }
            let metrics = metrics.clone();
            let service = service_fn(move |request| {
                std::future::ready(Ok::<_, Infallible>(answer(request.uri().path(), &metrics)))
            });
            by_age.push_back(
                connections.spawn(timeout(
                    REQUEST_TIMEOUT,
                    http1::Builder::new()
                        .keep_alive(false)
                        .half_close(true)
                        .serve_connection(TokioIo::new(stream), service),
                )),
            );
        }
    });
    server
}

fn answer(path: &str, metrics: &Metrics) -> Response<String> {
    let (status, kind, body) = match path {
        "/metrics" => (StatusCode::OK, "text/plain; version=0.0.4; charset=utf-8", exposition::render(metrics)),
        "/" => (StatusCode::OK, "text/html; charset=utf-8", page::render(&Status::of(metrics, wall_clock()))),
        "/status" => (StatusCode::OK, "application/json", Status::of(metrics, wall_clock()).to_json()),
        "/health" if metrics.is_up() => (StatusCode::OK, "application/json", "{\"ok\":true}\n".to_owned()),
        "/health" => (StatusCode::SERVICE_UNAVAILABLE, "application/json", "{\"ok\":false}\n".to_owned()),
        _ => (StatusCode::NOT_FOUND, "text/plain", "streamsort serves /, /status, /metrics and /health\n".to_owned()),
    };
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(kind));
    // The page has no script, and names come from events.
    response
        .headers_mut()
        .insert(CONTENT_SECURITY_POLICY, HeaderValue::from_static("default-src 'none'; style-src 'unsafe-inline'"));
    response
}
