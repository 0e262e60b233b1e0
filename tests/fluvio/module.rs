//! The SmartModule at `STREAMSORT_MODULE`, in a real broker and under Fluvio's consumer.

use std::collections::BTreeMap;

use fluvio::{SmartModuleContextData, SmartModuleInvocation, SmartModuleInvocationWasm, SmartModuleKind};
use futures_util::{Stream, StreamExt};

use crate::cluster::{Cluster, WAIT_LIMIT, consumer, topic, topic_with_segments};
use crate::{REORDER, command_line, jittered, sorted, values};

const FLUSH: &str = r#"{"streamsort":"flush"}"#;

/// The values of the topic `in`, through the module.
async fn through_module(
    cluster: &Cluster,
    params: &[(&str, &str)],
) -> impl Stream<Item = Result<String, String>> + use<> {
    let path = std::env::var_os("STREAMSORT_MODULE").expect("set STREAMSORT_MODULE to what `cargo smartmodule` built");
    let params: BTreeMap<_, _> = params.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
    let invocation = SmartModuleInvocation {
        wasm: SmartModuleInvocationWasm::adhoc_from_bytes(&std::fs::read(path).unwrap()).unwrap(),
        kind: SmartModuleKind::Generic(SmartModuleContextData::None),
        params: params.into(),
        name: Some("streamsort".to_owned()),
    };
    let client = cluster.client().await;
    let records = client.consumer_with_config(consumer("in", 0).smartmodule(vec![invocation]).build().unwrap()).await;
    records.unwrap().map(move |record| {
        let _connected = &client;
        record.map(|record| values(&[record]).remove(0)).map_err(|error| error.to_string())
    })
}

async fn first<T>(count: usize, stream: impl Stream<Item = T>) -> Vec<T> {
    tokio::time::timeout(WAIT_LIMIT, stream.take(count).collect()).await.expect("records never came")
}

#[tokio::test]
#[ignore = "needs FLUVIO_RUN_BIN and STREAMSORT_MODULE"]
async fn it_orders_a_backlog_of_many_fetches_and_segments() {
    let cluster = Cluster::start().await;
    cluster.create("in", topic_with_segments(5 << 20, None)).await;
    let events = jittered(0, 250_000);
    cluster.produce("in", 0, &events).await;
    cluster.produce("in", 0, &[FLUSH]).await;
    let output = first(events.len(), through_module(&cluster, &[("config", REORDER)]).await).await;
    assert!(output.into_iter().eq(sorted(events).into_iter().map(Ok)));
}

#[tokio::test]
#[ignore = "needs FLUVIO_RUN_BIN and STREAMSORT_MODULE"]
async fn a_segment_that_releases_nothing_is_an_error_and_filler_prevents_it() {
    let cluster = Cluster::start().await;
    cluster.create("in", topic_with_segments(100_000, None)).await;
    let events = jittered(0, 20_000);
    cluster.produce("in", 0, &events).await;
    cluster.produce("in", 0, &[FLUSH]).await;
    let window = "window = { type = 'tumbling', size = '1m', time_path = { path = '.t', unit = 'ms' }, allowed_lateness = '5s' }";
    let config = format!("[[transforms]]\ntype = 'top_k'\nk = 3\nsort_paths = ['.n']\n{window}");

    let expected = command_line(&config, &events);
    let output = through_module(&cluster, &[("config", &config), ("filler", "{}")]).await;
    let output = first(expected.len(), output.filter(|value| std::future::ready(value.as_deref() != Ok("{}")))).await;
    assert!(output.into_iter().eq(expected.into_iter().map(Ok)));

    // The broker skips to the end of the backlog, so the module only finds out when more is written.
    let keep_writing = async {
        loop {
            cluster.produce("in", 0, &[FLUSH]).await;
            tokio::time::sleep(std::time::Duration::from_millis(500)).await;
        }
    };
    let output = tokio::select! {
        output = first(1, through_module(&cluster, &[("config", &config)]).await) => output,
        never = keep_writing => never,
    };
    assert!(matches!(&output[0], Err(error) if error.contains("never came")), "{output:?}");
    assert!(std::fs::read_to_string(cluster.dir().join("spu.log")).unwrap().contains("streamsort: stopped at offset"));
}

#[tokio::test]
#[ignore = "needs FLUVIO_RUN_BIN and STREAMSORT_MODULE"]
async fn a_refusal_reaches_the_consumer() {
    let cluster = Cluster::start().await;
    cluster.create("in", topic(1)).await;
    let output = first(1, through_module(&cluster, &[("config", &REORDER.replace("'off'", "'5s'"))]).await).await;
    assert!(matches!(&output[0], Err(error) if error.contains("max_hold") && error.contains("clock")), "{output:?}");
    println!("{output:?}");
}
