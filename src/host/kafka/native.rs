//! What `rdkafka` does not offer, taken from librdkafka itself. All the `unsafe` of this host is here.

use std::collections::HashMap;
use std::ffi::{CStr, CString};

use rdkafka::bindings;
use rdkafka::consumer::{BaseConsumer, Consumer as _};
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::message::BorrowedMessage;

use super::client::{QUERY_TIMEOUT, Reports};
use crate::event::record::Attributes;

/// Appends a record's headers. `rdkafka` panics on a name that is not UTF-8, and any producer can write one.
pub(super) fn put_headers(message: &BorrowedMessage<'_>, out: &mut Vec<u8>) {
    let mut headers = std::ptr::null_mut();
    let (mut name, mut value, mut size) = (std::ptr::null(), std::ptr::null(), 0);
    // SAFETY: the message outlives this call, and owns all that is pointed to. A pointer is used only after the call that set it
    // has succeeded: a name then ends with a zero, and a value that is not null has `size` bytes.
    unsafe {
        if Code::from(bindings::rd_kafka_message_headers(message.ptr(), &mut headers)) != Code::NoError {
            return;
        }
        for index in 0.. {
            if Code::from(bindings::rd_kafka_header_get_all(headers, index, &mut name, &mut value, &mut size))
                != Code::NoError
            {
                return;
            }
            let value = (!value.is_null()).then(|| std::slice::from_raw_parts(value.cast::<u8>(), size));
            Attributes::put_header(CStr::from_ptr(name).to_bytes(), value, out);
        }
    }
}

/// The epoch of the leader that wrote a record, or -1 if the broker does not say.
pub(super) fn leader_epoch(message: &BorrowedMessage<'_>) -> i32 {
    // SAFETY: the message outlives this call.
    unsafe { bindings::rd_kafka_message_leader_epoch(message.ptr()) }
}

/// The ids of those topics for which the cluster tells one. A topic that is made anew has another.
pub(super) fn topic_ids<'a>(
    client: &BaseConsumer<Reports>,
    topics: impl Iterator<Item = &'a String>,
) -> HashMap<String, u128> {
    let names: Vec<CString> = topics.filter_map(|topic| CString::new(&topic[..]).ok()).collect();
    let mut pointers: Vec<_> = names.iter().map(|name| name.as_ptr()).collect();
    let (client, mut ids) = (client.client().native_ptr(), HashMap::new());
    // SAFETY: the client and the names outlive these calls, and each thing that is made is destroyed once, after its last use. The
    // event owns its result, which is null unless the event is of that kind, and then has `count` descriptions.
    unsafe {
        let topics = bindings::rd_kafka_TopicCollection_of_topic_names(pointers.as_mut_ptr(), pointers.len());
        let queue = bindings::rd_kafka_queue_new(client);
        bindings::rd_kafka_DescribeTopics(client, topics, std::ptr::null(), queue);
        let event = bindings::rd_kafka_queue_poll(queue, QUERY_TIMEOUT.as_millis() as i32);
        if !event.is_null() {
            let (result, mut count) = (bindings::rd_kafka_event_DescribeTopics_result(event), 0);
            if !result.is_null() && Code::from(bindings::rd_kafka_event_error(event)) == Code::NoError {
                let all = bindings::rd_kafka_DescribeTopics_result_topics(result, &mut count);
                for topic in (0..count).map(|index| *all.add(index)) {
                    let name = CStr::from_ptr(bindings::rd_kafka_TopicDescription_name(topic)).to_string_lossy();
                    let id = bindings::rd_kafka_TopicDescription_topic_id(topic);
                    let halves = [
                        bindings::rd_kafka_Uuid_most_significant_bits(id),
                        bindings::rd_kafka_Uuid_least_significant_bits(id),
                    ];
                    ids.insert(name.into_owned(), u128::from(halves[0] as u64) << 64 | u128::from(halves[1] as u64));
                }
            }
            bindings::rd_kafka_event_destroy(event);
        }
        bindings::rd_kafka_queue_destroy(queue);
        bindings::rd_kafka_TopicCollection_destroy(topics);
    }
    ids.retain(|_, id| *id != 0);
    ids
}
