//! Reads that run at the same time share statements, and each must still get the answer that it would get alone.

use harness::client::{Book, EXTERNAL, Request, split, transfer};
use harness::server::{Server, Shape};
use serde_json::{Value, json};

use super::{customer, platform};
use crate::bank::{at_once, column, recorded, tally, with};
use crate::lookup::{account_id, id};

on_shapes!([Embedded, Redis]:
    concurrent_reads_get_only_their_own_rows,
    large_rows_come_whole_and_spoil_no_other_read,
);

/// A tenant's ledger. Its transactions differ from those of the others in their count of legs and in their content.
struct Ledger {
    book: Book,
    wallet: String,
    transactions: Vec<String>,
}

impl Ledger {
    async fn open(server: &Server, number: usize) -> Self {
        let (_, book) = customer(server, &format!("tenant{number}")).await;
        book.account("shop").await;
        let funding = split(&(10 * number).to_string(), &[(EXTERNAL, "100%")], &vec![("wallet", "10"); number]);
        let funded = book.send(with(&funding, json!({"metadata": {"ledger": number}}))).await.created();
        let held = book.hold("wallet", "shop", number).await.created();
        book.act(&held, "commit").await.created();
        let paid = book.pay("wallet", "shop", number + 1).await.created();
        let refund = book.act(&paid, "revert").await.created();
        let patch = json!({"description": format!("Order {number}")});
        book.patch(&format!("/transactions/{paid}"), patch).await.expect(200);
        recorded(&book, 4).await;
        Self { wallet: account_id(&book, "wallet").await, book, transactions: vec![funded, held, paid, refund] }
    }

    /// The reads of `owner`'s rows, sent to this ledger.
    fn reads_of(&self, owner: &Self) -> Vec<Request> {
        let Self { wallet, transactions, .. } = owner;
        let mut paths = Vec::from_iter(transactions.iter().map(|id| format!("/transactions/{id}")));
        paths.extend([
            format!("/accounts/{wallet}"),
            format!("/accounts/{wallet}/operations?limit=3"),
            format!("/accounts/{wallet}/operations?sort_order=desc"),
            format!("/reports/statement?account_id={wallet}&end_date=2999-01-01"),
            format!("/transactions?account_id={wallet}&limit=3"),
            "/events".into(),
        ]);
        paths.iter().map(|path| self.book.get(path)).collect()
    }
}

/// Sends the requests one by one, and then many times at once.
async fn assert_same_alone_and_together(server: &Server, requests: Vec<Request>) {
    let mut alone = Vec::new();
    for request in &requests {
        alone.push(request.clone().await);
    }
    let together = at_once(requests.iter().cycle().take(3 * requests.len()).cloned()).await;
    for (reply, expected) in together.iter().zip(alone.iter().cycle()) {
        assert!(reply.status == expected.status && reply.text == expected.text, "{reply}, but alone {expected}");
    }
    assert!(!server.log().contains("a shared statement failed"), "{}", server.log());
}

async fn concurrent_reads_get_only_their_own_rows(shape: Shape) {
    let server = platform(shape).await.start().await;
    let ledgers = [Ledger::open(&server, 1).await, Ledger::open(&server, 2).await, Ledger::open(&server, 3).await];
    let mut requests = Vec::new();
    for (ledger, neighbour) in ledgers.iter().zip(ledgers.iter().cycle().skip(1)) {
        assert_eq!(tally(&at_once(ledger.reads_of(ledger)).await), ["10 x 200"]);
        // The two that succeed are an empty list, and the ledger's own events.
        assert_eq!(tally(&at_once(ledger.reads_of(neighbour)).await), ["2 x 200", "8 x 404 0007"]);
        requests.extend(ledger.reads_of(ledger).into_iter().chain(ledger.reads_of(neighbour)));
    }
    assert_same_alone_and_together(&server, requests.clone()).await;

    if shape == Shape::Redis {
        let sharing = "SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity \
            WHERE datname = current_database() AND query LIKE 'SELECT answer.*%'";
        assert_ne!(server.installation().sql(sharing).await, "0");
        assert_same_alone_and_together(&server, requests).await;
    }
}

async fn large_rows_come_whole_and_spoil_no_other_read(shape: Shape) {
    let server = platform(shape).await.start().await;
    let small = Ledger::open(&server, 1).await;
    let (_, large) = customer(&server, "large").await;
    // Twelve of these are more than one shared statement may return.
    let metadata = Value::from_iter((0..100).map(|key| (key.to_string(), "x".repeat(2000))));
    let mut made = Vec::new();
    for amount in 1..=12 {
        let body = with(&transfer(EXTERNAL, "wallet", amount), json!({"metadata": metadata}));
        made.push(large.send(body).await.created());
    }
    recorded(&large, made.len()).await;

    let page = large.get(&format!("/transactions?account_id={}&limit=12", account_id(&large, "wallet").await));
    let (page, ()) = tokio::join!(page.into_future(), assert_same_alone_and_together(&server, small.reads_of(&small)));
    let page = page.expect(200);
    assert_eq!(column(&page, "id"), made);
    assert!(page["items"].as_array().expect("items").iter().all(|item| item["metadata"] == metadata));
    assert_eq!(server.log().contains("a tenant's rows are large"), shape == Shape::Redis, "{}", server.log());
    assert_eq!(id(&large.transaction(&made[0]).await.expect(200)), made[0]);
}
