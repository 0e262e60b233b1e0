"""The benchmark's job in Quix Streams: reorder each partition by `timestamp` within 5 s, exactly once.

Its arguments are the brokers, the input topic and the output topic. Quix Streams has no reordering of its own. Its nearest
operator collects windows of event time in its state store, so each second is collected, sorted and sent when it closes.
"""

import sys
from datetime import datetime
from typing import Any

from quixstreams import Application

Event = dict[str, Any]


def event_time(event: Event, *_: Any) -> int:
    return int(datetime.fromisoformat(event["timestamp"]).timestamp() * 1000)


def in_order(window: dict[str, Any]) -> list[Event]:
    return sorted(window["value"], key=lambda event: event["timestamp"])


def main(brokers: str, source: str, sink: str) -> None:
    app = Application(
        broker_address=brokers,
        consumer_group=sink,
        auto_offset_reset="earliest",
        processing_guarantee="exactly-once",
        commit_interval=1.0,
        loglevel="WARNING",
    )
    events = app.dataframe(app.topic(source, timestamp_extractor=event_time))
    windows = events.tumbling_window(1000, grace_ms=5000).collect().final()
    windows.apply(in_order, expand=True).to_topic(app.topic(sink))
    app.run()


if __name__ == "__main__":
    main(*sys.argv[1:])
