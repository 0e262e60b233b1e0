//! The interface for transforms of one's own.

use std::io::{self, Read, Write};
use std::time::{Duration, SystemTime};

use streamsort::{Batch, Environment, Now, Output, Path, Port, Registry, Result, Setting, State};
use streamsort::{Transform, TransformType, Value, async_trait};

fn path(text: &str) -> Path {
    text.parse().unwrap()
}

fn batch(lines: &[&str]) -> Batch {
    let mut batch = Batch::new();
    lines.iter().for_each(|line| batch.push_json(line));
    batch
}

#[test]
fn fields_read_with_their_types() {
    let events = batch(&[r#"{"i":-3,"f":1.5,"s":"a\n","n":null,"o":{"b":[true]},"long":123456789012345678901}"#, "{"]);
    let get = |index: usize, text: &str| events.iter().nth(index).unwrap().get(&path(text));
    let wanted = [
        (".i", Value::Integer(-3)),
        (".f", Value::Float(1.5)),
        (".s", "a\n".into()),
        (".n", Value::Null),
        (".o", Value::Json(r#"{"b":[true]}"#.to_owned())),
        (".o.b[0]", true.into()),
        (".long", Value::Json("123456789012345678901".to_owned())),
    ];
    wanted.into_iter().for_each(|(text, value)| assert_eq!(get(0, text).unwrap(), Some(value), "{text}"));
    assert_eq!(get(0, ".absent").unwrap(), None);
    assert!(get(1, ".i").is_err() && ".a[".parse::<Path>().is_err());
}

#[test]
fn a_field_is_set_in_place_or_the_event_is_left_as_it_was() {
    let events = batch(&[r#"{"a":1.50,"b":2}"#, "{"]);
    let [mut good, mut bad] = [0, 1].map(|index| events.iter().nth(index).unwrap().to_owned());
    good.set(&path(".b"), "\"").unwrap();
    good.set(&path(".c.d"), Value::Json("[1]".to_owned())).unwrap();
    assert!(good.set(&path("%meta"), 1).is_err() && good.set(&path(".a"), Value::Json("[".to_owned())).is_err());
    assert!(bad.set(&path(".a"), 1).is_err());
    assert_eq!([good.as_event().json(), bad.as_event().json()], [&br#"{"a":1.50,"b":"\"","c":{"d":[1]}}"#[..], b"{"]);
}

#[test]
fn an_event_of_vectors_keeps_times_bytes_and_metadata_also_when_it_is_stored() {
    let mut events = Batch::new();
    events.push_vector(&batch(&[r#"{"a":1}"#]).iter().next().unwrap().to_vector());
    let mut event = events.iter().next().unwrap().to_owned();
    let year_9000 = SystemTime::UNIX_EPOCH + Duration::new(221_845_392_000, 7);
    let fields =
        [(".t", year_9000.into()), (".raw", Value::Bytes(vec![0xff])), ("%from", "x".into()), (".a", 2.into())];
    fields.iter().for_each(|(text, value)| event.set(&path(text), value.clone()).unwrap());
    let mut stored = Vec::new();
    Batch::from_iter([event.as_event()]).write_to(&mut stored).unwrap();
    let read = Batch::read_from(&mut &stored[..]).unwrap();
    let event = read.iter().next().unwrap();
    fields.into_iter().for_each(|(text, value)| assert_eq!(event.get(&path(text)).unwrap(), Some(value), "{text}"));
}

/// A built-in transform under another name.
struct Wrapper(Box<dyn Transform>);

#[async_trait]
impl Transform for Wrapper {
    async fn process(&mut self, batch: Batch, now: Now, output: &mut dyn Output) -> Result<()> {
        self.0.process(batch, now, output).await
    }

    async fn finish(&mut self, now: Now, output: &mut dyn Output) -> Result<()> {
        self.0.finish(now, output).await
    }
}

impl State for Wrapper {
    fn save(&mut self, out: &mut dyn Write) -> io::Result<()> {
        self.0.save(out)
    }

    fn load(&mut self, input: &mut dyn Read) -> io::Result<()> {
        self.0.load(input)
    }
}

#[tokio::test]
async fn a_wrapper_in_a_chain_keeps_the_state_of_what_it_wraps() {
    let most = Setting::count("most", "How many are held").default("5");
    let registry = Registry::new().with(TransformType::new("hold", "Holds events", &[most], |options| {
        let most: usize = options.get("most")?;
        streamsort::from_toml(&format!("type = 'reorder'\nsort_paths = ['.n']\nmax_events = {most}")).map(Wrapper)
    }));
    let build =
        || registry.from_toml("transforms = [{type = 'hold'}, {type = 'hold'}]", &Environment::default()).unwrap();
    let (mut first, mut second, mut state, mut output) = (build(), build(), Vec::new(), Vec::<(Port, Batch)>::new());
    first.process(batch(&[r#"{"n":2}"#, r#"{"n":1}"#]), Now::default(), &mut output).await.unwrap();
    first.snapshot(&mut state).unwrap();
    second.restore(&mut &state[..]).unwrap();
    second.finish(Now::default(), &mut output).await.unwrap();
    let events: Vec<_> = output.iter().flat_map(|(_, batch)| batch.iter()).map(|event| event.json()).collect();
    assert_eq!(events, [&br#"{"n":1}"#[..], br#"{"n":2}"#]);
    let counts: Vec<_> =
        second.counts().into_iter().map(|counts| (counts.name, counts.received, counts.emitted)).collect();
    assert_eq!(counts, [("hold".to_owned(), 0, 2), ("hold_2".to_owned(), 2, 2)]);
}

#[test]
fn an_option_that_is_read_as_another_type_is_an_error() {
    let build = |options: &streamsort::Options| {
        options.get::<bool>("most").and_then(|_| streamsort::from_toml("")).map(Wrapper)
    };
    let registry = Registry::new().with(TransformType::new("hold", "", &[Setting::count("most", "")], build));
    let error = registry.from_toml("type = 'hold'\nmost = 1", &Environment::default()).err().unwrap();
    assert!(error.to_string().contains("line 2: most: the transform reads it as bool"), "{error}");
}
