//! A cluster's controller: which topics there are, and which broker leads a partition.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use fluvio::config::ConfigFile;
use fluvio::metadata::partition::PartitionSpec;
use fluvio::metadata::spu::SpuSpec;
use fluvio::metadata::topic::TopicSpec;
use fluvio::{FluvioAdmin, FluvioClusterConfig};
use fluvio_socket::ClientConfig;
use tokio::sync::Mutex;

use super::options::Topic;

const CONTROLLER_TIMEOUT: Duration = Duration::from_secs(10);

/// One connection for each endpoint, because each makes the controller stream all its metadata.
static CONNECTED: Mutex<BTreeMap<Option<String>, Arc<Controller>>> = Mutex::const_new(BTreeMap::new());

/// Why a topic cannot be used, in words for the user.
#[derive(Debug, thiserror::Error)]
pub(super) enum Unusable {
    /// The cluster does not answer, which may pass by itself.
    #[error("{0}")]
    Unreachable(String),
    /// The user has to act.
    #[error("{0}")]
    Missing(String),
}

struct Controller {
    admin: FluvioAdmin,
    profile: FluvioClusterConfig,
}

/// How to reach a partition, and what it takes.
pub(super) struct Route {
    pub broker: ClientConfig,
    pub partition: PartitionSpec,
}

pub(super) async fn partition_count(topic: &Topic) -> Result<u32, Unusable> {
    ask(topic, |controller| async move {
        let topics = controller.admin.all::<TopicSpec>().await.map_err(|error| controller.unreachable(error))?;
        if let Some(found) = topics.iter().find(|other| other.name == topic.name) {
            return Ok(found.spec.partitions());
        }
        let near = topics.iter().find(|other| strsim::damerau_levenshtein(&other.name, &topic.name) <= 2);
        let hint = near.map_or(String::new(), |near| format!("did you mean `{}`? Otherwise ", near.name));
        Err(Unusable::Missing(format!(
            "Fluvio at {} has no topic `{name}`; {hint}create it with `fluvio topic create {name}`",
            controller.profile.endpoint,
            name = topic.name
        )))
    })
    .await
}

pub(super) async fn route(topic: &Topic, partition: u32) -> Result<Route, Unusable> {
    ask(topic, |controller| async move {
        let name = format!("{}-{partition}", topic.name);
        let partitions =
            controller.admin.all::<PartitionSpec>().await.map_err(|error| controller.unreachable(error))?;
        let Some(found) = partitions.into_iter().find(|other| other.name == name) else {
            return Err(Unusable::Missing(format!(
                "Fluvio at {} does not have this partition; see `fluvio partition list`",
                controller.profile.endpoint
            )));
        };
        let brokers = controller.admin.all::<SpuSpec>().await.map_err(|error| controller.unreachable(error))?;
        let Some(leader) = brokers.iter().find(|broker| broker.spec.id == found.spec.leader) else {
            return Err(Unusable::Missing("the partition has no leader; see `fluvio cluster spu list`".to_owned()));
        };
        let profile = &controller.profile;
        let connector = profile.tls.clone().try_into().map_err(|error| controller.unreachable(error))?;
        let mut broker = ClientConfig::new(&profile.endpoint, connector, false).with_prefix_sni_domain(&leader.name);
        broker.set_addr(match &leader.spec.public_endpoint_local {
            Some(local) if profile.use_spu_local_address => format!("{}:{}", local.host, local.port),
            _ => leader.spec.public_endpoint.addr(),
        });
        Ok(Route { broker, partition: found.spec })
    })
    .await
}

/// Puts a question to the topic's controller, and forgets a connection that fails.
async fn ask<T, F>(topic: &Topic, question: impl FnOnce(Arc<Controller>) -> F) -> Result<T, Unusable>
where
    F: Future<Output = Result<T, Unusable>>,
{
    let controller = {
        let mut connected = CONNECTED.lock().await;
        match connected.get(&topic.endpoint) {
            Some(controller) => Arc::clone(controller),
            None => {
                let controller = Arc::new(Controller::connect(topic.endpoint.as_deref()).await?);
                connected.insert(topic.endpoint.clone(), Arc::clone(&controller));
                controller
            }
        }
    };
    let answer = tokio::time::timeout(CONTROLLER_TIMEOUT, question(Arc::clone(&controller))).await;
    let answer = answer.unwrap_or_else(|_| Err(controller.unreachable("no answer")));
    if let Err(Unusable::Unreachable(_)) = answer {
        CONNECTED.lock().await.retain(|_, other| !Arc::ptr_eq(other, &controller));
    }
    answer
}

impl Controller {
    async fn connect(endpoint: Option<&str>) -> Result<Controller, Unusable> {
        let profile = endpoint.map_or_else(users_profile, |endpoint| Ok(FluvioClusterConfig::new(endpoint)))?;
        match tokio::time::timeout(CONTROLLER_TIMEOUT, FluvioAdmin::connect_with_config(&profile)).await {
            Ok(Ok(admin)) => Ok(Controller { admin, profile }),
            Ok(Err(error)) => Err(unreachable(&profile, error)),
            Err(_) => Err(unreachable(&profile, "no answer")),
        }
    }

    fn unreachable(&self, cause: impl Display) -> Unusable {
        unreachable(&self.profile, cause)
    }
}

fn users_profile() -> Result<FluvioClusterConfig, Unusable> {
    ConfigFile::load(None).and_then(|file| file.config().current_cluster().cloned()).map_err(|error| {
        let cause = std::error::Error::source(&error).map_or(String::new(), |cause| format!(" ({cause})"));
        Unusable::Missing(format!(
            "cannot use your Fluvio profile: {error}{cause}; set `endpoint = \"HOST:9003\"`, or run `fluvio profile add`"
        ))
    })
}

fn unreachable(profile: &FluvioClusterConfig, cause: impl Display) -> Unusable {
    Unusable::Unreachable(format!(
        "cannot reach Fluvio at {}: {cause:#}; check that its controller runs there, or set `endpoint`",
        profile.endpoint
    ))
}
