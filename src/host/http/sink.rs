//! Posts events as JSON. One request is in flight at a time, since a receiver keeps no order between them.

use async_trait::async_trait;

use super::options::Post;
use crate::event::{Event, json};
use crate::host::net::answer;
use crate::host::net::http::HttpClient;
use crate::runtime::{Delivery, Request, Sink};

pub(super) struct HttpSink {
    settings: Post,
    client: HttpClient,
}

impl HttpSink {
    pub fn new(settings: Post) -> HttpSink {
        HttpSink { client: HttpClient::new(settings.endpoint.clone(), "the receiver"), settings }
    }

    fn body(&self, request: &Request<'_>) -> Vec<u8> {
        let mut body = Vec::with_capacity(request.events().map(|event| event.bytes.len() + 1).sum::<usize>() + 1);
        let is_array = self.settings.is_array;
        body.extend(is_array.then_some(b'['));
        for event in request.events() {
            write(event, &mut body);
            body.push(if is_array { b',' } else { b'\n' });
        }
        if let (true, Some(last)) = (is_array, body.last_mut()) {
            *last = b']';
        }
        body
    }
}

/// Writes an event as one line of JSON. One that is not JSON becomes a message, or it could pass for part of its neighbours.
fn write(event: Event<'_>, out: &mut Vec<u8>) {
    let text = event.json();
    if !json::is_valid(&text) {
        out.extend_from_slice(b"{\"message\":");
        json::write_string(&text, out);
        out.push(b'}');
    } else if memchr::memchr2(b'\n', b'\r', &text).is_some() {
        json::compact(&text, out);
    } else {
        out.extend_from_slice(&text);
    }
}

/// Whether an answer is a page for people, as a proxy's login is. Its content type does not tell: many frameworks call "ok" HTML.
fn is_web_page(body: &[u8]) -> bool {
    let start = body[..body.len().min(1024)].trim_ascii_start().to_ascii_lowercase();
    let has = |tag: &str| memchr::memmem::find(&start, tag.as_bytes()).is_some();
    start.strip_prefix(crate::codec::BYTE_ORDER_MARK).unwrap_or(&start).starts_with(b"<")
        && ["<!doctype html", "<html", "<form", "<body"].into_iter().any(has)
}

#[async_trait]
impl Sink for HttpSink {
    fn capacity(&self) -> usize {
        self.settings.max_request_size.saturating_sub(usize::from(self.settings.is_array))
    }

    fn weigh(&mut self, event: Event<'_>) -> Result<usize, String> {
        Ok(event.json().len() + 1)
    }

    async fn deliver(&mut self, request: &Request<'_>) -> Delivery {
        let (body, Post { endpoint, is_array, coding, .. }) = (self.body(request), &self.settings);
        let kind = if *is_array { "application/json" } else { "application/x-ndjson" };
        let posting = async {
            let (head, said) = match self.client.post(&endpoint.client.path, kind, body, *coding).await {
                Ok((head, said)) => (head, said.unwrap_or_default()),
                Err(cause) => return Delivery::retry(cause),
            };
            if head.status.is_success() && !is_web_page(&said) {
                Delivery::Confirmed
            } else {
                answer::of_status(head.status, &head.headers, said.trim_ascii())
            }
        };
        answer::in_time(posting).await
    }
}

#[cfg(test)]
mod tests {
    use super::is_web_page;

    #[test]
    fn a_login_page_confirms_nothing() {
        for page in ["\n<!DOCTYPE html><title>Sign in", "<HTML>", "<!-- a -->\n<html lang=en>", "<form action=/login>"]
        {
            assert!(is_web_page(page.as_bytes()), "{page}");
        }
        for reply in ["", "OK", "<p>thanks</p>", "<?xml version='1.0'?><ok/>", r#"{"echo":"<html>"}"#] {
            assert!(!is_web_page(reply.as_bytes()), "{reply}");
        }
    }
}
