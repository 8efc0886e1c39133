//! Past balances of accounts that have so many backdated operations that their sums are stored.

use harness::client::{Book, EXTERNAL, transfer};
use harness::server::Shape;
use serde_json::{Value, json};

use crate::bank::{Bank, at_once, text, with};
use crate::lookup::{asking, balance_path, lend, lines, words};

on_shapes!([Embedded, Postgres]: past_balances_are_exact_as_backdated_operations_pile_up);

/// A change to the balance of `loan`, which may owe.
struct Operation {
    /// Both are moments in the API's own form.
    date: String,
    recorded_by: String,
    before: i64,
    after: i64,
}

#[derive(Default)]
struct Model(Vec<Operation>);

impl Model {
    /// Posts changes, each with its date if it is backdated. Returns a moment between these and all later ones.
    async fn post(&mut self, book: &Book, changes: Vec<(i64, Option<String>)>) -> String {
        for changes in changes.chunks(1000) {
            let bodies = changes.iter().map(|(change, date)| {
                let [from, to] = if *change > 0 { [EXTERNAL, "loan"] } else { ["loan", EXTERNAL] };
                with(&transfer(from, to, change.abs()), json!({"transactionDate": date}))
            });
            let batch = json!({"atomic": true, "transactions": Value::from_iter(bodies)});
            book.post("/transactions/batch", batch).key(self.0.len()).await.expect(201);
            let now = book.fund("wallet", 1).key(format!("clock {}", self.0.len())).await.expect(201);
            let recorded_by = sortable(text(&now["createdAt"]));
            for (change, date) in changes {
                let before = self.0.last().map_or(0, |last| last.after);
                let date = date.clone().unwrap_or(recorded_by.clone());
                self.0.push(Operation { date, recorded_by: recorded_by.clone(), before, after: before + change });
            }
        }
        self.0.last().expect("an operation").recorded_by.clone()
    }

    /// What was available and owed, and the version, with the operations applied one by one.
    fn figures_at(&self, moment: &str) -> String {
        let (recorded, later) = self.0.split_at(self.0.partition_point(|it| *it.recorded_by <= *moment));
        let mut across = Vec::from_iter(later.iter().filter(|it| *it.date <= *moment));
        across.sort_by_key(|it| &it.date);
        let mut net = recorded.last().map_or(0, |last| last.after);
        let mut owes = net < 0;
        for Operation { before, after, .. } in &across {
            net += after - before;
            owes = net < 0 && (owes || *before < 0 || *after < 0);
        }
        let [available, owed] = if owes { [0, -net] } else { [net, 0] };
        format!("{available} {owed} {}", recorded.len() + across.len())
    }

    async fn check(&self, book: &Book, moments: &[String]) {
        let path = format!("{}/history", balance_path(book, "loan").await);
        for moments in moments.chunks(2) {
            let replies = at_once(moments.iter().map(|moment| book.get(&asking(&path, "date", moment)))).await;
            for (moment, reply) in moments.iter().zip(replies) {
                let figures = words(&reply.expect(200), "available overdraftUsed version");
                assert_eq!(figures, self.figures_at(moment), "at {moment}, after {} operations", self.0.len());
            }
        }
    }
}

/// A moment with all six decimals, so that moments compare as text.
fn sortable(moment: &str) -> String {
    let (seconds, fraction) = moment.trim_end_matches('Z').split_at("2024-01-01T00:00:00".len());
    format!("{seconds}.{:0<6}Z", fraction.trim_start_matches('.'))
}

fn day(number: i64) -> String {
    format!("2024-01-{number:02}T00:00:00.000000Z")
}

async fn past_balances_are_exact_as_backdated_operations_pile_up(shape: Shape) {
    let bank = Bank::open(shape).await;
    let sql = async |statement: &str| bank.installation().sql(statement).await;
    bank.account("loan").await;
    lend(&bank, "loan", None).await.await.expect(200);
    let mut model = Model::default();
    let mut moments = Vec::from_iter((2..=31).map(day));
    let mut scattered = (1..).map(|n: i64| (8 * n * n % 101 * 2 - 101, Some(day(1 + n * n * n % 211 % 30))));
    let mut figures = Vec::new();
    // The rounds leave a few operations after a generation of sums, or enough for a new one, or more than a page.
    // Large funds in some rounds make operations that had no debt, though by their dates they go below zero.
    for (count, funds) in [(400, 5000), (50, -5200), (300, 5000), (4200, 3000), (200, -9000), (20, 1)] {
        let changes = [(funds, None)].into_iter().chain(scattered.by_ref().take(count)).collect();
        moments.push(model.post(&bank, changes).await);
        model.check(&bank, &moments).await;
        figures.extend(moments.iter().map(|moment| model.figures_at(moment)));
    }
    for start in ['-', '0'] {
        assert!(figures.iter().any(|it| it.starts_with(start)), "both ways of being below zero were tried");
    }
    let stored = "SELECT EXISTS (SELECT 1 FROM sums_by_date) AND EXISTS (SELECT 1 FROM sums_by_id)";
    assert!(matches!(sql(stored).await.as_str(), "t" | "1"));

    // Any of the sums may be missing, as all are after an upgrade.
    sql("DELETE FROM sums_by_date WHERE effective_at < '2024-01-20'").await;
    model.check(&bank, &moments).await;
    sql("DELETE FROM sums_by_date; DELETE FROM sums_by_id").await;
    model.check(&bank, &[day(31)]).await;
    model.check(&bank, &moments).await;

    let report = bank.get("/reports/trial-balance?date=2024-01-15").await.expect(200);
    let net: i64 = model.0.iter().filter(|it| it.date <= day(15)).map(|it| it.after - it.before).sum();
    assert_eq!(lines(&report["totals"], "debit credit"), [format!("{0} {0}", net.abs())]);
}
