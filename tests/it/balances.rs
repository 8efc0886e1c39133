//! An account's further balances, and what a balance was in the past.

use futures_util::future::join_all;
use harness::client::{Book, EXTERNAL, split, transfer, until};
use harness::server::Shape;
use reqwest::Method;
use serde_json::json;

use crate::bank::{Bank, UNKNOWN_ID, assert_includes, at_once, stored, tally, text, with};
use crate::lookup::{
    account_path, add_balance, all, asking, assert_pages, balance_path, between, figures, id, lines, words,
};

on_shapes!([Embedded, Async]: history_follows_the_dates_of_postings);
on_shapes!([Embedded]: each_balance_keeps_its_own_money);
on_shapes!([Embedded, Redis]:
    an_accounts_balances_are_paged_and_dated,
    readers_who_share_a_statement_get_their_own_balances,
    balance_sync_works_off_a_backlog,
);

async fn each_balance_keeps_its_own_money(shape: Shape) {
    let bank = Bank::open(shape).await;
    let replies = at_once(vec![add_balance(&bank, "shop#Tips", json!({})).await; 8]).await;
    assert_eq!(tally(&replies), ["1 x 201", "7 x 409 0123"]);
    let loan = add_balance(&bank, "shop#loan", json!({"direction": "debit"})).await.await.expect(201);
    assert_includes(&loan, &json!({"alias": "shop", "available": "0", "version": 0, "allowSending": true}));

    bank.send(between("shop#loan", "shop#tips", 30)).await.created();
    bank.send(between("shop#tips", "shop", 4)).await.created();
    bank.send(between("wallet", "shop#loan", 10)).await.created();
    for (name, expected) in [("shop", "4 0 0"), ("shop#tips", "26 0 0"), ("shop#loan", "20 0 0")] {
        assert_eq!(figures(&bank, name).await, expected, "{name}");
    }
    for (from, to, value) in [("shop", "wallet", 5), ("shop#tips", "wallet", 27), ("wallet", "shop#loan", 21)] {
        bank.refuses(bank.send(between(from, to, value)), 422, "0018").await;
    }

    // `#` joins an alias to a key in Midaz, where a key that contains it breaks the balance.
    add_balance(&bank, "fees#a#b", json!({})).await.await.created();
    bank.send(between("wallet", "fees#a#b", 1)).await.created();
    assert_eq!(figures(&bank, "fees#a#b").await, "1 0 0");

    let settings = |settings| json!({"settings": settings});
    for (name, fields, code) in [
        ("fees#OVERDRAFT", json!({}), "0170"),
        ("fees#a b", json!({}), "0047"),
        ("fees#x", json!({"direction": "sideways"}), "0171"),
        ("fees#x", settings(json!({"balanceScope": "internal"})), "0172"),
        ("fees#x", settings(json!({"allowOverdraft": true, "overdraftLimitEnabled": true})), "0172"),
        ("fees#x", settings(json!({"overdraftLimitEnabled": true, "overdraftLimit": "0"})), "0172"),
        ("@external/USD#x", json!({}), "0124"),
    ] {
        add_balance(&bank, name, fields).await.await.refused(400, code);
    }
    bank.audit(5).await;
}

async fn history_follows_the_dates_of_postings(shape: Shape) {
    let bank = Bank::open(shape).await;
    let paid = bank.pay("wallet", "shop", 30).await.expect(201);
    let held = bank.hold("shop", "fees", 5).await.expect(201);
    let noted = bank.post("/transactions/annotation", transfer("shop", "fees", 900)).await.expect(201);
    add_balance(&bank, "shop#later", json!({})).await.await.created();
    for (from, to, value, date) in
        [(EXTERNAL, "shop", 8, "2023-03-01"), ("shop", "fees", 2, "2023-06-01"), (EXTERNAL, "shop", 1, "2023-01-01")]
    {
        let body = with(&transfer(from, to, value), json!({"transactionDate": date}));
        stored(&bank, &bank.send(body).await.created()).await;
    }

    let history = format!("{}/history", balance_path(&bank, "shop").await);
    for (date, expected) in [
        ("2023-01-01 00:00:00", "1 0"),
        ("2023-02-28T23:59:59.999999Z", "1 0"),
        ("2023-02-28T21:00:00-03:00", "9 0"),
        ("2023-06-01T02:00:00+03:00", "9 0"),
        ("2024-01-01T00:00:00Z", "7 0"),
        (text(&paid["createdAt"]), "37 0"),
        (text(&held["createdAt"]), "32 5"),
        (text(&noted["createdAt"]), "32 5"),
    ] {
        let past = bank.get(&asking(&history, "date", date)).await.expect(200);
        assert_eq!(words(&past, "available onHold"), expected, "{date}");
    }

    let of_account = format!("{}/balances/history", account_path(&bank, "shop").await);
    let past = bank.get(&asking(&of_account, "date", text(&held["createdAt"]))).await.expect(200);
    assert_eq!(lines(&past, "key available onHold"), ["default 32 5"]);
    for path in [history, of_account] {
        for (query, status, code) in [
            ("", 400, "0142"),
            ("date=2023-06-01", 400, "0131"),
            ("date=2200-01-01T00:00:00Z", 400, "0140"),
            ("date=2022-12-31T23:59:59Z", 404, "0141"),
        ] {
            bank.get(&format!("{path}?{query}")).await.refused(status, code);
        }
    }
    bank.audit(7).await;
}

async fn an_accounts_balances_are_paged_and_dated(shape: Shape) {
    let bank = Bank::open(shape).await;
    for key in ["d", "c", "gone", "b", "a"] {
        add_balance(&bank, &format!("shop#{key}"), json!({})).await.await.created();
    }
    bank.request(Method::DELETE, &balance_path(&bank, "shop#gone").await).await.expect(204);
    let path = format!("{}/balances", account_path(&bank, "shop").await);
    let balances = all(&bank, &path).await;
    assert_eq!(lines(&json!(balances), "key"), ["default", "d", "c", "b", "a"]);
    assert_pages(&bank, &path, &Vec::from_iter(balances.iter().map(id))).await;

    let since = asking(&path, "start_date", text(&balances[1]["createdAt"]));
    let dated = all(&bank, &asking(&since, "end_date", text(&balances[3]["createdAt"]))).await;
    assert_eq!(lines(&json!(dated), "key"), ["d", "c", "b"]);

    bank.get(&format!("/accounts/{UNKNOWN_ID}/balances")).await.refused(404, "0007");
    Book::open(&bank.server).await.get(&path).await.refused(404, "0007");
}

async fn readers_who_share_a_statement_get_their_own_balances(shape: Shape) {
    let bank = Bank::open(shape).await;
    let (mut requests, mut expected) = (Vec::new(), Vec::new());
    for ledger in 1..=3 {
        let book = Book::open(&bank.server).await;
        for (alias, funds) in [("a", 10 * ledger), ("b", 10 * ledger + 1)] {
            let account = book.account(alias).await;
            book.fund(alias, funds).await.created();
            let paths = [
                format!("/accounts/alias/{alias}/balances"),
                format!("/accounts/{account}/balances"),
                balance_path(&book, alias).await,
            ];
            requests.extend(paths.iter().cycle().take(12).map(|path| book.get(path)));
            expected.extend(vec![json!([funds.to_string()]); 12]);
        }
    }
    let shown = at_once(requests).await.into_iter().map(|reply| {
        let body = reply.expect(200);
        json!(lines(body.get("items").unwrap_or(&json!([body])), "available"))
    });
    assert_eq!(Vec::from_iter(shown), expected);
}

/// More balances change than one round takes.
async fn balance_sync_works_off_a_backlog(shape: Shape) {
    let bank = Bank::open(shape).await;
    let aliases = Vec::from_iter((0..1100).map(|number| format!("a{number}")));
    for aliases in aliases.chunks(50) {
        join_all(aliases.iter().map(|alias| bank.account(alias))).await;
    }
    for aliases in aliases.chunks(550) {
        let to = Vec::from_iter(aliases.iter().map(|alias| (alias.as_str(), "3")));
        bank.send(split("1650", &[(EXTERNAL, "1650")], &to)).await.created();
    }
    let synced = async || bank.installation().sql("SELECT count(*) FROM balances WHERE available = '3'").await;
    until("every row is up", async || synced().await == "1100").await;
}
