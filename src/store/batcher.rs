//! Lets many ledgers share one statement. There is no timer: a lone question goes at once, and load makes batches.

use std::panic::AssertUnwindSafe;

use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::sync::{mpsc, oneshot};

use crate::error::{Error, Result};

/// Questions that wait. Beyond these, askers wait to ask.
const WAITING_MAX: usize = 4096;

pub trait BatchQuery: Send + 'static {
    type Input: Send + Sync;
    type Output: Send;
    /// Questions in one statement.
    const BATCH_MAX: usize = 256;

    /// One answer for each question, in order.
    fn run(&mut self, questions: &[Self::Input]) -> impl Future<Output = Result<Vec<Self::Output>>> + Send;
}

type Reply<W> = oneshot::Sender<Result<<W as BatchQuery>::Output>>;

pub struct Batcher<W: BatchQuery>(mpsc::Sender<(W::Input, Reply<W>)>);

impl<W: BatchQuery> Batcher<W> {
    /// The workers stop when the gatherer is dropped.
    pub fn start(workers: impl IntoIterator<Item = W>) -> Self {
        let (sender, receiver) = mpsc::channel(WAITING_MAX);
        tokio::spawn(dispatch(Vec::from_iter(workers), receiver));
        Self(sender)
    }

    pub async fn ask(&self, question: W::Input) -> Result<W::Output> {
        let (reply, answer) = oneshot::channel();
        self.0.send((question, reply)).await.map_err(Error::internal)?;
        answer.await.map_err(Error::internal)?
    }
}

/// The worker that was busy last is asked first, since what it needs is still in the processor's caches.
async fn dispatch<W: BatchQuery>(mut idle: Vec<W>, mut asked: mpsc::Receiver<(W::Input, Reply<W>)>) {
    let (mut busy, mut batch) = (FuturesUnordered::new(), Vec::new());
    loop {
        tokio::select! {
            biased;
            Some(worker) = busy.next() => idle.push(worker),
            1.. = asked.recv_many(&mut batch, W::BATCH_MAX), if !idle.is_empty() => {
                busy.extend(idle.pop().map(|worker| serve(worker, std::mem::take(&mut batch))));
            }
            else => return,
        }
    }
}

async fn serve<W: BatchQuery>(mut worker: W, batch: Vec<(W::Input, Reply<W>)>) -> W {
    let (questions, replies): (Vec<_>, Vec<_>) = batch.into_iter().unzip();
    for (reply, answer) in replies.into_iter().zip(answer_each(&mut worker, &questions).await) {
        reply.send(answer).ok();
    }
    worker
}

/// Asks all at once, and then one by one if the database refused the data, so that one spoils no other.
async fn answer_each<W: BatchQuery>(worker: &mut W, questions: &[W::Input]) -> Vec<Result<W::Output>> {
    match answer(worker, questions).await {
        Ok(answers) => answers.into_iter().map(Ok).collect(),
        Err(error) if error.is_transient() || questions.len() == 1 => {
            questions.iter().map(|_| Err(error.clone())).collect()
        }
        Err(_) => {
            let mut answers = Vec::new();
            for question in questions {
                answers.push(answer(worker, std::slice::from_ref(question)).await.map(|mut one| one.remove(0)));
            }
            answers
        }
    }
}

/// A panic fails these questions only. It would otherwise end the one task that serves all.
async fn answer<W: BatchQuery>(worker: &mut W, questions: &[W::Input]) -> Result<Vec<W::Output>> {
    let work = async {
        let answers = worker.run(questions).await?;
        assert_eq!(answers.len(), questions.len(), "each question has one answer");
        Ok(answers)
    };
    AssertUnwindSafe(work)
        .catch_unwind()
        .await
        .unwrap_or_else(|_| Err(Error::internal("a statement's worker panicked")))
}

#[cfg(test)]
#[tokio::test]
async fn a_panic_fails_only_the_question_that_caused_it() {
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
