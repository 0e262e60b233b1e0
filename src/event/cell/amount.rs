//! Amounts as spreadsheets save them: with a currency or a percent sign, and negative in brackets.

const UNITS: [&str; 36] = [
    "%", "$", "€", "£", "¥", "₹", "₩", "₽", "₺", "₪", "₫", "₴", "₱", "฿", "US$", "CA$", "A$", "C$", "R$", "kr.", "kr",
    "zł", "Kč", "USD", "EUR", "GBP", "CHF", "JPY", "CAD", "AUD", "INR", "SEK", "PLN", "Ft", "Rs.", "Rs",
];
/// The euro, the pound and the yen in Windows-1252.
const WINDOWS_UNITS: [&[u8]; 3] = [b"\x80", b"\xa3", b"\xa5"];
const SPACES: [&[u8]; 4] = [b" ", "\u{a0}".as_bytes(), "\u{202f}".as_bytes(), b"\xa0"];
const MINUSES: [&[u8]; 2] = [b"-", "−".as_bytes()];

/// Takes one of `marks` off either end of `text`, and says whether there was one.
fn strip<'m>(text: &mut &[u8], mut marks: impl Iterator<Item = &'m [u8]>) -> bool {
    marks.find_map(|mark| text.strip_prefix(mark).or(text.strip_suffix(mark))).map(|rest| *text = rest).is_some()
}

/// Whether an amount is negative, and its figures alone. Text that is no amount stays no number.
pub(crate) fn split(mut text: &[u8]) -> (bool, &[u8]) {
    let (mut is_negative, mut has_unit) = (false, false);
    loop {
        if let (false, [b'(', inside @ .., b')']) = (is_negative, text) {
            (is_negative, text) = (true, inside);
        } else if let [whole @ .., b'0'..=b'9', b',' | b'.', b'-'] = text {
            // The dash of `100,-` stands for no cents.
            text = &text[..=whole.len()];
        } else if !is_negative && strip(&mut text, MINUSES.into_iter()) {
            is_negative = true;
        } else if !has_unit && strip(&mut text, UNITS.into_iter().map(str::as_bytes).chain(WINDOWS_UNITS)) {
            has_unit = true;
        } else if let [b'+', rest @ ..] = text {
            text = rest;
        } else if !strip(&mut text, SPACES.into_iter()) {
            // Accounting formats write zero as a currency and a dash.
            return (is_negative, if text.is_empty() && is_negative && has_unit { b"0" } else { text });
        }
    }
}
