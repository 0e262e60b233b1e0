//! Instants in every known spelling, in JSON, CSV and text, come back in their true order.

use jiff::Timestamp;
use jiff::tz::{Offset, TimeZone};

use crate::support::Folder;

/// A strftime pattern, and the offset in minutes of the clock that it is given. All are exact to the second or finer.
const SPELLINGS: [(&str, i32); 25] = [
    ("%Y-%m-%dT%H:%M:%S%.3fZ", 0),
    ("%Y-%m-%dT%H:%M:%S%:z", 330),
    ("%Y-%m-%d %H:%M:%S,%3f", 0),
    ("%Y-%m-%d %H:%M:%S %z", -480),
    ("%Y-%m-%d %H:%M:%S CEST", 120),
    ("%Y-%m-%d %H:%M:%S GMT+2", 120),
    ("%Y-%m-%d %H:%M:%S Asia/Tokyo", 540),
    ("%Y/%m/%d %H:%M:%S", 0),
    ("%Y.%m.%d %H:%M:%S", 0),
    ("%Y-%b-%d %H:%M:%S", 0),
    ("%Y-%jT%H:%M:%S", 0),
    ("%Y%m%dT%H%M%SZ", 0),
    ("%Y%m%d %H:%M:%S", 0),
    ("%d/%b/%Y:%H:%M:%S %z", 60),
    ("%d-%b-%Y %H:%M:%S%.3f", 0),
    ("%a, %d %b %Y %H:%M:%S PDT", -420),
    ("%a %b %e %H:%M:%S %Y", 0),
    ("%a %b %e %H:%M:%S EST %Y", -300),
    ("%B %-d, %Y %-I:%M:%S %p", 0),
    ("%d.%m.%Y %H:%M:%S", 0),
    ("%m/%d/%Y %I:%M:%S %p", 0),
    ("%s", 0),
    ("%s%3f", 0),
    ("%b %e %H:%M:%S", 0),
    ("%m-%d %H:%M:%S%.3f", 0),
];

/// How a line is made of a time, an id and a date that is only talked of.
const LAYOUTS: [&str; 6] = [
    "TIME INFO id=ID due OTHER",
    "[TIME] id=ID\nKeyError: 'OTHER'\n\tat OTHER",
    "WARN TIME id=ID since OTHER\nseen again on OTHER",
    "10.0.0.ID - - [TIME] id=ID OTHER",
    r#"{"due":"OTHER","req":{"time":"OTHER"},"time":"TIME","msg":"id=ID \"time\":\"OTHER\""}"#,
    r#"level=info due=OTHER ts="TIME" id=ID"#,
];

fn ids(output: &str) -> Vec<usize> {
    output
        .split("id=")
        .skip(1)
        .map(|rest| rest.split(|c: char| !c.is_ascii_digit()).next().unwrap().parse().unwrap())
        .collect()
}

#[test]
fn every_spelling_gives_the_true_order_in_every_codec() {
    const EACH: usize = 8;
    for seed in 0..LAYOUTS.len() {
        let mut random = fastrand::Rng::with_seed(seed as u64);
        // An id is the rank of its instant. They lie from the 14th to the 27th of a month, so that no date reads two ways.
        let start: Timestamp = format!("2023-{:02}-14T00:00:00Z", random.u8(1..=12)).parse().unwrap();
        let mut ranks: Vec<usize> = (0..SPELLINGS.len() * EACH).collect();
        random.shuffle(&mut ranks);
        let (mut folder, mut names) = (Folder::new(), [const { String::new() }; 3]);
        for (index, ((format, minutes), ranks)) in SPELLINGS.iter().zip(ranks.chunks(EACH)).enumerate() {
            let zone = TimeZone::fixed(Offset::from_seconds(minutes * 60).unwrap());
            let (layout, mut files) =
                (LAYOUTS[(index + seed) % LAYOUTS.len()], [String::new(), String::new(), "id,timestamp\n".to_owned()]);
            for rank in ranks {
                let time = jiff::ZonedDateTime::new(
                    Timestamp::from_second(start.as_second() + *rank as i64 * 5003).unwrap(),
                    zone.clone(),
                );
                let (time, other) =
                    (time.strftime(format).to_string(), format!("20{}-01-02T03:04:05Z", random.u8(10..20)));
                files[0] +=
                    &(layout.replace("TIME", &time).replace("ID", &rank.to_string()).replace("OTHER", &other) + "\n");
                files[1] += &format!("{{\"id\":\"id={rank}\",\"timestamp\":\"{time}\"}}\n");
                files[2] += &format!("id={rank},\"{time}\"\n");
            }
            for ((ending, text), names) in ["log", "jsonl", "csv"].iter().zip(files).zip(&mut names) {
                let name = format!("{index}.{ending}");
                // The columns of all tables are typed by the first, so they are kept to one order of day and month.
                let text =
                    if *ending == "csv" && format.starts_with("%m/") { respelled_csv(ranks, start) } else { text };
                folder = folder.and(&name, text).changed_at(&name, "2023-12-31T00:00Z");
                *names += &format!(" {name}");
            }
        }
        for (command, names) in
            ["timeline", "sort -k .timestamp:timestamp", "sort -k .timestamp:timestamp"].iter().zip(names)
        {
            let out = folder.run(&format!("{command} --timezone UTC{names}")).clean();
            assert!(ids(&out).into_iter().eq(0..ranks.len()), "seed {seed}: {command}{names}\n{out}");
        }
    }
}

fn respelled_csv(ranks: &[usize], start: Timestamp) -> String {
    let row = |rank: &usize| format!("id={rank},{}\n", start.as_second() + *rank as i64 * 5003);
    "id,timestamp\n".to_owned() + &ranks.iter().map(row).collect::<String>()
}
