//! Whether the speed holds for other inputs.

use std::io;

use crate::Bench;
use crate::data::{self, Layout, Order, Request};
use crate::measure::ours;

const USUAL_BYTES: u64 = 250;

struct Shape {
    name: &'static str,
    layout: Layout,
    /// The first key and any other flags.
    key: &'static str,
    event_bytes: u64,
    /// For `sort` and for `reorder`, if the shape says anything about it.
    orders: [Option<Order>; 2],
}

fn rearranged(request: &Request, change: impl FnOnce(&mut [String; 7])) -> String {
    let mut members = request.members();
    change(&mut members);
    format!("{{{}}}", members.join(","))
}

fn shapes() -> Vec<Shape> {
    let (both, sort_only) = ([Some(Order::Shuffled), Some(Order::Jittered)], [Some(Order::Shuffled), None]);
    let shape = |name, key, layout: Layout| Shape { name, layout, key, event_bytes: USUAL_BYTES, orders: both };
    vec![
        shape("the usual events", ".time", Request::json),
        shape("from a pipe", ".time", Request::json),
        Shape {
            event_bytes: 60,
            ..shape("60-byte events", ".time", |r| format!(r#"{{"time":"{}","host":"node-{:04}"}}"#, r.time, r.host))
        },
        Shape {
            event_bytes: 10_000,
            ..shape("10 KB events", ".time", |r| {
                rearranged(r, |members| {
                    members[6] = format!(
                        r#""text":"{}""#,
                        r"at shop.Basket.total(Basket.java:41) called by its servlet\n".repeat(163)
                    )
                })
            })
        },
        shape("the key last", ".time", |r| rearranged(r, |members| members[2..].rotate_left(1))),
        shape("the key nested", ".meta.at.time", |r| {
            rearranged(r, |members| members[2] = format!(r#""meta":{{"at":{{{}}}}}"#, members[2]))
        }),
        shape("the key escaped", ".time", |r| {
            rearranged(r, |members| members[2] = format!(r#""\u0074ime":"{}""#, r.time.replace(':', r"\u003a")))
        }),
        shape("fields in varying order", ".time", |r| {
            rearranged(r, |members| fastrand::Rng::with_seed(r.noise).shuffle(members))
        }),
        Shape {
            orders: sort_only,
            ..shape("keys with a long common prefix", ".text", |r| {
                rearranged(r, |members| {
                    members[6] = format!(
                        r#""text":"/var/log/pods/production/shop/basket-service/containers/main/{:x}""#,
                        r.noise
                    )
                })
            })
        },
        Shape { orders: sort_only, ..shape("few distinct keys", ".level", Request::json) },
        Shape { orders: [Some(Order::Reversed); 2], ..shape("reversed input", ".time", Request::json) },
        Shape {
            orders: [None, Some(Order::Jittered)],
            ..shape("a million groups", ".time --group-by .host", |r| {
                rearranged(r, |members| members[1] = format!(r#""host":"n{:06}""#, r.noise % 1_000_000))
            })
        },
        shape("a VRL key", r#"'{ vrl = "to_string!(.time)" }'"#, Request::json),
    ]
}

pub fn run(bench: &Bench) -> io::Result<()> {
    println!("| Input | sort, MB/s | reorder, MB/s |\n|---|---|---|");
    for shape in shapes().into_iter().filter(|shape| bench.wants(shape.name)) {
        let mut cells = Vec::new();
        for (order, command) in shape.orders.into_iter().zip(["sort", "reorder"]) {
            let Some(order) = order else {
                cells.push("-".to_owned());
                continue;
            };
            data::write(&bench.folder.join("in"), bench.events * USUAL_BYTES / shape.event_bytes, order, shape.layout)?;
            // Reversed events would all be late under a short range.
            let bound = match (command, order) {
                ("sort", _) => "",
                (_, Order::Reversed) => "--range 1h",
                _ => "--range 5s",
            };
            let input = if shape.name.contains("pipe") { "< <(cat in)" } else { "in" };
            let figures = bench.medians(&[ours(&format!(
                "{command} -k {} {bound} --memory-limit 4G --on-error fail {input}",
                shape.key
            ))])?;
            cells.push(format!("{:.0}", bench.input_megabytes()? / figures[0].seconds));
        }
        println!("| {} | {} |", shape.name, cells.join(" | "));
    }
    Ok(())
}
