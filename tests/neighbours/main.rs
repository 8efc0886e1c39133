//! A benchmark: the server's peak memory under each of some hostile loads, and what a quiet tenant notices of them.
//! Arguments are the names of the loads to run. Without any, each runs alone and then all run together.

mod loads;

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use harness::client::{Book, Credentials};
use harness::server::{Installation, Server, Shape};
use tokio::runtime::Builder;
use tokio::time::{sleep, timeout};

use self::loads::{Load, NAMES};

const TOGETHER: &str = "together";
const DURATION: Duration = Duration::from_secs(12);
/// Between two requests of the quiet tenant.
const QUIET_PAUSE: Duration = Duration::from_millis(5);

#[tokio::main]
async fn main() {
    // Cargo adds `--bench`.
    let wanted = Vec::from_iter(std::env::args().skip(1).filter(|argument| !argument.starts_with('-')));
    if let Some(unknown) = wanted.iter().find(|name| *name != TOGETHER && !NAMES.contains(&name.as_str())) {
        panic!("there is no load `{unknown}`; there are {NAMES:?} and `{TOGETHER}`");
    }
    let is_wanted = |name: &str| wanted.is_empty() || wanted.iter().any(|one| one == name);

    let installation = Installation::new(Shape::Redis).await.with_loopback_webhooks();
    let mut server = installation.with("MULTI_TENANT_ENABLED", true).start().await;
    let quiet = tenant(&server, "quiet").await;
    println!("| Load | Peak MiB | Quiet tenant's errors | Its p99 | Times alone | The load's answers |");
    println!("|---|---|---|---|---|---|");
    let alone = measure("none", &mut server, &quiet, &[], None).await;
    let mut loads = Vec::new();
    for name in NAMES.into_iter().filter(|name| is_wanted(name) || is_wanted(TOGETHER)) {
        loads.push(Load::prepare(name, &server.client(), tenant(&server, name).await).await);
        if is_wanted(name) {
            measure(name, &mut server, &quiet, &loads[loads.len() - 1..], Some(alone)).await;
        }
    }
    if is_wanted(TOGETHER) {
        measure(TOGETHER, &mut server, &quiet, &loads, Some(alone)).await;
    }
}

/// A new tenant's ledger, with the account `wallet`.
async fn tenant(server: &Server, name: &str) -> Book {
    let credentials = Credentials::of_new_tenant(server.installation(), name).await;
    let book = Book::open_as(&credentials.login(server).await).await;
    book.account("wallet").await;
    book
}

/// Prints a row of the table, and returns the quiet tenant's p99. The server is restarted first, to reset its peak.
async fn measure(name: &str, server: &mut Server, quiet: &Book, loads: &[Load], alone: Option<Duration>) -> Duration {
    server.terminate().await;
    server.restart().await;
    quiet.fund("wallet", 1).key(fastrand::u64(..)).await.created();
    // On a thread and a runtime of their own, so that their sending does not count as the quiet tenant's waiting.
    let running = loads.to_vec();
    let running = tokio::task::spawn_blocking(move || {
        let runtime = Builder::new_current_thread().enable_all().build().expect("a runtime");
        runtime.block_on(async { timeout(DURATION, join_all(running.iter().map(Load::run))).await.ok() })
    });
    let (ended, (errors, p99)) = tokio::join!(running, go_about_business(quiet));
    ended.expect("the loads do not panic");
    let times = p99.as_secs_f64() / alone.unwrap_or(p99).as_secs_f64();
    let answers = Vec::from_iter(loads.iter().flat_map(Load::take_answers));
    let answers = if loads.len() == 1 { answers.join(", ") } else { String::new() };
    println!("| {name} | {} | {errors} | {p99:.1?} | {times:.1} | {answers} |", server.peak_mib());
    p99
}

/// Posts, reads a balance and lists, in turn. Returns the number of errors, and the p99.
async fn go_about_business(book: &Book) -> (usize, Duration) {
    let (began, mut errors, mut times) = (Instant::now(), 0, Vec::new());
    while began.elapsed() < DURATION {
        for request in [book.fund("wallet", 1).key(fastrand::u64(..)), book.balances("wallet"), book.get("/accounts")] {
            let sent = Instant::now();
            let answer = request.attempt().await;
            if !answer.as_ref().is_ok_and(|reply| reply.status < 300) {
                eprintln!("the quiet tenant got {answer:?}");
                errors += 1;
            }
            times.push(sent.elapsed());
            sleep(QUIET_PAUSE).await;
        }
    }
    times.sort();
    (errors, times[times.len() * 99 / 100])
}
