//! Says when a sequencer starts its next batch.
//!
//! A batch costs three round trips however small it is. A sequencer that started as soon as one request waited would
//! split a crowd into many small batches. So while its last batch is unanswered, it waits for half of the crowd: one
//! half is then written while the other is parsed and answered. A lone request goes at once.
//!
//! Replicas that share a ledger have split the crowd already, and each waits for the whole of its own.

use std::collections::VecDeque;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep_until};

use super::intake::{Intake, Waiting};

/// With each batch, the crowd is taken to have shrunk by one part in this many.
const FORGETFULNESS: usize = 32;
/// On a shared ledger, the clients of a batch get half as long to come back as that batch took, but no more than this.
const RETURN_TIME_MAX: Duration = Duration::from_millis(10);

pub struct Pacing {
    /// The most items that have lately been waiting or unanswered at one time.
    crowd: usize,
    unanswered: VecDeque<StartedBatch>,
    /// The clients of the last answered batch are expected back until then.
    returning_until: Instant,
}

struct StartedBatch {
    size: usize,
    started_at: Instant,
    answered_at: oneshot::Receiver<Instant>,
}

impl Pacing {
    pub fn new() -> Self {
        Self { crowd: 0, unanswered: VecDeque::new(), returning_until: Instant::now() }
    }

    /// Returns once the next batch should start with what then waits.
    pub async fn gather<T: Waiting>(&mut self, intake: &mut Intake<T>, is_shared: bool) {
        self.all_answered().now_or_never();
        let wanted_size = if is_shared { self.crowd } else { self.crowd / 2 };
        let has_waited_enough = async {
            self.all_answered().await;
            if is_shared && Instant::now() < self.returning_until {
                sleep_until(self.returning_until).await;
            }
        };
        tokio::select! {
            biased;
            _ = intake.wait_for(wanted_size) => {}
            () = has_waited_enough => {}
        }
    }

    /// Notes a batch, beside which `left_waiting` items remain. Its time of answer goes to the returned sender.
    pub fn start(&mut self, size: usize, left_waiting: usize) -> oneshot::Sender<Instant> {
        let (sender, answered_at) = oneshot::channel();
        self.unanswered.push_back(StartedBatch { size, started_at: Instant::now(), answered_at });
        let present = left_waiting + self.unanswered.iter().map(|batch| batch.size).sum::<usize>();
        self.crowd = present.max(self.crowd - self.crowd.div_ceil(FORGETFULNESS));
        sender
    }

    /// Dropping the call loses nothing.
    async fn all_answered(&mut self) {
        while let Some(batch) = self.unanswered.front_mut() {
            if let Ok(answered_at) = (&mut batch.answered_at).await {
                self.returning_until = answered_at + RETURN_TIME_MAX.min((answered_at - batch.started_at) / 2);
            }
            self.unanswered.pop_front();
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::sync::mpsc;
    use tokio::time::sleep;

    use super::*;

    const ROUND: Duration = Duration::from_millis(8);

    struct Item;

    impl Waiting for Item {
        fn size(&self) -> usize {
            1
        }
    }

    /// The milliseconds that `arriving` items wait behind a batch of `in_flight`, which takes a [`ROUND`].
    async fn wait_of(in_flight: usize, arriving: usize, is_shared: bool) -> u128 {
        let (sender, receiver) = mpsc::channel(100);
        let mut intake = Intake::new(receiver, 100, 100);
        let mut pacing = Pacing::new();
        let answered_at = pacing.start(in_flight, 0);
        tokio::spawn(async move {
            sleep(ROUND).await;
            answered_at.send(Instant::now())
        });
        (0..arriving).for_each(|_| sender.try_send(Item).unwrap());
        let began = Instant::now();
        pacing.gather(&mut intake, is_shared).await;
        began.elapsed().as_millis()
    }

    #[tokio::test(start_paused = true)]
    async fn a_batch_waits_for_its_share_of_the_crowd_or_for_the_last_answer() {
        assert_eq!(wait_of(1, 1, false).await, 0);
        assert_eq!(wait_of(40, 20, false).await, 0);
        assert_eq!(wait_of(40, 19, false).await, 8);
        assert_eq!(wait_of(1, 1, true).await, 0);
        assert_eq!(wait_of(40, 40, true).await, 0);
        assert_eq!(wait_of(40, 39, true).await, 12);
    }
}
