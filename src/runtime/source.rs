//! What a host implements to bring events in: a [`SourceType`] reads options into [`SourceSettings`], which open a [`Source`].

use std::any::Any;
use std::sync::Arc;

use async_trait::async_trait;

use super::grouped::GroupSettings;
use super::{Intake, Listeners, PartitionId, SinkSettings, Stop};
use crate::codec::Inputs;
use crate::error::Result;
use crate::options::{Kind, Table};
use crate::time::TimeReader;
use crate::transform::{Merging, SenderKind};

type Read = dyn Fn(&Table<'_>) -> Arc<dyn SourceSettings> + Send + Sync;

/// A `type` of `[source]`.
#[derive(Clone)]
pub(crate) struct SourceType {
    pub kind: Kind,
    /// Whether it runs with a journal.
    pub is_journaled: bool,
    /// Reads the source's options, and notes each problem in the table.
    pub read: Arc<Read>,
}

/// A source's checked options.
#[async_trait]
pub(crate) trait SourceSettings: Any + Send + Sync {
    /// Does all that can be refused, such as binding a port, and takes no event yet.
    async fn open(&self, needs: Needs, listeners: &mut Listeners) -> Result<Box<dyn Source>>;

    /// What the senders of its events are.
    fn senders(&self) -> SenderKind {
        if self.merges_partitions() { SenderKind::Merged } else { SenderKind::Partition }
    }

    /// The kinds of events that it keeps apart, if it does so: the names of its partitions, in their order.
    fn signals(&self) -> Vec<&'static str> {
        Vec::new()
    }

    /// If `sink` would feed this source, so that events go round for ever: the sink's option at fault, and the fix.
    fn refuse_loop(&self, _sink: &dyn SinkSettings) -> Option<(&'static str, &'static str)> {
        None
    }

    /// Whether it names files that can change while the configuration stays the same.
    fn has_certificates(&self) -> bool {
        false
    }

    /// Whether it makes one stream of its partitions, as [`Needs::merging`] says.
    fn merges_partitions(&self) -> bool {
        false
    }

    /// Whether it is told to put its partitions into one order, which takes a transform with a key to merge by.
    fn needs_merge_key(&self) -> bool {
        false
    }

    /// Whether it reads a stretch that can be read again, and then ends. It needs no journal then, whatever its type.
    fn has_end(&self) -> bool {
        false
    }

    /// How it runs with no `data_dir`, if it can.
    fn group(&self) -> Option<&dyn GroupSettings> {
        None
    }
}

/// What the transforms ask of their source.
#[derive(Clone, Default)]
pub(crate) struct Needs {
    /// How the keys say that times are written.
    pub times: TimeReader,
    /// Whether nothing leaves before the end of input, so that no event is in a hurry.
    pub is_blocking: bool,
    /// Whether inputs are wanted side by side, each as a partition: any pipes, and up to this many regular files.
    pub side_by_side: Option<usize>,
    /// If the inputs are regular files of up to this many bytes in all, batches should have the positions of their events.
    pub positions_up_to: u64,
    /// Those of the source's signals that a sink of the main output takes.
    pub signals: Vec<&'static str>,
    #[allow(dead_code, reason = "only a host behind a feature merges")]
    pub merging: Option<Merging>,
}

#[async_trait]
pub(crate) trait Source: Send {
    /// The streams that it keeps apart.
    fn partitions(&self) -> Vec<PartitionId> {
        vec![None]
    }

    /// The number of partitions that its topic has, unless it has none or merges them.
    fn topic_partitions(&self) -> Option<u32> {
        None
    }

    /// Whether its events may still be happening. Files say that by their [`Inputs`].
    fn is_live(&self) -> bool {
        true
    }

    /// For a source that reads files side by side: the name of each, and whether it is live.
    fn input_names(&self) -> Vec<(String, bool)> {
        Vec::new()
    }

    /// What is known of the files that it reads, if it reads any.
    fn inputs(&self) -> Arc<Inputs> {
        Arc::default()
    }

    /// Feeds `intakes`, which are in the order of the partitions. At `stop` it takes no more, answers the requests in flight,
    /// and returns.
    async fn run(self: Box<Self>, intakes: Vec<Intake>, stop: Stop) -> Result<()>;
}
