//! Lets many ledgers share one statement. There is no timer: a lone input goes at once, and load makes batches.

use std::panic::AssertUnwindSafe;

use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::sync::{mpsc, oneshot};

use crate::error::{Error, Result};

/// How many inputs may wait. Any further caller waits for room.
const WAITING_MAX: usize = 4096;

/// A statement that serves many inputs at once, on a connection of its own.
pub trait BatchQuery: Send + 'static {
    type Input: Send + Sync;
    type Output: Send;
    /// The most inputs in one statement.
    const BATCH_MAX: usize = 256;

    /// Returns one output for each input, in order.
    fn run(&mut self, inputs: &[Self::Input]) -> impl Future<Output = Result<Vec<Self::Output>>> + Send;
}

type Reply<W> = oneshot::Sender<Result<<W as BatchQuery>::Output>>;

pub struct Batcher<W: BatchQuery>(mpsc::Sender<(W::Input, Reply<W>)>);

impl<W: BatchQuery> Batcher<W> {
    /// Each of the queries runs one batch at a time. They stop when the batcher is dropped.
    pub fn start(queries: impl IntoIterator<Item = W>) -> Self {
        let (sender, receiver) = mpsc::channel(WAITING_MAX);
        tokio::spawn(dispatch(Vec::from_iter(queries), receiver));
        Self(sender)
    }

    pub async fn ask(&self, input: W::Input) -> Result<W::Output> {
        let (reply, output) = oneshot::channel();
        self.0.send((input, reply)).await.map_err(Error::internal)?;
        output.await.map_err(Error::internal)?
    }
}

/// The query that was busy last is used first, since what it needs is still in the processor's caches.
async fn dispatch<W: BatchQuery>(mut idle: Vec<W>, mut waiting: mpsc::Receiver<(W::Input, Reply<W>)>) {
    let mut busy = FuturesUnordered::new();
    let mut batch = Vec::new();
    loop {
        tokio::select! {
            biased;
            Some(query) = busy.next() => idle.push(query),
            1.. = waiting.recv_many(&mut batch, W::BATCH_MAX), if !idle.is_empty() => {
                busy.extend(idle.pop().map(|query| serve(query, std::mem::take(&mut batch))));
            }
            else => return,
        }
    }
}

async fn serve<W: BatchQuery>(mut query: W, batch: Vec<(W::Input, Reply<W>)>) -> W {
    let (inputs, replies): (Vec<_>, Vec<_>) = batch.into_iter().unzip();
    for (reply, output) in replies.into_iter().zip(run_isolating(&mut query, &inputs).await) {
        reply.send(output).ok();
    }
    query
}

/// Runs all inputs at once. If the database refuses the data, it runs them one by one, so that one spoils no other.
async fn run_isolating<W: BatchQuery>(query: &mut W, inputs: &[W::Input]) -> Vec<Result<W::Output>> {
    match run_catching(query, inputs).await {
        Ok(outputs) => outputs.into_iter().map(Ok).collect(),
        Err(error) if error.is_transient() || inputs.len() == 1 => inputs.iter().map(|_| Err(error.clone())).collect(),
        Err(_) => {
            let mut outputs = Vec::new();
            for input in inputs {
                outputs.push(run_catching(query, std::slice::from_ref(input)).await.map(|mut one| one.remove(0)));
            }
            outputs
        }
    }
}

/// A panic fails these inputs only. It would otherwise end the one task that serves all.
async fn run_catching<W: BatchQuery>(query: &mut W, inputs: &[W::Input]) -> Result<Vec<W::Output>> {
    let work = async {
        let outputs = query.run(inputs).await?;
        assert_eq!(outputs.len(), inputs.len(), "each input has one output");
        Ok(outputs)
    };
    AssertUnwindSafe(work)
        .catch_unwind()
        .await
        .unwrap_or_else(|_| Err(Error::internal("a statement's worker panicked")))
}

#[cfg(test)]
#[tokio::test]
async fn a_panic_fails_only_the_input_that_caused_it() {
    struct Divider;

    impl BatchQuery for Divider {
        type Input = u32;
        type Output = u32;

        async fn run(&mut self, divisors: &[u32]) -> Result<Vec<u32>> {
            Ok(divisors.iter().map(|divisor| 12 / divisor).collect())
        }
    }

    let batcher = Batcher::start([Divider]);
    let (before, culprit, after) = tokio::join!(batcher.ask(2), batcher.ask(0), batcher.ask(3));
    assert_eq!((before, culprit.is_err(), after), (Ok(6), true, Ok(4)));
    assert_eq!(batcher.ask(4).await, Ok(3));
}
