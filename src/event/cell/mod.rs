//! Cells: text with no type of its own, from a CSV column or a pattern's group.

pub(crate) mod amount;

use std::borrow::Cow;

use super::{Field, Form, Measure, Number, json};
use crate::time::DateOrder;

/// What the first rows of a column show it to hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Content {
    /// Text, in which a number is a name like the others.
    Words,
    /// Numbers, amounts or times.
    Figures(DateOrder),
}

/// Whether a cell among figures says that there is no value.
pub(crate) fn is_null(text: &[u8]) -> bool {
    ["", "-", "–", "NA", "N/A", "#N/A", "NaN", "NULL", "\\N"]
        .iter()
        .any(|word| word.as_bytes().eq_ignore_ascii_case(text))
}

/// The mark that a column's numbers have before their fraction. It settles whether `1,234` is more than a thousand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Decimal {
    Point,
    Comma,
}

impl Decimal {
    fn other(self) -> Decimal {
        if self == Decimal::Point { Decimal::Comma } else { Decimal::Point }
    }

    fn mark(self) -> u8 {
        if self == Decimal::Point { b'.' } else { b',' }
    }

    /// Reads a number with this decimal mark, and perhaps others between its thousands.
    pub fn read(self, text: &[u8]) -> Option<Number> {
        Number::parse(&self.respell_own(text)?)
    }

    fn respell_own(self, text: &[u8]) -> Option<Vec<u8>> {
        let (sign, text) = match text {
            [b'-', rest @ ..] | [0xe2, 0x88, 0x92, rest @ ..] => (&b"-"[..], rest),
            [b'+', rest @ ..] | rest => (&b""[..], rest),
        };
        let (first, mut rest) = split_digits(text);
        let mut groups = 0;
        while let Some((group, after)) = self.after_separator(rest).map(split_digits) {
            if group.len() != 3 || !matches!(first, [b'1'..=b'9', ..]) || first.len() > 3 {
                return None;
            }
            (rest, groups) = (after, groups + 1);
        }
        let whole = &text[..text.len() - rest.len()];
        let (fraction, exponent) = rest.strip_prefix(&[self.mark()]).map_or((&[][..], rest), split_digits);
        let is_address = groups == 3 && rest.is_empty() && whole.contains(&b'.');
        if is_address || (whole.is_empty() && fraction.is_empty()) || !matches!(exponent, [] | [b'e' | b'E', ..]) {
            return None;
        }
        let mut plain = [sign, b"0"].concat();
        plain.extend(whole.iter().filter(|byte| byte.is_ascii_digit()));
        if !fraction.is_empty() {
            plain.push(b'.');
            plain.extend_from_slice(fraction);
        }
        plain.extend_from_slice(exponent);
        Some(plain)
    }

    /// What follows a separator of thousands at the start of `text`.
    fn after_separator(self, text: &[u8]) -> Option<&[u8]> {
        const WINDOWS_NO_BREAK: &[u8] = b"\xa0";
        let separators = [
            &[self.other().mark()][..],
            b" ",
            b"'",
            "’".as_bytes(),
            "\u{a0}".as_bytes(),
            "\u{202f}".as_bytes(),
            WINDOWS_NO_BREAK,
        ];
        separators.into_iter().find_map(|separator| text.strip_prefix(separator))
    }

    /// Also a number that only the other mark makes sense of.
    pub fn read_any(self, text: &[u8]) -> Option<Number> {
        Number::parse(&self.respell(text)?)
    }

    /// Like [`Decimal::respell`], for an amount such as `($1,200.00)`, `95,00 €` or `9%`.
    pub fn respell_amount(self, text: &[u8]) -> Option<Vec<u8>> {
        let (is_negative, figures) = amount::split(text);
        let sign: &[u8] = if is_negative { b"-" } else { b"" };
        Some(
            [sign, &self.respell(figures).filter(|plain| plain[0] != b'-' && Number::parse(plain).is_some())?].concat(),
        )
    }

    /// With a decimal point, and nothing between the thousands.
    pub fn respell(self, text: &[u8]) -> Option<Vec<u8>> {
        // `1.234.567` is more often a version than a number.
        let is_version = || !text.contains(&b',') && self == Decimal::Point;
        self.respell_own(text).or_else(|| self.other().respell_own(text).filter(|_| !is_version()))
    }
}

fn split_digits(text: &[u8]) -> (&[u8], &[u8]) {
    text.split_at(text.iter().take_while(|byte| byte.is_ascii_digit()).count())
}

#[inline]
pub(crate) fn read(text: &[u8], decimal: Decimal) -> Field<'_> {
    let trimmed = text.trim_ascii();
    match trimmed {
        _ if text.is_empty() => Field::Null,
        [_, _, _, _, b'-', _, _, b'-', ..] if trimmed[0].is_ascii_digit() => Field::Text(trimmed.into()),
        [b'-' | b'0'..=b'9', .., b'0'..=b'9'] | [b'0'..=b'9']
            if json::is_valid(trimmed) && (decimal == Decimal::Point || !trimmed.contains(&b'.')) =>
        {
            Field::Number(trimmed)
        }
        [b'-' | b'+' | b'.' | b',' | b'0'..=b'9' | 0xe2, ..] if decimal.read_any(trimmed).is_some() => {
            Field::Written(trimmed, Form::Number(decimal))
        }
        _ => Field::Text(text.into()),
    }
}

/// Reads a cell for a key or a group, which go by the `content` of its column. As JSON it is the same as from [`read`].
#[inline]
pub(crate) fn read_among(text: &[u8], decimal: Decimal, content: Content) -> Field<'_> {
    match (read(text, decimal), content) {
        (Field::Number(text) | Field::Written(text, _), Content::Words) => Field::Written(text, Form::Word(decimal)),
        (Field::Text(Cow::Borrowed(text)), Content::Words)
            if (text.len() <= 4 && is_null(text)) || Measure::read(text).is_some() =>
        {
            Field::Written(text, Form::Word(decimal))
        }
        (Field::Text(Cow::Borrowed(text)), Content::Figures(order)) if !is_iso_time(text) => {
            Field::Written(text, Form::Figure(decimal, order))
        }
        (field, _) => field,
    }
}

/// Whether a cell looks like the commonest time, which keys read on their short path.
#[inline]
fn is_iso_time(text: &[u8]) -> bool {
    matches!(text, [_, _, _, _, b'-', _, _, b'-', _, _, _, _, _, b':', .., b'0'..=b'9' | b'Z'])
}

/// A numeric cell as JSON shows it. One like `007` or `+43 660 123` is a name, whose spelling matters.
pub(super) fn plain_number(text: &[u8], decimal: Decimal) -> Field<'_> {
    let is_name = matches!(text, [b'0', b'0'..=b'9', ..] | [b'+', ..]) && !text.iter().any(|byte| b".,".contains(byte));
    match decimal.read(text).filter(|_| !is_name) {
        Some(Number::Int(value)) => i64::try_from(value).map_or(Field::Text(text.into()), Field::Int),
        Some(Number::Float(value)) if value.is_finite() => Field::Float(value),
        _ => Field::Text(text.into()),
    }
}

#[cfg(test)]
mod tests {
    use super::Decimal::{Comma, Point};
    use super::*;

    #[test]
    fn numbers_read_as_spreadsheets_write_them() {
        for (text, decimal, wanted) in [
            ("1,234", Point, 1234.0),
            ("1,234", Comma, 1.234),
            ("1.234", Comma, 1234.0),
            ("-1.234,5", Point, -1234.5),
            ("1,234.5", Comma, 1234.5),
            ("1\u{a0}234,5", Comma, 1234.5),
            ("0,123", Point, 0.123),
            ("1,5E+03", Comma, 1500.0),
            ("−.5", Point, -0.5),
            ("+007", Point, 7.0),
        ] {
            assert_eq!(decimal.read_any(text.as_bytes()).map(Number::as_f64), Some(wanted), "{text}");
        }
        for (text, wanted) in [
            ("$1,200.00", 1200.0),
            ("($20.00)", -20.0),
            ("-€ 5", -5.0),
            ("$-5", -5.0),
            ("95,00\u{a0}€", 95.0),
            ("9%", 9.0),
            ("12.50-", -12.5),
            ("$ -", 0.0),
        ] {
            assert_eq!(
                Point.respell_amount(text.as_bytes()).and_then(|plain| Number::parse(&plain)).map(Number::as_f64),
                Some(wanted),
                "{text}"
            );
        }
        assert_eq!(
            ["$", "-", "--5", "$5%", "5 kg", "()"].map(|text| Point.respell_amount(text.as_bytes())),
            [const { None }; 6]
        );
        for text in ["192.168.100.200", "01.02.2024", "1,2,3", "-", ".", "1e", "12 34", "12:30", "1_000"] {
            assert_eq!([Point, Comma].map(|decimal| decimal.read_any(text.as_bytes())), [None, None], "{text}");
        }
    }
}
