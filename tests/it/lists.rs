//! Paging by number and by cursor, and counting.

use harness::client::{Book, EXTERNAL, transfer};
use harness::server::Shape;
use reqwest::{Method, Url};
use serde_json::{Value, json};

use crate::bank::{Bank, assert_includes, column, recorded, text, with};

on_shapes!(all:
    pages_show_everything_once,
    cursors_walk_both_ways_in_both_orders,
    lists_may_be_empty_and_refuse_bad_paging,
    transactions_are_filtered_and_counted,
);

/// The items, oldest first, as each sort order must show them.
fn both_orders(items: Vec<String>) -> [(&'static str, Vec<String>); 2] {
    [("desc", items.iter().rev().cloned().collect()), ("asc", items)]
}

async fn pages_show_everything_once(shape: Shape) {
    let bank = Bank::open(shape).await;
    let mut aliases = [EXTERNAL, "wallet", "shop", "fees"].map(String::from).to_vec();
    for alias in ('a'..='g').rev().map(String::from) {
        bank.account(&alias).await;
        aliases.push(alias);
    }
    let first = bank.get("/accounts").await.expect(200);
    assert_includes(&first, &json!({"page": 1, "limit": 10}));
    assert_eq!(column(&first, "alias"), aliases[..10]);

    for (order, aliases) in both_orders(aliases) {
        for (page, expected) in (1..).zip(aliases.chunks(4).chain([&[][..]])) {
            let list = bank.get(&format!("/accounts?limit=4&page={page}&sort_order={order}")).await.expect(200);
            assert_includes(&list, &json!({"page": page, "limit": 4}));
            assert_eq!(column(&list, "alias"), expected, "page {page}, {order}");
        }
    }
}

async fn cursors_walk_both_ways_in_both_orders(shape: Shape) {
    let bank = Bank::open(shape).await;
    let book = Book::open(&bank.server).await;
    let till = book.account("till").await;
    let mut aliases = vec![EXTERNAL.to_owned(), "till".to_owned()];
    let (mut transactions, mut operations) = (Vec::new(), Vec::new());
    for number in 1..=7 {
        aliases.push(format!("spare{}", 9 - number));
        book.account(&aliases[number + 1]).await;
        let funding = book.fund("till", number).await.expect(201);
        transactions.push(text(&funding["id"]).to_owned());
        operations.push(text(&funding["operations"][1]["id"]).to_owned());
    }
    recorded(&book, 7).await;

    let operations_path = format!("/accounts/{till}/operations");
    let operation = book.get(&format!("{operations_path}/{}", operations[2])).await.expect(200);
    assert_includes(&operation, &json!({"transactionId": transactions[2], "amount": {"value": "3"}}));

    // Seven items end in a short page, and the nine balances in a full one.
    for (path, field, items) in
        [("/transactions", "id", transactions), (&operations_path, "id", operations), ("/balances", "alias", aliases)]
    {
        for (order, items) in both_orders(items) {
            let query = format!("{path}?limit=3&sort_order={order}");
            let pages: Vec<_> = items.chunks(3).collect();
            let mut list = book.get(&query).await.expect(200);
            assert_eq!(column(&list, field), pages[0], "{query}");
            for (cursor, page) in [("next_cursor", 1), ("next_cursor", 2), ("prev_cursor", 1), ("prev_cursor", 0)] {
                list = book.get(&format!("{query}&{}", parameter("cursor", text(&list[cursor])))).await.expect(200);
                assert_eq!(column(&list, field), pages[page], "{query}, by {cursor} to page {page}");
                let offered = ["prev_cursor", "next_cursor"].map(|cursor| list.get(cursor).is_some());
                assert_eq!(offered, [page > 0, page < 2], "{query}, by {cursor} to page {page}");
            }
        }
    }
}

fn parameter(name: &str, value: &str) -> String {
    let url = Url::parse_with_params("query:", [(name, value)]).expect("a URL");
    url.query().expect("a query").to_owned()
}

async fn lists_may_be_empty_and_refuse_bad_paging(shape: Shape) {
    let bank = Bank::open(shape).await;
    let ledgers = format!("/v1/organizations/{}/ledgers", bank.organization);
    let empty = bank.server.client().post(&ledgers, json!({"name": "Empty"})).await.created();
    let empty = bank.under(&format!("{ledgers}/{empty}"));
    for path in ["/assets", "/accounts", "/balances", "/transactions"] {
        assert_eq!(empty.get(path).await.expect(200)["items"], json!([]), "{path}");
        for (query, code) in [
            ("limit=101", "0080"),
            ("limit=0", "0082"),
            ("limit=many", "0082"),
            ("sort_order=sideways", "0081"),
            ("start_date=2024-01-01", "0083"),
            ("start_date=2024-02-01&end_date=2024-01-01", "0078"),
            ("start_date=May&end_date=June", "0131"),
        ] {
            bank.get(&format!("{path}?{query}")).await.refused(400, code);
        }
    }
    for query in ["/accounts?page=0", "/accounts?page=99999999999999999999", "/transactions?cursor=e30"] {
        bank.get(query).await.refused(400, "0082");
    }
}

async fn transactions_are_filtered_and_counted(shape: Shape) {
    let bank = Bank::open(shape).await;
    let pay = async |fields: Value| bank.send(with(&transfer("wallet", "shop", 1), fields)).await.created();
    let old = pay(json!({"transactionDate": "2019-03-04T23:30:00Z"})).await;
    let tagged = pay(json!({"metadata": {"order": "A-1"}})).await;
    pay(json!({"pending": true})).await;
    recorded(&bank, 4).await;

    assert!(column(&bank.get("/transactions").await.expect(200), "id").contains(&&*old), "no date window applies");
    for (query, expected) in [
        ("start_date=2019-03-04&end_date=2019-03-04", vec![&old]),
        ("start_date=2019-03-04T20:00:00-03:00&end_date=2019-03-04T21:00:00-03:00", vec![&old]),
        ("metadata.order=A-1", vec![&tagged]),
        ("metadata.order=A-2", vec![]),
    ] {
        assert_eq!(column(&bank.get(&format!("/transactions?{query}")).await.expect(200), "id"), expected, "{query}");
    }
    for (status, expected) in [("APPROVED", "3"), ("PENDING", "1"), ("CANCELED", "0")] {
        let query = format!("status={status}&start_date=2019-01-01T00:00:00Z&end_date=2200-01-01T00:00:00Z");
        let reply = bank.request(Method::HEAD, &format!("/transactions/metrics/count?{query}")).await;
        assert_eq!((reply.status, reply.header("X-Total-Count")), (204, expected), "{status}");
    }
}
