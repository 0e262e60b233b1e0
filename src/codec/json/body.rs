//! JSON that comes whole, as the body of a request does: lines, an array, or values one after another.

use super::documents::{self, Scanner, value_len};
use super::trimmed;
use crate::codec::all_lines;
use crate::event::{JSON, Origin, Span};

/// How much of a body is read to tell whether it holds documents.
const HEAD: usize = 64 << 10;

/// Where its events lie, up to `most` of them. Whatever is not JSON is an event too, so that a transform can say what is wrong with it.
pub(crate) fn cut(body: &mut [u8], most: usize) -> Vec<Span> {
    let span = |(event, line): (std::ops::Range<usize>, u64)| Span::new(event, Origin::new(JSON, line));
    let (mut scanner, mut spans) = (Scanner::new(), Vec::new());
    if holds_documents(body) {
        spans.extend(std::iter::from_fn(|| scanner.next(body, true)).map(span).take(most));
        documents::put_on_lines(body, &mut spans);
    }
    // After a value that is never closed, only the line ends can tell where the next begins.
    let lines = all_lines(&body[scanner.done..]).map(|(start, line)| (scanner.done + start, line.len()));
    let lines = lines.map(|(start, len)| trimmed(body, start..start + len)).zip(scanner.line..);
    let left = most - spans.len();
    spans.extend(lines.filter(|(event, _)| !event.is_empty()).map(span).take(left));
    spans
}

fn holds_documents(body: &[u8]) -> bool {
    let body = body.strip_prefix(crate::codec::BYTE_ORDER_MARK).unwrap_or(body).trim_ascii();
    // Some shippers write objects side by side, with no line end at all.
    let is_row = || {
        body.starts_with(b"{")
            && memchr::memchr(b'\n', body).is_none()
            && value_len(body).is_some_and(|len| matches!(body[len..].trim_ascii_start(), [b'{' | b',', ..]))
    };
    documents::begin(&body[..body.len().min(HEAD)]) || is_row()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn events(body: &str) -> Vec<String> {
        let mut body = body.as_bytes().to_vec();
        let spans = cut(&mut body, 100);
        spans
            .iter()
            .map(|span| String::from_utf8_lossy(&body[span.start as usize..][..span.len as usize]).into())
            .collect()
    }

    #[test]
    fn each_way_to_write_two_events_gives_them() {
        for body in [
            "{\"a\":1}\n{\"a\":2}",
            "\u{feff}{\"a\":1}\r\n\r\n{\"a\":2}\r\n",
            "[{\"a\":1},{\"a\":2}]",
            "\u{feff}\n [{\"a\":1}, {\"a\":2}]\n",
            "[\n  {\n    \"a\": 1\n  },\n  {\n    \"a\": 2\n  }\n]",
            "{\n\"a\": 1\n}\n{\n\"a\": 2\n}",
            "{\"a\":1}{\"a\":2}",
            "[{\"a\":1}]\n[{\"a\":2}]\n",
        ] {
            assert_eq!(events(body), [r#"{"a":1}"#, r#"{"a":2}"#], "{body}");
        }
        assert!(["", " \n", "[]"].iter().all(|body| events(body).is_empty()));
    }

    #[test]
    fn what_is_not_json_spoils_only_itself() {
        for bad in ["{", "[", "{\"a\":", "[{\"a\":", "{\"a\":\"x", "}", "[4711] starting", "plain text"] {
            for at in 0..3 {
                let mut lines = vec![r#"{"a":1}"#, r#"{"a":2}"#];
                lines.insert(at, bad);
                let mut got = events(&lines.join("\n"));
                got.retain(|event| serde_json::from_str::<serde_json::Value>(event).is_ok());
                assert_eq!(got, [r#"{"a":1}"#, r#"{"a":2}"#], "{lines:?}");
            }
        }
        assert_eq!(events(r#"[{"a":1},{"a":x},{"a":"#), [r#"{"a":1}"#, r#"{"a":x}"#, r#"{"a":"#]);
    }
}
