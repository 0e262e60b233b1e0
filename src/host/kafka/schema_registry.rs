//! A client of Confluent's schema registry, and of those that have its interface.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use hyper::StatusCode;
use hyper::header::ACCEPT;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;

use super::client::{BROKER_TIMEOUT, block_on, lock};
use crate::codec::schema::Schema;
use crate::error::Result;
use crate::host::net::http::{Endpoint, HttpClient};
use crate::options::variables::quote_peer;
use crate::time::RateLimit;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a registry that is away is left alone.
pub(super) const RETRY_PAUSE: Duration = Duration::from_millis(500);
/// A replica of the registry may not have a new schema yet, so an id that it lacks is asked for again for this long.
const REPLICA_LAG: Duration = Duration::from_secs(3);
/// No registry has this many schemas. A greater id that it lacks is part of some other value, and is not asked for again.
const LIKELY_IDS: u32 = 1 << 24;
const UNKNOWN_FOR: Duration = Duration::from_secs(60);
const MOST_UNKNOWN: usize = 10_000;
const MOST_REFERENCES: usize = 1000;

/// A [`Schema`] as it is stored.
pub(super) type Stored = Arc<[u8]>;

/// The registry cannot say yet, so the record must wait.
pub(super) struct Away;

pub(super) struct SchemaRegistry(Mutex<State>);

struct State {
    client: HttpClient,
    address: String,
    path: String,
    known: HashMap<u32, Stored>,
    /// When the registry first said that it lacks each of these.
    unknown: HashMap<u32, Instant>,
    failed: Option<Instant>,
    outage: RateLimit,
    lack: RateLimit,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Answer {
    schema: String,
    schema_type: Option<String>,
    references: Option<Vec<Reference>>,
}

#[derive(Deserialize)]
struct Reference {
    name: String,
    subject: String,
    version: i64,
}

#[derive(Deserialize)]
struct Refusal {
    error_code: u32,
}

impl SchemaRegistry {
    pub fn new(endpoint: &Endpoint) -> Result<SchemaRegistry> {
        endpoint.client.check()?;
        Ok(SchemaRegistry(Mutex::new(State {
            client: HttpClient::new(endpoint.clone(), "a schema registry"),
            address: endpoint.client.address.clone(),
            path: endpoint.path().trim_end_matches('/').to_owned(),
            known: HashMap::new(),
            unknown: HashMap::new(),
            failed: None,
            outage: RateLimit::new(1, BROKER_TIMEOUT),
            lack: RateLimit::new(3, BROKER_TIMEOUT),
        })))
    }

    /// `None` if the registry has no schema with this id.
    pub fn get(&self, id: u32) -> Result<Option<Stored>, Away> {
        let state = &mut *lock(&self.0);
        let lag = if id < LIKELY_IDS { REPLICA_LAG } else { Duration::ZERO };
        let lacked = state.unknown.get(&id).map(Instant::elapsed);
        if let Some(schema) = state.known.get(&id) {
            return Ok(Some(schema.clone()));
        } else if i32::try_from(id).is_err() || lacked.is_some_and(|lacked| (lag..UNKNOWN_FOR).contains(&lacked)) {
            state.lack.warn(|| {
                format!("the schema registry has no schema {id}, so no path can read the values that name it")
            });
            return Ok(None);
        } else if state.failed.is_some_and(|failed| failed.elapsed() < RETRY_PAUSE) {
            return Err(Away);
        }
        let fetched = block_on(state.fetch(id));
        state.failed = fetched.is_err().then(Instant::now);
        let address = &state.address;
        let schema = fetched.map_err(|cause| {
            state
                .outage
                .warn(|| format!("cannot get schema {id} from the registry at {address}: {cause}; its records wait"));
            Away
        })?;
        state.outage.end(|| "the schema registry answers again".to_owned());
        if let Some(schema) = schema {
            return Ok(Some(state.known.entry(id).or_insert(schema).clone()));
        } else if state.unknown.len() >= MOST_UNKNOWN {
            state.unknown.clear();
        }
        if lacked.is_none_or(|lacked| lacked >= UNKNOWN_FOR) {
            state.unknown.insert(id, Instant::now());
        }
        if lag.is_zero() { Ok(None) } else { Err(Away) }
    }
}

impl State {
    async fn fetch(&mut self, id: u32) -> Result<Option<Stored>, String> {
        let Some(answer) = self.ask(&format!("schemas/ids/{id}")).await? else { return Ok(None) };
        let (kind, mut wanted) =
            (answer.schema_type.unwrap_or_else(|| "AVRO".to_owned()), answer.references.unwrap_or_default());
        let (mut schema, mut seen) = (Schema { kind, text: answer.schema, references: Vec::new() }, HashSet::new());
        // JSON is read without its schema.
        if schema.kind == "JSON" {
            (schema.text, wanted) = Default::default();
        }
        while let Some(Reference { name, subject, version }) = wanted.pop().filter(|_| seen.len() < MOST_REFERENCES) {
            if !seen.insert(name.clone()) {
                continue;
            }
            let path = format!("subjects/{}/versions/{version}", utf8_percent_encode(&subject, NON_ALPHANUMERIC));
            let answer = match self.ask(&path).await? {
                None => self.ask(&format!("{path}?deleted=true")).await?,
                found => found,
            };
            let answer =
                answer.ok_or_else(|| format!("it lacks version {version} of {subject:?}, which that refers to"))?;
            wanted.extend(answer.references.unwrap_or_default());
            schema.references.push((name, answer.schema));
        }
        serde_json::to_vec(&schema).map(|stored| Some(stored.into())).map_err(|error| error.to_string())
    }

    /// `None` if the registry says that it has no such thing.
    async fn ask(&mut self, path: &str) -> Result<Option<Answer>, String> {
        let request = hyper::Request::get(format!("{}/{path}", self.path))
            .header(ACCEPT, "application/vnd.schemaregistry.v1+json, application/json")
            .body(Default::default());
        let sent = tokio::time::timeout(REQUEST_TIMEOUT, self.client.send(request.map_err(|error| error.to_string())?));
        let (head, body) = sent.await.map_err(|_| "it does not answer")??;
        let body = body.ok_or("its answer was cut off, or is too large")?;
        // A wrong path gives a 404 too, and must not make every event bad. The registry's own has a longer code.
        let is_its_own = !self.known.is_empty()
            || serde_json::from_slice(&body).is_ok_and(|Refusal { error_code }| error_code > 40_400);
        let advice = match head.status {
            StatusCode::OK if let Ok(answer) = serde_json::from_slice(&body) => return Ok(Some(answer)),
            StatusCode::NOT_FOUND if is_its_own => return Ok(None),
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
                "; check the user and the password in `schema_registry`"
            }
            status if status.is_server_error() => "",
            _ => "; check the URL in `schema_registry`",
        };
        Err(format!("it answered {} ({}){advice}", head.status, quote_peer(&body)))
    }
}
