//! The loop that takes one sink its share of the outbox.

use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};

use super::lane::FULL_DISK_PAUSE;
use crate::error::Result;
use crate::pipeline::delivery::Courier;
use crate::pipeline::journal::{Feed, is_disk_full};

/// Set once nothing more will enter the outbox: the time after which no request is begun.
pub(super) type LastCall = watch::Receiver<Option<Instant>>;

pub(super) async fn send(mut feed: Feed, mut courier: Courier, mut last_call: LastCall) -> Result<()> {
    loop {
        let until = *last_call.borrow_and_update();
        if until.is_some_and(|until| until <= Instant::now()) {
            return Ok(());
        }
        if !feed.load(courier.capacity())? {
            tokio::select! {
                () = feed.more(), if until.is_none() => continue,
                Ok(()) = last_call.changed(), if until.is_none() => continue,
                else => return Ok(()),
            }
        }
        let count = courier.carry(feed.events(), passed(&mut last_call)).await?;
        // Sending more before this is on disk would let a crash repeat more than one request.
        while count > 0
            && let Err(error) = feed.confirm(count)
        {
            if !is_disk_full(&error) {
                return Err(error);
            }
            sleep(FULL_DISK_PAUSE).await;
        }
    }
}

async fn passed(last_call: &mut LastCall) {
    let until = last_call.wait_for(Option::is_some).await.ok().and_then(|until| *until);
    match until {
        Some(until) => sleep_until(until).await,
        None => std::future::pending().await,
    }
}
