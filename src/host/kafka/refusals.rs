//! What the outputs of a group's partition have refused.
//!
//! A refusal aborts the transaction, and with it the records around the culprit. So the culprit is noted here, the partition goes on
//! from its last commit, and the record is known when it comes again.

use std::time::{Duration, Instant};

use foldhash::HashMap;
use rdkafka::error::RDKafkaErrorCode as Code;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::client::Undelivered;
use super::writer::{Destination, LARGEST_BATCH, refusal};
use crate::event::Event;
use crate::time::{Nanos, wall_clock};

/// After this, the output is tried again, since its settings may have changed.
const REMEMBERED_FOR: Duration = Duration::from_secs(60);
const LEAST_BATCH: usize = 256;
/// A batch with a culprit that cannot be told is sent again in so many parts.
const PARTS: usize = 32;

pub(super) struct Refusals {
    known: HashMap<Culprit, Refusal>,
    /// The part that each record of a refused batch is sent in, by its tag.
    suspects: HashMap<usize, usize>,
    parts: usize,
    /// The most that a batch may hold, if a topic that does not tell its limit has refused larger ones.
    pub batch_size: usize,
}

/// One record, or all of a kind for the topic with this hash. To find those one by one would take long.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Culprit {
    Tagged(usize),
    Keyless(u64),
    Untimely(u64),
}

#[derive(Clone)]
pub(super) struct Refusal {
    pub cause: String,
    pub is_too_large: bool,
    since: Instant,
}

/// What to do with a record.
pub(super) enum Verdict {
    Refused(Refusal),
    /// Send the record in one batch with others of the same part, or else with those that are not suspect.
    Send(Option<usize>),
}

impl Default for Refusals {
    fn default() -> Refusals {
        Refusals { known: HashMap::default(), suspects: HashMap::default(), parts: 0, batch_size: LARGEST_BATCH }
    }
}

/// What tells an event from others on its way to `topic`. A record goes by its place, since a program may give it other bytes the next
/// time. Its rough size tells apart the events that a program has made of one.
pub(super) fn tag(topic: &str, event: Event<'_>) -> usize {
    let seed = xxh3_64(topic.as_bytes());
    let Some((Some(offset), partition)) =
        event.record_parts().map(|(record, own)| (record.offset, own.map_or(0, |own| own.partition)))
    else {
        return xxh3_64_with_seed(event.bytes, seed) as usize;
    };
    let place =
        u128::from(offset as u64) << 64 | u128::from(partition) << 32 | u128::from(event.bytes.len().leading_zeros());
    xxh3_64_with_seed(&place.to_le_bytes(), xxh3_64_with_seed(event.topic().unwrap_or_default().as_bytes(), seed))
        as usize
}

/// The kinds that a record is of, among those that a topic may refuse.
fn kinds(to: &Destination, has_key: bool, time: Option<Nanos>) -> [Option<Culprit>; 2] {
    let (topic, (before, after)) = (xxh3_64(to.topic.as_bytes()), to.output.time_limits);
    let is_untimely = time.is_some_and(|time| !(-before..=after).contains(&(time - wall_clock())));
    [(!has_key).then_some(Culprit::Keyless(topic)), is_untimely.then_some(Culprit::Untimely(topic))]
}

impl Refusals {
    /// Notes the culprits among the records that a writer with this `batch_size` could not deliver `to` one output. A broker blames a
    /// whole batch, so a culprit is one that was alone, or that the topic's settings explain. With none, the search is narrowed.
    pub fn learn(&mut self, to: &Destination, undelivered: &[Undelivered], batch_size: usize) {
        let is_too_large =
            |own: &Undelivered| matches!(own.code, Code::MessageSizeTooLarge | Code::MessageBatchTooLarge);
        let blamed =
            undelivered.iter().filter(|own| own.topic == to.topic).filter_map(|own| Some((own, refusal(own)?)));
        let (blamed, mut has_culprit): (Vec<_>, _) = (blamed.collect(), false);
        for (own, cause) in &blamed {
            let explained = match (own.code, kinds(to, own.has_key, own.time)) {
                (Code::InvalidRecord, [keyless, _]) => keyless,
                (Code::InvalidTimestamp, [_, untimely]) => untimely,
                _ => (own.size > batch_size).then_some(Culprit::Tagged(own.tag)),
            };
            if let Some(culprit) = explained.or((blamed.len() == 1).then_some(Culprit::Tagged(own.tag))) {
                let refusal = Refusal { cause: cause.clone(), is_too_large: is_too_large(own), since: Instant::now() };
                self.known.insert(culprit, refusal);
                has_culprit = true;
            }
        }
        if has_culprit || blamed.is_empty() {
            return;
        } else if batch_size > LEAST_BATCH && blamed.iter().any(|(own, _)| is_too_large(own)) {
            return self.batch_size = batch_size / 2;
        }
        for part in blamed.chunks(blamed.len().div_ceil(PARTS)) {
            self.parts += 1;
            self.suspects.extend(part.iter().map(|(own, _)| (own.tag, self.parts)));
        }
    }

    #[inline]
    pub fn judge(&self, to: &Destination, tag: usize, event: Event<'_>) -> Verdict {
        if self.known.is_empty() && self.suspects.is_empty() {
            return Verdict::Send(None);
        }
        let record = event.record().unwrap_or_default();
        let mut names =
            kinds(to, record.key.is_some(), record.time).into_iter().flatten().chain([Culprit::Tagged(tag)]);
        let refusal = names.find_map(|name| self.known.get(&name));
        refusal.map_or_else(
            || Verdict::Send(self.suspects.get(&tag).copied()),
            |refusal| Verdict::Refused(refusal.clone()),
        )
    }

    /// To be called at a commit, when the records that were noted have been dealt with.
    pub fn forget_old(&mut self) {
        let had_any = !self.known.is_empty();
        self.known.retain(|_, refusal| refusal.since.elapsed() < REMEMBERED_FOR);
        if had_any && self.known.is_empty() {
            self.suspects = HashMap::default();
        }
    }

    /// Has the culprits sent again, each in a batch of its own.
    pub fn try_again(&mut self) {
        for (culprit, _) in self.known.drain() {
            self.parts += 1;
            self.suspects.extend(if let Culprit::Tagged(tag) = culprit { Some((tag, self.parts)) } else { None });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::cluster::Output;
    use super::*;
    use crate::event::Batch;

    #[test]
    fn a_culprit_that_nothing_explains_is_found_and_no_other_is_blamed() {
        let output = Output { partitions: 1, limit: 1 << 20, time_limits: (Nanos::MAX, Nanos::MAX) };
        let (to, mut batch) = (Destination { topic: "out".to_owned(), output, is_by_key: false }, Batch::new());
        (0..5000).for_each(|n| batch.push_json(n.to_string()));
        let (mut refusals, culprit) = (Refusals::default(), tag("out", batch.event(3777)));
        let verdict = |refusals: &Refusals, event| match refusals.judge(&to, tag("out", event), event) {
            Verdict::Send(part) => Ok(part),
            Verdict::Refused(_) => Err(()),
        };
        for _ in 0..4 {
            let with_culprit = verdict(&refusals, batch.event(3777));
            let failed =
                batch.iter().filter(|event| verdict(&refusals, *event) == with_culprit).map(|event| tag("out", event));
            let undelivered = |tag| Undelivered {
                tag,
                code: Code::InvalidRecord,
                topic: "out".to_owned(),
                size: 4,
                has_key: true,
                time: None,
            };
            refusals.learn(&to, &Vec::from_iter(failed.map(undelivered)), LARGEST_BATCH);
        }
        let refused = batch.iter().filter(|event| verdict(&refusals, *event).is_err());
        assert!(refused.map(|event| tag("out", event)).eq([culprit]));
    }
}
