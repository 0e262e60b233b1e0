//! The loop that takes one sink its share of the pending output.

use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};

use super::partition::FULL_DISK_PAUSE;
use crate::error::Result;
use crate::runtime::Stop;
use crate::runtime::journal::{SinkQueue, is_disk_full};
use crate::runtime::retry::RetryingSink;

/// Set once nothing more will enter the pending output.
#[derive(Clone, Copy)]
pub(super) enum LastCall {
    /// No request is begun after this.
    Until(Instant),
    UntilEmpty,
}

/// Once `abandon` is requested, it touches the journal no more: the next run may have it open.
pub(super) async fn send(
    mut queue: SinkQueue,
    mut sink: RetryingSink,
    mut last_call: watch::Receiver<Option<LastCall>>,
    abandon: Stop,
) -> Result<()> {
    loop {
        let call = *last_call.borrow_and_update();
        if matches!(call, Some(LastCall::Until(until)) if until <= Instant::now()) {
            return Ok(());
        }
        if !queue.load(sink.capacity())? {
            tokio::select! {
                () = queue.more(), if call.is_none() => continue,
                Ok(()) = last_call.changed(), if call.is_none() => continue,
                else => return Ok(()),
            }
        }
        let count = tokio::select! {
            biased;
            () = abandon.requested() => return Ok(()),
            count = sink.send(queue.waiting(), passed(&mut last_call)) => count?,
        };
        // Sending more before this is on disk would let a crash repeat more than one request.
        while count > 0
            && !abandon.is_requested()
            && let Err(error) = queue.confirm(count)
        {
            if !is_disk_full(&error) {
                return Err(error);
            }
            sleep(FULL_DISK_PAUSE).await;
        }
    }
}

async fn passed(last_call: &mut watch::Receiver<Option<LastCall>>) {
    let call = last_call.wait_for(Option::is_some).await.ok().and_then(|call| *call);
    match call {
        Some(LastCall::Until(until)) => sleep_until(until).await,
        _ => std::future::pending().await,
    }
}
