//! A progress bar for long work on files, when standard error is a terminal.

use std::io::{self, IsTerminal};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use indicatif::{ProgressBar, ProgressStyle};

use crate::error::Result;
use crate::event::Batch;
use crate::pipeline::Sink;

/// Work that is over sooner shows no bar.
const DELAY: Duration = Duration::from_secs(1);
const INTERVAL: Duration = Duration::from_millis(200);

static BAR: OnceLock<ProgressBar> = OnceLock::new();

/// Runs `print` with the bar out of the way.
pub(super) fn beside(print: impl FnOnce()) {
    match BAR.get() {
        Some(bar) => bar.suspend(print),
        None => print(),
    }
}

/// Dropping it clears the bar.
pub(super) struct Progress {
    bar: &'static ProgressBar,
    written: Arc<AtomicU64>,
}

impl Progress {
    /// `read` gives how many of the `total` bytes have been read. After that the bar shows those written, which a sort
    /// has as many of.
    pub fn start(total: u64, read: impl Fn() -> u64 + Send + 'static) -> Option<Progress> {
        let style = ProgressStyle::with_template("{msg:8} {wide_bar} {bytes}/{total_bytes} {elapsed}").ok();
        let style = style.filter(|_| io::stderr().is_terminal())?;
        let bar = BAR.get_or_init(|| ProgressBar::hidden().with_style(style));
        let progress = Progress { bar, written: Arc::default() };
        let written = progress.written.clone();
        tokio::spawn(async move {
            tokio::time::sleep(DELAY).await;
            bar.set_length(total);
            bar.set_draw_target(indicatif::ProgressDrawTarget::stderr());
            while !bar.is_finished() {
                let (doing, done) = match (read(), written.load(Relaxed)) {
                    (read, _) if read < total => ("reading", read),
                    (_, 0) => ("sorting", total),
                    (_, written) => ("writing", written.min(total)),
                };
                bar.set_message(doing);
                bar.set_position(done);
                tokio::time::sleep(INTERVAL).await;
            }
        });
        Some(progress)
    }

    /// Counts what goes to `sink`. If that is the terminal, the bar makes way for the events.
    pub fn watch(&self, sink: Box<dyn Sink>, is_terminal: bool) -> Box<dyn Sink> {
        Box::new(Watched { sink, written: self.written.clone(), ends: is_terminal.then_some(self.bar) })
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}

struct Watched {
    sink: Box<dyn Sink>,
    written: Arc<AtomicU64>,
    ends: Option<&'static ProgressBar>,
}

#[async_trait]
impl Sink for Watched {
    async fn write(&mut self, batch: Arc<Batch>) -> Result<()> {
        self.ends.take().inspect(|bar| bar.finish_and_clear());
        self.written.fetch_add(batch.data.len() as u64, Relaxed);
        self.sink.write(batch).await
    }

    async fn close(&mut self, is_complete: bool) -> Result<()> {
        self.sink.close(is_complete).await
    }
}
