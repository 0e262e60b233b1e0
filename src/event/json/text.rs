//! JSON's spelling of strings and white space.

use std::borrow::Cow;

/// The bytes that the inside of a valid JSON string stands for.
///
/// A lone surrogate is written as UTF-8 would write it, so that it keeps its place among the code points.
pub(crate) fn unescape(escaped: &[u8]) -> Cow<'_, [u8]> {
    if !escaped.contains(&b'\\') {
        return Cow::Borrowed(escaped);
    }
    let mut text = Vec::with_capacity(escaped.len());
    let mut rest = escaped;
    while let Some((&byte, after)) = rest.split_first() {
        rest = match (byte, after) {
            (b'\\', [b'u', digits @ ..]) => push_code_point(digits, &mut text),
            (b'\\', [letter, after @ ..]) => {
                text.push(match letter {
                    b'b' => 8,
                    b'f' => 12,
                    b'n' => b'\n',
                    b'r' => b'\r',
                    b't' => b'\t',
                    other => *other,
                });
                after
            }
            _ => {
                text.push(byte);
                after
            }
        };
    }
    Cow::Owned(text)
}

fn code_unit(text: &[u8]) -> Option<(u32, &[u8])> {
    let (digits, rest) = text.split_first_chunk::<4>()?;
    let unit = digits.iter().try_fold(0, |unit, &digit| Some(unit * 16 + char::from(digit).to_digit(16)?))?;
    Some((unit, rest))
}

fn push_code_point<'a>(digits: &'a [u8], text: &mut Vec<u8>) -> &'a [u8] {
    let Some((mut point, mut rest)) = code_unit(digits) else { return digits };
    if let (0xd800..0xdc00, Some((low @ 0xdc00..0xe000, after))) =
        (point, rest.strip_prefix(b"\\u").and_then(code_unit))
    {
        (point, rest) = (0x10000 + ((point - 0xd800) << 10) + (low - 0xdc00), after);
    }
    match char::from_u32(point) {
        Some(c) => text.extend_from_slice(c.encode_utf8(&mut [0; 4]).as_bytes()),
        None => text.extend_from_slice(&[0xed, 0x80 | (point >> 6 & 0x3f) as u8, 0x80 | (point & 0x3f) as u8]),
    }
    rest
}

/// Writes text as a JSON string. Bytes that are not UTF-8 become U+FFFD.
pub(crate) fn write_string(text: &[u8], out: &mut Vec<u8>) {
    write_plain(&String::from_utf8_lossy(text), out);
}

/// Writes a value whose serialisation cannot fail: numbers, strings, and structs of those.
pub(crate) fn write_plain(value: &impl serde::Serialize, out: &mut Vec<u8>) {
    let _ = serde_json::to_writer(out, value);
}

/// Copies valid JSON without the white space between its tokens.
pub(crate) fn compact(json: &[u8], out: &mut Vec<u8>) {
    let mut rest = json;
    while let Some((&byte, after)) = rest.split_first() {
        rest = match byte {
            b'"' => {
                let (string, after) = rest.split_at(super::scan::value_end(rest, 0).unwrap_or(rest.len()));
                out.extend_from_slice(string);
                after
            }
            b' ' | b'\t' | b'\r' | b'\n' => after,
            _ => {
                out.push(byte);
                after
            }
        };
    }
}
