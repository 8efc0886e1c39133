//! Forms batches of what comes through a channel.
//!
//! A stage that always took all that waits would end up with every client in one batch, and then only one core would
//! have work. So a large crowd is split in two: one half is parsed and answered while the other is written.

use tokio::sync::mpsc;

/// A batch of this size is not worth its round trips twice.
const UNSPLIT_MAX: usize = 32;

pub trait Waiting {
    /// What this counts for in the size of a batch.
    fn size(&self) -> usize;

    /// Whether nobody waits for it any more.
    fn is_abandoned(&self) -> bool {
        false
    }
}

pub struct Intake<T> {
    receiver: mpsc::Receiver<T>,
    waiting: Vec<T>,
    /// The rest stays in the channel, where it pushes back on the senders.
    waiting_max: usize,
    /// A batch takes no more once it has this size.
    size_max: usize,
    last_size: usize,
}

impl<T: Waiting> Intake<T> {
    pub fn new(receiver: mpsc::Receiver<T>, waiting_max: usize, size_max: usize) -> Self {
        Self { receiver, waiting: Vec::new(), waiting_max, size_max, last_size: 0 }
    }

    /// Waits until there is something, and returns `None` if nothing will come. Dropping the call loses nothing.
    pub async fn next_batch(&mut self) -> Option<Vec<T>> {
        if self.waiting.is_empty() {
            self.receive().await?;
        }
        Some(self.take_batch())
    }

    /// Waits until that much is waiting, or a full batch. Returns `None` if it will never come. Dropping the call loses
    /// nothing.
    pub async fn wait_for(&mut self, size: usize) -> Option<()> {
        while self.waiting_size() < size.min(self.size_max) && self.waiting.len() < self.waiting_max {
            self.receive().await?;
        }
        Some(())
    }

    pub fn waiting_size(&self) -> usize {
        self.waiting.iter().map(T::size).sum()
    }

    async fn receive(&mut self) -> Option<()> {
        let room = self.waiting_max - self.waiting.len();
        (self.receiver.recv_many(&mut self.waiting, room).await > 0).then_some(())
    }

    pub fn take_batch(&mut self) -> Vec<T> {
        while self.waiting.len() < self.waiting_max
            && let Ok(item) = self.receiver.try_recv()
        {
            self.waiting.push(item);
        }
        self.waiting.retain(|item| !item.is_abandoned());
        self.take_half()
    }

    /// Takes about half of what waits and of the last batch, whose clients will soon be back.
    fn take_half(&mut self) -> Vec<T> {
        let crowd = self.last_size + self.waiting_size();
        let wanted_size = crowd.div_ceil(2).clamp(UNSPLIT_MAX, self.size_max);
        let mut size = 0;
        let mut count = 0;
        while size < wanted_size && count < self.waiting.len() {
            size += self.waiting[count].size();
            count += 1;
        }
        self.last_size = size;
        self.waiting.drain(..count).collect()
    }

    /// These come first in the next batch.
    pub fn put_back(&mut self, items: Vec<T>) {
        self.waiting.splice(..0, items);
    }

    /// What was passed over for the last batch.
    pub fn take_waiting(&mut self) -> Vec<T> {
        std::mem::take(&mut self.waiting)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct OfSize(usize);

    impl Waiting for OfSize {
        fn size(&self) -> usize {
            self.0
        }
    }

    #[tokio::test]
    async fn a_crowd_is_halved_and_a_steady_stream_is_not() {
        let (sender, receiver) = mpsc::channel(2000);
        let mut intake = Intake::new(receiver, 2000, 512);
        let mut batch_of = async |sizes: Vec<usize>| {
            sizes.into_iter().for_each(|size| sender.try_send(OfSize(size)).unwrap());
            let count = intake.next_batch().await.unwrap().len();
            intake.take_waiting();
            count
        };
        let mut taken = Vec::new();
        for count in [1, 20, 100, 100, 100, 100, 100, 100, 100, 100, 2000] {
            taken.push(batch_of(vec![1; count]).await);
        }
        assert_eq!(taken, [1, 20, 60, 80, 90, 95, 98, 99, 100, 100, 512]);
        assert_eq!(batch_of(vec![1000, 1]).await, 1);
    }
}
