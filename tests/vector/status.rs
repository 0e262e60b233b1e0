//! What the log, `/status` and the status page say of senders.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value as Json, json};

use crate::peer::{Client, eventually, free_address};
use crate::process::Stage;
use crate::proto;
use crate::site::get;

const ODD_NAME: &str = "<script>alert(\"x\")</script>&\u{1b}[2J";

fn event(host: &str, seconds_ago: i64) -> Vec<u8> {
    let time = Timestamp::now() - SignedDuration::from_secs(seconds_ago);
    proto::log(json!({"timestamp": time.to_string(), "host": host, "message": "private"}))
}

#[test]
fn the_sender_that_is_waited_for_is_shown_and_its_name_stays_text() {
    let metrics = free_address();
    let stage = Stage::start(&format!(
        "[metrics]\naddress = '{metrics}'\n[[transforms]]\ntype = 'reorder'\nsort_paths = ['.timestamp']\nrange = '5s'"
    ));
    Client::new(stage.address).push(&[event("web-1", 0), event(ODD_NAME, 20)]).unwrap();
    let status = eventually("the sender to be named", || {
        let status: Json = serde_json::from_str(get(metrics, "/status")?.split_once("\r\n\r\n")?.1).unwrap();
        (status["senders"].as_array()?.len() == 2).then_some(status)
    });
    let worst = &status["senders"][0];
    assert!(
        worst["name"].as_str().unwrap().starts_with("<script>") && worst["lag_seconds"].as_f64().unwrap() >= 20.0,
        "{status}"
    );
    assert_eq!((&status["transforms"][0]["held_events"], &status["senders"][1]["name"]), (&json!(2), &json!("web-1")));

    let [page, figures] = ["/", "/metrics"].map(|path| get(metrics, path).unwrap());
    assert!(
        page.contains("Waiting for") && page.contains("&lt;script&gt;alert(&quot;x&quot;)&lt;/script&gt;&amp;"),
        "{page}"
    );
    assert!(figures.contains("streamsort_senders{") && !figures.contains("web-1"));
    stage.process.wait_for_log("and the output waits for it");
    for text in [&page, &status.to_string(), &stage.process.log()] {
        assert!(text.contains("alert") && !text.contains("private") && !text.contains('\u{1b}'), "{text}");
    }
    assert!(!page.contains("<script"));
}
