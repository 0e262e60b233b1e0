//! Seeded web server logs: 10,000 events a second from 10,000 hosts, of about 250 bytes each.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

const MICROS_APART: u64 = 100;
const START_MICROS: u64 = 1_735_689_600_000_000;

#[derive(Clone, Copy, PartialEq)]
pub enum Order {
    /// One event in five is delayed by up to 4 s.
    Jittered,
    Shuffled,
    Reversed,
}

/// One event's values.
pub struct Request {
    /// Its place in the file.
    pub number: u64,
    pub time: String,
    pub host: u64,
    pub level: &'static str,
    pub status: u64,
    pub millis: f64,
    /// Random bits, for whatever else a line needs.
    pub noise: u64,
}

/// Makes a line, without its end.
pub type Layout = fn(&Request) -> String;

impl Request {
    pub fn members(&self) -> [String; 7] {
        let Request { time, host, level, status, millis, noise, .. } = self;
        [
            format!(r#""level":"{level}""#),
            format!(r#""host":"node-{host:04}""#),
            format!(r#""time":"{time}""#),
            format!(r#""request":{{"verb":"GET","url":"/shop/v1/baskets/{}","status":{status}}}"#, noise % 99_999_989),
            format!(r#""trace":"{noise:016x}{:016x}""#, noise.reverse_bits()),
            format!(r#""millis":{millis}"#),
            format!(
                r#""text":"answered \"{}\" from cache shard {}""#,
                ["basket", "offers", "recommendations"][*noise as usize % 3],
                noise % 17
            ),
        ]
    }

    pub fn json(&self) -> String {
        format!("{{{}}}", self.members().join(","))
    }

    /// As one of sixty services writes it, of which a few write most. Each has its own order of fields and one field of its own,
    /// some fields come and go, and a few events have a stack trace.
    pub fn mixed_json(&self) -> String {
        let mut random = fastrand::Rng::with_seed(self.noise);
        let (service, mut members) = ((60.0 * random.f64().powi(3)) as u64, Vec::from(self.members()));
        let own = ["null", "true", "4711", "-0.5", r#""Zürich""#, "[]", "[1,2,3]", r#"{"retry":false}"#];
        members.push(format!(r#""extra_{service}":{}"#, own[random.usize(..own.len())]));
        let trace =
            if random.u8(..32) == 0 { r"\n\tat shop.Basket.put(Basket.java:41)".repeat(8) } else { String::new() };
        members[6] =
            format!(r#""text":"{}{trace}""#, &"answered from the cache of the second shard"[..random.usize(..40)]);
        fastrand::Rng::with_seed(service).shuffle(&mut members);
        members.retain(|member| {
            !(member.starts_with(r#""request""#) || member.starts_with(r#""trace""#)) || random.u8(..5) > 0
        });
        format!("{{{}}}", members.join(","))
    }

    pub fn log_line(&self) -> String {
        let Request { time, host, level, status, millis, noise, .. } = self;
        format!(
            "{time} {level} node-{host:04} GET /shop/v1/baskets/{noise} answered {status} in {millis} ms, trace {noise:x}"
        )
    }

    /// The first row comes with the header.
    pub fn csv_row(&self) -> String {
        let Request { number, time, host, level, status, millis, noise } = self;
        let header = if *number == 0 { "level,time,host,url,status,millis,trace\n" } else { "" };
        format!("{header}{level},{time},node-{host:04},/shop/v1/baskets/{noise},{status},{millis},{noise:x}")
    }
}

pub fn write(path: &Path, events: u64, order: Order, layout: Layout) -> io::Result<()> {
    let (mut out, mut random) = (BufWriter::with_capacity(1 << 20, File::create(path)?), fastrand::Rng::with_seed(7));
    for number in 0..events {
        let micros = match order {
            Order::Jittered => {
                START_MICROS + number * MICROS_APART - if random.u8(..5) == 0 { random.u64(..4_000_000) } else { 0 }
            }
            Order::Shuffled => START_MICROS + random.u64(..events * MICROS_APART),
            Order::Reversed => START_MICROS + (events - number) * MICROS_APART,
        };
        let request = Request {
            number,
            time: format!("{:.6}", jiff::Timestamp::from_microsecond(micros as i64).map_err(io::Error::other)?),
            host: random.u64(..10_000),
            level: ["info", "info", "debug", "warn", "error"][random.usize(..5)],
            status: [200, 200, 200, 304, 404, 500][random.usize(..6)],
            millis: (-50_000.0 * (1.0 - random.f64()).ln()).round() / 1000.0,
            noise: random.u64(..),
        };
        writeln!(out, "{}", layout(&request))?;
    }
    // Otherwise the kernel writes it out during the first measurement.
    out.into_inner()?.sync_all()
}
