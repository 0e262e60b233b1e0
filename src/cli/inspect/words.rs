//! Figures as people read them.

use crate::key::Axis;

/// `12,345`
pub(super) fn count(count: u64) -> String {
    let digits = count.to_string();
    let groups = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy);
    groups.collect::<Vec<_>>().join(",")
}

/// With `digits` significant digits, or as many as the whole part has.
fn rounded(value: f64, digits: i32) -> String {
    let decimals = if value > 0.0 { (digits - 1 - value.log10().floor() as i32).clamp(0, 15) } else { 0 };
    let text = format!("{value:.*}", decimals as usize);
    if decimals > 0 { text.trim_end_matches('0').trim_end_matches('.').to_owned() } else { text }
}

/// `16%`, `0.094%`
pub(super) fn percent(share: f64) -> String {
    format!("{}%", rounded(100.0 * share, 2))
}

/// A mean number of events.
pub(super) fn mean(mean: f64) -> String {
    if mean < 10.0 { rounded(mean, 2) } else { count(mean.round() as u64) }
}

/// `4.544s`, or a number.
pub(super) fn distance(axis: Axis, distance: f64) -> String {
    if !axis.is_time {
        return if distance < 1e21 { rounded(distance, 6) } else { format!("{distance:.3e}") };
    }
    let units = [("d", 86_400e9), ("h", 3600e9), ("m", 60e9), ("s", 1e9), ("ms", 1e6), ("us", 1e3)];
    let (unit, length) = units.into_iter().find(|(_, length)| distance >= *length).unwrap_or(("ns", 1.0));
    format!("{}{unit}", rounded(distance / length, 4))
}

/// `12K`, in powers of 1024.
pub(super) fn size(bytes: f64) -> String {
    let (unit, power) =
        [("G", 3), ("M", 2), ("K", 1)].into_iter().find(|(_, power)| bytes >= 1024f64.powi(*power)).unwrap_or(("B", 0));
    format!("{}{unit}", rounded(bytes / 1024f64.powi(power), 2))
}
