//! Takeover on a simulated log, which is cut at every write.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use super::log::{Attempt, Entries, Log, LogError, Reading};
use super::owner::Owner;
use crate::event::Batch;
use crate::registry::load_encoding;
use crate::runtime::replay::Plan;
use crate::runtime::shares::Shares;
use crate::time::{Now, SECOND};
use crate::transform::Port;
use crate::{Environment, Registry};

const EVENTS: usize = 120;
const BATCH: usize = 7;

/// What is committed.
#[derive(Default)]
struct Cluster {
    input: Vec<String>,
    output: Vec<(Port, String)>,
    state: Vec<(u64, String, Vec<u8>)>,
    state_start: u64,
    state_end: u64,
    /// How many claims there have been. Only the last can commit.
    epoch: u64,
    /// The write that fails, counted down. A commit can fail before or after it takes effect.
    cut: Option<usize>,
    refuses_trims: bool,
}

#[derive(Clone)]
struct Shared(Arc<Mutex<Cluster>>);

impl Shared {
    /// A second for each event, give or take four.
    fn new() -> Shared {
        let mut random = fastrand::Rng::with_seed(22);
        let event = |n| format!(r#"{{"n":{n},"ts":{},"g":{}}}"#, 1_700_000_000 + n + random.usize(..5), random.u8(..3));
        Shared(Arc::new(Mutex::new(Cluster { input: (0..EVENTS).map(event).collect(), ..Cluster::default() })))
    }

    fn get(&self) -> MutexGuard<'_, Cluster> {
        self.0.lock().unwrap()
    }

    fn write(&self) -> Attempt<()> {
        let mut cluster = self.get();
        let is_cut = cluster.cut == Some(0);
        cluster.cut = cluster.cut.and_then(|left| left.checked_sub(1));
        if is_cut { Err(LogError::Passing("cut".to_owned())) } else { Ok(()) }
    }

    async fn take_over(&self, plan: &Plan) -> Attempt<Owner> {
        let epoch = {
            let cluster = &mut *self.get();
            // Compaction, which leaves the last entry of each key.
            let mut seen = HashSet::new();
            cluster.state.reverse();
            cluster.state.retain(|(_, key, _)| seen.insert(key.clone()));
            cluster.state.reverse();
            cluster.epoch += 1;
            cluster.epoch
        };
        let log = Simulated { cluster: self.clone(), epoch, next: 0, output: Vec::new(), state: Vec::new() };
        Owner::take_over(Box::new(log), plan.clone(), 0).await
    }

    fn numbers(&self) -> Vec<u64> {
        let number = |line: &str| serde_json::from_str::<serde_json::Value>(line).unwrap()["n"].as_u64().unwrap();
        self.get().output.iter().map(|(_, line)| number(line)).collect()
    }
}

struct Simulated {
    cluster: Shared,
    epoch: u64,
    next: usize,
    output: Vec<(Port, String)>,
    state: Vec<(String, Vec<u8>)>,
}

impl Simulated {
    fn take(&mut self, count: usize) -> Batch {
        let mut batch = Batch::new();
        self.cluster.get().input.iter().skip(self.next).take(count).for_each(|line| batch.push_json(line));
        self.next += batch.len();
        batch
    }
}

impl Log for Simulated {
    fn place(&self) -> String {
        "the state".to_owned()
    }

    fn seek(&mut self, position: Option<&[u8]>) -> Attempt<()> {
        self.next = position.map_or(0, |position| position[0].into());
        Ok(())
    }

    fn position(&self) -> Vec<u8> {
        vec![self.next as u8]
    }

    fn read(&mut self, _: Duration) -> Attempt<Reading> {
        let batch = self.take(BATCH);
        Ok(if batch.is_empty() { Reading::Quiet } else { Reading::Events { receipt: vec![batch.len() as u8], batch } })
    }

    fn read_again(&mut self, receipt: &[u8]) -> Attempt<Option<Batch>> {
        Ok(Some(self.take(receipt[0].into())))
    }

    fn send(&mut self, port: Port, batch: &Batch) -> Attempt<u64> {
        self.output.extend(batch.iter().map(|event| (port, String::from_utf8(event.json().into()).unwrap())));
        self.cluster.write().map(|()| 0)
    }

    fn put(&mut self, key: &str, entry: &[u8]) -> Attempt<()> {
        self.state.push((key.to_owned(), entry.to_vec()));
        self.cluster.write()
    }

    fn commit(&mut self) -> Attempt<()> {
        self.cluster.write()?;
        {
            let cluster = &mut *self.cluster.get();
            if cluster.epoch != self.epoch {
                return Err(LogError::Passing("fenced".to_owned()));
            }
            cluster.output.append(&mut self.output);
            for (key, entry) in self.state.drain(..) {
                cluster.state.push((cluster.state_end, key, entry));
                cluster.state_end += 2;
            }
        }
        self.cluster.write()
    }

    /// The offsets lag here, as the end of what is committed can in a real log.
    fn state_offsets(&mut self) -> Attempt<std::ops::Range<u64>> {
        let cluster = self.cluster.get();
        Ok(cluster.state_start..cluster.state_end.saturating_sub(3))
    }

    fn entries(&mut self, from: Option<u64>) -> Attempt<Entries> {
        let entries = self.cluster.get().state.clone().into_iter().filter(move |(offset, ..)| Some(*offset) >= from);
        Ok(Box::new(entries.map(|(offset, _, entry)| Ok((offset, entry)))))
    }

    fn trim(&mut self, before: u64) {
        let cluster = &mut *self.cluster.get();
        if !cluster.refuses_trims {
            cluster.state.retain(|(offset, ..)| *offset >= before);
        }
    }
}

fn plan(transforms: &str) -> Plan {
    Plan {
        version: "1".to_owned(),
        transforms: transforms.to_owned(),
        build: Arc::new(|text| Registry::new().chain(text, &Environment::default())),
        load_encoding,
        cores: 1,
        pending_memory: 0,
        least_size: 0,
    }
}

/// Reads up to an event, with a commit after every second step and a checkpoint after every fifth. The clock follows the input,
/// so that each owner makes the same steps. At the end of the input an hour passes.
async fn serve(owner: &mut Owner, until: usize) -> Attempt<()> {
    loop {
        let reading = owner.log().read(Duration::ZERO)?;
        let (read, has_ended) = (usize::from(owner.log().position()[0]), matches!(reading, Reading::Quiet));
        let seconds = read as u64 + if has_ended { 3600 } else { 0 };
        let now = Now { wall: (1_700_000_004 + i128::from(seconds)) * SECOND, waited: Duration::from_secs(seconds) };
        owner.step(reading, now, &mut Shares::new(1, 0).join()).await?;
        if has_ended || read >= until {
            return owner.commit().map(drop);
        } else if read % (5 * BATCH) == 0 {
            owner.checkpoint()?;
        } else if read % (2 * BATCH) == 0 {
            owner.commit()?;
        }
    }
}

/// Takes over until the input has ended, and says how often that took.
async fn finish(cluster: &Shared, plan: &Plan) -> usize {
    for owners in 1.. {
        match async { serve(&mut cluster.take_over(plan).await?, usize::MAX).await }.await {
            Ok(()) => return owners,
            Err(LogError::Passing(cause)) => assert_eq!(cause, "cut"),
            Err(error) => panic!("{error}"),
        }
    }
    unreachable!()
}

const REORDER: &str = "type = 'reorder'\nsort_paths = ['.ts']\nrange = '5s'\nmax_hold = '1m'";
const WINDOW: &str = "window = { type = 'tumbling', size = '20s', time_path = '.ts', allowed_lateness = '5s' }";

/// The numbers of the input, by time.
fn sorted(cluster: &Shared) -> Vec<u64> {
    let mut events: Vec<serde_json::Value> = cluster.get().input.iter().map(|line| line.parse().unwrap()).collect();
    events.sort_by_key(|event| event["ts"].as_u64());
    events.iter().map(|event| event["n"].as_u64().unwrap()).collect()
}

#[tokio::test]
async fn a_cut_at_any_write_changes_nothing_in_the_output() {
    for (transforms, sorts) in [
        (REORDER.to_owned(), true),
        (format!("type = 'sort'\nsort_paths = ['.ts']\n{WINDOW}"), true),
        (
            "type = 'reorder'\nsort_paths = ['.ts']\nrange = '1s'\ngroup_by = ['.g']\non_late = 'route'".to_owned(),
            false,
        ),
        (
            format!(
                "type = 'top_k'\nk = 2\nsort_paths = ['.sum']\naggregate_by = ['.g']\naggregates.sum.sum = '.n'\n{WINDOW}"
            ),
            false,
        ),
    ] {
        let (plan, whole) = (plan(&transforms), Shared::new());
        finish(&whole, &plan).await;
        assert!(whole.get().output.len() >= 12);
        assert!(!sorts || whole.numbers() == sorted(&whole));
        for cut in 0.. {
            let cluster = Shared::new();
            *cluster.get() = Cluster {
                input: whole.get().input.clone(),
                cut: Some(cut),
                refuses_trims: cut % 2 == 0,
                ..Cluster::default()
            };
            if finish(&cluster, &plan).await == 1 {
                assert!(cut > 50);
                break;
            }
            assert_eq!(cluster.get().output, whole.get().output, "{transforms}, cut at {cut}");
        }
    }
}

#[tokio::test]
async fn an_owner_that_was_frozen_can_commit_nothing() {
    let (cluster, plan) = (Shared::new(), plan(REORDER));
    let mut frozen = cluster.take_over(&plan).await.unwrap();
    serve(&mut frozen, 50).await.unwrap();
    let mut next = cluster.take_over(&plan).await.unwrap();
    assert!(matches!(serve(&mut frozen, 100).await, Err(LogError::Passing(cause)) if cause == "fenced"));
    serve(&mut next, usize::MAX).await.unwrap();
    assert_eq!(cluster.numbers(), sorted(&cluster));
}

#[tokio::test]
async fn after_a_clean_stop_another_build_with_other_settings_goes_on_exactly() {
    let later = Plan { version: "2".to_owned(), ..plan(&REORDER.replace("5s", "9s")) };
    for cut in 0..12 {
        let cluster = Shared::new();
        let mut first = cluster.take_over(&plan(REORDER)).await.unwrap();
        serve(&mut first, 50).await.unwrap();
        first.close(Duration::ZERO).unwrap();
        cluster.get().cut = Some(cut);
        // A build trusts the steps that it wrote itself, so the cut makes no repeats.
        finish(&cluster, &later).await;
        assert_eq!(cluster.numbers(), sorted(&cluster));
    }
}

#[tokio::test]
async fn steps_that_cannot_be_trusted_make_repeats_and_no_loss() {
    for is_upgraded in [false, true] {
        let cluster = Shared::new();
        serve(&mut cluster.take_over(&plan(REORDER)).await.unwrap(), 60).await.unwrap();
        if !is_upgraded {
            cluster.get().input[45].insert(1, ' ');
        }
        finish(&cluster, &Plan { version: if is_upgraded { "2" } else { "1" }.to_owned(), ..plan(REORDER) }).await;
        let (mut seen, mut firsts) = (HashSet::new(), cluster.numbers());
        assert!(firsts.len() > EVENTS);
        firsts.retain(|n| seen.insert(*n));
        assert_eq!(firsts, sorted(&cluster));
    }
}

#[tokio::test]
async fn a_state_that_lacks_an_entry_or_has_a_foreign_one_is_refused() {
    for (damage, expected) in [(0, "are gone"), (1, "are gone"), (3, "are gone"), (usize::MAX, "does not know")] {
        let cluster = Shared::new();
        serve(&mut cluster.take_over(&plan(REORDER)).await.unwrap(), 60).await.unwrap();
        match damage {
            usize::MAX => cluster.get().state.push((1000, "x".to_owned(), b"{}".to_vec())),
            key => cluster.get().state.retain(|(_, own, _)| *own != key.to_string()),
        }
        let Err(LogError::Fatal(error)) = cluster.take_over(&plan(REORDER)).await else { panic!("{damage} was taken") };
        assert!(error.to_string().contains(expected), "{error}");
    }
}

#[tokio::test]
async fn a_state_that_has_expired_is_not_taken_for_a_new_one() {
    let (cluster, plan) = (Shared::new(), plan("type = 'reorder'\nsort_paths = ['.ts']\nrange = '5s'"));
    let mut owner = cluster.take_over(&plan).await.unwrap();
    assert!(!owner.wants_checkpoint(3599 * SECOND) && owner.wants_checkpoint(3600 * SECOND));
    {
        let cluster = &mut *cluster.get();
        (cluster.state, cluster.state_start) = (Vec::new(), cluster.state_end);
    }
    let outcome = cluster.take_over(&plan).await;
    assert!(matches!(outcome, Err(LogError::Fatal(error)) if error.to_string().contains("has expired")));
}
