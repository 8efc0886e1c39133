//! A ledger's time zone, its chart of accounts, its financial statements and its closed periods.

mod hledger;

use harness::client::{Book, transfer};
use harness::server::{Installation, Server, Shape};
use serde_json::{Value, json};

use crate::bank::with;
use crate::export::{export, import};
use crate::lookup::{account_id, account_path, balance, ids, lend, lines, words};
use crate::reports::dated;

on_shapes!([Embedded, Async]:
    dates_without_an_offset_are_in_the_ledgers_zone,
    statements_follow_classes_and_parents,
    a_closed_period_never_changes,
);

const MARCH: &str = "start_date=2025-03-01&end_date=2025-03-31";

/// A ledger in São Paulo, with an account type named after each class.
pub async fn company(server: &Server) -> Book {
    let book = Book::open(server).await;
    book.patch("/settings", json!({"timezone": "America/Sao_Paulo"})).await.expect(200);
    for class in ["asset", "liability", "equity", "revenue", "expense"] {
        book.post("/account-types", json!({"name": class, "keyValue": class, "class": class})).await.created();
    }
    book
}

/// Creates accounts, each given as `TYPE ALIAS`. An alias such as `a:b` is below the account `a`.
pub async fn open_accounts(book: &Book, accounts: &[&str]) {
    for account in accounts {
        let (kind, alias) = account.split_once(' ').expect("a type and an alias");
        let mut body = json!({"assetCode": "USD", "type": kind, "alias": alias});
        if let Some((parent, _)) = alias.rsplit_once(':') {
            body["parentAccountId"] = account_id(book, parent).await.into();
        }
        book.post("/accounts", body).await.created();
    }
}

async fn report(book: &Book, query: &str) -> Value {
    book.get(&format!("/reports/{query}")).await.expect(200)
}

async fn dates_without_an_offset_are_in_the_ledgers_zone(shape: Shape) {
    let server = Installation::new(shape).await.start().await;
    assert_eq!(Book::open(&server).await.get("/settings").await.expect(200)["timezone"], "UTC");
    let book = company(&server).await;
    book.patch("/settings", json!({"timezone": "Brasilia"})).await.refused(400, "0148");
    open_accounts(&book, &["asset bank", "revenue sales"]).await;

    let late = book.send(dated("bank", "sales", 5, "2025-03-31 23:30:00")).await.expect(201);
    assert_eq!(late["createdAt"], "2025-04-01T02:30:00Z");
    book.send(dated("bank", "sales", 70, "2025-04-01")).await.created();
    book.send(dated("bank", "sales", 100, "2025-03-01T02:00:00Z")).await.created();
    let march = report(&book, &format!("trial-balance?{MARCH}")).await;
    assert_eq!(lines(&march["lines"], "accountAlias opening debits credits closing")[0], "bank 100 5 0 105");
    assert_eq!(ids(&book, &format!("/transactions?{MARCH}")).await, [late["id"].clone()]);
    let history = format!("{}/balances/history?date=2025-03-31 23:59:59", account_path(&book, "bank").await);
    assert_eq!(book.get(&history).await.expect(200)[0]["available"], "105");

    let csv = book.get(&format!("/reports/journal?{MARCH}&format=csv")).await;
    assert!(csv.header("Content-Disposition").contains("journal-2025-03-31.csv"));
    let row = csv.text.lines().nth(1).expect("a row");
    assert!(row.starts_with(r#""2025-03-31T23:30:00-03:00","#), "{row}");
    assert!(row.ends_with(r#","journal","2025-03-01","2025-03-31","America/Sao_Paulo""#), "{row}");

    let closing = json!({"closedThrough": "2025-03-31"});
    let tried = book.post("/periods", with(&closing, json!({"dryRun": true}))).await.expect(200);
    assert_eq!(tried["closedThrough"], "2025-04-01T02:59:59.999999Z");
    assert!(ids(&book, "/periods").await.is_empty());
    book.send(dated("bank", "sales", 1, "2025-03-31")).await.created();
    book.post("/periods", &closing).await.created();
    book.send(dated("bank", "sales", 2, "2025-03-31 23:59:59")).await.refused(422, "P014");
    book.send(dated("bank", "sales", 2, "2025-04-01")).await.created();
}

async fn statements_follow_classes_and_parents(shape: Shape) {
    let server = Installation::new(shape).await.start().await;
    let book = company(&server).await;
    let wear = json!({"name": "Depreciation", "keyValue": "wear", "class": "asset", "contra": true});
    let wear = book.post("/account-types", wear).await.created();
    let accounts = ["Asset cash", "asset cash:bank", "wear cash:wear", "liability wallet", "revenue sales"];
    open_accounts(&book, &[&accounts[..], &["expense costs", "expense cash:bank:fees", "other odd"]].concat()).await;
    assert_eq!(balance(&book, "cash").await["direction"], "debit");
    book.delete(&format!("/account-types/{wear}")).await.refused(409, "P006");

    lend(&book, "wallet", None).await.await.expect(200);
    for (from, to, value) in
        [("cash:bank", "wallet", 100), ("cash:bank:fees", "cash:bank", 3), ("costs", "cash:wear", 7)]
    {
        book.pay(from, to, value).await.created();
    }
    // Of these only the capture and the payment from the overdraft are turnover.
    let hold = book.hold("wallet", "sales", 40).await.created();
    book.post(&format!("/transactions/{hold}/commit"), json!({"amount": "30"})).await.created();
    book.hold("wallet", "sales", 20).await.created();
    book.pay("wallet", "odd", 90).await.created();

    let turnover = report(&book, "trial-balance?start_date=2020-01-01").await;
    assert!(lines(&turnover["lines"], "accountAlias debits credits closing").contains(&"wallet 120 100 20".into()));
    assert_eq!(lines(&turnover["totals"], "debits credits closing"), ["230 230 0"]);
    let by_top = report(&book, "trial-balance?group_by=top_account").await;
    assert_eq!(lines(&by_top["lines"], "group debit credit")[0], "cash 100 7");

    let sheet = report(&book, "balance-sheet").await;
    assert_eq!(
        lines(&sheet["lines"], "class accountAlias depth amount total"),
        [
            "asset cash 1 0 90",
            "asset cash:bank 2 97 97",
            "asset cash:wear 2 -7 -7",
            "liability wallet 1 -20 -20",
            "unclassified odd 1 90 90"
        ]
    );
    assert_eq!(lines(&sheet["totals"], "assets liabilities equity earnings unclassified"), ["90 -20 0 20 90"]);
    assert_eq!(lines(&report(&book, "balance-sheet?depth=1").await["lines"], "total"), ["90", "-20", "90"]);
    let income = report(&book, "income-statement").await;
    assert_eq!(lines(&income["lines"], "accountAlias depth total"), ["sales 1 30", "cash:bank:fees 1 3", "costs 1 7"]);
    assert_eq!(lines(&income["totals"], "revenue expenses netIncome unclassified"), ["30 10 20 90"]);

    let statement = report(&book, &format!("statement?account_id={}", account_id(&book, "cash:bank").await)).await;
    assert_eq!(lines(&statement["lines"], "amount counterparty"), ["100 wallet", "3 cash:bank:fees"]);
}

async fn a_closed_period_never_changes(shape: Shape) {
    let installation = Installation::new(shape).await;
    let server = installation.start().await;
    let book = company(&server).await;
    open_accounts(&book, &["asset bank", "liability wallet", "revenue sales", "other odd"]).await;
    let mut segments = Vec::new();
    for name in ["North", "South", "West"] {
        segments.push(book.post("/segments", json!({"name": name})).await.created());
    }
    let wallet = account_path(&book, "wallet").await;
    let move_to = async |segment: &str| {
        book.patch(&wallet, json!({"segmentId": segment, "name": segment})).await.expect(200);
    };
    move_to(&segments[0]).await;
    book.send(dated("bank", "wallet", 100, "2025-03-31 23:00:00")).await.created();
    let sale = book.send(dated("wallet", "odd", 10, "2025-03-05")).await.created();
    let hold = book.hold("wallet", "sales", 40).await.created();
    book.post("/periods", json!({"closedThrough": "2025-03-31"})).await.created();

    let statement = format!("statement?{MARCH}&account_id={}", account_id(&book, "wallet").await);
    let reports = async |book: &Book| {
        let grouped = ["segment", "class", "type"].map(|by| format!("trial-balance?{MARCH}&group_by={by}"));
        let others = [format!("income-statement?{MARCH}"), format!("journal?{MARCH}"), statement.clone()];
        let mut texts = Vec::new();
        for query in [&grouped[..], &others, &["balance-sheet?date=2025-03-31".into()]].concat() {
            texts.push(report(book, &query).await.to_string());
        }
        texts
    };
    let closed = reports(&book).await;

    book.act(&hold, "commit").await.created();
    book.act(&sale, "revert").await.created();
    book.patch(&format!("/transactions/{sale}"), json!({"description": "Changed"})).await.expect(200);
    move_to(&segments[1]).await;
    book.post("/periods", json!({"closedThrough": "2025-04-30"})).await.created();
    move_to(&segments[2]).await;
    book.post("/account-types", json!({"name": "Other", "keyValue": "other", "class": "revenue"})).await.created();
    book.patch("/settings", json!({"timezone": "Asia/Tokyo"})).await.expect(200);
    book.send(with(&transfer("bank", "wallet", 1), json!({"transactionDate": "2025-05-01"}))).await.created();
    assert_eq!(reports(&book).await, closed);
    for (date, segment) in ["2025-03-31", "2025-04-30", "2025-05-31"].into_iter().zip(&segments) {
        let grouped = report(&book, &format!("trial-balance?group_by=segment&date={date}")).await;
        assert_eq!(words(&grouped["lines"][1], "group"), *segment, "{date}");
    }

    let copy = Installation::embedded();
    import(&copy, &export(&installation, &book).await).await.success();
    assert_eq!(reports(&book.on(&copy.start().await)).await, closed);
}
