//! A progress bar for long work on files, when standard error is a terminal.

use std::io::{self, IsTerminal};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

use crate::runtime::direct::Watcher;
use crate::runtime::metrics::Flow;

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
    /// Shows how many of the `total` bytes `source` has read. Once that reaches `sorts_at`, it shows those written, which a
    /// sort has as many of.
    pub fn start(total: u64, sorts_at: u64, source: Arc<Flow>) -> Option<Progress> {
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
                let (doing, done) = match (source.bytes.get(), written.load(Relaxed)) {
                    (read, _) if read < sorts_at => ("reading", read.min(total)),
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

    /// Counts the main output. If that goes to the terminal, the bar makes way for it.
    pub fn watcher(&self, is_terminal: bool) -> Watcher {
        let (written, mut in_the_way) = (self.written.clone(), is_terminal.then_some(self.bar));
        Box::new(move |bytes| {
            in_the_way.take().inspect(|bar| bar.finish_and_clear());
            written.fetch_add(bytes as u64, Relaxed);
        })
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
