//! SIGTERM, SIGINT and SIGHUP.

use std::sync::atomic::{AtomicU8, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::error::{Error, Result};
use crate::runtime::{Reloads, Stop};

/// How long a run that was abandoned has to count what it loses.
const TIME_TO_COUNT: Duration = Duration::from_secs(2);

/// `timeout` signals a process and then its group. So a repeat that comes this soon is the same signal.
const ECHO: Duration = Duration::from_millis(100);

/// Held during work that no signal may cut short.
static UNINTERRUPTED: Mutex<()> = Mutex::new(());

/// The exit status of a process that a second signal has ended, or 0.
static FORCED: AtomicU8 = AtomicU8::new(0);

/// What a signal to end does. The first requests `stop`, and the second `abandon`. Without them, it ends the process at once.
#[derive(Clone, Default)]
pub(super) struct Ending {
    pub stop: Option<Stop>,
    pub abandon: Option<Stop>,
}

/// A hang-up asks for one of `reloads`. A run that has no configuration file to reload is ended by it.
pub(super) fn watch(ending: &Ending, reloads: Option<&Reloads>) -> Result<()> {
    if let Some(requested) = reloads.map(|reloads| reloads.requested.clone()) {
        let mut hangups = listen(SignalKind::hangup())?;
        tokio::spawn(async move {
            while hangups.recv().await.is_some() {
                requested.notify_one();
            }
        });
    }
    let hangup = (reloads.is_none() && !is_under_nohup()).then(SignalKind::hangup);
    [SignalKind::terminate(), SignalKind::interrupt()]
        .into_iter()
        .chain(hangup)
        .try_for_each(|kind| end_on(kind, ending.clone()))
}

pub(super) fn uninterrupted<T>(work: impl FnOnce() -> T) -> T {
    let _held = UNINTERRUPTED.lock().unwrap_or_else(PoisonError::into_inner);
    work()
}

pub(super) fn forced_status() -> Option<u8> {
    Some(FORCED.load(Ordering::Relaxed)).filter(|status| *status > 0)
}

/// Whether whoever started us asked that hang-ups be ignored, which a handler would undo.
fn is_under_nohup() -> bool {
    // SAFETY: all zeros is a valid `sigaction`, and with no new action the call only fills in the present one. Only Linux
    // has a safe way to ask, in /proc.
    unsafe {
        let mut present: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGHUP, std::ptr::null(), &mut present) == 0 && present.sa_sigaction == libc::SIG_IGN
    }
}

fn listen(kind: SignalKind) -> Result<Signal> {
    signal(kind).map_err(Error::io("watch for signals"))
}

fn end_on(kind: SignalKind, ending: Ending) -> Result<()> {
    let (mut signals, status) = (listen(kind)?, 128 + kind.as_raw_value());
    tokio::spawn(async move {
        let mut last = None::<Instant>;
        while signals.recv().await.is_some() {
            if last.replace(Instant::now()).is_some_and(|last| last.elapsed() < ECHO) {
                continue;
            }
            match &ending.stop {
                Some(stop) if !stop.is_requested() => stop.request(),
                // A terminal that closes hangs up twice: once itself, and once through its shell.
                Some(_) if kind == SignalKind::hangup() => {}
                _ => {
                    if let Some(abandon) = &ending.abandon {
                        FORCED.store(status as u8, Ordering::Relaxed);
                        abandon.request();
                        tokio::time::sleep(TIME_TO_COUNT).await;
                    }
                    uninterrupted(|| std::process::exit(status));
                }
            }
        }
    });
    Ok(())
}
