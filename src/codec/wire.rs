//! The Protocol Buffers wire format: numbered fields, read in place.

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Wire<'a> {
    Varint(u64),
    /// Any eight bytes: a double, or a `fixed64` by its bits.
    Double(f64),
    /// A string, a message or a packed list.
    Bytes(&'a [u8]),
    Fixed32(u32),
}

#[inline(always)]
pub(crate) fn varint(rest: &mut &[u8]) -> Option<u64> {
    match **rest {
        [low @ ..0x80, ref after @ ..] => {
            *rest = after;
            Some(low.into())
        }
        [low, high @ ..0x80, ref after @ ..] => {
            *rest = after;
            Some(u64::from(low & 0x7f) | u64::from(high) << 7)
        }
        _ => {
            let (value, len) = long_varint(rest)?;
            *rest = &rest[len..];
            Some(value)
        }
    }
}

fn long_varint(bytes: &[u8]) -> Option<(u64, usize)> {
    let mut value = 0;
    for (at, &byte) in bytes.iter().enumerate().take(10) {
        value |= u64::from(byte & 0x7f) << (7 * at);
        if byte < 0x80 {
            // The tenth byte has room for one bit.
            return (at < 9 || byte < 2).then_some((value, at + 1));
        }
    }
    None
}

/// Takes one field off the front of `rest`. `None` if it is cut short or malformed.
#[inline(always)]
pub(crate) fn field<'a>(rest: &mut &'a [u8]) -> Option<(u32, Wire<'a>)> {
    let tag = u32::try_from(varint(rest)?).ok().filter(|tag| *tag >= 8)?;
    let wire = if tag & 7 == 2 {
        let len = usize::try_from(varint(rest)?).ok()?;
        Wire::Bytes(rest.split_off(..len)?)
    } else if tag & 7 == 0 {
        Wire::Varint(varint(rest)?)
    } else if tag & 7 == 1 {
        Wire::Double(f64::from_le_bytes(rest.split_off(..8)?.try_into().ok()?))
    } else {
        Wire::Fixed32(u32::from_le_bytes(rest.split_off(..4).filter(|_| tag & 7 == 5)?.try_into().ok()?))
    };
    Some((tag >> 3, wire))
}

/// The fields of a message, up to any damage.
#[inline(always)]
pub(crate) fn fields(message: &[u8]) -> Fields<'_> {
    Fields(message)
}

pub(crate) struct Fields<'a>(&'a [u8]);

impl<'a> Iterator for Fields<'a> {
    type Item = (u32, Wire<'a>);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let next = field(&mut self.0);
        if next.is_none() {
            self.0 = &[];
        }
        next
    }
}

/// The strings or messages that have one field number.
#[inline(always)]
pub(crate) fn repeated(message: &[u8], number: u32) -> Repeated<'_> {
    Repeated { fields: fields(message), number }
}

pub(crate) struct Repeated<'a> {
    fields: Fields<'a>,
    number: u32,
}

impl<'a> Iterator for Repeated<'a> {
    type Item = &'a [u8];

    #[inline(always)]
    fn next(&mut self) -> Option<&'a [u8]> {
        loop {
            match self.fields.next()? {
                (number, Wire::Bytes(bytes)) if number == self.number => return Some(bytes),
                _ => {}
            }
        }
    }
}

/// A string or message that is not repeated. If it occurs twice, the last counts.
#[inline]
pub(crate) fn single(message: &[u8], number: u32) -> Option<&[u8]> {
    repeated(message, number).last()
}

/// The name and the value in an entry of a map.
#[inline(always)]
pub(crate) fn entry(entry: &[u8]) -> (&[u8], &[u8]) {
    short_entry(entry).unwrap_or_else(|| (single(entry, 1).unwrap_or_default(), single(entry, 2).unwrap_or_default()))
}

/// Nearly every entry is a name and then a value, each under 128 bytes.
#[inline(always)]
pub(crate) fn short_entry(entry: &[u8]) -> Option<(&[u8], &[u8])> {
    let [0x0a, name_len @ ..0x80, rest @ ..] = entry else { return None };
    match rest.split_at_checked(usize::from(*name_len))? {
        (name, [0x12, len @ ..0x80, value @ ..]) if value.len() == usize::from(*len) => Some((name, value)),
        _ => None,
    }
}

/// Copies the fields of a message, known or not, but for those that are `replaced`.
pub(crate) fn copy_except(mut message: &[u8], replaced: impl Fn(u32) -> bool, out: &mut Vec<u8>) {
    loop {
        let before = message;
        let Some((number, _)) = field(&mut message) else { return };
        if !replaced(number) {
            out.extend_from_slice(&before[..before.len() - message.len()]);
        }
    }
}

#[inline]
pub(crate) fn push_varint(mut value: u64, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

pub(crate) fn varint_len(value: usize) -> usize {
    (value | 1).ilog2() as usize / 7 + 1
}

pub(crate) fn put_varint(number: u32, value: u64, out: &mut Vec<u8>) {
    push_varint(u64::from(number) << 3, out);
    push_varint(value, out);
}

pub(crate) fn put_double(number: u32, value: f64, out: &mut Vec<u8>) {
    push_varint(u64::from(number) << 3 | 1, out);
    out.extend_from_slice(&value.to_le_bytes());
}

pub(crate) fn put_fixed32(number: u32, value: u32, out: &mut Vec<u8>) {
    push_varint(u64::from(number) << 3 | 5, out);
    out.extend_from_slice(&value.to_le_bytes());
}

#[inline]
pub(crate) fn put_bytes(number: u32, bytes: &[u8], out: &mut Vec<u8>) {
    push_varint(u64::from(number) << 3 | 2, out);
    push_varint(bytes.len() as u64, out);
    out.extend_from_slice(bytes);
}

/// A field of the type `string`, which a reader refuses unless it is UTF-8.
pub(crate) fn put_text(number: u32, text: &[u8], out: &mut Vec<u8>) {
    if text.is_ascii() {
        put_bytes(number, text, out);
    } else {
        put_bytes(number, String::from_utf8_lossy(text).as_bytes(), out);
    }
}

/// Writes a message in place. It is moved along afterwards if its length needs more than one byte.
#[inline]
pub(crate) fn put_message(number: u32, out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    push_varint(u64::from(number) << 3 | 2, out);
    out.push(0);
    let start = out.len();
    write(out);
    let len = out.len() - start;
    if len < 0x80 {
        out[start - 1] = len as u8;
    } else {
        out[start - 1] = len as u8 | 0x80;
        push_varint(len as u64 >> 7, out);
        let extra = out.len() - start - len;
        out[start..].rotate_right(extra);
    }
}

/// Writes an entry of the map that is field `number`. `write` gives the message that is its value.
#[inline]
pub(crate) fn put_entry(number: u32, name: &[u8], out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    put_message(number, out, |out| {
        put_text(1, name, out);
        put_message(2, out, write);
    });
}

/// What `write` writes.
pub(crate) fn written(write: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let mut out = Vec::new();
    write(&mut out);
    out
}
